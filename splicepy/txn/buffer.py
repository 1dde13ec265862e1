"""A transaction's own writes: in memory, or flushed to the store as pending versions.

Writes are numbered by epoch. A `Mark` closes the current epoch, and stands for the writes up
to it: a view reads at a mark, and a statement or a savepoint is undone to one.

Invariant: no flush straddles a mark that is still referenced, so each flush is wholly before or
wholly after every mark that can still be used.
"""

from __future__ import annotations

import weakref
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from itertools import islice, repeat
from operator import attrgetter, itemgetter
from typing import TYPE_CHECKING, Optional

from msgspec import Struct, field

from splicepy.txn.records import Flush

if TYPE_CHECKING:
    from sortedcontainers import SortedList

# A key's newest write: its epoch and value, and the write that it replaced.
Version = tuple[int, bytes, Optional["Version"]]

_ENTRY_BYTES = 200  # Python's memory for one write, besides its key and value.
_VALUE = itemgetter(1)
_EPOCH = attrgetter("epoch")


class Mark(Struct, weakref=True, eq=False):
    epoch: int


class OwnFlush(Struct, frozen=True):
    epoch: int
    flush: Flush


class StorageChange(Struct, frozen=True):
    epoch: int
    table: int
    created: bool


class TableWrites(Struct, eq=False):
    first_epoch: int
    last_epoch: int = 0
    last_keys: list[bytes] = field(default_factory=list)  # Its journal entry for `last_epoch`.
    versions: dict[bytes, Version] = field(default_factory=dict)
    _index: SortedList[bytes] | None = None  # The first keys of `versions`.

    def value_at(self, key: bytes, epoch: int) -> bytes | None:
        version = self.versions.get(key)
        while version is not None and version[0] > epoch:
            version = version[2]
        return None if version is None else version[1]

    def newest_values(self) -> list[bytes]:
        return list(map(_VALUE, self.versions.values()))

    def keys_in(self, start: bytes, stop: bytes, reverse: bool, limit: int) -> list[bytes]:
        # Taken away while it changes, so that an interrupt cannot leave half of a change.
        index, self._index = self._index, None
        if index is None:
            from sortedcontainers import SortedList

            index = SortedList()
        if new := len(self.versions) - len(index):
            index.update(list(islice(reversed(self.versions), new)))
        self._index = index
        return list(islice(index.irange(start, stop or None, (True, False), reverse), limit))

    def undo(self, keys: Sequence[bytes], epoch: int) -> None:
        index, self._index = self._index, None
        for key in keys:
            version = self.versions.get(key)
            while version is not None and version[0] > epoch:
                version = version[2]
            if version is not None:
                self.versions[key] = version
            elif self.versions.pop(key, None) and index is not None:
                index.discard(key)
        self._index = index


