"""Requests and replies over TLS, between processes that share the cluster's secret.

A message is its length in four bytes and then itself. A connection carries one call at a time.
"""

from __future__ import annotations

import socket
import ssl
import threading
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress

from splicepy.cluster.secret import tls_context, wrong_secret
from splicepy.errors import SqlState
from splicepy.txn.cluster.link import ChannelLost

Conversation = Callable[[], AbstractContextManager[Callable[[bytes], bytes]]]

_LENGTH_BYTES = 4
_READ_BYTES = 1 << 16
_HANDSHAKE_SECONDS = 10.0
_PATIENCE_SECONDS = 1.0  # Between looks at whether the host still leads.
_MOST_IDLE_CONNECTIONS = 32


def _send(peer: socket.socket, message: bytes, waiting: Callable[[], None]) -> None:
    rest = memoryview(len(message).to_bytes(_LENGTH_BYTES) + message)
    while rest:
        try:
            rest = rest[peer.send(rest[:_READ_BYTES]) :]
        except TimeoutError:
            waiting()


def _receive(peer: socket.socket, waiting: Callable[[], None]) -> bytes:
    received = bytearray()
    while len(received) < _LENGTH_BYTES + int.from_bytes(received[:_LENGTH_BYTES]):
        try:
            part = peer.recv(_READ_BYTES)
        except TimeoutError:
            waiting()
            continue
        if not part:
            raise ConnectionResetError("the connection was closed")
        received += part
    return bytes(received[_LENGTH_BYTES:])


class TcpChannel:
    """Connections to one host. The first stays open and unused: its end is the client's death."""

    def __init__(self, host: str, port: int, secret: bytes, leads: Callable[[], bool]) -> None:
        self._place, self._secret, self._leads = (host, port), secret, leads
        self._idle: deque[socket.socket] = deque()
        self._lifeline: socket.socket | None = None
        self._closed = False
        self.name = f"{host}:{port}"

    def exchange(self, request: bytes, check: Callable[[], None]) -> bytes:
        def waiting() -> None:
            check()
            if self._closed or not self._leads():
                raise ChannelLost(f"The oracle at {self.name} no longer leads.")

        peer = None
        try:
            with suppress(IndexError):
                peer = self._idle.pop()
            peer = peer or self._connect(waiting)
            _send(peer, request, waiting)
            reply = _receive(peer, waiting)
        except BaseException as error:
            if peer is not None:
                peer.close()
            if isinstance(error, ssl.SSLCertVerificationError):
                raise wrong_secret(f"the oracle at {self.name}") from None
            if isinstance(error, OSError):
                raise ChannelLost(f"The oracle at {self.name} failed: {error}.") from None
            raise
        if self._closed or len(self._idle) >= _MOST_IDLE_CONNECTIONS:
            peer.close()
        elif self._lifeline is None:
            self._lifeline = peer
        else:
            self._idle.append(peer)
        return reply

    def close(self) -> None:
        self._closed = True
        for peer in filter(None, (self._lifeline, *self._idle)):
            peer.close()

    def _connect(self, waiting: Callable[[], None]) -> socket.socket:
        while True:
            try:
                plain = socket.create_connection(self._place, _PATIENCE_SECONDS)
                break
            except TimeoutError:
                waiting()
        plain.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        peer = tls_context(self._secret, False).wrap_socket(plain, do_handshake_on_connect=False)
        with _closed_on_failure(peer):
            while True:
                try:
                    peer.do_handshake()
                    return peer
                except TimeoutError:
                    waiting()


class TcpServer:
    """A thread for each connection, since calls wait for locks and for HBase."""

    def __init__(self, host: str, port: int, secret: bytes, conversation: Conversation) -> None:
        self._context, self._conversation = tls_context(secret, True), conversation
        self._peers: set[socket.socket] = set()
        self._stopping = threading.Event()
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        try:
            self._socket = socket.create_server((host, port), family=family, backlog=512)
        except OSError as error:
            message = f"the oracle could not listen on {host}:{port}: {error.strerror}"
            raise SqlState.SYSTEM_ERROR.error(message) from None
        self._socket.settimeout(None)
        self.port: int = self._socket.getsockname()[1]
        threading.Thread(target=self._accept, name="splicepy-oracle", daemon=True).start()

    def close(self) -> None:
        self._stopping.set()
        for each in (self._socket, *self._peers.copy()):
            with suppress(OSError):
                socket.socket.shutdown(each, socket.SHUT_RDWR)  # Beneath TLS, to wake its thread.
        self._socket.close()

    def _accept(self) -> None:
        while not self._stopping.is_set():
            try:
                plain, _ = self._socket.accept()
                threading.Thread(target=self._serve, args=(plain,), daemon=True).start()
            except (OSError, RuntimeError):  # Closed, or out of descriptors or threads for now.
                self._stopping.wait(0.1)

    def _serve(self, plain: socket.socket) -> None:
        with suppress(OSError), plain:
            plain.settimeout(_HANDSHAKE_SECONDS)
            plain.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            plain.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
            with self._context.wrap_socket(plain, server_side=True) as peer:
                peer.settimeout(None)
                self._peers.add(peer)
                try:
                    with self._conversation() as answer:
                        while not self._stopping.is_set():
                            _send(peer, answer(_receive(peer, _give_up)), _give_up)
                finally:
                    self._peers.discard(peer)


def _give_up() -> None:
    """A socket with no time-out times out only when its peer's machine has gone."""
    raise ConnectionResetError


@contextmanager
def _closed_on_failure(peer: socket.socket) -> Iterator[None]:
    try:
        yield
    except BaseException:
        peer.close()
        raise
