"""Remove what no snapshot can reach, by following the commit log.

Invariant: a sweep changes no answer at or after the horizon, the newest commit that is older
than the retention and than no live snapshot. Each key keeps every version past the horizon and
the newest one at or before it, unless that is a tombstone. The horizon is stored before anything
is deleted, and a record leaves the log only after its keys are swept.
"""

from __future__ import annotations

import threading
import time
from collections import defaultdict
from collections.abc import Callable, Sequence

from msgspec.structs import replace

from splicepy.errors import SqlState
from splicepy.storage.contract import Store
from splicepy.storage.failures import damaged
from splicepy.txn import log
from splicepy.txn.followers import FollowerRegister
from splicepy.txn.garbage import remove_garbage
from splicepy.txn.oracle import Oracle
from splicepy.txn.ranges import Ranges
from splicepy.txn.records import Progress, Retention
from splicepy.txn.state import load_state, save_state

DEFAULT_RETENTION_SECONDS = 3600

_RETRY_SECONDS = 60.0
_TIDY_SECONDS = 60.0  # How long tidying waits for a pause in reclaiming.
_REST_SECONDS = 0.0005  # Between batches, so that queries get the GIL.
_BATCH_ROWS = 256
_ROUND_KEYS = 100_000

_PROGRESS = b"progress"
_RETENTION = b"retention"


class _Stopped(Exception):
    """The database is closing."""


def stored_progress(store: Store) -> Progress:
    return load_state(store, _PROGRESS, Progress())


