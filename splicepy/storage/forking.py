"""Keep RocksDB and other libraries safe across `fork`, which copies memory but not threads.

Invariant: a child never touches a database that its parent has open, not even to close it. Nor
does it open another while RocksDB counts on threads that the child lacks, as that would hang.
"""

from __future__ import annotations

import contextlib
import os
import time
import weakref
from collections.abc import Callable
from pathlib import Path
from typing import Protocol

from rocksdict import Env

from splicepy.errors import SqlState

_POLL_SECONDS = 0.005
_MAX_POLLS = 200


class ForkGuard:
    def __init__(self) -> None:
        self._open: set[Callable[[], None]] = set()
        self._pools_running = False
        self._pools_stopped = False  # For the fork that is under way.
        self._pools_lost = False
        os.register_at_fork(
            before=self._before, after_in_parent=self._in_parent, after_in_child=self._in_child
        )

    @property
    def may_open(self) -> bool:
        return not self._pools_lost

    def opening(self, disown: Callable[[], None]) -> None:
        """Note a store that is about to open, and what a child must call to let go of it."""
        if self._pools_lost:
            raise SqlState.OBJECT_IN_USE.error(
                "cannot open a database in a process that was forked while one was open",
                hint='Close every connection before forking, or use the "spawn" start method.',
            )
        self._open.add(disown)
        self._pools_running = True

    def closed(self, disown: Callable[[], None]) -> None:
        self._open.discard(disown)

    def _before(self) -> None:
        """RocksDB's thread pools outlive its databases. End them, so a child can start its own."""
        if self._pools_running and not self._open:
            _resize_pools(0)
            for _ in range(_MAX_POLLS):
                time.sleep(_POLL_SECONDS)
                if not _pool_threads_exist():
                    self._pools_stopped = True
                    break

    def _in_parent(self) -> None:
        if self._pools_running:
            self._pools_stopped = False
            if not self._open:
                _resize_pools(1)  # The program may be using rocksdict itself.

    def _in_child(self) -> None:
        if self._pools_running and (self._open or not self._pools_stopped):
            self._pools_lost = True
            _skip_destructors_at_exit()
        self._pools_running = self._pools_stopped = False
        while self._open:
            self._open.pop()()


class Inheritable(Protocol):
    def disown(self) -> None:
        """Close this process's descriptors, and leave what they refer to as it is."""


_inheritable: weakref.WeakSet[Inheritable] = weakref.WeakSet()


def disown_in_children(holder: Inheritable) -> None:
    """A child that kept a socket or a locked file open would hide its parent's death."""
    _inheritable.add(holder)


def never_destroy(native: object) -> None:
    """For what joins its threads as it goes. In a child, that would wait for ever."""
    import ctypes

    ctypes.pythonapi.Py_IncRef(ctypes.py_object(native))


_first_users: dict[str, int] = {}


def require_first_user(feature: str) -> None:
    """For a library that starts its threads only once, and so fails or hangs in a child."""
    if _first_users.setdefault(feature, os.getpid()) != os.getpid():
        raise SqlState.OBJECT_IN_USE.error(
            f"cannot use {feature} in a process that was forked after its parent did",
            hint='Fork before the first use, or use the "spawn" start method.',
        )


def _disown_inherited() -> None:
    while _inheritable:
        _inheritable.pop().disown()


def _resize_pools(threads: int) -> None:
    pools = Env()
    pools.set_background_threads(threads)
    pools.set_high_priority_background_threads(threads)


def _pool_threads_exist() -> bool:
    for name in Path("/proc/self/task").glob("*/comm"):
        with contextlib.suppress(OSError):  # The thread has just ended.
            if name.read_bytes().startswith(b"rocksdb:"):
                return True
    return False


def _skip_destructors_at_exit() -> None:
    """End the process once Python has shut down: RocksDB would crash joining absent threads."""
    import ctypes

    libc = ctypes.CDLL(None)
    if hasattr(libc, "on_exit"):
        libc.on_exit(libc._exit, None)


FORK_GUARD = ForkGuard()
os.register_at_fork(after_in_child=_disown_inherited)
