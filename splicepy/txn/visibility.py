"""Choose the stored version of a row that a reader sees.

A version with an even timestamp was committed at that timestamp. One with an odd timestamp is
pending: it counts from its flush's commit timestamp if it has one, and until then only for the
transaction that wrote it.

Invariant: a key is written under its lock, so its committed versions are stored in the order of
their commits, and the newest one that a reader may see is the right one.
"""

from __future__ import annotations

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Mapping, Sequence
from operator import attrgetter
from typing import Protocol

from splicepy.storage.contract import END_OF_TIME, Cell, Cells
from splicepy.txn.buffer import OwnFlush

_TIMESTAMP = attrgetter("flush.timestamp")


class CellReader(Protocol):
    """The reads of a `Store`."""

    def get(self, table: int, key: bytes, below: int) -> Cell | None: ...
    def get_many(self, table: int, keys: Sequence[bytes], below: int) -> list[Cell | None]: ...
    def scan(
        self, table: int, start: bytes, stop: bytes, below: int, limit: int, reverse: bool
    ) -> Cells: ...


class Sight:
    """One table as of a snapshot, with some of the reader's own flushes.

    Once `store` has returned a pending version that the snapshot sees, `commits` has its flush.
    """

    __slots__ = ("_below", "_commits", "_own", "_snapshot", "_store", "_table")

    def __init__(
        self,
        store: CellReader,
        commits: Mapping[int, int],
        table: int,
        snapshot: int,
        own: Sequence[OwnFlush] = (),
    ) -> None:
        self._store = store
        self._commits = commits
        self._table = table
        self._snapshot = snapshot
        self._own = own
        self._below = (max(snapshot, own[-1].flush.timestamp) if own else snapshot) + 1

    def get(self, key: bytes) -> Cell | None:
        cell = self._store.get(self._table, key, self._below)
        while cell is not None and not self._sees(cell[0]):
            cell = self._store.get(self._table, key, self._under(cell[0]))
        return cell

    def get_many(self, keys: Sequence[bytes]) -> list[Cell | None]:
        cells = self._store.get_many(self._table, keys, self._below)
        self._walk_down(keys, cells)
        return cells

    def scan(self, start: bytes, stop: bytes, limit: int, reverse: bool) -> Cells:
        """Return a batch of visible versions, tombstones among them."""
        batch = self._store.scan(self._table, start, stop, self._below, limit, reverse)
        if not self._hidden(set(batch.timestamps)):
            return batch
        pairs = zip(batch.timestamps, batch.values, strict=True)
        cells: list[Cell | None] = [(timestamp, value, None) for timestamp, value in pairs]
        self._walk_down(batch.keys, cells)
        keys = [key for key, cell in zip(batch.keys, cells, strict=True) if cell]
        found = list(filter(None, cells))
        return Cells(keys, [c[0] for c in found], [c[1] for c in found], {}, batch.resume)

    def _walk_down(self, keys: Sequence[bytes], cells: list[Cell | None]) -> None:
        """Replace each hidden version with the first visible one beneath it."""
        while hidden := self._hidden({cell[0] for cell in cells if cell is not None}):
            bounds = {timestamp: self._under(timestamp) for timestamp in hidden}
            places: defaultdict[int, list[int]] = defaultdict(list)
            for place, cell in enumerate(cells):
                if cell is not None and cell[0] in bounds:
                    places[bounds[cell[0]]].append(place)
            for below, group in places.items():
                beneath = self._store.get_many(self._table, [keys[p] for p in group], below)
                for place, cell in zip(group, beneath, strict=True):
                    cells[place] = cell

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
