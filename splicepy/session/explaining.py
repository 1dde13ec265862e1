"""EXPLAIN, which plans a statement afresh and with ANALYZE also runs it."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from time import perf_counter
from typing import TYPE_CHECKING

from splicepy.catalog.catalog import Catalog
from splicepy.errors import unsupported
from splicepy.executor.recursion import deep_recursion
from splicepy.executor.run import Run
from splicepy.planner.explain import Actuals, Explainer
from splicepy.planner.folding import evaluate
from splicepy.planner.physical.external import ExternalScan
from splicepy.planner.plans import Plan
from splicepy.session.caching import find_tiers
from splicepy.session.preparing import Planning, types_of
from splicepy.session.results import Columns, Result
from splicepy.sql.syntax import commands as syntax
from splicepy.values.types import TEXT, Value

if TYPE_CHECKING:
    from splicepy.session.session import Session

PLAN_HEADING = Columns(("QUERY PLAN",), (TEXT,))


def explain(session: Session, node: syntax.Explain, parameters: Sequence[object]) -> Result:
    statement: syntax.Statement | None = node.statement
    if isinstance(statement, syntax.Execute):
        from splicepy.session.prepared import arguments_for

        request = session.named.statement(statement.name).request
        parameters = arguments_for(session, statement, parameters)
        statement = request.node() if request else None
    if not isinstance(statement, syntax.Plannable):
        raise unsupported("EXPLAIN of this prepared statement")
    return session.in_statement(lambda *now: _explain(session, node, statement, parameters, *now))


def _explain(
    session: Session,
    node: syntax.Explain,
    statement: syntax.Plannable,
    parameters: Sequence[object],
    run: Run,
    catalog: Catalog,
) -> Result:
    host, started = session.host, perf_counter()
    planning = Planning(statement, types_of(parameters), parameters, host, catalog, run.view)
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
            partial(find_tiers, run),
            partial(_describe_external, session, run, planning.binding.arguments),
        ).lines()
    rows = [(line,) for line in lines + (summary if node.timing else [])]
    return Result("EXPLAIN", -1, PLAN_HEADING, list(rows))


def _describe_external(
    session: Session, run: Run, arguments: Sequence[Value], scan: ExternalScan
) -> dict[str, str]:
    operands = scan.operands(lambda each: evaluate(each, arguments, session.host))
    return session.host.external.open(run, scan).describe(operands)
