"""The one authority of a database: it issues timestamps, holds locks and appends the log.

Invariant: a snapshot is published only after its log record is written, and synced if any of
its transactions asked for that. Calls name transactions by number and pass plain records, so
the oracle need not share a process with them.

Committers queue, and whichever holds the mutex appends one record for all who are waiting. An
interrupt may stop that thread anywhere, so a group is remembered before it is written, each
step may be repeated, and the next holder of the mutex finishes what it finds.
"""

from __future__ import annotations

import copy
import threading
import time
import weakref
from collections import deque
from collections.abc import Callable, Sequence

from msgspec import Struct

from splicepy.errors import DatabaseError, SqlState
from splicepy.storage.contract import END_OF_TIME, Cell, OwnedStore, Put
from splicepy.txn import log, records
from splicepy.txn.authority import CommitRequest
from splicepy.txn.buffer import OwnFlush
from splicepy.txn.control import serialization_failure, snapshot_too_old
from splicepy.txn.counters import Counters
from splicepy.txn.ledger import Ledger, ledger_row
from splicepy.txn.locks import LockTable
from splicepy.txn.log import Snapshot
from splicepy.txn.reads import ReadSet
from splicepy.txn.records import TOMBSTONE, Change, Flush, LogRecord, Storage
from splicepy.txn.visibility import Sight

_GROUP_BYTES = 6 << 20  # With one more transaction's keys, a record still fits in a cell.
_FIRST_SYNC_SECONDS = 0.0005


def wall_clock() -> int:
    """Microseconds since 1970."""
    return time.time_ns() // 1000


class Group(Struct):
    slot: int
    record: LogRecord
    requests: list[CommitRequest]
    puts: list[Put]
    sync: bool


