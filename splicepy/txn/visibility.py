"""Choose the stored version of a row that a reader sees.

A version with an even timestamp was committed at that timestamp. One with an odd timestamp is
pending: it counts from its flush's commit timestamp if it has one, and until then only for the
transaction that wrote it.

Invariant: a key is written under its lock, so its committed versions are stored in the order of
their commits, and the newest one that a reader may see is the right one.
"""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Sequence
from operator import attrgetter

from splicepy.storage.contract import END_OF_TIME, Cell, Cells
from splicepy.txn.buffer import OwnFlush
from splicepy.txn.oracle import Oracle

_TIMESTAMP = attrgetter("flush.timestamp")


class Sight:
    """One table as of a snapshot, with some of the reader's own flushes."""

    __slots__ = ("_below", "_commits", "_own", "_snapshot", "_store", "_table")

    def __init__(
        self, oracle: Oracle, table: int, snapshot: int, own: Sequence[OwnFlush] = ()
    ) -> None:
        self._store = oracle.store
        self._commits = oracle.ledger.commit_timestamps
        self._table = table
        self._snapshot = snapshot
        self._own = own
        self._below = (max(snapshot, own[-1].flush.timestamp) if own else snapshot) + 1

    def get(self, key: bytes) -> Cell | None:
        return self.settle(key, self._store.get(self._table, key, self._below))

    def get_many(self, keys: Sequence[bytes]) -> list[Cell | None]:
        cells = self._store.get_many(self._table, keys, self._below)
        if hidden := self._hidden({cell[0] for cell in cells if cell is not None}):
            for index, cell in enumerate(cells):
                if cell is not None and cell[0] in hidden:
                    cells[index] = self.settle(keys[index], cell)
        return cells

    def scan(self, start: bytes, stop: bytes, limit: int, reverse: bool) -> Cells:
        """Return a batch of visible versions, tombstones among them."""
        cells = self._store.scan(self._table, start, stop, self._below, limit, reverse)
        hidden = self._hidden(set(cells.timestamps))
        if not hidden:
            return cells
        visible = Cells([], [], [], {}, cells.resume)
        for key, timestamp, value in zip(cells.keys, cells.timestamps, cells.values, strict=True):
            if timestamp in hidden:
                cell = self.settle(key, self._store.get(self._table, key, self._under(timestamp)))
                if cell is None:
                    continue
                timestamp, value, _ = cell
            visible.keys.append(key)
            visible.timestamps.append(timestamp)
            visible.values.append(value)
        return visible

    def settle(self, key: bytes, cell: Cell | None) -> Cell | None:
        """Walk down from a version to the first that is visible."""
        while cell is not None and not self._sees(cell[0]):
            cell = self._store.get(self._table, key, self._under(cell[0]))
        return cell

    def own_flush(self, timestamp: int) -> OwnFlush | None:
        index = bisect_left(self._own, timestamp, key=_TIMESTAMP)
        if index < len(self._own) and self._own[index].flush.timestamp == timestamp:
            return self._own[index]
        return None

    def commit_timestamp(self, timestamp: int) -> int:
        """Return when a visible version was committed, or 0 if it is the reader's own."""
        return self._commits.get(timestamp, 0) if timestamp & 1 else timestamp

    def _sees(self, timestamp: int) -> bool:
        if not timestamp & 1:
            return timestamp <= self._snapshot
        if self._commits.get(timestamp, END_OF_TIME) <= self._snapshot:
            return True
        return self.own_flush(timestamp) is not None

    def _hidden(self, timestamps: set[int]) -> set[int]:
        snapshot = self._snapshot
        return {
            timestamp
            for timestamp in timestamps
            if (timestamp & 1 or timestamp > snapshot) and not self._sees(timestamp)
        }

    def _under(self, hidden: int) -> int:
        """Return the bound to look below next, skipping whatever cannot be visible."""
        if hidden <= self._snapshot:
            return hidden
        index = bisect_left(self._own, hidden, key=_TIMESTAMP)
        return max(self._snapshot, self._own[index - 1].flush.timestamp if index else 0) + 1
