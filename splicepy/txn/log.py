"""Read the commit log, which is the database's only feed of changes.

Invariant: slots are filled without gaps, and both timestamps and times rise with the slot.
"""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Iterator

from msgspec import Struct

from splicepy.storage.contract import Store
from splicepy.storage.failures import damaged
from splicepy.txn import records
from splicepy.txn.records import LogRecord

_RECORDS_PER_READ = 256


class Snapshot(Struct, weakref=True, eq=False):
    """The commits up to a log slot. While one is referenced, nothing that it sees is reclaimed."""

    slot: int
    timestamp: int


def read_records(store: Store, after_slot: int, last_slot: int) -> Iterator[LogRecord]:
    return (records.decode(each, LogRecord) for each in read_slots(store, after_slot, last_slot))


def read_slots(store: Store, after_slot: int, last_slot: int) -> Iterator[bytes]:
    slot = after_slot + 1
    while slot <= last_slot:
        found = store.read_log(slot, min(_RECORDS_PER_READ, last_slot - slot + 1))
        if not found or found[-1][0] != slot + len(found) - 1:
            raise damaged(f"The commit log has a gap at or after record {slot}.")
        yield from (stored for _, stored in found)
        slot += len(found)


def read_record(store: Store, slot: int) -> LogRecord:
    return next(read_records(store, slot - 1, slot))


def slot_at(store: Store, unix_microseconds: int, first_slot: int, last_slot: int) -> int:
    """Return the last of these slots filled by that time, or `first_slot - 1`."""
    filled = bisect_right(
        range(first_slot, last_slot + 1),
        unix_microseconds,
        key=lambda slot: read_record(store, slot).unix_microseconds,
    )
    return first_slot + filled - 1
