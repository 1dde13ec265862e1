"""Compiling a whole operator tree."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence

from msgspec import Struct

from splicepy.catalog.catalog import Catalog
from splicepy.executor.codegen import aggregation, changes, joins, sources, transforms
from splicepy.executor.codegen.pipelines import Consume, Needed, Operator, Pipelines
from splicepy.executor.run import Run
from splicepy.planner import plans as p
from splicepy.planner.change_plans import Modify
from splicepy.planner.columnar.nodes import Columnar
from splicepy.planner.explain import Actuals
from splicepy.planner.expressions import free_in
from splicepy.planner.fragments.nodes import FinalAggregate, Gather
from splicepy.planner.physical.external import ExternalScan
from splicepy.planner.physical.operators import HashJoin, MergeJoin, NestedLoop, TableAccess
from splicepy.values.types import Row, Value


def _gather(out: Pipelines, plan: Gather, needed: Needed, consume: Consume) -> None:
    from splicepy.executor.fragments.gathering import gather

    gather(out, plan, needed, consume)


def _columnar(out: Pipelines, plan: Columnar, needed: Needed, consume: Consume) -> None:
    from splicepy.executor.columnar.running import columnar

    columnar(out, plan, needed, consume)


OPERATORS: dict[type[p.Plan], Operator] = {
    TableAccess: sources.table_access,
    ExternalScan: sources.external_scan,
    p.Values: sources.values,
    p.Supplied: sources.supplied,
    p.FunctionScan: sources.function_scan,
    p.Expand: sources.expand,
    p.RecursiveUnion: sources.recursive_union,
    p.Window: aggregation.window,
    p.SystemScan: sources.system_scan,
    p.SetOperation: sources.set_operation,
    p.With: sources.with_common_table,
    p.CommonScan: sources.common_scan,
    p.Output: transforms.output,
    p.Filter: transforms.filter_rows,
    p.Project: transforms.project,
    p.Sort: transforms.sort,
    p.Distinct: transforms.distinct,
    p.Limit: transforms.limit,
    p.Aggregate: aggregation.aggregate,
    NestedLoop: joins.nested_loop,
    HashJoin: joins.hash_join,
    MergeJoin: joins.merge_join,
    p.LockRows: changes.lock_rows,
    Gather: _gather,
    Columnar: _columnar,
    FinalAggregate: aggregation.aggregate,
}


class Program(Struct, frozen=True):
    rows: Callable[[Run, Sequence[Value]], Iterable[Row]]  # A generator, if there is a result.
    verb: str  # SELECT, INSERT, UPDATE, DELETE or MERGE.
    writer: changes.Writer | None  # A SELECT has one if its WITH changes rows.


def compile_plan(
    plan: p.Plan,
    catalog: Catalog,
    actuals: dict[p.Plan, Actuals] | None = None,
    is_store_remote: bool = False,
) -> Program:
    """With `actuals`, the program counts and times each node there."""
    assert isinstance(plan, p.Output)
    writing = changes.Writing(plan, catalog)
    out = Pipelines(catalog, {**OPERATORS, Modify: writing.modify}, actuals, is_store_remote)
    if writing.interleaved:
        out.source.line("run.interleaved = True")
    if writing.verb == "SELECT" or plan.values:
        needed = free_in(plan.values)
        out.produce(plan, needed, lambda: out.source.line(f"yield {out.scalars.row(plan.values)}"))
    else:
        out.produce(plan, frozenset(), lambda: out.source.line("pass"))
        out.source.line("return ()")
    rows = out.source.compile("run, arguments", "host = run.host")
    return Program(rows, writing.verb, writing.writer)
