"""Add a piece to a backup directory, while writers carry on.

Invariant: an incremental piece starts at the very commit where the piece before it ends, in the
same history. If the log no longer reaches back there, the piece is full, and the report says so.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from msgspec import Struct

from splicepy.catalog.catalog import Catalog
from splicepy.catalog.rows import read_catalog
from splicepy.errors import DatabaseError, OperationalError, SqlState
from splicepy.maintenance.files import entries, file_errors, owning
from splicepy.maintenance.lasting import Lasting
from splicepy.maintenance.manifest import (
    DRAFT,
    MANIFEST,
    Manifest,
    Piece,
    chains,
    holds_backups,
    read_manifest,
    span,
    write_manifest,
)
from splicepy.maintenance.pieces import Counter, State, check_presence, write_piece
from splicepy.txn import Control, TransactionManager, View
from splicepy.txn.feed import Feed, Writes
from splicepy.txn.log import Snapshot
from splicepy.txn.records import CLOCK_COUNTER, RESERVED_TABLES

DEFAULT_HOLD_HOURS = 72.0  # A nightly backup may fail twice, or rest for a weekend.
_LONGEST_HOLD_HOURS = 1_000_000


class BackupReport(Struct, frozen=True):
    file: str
    full: bool
    size_bytes: int
    covers: str  # The times that this piece, with those that it builds on, can restore.
    notes: list[str]


def back_up(
    manager: TransactionManager, control: Control, directory: Path, full: bool, hold_hours: float
) -> BackupReport:
    """`hold_hours` is how long the log is then kept for the next incremental piece."""
    if math.isnan(hold_hours) or not 0 <= hold_hours <= _LONGEST_HOLD_HOURS:
        message = f"the hold must be from 0 to {_LONGEST_HOLD_HOURS} hours, not {hold_hours}"
        raise SqlState.INVALID_PARAMETER_VALUE.error(message)
    feed = manager.feed
    notes: list[str] = []
    with file_errors(f'back up to "{directory}"'), owning(directory):
        earlier = _earlier_chains(directory, feed)
        pieces = [piece for chain in earlier for piece in chain]
        time, snapshot = feed.now()
        base = _base(feed, directory, pieces[-1], snapshot) if pieces else None
        if full:
            base = None
        elif base is not None:
            _require_whole(directory, earlier[-1])
        elif pieces:
            notes.append(
                "this backup is full, because the commit log since the last one has been"
                " reclaimed; the times between the two cannot be restored"
            )
        with _despite_failed_store(notes):
            feed.persist()
        if not pieces:  # So that what a killed first backup leaves is known to be ours.
            write_manifest(directory, Manifest(feed.identity.hex(), []))
        number = pieces[-1].number + 1 if pieces else 1
        piece = Piece(number, base is None, time, snapshot.slot, feed.mark(snapshot))
        for unlisted in directory.glob(f"{number:06}-*.gz"):
            unlisted.unlink()
        view = feed.view(control, base or snapshot)
        catalog = read_catalog(view)
        if base is None:
            writes = _everything(view, catalog, time)
        else:
            writes = feed.writes(control, base, snapshot)
        piece = write_piece(directory, piece, _state(manager), Lasting(catalog).only(writes))
        write_manifest(directory, Manifest(feed.identity.hex(), [*pieces, piece]))
        with _despite_failed_store(notes):
            feed.follow(str(directory), snapshot, hold_hours * 3600)
    covers = span([piece] if piece.full else [*earlier[-1], piece])
    return BackupReport(str(directory / piece.name), piece.full, piece.size_bytes, covers, notes)


def _earlier_chains(directory: Path, feed: Feed) -> list[list[Piece]]:
    if not holds_backups(directory):
        if entries(directory) - {DRAFT}:
            raise SqlState.OBJECT_NOT_IN_PREREQUISITE_STATE.error(
                f'"{directory}" is not a backup directory',
                detail=f'It holds other files, and no "{MANIFEST}".',
                hint="Name an empty directory, or one that does not exist.",
            )
        return []
    manifest = read_manifest(directory)
    if manifest.pieces and manifest.database != feed.identity.hex():
        raise _not_ours(directory, "A restored database is a new one, with a history of its own.")
    return chains(directory, manifest)


def _base(feed: Feed, directory: Path, last: Piece, newest: Snapshot) -> Snapshot | None:
    """Where the last piece ends, or None if that has been reclaimed."""
    if last.slot <= newest.slot:
        base = feed.snapshot_of(last.slot)
        if base is None or feed.mark(base) == last.mark:
            return base
    raise _not_ours(directory, "The two were once the same, but this one lacks a commit in them.")


def _not_ours(directory: Path, detail: str) -> DatabaseError:
    return SqlState.OBJECT_NOT_IN_PREREQUISITE_STATE.error(
        f'"{directory}" holds the backups of another database',
        detail=detail,
        hint="Back this database up to a new directory.",
    )


def _require_whole(directory: Path, chain: list[Piece]) -> None:
    """Checksums are left to `check` and `restore`, as they cost the size of the database."""
    try:
        for piece in chain:
            check_presence(directory, piece)
    except DatabaseError as error:
        error.hint = "An incremental backup would build on it. Take a full one."
        raise


@contextmanager
def _despite_failed_store(notes: list[str]) -> Iterator[None]:
    """A database that takes no more writes can still be read, and is much in need of a backup."""
    try:
        yield
    except OperationalError as error:
        if error.sqlstate not in (SqlState.DISK_FULL, SqlState.IO_ERROR):
            raise
        note = "the database takes no writes, so its next backup may need a new directory"
        if note not in notes:
            notes.append(note)


def _state(manager: TransactionManager) -> State:
    counters = [
        Counter(counter_id, str(value), history.times, history.extremes)
        for counter_id, value, history in manager.counters.readings()
        if counter_id != CLOCK_COUNTER
    ]
    return State(float(manager.retention_seconds), counters)


def _everything(view: View, catalog: Catalog, unix_microseconds: int) -> Iterator[Writes]:
    for storage in (*RESERVED_TABLES, *catalog.storages()):
        for keys, values in view.scan(storage, b"", b""):
            yield Writes(unix_microseconds, storage, keys, values)
