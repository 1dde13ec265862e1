"""What a cluster's log holds beyond an embedded one's."""

from __future__ import annotations

from enum import IntEnum

from msgspec import Struct, field

from splicepy.txn.records import LogRecord


class Kind(IntEnum):
    COMMIT = 0
    FENCE = 1  # A new leader's first record. It is never deleted.
    FAREWELL = 2  # A leader's last, if nobody was attached: the next has nothing to wait out.


class ClusterRecord(LogRecord, array_like=True, gc=False):
    """Fences and farewells change nothing, and repeat the timestamp of the record before."""

    kind: Kind = Kind.COMMIT
    transactions: list[int] = field(default_factory=list)
    # For each change, the timestamp of its keys' pending versions, or 0 if the ledger has them.
    pending: list[int] = field(default_factory=list)
    # The ledger rows that it commits: a table, and a flush's timestamp or 0 for its creation.
    ledger: list[tuple[int, int]] = field(default_factory=list)
    author: bytes = b""  # Tells one candidate's fence from another's.


class Grave(Struct, array_like=True, frozen=True):
    """Tombstones that no snapshot needs, which wait until no late put can revive their rows."""

    table: int
    keys: list[bytes]
    timestamps: list[int]


class Reached(Struct, array_like=True, frozen=True):
    number: int = 0