class Oracle:
    largest_commit_bytes = 16 << 20  # So that other commits need not wait long.

    def __init__(self, store: OwnedStore, clock: Callable[[], int], horizon_slot: int) -> None:
        self.store = store
        self.counters = Counters(store)
        self.locks = LockTable()
        self.ledger = Ledger(store)
        self._clock = clock  # In microseconds since 1970.
        self._committing = threading.RLock()
        self._queue: deque[CommitRequest] = deque()
        self._group: Group | None = None
        # What a synced append takes. It falls at once and rises slowly, to leave out the waits
        # for the interpreter's lock.
        self.sync_seconds = _FIRST_SYNC_SECONDS
        self._pinning = threading.RLock()
        self._pins: set[weakref.ref[Snapshot]] = set()
        self._horizon_slot = horizon_slot
        self._last_changes: dict[int, int] = {}
        self._ceilings: dict[int, bytes] = {}  # By table: no committed key is above this one.
        slot = store.last_slot()
        last = log.read_record(store, slot) if slot else LogRecord(0, 0, [], [], [])
        self._last_time = last.unix_microseconds
        self._opened = last.timestamp  # Drawing none lets a run that only reads write nothing.
        self.snapshot = self.pin(slot, self._opened)  # The newest.

    def newest(self) -> Snapshot:
        return self.snapshot

    def last_change(self, table: int) -> int:
        """Return the timestamp of the table's last commit, or the first snapshot's if later."""
        return self._last_changes.get(table, self._opened)

    def sight(self, table: int, snapshot: int, own: Sequence[OwnFlush] = ()) -> Sight:
        return Sight(self.store, self.ledger.commit_timestamps, table, snapshot, own)

    def get(self, table: int, key: bytes, snapshot: int) -> Cell | None:
        """Return the version that a snapshot sees, sooner than a `sight` would."""
        cell = self.store.get(table, key, snapshot + 1)
        if cell is None or not cell[0] & 1:
            return cell
        if self.ledger.commit_timestamps.get(cell[0], END_OF_TIME) <= snapshot:
            return cell
        return self.sight(table, snapshot).get(key)

    def committed(self, table: int, key: bytes) -> tuple[int, bytes]:
        """Return when the key was last committed, or 0, and its value."""
        snapshot, ceiling = self.snapshot, self._ceilings.get(table)
        if ceiling is None:
            with self._committing:
                last = self.store.scan(table, b"", b"", END_OF_TIME, 1, True)
                ceiling = self._ceilings[table] = max(last.keys, default=last.resume or b"")
        # Rising keys need no read.
        cell = None if key > ceiling else self.get(table, key, snapshot.timestamp)
        if cell is None:
            return 0, TOMBSTONE
        return self.ledger.commit_timestamps[cell[0]] if cell[0] & 1 else cell[0], cell[1]

    def snapshot_at(self, unix_microseconds: int) -> Snapshot:
        with self._committing:  # A record with an earlier time may be on its way.
            newest = self.snapshot
            if unix_microseconds > max(self._clock(), self._last_time):
                raise SqlState.INVALID_PARAMETER_VALUE.error(
                    "cannot read as of a time in the future",
                    detail="What will have been committed by then is not yet known.",
                )
        with self._pinning:
            first = max(self._horizon_slot, 1)
            slot = log.slot_at(self.store, unix_microseconds, first, newest.slot)
            if slot < self._horizon_slot:
                raise snapshot_too_old()
            if slot == newest.slot:
                return newest
            return self.pin(slot, log.read_record(self.store, slot).timestamp if slot else 0)

    def now(self) -> tuple[int, Snapshot]:
        """Return the time, and the snapshot that has every commit up to it."""
        with self._committing:
            return max(self._clock(), self._last_time), self.snapshot

    def snapshot_of(self, slot: int) -> Snapshot | None:
        """Return the snapshot that ends at a filled slot, or None if it has been reclaimed."""
        with self._pinning:
            if slot < self._horizon_slot:
                return None
            if slot == (newest := self.snapshot).slot:
                return newest
            return self.pin(slot, log.read_record(self.store, slot).timestamp if slot else 0)

    def oldest_snapshot(self) -> Snapshot:
        """Return the snapshot at the horizon."""
        with self._pinning:
            snapshot = self.snapshot_of(self._horizon_slot)
        assert snapshot is not None
        return snapshot

    def pin(self, slot: int, timestamp: int) -> Snapshot:
        """Keep a snapshot that is no older than one already kept."""
        snapshot = Snapshot(slot, timestamp)
        self._pins.add(weakref.ref(snapshot, self._pins.discard))
        return snapshot

    def oldest_slot(self) -> int:
        """Return the slot of the oldest live snapshot."""
        newest = self.snapshot  # Held, so that it is among the pins whatever commits meanwhile.
        pinned = (pin() for pin in self._pins.copy())
        return min((snapshot or newest).slot for snapshot in pinned)

    def raise_horizon(self, slot: int) -> int:
        """Rule out snapshots before `slot`, as far as live ones allow; return the horizon."""
        with self._pinning:
            self._horizon_slot = max(self._horizon_slot, min(slot, self.oldest_slot()))
            return self._horizon_slot

    def finish_commits(self) -> None:
        """Write what the commits so far have left for later. Here they leave nothing."""

    def create_storage(self, transaction: int, table: int | None = None) -> int:
        table = table or self.counters.take(records.ID_COUNTER, first=records.FIRST_OBJECT_ID)
        self.ledger.announce(transaction, Storage(table))
        self.store.create_table(table)
        return table

    def drop_storage(self, table: int) -> None:
        self.store.drop_table(table)
        self.ledger.forget_table(table)
        self.locks.forget(table)
        self._last_changes.pop(table, None)
        self._ceilings.pop(table, None)

    def announce_flush(self, transaction: int, table: int, start: bytes, stop: bytes) -> Flush:
        """Draw a timestamp for pending versions, whose locks must already be held."""
        flush = Flush(self._next_timestamp() + 1, table, start, stop)
        self.ledger.announce(transaction, flush)
        return flush

    def validate(self, reads: ReadSet, same_group: Sequence[Change] = ()) -> None:
        """Raise if anything that was read has been changed by a commit since."""
        since, newest = reads.valid_at, self.snapshot
        stale = any(map(reads.meets, same_group))
        if not stale and any(self.last_change(table) > since.timestamp for table in reads.tables()):
            later = log.read_records(self.store, since.slot, newest.slot)
            stale = any(reads.meets(change) for record in later for change in record.changes)
        if stale:
            raise serialization_failure(
                "read/write dependencies among transactions",
                "Another transaction committed a change to rows that this one had read.",
            )
        reads.valid_at = newest

    def commit(self, request: CommitRequest) -> None:
        self.enqueue(request)
        self.await_outcome(request)

    def enqueue(self, request: CommitRequest) -> None:
        """From now on any thread that commits may take the request along."""
        for reads in request.reads:
            self.validate(reads)  # Most of the work, without keeping others waiting.
        self._queue.append(request)

    def await_outcome(self, request: CommitRequest) -> None:
        with self._committing:
            while request.outcome is None:
                if self._group is None:
                    self._group = self._gather()
                self._append()
        if isinstance(request.outcome, DatabaseError):
            raise request.outcome

    def end(self, transaction: int, request: CommitRequest | None) -> None:
        """Settle a transaction's commit, if it was interrupted, and release what it holds."""
        if request is not None and request.outcome is None:
            with self._committing:
                self._append()
                if request.outcome is None:
                    request.outcome = SqlState.QUERY_CANCELED.error("the commit was interrupted")
        self.locks.release_all(transaction)
        self.ledger.end(transaction)

    def close(self) -> None:
        with self._committing:
            try:
                self.counters.return_unused()
            except DatabaseError:
                pass  # The store has failed. Skipped values are all that this costs.
            finally:
                self.store.close()

    def _next_timestamp(self) -> int:
        """Return an even number. The odd ones are for pending versions."""
        return 2 * self.counters.take(records.CLOCK_COUNTER)

    def _gather(self) -> Group | None:
        queue = self._queue
        while queue and queue[0].outcome is not None:
            queue.popleft()
        record = LogRecord(0, max(self._clock(), self._last_time), [], [], [])
        group = Group(self.snapshot.slot + 1, record, [], [], False)
        key_bytes = 0
        for request in tuple(queue):
            if request.outcome is not None or key_bytes > _GROUP_BYTES:
                continue
            try:
                for reads in request.reads:
                    self.validate(reads, record.changes)
                record.timestamp = record.timestamp or self._next_timestamp()
            except DatabaseError as error:
                request.outcome = error
                continue
            group.requests.append(request)
            group.puts += request.puts
            group.sync |= request.sync
            record.changes += request.changes
            record.dropped += request.dropped
            for entry in request.entries:
                group.puts.append(ledger_row(entry))
                if isinstance(entry, Flush):
                    record.flushes.append(entry.timestamp)
            key_bytes += request.key_bytes
        return group if group.requests else None

    def _append(self) -> None:
        group = self._group
        if group is None:
            return
        record = group.record
        outcome: int | DatabaseError = record.timestamp
        if self.snapshot.slot < group.slot:
            for cells in group.puts:
                cells.timestamp = record.timestamp
            started = time.monotonic()
            try:
                self.store.commit(group.slot, records.encode(record), group.puts, group.sync)
            except DatabaseError as error:
                outcome = error
            except Exception as error:
                if self.store.last_slot() == group.slot:
                    raise  # An interrupt, after the point of no return.
                outcome = SqlState.INTERNAL_ERROR.error(f"could not commit: {error!r}")
            else:
                self._publish(group.slot, record)
                if group.sync:
                    self.sync_seconds = min(time.monotonic() - started, self.sync_seconds * 1.1)
        for request in group.requests:
            # Each thread raises its own error, since raising one changes it.
            request.outcome = outcome if isinstance(outcome, int) else copy.copy(outcome)
            request.puts, request.changes, request.reads = [], [], ()
        self._group = None

    def _publish(self, slot: int, record: LogRecord) -> None:
        for flush in record.flushes:
            self.ledger.commit_timestamps[flush] = record.timestamp
        for change in record.changes:
            self._last_changes[change.table] = record.timestamp
            if change.ranges:
                self._ceilings.pop(change.table, None)
            elif (ceiling := self._ceilings.get(change.table)) is not None:
                self._ceilings[change.table] = max(ceiling, *change.keys)
        self._last_time = record.unix_microseconds
        self.snapshot = self.pin(slot, record.timestamp)
