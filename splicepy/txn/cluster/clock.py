"""A leader's timestamps, reserved in blocks by versioned writes to ZooKeeper.

Invariant: no number is drawn twice, and a later leader's are all greater. Each write expects the
version of our last one, so once a rival has made its claim we reserve nothing more.
"""

from __future__ import annotations

import threading
from typing import Protocol

from splicepy.cluster.zookeeper import Node
from splicepy.errors import DatabaseError, SqlState
from splicepy.storage.contract import Put, Store
from splicepy.txn import records
from splicepy.txn.cluster.entries import Reached
from splicepy.txn.state import load_state

BLOCK = 1 << 22
_CEILING = b"clock"


class Nodes(Protocol):
    """See `ZooKeeper`."""

    def get(self, path: str) -> Node | None: ...
    def create(self, path: str, data: bytes, ephemeral: bool = False) -> bool: ...
    def set(self, path: str, data: bytes, version: int) -> int | None: ...


class Clock:
    def __init__(self, nodes: Nodes, path: str, store: Store, block: int = BLOCK) -> None:
        """Claim the node. No number can be drawn until `reserve`."""
        self._nodes, self._path, self._store, self._block = nodes, path, store, block
        self._mutex = threading.Lock()
        nodes.create(path, b"1")
        node = nodes.get(path)
        if node is None:
            raise deposed()
        self._version = node.version
        self._next = self._stop = int(node.data)
        self._write(self._stop)

    def reserve(self) -> None:
        # HBase has a copy, because operators sometimes start ZooKeeper afresh.
        first = max(self._stop, load_state(self._store, _CEILING, Reached()).number)
        stop = first + self._block
        self._write(stop)
        self._store.put(Put(records.STATE_TABLE, stop, [_CEILING], [records.encode(Reached(stop))]))
        self._next, self._stop = first, stop

    def draw(self) -> int:
        with self._mutex:
            if self._next == self._stop:
                self.reserve()
            self._next += 1
            return self._next - 1

    def _write(self, ceiling: int) -> None:
        version = self._nodes.set(self._path, b"%d" % ceiling, self._version)
        if version is None:
            raise deposed()
        self._version = version


def deposed() -> DatabaseError:
    return SqlState.CONNECTION_FAILURE.error("another oracle has taken over the database")
