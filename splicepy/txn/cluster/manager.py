"""A database on a cluster, as one of its client processes has it open."""

from __future__ import annotations

import itertools
import threading
from collections import Counter
from collections.abc import Mapping

from splicepy.storage.contract import Store
from splicepy.txn import records
from splicepy.txn.cluster.attachment import Attachment
from splicepy.txn.cluster.batching import ClusterTransaction
from splicepy.txn.cluster.link import Link
from splicepy.txn.cluster.remote import RemoteCounters, RemoteFollowers, RemoteOracle
from splicepy.txn.control import Control
from splicepy.txn.manager import Activity, TransactionManager

# A transaction's id is its client's and then its own number, within 63 bits.
_CLIENTS, _TRANSACTIONS = 1 << 23, 1 << 40
_VACUUM_POLL_SECONDS = 0.1
_LONGEST_REPORTED_STATEMENT = 1024


class ClusterManager(TransactionManager):
    _transaction_type = ClusterTransaction
    _oracle_type, _followers_type = RemoteOracle, RemoteFollowers

    def __init__(self, store: Store, link: Link) -> None:
        self._link = link
        self._counting = threading.Lock()
        self._written: Counter[int] = Counter()  # Rows by table, yet to be reported.
        numbers = itertools.count((link.client % _CLIENTS or 1) * _TRANSACTIONS + 1)
        oracle = self._oracle_type(store, link)
        super().__init__(oracle, RemoteCounters(link), self._followers_type(link), numbers)

    def beat(self) -> None:
        """Show the leader that this process lives, and what it still needs. Call it often."""
        with self._counting:
            written, self._written = dict(self._written), Counter()
        transactions = self._own_activity(_LONGEST_REPORTED_STATEMENT)
        with self._link.pinning:
            oldest = self._link.oldest()
            foreign = self._link.call(Attachment.report, oldest, transactions, written)
        if self.on_foreign_writes is not None:
            for table, rows in foreign.items():
                self.on_foreign_writes(table, rows)

    def note_writes(self, rows: Mapping[int, int]) -> None:
        with self._counting:
            self._written.update(rows)

    def new_session_id(self) -> int:
        return self.counters.take(records.SESSION_COUNTER)

    @property
    def retention_seconds(self) -> float:
        return self._link.call(Attachment.retention)

    @retention_seconds.setter
    def retention_seconds(self, seconds: float) -> None:
        self._link.call(Attachment.retain, seconds)

    def vacuum(self, control: Control | None = None) -> None:
        self._oracle.newest()
        self.beat()  # So that the leader lets go of the snapshots that we have.
        ticket = next(self._numbers)
        while not self._link.call(Attachment.vacuum, ticket, _VACUUM_POLL_SECONDS):
            if control is not None:
                control.check()

    def _all_activity(self) -> list[Activity]:
        self.beat()
        return sorted(self._link.call(Attachment.activity), key=lambda each: each.transaction_id)

    def _shut_down(self) -> None:
        self._link.close()
        self._store.close()
