"""What this database remembers of each transfer's rounds, and taking turns to run one.

It is a row apart from the definition, so that a round leaves the catalog and cached plans alone.
"""

from __future__ import annotations

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager

import msgspec
from msgspec import Struct

from splicepy.catalog.locations import shown_url
from splicepy.catalog.objects import ForeignSource, Publication, Transfer
from splicepy.catalog.rows import CATALOG_STORAGE, object_key
from splicepy.txn import (
    Control,
    Isolation,
    LockMode,
    LockWait,
    Transaction,
    TransactionManager,
    View,
)
from splicepy.txn.log import Snapshot

PROGRESS_STORAGE = 9
_FORMAT = b"\x01"
_LEAST_HOLD_SECONDS = 24 * 3600


class Progress(Struct, frozen=True, omit_defaults=True):
    """Stored as JSON. Times are microseconds since 1970, and zero is never."""

    database: str  # The identity of the one that wrote this. A restored database has another.
    attempted_at: int = 0
    succeeded_at: int = 0
    error: str | None = None
    rows_written: int = 0
    rows_deleted: int = 0
    # The rest is of a publication's last good round.
    lineage: str = ""
    timestamp: int = 0  # Of the snapshot that it read.
    position: str = ""  # Of that snapshot.
    delivered: str = ""  # The destination's position, which is older if it had nothing to take.
    # An aggregate's rows take in at least this commit, which was the newest before its refresh.
    input_slot: int = 0
    input_timestamp: int = 0


def read_progress(view: View, transfer: Transfer) -> Progress:
    row = view.get(PROGRESS_STORAGE, object_key(transfer.id))
    return Progress("") if row is None else msgspec.json.decode(row[1:], type=Progress)


def write_progress(transaction: Transaction, transfer: Transfer, progress: Progress | None) -> None:
    """The caller holds the definition exclusively, or shares it and has the turn."""
    key = object_key(transfer.id)
    if progress is None:
        transaction.delete(PROGRESS_STORAGE, key)
    else:
        transaction.put(PROGRESS_STORAGE, key, _FORMAT + msgspec.json.encode(progress))


def save_progress(
    manager: TransactionManager,
    control: Control,
    transfer: Transfer,
    progress: Progress,
    followed: Snapshot | None = None,
) -> None:
    """Also keep the log after `followed`. Nothing is left of a transfer that has been dropped."""
    key, transaction = object_key(transfer.id), manager.begin(control, Isolation.READ_COMMITTED)
    try:
        if transaction.lock_latest(CATALOG_STORAGE, key, LockMode.KEY_SHARE) is None:
            return
        transaction.lock_latest(PROGRESS_STORAGE, key, LockMode.UPDATE)
        write_progress(transaction, transfer, progress)
        if followed is not None:
            seconds = max(_LEAST_HOLD_SECONDS, 2 * (transfer.every_microseconds or 0) / 1e6)
            manager.feed.follow(follower_name(transfer), followed, seconds)
        transaction.commit()
    finally:
        transaction.rollback()


def follower_name(transfer: Transfer) -> str:
    return f"publication {transfer.name} ({transfer.id})"


def shown_destination(destination: ForeignSource) -> str:
    url, options = shown_url(destination.location), dict(destination.options)
    if not destination.is_database:
        return url
    return f"{url} table {'.'.join(options[k] for k in ('schema', 'table') if k in options)}"


@contextmanager
def turn(
    manager: TransactionManager, control: Control, transfer: Transfer, wait: bool
) -> Iterator[bool]:
    """Keep out every other round with the same target, in any process. Give whether it did."""
    if isinstance(transfer, Publication):  # Also a round of a dropped one that this replaces.
        key = hashlib.sha256(shown_destination(transfer.destination).encode()).digest()
    else:
        key = object_key(transfer.relation_id)
    transaction = manager.begin(control, Isolation.READ_COMMITTED)
    try:
        mode = LockWait.BLOCK if wait else LockWait.SKIP
        is_ours = transaction.lock(PROGRESS_STORAGE, b"t" + key, LockMode.UPDATE, mode)
        transaction.secure_locks()
        yield is_ours
    finally:
        transaction.rollback()
