"""A ZooKeeper session whose every call answers, or fails naming ZooKeeper, within the time-out.

Invariant: an error means that the outcome is unknown. Paths are relative to /splicepy.
"""

from __future__ import annotations

import logging
import socket
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any
from urllib.parse import urlsplit

from kazoo.client import KazooClient
from kazoo.exceptions import BadVersionError, KazooException, NodeExistsError, NoNodeError
from kazoo.handlers.threading import KazooTimeoutError
from kazoo.retry import KazooRetry
from msgspec import Struct

from splicepy.cluster.address import Address
from splicepy.errors import DatabaseError, SqlState

SESSION_SECONDS = 6.0  # How long a dead or paused process keeps its ephemeral nodes.
_ROOT = "/splicepy/"

# kazoo warns of each attempt to connect. The error that follows says it once.
logging.getLogger("kazoo").addHandler(logging.NullHandler())


class Node(Struct, frozen=True):
    data: bytes
    version: int
    is_ours: bool  # It is ephemeral, and belongs to this session.


class ZooKeeper:
    def __init__(self, address: Address) -> None:
        self._servers, self._timeout = address.zookeeper, address.timeout_seconds
        retry = KazooRetry(max_tries=-1, max_delay=1)
        self._client = KazooClient(self._servers, SESSION_SECONDS, connection_retry=retry)
        try:
            connected = self._client.start_async().wait(self._timeout)
        except BaseException:
            self.close()
            raise
        if not connected:
            self.close()
            raise self._unreachable(SqlState.CANNOT_CONNECT)

    def close(self) -> None:
        """End the session, and with it our ephemeral nodes."""

        def stop() -> None:
            with suppress(KazooException):
                self._client.stop()
                self._client.close()

        if self._client.connected:
            stop()
        else:  # kazoo waits for an attempt to connect, which may take a session's length.
            with suppress(RuntimeError):  # The interpreter is exiting.
                threading.Thread(target=stop, daemon=True).start()

    def own_host(self) -> str:
        """The address by which this machine reaches ZooKeeper, and so where peers can reach it."""
        for server in self._servers.split(","):
            parts = urlsplit(f"//{server}")
            with suppress(OSError):
                family, *_, place = socket.getaddrinfo(parts.hostname, parts.port)[0]
                with socket.socket(family, socket.SOCK_DGRAM) as probe:
                    probe.connect(place)  # This picks a route, and sends nothing.
                    return str(probe.getsockname()[0])
        raise self._unreachable(SqlState.CANNOT_CONNECT)

    def get(self, path: str) -> Node | None:
        try:
            data, stat = self._wait(self._client.get_async, path)
        except NoNodeError:
            return None
        session = self._client.client_id
        return Node(data, stat.version, session is not None and stat.ephemeralOwner == session[0])

    def children(self, path: str) -> list[str]:
        try:
            return sorted(self._wait(self._client.get_children_async, path))
        except NoNodeError:
            return []

    def create(self, path: str, data: bytes, ephemeral: bool = False) -> bool:
        """Return False if the node exists."""
        try:
            self._wait(self._client.create_async, path, data, ephemeral=ephemeral, makepath=True)
        except NodeExistsError:
            return False
        return True

    def set(self, path: str, data: bytes, version: int) -> int | None:
        """Return the new version, or None if the node is no longer at `version`."""
        try:
            return int(self._wait(self._client.set_async, path, data, version).version)
        except (BadVersionError, NoNodeError):
            return None

    def delete(self, path: str) -> None:
        with suppress(NoNodeError):
            self._wait(self._client.delete_async, path)

    def _wait(self, call: Callable[..., Any], path: str, *arguments: Any, **options: Any) -> Any:
        try:
            return call(_ROOT + path, *arguments, **options).get(timeout=self._timeout)
        except (NoNodeError, NodeExistsError, BadVersionError):
            raise
        except (KazooException, KazooTimeoutError) as error:
            raise self._unreachable(SqlState.CONNECTION_FAILURE, type(error).__name__) from None

    def _unreachable(self, state: SqlState, cause: str | None = None) -> DatabaseError:
        return state.error(
            f"could not reach ZooKeeper at {self._servers}",
            detail=f"The call failed with {cause}."
            if cause
            else f"No server answered within {self._timeout:g} s.",
        )
