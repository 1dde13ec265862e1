"""Learn when pending versions were committed: from their stamps, or else from the oracle.

Invariant: the oracle forgets a flush only after all of its stamps are written. So if it does not
know one, and a second read still finds no stamp, the flush is not in the reader's snapshot.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import Protocol

from splicepy.storage.contract import Cell, Cells, Store
from splicepy.txn.buffer import OwnFlush
from splicepy.txn.visibility import Sight


class Resolver(Protocol):
    @property
    def store(self) -> Store: ...
    def resolve(self, flushes: Sequence[int], snapshot: int) -> dict[int, int]:
        """Return the commit timestamps that the oracle remembers for these flushes."""


def stamped_sight(
    resolver: Resolver,
    table: int,
    snapshot: int,
    own: Sequence[OwnFlush],
    after_reading: Callable[[], None],
) -> Sight:
    """`after_reading` raises if what was read may have been reclaimed first."""
    reader = _StampReader(resolver, snapshot, own, after_reading)
    return Sight(reader, reader.commits, table, snapshot, own)


class _StampReader:
    def __init__(
        self,
        resolver: Resolver,
        snapshot: int,
        own: Sequence[OwnFlush],
        after_reading: Callable[[], None],
    ) -> None:
        self.commits: dict[int, int] = {}
        self._resolver, self._store = resolver, resolver.store
        self._snapshot, self._after_reading = snapshot, after_reading
        self._own = {each.flush.timestamp for each in own}

    def get(self, table: int, key: bytes, below: int) -> Cell | None:
        return self.get_many(table, (key,), below)[0]

    def get_many(self, table: int, keys: Sequence[bytes], below: int) -> list[Cell | None]:
        try:
            cells = self._store.get_many(table, keys, below)
            pairs = zip(keys, cells, strict=True)
            self._learn(table, [(key, cell[0], cell[2]) for key, cell in pairs if cell])
        finally:
            self._after_reading()  # Also the better error, if the whole table has gone.
        return cells

    def scan(
        self, table: int, start: bytes, stop: bytes, below: int, limit: int, reverse: bool
    ) -> Cells:
        try:
            cells = self._store.scan(table, start, stop, below, limit, reverse)
            stamps = map(cells.stamps.get, cells.keys)
            self._learn(table, zip(cells.keys, cells.timestamps, stamps, strict=True))
        finally:
            self._after_reading()
        return cells

    def _learn(self, table: int, versions: Iterable[tuple[bytes, int, bytes | None]]) -> None:
        commits = self.commits
        unstamped: defaultdict[int, list[bytes]] = defaultdict(list)
        for key, flush, stamp in versions:
            if stamp is None:
                unstamped[flush].append(key)
            else:
                commits[flush] = int.from_bytes(stamp)
        # A flush is older than its commit, so one above the snapshot needs no question.
        unknown = [
            flush
            for flush in unstamped
            if flush < self._snapshot and flush not in commits and flush not in self._own
        ]
        if not unknown:
            return
        commits.update(self._resolver.resolve(unknown, self._snapshot))
        for flush in unknown:
            if flush not in commits:
                for cell in self._store.get_many(table, unstamped[flush], flush + 1):
                    if cell is not None and cell[2] is not None:
                        commits[cell[0]] = int.from_bytes(cell[2])
