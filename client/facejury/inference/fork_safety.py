"""Keeps compiled models usable in a forked child, such as a worker of `gunicorn --preload`.

A child inherits OpenVINO's thread pools without their threads. Synchronous inference runs on the calling thread, and
still works. An asynchronous request would wait forever, and so would the destructor of a compiled model.
"""

import ctypes
import os
import threading
from weakref import WeakSet

_registry_lock = threading.Lock()
_requests: WeakSet[object] = WeakSet()
_locks: "WeakSet[threading.Lock]" = WeakSet()
_held_locks: "list[threading.Lock]" = []
_has_inherited_pools = False


def has_inherited_pools() -> bool:
    """Return whether this process was forked from one with compiled models, and must not use OpenVINO's threads."""
    return _has_inherited_pools


def register_request(request: object) -> None:
    """Ensure that a child never destroys the inference `request`, even at exit."""
    with _registry_lock:
        _requests.add(request)


def create_lock() -> "threading.Lock":
    """Return a lock that a fork waits for, so that a child never inherits an inference in progress."""
    lock = threading.Lock()
    with _registry_lock:
        _locks.add(lock)
    return lock


def _acquire_locks() -> None:
    _registry_lock.acquire()
    for lock in list(_locks):
        lock.acquire()
        _held_locks.append(lock)


def _release_locks() -> None:
    while _held_locks:
        _held_locks.pop().release()
    _registry_lock.release()


def _initialize_child() -> None:
    global _has_inherited_pools
    for request in _requests:
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(request))  # a global reference would be cleared at exit
        _has_inherited_pools = True
    _release_locks()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_acquire_locks, after_in_parent=_release_locks, after_in_child=_initialize_child)
