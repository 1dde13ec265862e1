"""How a source's rows differ between two snapshots, at a cost that follows the commit log."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TypeAlias

from splicepy.executor.runtime.reading import TableReader
from splicepy.publishing.sources import Source
from splicepy.txn import Control, View
from splicepy.txn.feed import Feed
from splicepy.txn.ranges import Ranges
from splicepy.values.types import Row

Difference: TypeAlias = tuple[Row | None, Row | None]  # A row as it was, and as it is.

_KEYS_PER_READ = 1024
_MOST_KEYS = 1_000_000  # Beyond this, comparing the whole table takes less memory.


class Changes:
    def __init__(self, feed: Feed, control: Control, source: Source, old: View, new: View) -> None:
        self._storage, self._old, self._new = source.table.storage_id, old, new
        self._reader = TableReader(source.table, source.column_ids)
        self._keys: set[bytes] = set()
        self._ranges = Ranges()
        for _, change in feed.changes(old.pin.slot, new.pin.slot):
            control.check()
            if change.table == self._storage:
                self._keys.update(change.keys)
                for start, stop in change.ranges:
                    self._ranges.add(start, stop)
                if len(self._keys) > _MOST_KEYS:
                    self._keys, self._ranges = set(), Ranges([(b"", b"")])
                    break

    @property
    def were_written(self) -> bool:
        return bool(self._keys or self._ranges)

    def differences(self) -> Iterator[Difference]:
        for key, before, after in self._candidates():
            if before != after:
                old, new = self._row(key, before), self._row(key, after)
                if repr(old) != repr(new):  # 1.0 and 1.00 are equal, and do not look it.
                    yield old, new

    def _row(self, key: bytes, packed: bytes | None) -> Row | None:
        return None if packed is None else self._reader.decode(self._new, [key], [packed])[0]

    def _candidates(self) -> Iterator[tuple[bytes, bytes | None, bytes | None]]:
        """Each key that may have been written, once, with its old and its new value."""
        storage, old, new = self._storage, self._old, self._new
        listed = sorted(key for key in self._keys if key not in self._ranges)
        for offset in range(0, len(listed), _KEYS_PER_READ):
            keys = listed[offset : offset + _KEYS_PER_READ]
            both = old.get_many(storage, keys), new.get_many(storage, keys)
            yield from zip(keys, *both, strict=True)
        for start, stop in self._ranges:
            for keys, values in new.scan(storage, start, stop):
                yield from zip(keys, old.get_many(storage, keys), values, strict=True)
            for keys, values in old.scan(storage, start, stop):
                rows = zip(keys, values, new.get_many(storage, keys), strict=True)
                yield from (each for each in rows if each[2] is None)
