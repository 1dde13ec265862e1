"""Move a write buffer into the store: early as pending versions, or with its commit.

Invariant: a commit request's changes cover every key that the transaction leaves written.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import islice
from operator import lt

from splicepy.storage.contract import Put
from splicepy.txn.authority import Authority, CommitRequest
from splicepy.txn.buffer import OwnFlush, WriteBuffer
from splicepy.txn.ledger import Entry
from splicepy.txn.ranges import Ranges, after
from splicepy.txn.records import Change, Flush, Storage

MAX_LISTED_KEY_BYTES = 1 << 20  # Beyond this, the log names a transaction's ranges instead.
_MAX_LISTED_RANGES = 16  # For each table.


def flush(oracle: Authority, transaction: int, buffer: WriteBuffer) -> None:
    """Write the buffer out as pending versions. If that fails, the buffer is unchanged."""
    segments = buffer.segments()
    buffer.replace_with(
        [
            OwnFlush(epoch, write_pending(oracle, transaction, Put(table, 0, keys, values)))
            for epoch, table, keys, values in segments
        ]
    )


def write_pending(oracle: Authority, transaction: int, cells: Put) -> Flush:
    """The keys are sorted, distinct and locked. This gives them their timestamp."""
    keys = cells.keys
    announced = oracle.announce_flush(transaction, cells.table, keys[0], after(keys[-1]))
    cells.timestamp = announced.timestamp
    oracle.store.ingest(cells)
    return announced


def in_key_order(table: int, keys: Sequence[bytes], values: Sequence[bytes]) -> Put | None:
    """None if a key is repeated."""
    if all(map(lt, keys, islice(keys, 1, None))):
        return Put(table, 0, keys, values)
    rows = dict(zip(keys, values, strict=True))
    ordered = sorted(rows) if len(rows) == len(keys) else None
    return Put(table, 0, ordered, list(map(rows.__getitem__, ordered))) if ordered else None


def commit_request(
    oracle: Authority, transaction: int, buffer: WriteBuffer, sync: bool
) -> CommitRequest:
    request = CommitRequest(transaction, [], [], buffer.size, sync)
    for table, writes in buffer.tables.items():
        if keys := list(writes.versions):
            request.changes.append(Change(table, keys))
            request.puts.append(Put(table, 0, keys, writes.newest_values()))
    if buffer.size > MAX_LISTED_KEY_BYTES:
        _shorten(request)
    if buffer.flushes:
        _list_flushed_ranges(request, buffer)
    if buffer.size > oracle.largest_commit_bytes:
        flush(oracle, transaction, buffer)
        request.puts = []
    if buffer.flushes or buffer.storages:
        entries: list[Entry] = [own.flush for owned in buffer.flushes.values() for own in owned]
        request.entries = entries + [
            Storage(each.table) for each in buffer.storages if each.created
        ]
        request.dropped = [change.table for change in buffer.storages if not change.created]
        request.changes += [Change(table, (), [(b"", b"")]) for table in request.dropped]
    return request


def _shorten(request: CommitRequest) -> None:
    """Keep the shortest key lists that fit the limit, and name the others by their range."""
    sized = [
        (sum(map(len, change.keys)) + 2 * len(change.keys), change) for change in request.changes
    ]
    request.key_bytes = 0
    for size, change in sorted(sized, key=lambda pair: pair[0]):
        if request.key_bytes + size > MAX_LISTED_KEY_BYTES:
            change.keys, change.ranges = (), [(min(change.keys), after(max(change.keys)))]
        else:
            request.key_bytes += size


def _list_flushed_ranges(request: CommitRequest, buffer: WriteBuffer) -> None:
    for table, owned in buffer.flushes.items():
        ranges = Ranges((own.flush.start, own.flush.stop) for own in owned)
        if len(ranges) > _MAX_LISTED_RANGES:
            ranges.fill_gaps()
        if ranges:
            request.changes.append(Change(table, (), list(ranges)))
            request.key_bytes += sum(len(start) + len(stop) for start, stop in ranges)
