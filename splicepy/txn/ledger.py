"""Account for what transactions put in the store before they commit: flushes and new tables.

Invariant: each has a ledger row, written at timestamp 0 before the thing itself, and again at
the commit timestamp together with the log record. A row still at 0 once its transaction has
ended, or after a crash, names garbage. One row stands for all of a flush's versions, so they
are never rewritten to stamp them.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator

from splicepy.storage.contract import END_OF_TIME, Put, Store
from splicepy.txn import records
from splicepy.txn.records import FLUSHES_TABLE, STORAGES_TABLE, Flush, Storage, number_key

Entry = Flush | Storage


def ledger_row(entry: Entry) -> Put:
    table, key = _place(entry)
    return Put(table, 0, [key], [records.encode(entry)])


class Ledger:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._open: dict[int, list[Entry]] = {}  # By transaction.
        self.ended: deque[Entry] = deque()  # Committed or not; the reclaimer finds out.
        self.commit_timestamps: dict[int, int] = {}  # Of committed flushes, by their timestamp.
        for timestamp, stored in self._rows(FLUSHES_TABLE, b"", b""):
            flush = records.decode(stored, Flush)
            if timestamp:
                self.commit_timestamps[flush.timestamp] = timestamp
            else:
                self.ended.append(flush)
        for timestamp, stored in self._rows(STORAGES_TABLE, b"", b""):
            if not timestamp:
                self.ended.append(records.decode(stored, Storage))

    def announce(self, transaction: int, entry: Entry) -> None:
        self._open.setdefault(transaction, []).append(entry)
        self._store.put(ledger_row(entry))

    def end(self, transaction: int) -> None:
        if transaction in self._open:
            self.ended.extend(self._open[transaction])
            del self._open[transaction]

    def is_garbage(self, entry: Entry) -> bool:
        cell = self._store.get(*_place(entry), END_OF_TIME)
        return cell is not None and cell[0] == 0

    def forget(self, entry: Entry) -> None:
        table, key = _place(entry)
        self._store.delete(table, [key], [END_OF_TIME])
        if isinstance(entry, Flush):
            self.commit_timestamps.pop(entry.timestamp, None)

    def forget_table(self, table: int) -> None:
        for _, stored in self._rows(FLUSHES_TABLE, number_key(table), number_key(table + 1)):
            self.forget(records.decode(stored, Flush))
        self.forget(Storage(table))

    def _rows(self, table: int, first: bytes, stop: bytes) -> Iterator[tuple[int, bytes]]:
        start: bytes | None = first
        while start is not None:
            cells = self._store.scan(table, start, stop, END_OF_TIME, 1024, False)
            yield from zip(cells.timestamps, cells.values, strict=True)
            start = cells.resume


def _place(entry: Entry) -> tuple[int, bytes]:
    if isinstance(entry, Flush):
        return FLUSHES_TABLE, number_key(entry.table) + number_key(entry.timestamp)
    return STORAGES_TABLE, number_key(entry.table)
