"""Let other processes ask a directory's owner for work: one JSON line each way.

The socket is in Linux's abstract namespace, named after the directory's device and inode. So a
crash leaves nothing stale, a path of any length works, and copying the directory meets no special
file. Such a socket has no permissions, so each side asks the kernel who the other is.

Invariant: a request runs only for the owner's own user or for root, and none is still running
once `stop` returns.
"""

from __future__ import annotations

import os
import socket
import struct
import sys
import threading
import weakref
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from splicepy.errors import SqlState
from splicepy.txn import Control

_AVAILABLE = sys.platform == "linux"
_LONGEST_REQUEST_BYTES = 1 << 16
_CREDENTIALS = struct.Struct("iII")  # Process, user and group.
_ROOT = 0
_PAUSE_SECONDS = 0.1

Answerer = Callable[[bytes, Control], bytes]

_sockets: weakref.WeakSet[socket.socket] = weakref.WeakSet()


class Listener:
    def __init__(self, directory: Path, answer: Answerer) -> None:
        self._answer = answer
        self._stopping = threading.Event()
        self._requests: dict[threading.Thread, socket.socket] = {}
        self._thread: threading.Thread | None = None
        # Where sockets are not to be had, the database works all the same and others get 55006.
        with suppress(OSError):
            if _AVAILABLE:
                self._socket = _listening_socket(directory)
                self._thread = _start("splicepy-listener", self._accept)

    def stop(self) -> None:
        """Cancel the requests under way. Their senders get no answer."""
        if self._thread is None:
            return
        self._stopping.set()
        self._socket.shutdown(socket.SHUT_RDWR)
        self._thread.join()
        self._socket.close()
        for thread, peer in self._requests.items():
            _hang_up(peer)
            thread.join()

    def _accept(self) -> None:
        while not self._stopping.is_set():
            try:
                peer, _ = self._socket.accept()
            except OSError:  # Stopped, or out of descriptors for now.
                self._stopping.wait(_PAUSE_SECONDS)
                continue
            if _user_of(peer) not in (os.geteuid(), _ROOT):
                peer.close()
                continue
            _sockets.add(peer)
            self._requests = {t: each for t, each in self._requests.items() if t.is_alive()}
            self._requests[_start("splicepy-request", self._attend, peer)] = peer

    def _attend(self, peer: socket.socket) -> None:
        """Have one request answered, and cancel it if its sender goes away."""
        control = Control(0)
        peer.settimeout(None)  # The program may have set a default.
        with suppress(OSError), peer, peer.makefile("rb") as lines:
            request = lines.readline(_LONGEST_REQUEST_BYTES)
            worker = _start("splicepy-upkeep", self._work, peer, request, control)
            with suppress(OSError):
                lines.read(1)
            control.cancelled = True
            worker.join()

    def _work(self, peer: socket.socket, request: bytes, control: Control) -> None:
        try:
            answer = self._answer(request, control)
            with suppress(OSError):
                peer.sendall(answer + b"\n", socket.MSG_NOSIGNAL)
        finally:
            _hang_up(peer)


def ask(directory: Path, request: bytes) -> bytes | None:
    """Return the owner's answer, or None if no owner gives one."""
    if not _AVAILABLE:
        return None
    with suppress(OSError), socket.socket(socket.AF_UNIX) as peer:
        peer.settimeout(None)
        peer.connect(_address(directory))
        owner, user = _user_of(peer), os.geteuid()
        if owner != user and (user, owner) != (_ROOT, directory.stat().st_uid):
            raise SqlState.INSUFFICIENT_PRIVILEGE.error(
                f'database "{directory}" is open in a process of another user',
                hint=f"Run this as the user with id {owner}.",
            )
        peer.sendall(request + b"\n", socket.MSG_NOSIGNAL)
        with peer.makefile("rb") as lines:
            if (answer := lines.readline()).endswith(b"\n"):
                return answer
    return None


def _address(directory: Path) -> str:
    status = directory.stat()
    return f"\0splicepy-{status.st_dev}-{status.st_ino}"


def _listening_socket(directory: Path) -> socket.socket:
    listening = socket.socket(socket.AF_UNIX)
    _sockets.add(listening)
    try:
        listening.settimeout(None)
        listening.bind(_address(directory))
        listening.listen()
    except OSError:
        listening.close()
        raise
    return listening


def _user_of(peer: socket.socket) -> int:
    credentials = peer.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _CREDENTIALS.size)
    return int(_CREDENTIALS.unpack(credentials)[1])


def _hang_up(peer: socket.socket) -> None:
    with suppress(OSError):  # It is closed already.
        peer.shutdown(socket.SHUT_RDWR)


def _start(name: str, work: Callable[..., None], *arguments: object) -> threading.Thread:
    thread = threading.Thread(target=work, args=arguments, name=name, daemon=True)
    thread.start()
    return thread


def _disown() -> None:
    """A forked child that kept these open would hold the name, and answer nobody."""
    for inherited in _sockets:
        if (descriptor := inherited.detach()) >= 0:
            os.close(descriptor)


os.register_at_fork(after_in_child=_disown)
