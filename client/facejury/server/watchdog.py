"""Triton's parent process, which cleans up however Triton or the launcher exits. Uses only the standard library.

Usage: watchdog.py SHARED_MEMORY_PREFIX COMMAND...

It prints Triton's process ID, and then waits for `DRAIN` or `KILL` on standard input. End of file means that the
launcher has died, in which case the working directory is removed too.
"""

import ctypes
import os
import platform
import select
import shutil
import signal
import struct
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

DRAIN, KILL = b"d", b"k"
DRAIN_TIMEOUT_SECONDS = 10
SHARED_MEMORY_DIRECTORY = Path("/dev/shm")
_END_OF_FILE = b""
_PR_SET_PDEATHSIG, _PR_SET_NO_NEW_PRIVS = 1, 38
_SECCOMP_SET_MODE_FILTER, _SECCOMP_FILTER_FLAG_SPEC_ALLOW = 1, 4  # without the flag, older kernels slow the process
_SECCOMP_RET_ERRNO, _SECCOMP_RET_ALLOW = 0x0005_0000, 0x7FFF_0000
_BPF_LOAD, _BPF_JUMP_IF_EQUAL, _BPF_RETURN = 0x20, 0x15, 0x06
_SYSCALL_NUMBER_OFFSET, _SECOND_ARGUMENT_OFFSET = 0, 24  # in struct seccomp_data
_SYSCALL_NUMBERS = {"x86_64": {"seccomp": 317, "fchmod": 91}, "aarch64": {"seccomp": 277, "fchmod": 52}}
_BOOST_REGION_MODE = 0o644


def run_watchdog(shared_memory_prefix: str, *command: str) -> int:
    signal.signal(signal.SIGTERM, lambda *_: None)  # a service manager signals every process; the launcher handles it
    triton = subprocess.Popen(command, stdin=subprocess.DEVNULL, start_new_session=True, preexec_fn=_initialize_child)
    message = None
    while message is None and triton.poll() is None:
        if select.select([sys.stdin], [], [], 0.1)[0]:
            message = os.read(sys.stdin.fileno(), 1)
    if message != KILL:
        triton.terminate()
        with suppress(subprocess.TimeoutExpired):
            triton.wait(DRAIN_TIMEOUT_SECONDS + 2)
    with suppress(ProcessLookupError):
        os.killpg(triton.pid, signal.SIGKILL)
    triton.wait()
    for region in SHARED_MEMORY_DIRECTORY.glob(f"{shared_memory_prefix}*"):
        region.unlink(missing_ok=True)
    if message == _END_OF_FILE:
        shutil.rmtree(Path.cwd(), ignore_errors=True)
    return triton.returncode


def _initialize_child() -> None:
    """Make Triton exit if the watchdog dies, print its process ID before any of its log, and keep its files private."""
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGTERM)
    os.write(sys.stdout.fileno(), b"%d\n" % os.getpid())
    os.umask(0o077)
    _ignore_fchmod(_BOOST_REGION_MODE)


def _ignore_fchmod(mode: int) -> None:
    """Install a seccomp filter under which `fchmod` to `mode` succeeds and does nothing.

    Triton creates its shared memory through Boost, which overrides the umask in that way. A later `chmod` would not
    revoke a descriptor that another user had opened meanwhile. The launcher warns if the filter had no effect.
    """
    numbers = _SYSCALL_NUMBERS[platform.machine()]
    instructions = [  # the operation, the instructions to skip if true and if false, and the operand
        (_BPF_LOAD, 0, 0, _SYSCALL_NUMBER_OFFSET),
        (_BPF_JUMP_IF_EQUAL, 0, 3, numbers["fchmod"]),
        (_BPF_LOAD, 0, 0, _SECOND_ARGUMENT_OFFSET),
        (_BPF_JUMP_IF_EQUAL, 0, 1, mode),
        (_BPF_RETURN, 0, 0, _SECCOMP_RET_ERRNO),  # with an errno of 0
        (_BPF_RETURN, 0, 0, _SECCOMP_RET_ALLOW),
    ]
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *fields) for fields in instructions))
    program = struct.pack("HP", len(instructions), ctypes.addressof(code))
    libc = ctypes.CDLL(None)
    libc.prctl(_PR_SET_NO_NEW_PRIVS, *map(ctypes.c_ulong, (1, 0, 0, 0)))
    for flags in (_SECCOMP_FILTER_FLAG_SPEC_ALLOW, 0):  # some sandboxes reject the flag
        if libc.syscall(numbers["seccomp"], _SECCOMP_SET_MODE_FILTER, flags, program) == 0:
            return


if __name__ == "__main__":
    sys.exit(run_watchdog(*sys.argv[1:]))
