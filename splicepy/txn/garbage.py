"""Remove the tables and pending versions that were written but never committed.

Invariant: nobody can see them, so they may go at any time, whatever the horizon. A ledger row
goes only after what it names, so a crash just makes the work start again.
"""

from __future__ import annotations

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterable

from splicepy.storage.contract import OwnedStore
from splicepy.txn.oracle import Oracle
from splicepy.txn.ranges import Ranges
from splicepy.txn.records import Flush

_BATCH_ROWS = 512


def remove_garbage(oracle: Oracle, pause: Callable[[], None]) -> None:
    ledger = oracle.ledger
    ended = tuple(ledger.ended)
    if ended:
        oracle.finish_commits()
    flushes: defaultdict[int, list[Flush]] = defaultdict(list)
    for entry in filter(ledger.is_garbage, ended):
        if isinstance(entry, Flush):
            flushes[entry.table].append(entry)
        else:
            oracle.drop_storage(entry.table)  # Its flushes come later, and are forgotten with it.
    for table, aborted in flushes.items():
        # All in one pass: if keys were written in no order, every flush spans the whole table.
        doomed = sorted({flush.timestamp for flush in aborted})
        for first, stop in Ranges((flush.start, flush.stop) for flush in aborted):
            start: bytes | None = first
            while start is not None:
                cells = oracle.store.scan(table, start, stop, doomed[-1] + 1, _BATCH_ROWS, False)
                _erase(oracle.store, table, zip(cells.keys, cells.timestamps, strict=True), doomed)
                start = cells.resume
                pause()
        for flush in aborted:
            ledger.forget(flush)
    for _ in ended:
        ledger.ended.popleft()


def _erase(
    store: OwnedStore, table: int, versions: Iterable[tuple[bytes, int]], doomed: list[int]
) -> None:
    """Erase those of these versions, and of the ones beneath them, at a doomed timestamp."""
    while versions:
        by_timestamp: defaultdict[int, list[bytes]] = defaultdict(list)
        for key, timestamp in versions:
            by_timestamp[timestamp].append(key)
        beneath = []
        matches = []
        for timestamp, keys in by_timestamp.items():
            index = bisect_left(doomed, timestamp)
            if doomed[index] == timestamp:
                matches.append((keys, timestamp))
            if index:
                cells = store.get_many(table, keys, doomed[index - 1] + 1)
                beneath += [(key, cell[0]) for key, cell in zip(keys, cells, strict=True) if cell]
        for keys, timestamp in matches:
            store.erase(table, keys, timestamp)
        versions = beneath
