"""Running the statements that have no cached plan: transaction control, settings, DDL, upkeep."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from splicepy.catalog.catalog import Catalog
from splicepy.catalog.objects import Table, Transfer, kind_of
from splicepy.errors import SqlState, unsupported
from splicepy.executor.ddl.context import SchemaChange
from splicepy.executor.recursion import deep_recursion
from splicepy.executor.run import Run
from splicepy.session.caching import cache_table, uncache_table
from splicepy.session.concurrent_index import create_index_concurrently
from splicepy.session.explaining import PLAN_HEADING, explain
from splicepy.session.results import Columns, Result
from splicepy.session.steering import Steering, heading_of_show, steer, warn_if_alone
from splicepy.sql.syntax import commands as syntax
from splicepy.sql.syntax import definitions as ddl
from splicepy.sql.syntax.aggregates import RefreshAggregate
from splicepy.sql.syntax.changes import CopyFrom, CopyTo
from splicepy.sql.syntax.external import Consolidate
from splicepy.sql.syntax.publishing import RunTransfer
from splicepy.sql.syntax.queries import Name
from splicepy.txn import Control, Isolation
from splicepy.txn.session_locks import SESSION_LOCKS

if TYPE_CHECKING:
    from splicepy.session.session import Session

_CHANGING_THE_SESSION = syntax.Prepare | syntax.Deallocate | syntax.CloseCursor | syntax.Discard


def run_command(session: Session, node: syntax.Statement, parameters: Sequence[object]) -> Result:
    if isinstance(node, Steering):
        return steer(session, node)
    session.check_not_failed()
    if isinstance(node, _CHANGING_THE_SESSION):
        session.host.gate.require_unrestricted("change prepared statements or cursors")
    match node:
        case syntax.Explain():
            return explain(session, node, parameters)
        case syntax.Prepare() | syntax.Execute() | syntax.Deallocate():
            from splicepy.session import prepared

            return prepared.run(session, node, parameters)
        case syntax.DeclareCursor() | syntax.Fetch() | syntax.CloseCursor():
            from splicepy.session import cursors

            return cursors.run(session, node, parameters)
        case CopyFrom() | CopyTo():
            from splicepy.session.copying import run_copy

            return run_copy(session, node)
        case syntax.SetConstraints():
            from splicepy.executor.write.deferred import set_constraints

            warn_if_alone(session, "SET CONSTRAINTS")
            session.in_statement(lambda run, catalog: set_constraints(run, catalog, node))
            return Result("SET CONSTRAINTS")
        case syntax.Discard():
            _discard(session, node.target)
            return Result(f"DISCARD {node.target.upper()}")
        case syntax.Unlisten():  # No session can be listening.
            return Result("UNLISTEN")
        case syntax.Checkpoint():
            _checkpoint(session)
            return Result("CHECKPOINT")
        case syntax.Analyze():
            session.in_statement(lambda *now: _analyze(session, node, *now))
            return Result("ANALYZE")
        case syntax.CacheTable():
            session.in_statement(lambda *now: _cache(session, node, *now))
            return Result("CACHE TABLE" if node.keep else "UNCACHE TABLE")
        case Consolidate():
            _require_own_transactions(session, "CONSOLIDATE")
            _consolidate(session, node)
            return Result("CONSOLIDATE")
        case RefreshAggregate():
            _require_own_transactions(session, "REFRESH CONTINUOUS AGGREGATE")
            session.host.aggregates.refresh_named(node)
            return Result("REFRESH CONTINUOUS AGGREGATE")
        case RunTransfer():
            from splicepy.session.transfers import run_now

            _require_own_transactions(session, f"{node.verb} ... NOW")
            return run_now(session, node)
        case syntax.Vacuum():
            _require_own_transactions(session, "VACUUM")
            _vacuum(session, node)
            return Result("VACUUM")
        case ddl.CreateIndex(concurrently=True):
            _require_own_transactions(session, "CREATE INDEX CONCURRENTLY")
            session.host.gate.check(node, session.host.refresh_catalog())
            create_index_concurrently(session, node)
            return Result("CREATE INDEX")
        case ddl.Drop(concurrently=True):
            _require_own_transactions(session, "DROP INDEX CONCURRENTLY")
        case ddl.Reindex(concurrently=True):
            _require_own_transactions(session, "REINDEX CONCURRENTLY")
        case syntax.LockTables() if session.is_outside_block:
            message = "LOCK TABLE can only be used in transaction blocks"
            raise SqlState.NO_ACTIVE_SQL_TRANSACTION.error(message)
        case syntax.LockTables():
            with session.open_block().before_snapshot():
                return session.in_statement(lambda *now: _define(session, node, (), *now))
    return session.in_statement(lambda *now: _define(session, node, parameters, *now))


def describe_command(session: Session, node: syntax.Statement) -> Columns | None:
    """The heading of the rows that `run_command` would give."""
    named = session.named
    match node:
        case syntax.Explain():
            return PLAN_HEADING
        case syntax.Show():
            return heading_of_show(node)
        case syntax.Fetch(move=False) if node.cursor in named.cursors:
            return named.cursors[node.cursor].columns
        case syntax.Execute() if node.name in named.statements:
            return named.statements[node.name].columns
    return None


def _require_own_transactions(session: Session, command: str) -> None:
    if session.block is not None or not session.autocommit:
        raise SqlState.ACTIVE_SQL_TRANSACTION.error(
            f"{command} cannot run inside a transaction block",
            hint=None if session.autocommit else "Set the connection's autocommit to True.",
        )


def _define(
    session: Session,
    node: syntax.Statement,
    parameters: Sequence[object],
    run: Run,
    catalog: Catalog,
) -> Result:
    from splicepy.session.definitions import define

    if not isinstance(node, syntax.LockTables):
        session.host.require_writable("a schema change")
    change = SchemaChange(run, catalog)
    with deep_recursion():
        outcome = session.host.gate.define(
            change, node, lambda allowed: define(session, allowed, parameters, change)
        )
    if change.catalog is not catalog:
        dropped = catalog.objects.keys() - change.catalog.objects.keys()
        session.database.background.abandon(dropped)
        for gone in map(catalog.objects.get, dropped):
            if isinstance(gone, Table) and kind_of(gone) == "dataset":
                session.host.external.before_drop(gone)
            elif isinstance(gone, Transfer):
                from splicepy.session.transfers import forget

                forget(session, gone)
        session.database.background.start_for(change.catalog)
        session.open_block().keep_catalog(change.catalog)
    return Result(outcome) if isinstance(outcome, str) else outcome


def _discard(session: Session, target: str) -> None:
    """Plans need no discarding, since none outlasts what it was made for."""
    host = session.host
    if target == "all":
        _require_own_transactions(session, "DISCARD ALL")
        host.named.close_cursors()
        session.streams.settle()
        host.named.drop_statements()
        host.refresh_catalog()
        host.change_setting("session_authorization", None, False)
        host.reset_settings()
        host.read_only = host.settings.read_only
        if host.holds_advisory:
            host.advisory.release_all()
    if target in ("all", "sequences"):
        host.forget_sequences()
    if target in ("all", "temp") and host.temporary_schema is not None:
        session.in_statement(lambda *now: _discard_temporary(session, *now))


def _discard_temporary(session: Session, run: Run, catalog: Catalog) -> None:
    from splicepy.executor.ddl import temporary

    change = SchemaChange(run, catalog)
    temporary.discard(change)
    if change.catalog is not catalog:
        session.open_block().keep_catalog(change.catalog)


def _checkpoint(session: Session) -> None:
    """A commit that waits for the disk makes all earlier ones durable. This one deletes nothing."""
    host = session.host
    host.refresh_catalog()
    host.gate.require_superuser("run CHECKPOINT")
    transaction = host.manager.begin(Control(0), Isolation.READ_COMMITTED)
    transaction.start_statement()
    transaction.delete(SESSION_LOCKS, b"checkpoint")
    transaction.commit()


def _tables(session: Session, names: Sequence[Name], catalog: Catalog) -> list[Table]:
    path = session.host.search_path
    named = [catalog.resolve(name.schema, name.name, path, name.position) for name in names]
    return [item for item in named if isinstance(item, Table)] if names else catalog.tables()


def _analyze(session: Session, node: syntax.Analyze, run: Run, catalog: Catalog) -> None:
    if allowed := session.host.gate.check(node, catalog):
        for table in _tables(session, allowed.tables, catalog):
            session.host.statistics.gather(table, run.view)


def _cache(session: Session, node: syntax.CacheTable, run: Run, catalog: Catalog) -> None:
    session.host.gate.check(node, catalog)
    if not (tables := _tables(session, [node.table], catalog)):
        message = f'"{node.table.name}" is not a table or materialized view'
        raise SqlState.WRONG_OBJECT_TYPE.error(message, position=node.table.position)
    (table,) = tables
    if not node.keep:
        uncache_table(session.host, table)
        return
    columns = {column.name: column.id for column in table.columns}
    for name in node.columns:
        if name not in columns:
            message = f'column "{name}" of relation "{table.name}" does not exist'
            raise SqlState.UNDEFINED_COLUMN.error(message)
    if table.external is not None:
        raise unsupported(f"CACHE TABLE on a {kind_of(table)}")
    cache_table(run, table, sorted({columns[name] for name in node.columns or columns}))


def _consolidate(session: Session, node: Consolidate) -> None:
    host, name = session.host, node.name
    host.gate.check(node, catalog := host.refresh_catalog())
    host.require_writable("CONSOLIDATE")
    table = catalog.resolve(name.schema, name.name, host.search_path, name.position)
    if not isinstance(table, Table) or kind_of(table) != "dataset":
        raise SqlState.WRONG_OBJECT_TYPE.error(f'"{name.name}" is not a dataset')
    host.external.consolidate(table)


def _vacuum(session: Session, node: syntax.Vacuum) -> None:
    host = session.host
    if allowed := host.gate.check(node, host.refresh_catalog()):
        _tables(session, allowed.tables, host.catalog)
        session.database.cache.catch_up()
        host.manager.vacuum(host.control)
        if node.analyze:
            analyze = syntax.Analyze(allowed.tables)
            session.in_statement(lambda *now: _analyze(session, analyze, *now))