class Reclaimer:
    tick_seconds = 0.25  # Also how long a commit that did not wait for its sync goes without one.

    def __init__(
        self, oracle: Oracle, clock: Callable[[], int], followers: FollowerRegister
    ) -> None:
        self._followers = followers
        self._oracle = oracle
        self._store = oracle.store
        self._clock = clock
        self._progress = stored_progress(self._store)
        self._retention = load_state(self._store, _RETENTION, Retention(DEFAULT_RETENTION_SECONDS))
        # Not the reclaimed slot, since a crash may have come between recording it and truncating.
        self._first_slot = next((slot for slot, _ in self._store.read_log(1, 1)), 1)
        if self._first_slot > max(self._progress.reclaimed_slot, 1):
            raise damaged(f"The commit log lacks the records before {self._first_slot}.")
        self._sweeping = threading.Lock()
        self._stopping = threading.Event()
        self._next_sync = 0.0
        self._thread = threading.Thread(target=self._run, name="splicepy-reclaimer", daemon=True)

    def start(self) -> None:
        self._thread.start()

    @property
    def retention_seconds(self) -> float:
        seconds = self._retention.seconds
        return int(seconds) if seconds == int(seconds) else seconds

    def retain(self, seconds: float) -> None:
        if not 0 <= seconds <= 1e12:
            raise SqlState.INVALID_PARAMETER_VALUE.error(
                f"retention must be from 0 to 1e12 seconds, not {seconds}"
            )
        retention = Retention(float(seconds))
        save_state(self._store, _RETENTION, retention)
        self._store.sync()
        self._retention = retention

    def vacuum(self, check: Callable[[], None]) -> None:
        """Sweep all that may go, and compact. `check` is called often, and may raise."""
        self._store.check()
        with self._sweeping:
            self._sweep(check)
            self._store.compact()

    def stop(self, wait: bool = True) -> None:
        self._stopping.set()
        # Garbage collection may close a database from any thread, this one included.
        if wait and threading.current_thread() is not self._thread:
            if self._thread.is_alive():
                self._thread.join()
            with self._sweeping:  # Wait for a vacuum.
                pass

    def _run(self) -> None:
        next_sweep, next_tidy = 0.0, time.monotonic() + _TIDY_SECONDS
        while not self._stopping.wait(self.tick_seconds):
            try:
                self._store.sync()
                if time.monotonic() >= next_sweep and self._sweeping.acquire(blocking=False):
                    try:
                        before = self._progress
                        self._sweep(self._rest)
                        if self._progress is before or time.monotonic() >= next_tidy:
                            self._store.tidy()
                            next_tidy = time.monotonic() + _TIDY_SECONDS
                    finally:
                        self._sweeping.release()
            except _Stopped:
                return
            except Exception as error:  # Of any kind, since commits rely on this thread's syncs.
                if time.monotonic() >= next_sweep and not self._stopping.is_set():
                    import logging

                    logging.getLogger("splicepy").warning("could not reclaim space: %s", error)
                    next_sweep = time.monotonic() + _RETRY_SECONDS

    def _rest(self) -> None:
        if self._stopping.wait(_REST_SECONDS):
            raise _Stopped
        if time.monotonic() >= self._next_sync:
            self._store.sync()
            self._next_sync = time.monotonic() + self.tick_seconds

    def _sweep(self, pause: Callable[[], None]) -> None:
        remove_garbage(self._oracle, pause)
        self._followers.expire()
        cutoff = self._clock() - round(self._retention.seconds * 1e6)
        while True:
            done = self._progress.reclaimed_slot
            if self._progress.horizon_slot == done:
                horizon = self._oracle.raise_horizon(self._round_end(done, cutoff))
                if horizon == done:
                    return
                self._oracle.finish_commits()
                self._record(Progress(horizon, done))
            horizon = self._progress.horizon_slot
            self._sweep_round(done, horizon, pause)
            # The horizon's own record stays, to tell its time.
            self._record(Progress(horizon, horizon))
            self._store.truncate_log(self._first_slot, horizon)
            self._first_slot = horizon

    def _round_end(self, done: int, cutoff: int) -> int:
        """Return the last slot of a bounded run of records that retention no longer keeps."""
        last = self._oracle.oldest_slot()
        if last <= done or log.read_record(self._store, done + 1).unix_microseconds > cutoff:
            return done
        slot, keys = done, 0
        for record in log.read_records(self._store, done, last):
            if record.unix_microseconds > cutoff or keys > _ROUND_KEYS:
                break
            slot += 1
            keys += 1 + sum(len(change.keys) for change in record.changes)
        return slot

    def _sweep_round(self, done: int, horizon_slot: int, pause: Callable[[], None]) -> None:
        keys: defaultdict[int, set[bytes]] = defaultdict(set)
        ranges: defaultdict[int, Ranges] = defaultdict(Ranges)
        dropped: set[int] = set()
        horizon = 0
        for record in log.read_records(self._store, done, horizon_slot):
            horizon = record.timestamp
            dropped.update(record.dropped)
            for change in record.changes:
                keys[change.table].update(change.keys)
                for start, stop in change.ranges:
                    ranges[change.table].add(start, stop)
        for table in dropped:
            self._oracle.drop_storage(table)
        for table in sorted(keys.keys() - dropped):
            if table >= self._progress.table:
                self._sweep_keys(horizon, table, sorted(keys[table]), pause)
                for start, stop in ranges[table]:
                    self._sweep_range(horizon, table, start, stop, pause)

    def _sweep_keys(
        self, horizon: int, table: int, keys: list[bytes], pause: Callable[[], None]
    ) -> None:
        for offset in range(0, len(keys), _BATCH_ROWS):
            batch = keys[offset : offset + _BATCH_ROWS]
            found = self._oracle.sight(table, horizon).get_many(batch)
            kept = {key: cell for key, cell in zip(batch, found, strict=True) if cell}
            cells = kept.values()
            self._delete_older(table, list(kept), [c[0] for c in cells], [c[1] for c in cells])
            pause()

    def _sweep_range(
        self, horizon: int, table: int, first: bytes, stop: bytes, pause: Callable[[], None]
    ) -> None:
        start: bytes | None = first
        if table == self._progress.table:
            start = max(first, self._progress.key)
        while start is not None:
            cells = self._oracle.sight(table, horizon).scan(start, stop, _BATCH_ROWS, False)
            self._delete_older(table, cells.keys, cells.timestamps, cells.values)
            start = cells.resume
            if start is not None:
                # A range may take longer than the process lives, and must not start over.
                self._record(replace(self._progress, table=table, key=start))
            pause()

    def _delete_older(
        self, table: int, keys: Sequence[bytes], timestamps: Sequence[int], values: Sequence[bytes]
    ) -> None:
        """Delete what lies below these versions, and the tombstones among them."""
        pairs = zip(timestamps, values, strict=True)
        self._store.delete(table, keys, [kept - 1 if value else kept for kept, value in pairs])

    def _record(self, progress: Progress) -> None:
        save_state(self._store, _PROGRESS, progress)
        self._progress = progress
