"""Running the statements that have no cached plan: transaction control, settings, DDL, upkeep."""

from __future__ import annotations

from collections.abc import Sequence
from time import perf_counter
from typing import TYPE_CHECKING

from splicepy.catalog.catalog import Catalog
from splicepy.catalog.objects import Table
from splicepy.errors import SqlState
from splicepy.executor.ddl.context import SchemaChange
from splicepy.executor.ddl.statements import apply_definition
from splicepy.executor.ddl.tables import create_table_for
from splicepy.executor.run import Run
from splicepy.planner.explain import Actuals, Explainer
from splicepy.planner.plans import Plan
from splicepy.session.concurrent_index import create_index_concurrently
from splicepy.session.preparing import Planning
from splicepy.session.recursion import deep_recursion
from splicepy.session.results import Columns, Result
from splicepy.session.steering import Steering, steer
from splicepy.sql.syntax import commands as syntax
from splicepy.sql.syntax.changes import CopyFrom
from splicepy.sql.syntax.definitions import CreateIndex, CreateTableAs, Definition
from splicepy.sql.syntax.queries import Name
from splicepy.values.python import type_of
from splicepy.values.types import TEXT

if TYPE_CHECKING:
    from splicepy.session.session import Session


def run_command(session: Session, node: syntax.Statement, parameters: Sequence[object]) -> Result:
    if isinstance(node, Steering):
        return steer(session, node)
    session.check_not_failed()
    match node:
        case syntax.Explain():
            return session.in_statement(lambda *now: _explain(session, node, parameters, *now))
        case syntax.Analyze():
            session.in_statement(lambda *now: _analyze(session, node.tables, *now))
            return Result("ANALYZE")
        case syntax.Vacuum():
            _require_own_transactions(session, "VACUUM")
            _vacuum(session, node)
            return Result("VACUUM")
        case CreateIndex(concurrently=True):
            _require_own_transactions(session, "CREATE INDEX CONCURRENTLY")
            create_index_concurrently(session, node)
            return Result("CREATE INDEX")
        case CopyFrom():
            raise SqlState.FEATURE_NOT_SUPPORTED.error(
                "COPY FROM STDIN needs a client that sends the rows",
                hint="Use splicepy import, or splicepy shell.",
            )
    assert isinstance(node, Definition)
    return session.in_statement(lambda *now: _define(session, node, parameters, *now))


def _require_own_transactions(session: Session, command: str) -> None:
    if session.block is not None or not session.autocommit:
        raise SqlState.ACTIVE_SQL_TRANSACTION.error(
            f"{command} cannot run inside a transaction block",
            hint=None if session.autocommit else "Set the connection's autocommit to True.",
        )


def _define(
    session: Session, node: Definition, parameters: Sequence[object], run: Run, catalog: Catalog
) -> Result:
    session.host.require_writable("a schema change")
    change = SchemaChange(run, catalog)
    with deep_recursion():
        if isinstance(node, CreateTableAs):
            result = _create_table_as(session, node, parameters, change)
        else:
            result = Result(apply_definition(change, node))
    if change.catalog is not catalog:
        session.open_block().keep_catalog(change.catalog)
    return result


def _create_table_as(
    session: Session, node: CreateTableAs, parameters: Sequence[object], change: SchemaChange
) -> Result:
    types, host, run = list(map(type_of, parameters)), session.host, change.run
    planning = Planning(node.query, types, parameters, host, change.catalog, run.view)
    table = create_table_for(change, node, planning.columns.names, planning.columns.types)
    if table is None or not node.with_data:
        return Result("CREATE TABLE AS")
    planning.store_into(table, change.catalog)
    inserted = session.run_program(planning.compile(), planning.binding.arguments, run)
    return Result("SELECT", inserted.row_count)


def _explain(
    session: Session, node: syntax.Explain, parameters: Sequence[object], run: Run, catalog: Catalog
) -> Result:
    host, started = session.host, perf_counter()
    types = list(map(type_of, parameters))
    planning = Planning(node.statement, types, parameters, host, catalog, run.view)
    actuals: dict[Plan, Actuals] | None = None
    summary = []
    if node.analyze:
        actuals = {}
        prepared = planning.compile(actuals)
        planned = perf_counter()
        result = session.run_program(prepared, planning.binding.arguments, run)
        while result.rest is not None:
            session.streams.fetch(result)
        summary = [
            f"Planning Time: {(planned - started) * 1000:.3f} ms",
            f"Execution Time: {(perf_counter() - planned) * 1000:.3f} ms",
        ]
    with deep_recursion():
        lines = Explainer(
            planning.optimized,
            host,
            actuals,
            node.costs,
            node.timing,
            lambda storage_id: len(host.manager.regions(storage_id)),
        ).lines()
    rows = [(line,) for line in lines + (summary if node.timing else [])]
    return Result("EXPLAIN", -1, Columns(("QUERY PLAN",), (TEXT,)), list(rows))


def _tables(session: Session, names: Sequence[Name], catalog: Catalog) -> list[Table]:
    path = session.host.search_path
    named = [catalog.resolve(name.schema, name.name, path, name.position) for name in names]
    return [item for item in named if isinstance(item, Table)] if names else catalog.tables()


def _analyze(session: Session, names: Sequence[Name], run: Run, catalog: Catalog) -> None:
    for table in _tables(session, names, catalog):
        session.host.statistics.gather(table, run.view)


def _vacuum(session: Session, node: syntax.Vacuum) -> None:
    _tables(session, node.tables, session.catalog())
    session.host.manager.vacuum(session.host.control)
    if node.analyze:
        session.in_statement(lambda *now: _analyze(session, node.tables, *now))
