"""An open database: where transactions and views come from. Threads share one."""

from __future__ import annotations

import atexit
import itertools
import time
import weakref
from collections.abc import Callable
from pathlib import Path

from msgspec import Struct

from splicepy.errors import Error
from splicepy.storage.contract import EmbeddedStore
from splicepy.storage.rocks import RocksStore
from splicepy.txn import records
from splicepy.txn.control import Control, Isolation, LockMode
from splicepy.txn.feed import Feed
from splicepy.txn.oracle import Oracle
from splicepy.txn.reclaimer import Reclaimer, stored_progress
from splicepy.txn.transaction import Transaction
from splicepy.txn.view import View


class Activity(Struct, frozen=True):
    session_id: int
    transaction_id: int
    isolation: Isolation
    started_unix_microseconds: int
    statement: str
    waits_for: tuple[int, ...]  # Transaction ids.


class LockStatus(Struct, frozen=True):
    session_id: int
    transaction_id: int
    table: int
    key: bytes
    stop: bytes | None  # If set, the lock is on the range from `key` to this.
    mode: LockMode
    granted: bool


def _wall_clock() -> int:
    return time.time_ns() // 1000


class TransactionManager:
    def __init__(self, store: EmbeddedStore, clock: Callable[[], int] = _wall_clock) -> None:
        """Take over a store. `clock` gives microseconds since 1970."""
        self._store = store
        try:
            if records.STORAGES_TABLE not in store.tables():
                for table in range(1, records.STORAGES_TABLE + 1):
                    store.create_table(table)
            self._oracle = Oracle(store, clock, stored_progress(store).horizon_slot)
            self.feed = Feed(self._oracle, clock)
            self._reclaimer = Reclaimer(self._oracle, clock, self.feed)
        except BaseException:
            store.close()
            raise
        self.counters = self._oracle.counters
        self.last_change = self._oracle.last_change
        self.new_id = self._oracle.new_id
        self._numbers = itertools.count(1)
        self._transactions: set[weakref.ref[Transaction]] = set()
        # RocksDB's threads, and the reclaimer, must stop before the interpreter does.
        atexit.register(self.close)

    @classmethod
    def open(cls, directory: Path) -> TransactionManager:
        return cls(RocksStore(Path(directory)))

    def close(self) -> None:
        """Close the database. Transactions that are still open are lost."""
        atexit.unregister(self.close)
        try:
            self._store.check()
        except Error:
            return  # It is closed already, or is a parent process's to close.
        try:
            self._reclaimer.stop()
        finally:
            self._oracle.close()

    def begin(self, control: Control, isolation: Isolation) -> Transaction:
        transaction = Transaction(self._oracle, control, isolation, next(self._numbers))
        self._transactions.add(weakref.ref(transaction, self._transactions.discard))
        return transaction

    def read_view(self, control: Control) -> View:
        """Return the newest commit."""
        return View(self._oracle, control, self._oracle.snapshot)

    def view_at(self, control: Control, unix_microseconds: int) -> View:
        """Return the last commit at or before a time."""
        self._store.check()
        return View(self._oracle, control, self._oracle.snapshot_at(unix_microseconds))

    @property
    def retention_seconds(self) -> float:
        """How long replaced versions are kept for `view_at`."""
        return self._reclaimer.retention_seconds

    @retention_seconds.setter
    def retention_seconds(self, seconds: float) -> None:
        self._reclaimer.retain(seconds)

    def storages(self) -> list[int]:
        """Return the ids of the store's tables, whichever snapshots can see them."""
        return self._store.tables()

    def vacuum(self, control: Control | None = None) -> None:
        """Reclaim and compact now. `control` may cancel the reclaiming."""
        self._reclaimer.vacuum((control or Control(0)).check)

    def activity(self) -> list[Activity]:
        waits = self._oracle.locks.waits()
        return [
            Activity(
                transaction.control.session_id,
                number,
                transaction.isolation,
                round(transaction.started * 1e6),
                transaction.control.statement,
                tuple(waits.get(number, ())),
            )
            for number, transaction in sorted(self._active().items())
        ]

    def locks(self) -> list[LockStatus]:
        locks, active = self._oracle.locks.listing(), self._active()
        return [
            LockStatus(
                active[lock.transaction_id].control.session_id,
                lock.transaction_id,
                lock.table,
                lock.key,
                lock.stop,
                lock.mode,
                lock.granted,
            )
            for lock in locks
            if lock.transaction_id in active
        ]

    def _active(self) -> dict[int, Transaction]:
        transactions = (reference() for reference in self._transactions.copy())
        return {each.id: each for each in transactions if each is not None and each.active}
