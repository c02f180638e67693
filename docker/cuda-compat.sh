#!/bin/sh
# Runs a command with CUDA's forward compatibility library, if that initializes on the host's driver.
# NVIDIA's entry point applies the same rule by creating a link, which fails on a read-only file system.
set -eu

directory=${_CUDA_COMPAT_PATH:-/usr/local/cuda/compat}/lib.real
library_path=$directory${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
initialize='import ctypes, sys; sys.exit(ctypes.CDLL(sys.argv[1]).cuInit(0) != 0)'
if LD_LIBRARY_PATH=$library_path python3 -c "$initialize" "$directory/libcuda.so.1" 2>/dev/null; then
    export LD_LIBRARY_PATH="$library_path"
fi
exec "$@"
