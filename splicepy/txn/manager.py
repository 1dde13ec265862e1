"""An open database: where transactions and views come from. Threads share one."""

from __future__ import annotations

import atexit
import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property

from msgspec import Struct
from msgspec.structs import replace

from splicepy.cluster.address import Address
from splicepy.storage.contract import Region
from splicepy.txn import records
from splicepy.txn.authority import Authority, Counting
from splicepy.txn.control import Control, Isolation, snapshot_too_old
from splicepy.txn.feed import Feed
from splicepy.txn.followers import Following
from splicepy.txn.locks import Lock
from splicepy.txn.session_locks import SessionLocks
from splicepy.txn.transaction import Transaction
from splicepy.txn.view import View


class Activity(Struct, frozen=True):
    session_id: int
    transaction_id: int
    isolation: Isolation
    started_unix_microseconds: int
    statement: str
    waits_for: tuple[int, ...] = ()  # Transaction ids.


class TransactionManager(ABC):
    address: Address | None = None  # Of the cluster, unless the database is embedded.
    is_local = False  # Whether new transactions reach the store and the oracle without a network.
    may_lose_locks = True  # As when they are kept by another process, which ends.
    # Told a table and a number of rows, some time after other processes have written them.
    on_foreign_writes: Callable[[int, int], None] | None = None
    _transaction_type = Transaction

    def __init__(
        self, oracle: Authority, counters: Counting, followers: Following, numbers: Iterator[int]
    ) -> None:
        self._oracle, self._store = oracle, oracle.store
        self.counters, self.feed = counters, Feed(oracle, followers)
        self.last_change = oracle.last_change
        self._numbers = numbers
        self._transactions: set[weakref.ref[Transaction]] = set()
        # Background threads must stop before the interpreter does.
        atexit.register(self.close)

    def close(self) -> None:
        """Close the database. Transactions that are still open are lost."""
        atexit.unregister(self.close)
        self._shut_down()

    def check(self) -> None:
        """Raise if the database is closed, or belongs to a parent process."""
        self._store.check()

    def begin(self, control: Control, isolation: Isolation) -> Transaction:
        transaction = self._transaction_type(self._oracle, control, isolation, next(self._numbers))
        self._transactions.add(weakref.ref(transaction, self._transactions.discard))
        return transaction

    def session_locks(self, control: Control) -> SessionLocks:
        return SessionLocks(self._oracle, control)

    def read_view(self, control: Control) -> View:
        """Return the newest commit."""
        return View(self._oracle, control, self._oracle.newest())

    def view_at(self, control: Control, unix_microseconds: int) -> View:
        """Return the last commit at or before a time."""
        self._store.check()
        return View(self._oracle, control, self._oracle.snapshot_at(unix_microseconds))

    def view_from(self, control: Control, token: bytes) -> View:
        """Return the view that `View.portable` named, perhaps in another process."""
        snapshot = self._oracle.snapshot_of(int.from_bytes(token))
        if snapshot is None:
            raise snapshot_too_old()
        return View(self._oracle, control, snapshot)

    def new_id(self) -> int:
        return self.counters.take(records.ID_COUNTER, first=records.FIRST_OBJECT_ID)

    @cached_property
    def process_id(self) -> int:
        """A number for this opening of the database, which no other ever has."""
        return self._new_process_id()

    def process_is_alive(self, process_id: int) -> bool:
        return process_id == vars(self).get("process_id")

    def storages(self) -> list[int]:
        """Return the ids of the store's tables, whichever snapshots can see them."""
        return self._store.tables()

    def regions(self, storage_id: int) -> list[Region]:
        return self._store.regions(storage_id)

    def storage_name(self, storage_id: int) -> str | None:
        """Return what HBase calls the table."""
        return None

    def note_writes(self, rows: Mapping[int, int]) -> None:  # noqa: B027
        """Let other processes know how many rows of each table a commit here has written."""

    def activity(self) -> list[Activity]:
        waits = self._oracle.locks.waits()
        return [
            replace(each, waits_for=tuple(waits.get(each.transaction_id, ())))
            for each in self._all_activity()
        ]

    def locks(self) -> list[Lock]:
        return self._oracle.locks.listing()

    @abstractmethod
    def new_session_id(self) -> int: ...

    @property
    @abstractmethod
    def retention_seconds(self) -> float:
        """How long replaced versions are kept for `view_at`."""

    @retention_seconds.setter
    @abstractmethod
    def retention_seconds(self, seconds: float) -> None: ...

    @abstractmethod
    def vacuum(self, control: Control | None = None) -> None:
        """Reclaim and compact now. `control` may cancel the reclaiming."""

    @abstractmethod
    def _shut_down(self) -> None: ...

    def _new_process_id(self) -> int:
        return self.counters.take(records.PROCESS_COUNTER)

    def _all_activity(self) -> list[Activity]:
        return self._own_activity()

    def _own_activity(self, longest_statement: int | None = None) -> list[Activity]:
        transactions = filter(None, (reference() for reference in self._transactions.copy()))
        return [
            Activity(
                each.control.session_id,
                each.id,
                each.isolation,
                round(each.started * 1e6),
                each.control.statement[:longest_statement],
            )
            for each in sorted(transactions, key=lambda each: each.id)
            if each.active
        ]
