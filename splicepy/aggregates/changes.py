"""How each table that an aggregate reads differs between two views.

The log says which keys may differ, and the views say how. A dataset's files never change, so
there the difference is that between two lists of them.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator
from heapq import merge
from itertools import chain, groupby
from operator import itemgetter
from typing import TypeAlias

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from splicepy.catalog.layouts import table_layout
from splicepy.catalog.objects import Table
from splicepy.catalog.rows import CATALOG_STORAGE, decode_object, object_key
from splicepy.executor.run import Host
from splicepy.executor.runtime.spool import chunks, materialize
from splicepy.planner import plans as p
from splicepy.planner.expressions import constant
from splicepy.storage.codec import RowCodec
from splicepy.txn import View
from splicepy.txn.ranges import Ranges
from splicepy.txn.records import Change
from splicepy.values.types import Row

Term: TypeAlias = tuple[int, p.Plan]  # Rows that are added, with 1, or taken away, with -1.
_Pair: TypeAlias = tuple[bytes, bytes | None, bytes | None]  # A key, with its old and new value.

_MOST_CONSTANT_ROWS = 50  # So few can go to the columnar engine, along with a table that they join.


class TooManyChanges(Exception):
    """Computing the query afresh is likely to be faster."""


class Written(Struct):
    """Where a table may have changed."""

    keys: set[bytes] = set()
    ranges: Ranges = msgspec.field(default_factory=Ranges)
    first_slot: int | None = None

    def __bool__(self) -> bool:
        return bool(self.keys or self.ranges)

    def add(self, change: Change) -> None:
        self.keys.update(change.keys)
        for each in change.ranges:
            self.ranges.add(*each)


def written_between(
    host: Host, storages: Collection[int], after_slot: int, last_slot: int
) -> dict[int, Written]:
    found = {storage: Written() for storage in storages}
    for slot, change in host.manager.feed.changes(after_slot, last_slot):
        host.control.check()
        if (written := found.get(change.table)) is not None:
            written.add(change)
            written.first_slot = written.first_slot or slot
    return found


class Source:
    """A table as it is now. Each method gives a plan with the columns of one scan of it."""

    def __init__(self, table: Table, now: p.Pinned | None) -> None:
        """With no `now`, it is as the run sees it."""
        self._table, self._now = table, now

    def new(self, scan: p.Scan) -> p.Plan:
        return replace(scan, table=self._table, as_of=self._now)

    def old(self, scan: p.Scan) -> p.Plan:
        return self.new(scan)

    def terms(self, scan: p.Scan) -> list[Term]:
        """What makes the new of the old."""
        return []


class ChangedDataset(Source):
    def __init__(self, table: Table, then: p.Pinned, now: p.Pinned) -> None:
        super().__init__(table, now)
        before, after = ({file.path for file in each.files} for each in (then, now))
        self._then = then
        self.added = replace(now, files=[file for file in now.files if file.path not in before])
        self.removed = replace(then, files=[file for file in then.files if file.path not in after])
        self.count: int = sum(file.rows for file in (*self.added.files, *self.removed.files))

    def old(self, scan: p.Scan) -> p.Plan:
        return replace(scan, as_of=self._then)

    def terms(self, scan: p.Scan) -> list[Term]:
        sides = (1, self.added), (-1, self.removed)
        return [(sign, replace(scan, as_of=side)) for sign, side in sides if side.files]


class ChangedTable(Source):
    def __init__(self, host: Host, new: Source, then: View, pairs: Iterable[_Pair]) -> None:
        super().__init__(new._table, new._now)
        self._host, self._then = host, then
        self._pairs = materialize(host, pairs)
        self._terms: dict[p.Scan, list[Term]] = {}
        self.count = len(self._pairs)

    def old(self, scan: p.Scan) -> p.Plan:
        return replace(scan, table=as_seen_by(self._then, self._table), as_of=p.Pinned(self._then))

    def terms(self, scan: p.Scan) -> list[Term]:
        if scan not in self._terms:
            sides = ((sign, materialize(self._host, self._rows(scan, sign))) for sign in (1, -1))
            self._terms[scan] = [
                (sign, _plan_of(scan, rows, len(rows))) for sign, rows in sides if len(rows)
            ]
        return self._terms[scan]

    def _rows(self, scan: p.Scan, sign: int) -> Iterator[Row]:
        """Not those in which only other columns have changed."""
        read = RowCodec(table_layout(self._table)).reader(scan.column_ids).read
        for key, old, new in self._pairs:
            ours, other = (new, old) if sign > 0 else (old, new)
            if ours is not None:
                row = read(key, ours)
                if other is None or repr(row) != repr(read(key, other)):  # 1.0 is not 1.00.
                    yield row


def _plan_of(scan: p.Scan, rows: Iterable[Row], count: int) -> p.Plan:
    if count > _MOST_CONSTANT_ROWS:
        return p.Supplied(scan.columns, rows, count)
    types = [column.type for column in scan.columns]
    return p.Values(scan.columns, tuple(tuple(map(constant, row, types)) for row in rows))


def as_seen_by(view: View, table: Table) -> Table:
    """With only the indexes that were whole at that snapshot."""
    if not table.indexes:
        return table
    stored = view.get(CATALOG_STORAGE, object_key(table.id))
    then = stored and decode_object(stored)
    whole = (
        {i.storage_id for i in then.indexes if not i.building} if isinstance(then, Table) else ()
    )
    return replace(table, indexes=tuple(i for i in table.indexes if i.storage_id in whole))


def differing(
    storage: int, written: Written, then: View, now: View, most: float
) -> Iterator[_Pair]:
    """Raises TooManyChanges once it has looked at `most` keys."""
    keys = sorted(key for key in written.keys if key not in written.ranges)
    if len(keys) > most:
        raise TooManyChanges
    by_key = (
        zip(some, then.get_many(storage, some), now.get_many(storage, some), strict=True)
        for some in chunks(keys)
    )
    by_range = (_paired(storage, *each, then, now) for each in written.ranges)
    for count, pair in enumerate(chain.from_iterable(chain(by_key, by_range))):
        if count > most:
            raise TooManyChanges
        if pair[1] != pair[2]:
            yield pair


def _paired(storage: int, start: bytes, stop: bytes, then: View, now: View) -> Iterator[_Pair]:
    def rows(side: int, view: View) -> Iterator[tuple[bytes, int, bytes]]:
        for keys, values in view.scan(storage, start, stop):
            yield from zip(keys, [side] * len(keys), values, strict=True)

    for key, found in groupby(merge(rows(0, then), rows(1, now)), itemgetter(0)):
        sides = {side: value for _, side, value in found}
        yield key, sides.get(0), sides.get(1)
