"""Everything that the transaction layer stores besides rows: where it lives, and its bytes.

Invariant: a record is one version byte and then MessagePack, so that a record from a later
format is refused and never misread.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeVar

import msgspec
from msgspec import Struct

from splicepy.errors import SqlState
from splicepy.storage.contract import FIRST_LARGE_TABLE
from splicepy.storage.failures import damaged

RESERVED_TABLES = range(1, 16)  # For the layers above, which need not create them.
STATE_TABLE = 16
COUNTERS_TABLE = 17
FLUSHES_TABLE = 18
STORAGES_TABLE = 19
GRAVES_TABLE = 20  # Only on a cluster.
FIRST_OBJECT_ID = FIRST_LARGE_TABLE

CLOCK_COUNTER = 16
ID_COUNTER = 17
PROCESS_COUNTER = 18
SESSION_COUNTER = 19  # Only on a cluster, as is the next.
CLIENT_COUNTER = 20

TOMBSTONE = b""  # The value of a deleted row's version.

_VERSION = b"\x01"


class Change(Struct, array_like=True, gc=False):
    """What was written in one table: some keys, and perhaps any key in some ranges."""

    table: int
    keys: Sequence[bytes]
    ranges: Sequence[tuple[bytes, bytes]] = ()


class LogRecord(Struct, array_like=True, gc=False):
    """A group of transactions that committed together, at one timestamp."""

    timestamp: int
    unix_microseconds: int  # Never less than the record before.
    changes: list[Change]
    flushes: list[int]  # The timestamps of the pending versions that this record commits.
    dropped: list[int]


class Flush(Struct, array_like=True, frozen=True):
    """Pending versions, all at one timestamp and within one range of one table."""

    timestamp: int
    table: int
    start: bytes
    stop: bytes


class Storage(Struct, array_like=True, frozen=True):
    """A table that a transaction created."""

    table: int


class CounterState(Struct, array_like=True, frozen=True):
    next_value: str  # In decimal, since a block may reach past 64 bits.


class SetHistory(Struct, array_like=True, frozen=True):
    """How often a counter was set, and the least and greatest next value that this replaced."""

    times: int = 0
    extremes: tuple[str, ...] = ()


class Identity(Struct, array_like=True, frozen=True):
    random: bytes


class Follower(Struct, array_like=True, frozen=True):
    """A reader of the log that has come as far as a slot. Times are microseconds since 1970."""

    name: str
    slot: int
    since: int
    until: int  # When it is given up on.


class Followers(Struct, array_like=True, frozen=True):
    all: list[Follower]


class Retention(Struct, array_like=True, frozen=True):
    seconds: float


class Progress(Struct, array_like=True, frozen=True):
    """How far reclaiming has come."""

    horizon_slot: int = 0  # No snapshot may be older than this log record.
    reclaimed_slot: int = 0  # The versions that records up to this one replaced are gone.
    # The place reached in the ranges of the records between those two.
    table: int = 0
    key: bytes = b""


Record = TypeVar("Record", bound=Struct)

_encode = msgspec.msgpack.Encoder().encode


def encode(record: Struct) -> bytes:
    return _VERSION + _encode(record)


def decode(stored: bytes, kind: type[Record]) -> Record:
    if stored[:1] > _VERSION:
        raise SqlState.OBJECT_NOT_IN_PREREQUISITE_STATE.error(
            f"the database holds a record of version {stored[0]}, which is too new",
            hint="Open it with a newer splicepy.",
        )
    try:
        return msgspec.msgpack.decode(stored[1:], type=kind)
    except msgspec.DecodeError as error:
        raise damaged(f"A {kind.__name__} record cannot be read: {error}.") from None


def number_key(number: int) -> bytes:
    return number.to_bytes(8)
