"""Make a database from a backup, as it was at any time that the backup covers.

Invariant: the target is not touched until every piece needed has passed its checksum, and does
not open as a database until it is whole. The rows are loaded as one transaction, so time travel
in the new database never meets a part of them.
"""

from __future__ import annotations

import shutil
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from itertools import takewhile
from pathlib import Path

from splicepy.catalog.catalog import Catalog
from splicepy.catalog.objects import Sequence
from splicepy.catalog.rows import _INITIALIZED, CATALOG_STORAGE, decode_object
from splicepy.errors import SqlState
from splicepy.maintenance.files import entries, file_errors, owning
from splicepy.maintenance.manifest import Piece, restorable_chains, span
from splicepy.maintenance.pieces import check_piece, read_state, read_writes
from splicepy.storage.directory import move_database
from splicepy.txn import Control, Isolation, LockMode, Transaction, TransactionManager
from splicepy.txn.embedded import EmbeddedManager
from splicepy.txn.feed import Writes
from splicepy.txn.records import FIRST_OBJECT_ID, ID_COUNTER, RESERVED_TABLES

UNFINISHED = "unfinished-restore"


def restore(directory: Path, target: Path, unix_microseconds: int | None = None) -> int:
    """Return the time restored to, which by default is the last backup's."""
    with file_errors(f'restore "{directory}" to "{target}"'):
        pieces = _pieces_needed(directory, unix_microseconds)
        _require_empty(target)
        for piece in pieces:
            check_piece(directory, piece)
        source = _Source(directory, pieces, unix_microseconds)
        catalog, existed = source.catalog(), target.exists()
        with owning(target):
            _require_empty(target)
            workplace = target / UNFINISHED
            if workplace.exists():
                shutil.rmtree(workplace)
            try:
                with closing(EmbeddedManager.open(workplace)) as manager:
                    _load(manager, source, catalog)
                move_database(workplace, target)
            except BaseException:
                shutil.rmtree(workplace, ignore_errors=True)
                if not existed:
                    with suppress(OSError):
                        target.rmdir()
                raise
    return source.time


def restore_into(
    directory: Path,
    open_target: Callable[[], TransactionManager],
    unix_microseconds: int | None = None,
) -> int:
    """Restore to a database that others can open meanwhile, and that has never had an object."""
    with file_errors(f'restore "{directory}"'):
        pieces = _pieces_needed(directory, unix_microseconds)
        for piece in pieces:
            check_piece(directory, piece)
        source = _Source(directory, pieces, unix_microseconds)
        catalog = source.catalog()
        with closing(open_target()) as manager:
            _load(manager, source, catalog)
    return source.time


def _pieces_needed(directory: Path, time: int | None) -> list[Piece]:
    chains = restorable_chains(directory)
    if time is None:
        return chains[-1]
    for chain in reversed(chains):
        for count, piece in enumerate(chain, 1):
            if chain[0].unix_microseconds <= time <= piece.unix_microseconds:
                return chain[:count]
    raise SqlState.INVALID_PARAMETER_VALUE.error(
        f'the backups in "{directory}" do not cover the time asked for',
        detail=f"They cover {', and '.join(map(span, chains))}.",
    )


def _require_empty(target: Path) -> None:
    if target.is_dir() and entries(target) - {UNFINISHED}:
        raise SqlState.OBJECT_NOT_IN_PREREQUISITE_STATE.error(
            f'cannot restore to "{target}", which is not empty',
            hint="Name an empty directory, or one that does not exist.",
        )


class _Source:
    """A full piece and its incrementals, up to a time within the last of them."""

    def __init__(self, directory: Path, pieces: list[Piece], time: int | None) -> None:
        self._directory, self._pieces = directory, pieces
        self.time = pieces[-1].unix_microseconds if time is None else time
        self._stops_early = self.time < pieces[-1].unix_microseconds
        self.state = read_state(directory, pieces[-1])

    def writes(self) -> Iterator[Writes]:
        for piece in self._pieces:
            yield from self._writes_of(piece)

    def catalog(self) -> Catalog:
        rows: dict[bytes, bytes] = {}
        for piece in self._pieces:
            for writes in self._writes_of(piece):
                if writes.table == CATALOG_STORAGE:
                    rows.update(zip(writes.keys, writes.values, strict=True))
                elif piece.full:
                    break  # The catalog comes first there.
        return Catalog(decode_object(row) for key, row in rows.items() if row and key[:1] == b"o")

    def counters(self, catalog: Catalog) -> dict[int, int]:
        """Next values that nothing in the restored database has used."""
        sequences = [item for item in catalog.objects.values() if isinstance(item, Sequence)]
        wanted = {ID_COUNTER, *catalog.storages(), *(each.counter_id for each in sequences)}
        counters = {counter.id: counter for counter in self.state.counters if counter.id in wanted}
        values = {counter.id: int(counter.next_value) for counter in counters.values()}
        if self._stops_early:
            # A setval later in the last piece may have gone back over values that we still hold.
            before = read_state(self._directory, self._pieces[-2])
            times_set = {counter.id: counter.times_set for counter in before.counters}
            for sequence in sequences:
                counter = counters.get(sequence.counter_id)
                if counter and counter.times_set > times_set.get(counter.id, 0):
                    furthest = max if sequence.increment > 0 else min
                    values[counter.id] = furthest(values[counter.id], *map(int, counter.extremes))
        return values

    def _writes_of(self, piece: Piece) -> Iterator[Writes]:
        writes = read_writes(self._directory, piece)
        if self._stops_early and piece is self._pieces[-1]:
            return takewhile(lambda each: each.unix_microseconds <= self.time, writes)
        return writes


def _load(manager: TransactionManager, source: _Source, catalog: Catalog) -> None:
    transaction = manager.begin(Control(0), Isolation.REPEATABLE_READ)
    try:
        counters = source.counters(catalog)
        # Drawing all of the backup's ids at once shows that nobody has used one, and keeps it so.
        ids = counters.pop(ID_COUNTER, FIRST_OBJECT_ID) - FIRST_OBJECT_ID
        is_unused = manager.counters.peek(ID_COUNTER) is None
        if (
            not is_unused
            or manager.counters.take(ID_COUNTER, ids, FIRST_OBJECT_ID) != FIRST_OBJECT_ID
        ):
            raise SqlState.OBJECT_NOT_IN_PREREQUISITE_STATE.error(
                f'cannot restore to "{manager.address}", which has been used',
                hint="Name a new database.",
            )
        _clear_catalog(transaction)
        manager.retention_seconds = source.state.retention_seconds
        for counter_id, next_value in counters.items():
            manager.counters.set(counter_id, next_value)
        surviving = {*RESERVED_TABLES, *map(transaction.create_storage, catalog.storages())}
        for writes in source.writes():
            if writes.table in surviving:
                transaction.put_many(writes.table, writes.keys, writes.values)
        transaction.commit()
    finally:
        transaction.rollback()


def _clear_catalog(transaction: Transaction) -> None:
    """Remove what connecting puts in a new database, and keep others from adding to it."""
    transaction.lock(CATALOG_STORAGE, _INITIALIZED, LockMode.UPDATE)
    for keys, _ in transaction.current().scan(CATALOG_STORAGE, b"", b""):
        for key in keys:
            transaction.lock(CATALOG_STORAGE, key, LockMode.UPDATE)
            transaction.delete(CATALOG_STORAGE, key)
