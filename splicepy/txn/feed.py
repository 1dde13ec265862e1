"""Read the commit log from outside: what each commit wrote, and who has yet to read it."""

from __future__ import annotations

from collections.abc import Iterator

from msgspec import Struct

from splicepy.txn import log
from splicepy.txn.authority import Authority
from splicepy.txn.control import Control
from splicepy.txn.followers import Following
from splicepy.txn.log import Snapshot
from splicepy.txn.records import TOMBSTONE, Change
from splicepy.txn.view import View

_KEYS_PER_READ = 256
_RANGE_ROWS_PER_READ = 2048


class Writes(Struct, array_like=True, gc=False):
    """Some of what one commit left in one table. An empty value is a deletion."""

    unix_microseconds: int
    table: int
    keys: list[bytes]
    values: list[bytes]


class Feed:
    def __init__(self, oracle: Authority, register: Following) -> None:
        self._oracle, self._store, self._register = oracle, oracle.store, register
        self.persist, self.followers = register.persist, register.listing
        self.follow, self.release = register.follow, register.release
        self.now, self.snapshot_of = oracle.now, oracle.snapshot_of

    @property
    def identity(self) -> bytes:
        return self._register.identity()

    def view(self, control: Control, snapshot: Snapshot) -> View:
        return View(self._oracle, control, snapshot)

    def mark(self, snapshot: Snapshot) -> str:
        """Name the snapshot's commit, differently from what a copy of the database put there."""
        if not snapshot.slot:
            return ""
        record = log.read_record(self._store, snapshot.slot)
        return f"{record.timestamp}@{record.unix_microseconds}"

    def time_of(self, slot: int) -> int:
        """When a slot that is still kept was filled, in microseconds since 1970."""
        return log.read_record(self._store, slot).unix_microseconds

    def verify(self, control: Control) -> None:
        """Read every record that is still kept, and raise if one is missing or damaged."""
        oldest = self._oracle.oldest_snapshot()
        for _ in log.read_records(self._store, oldest.slot, self._oracle.newest().slot):
            control.check()

    def changes(self, after_slot: int, last_slot: int) -> Iterator[tuple[int, Change]]:
        """Yield what each later commit may have written, with its slot. The caller keeps a
        snapshot no later than `after_slot`. A table that is dropped is written all over."""
        records = log.read_records(self._store, after_slot, last_slot)
        for slot, record in enumerate(records, after_slot + 1):
            for change in record.changes:
                yield slot, change

    def writes(self, control: Control, after: Snapshot, last: Snapshot) -> Iterator[Writes]:
        """Yield, in order of commit and then of table, what was written between two snapshots."""
        for record in log.read_records(self._store, after.slot, last.slot):
            dropped = set(record.dropped)
            for change in sorted(record.changes, key=lambda change: change.table):
                if change.table not in dropped:
                    for keys, values in self._written(change, record.timestamp):
                        control.check()
                        if keys:
                            yield Writes(record.unix_microseconds, change.table, keys, values)

    def _written(self, change: Change, timestamp: int) -> Iterator[tuple[list[bytes], list[bytes]]]:
        sight = self._oracle.sight(change.table, timestamp)
        for offset in range(0, len(change.keys), _KEYS_PER_READ):
            keys = list(change.keys[offset : offset + _KEYS_PER_READ])
            yield keys, [cell[1] if cell else TOMBSTONE for cell in sight.get_many(keys)]
        for first, stop in change.ranges:
            start: bytes | None = first
            while start is not None:
                cells = sight.scan(start, stop, _RANGE_ROWS_PER_READ, False)
                # A range also covers rows that the commit left alone.
                ours = {t for t in set(cells.timestamps) if sight.commit_timestamp(t) == timestamp}
                places = [place for place, t in enumerate(cells.timestamps) if t in ours]
                yield [cells.keys[p] for p in places], [cells.values[p] for p in places]
                start = cells.resume
