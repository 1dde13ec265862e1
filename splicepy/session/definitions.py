"""Running a schema change, with the query or the triggers that some of them set off."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from splicepy.catalog.objects import Table, View
from splicepy.catalog.temporary import sweep_abandoned
from splicepy.executor.ddl import cohorts, tables, views
from splicepy.executor.ddl.context import SchemaChange
from splicepy.executor.ddl.statements import apply_definition
from splicepy.executor.write.triggers import Triggers
from splicepy.executor.write.writer import complete_statement
from splicepy.session.periods import period_of
from splicepy.session.preparing import Planning, types_of
from splicepy.session.results import Result
from splicepy.sql.identifiers import quote_identifier
from splicepy.sql.parser import parse
from splicepy.sql.syntax import aggregates, external, publishing
from splicepy.sql.syntax import definitions as syntax
from splicepy.sql.syntax.cohorts import CreateCohort, RefreshCohort
from splicepy.sql.syntax.queries import Query

if TYPE_CHECKING:
    from splicepy.session.session import Session


def define(
    session: Session, node: object, parameters: Sequence[object], change: SchemaChange
) -> Result:
    sweep_abandoned(session.host.manager, change.catalog)
    match node:
        case syntax.CreateTableAs():
            return _create_table_as(session, node, parameters, change)
        case CreateCohort():
            period = period_of(session, node.period, parameters, change)
            table = cohorts.create_cohort(change, node, period)
            if table is None or not node.with_data:
                return Result("CREATE COHORT")
            return _materialize(session, table, change)
        case RefreshCohort():
            _refresh_cohort(session, node, parameters, change)
            return Result("REFRESH COHORT")
        case syntax.CreateMaterializedView():
            table = views.create_materialized_view(change, node)
            if table is None or not node.with_data:
                return Result("CREATE MATERIALIZED VIEW")
            return _materialize(session, table, change)
        case syntax.RefreshMaterializedView():
            table = views.empty_materialized_view(change, node)
            if node.with_data:
                _materialize(session, table, change)
            return Result("REFRESH MATERIALIZED VIEW")
        case aggregates.CreateAggregate():
            session.host.aggregates.create(change, node)
            return Result("CREATE CONTINUOUS AGGREGATE")
        case aggregates.DropAggregate():
            session.host.aggregates.drop(change, node)
            return Result("DROP CONTINUOUS AGGREGATE")
        case syntax.Truncate():
            _truncate(session, node, change)
            return Result("TRUNCATE TABLE")
        case external.CreateExternal() | external.AlterExternal():
            from splicepy.external.definitions import define_external

            return Result(define_external(change, node))
        case publishing.Publish() | publishing.Synchronize() | publishing.DropTransfer():
            from splicepy.publishing.definitions import define_transfer

            return Result(define_transfer(change, node))
        case external.Absorb():
            session.host.external.absorb(change, node)
            return Result("ALTER DATASET")
        case syntax.AlterTable(name=name) | syntax.CreateIndex(table=name):
            if isinstance(target := change.find(name), Table):
                session.in_use = (target.id,)  # The routines that it calls must not alter it too.
    return Result(apply_definition(change, node))


def _create_table_as(
    session: Session, node: syntax.CreateTableAs, parameters: Sequence[object], change: SchemaChange
) -> Result:
    types, view = types_of(parameters), change.run.view
    planning = Planning(node.query, types, parameters, session.host, change.catalog, view)
    table = tables.create_table_for(change, node, planning.columns.names, planning.columns.types)
    if table is None or not node.with_data:
        return Result("CREATE TABLE AS")
    return _fill(session, table, planning, change)


def _refresh_cohort(
    session: Session, node: RefreshCohort, parameters: Sequence[object], change: SchemaChange
) -> None:
    old = cohorts.find_cohort(change, node.name).period
    if node.period and old:
        period = period_of(session, node.period, parameters, change, old.type)
        cohorts.change_period(change, node.name, period)
    table = views.empty_materialized_view(change, node)
    if node.with_data:
        _materialize(session, table, change)


def _materialize(session: Session, table: Table, change: SchemaChange) -> Result:
    """The rows come from a catalog in which it is a plain view, so by its owner's rights."""
    assert table.query is not None
    plain = View(
        table.id, table.schema_id, table.name, table.columns, table.query, rights=table.rights
    )
    path = change.catalog.objects[table.schema_id].name, table.name
    query = parse(f"SELECT * FROM {'.'.join(map(quote_identifier, path))}")
    assert isinstance(query, Query)
    catalog = change.catalog.changed(saved=[plain])
    planning = Planning(query, [], (), session.host, catalog, change.run.view)
    return _fill(session, table, planning, change)


def _fill(session: Session, table: Table, planning: Planning, change: SchemaChange) -> Result:
    change.publish()
    planning.store_into(table, change.catalog)
    inserted = session.run_program(planning.compile(), planning.binding.arguments, change.run)
    return Result("SELECT", inserted.row_count)


def _truncate(session: Session, node: syntax.Truncate, change: SchemaChange) -> None:
    block, run = session.open_block(), change.run
    emptied = tables.tables_to_truncate(change, node)
    triggers = [Triggers(table, "truncate") for table in emptied if table.triggers]
    if triggers:
        block.keep_catalog(change.catalog)
        for each in triggers:
            each.begin(run)
        change.editor.catalog = block.catalog_for(run.transaction.latest())  # They may run DDL.
        emptied = tables.tables_to_truncate(change, node)
    for table in emptied:
        tables.empty_table(change, table, node.restart_identity)
    if triggers:
        block.keep_catalog(change.catalog)
        change.publish()
        for each in triggers:
            each.end(run)
        complete_statement(run)
        change.editor.catalog = block.catalog_for(run.transaction.latest())
