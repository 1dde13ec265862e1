"""Requests and replies over the owner's Unix socket.

A message is its length in eight bytes and then itself. A connection carries one call at a time,
and has a thread of its own at the owner, so a guest that stops reading holds up nobody else.
"""

from __future__ import annotations

import os
import selectors
import socket
import struct
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack, suppress

from splicepy.storage.forking import disown_in_children
from splicepy.txn.sharing.lobby import Lobby

Conversation = Callable[[], AbstractContextManager[Callable[[bytes], bytes]]]

_LENGTH_BYTES = 8
_FIRST_READ_BYTES = 1 << 14
_NO_SIGNAL = getattr(socket, "MSG_NOSIGNAL", 0)
_PATIENCE = struct.pack("ll", 1, 0)  # A second, between looks at whether to go on waiting.
_PAUSE_SECONDS = 0.1
_MOST_IDLE_CONNECTIONS = 32


def _send(peer: socket.socket, message: bytes, waiting: Callable[[], None]) -> None:
    rest = memoryview(len(message).to_bytes(_LENGTH_BYTES) + message)
    while rest:
        try:
            rest = rest[peer.send(rest, _NO_SIGNAL) :]
        except BlockingIOError:
            waiting()


def _receive(peer: socket.socket, waiting: Callable[[], None]) -> bytes:
    received, size, flags = b"", _FIRST_READ_BYTES, 0
    while size > 0:
        try:
            part = peer.recv(size, flags)
        except BlockingIOError:
            waiting()
            continue
        if not part:
            raise ConnectionResetError("the connection was closed")
        received += part
        if len(received) >= _LENGTH_BYTES:
            size = _LENGTH_BYTES + int.from_bytes(received[:_LENGTH_BYTES]) - len(received)
            flags = socket.MSG_WAITALL  # Each return would have to wait for the GIL.
    return received[_LENGTH_BYTES:]


def _new_socket() -> socket.socket:
    made = socket.socket(socket.AF_UNIX)
    made.settimeout(None)  # The program may have set a default.
    return made


class Connections:
    """A guest's, to one owner. The first stays open and unused: its end is the guest's death."""

    def __init__(self, lobby: Lobby) -> None:
        self._lobby = lobby
        self._all: set[socket.socket] = set()
        self._closed = False
        self._has_lifeline = False
        disown_in_children(self)
        self._idle = deque([self._connect()])

    def exchange(self, request: bytes, waiting: Callable[[], None]) -> bytes:
        """Return the reply, or raise `OSError`. While it waits, it calls `waiting`."""
        try:
            peer = self._idle.pop()
        except IndexError:
            peer = self._connect()
        try:
            _send(peer, request, waiting)
            reply = _receive(peer, waiting)
        except BaseException:
            self._discard(peer)
            raise
        if self._closed or len(self._idle) >= _MOST_IDLE_CONNECTIONS:
            self._discard(peer)
        elif self._has_lifeline:
            self._idle.append(peer)
        self._has_lifeline = True
        return reply

    def close(self) -> None:
        self._closed = True
        for peer in self._all.copy():
            _hang_up(peer)  # This wakes a thread that is using it, which then discards it.

    def disown(self) -> None:
        self._closed = True
        for peer in self._all.copy():
            self._discard(peer)

    __del__ = disown

    def _connect(self) -> socket.socket:
        if self._closed:
            raise ConnectionResetError("the connection was closed")
        peer = _new_socket()
        self._all.add(peer)
        try:
            # The kernel's time-outs, since Python's would cost every call a poll.
            peer.setsockopt(socket.SOL_SOCKET, socket.SO_RCVTIMEO, _PATIENCE)
            peer.setsockopt(socket.SOL_SOCKET, socket.SO_SNDTIMEO, _PATIENCE)
            with self._lobby.address() as address:
                peer.connect(address)
        except BaseException:
            self._discard(peer)
            raise
        return peer

    def _discard(self, peer: socket.socket) -> None:
        self._all.discard(peer)
        peer.close()


class Listener:
    """Only the holder of the directory's lock may make one."""

    def __init__(self, lobby: Lobby, conversation: Conversation) -> None:
        self._conversation = conversation
        self._peers: dict[socket.socket, threading.Thread] = {}
        with ExitStack() as failing:
            self._socket = failing.enter_context(_new_socket())
            lobby.open()
            lobby.socket.unlink(missing_ok=True)
            with lobby.address() as address:
                self._socket.bind(address)
            os.chmod(lobby.socket, 0o666)  # The lobby's own permissions decide.
            self._socket.listen(socket.SOMAXCONN)
            self._socket.setblocking(False)
            # Outside Linux, nothing done to a listening socket wakes the thread that waits on it.
            self._bell, self._clapper = socket.socketpair()
            failing.pop_all()
        disown_in_children(self)
        self._thread = threading.Thread(target=self._accept, name="splicepy-listener", daemon=True)
        self._thread.start()

    def close(self) -> None:
        """No call is still running when this returns. Those that were get no reply."""
        _hang_up(self._clapper)
        _join(self._thread)
        peers = self._peers.copy()
        for peer in peers:
            _hang_up(peer)
        for thread in peers.values():
            _join(thread)
        self.disown()

    def disown(self) -> None:
        for each in (self._socket, self._bell, self._clapper, *self._peers.copy()):
            each.close()

    def _accept(self) -> None:
        with selectors.PollSelector() as selector:
            selector.register(self._socket, selectors.EVENT_READ)
            selector.register(self._bell, selectors.EVENT_READ)
            while all(key.fileobj is self._socket for key, _ in selector.select()):
                try:
                    self._admit(self._socket.accept()[0])
                except (OSError, RuntimeError):  # Out of descriptors or threads, for now.
                    time.sleep(_PAUSE_SECONDS)

    def _admit(self, peer: socket.socket) -> None:
        thread = threading.Thread(target=self._serve, args=[peer], name="splicepy-guest")
        self._peers[peer], thread.daemon = thread, True
        try:
            thread.start()
        except RuntimeError:
            del self._peers[peer]
            peer.close()
            raise

    def _serve(self, peer: socket.socket) -> None:
        try:
            with suppress(OSError), peer, self._conversation() as answer:
                peer.settimeout(None)
                while True:
                    _send(peer, answer(_receive(peer, _wait_on)), _wait_on)
        finally:
            del self._peers[peer]


def _wait_on() -> None:
    """The owner has no time-outs: it hears from the kernel when a guest has gone."""


def _hang_up(peer: socket.socket) -> None:
    with suppress(OSError):  # It is closed already.
        peer.shutdown(socket.SHUT_RDWR)


def _join(thread: threading.Thread) -> None:
    if thread is not threading.current_thread():
        thread.join()
