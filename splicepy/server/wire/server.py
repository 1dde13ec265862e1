"""Listening, counting connections, and shutting down."""

from __future__ import annotations

import hmac
import ipaddress
import logging
import os
import socket
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import Protocol

from msgspec import Struct

from splicepy.catalog.catalog import Catalog
from splicepy.errors import SqlState
from splicepy.server.wire.connection import Connection
from splicepy.server.wire.frontend import Fatal, fatal
from splicepy.server.wire.loop import Loop
from splicepy.server.wire.pauses import Pause
from splicepy.server.wire.startup import Policy, requires_passwords
from splicepy.server.wire.tls import Certificate
from splicepy.session.conversation import Descriptions
from splicepy.session.database import MEMORY, Database
from splicepy.txn import Control

_SHUTDOWN_SECONDS = 30.0
_ACCEPT_PAUSE_SECONDS = 0.5
_log = logging.getLogger(__name__)


class Limits(Struct, frozen=True):
    connections: int = 1000  # That have logged in.
    newcomers: int = 1000  # That have not. One more ends the oldest, so none can hold the door.
    authentication_seconds: float = 60.0


class Member(Protocol):
    """Whoever holds a session: a connection, or an HTTP request."""

    key: bytes  # What a request to cancel must quote.
    deadline: float  # When `time_out` is due. Zero for never.

    def cancel(self) -> None: ...
    def terminate(self, cause: Fatal | None = None) -> None: ...
    def time_out(self) -> None: ...


class Server:
    def __init__(
        self,
        target: str,
        hosts: Sequence[str],
        port: int,
        limits: Limits,
        certificate: Certificate | None = None,
        requires_tls: bool = False,
    ) -> None:
        """Open the database and the sockets. Port 0 takes a free one."""
        addresses = self.addresses = _resolve(hosts, port)
        is_local = all(ipaddress.ip_address(host).is_loopback for _, host in addresses)
        self.policy, self.limits = Policy(is_local, certificate, requires_tls), limits
        self.loop, self.descriptions = Loop(), Descriptions()
        self._mutex = threading.Lock()
        self._newcomers: dict[Member, None] = {}  # Oldest first.
        self._members: set[Member] = set()
        self._stop_by: float | None = None
        with ExitStack() as closing:
            self._database = Database.acquire(target)
            self._database.background.keep_watch()
            closing.callback(self._database.release)
            self.target = os.fspath(self._database.directory) if target == MEMORY else target
            self.manager = self._database.manager
            if not is_local and not requires_passwords(self.catalog()):
                raise SqlState.INVALID_AUTHORIZATION.error(
                    "cannot listen beyond loopback while the user splicepy has no password",
                    hint="Run ALTER USER splicepy PASSWORD '...' in the shell first.",
                )
            for family, host in addresses:
                listening = closing.enter_context(listen(family, host, port, "--port"))
                port = listening.getsockname()[1]
                self.loop.add(_Door(listening, self._welcome))
            self.port = port
            self._closing = closing.pop_all()

    def run(self) -> None:
        """Serve until `stop`. Then open transactions roll back, and the database is closed."""
        with self._closing:
            self.loop.run(self._do_chores)

    def stop(self) -> None:
        """Any thread, or a signal handler, may call this."""
        self._stop_by = self._stop_by or time.monotonic() + _SHUTDOWN_SECONDS

    @property
    def is_stopping(self) -> bool:
        return self._stop_by is not None

    def catalog(self) -> Catalog:
        return self._database.catalogs.at(self.manager.read_view(Control(0)))

    def cancel(self, key: bytes) -> None:
        for connection in self._members.copy():
            if hmac.compare_digest(connection.key, key):
                connection.cancel()

    def count_in(self, connection: Member) -> None:
        with self._mutex:
            if len(self._members) >= self.limits.connections:
                raise fatal(SqlState.TOO_MANY_CONNECTIONS, "sorry, too many clients already")
            self._members.add(connection)
            self._newcomers.pop(connection, None)

    def count_out(self, connection: Member) -> None:
        with self._mutex:
            self._members.discard(connection)
            self._newcomers.pop(connection, None)

    def _welcome(self, connected: socket.socket, address: tuple[str, int]) -> None:
        if self._stop_by is not None:
            connected.close()
            return
        connection = Connection(self, connected, address)
        with self._mutex:
            self._newcomers[connection] = None
            if len(self._newcomers) > self.limits.newcomers:
                del self._newcomers[oldest := next(iter(self._newcomers))]
                message = "too many connections are waiting to log in"
                oldest.terminate(fatal(SqlState.TOO_MANY_CONNECTIONS, message))
        self.loop.add(connection)

    def _do_chores(self) -> bool:
        now = time.monotonic()
        with self._mutex:
            connections = [*self._members, *self._newcomers]
        for connection in connections:
            if self._stop_by is not None:
                connection.terminate()
            elif 0 < connection.deadline <= now:
                connection.time_out()
        return self._stop_by is None or (bool(connections) and now < self._stop_by)


class _Door:
    pause: Pause | None = None

    def __init__(
        self, listening: socket.socket, welcome: Callable[[socket.socket, tuple[str, int]], None]
    ) -> None:
        self.socket, self._welcome = listening, welcome

    def serve(self) -> bool:
        try:
            while True:
                connected, address = self.socket.accept()
                connected.setblocking(False)
                connected.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                keep_alive(connected)
                self._welcome(connected, address[:2])
        except (BlockingIOError, ConnectionError):
            pass
        except OSError as error:
            if self.socket.fileno() < 0:  # The server has stopped amid this turn.
                return False
            _log.warning("could not accept a connection: %s", error.strerror)
            time.sleep(_ACCEPT_PAUSE_SECONDS)  # Out of files, most likely: retrying would spin.
        return True

    def abandon(self) -> None:
        """It has no peer."""


def keep_alive(connected: socket.socket) -> None:
    """So that a peer which vanishes without a word frees its locks within two minutes."""
    connected.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    for name, value in (("TCP_KEEPIDLE", 60), ("TCP_KEEPINTVL", 10), ("TCP_KEEPCNT", 6)):
        if hasattr(socket, name):
            connected.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), value)


def _resolve(hosts: Sequence[str], port: int) -> list[tuple[socket.AddressFamily, str]]:
    addresses = {}
    for host in hosts:
        try:
            found = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
        except (OSError, UnicodeError) as error:
            raise SqlState.SYSTEM_ERROR.error(f'could not resolve "{host}": {error}') from None
        addresses.update({str(address[0]): family for family, *_, address in found})
    return [(family, host) for host, family in addresses.items()]


def listen(family: socket.AddressFamily, host: str, port: int, option: str) -> socket.socket:
    try:
        listening = socket.create_server((host, port), family=family, backlog=socket.SOMAXCONN)
    except OSError as error:
        reason = os.strerror(error.errno or 0)
        raise SqlState.SYSTEM_ERROR.error(
            f"could not listen on {host}, port {port}: {reason}",
            hint=f"Choose another address with --host, or another port with {option}.",
        ) from None
    listening.setblocking(False)
    return listening
