#!/bin/sh
# Runs `facejury serve` with the container's arguments. Unless they name a source, it serves the contents of /models.
set -eu

models=${FACEJURY_MODELS:-/models}
for argument; do
    case $argument in --rel* | --rep* | --pre*) models= ;; esac
done
if [ -e "$models" ]; then
    # --release selects the cpu target, which the GPU image must not do implicitly.
    if [ -f "$models/manifest.json" ] && [ -z "${NVIDIA_TRITON_SERVER_VERSION:-}" ]; then
        set -- --release "$models" "$@"
    else
        set -- --repository "$models" "$@"
    fi
fi
# The container's network controls which clients can connect.
exec facejury serve --host 0.0.0.0 --trusted-network "$@"
