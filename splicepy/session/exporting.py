"""A result as an Arrow table, made without Python rows where the columnar engine can give it."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

from splicepy.catalog.objects import Table
from splicepy.catalog.statistics import UNKNOWN_TABLE, TableStatistics
from splicepy.executor.codegen.program import compile_plan
from splicepy.executor.columnar.answers import Answer
from splicepy.executor.columnar.export import Exporter
from splicepy.executor.columnar.running import Job
from splicepy.executor.recursion import deep_recursion
from splicepy.executor.run import Run
from splicepy.planner.columnar.choosing import choose_for_export
from splicepy.planner.columnar.nodes import Columnar
from splicepy.planner.columnar.scalars import Bindings
from splicepy.planner.expressions import Expr, Var, in_order
from splicepy.planner.physical.optimizer import row_optimizer
from splicepy.planner.plans import Output, one_row
from splicepy.session.results import Result
from splicepy.session.statement_cache import Prepared
from splicepy.values.types import Row, Value

if TYPE_CHECKING:
    from splicepy.session.session import Session


def export_rows(session: Session, result: Result, rows: Iterable[Row]) -> Any:
    return _exporter(session, result).of_rows(rows)


def export_whole(session: Session, result: Result) -> Any:
    """All of a long result, which this ends; None if that must be made of its rows."""
    if result.origin is None or not isinstance(logical := result.origin[0].query, Output):
        return None
    prepared, arguments, run = result.origin
    answer, values = run.answer, logical.values
    if not prepared.is_all_columnar:
        answer, values = _run_again(session, prepared, logical, arguments, run)
    elif answer is not None and not set(values) <= set(answer.columns):
        return None  # It was a subquery's: the row engine gave the rows.
    if answer is None:
        return None
    table = _exporter(session, result).of_answer(answer, list(map(answer.columns.index, values)))
    session.streams.finish(result, table.num_rows)
    return table


def _exporter(session: Session, result: Result) -> Exporter:
    assert result.columns is not None
    return Exporter(result.columns.names, result.columns.types, session.host)


def _run_again(
    session: Session, prepared: Prepared, logical: Output, arguments: Sequence[Value], run: Run
) -> tuple[Answer | None, tuple[Expr, ...]]:
    """The row engine was chosen for its first rows' sake. The snapshot is still the same."""
    host, catalog = session.host, prepared.catalog
    if host.settings.engine == "row":
        return None, ()

    def statistics(table: Table) -> TableStatistics:
        return prepared.statistics.get(table.storage_id, UNKNOWN_TABLE)

    with deep_recursion():
        rows = row_optimizer(logical, statistics, arguments, host, host.settings.methods, catalog)
        optimized = choose_for_export(rows, logical, Bindings(arguments, host, {}))
        if optimized is None:
            return None, ()
        root = optimized.plan
        assert isinstance(root, Output) and isinstance(root.source, Columnar)
        node = root.source
        given: Iterable[Row] = [()]
        if node.values:
            given = compile_plan(Output(one_row(), node.values), catalog).rows(run, arguments)
    job = Job(node, in_order({each for each in root.values if isinstance(each, Var)}))
    return job.answer(run, arguments, given), root.values
