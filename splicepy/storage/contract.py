"""What the transaction layer may ask of a store.

The model is HBase's: a table maps sorted row keys to columns, and a column maps timestamps to
values. A row has a data column and a transaction column, whose cells are called stamps.

Invariant: `Store` holds nothing that HBase cannot do through Thrift1. What only the oracle
asks is in `OwnedStore`.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Protocol

from msgspec import Struct

MAX_KEY_BYTES = 32_767
MAX_VALUE_BYTES = 10 * 1024 * 1024
END_OF_TIME = 1 << 62  # Above every timestamp.
FIRST_LARGE_TABLE = 16384  # Tables below this are small, and a store may keep them together.

# A data cell's timestamp and value, and the stamp that has the same timestamp, if any.
Cell = tuple[int, bytes, bytes | None]


class Cells(Struct, gc=False):
    """One batch of a scan: the newest data cell of each row, as parallel lists."""

    keys: list[bytes]
    timestamps: list[int]
    values: list[bytes]
    stamps: dict[bytes, bytes]  # By row key, for the cells that have one.
    # The next batch's `start` (its `stop`, in reverse), or None if the range is exhausted.
    resume: bytes | None


class Put(Struct, gc=False):
    """Cells for one table at one timestamp. An empty value is stored like any other."""

    table: int
    timestamp: int
    keys: Sequence[bytes]
    values: Sequence[bytes]


class Region(Struct, frozen=True):
    start: bytes
    stop: bytes
    server: str | None = None  # None if the region is in this process.


class Store(Protocol):
    """Tables of versioned rows, and a log of numbered slots.

    Table ids are positive. Keys sort as unsigned bytes. A range includes `start` and excludes
    `stop`, and an empty bound is no bound. `below` is exclusive. Writes are atomic for one row
    only, and may be lost in a crash until `sync` returns.
    """

    first_batch_rows: int  # A scan of this many rows costs little more than a scan of one.

    def create_table(self, table: int) -> None:
        """Make an empty table, unless it exists."""

    def drop_table(self, table: int) -> None:
        """Remove a table and its cells, if it exists. Its id must not be used again."""

    def tables(self) -> list[int]:
        """Return the ids of all tables, in order. Small ones may be left out."""

    def regions(self, table: int) -> list[Region]:
        """Return adjoining key ranges, in order, that together cover every key."""

    def get(self, table: int, key: bytes, below: int) -> Cell | None:
        """Return the row's newest data cell below a timestamp."""

    def get_many(self, table: int, keys: Sequence[bytes], below: int) -> list[Cell | None]:
        """Return what `get` would for each key."""

    def scan(
        self, table: int, start: bytes, stop: bytes, below: int, limit: int, reverse: bool
    ) -> Cells:
        """Return up to `limit` rows from one end of a range.

        A batch may be short, even empty, before the range ends: only `resume` tells. No state
        is kept between batches.
        """

    def put(self, cells: Put) -> None:
        """Write data cells, replacing any with the same key and timestamp."""

    def ingest(self, *batches: Put) -> None:
        """Do a `put` of each batch, whose keys are distinct and sorted, in less time."""

    def stamp(self, *batches: Put) -> None:
        """Write cells of the transaction column. A table that is gone is passed over."""

    def delete(self, table: int, keys: Sequence[bytes], timestamps: Sequence[int]) -> None:
        """Remove each key's cells, in both columns, at or below its timestamp.

        Whether a later put at or below that timestamp can be read is undefined.
        """

    def append(self, slot: int, record: bytes) -> bool:
        """Durably fill an empty log slot with a non-empty record; return False if it is taken."""

    def read_log(self, first_slot: int, limit: int) -> list[tuple[int, bytes]]:
        """Return the next filled slots in order: up to `limit`, and none only at the end."""

    def last_slot(self) -> int:
        """Return the highest filled slot, or 0. Slots are numbered from 1."""

    def truncate_log(self, first_slot: int, stop_slot: int) -> None:
        """Empty the slots from `first_slot` up to `stop_slot`, which stays."""

    def sync(self) -> None:
        """Make every earlier write durable."""

    def check(self) -> None:
        """Raise if this handle is closed or belongs to another process."""

    def close(self) -> None:
        """Sync and let go of the store. Closing again does nothing."""


class SharedStore(Store, Protocol):
    """A store that many processes use, over a network.

    A write that raised may still take effect, at any later time, and `append` may return False
    having filled the slot itself.
    """

    def read_slot(self, slot: int) -> bytes | None: ...


class OwnedStore(Store, Protocol):
    """A store as its oracle has it: writes survive a crash in the order they were made."""

    def commit(self, slot: int, record: bytes, puts: Sequence[Put], sync: bool) -> None:
        """Fill a log slot and write cells, all or none. Repeating the call is harmless."""

    def erase(self, table: int, keys: Sequence[bytes], timestamp: int) -> None:
        """Remove the data cells at exactly this timestamp, as far as the store is able."""

    def tidy(self) -> None:
        """Start giving back the space of what is deleted, if that is worth the work."""

    def compact(self) -> None:
        """Give back the space of everything deleted."""
