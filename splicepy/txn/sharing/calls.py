"""One guest at the owner. It makes a cluster client's calls, and these for the store as well."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from splicepy.storage.contract import Cell, Cells, Put
from splicepy.txn.authority import CommitRequest
from splicepy.txn.cluster.attachment import Attachment
from splicepy.txn.manager import Activity
from splicepy.txn.reads import PackedReads
from splicepy.txn.records import Change, Flush, Storage

if TYPE_CHECKING:
    from splicepy.txn.sharing.reception import Reception

Commits = dict[int, int]  # When the pending versions that a read found were committed, by flush.


class Guest(Attachment):
    _term: Reception

    @property
    def is_busy(self) -> bool:
        return any(transaction > 0 for transaction in self._open.copy())

    def get(self, table: int, key: bytes, below: int) -> tuple[Cell | None, Commits]:
        cell = self._oracle.store.get(table, key, below)
        return cell, self._oracle.resolve(cell[:1] if cell else (), below)

    def get_many(
        self, table: int, keys: list[bytes], below: int
    ) -> tuple[list[Cell | None], Commits]:
        cells = self._oracle.store.get_many(table, keys, below)
        return cells, self._oracle.resolve(list({cell[0] for cell in cells if cell}), below)

    def scan(
        self, table: int, start: bytes, stop: bytes, below: int, limit: int, reverse: bool
    ) -> tuple[Cells, Commits]:
        cells = self._oracle.store.scan(table, start, stop, below, limit, reverse)
        return cells, self._oracle.resolve(list(set(cells.timestamps)), below)

    def visible(self, table: int, key: bytes, snapshot: int) -> Cell | None:
        return self._oracle.get(table, key, snapshot)

    def committed(self, table: int, key: bytes) -> tuple[int, bytes]:
        return self._oracle.committed(table, key)

    def read_log(self, first_slot: int, limit: int) -> list[tuple[int, bytes]]:
        return self._oracle.store.read_log(first_slot, limit)

    def tables(self) -> list[int]:
        return self._oracle.store.tables()

    def ingest(self, transaction: int, cells: Put) -> None:
        with self._within(transaction):
            self._oracle.store.ingest(cells)

    def commit_rows(
        self,
        transaction: int,
        puts: list[Put],
        changes: list[Change],
        key_bytes: int,
        sync: bool,
        flushes: list[Flush],
        created: list[int],
        dropped: list[int],
        reads: list[PackedReads],
    ) -> int:
        """Return the commit timestamp. The transaction ends either way."""
        entries: list[Flush | Storage] = [*flushes, *map(Storage, created)]
        request = CommitRequest(transaction, puts, changes, key_bytes, sync, entries, dropped)
        try:
            with self._within(transaction):
                try:
                    request.reads = list(map(self._unpack, reads))
                    self._oracle.commit(request)
                finally:
                    self._oracle.end(transaction, request)
        finally:
            self.end(transaction, False)
        assert isinstance(request.outcome, int)
        return request.outcome

    def persist(self) -> None:
        self._term.followers.persist()

    def activity(self) -> list[Activity]:
        return self._term.activity()

    @contextmanager
    def _within(self, transaction: int) -> Iterator[None]:
        is_new = transaction not in self._open
        with super()._within(transaction):  # First, so that a drain sees it or it sees the drain.
            if not (is_new and self._term.draining):
                yield
                return
        self.end(transaction, False)
        raise self._term.send_on()
