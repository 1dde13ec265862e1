"""Follow the commit log from outside: what each commit wrote, and who has yet to read it.

Invariant: until its time runs out, a follower is a live snapshot, in this process and the next,
so neither the records after its slot nor the versions that they wrote are reclaimed.
"""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Iterator

from msgspec import Struct

from splicepy.storage.contract import END_OF_TIME, Put
from splicepy.txn import log, records
from splicepy.txn.control import Control
from splicepy.txn.log import Snapshot
from splicepy.txn.oracle import Oracle
from splicepy.txn.records import STATE_TABLE, TOMBSTONE, Change, Follower, Followers, Identity
from splicepy.txn.view import View
from splicepy.txn.visibility import Sight

_FOLLOWERS = b"followers"
_IDENTITY = b"identity"
_KEYS_PER_READ = 256
_RANGE_ROWS_PER_READ = 2048


class Writes(Struct, array_like=True, gc=False):
    """Some of what one commit left in one table. An empty value is a deletion."""

    unix_microseconds: int
    table: int
    keys: list[bytes]
    values: list[bytes]


class Feed:
    def __init__(self, oracle: Oracle, clock: Callable[[], int]) -> None:
        self._oracle, self._store, self._clock = oracle, oracle.store, clock
        self._mutex = threading.Lock()
        self.now, self.snapshot_of = oracle.now, oracle.snapshot_of
        cell = self._store.get(STATE_TABLE, _IDENTITY, END_OF_TIME)
        self._identity = records.decode(cell[1], Identity) if cell else Identity(os.urandom(16))
        cell = self._store.get(STATE_TABLE, _FOLLOWERS, END_OF_TIME)
        self._followers: dict[str, tuple[Follower, Snapshot]] = {
            follower.name: (follower, snapshot)
            for follower in (records.decode(cell[1], Followers).all if cell else ())
            if (snapshot := oracle.snapshot_of(follower.slot))
        }

    @property
    def identity(self) -> bytes:
        """What tells this log from other databases'. It lasts only once `persist` is called."""
        return self._identity.random

    def persist(self) -> None:
        """Make the identity durable, and every commit so far."""
        self._save(_IDENTITY, self._identity)

    def followers(self) -> list[Follower]:
        self.expire()
        return [follower for follower, _ in self._followers.copy().values()]

    def follow(self, name: str, snapshot: Snapshot, seconds: float) -> None:
        """Keep what comes after the snapshot for so long, in place of what the name kept."""
        now = self._clock()
        follower = Follower(name, snapshot.slot, now, now + round(seconds * 1e6))
        with self._mutex:
            self._replace({**self._followers, name: (follower, snapshot)})

    def release(self, name: str) -> bool:
        """Return whether there was such a follower."""
        with self._mutex:
            others = self._followers.copy()
            if found := others.pop(name, None):
                self._replace(others)
            return found is not None

    def expire(self) -> None:
        now = self._clock()
        with self._mutex:
            followers = self._followers.items()
            self._followers = {name: held for name, held in followers if held[0].until > now}

    def view(self, control: Control, snapshot: Snapshot) -> View:
        return View(self._oracle, control, snapshot)

    def mark(self, snapshot: Snapshot) -> str:
        """Name the snapshot's commit, differently from what a copy of the database put there."""
        if not snapshot.slot:
            return ""
        record = log.read_record(self._store, snapshot.slot)
        return f"{record.timestamp}@{record.unix_microseconds}"

    def verify(self, control: Control) -> None:
        """Read every record that is still kept, and raise if one is missing or damaged."""
        oldest = self._oracle.oldest_snapshot()
        for _ in log.read_records(self._store, oldest.slot, self._oracle.snapshot.slot):
            control.check()

    def writes(self, control: Control, after: Snapshot, last: Snapshot) -> Iterator[Writes]:
        """Yield, in commit order, what was written between two snapshots."""
        for record in log.read_records(self._store, after.slot, last.slot):
            dropped = set(record.dropped)
            for change in record.changes:
                if change.table not in dropped:
                    for keys, values in self._written(change, record.timestamp):
                        control.check()
                        if keys:
                            yield Writes(record.unix_microseconds, change.table, keys, values)

    def _written(self, change: Change, timestamp: int) -> Iterator[tuple[list[bytes], list[bytes]]]:
        sight = Sight(self._oracle, change.table, timestamp)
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

    def _replace(self, followers: dict[str, tuple[Follower, Snapshot]]) -> None:
        self._save(_FOLLOWERS, Followers([follower for follower, _ in followers.values()]))
        self._followers = followers

    def _save(self, key: bytes, record: Struct) -> None:
        self._store.put(Put(STATE_TABLE, 0, [key], [records.encode(record)]))
        self._store.sync()
