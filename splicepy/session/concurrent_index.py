"""CREATE INDEX CONCURRENTLY, as a series of short transactions.

1. The index is declared as building. That waits for the table's current writers, and all
   later ones maintain it.
2. Rows are added a batch at a time, each under its row lock, so that no entry is written
   for a row that a writer is changing. The builder waits only while it holds no row, so it
   cannot deadlock with a writer over rows.
3. The index is declared ready. Only snapshots from then on will read it.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from time import monotonic
from typing import TYPE_CHECKING, TypeVar

from msgspec.structs import replace

from splicepy.catalog.catalog import Catalog
from splicepy.catalog.objects import Index, Table
from splicepy.errors import Error, SqlState
from splicepy.executor.ddl.context import SchemaChange
from splicepy.executor.ddl.indexes import building, create_index
from splicepy.executor.run import Run
from splicepy.executor.write.writer import table_writer
from splicepy.sql.syntax.definitions import CreateIndex
from splicepy.txn import ConflictMode, Isolation, LockMode, LockWait, RestartStatement

if TYPE_CHECKING:
    from splicepy.session.session import Session

T = TypeVar("T")
_BATCH_ROWS = 500
_STOPPED = (SqlState.QUERY_CANCELED, SqlState.LOCK_NOT_AVAILABLE)
_GRACE_SECONDS = 1.0  # For removing the index, when the user has asked not to wait.


def create_index_concurrently(session: Session, node: CreateIndex) -> None:
    session.host.require_writable("CREATE INDEX")
    declared = _step(session, lambda run, catalog: create_index(SchemaChange(run, catalog), node))
    if declared is None:
        return
    table, index = declared
    try:
        start: bytes | None = b""
        while start is not None:
            with building(index.name), session.host.as_owner(table):
                start = _step(session, partial(_fill_batch, table, index, start), durable=False)
        _step(session, partial(_conclude, table, index, True))
    except BaseException as error:
        session.end_block(commit=False)
        control = session.host.control
        if not isinstance(error, Error) or error.sqlstate in _STOPPED:
            control.cancelled, control.deadline = False, monotonic() + _GRACE_SECONDS
        try:
            _step(session, partial(_conclude, table, index, False))
        except Error as obstacle:
            if obstacle.sqlstate != SqlState.UNDEFINED_OBJECT:
                message = f'index "{index.name}" is unfinished, and stays unread until dropped'
                session.host.notice(message, "warning")
        raise


def _step(session: Session, work: Callable[[Run, Catalog], T], durable: bool = True) -> T:
    """One transaction. A later durable commit makes the ones before it durable too."""
    control = session.host.control
    control.conflict_mode = ConflictMode.WAIT
    control.synchronous_commit &= durable
    try:
        session.open_block(Isolation.READ_COMMITTED)
        outcome = session.in_statement(work)
        session.end_block(commit=True)
        return outcome
    finally:
        session.host.adopt(session.host.settings)


def _current(catalog: Catalog, table: Table, index: Index) -> Table:
    current = catalog.objects.get(table.id)
    if not isinstance(current, Table) or all(each.id != index.id for each in current.indexes):
        message = f'index "{index.name}" was dropped while it was being built'
        raise SqlState.UNDEFINED_OBJECT.error(message)
    return current


def _fill_batch(
    original: Table, index: Index, start: bytes, run: Run, catalog: Catalog
) -> bytes | None:
    """Index some rows from the key `start` on; give where to go on, or None at the end."""
    table = _current(catalog, original, index)
    if table.storage_id != original.storage_id:
        return None  # The table was rewritten or emptied, and all of its indexes with it.
    writer = table_writer(catalog, table)
    writer.open(run)
    target = next(each for each in writer.format.indexes if each.index.id == index.id)
    read, done = writer.format.codec.reader(list(table.positions)).read, 0
    for keys, values in run.view.scan(table.storage_id, start, b""):
        for key, value in zip(keys, values, strict=True):
            wait = LockWait.SKIP if done else LockWait.BLOCK
            try:
                if done == _BATCH_ROWS or not run.transaction.lock(
                    table.storage_id, key, LockMode.SHARE, wait
                ):
                    return key
            except RestartStatement:
                if not done:
                    raise
                return key
            writer.catch_up_index(run, target, read(key, value))
            done += 1
    return None


def _conclude(original: Table, index: Index, keep: bool, run: Run, catalog: Catalog) -> None:
    table = _current(catalog, original, index)
    indexes = (
        replace(each, building=False) if each.id == index.id else each
        for each in table.indexes
        if keep or each.id != index.id
    )
    SchemaChange(run, catalog).editor.save(replace(table, indexes=tuple(indexes)))
