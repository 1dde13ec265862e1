"""Taking over the commit log, and the store as the one leader may use it.

A leader appends to the next empty slot. A successor first fills that slot with a fence, which is
never deleted, so the old leader's next append fails however long it was paused.

Invariant: while `confirm` returns, no successor has committed anything. A successor waits out
the lease, which needs clocks that run at about the same rate, not ones that agree. Only the
freshness of reads rests on that: commits and stored state are confirmed by the log itself.
"""

from __future__ import annotations

import os
import threading
from collections.abc import Sequence
from contextlib import suppress

from splicepy.errors import DatabaseError, SqlState
from splicepy.storage.contract import FIRST_LARGE_TABLE, Cells, Put, SharedStore
from splicepy.txn import records
from splicepy.txn.cluster.clock import Clock, deposed
from splicepy.txn.cluster.entries import ClusterRecord, Kind
from splicepy.txn.cluster.timing import LEASE_SECONDS, Time
from splicepy.txn.reclaimer import stored_progress

_DRIFT = 1.1  # How much faster than another's one clock may run.
_ATTEMPTS = 3
_RECENT_BYTES = 8 << 20
_RECORDS_PER_READ = 512
_OWN_TABLES = (records.STATE_TABLE, records.COUNTERS_TABLE)


def append(store: SharedStore, slot: int, record: bytes) -> bool:
    """Return whether the slot holds this record. If this raises, it may yet come to."""
    attempts_left = _ATTEMPTS
    while True:
        attempts_left -= 1
        # Neither False nor an error proves failure: the gateway's retry may meet its own success.
        with suppress(DatabaseError):
            if store.append(slot, record):
                return True
        found = store.read_slot(slot)
        if found is not None:
            return found == record
        if not attempts_left:
            message = "HBase did not take a record of the commit log"
            raise SqlState.CONNECTION_FAILURE.error(message)


def fence(store: SharedStore, time: Time) -> int:
    """Shut out every earlier leader, wait out its lease, and return the fence's slot."""
    while True:
        floor = stored_progress(store).reclaimed_slot
        slot = store.last_slot()
        stored = store.read_slot(slot) if slot else None
        if slot and stored is None:
            continue
        last = records.decode(stored, ClusterRecord) if stored else ClusterRecord(0, 0, [], [], [])
        record = ClusterRecord(last.timestamp, last.unix_microseconds, [], [], [], Kind.FENCE)
        record.author = os.urandom(8)
        # If the floor has moved, the slot may have been empty only because it was truncated.
        taken = append(store, slot + 1, records.encode(record))
        if taken and stored_progress(store).reclaimed_slot == floor:
            if slot and last.kind is not Kind.FAREWELL:
                time.sleep(LEASE_SECONDS * _DRIFT)
            return slot + 1