class WriteBuffer:
    __slots__ = ("_epoch", "_journal", "_mark", "_marks", "flushes", "size", "storages", "tables")

    def __init__(self) -> None:
        self.tables: dict[int, TableWrites] = {}
        self.flushes: dict[int, list[OwnFlush]] = {}  # By table, oldest first.
        self.storages: list[StorageChange] = []
        self.size = 0  # Bytes of memory, roughly.
        self._epoch = 1
        self._journal: list[tuple[int, TableWrites, Sequence[bytes]]] = []
        self._mark: Mark | None = None  # The last one, if nothing has been written since.
        self._marks: list[weakref.ref[Mark]] = []

    def has_writes(self) -> bool:
        return bool(self._journal or self.storages) or any(self.flushes.values())

    def mark(self) -> Mark:
        mark = self._mark
        if mark is None:
            mark = Mark(self._epoch)
            self._epoch += 1
            self._marks.append(weakref.ref(mark))
            self._mark = mark
        return mark

    def put(self, table: int, key: bytes, value: bytes) -> None:
        self._mark = None
        epoch = self._epoch
        writes = self.tables.get(table)
        if writes is None or writes.last_epoch != epoch:
            writes = self._open_journal(table)
        older = writes.versions.get(key)
        if older is not None and older[0] == epoch:
            older = older[2]
        writes.last_keys.append(key)
        writes.versions[key] = (epoch, value, older)
        self.size += len(key) + len(value) + _ENTRY_BYTES

    def put_many(self, table: int, keys: Sequence[bytes], values: Sequence[bytes]) -> None:
        self._mark = None
        writes = self.tables.get(table)
        if writes is None or writes.last_epoch != self._epoch:
            writes = self._open_journal(table)
        writes.last_keys += keys
        older = list(map(writes.versions.get, keys))
        versions = zip(repeat(self._epoch), values, older)
        writes.versions.update(zip(keys, versions, strict=True))
        self.size += sum(map(len, keys)) + sum(map(len, values)) + len(keys) * _ENTRY_BYTES

    def change_storage(self, table: int, created: bool) -> None:
        self._mark = None
        self.storages.append(StorageChange(self._epoch, table, created))

    def flushes_at(self, table: int, epoch: int) -> list[OwnFlush]:
        flushes = self.flushes.get(table)
        if not flushes:
            return []
        if flushes[-1].epoch <= epoch:
            return flushes
        return flushes[: bisect_right(flushes, epoch, key=_EPOCH)]

    def undo(self, mark: Mark) -> None:
        epoch, journal = mark.epoch, self._journal
        self._epoch += 1  # So that no later write joins a journal entry that is undone.
        while journal and journal[-1][0] > epoch:
            _, writes, keys = journal[-1]
            writes.undo(keys, epoch)
            journal.pop()
        for table in self.flushes:
            self.flushes[table] = self.flushes_at(table, epoch)
        while self.storages and self.storages[-1].epoch > epoch:
            self.storages.pop()

    def segments(self) -> Iterator[tuple[int, int, list[bytes], list[bytes]]]:
        """Cut the writes in memory at the live marks: yield epoch, table, sorted keys, values."""
        self._marks = [reference for reference in self._marks if reference()]
        ends = [mark.epoch for reference in self._marks if (mark := reference())] + [self._epoch]
        for table, writes in self.tables.items():
            versions = writes.versions
            if not versions:
                continue
            last = bisect_left(ends, self._journal[-1][0])
            if bisect_left(ends, writes.first_epoch) == last:
                keys = sorted(versions)
                yield ends[last], table, keys, list(map(_VALUE, map(versions.__getitem__, keys)))
                continue
            segments: dict[int, dict[bytes, bytes]] = {}
            for key in sorted(versions):
                version: Version | None = versions[key]
                while version is not None:
                    end = ends[bisect_left(ends, version[0])]
                    segments.setdefault(end, {}).setdefault(key, version[1])
                    version = version[2]
            for end, rows in sorted(segments.items()):
                yield end, table, list(rows), list(rows.values())

    def replace_with(self, flushes: Sequence[OwnFlush]) -> None:
        """Let go of the writes in memory, now that these flushes hold them all."""
        merged = {table: owned.copy() for table, owned in self.flushes.items()}
        for own in flushes:
            merged.setdefault(own.flush.table, []).append(own)
        # One statement without calls, which an interrupt cannot divide.
        self.flushes, self.tables, self._journal, self.size = merged, {}, [], 0

    def add_flush(self, flush: Flush) -> None:
        """Count as the newest writes some that were never in memory."""
        self._mark = None
        owned = [*self.flushes.get(flush.table, ()), OwnFlush(self._epoch, flush)]
        self.flushes[flush.table] = owned

    def _open_journal(self, table: int) -> TableWrites:
        writes = self.tables.get(table)
        if writes is None:
            writes = self.tables[table] = TableWrites(self._epoch)
        writes.last_keys = []
        self._journal.append((self._epoch, writes, writes.last_keys))
        writes.last_epoch = self._epoch
        return writes
