"""The oracle on a cluster, where every version is pending and the log record alone commits it.

A small transaction's versions are then stamped with their commit timestamp, in the background.
A large one's flushes get a ledger row each, as they do embedded, so nothing is written twice.

Invariant: a committed flush is in memory until its stamps are written, and its record is in the
log until then, so that a successor can learn of it.
"""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Sequence
from itertools import islice

from splicepy.storage.contract import Cell, Put
from splicepy.txn import log, records
from splicepy.txn.buffer import OwnFlush
from splicepy.txn.cluster.entries import ClusterRecord, Kind, Reached
from splicepy.txn.cluster.fencing import FencedStore
from splicepy.txn.cluster.serving import ServingOracle
from splicepy.txn.cluster.stamps import stamped_sight
from splicepy.txn.cluster.timing import Time
from splicepy.txn.ledger import ledger_row
from splicepy.txn.oracle import Group
from splicepy.txn.reclaimer import stored_progress
from splicepy.txn.records import Flush, LogRecord, Storage
from splicepy.txn.state import load_state, save_state
from splicepy.txn.visibility import Sight

_STAMPED = b"stamped"
_RECORDS_PER_ROUND = 64
_LONGEST_BACKLOG = 10_000  # Records. Past this committers help, so that recovery stays short.


class Leader(ServingOracle):
    store: FencedStore

    def __init__(self, store: FencedStore, time: Time) -> None:
        # A former leader's writes may still be landing. So progress is read once, and before the
        # ledger, which then has the rows of every record that is said to be stamped.
        self.progress = stored_progress(store)
        horizon = self.progress.horizon_slot
        self._stamped_slot = max(horizon, load_state(store, _STAMPED, Reached()).number)
        super().__init__(store, time.unix_microseconds, horizon)
        self.opened = self._opened
        self._stamping = threading.Lock()
        self._queueing = threading.Lock()
        self._unstamped: deque[tuple[int, ClusterRecord]] = deque()
        self._saved_slot = self._stamped_slot
        unstamped = log.read_slots(store, self._stamped_slot, self.snapshot.slot)
        for slot, stored in enumerate(unstamped, self._stamped_slot + 1):
            record = records.decode(stored, ClusterRecord)
            self.ledger.commit_timestamps.update(dict.fromkeys(record.flushes, record.timestamp))
            self._unstamped.append((slot, record))

    def sight(self, table: int, snapshot: int, own: Sequence[OwnFlush] = ()) -> Sight:
        # A successor may reclaim what we are reading, and then we must not act on it.
        return stamped_sight(self, table, snapshot, own, self.store.confirm)

    def get(self, table: int, key: bytes, snapshot: int) -> Cell | None:
        return self.sight(table, snapshot).get(key)

    def resolve(self, flushes: Sequence[int], snapshot: int) -> dict[int, int]:
        if snapshot > self.snapshot.timestamp:
            self.store.close()  # Only a successor can have given it out.
        self.store.check()
        return super().resolve(flushes, snapshot)

    def finish_commits(self) -> None:
        last = self.snapshot.slot
        while self._stamped_slot < last:
            self._stamp_some()

    def keep_up(self) -> None:
        if len(self._unstamped) > _LONGEST_BACKLOG:
            self._stamp_some()

    def save_progress(self) -> None:
        """Spare a successor the records that are already stamped."""
        if (slot := self._stamped_slot) > self._saved_slot:
            save_state(self.store, _STAMPED, Reached(slot))
            self._saved_slot = slot

    def resign(self, farewell: bool) -> None:
        with self._committing:
            self.counters.return_unused()
            last = self.snapshot
            if farewell:
                record = ClusterRecord(last.timestamp, self._last_time, [], [], [], Kind.FAREWELL)
                self.store.append(last.slot + 1, records.encode(record))
            self.store.close()

    def _next_timestamp(self) -> int:
        return 2 * self.store.draw()

    def _gather(self) -> Group | None:
        group = super()._gather()
        if group is not None:
            plain = group.record
            record = ClusterRecord(
                plain.timestamp,
                plain.unix_microseconds,
                plain.changes,
                plain.flushes,
                plain.dropped,
            )
            for request in group.requests:
                record.transactions.append(request.transaction)
                record.flushes += [request.pending] if request.pending else []
                record.pending += [request.pending if c.keys else 0 for c in request.changes]
                record.ledger += [
                    (entry.table, entry.timestamp if isinstance(entry, Flush) else 0)
                    for entry in request.entries
                ]
            group.record, group.puts = record, []
        return group

    def _publish(self, slot: int, record: LogRecord) -> None:
        assert isinstance(record, ClusterRecord)
        # As one step: stamping must find each published record, and forget only what it knows.
        with self._queueing:
            super()._publish(slot, record)
            self._unstamped.append((slot, record))

    def _stamp_some(self) -> None:
        with self._stamping:
            with self._queueing:
                done = list(islice(self._unstamped, _RECORDS_PER_ROUND))
            stamps, rows = [], []
            for _, record in done:
                stamp = record.timestamp.to_bytes(8)
                for change, flush in zip(record.changes, record.pending, strict=True):
                    if flush:
                        stamps.append(
                            Put(change.table, flush, change.keys, [stamp] * len(change.keys))
                        )
                for table, flush in record.ledger:
                    rows.append(
                        ledger_row(Flush(flush, table, b"", b"") if flush else Storage(table))
                    )
                    rows[-1].timestamp = record.timestamp
            self.store.check()
            self.store.stamp(*stamps)
            self.store.ingest(*rows)
            for cells in stamps:
                self.ledger.commit_timestamps.pop(cells.timestamp, None)
            for slot, _ in done:
                self._unstamped.popleft()
                self._stamped_slot = slot