class FencedStore:
    """An `OwnedStore` for as long as nobody else has fenced the log."""

    def __init__(self, store: SharedStore, fence_slot: int, clock: Clock, time: Time) -> None:
        self._store, self._clock, self._time = store, clock, time
        self._last_slot = fence_slot
        self._appending = threading.RLock()
        self._recent: dict[int, bytes] = {}  # The newest records, by slot.
        self._recent_bytes = 0
        self.lease_ends = float("-inf")
        self.deposed = False
        self.first_batch_rows = store.first_batch_rows
        self.get, self.get_many = store.get, store.get_many
        self.ingest, self.stamp, self.create_table = store.ingest, store.stamp, store.create_table
        self.tables, self.regions = store.tables, store.regions

    def confirm(self) -> None:
        """Raise unless this was still the leader at some moment of the call."""
        self.check()
        if self.lease_ends - self._time.now() > LEASE_SECONDS / 2:
            return
        # While the lease lasts, nobody waits for an append or a renewal that is under way.
        if self._appending.acquire(blocking=self.lease_ends <= self._time.now()):
            try:
                if self.lease_ends - self._time.now() <= LEASE_SECONDS / 2:
                    self._renew()
            finally:
                self._appending.release()

    def draw(self) -> int:
        try:
            return self._clock.draw()
        except DatabaseError:
            self.deposed = True
            raise

    def put(self, cells: Put) -> None:
        if cells.table not in _OWN_TABLES:
            self._store.put(cells)
            return
        # A rising timestamp keeps a former leader's late write from replacing this one.
        timestamp = self.draw()
        try:
            self._store.put(Put(cells.table, timestamp, cells.keys, cells.values))
            self._renew()  # So a successor, which reads after fencing, will find it.
        except DatabaseError:
            self.deposed = True  # What is stored may now differ from what is remembered.
            raise
        with suppress(DatabaseError):
            self._store.delete(cells.table, cells.keys, [timestamp - 1] * len(cells.keys))

    def commit(self, slot: int, record: bytes, puts: Sequence[Put], sync: bool) -> None:
        assert not puts  # Versions are written as pending, before their record.
        if not self.append(slot, record):
            raise deposed()

    def append(self, slot: int, record: bytes) -> bool:
        with self._appending:
            self.check()
            began, settled = self._time.now(), False
            try:
                settled = append(self._store, slot, record)
            finally:
                if not settled:
                    self.deposed = True  # Only a successor's fence can settle it now.
            if settled:
                self._last_slot, self.lease_ends = slot, began + LEASE_SECONDS
                self._remember(slot, record)
            return settled

    def read_log(self, first_slot: int, limit: int) -> list[tuple[int, bytes]]:
        slots = range(first_slot, min(first_slot + limit, self._last_slot + 1))
        found = [(slot, record) for slot in slots if (record := self._recent.get(slot))]
        if found and len(found) == len(slots):
            return found
        return self._store.read_log(first_slot, limit)

    def last_slot(self) -> int:
        return self._last_slot

    def truncate_log(self, first_slot: int, stop_slot: int) -> None:
        """Fences stay."""
        while first_slot < stop_slot:
            found = self.read_log(first_slot, min(_RECORDS_PER_READ, stop_slot - first_slot))
            runs: list[list[int]] = []
            for slot, stored in found:
                if slot < stop_slot and records.decode(stored, ClusterRecord).kind != Kind.FENCE:
                    if not runs or runs[-1][1] != slot:
                        runs.append([slot, slot])
                    runs[-1][1] += 1
            for first, stop in runs:
                self._store.truncate_log(first, stop)
            first_slot = found[-1][0] + 1 if found else stop_slot

    def scan(
        self, table: int, start: bytes, stop: bytes, below: int, limit: int, reverse: bool
    ) -> Cells:
        """A dropped table is empty: a late ledger row, or a crash, can leave garbage naming one."""
        try:
            return self._store.scan(table, start, stop, below, limit, reverse)
        except DatabaseError as error:
            lacked = error.sqlstate == SqlState.OBJECT_NOT_IN_PREREQUISITE_STATE
            if lacked and table >= FIRST_LARGE_TABLE and table not in self.tables():
                return Cells([], [], [], {}, None)
            raise

    def delete(self, table: int, keys: Sequence[bytes], timestamps: Sequence[int]) -> None:
        self.check()  # After an unsettled append, what looks like garbage may be committed.
        self._store.delete(table, keys, timestamps)

    def drop_table(self, table: int) -> None:
        self.check()
        self._store.drop_table(table)

    def erase(self, table: int, keys: Sequence[bytes], timestamp: int) -> None:
        """HBase would take the versions beneath too, so one that has any stays."""
        beneath = self._store.get_many(table, keys, timestamp)
        lone = [key for key, cell in zip(keys, beneath, strict=True) if cell is None]
        self.delete(table, lone, [timestamp] * len(lone))

    def check(self) -> None:
        if self.deposed:
            raise deposed()

    def close(self) -> None:
        self.deposed = True

    def sync(self) -> None:
        """Every write has been acknowledged already."""

    def tidy(self) -> None:
        """HBase compacts when it sees fit."""

    def compact(self) -> None:
        """Thrift1 cannot force a major compaction."""

    def _renew(self) -> None:
        with self._appending:
            self.check()
            began = self._time.now()
            if self._store.read_slot(self._last_slot + 1) is not None:
                self.deposed = True
            self.check()
            self.lease_ends = began + LEASE_SECONDS

    def _remember(self, slot: int, record: bytes) -> None:
        self._recent[slot] = record
        self._recent_bytes += len(record)
        while self._recent_bytes > _RECENT_BYTES:
            self._recent_bytes -= len(self._recent.pop(slot + 1 - len(self._recent)))
