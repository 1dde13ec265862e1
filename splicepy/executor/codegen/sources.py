"""Code for the operators that rows come from."""

from __future__ import annotations

from splicepy.executor.codegen.pipelines import Consume, Needed, Pipelines
from splicepy.executor.codegen.source import column, pack, pack_columns
from splicepy.executor.runtime.grouping import combine_sets
from splicepy.executor.runtime.reading import TableReader
from splicepy.executor.runtime.spool import materialize
from splicepy.executor.runtime.subqueries import function_rows
from splicepy.planner.expressions import Const, all_of, free_in
from splicepy.planner.physical.operators import KeyBound, TableAccess
from splicepy.planner.plans import (
    Branch,
    CommonScan,
    FunctionScan,
    SetOperation,
    SystemScan,
    Values,
    With,
)


def table_access(out: Pipelines, plan: TableAccess, needed: Needed, consume: Consume) -> None:
    scalars = out.scalars
    reader = TableReader(plan.table, plan.column_ids, plan.index, plan.reverse)
    view = out.source.hoist("run.view")
    if plan.as_of is not None:
        view = out.source.hoist(
            f"host.manager.view_at(host.control, {out.source.bind(plan.as_of)})"
        )
    if plan.is_point and all(len(values) == 1 for values in plan.equal):
        rows = out.call(reader.one, view, scalars.row([values[0] for values in plan.equal]))
    elif plan.is_point:
        rows = out.call(reader.points, view, pack(map(scalars.row, plan.equal)))
    else:
        rows = out.call(reader.ranges, view, *range_arguments(out, plan))
    if plan.guards:
        rows = f"({rows} if {scalars.test(all_of(plan.guards))} else ())"
    loop_over_table(out, plan, rows, consume)


def range_arguments(out: Pipelines, plan: TableAccess) -> tuple[str, str, str]:
    def bound(side: KeyBound | None) -> str:
        return "None" if side is None else f"({out.scalars.text(side.value)}, {side.inclusive})"

    return pack(map(out.scalars.row, plan.equal)), bound(plan.lower), bound(plan.upper)


def loop_over_table(out: Pipelines, plan: TableAccess, rows: str, consume: Consume) -> None:
    required = {each.id for each in plan.table.stored_columns if each.not_null}
    pairs = zip(plan.columns, plan.column_ids, strict=True)
    out.scalars.never_null.update(var for var, column_id in pairs if column_id in required)
    out.loop(pack_columns(plan.columns), rows, consume)


def values(out: Pipelines, plan: Values, needed: Needed, consume: Consume) -> None:
    def write_rows() -> None:
        for row in plan.rows:
            out.source.line(f"yield {out.scalars.row(row)}")

    constants = [tuple([v.value for v in row if isinstance(v, Const)]) for row in plan.rows]
    if all(len(row) == len(plan.columns) for row in constants):
        rows = out.source.bind(constants)
    else:
        rows = out.source.helper(plan.free, write_rows)
    out.loop(pack_columns(plan.columns), rows, consume)


def function_scan(out: Pipelines, plan: FunctionScan, needed: Needed, consume: Consume) -> None:
    arguments = out.source.fresh("t")
    out.source.line(f"{arguments} = {out.scalars.row(plan.arguments)}")
    leading = ["host"] if plan.function.needs_environment else []
    rows = out.call(function_rows, "host", out.call(plan.function.call, *leading, f"*{arguments}"))
    out.loop(column(plan.columns[0]), f"(() if None in {arguments} else {rows})", consume)


def system_scan(out: Pipelines, plan: SystemScan, needed: Needed, consume: Consume) -> None:
    out.loop(pack_columns(plan.columns), f"host.system_rows({out.source.bind(plan.view)})", consume)


def set_operation(out: Pipelines, plan: SetOperation, needed: Needed, consume: Consume) -> None:
    scalars = out.scalars

    def write_union() -> None:
        for branch in plan.branches:
            out.source.line(f"yield from {out.stream_values(branch.plan, branch.values)}")

    def keyed(branch: Branch) -> str:
        return out.stream(
            branch.plan,
            free_in(branch.values),
            lambda: pack(
                [pack(scalars.key(v).text for v in branch.values), scalars.row(branch.values)]
            ),
        )

    if plan.operator == "union":
        out.loop(pack_columns(plan.columns), out.source.helper(plan.free, write_union), consume)
    else:
        flags = str(plan.operator == "intersect"), str(plan.all)
        rows = out.call(combine_sets, "host", *flags, *map(keyed, plan.branches))
        out.loop(f"_, {pack_columns(plan.columns)}", rows, consume)


def with_common_table(out: Pipelines, plan: With, needed: Needed, consume: Consume) -> None:
    slot, definition = out.source.bind(object()), plan.definition
    rows = out.call(materialize, "host", out.stream_values(definition.plan, definition.values))
    out.common_tables[plan.identity] = out.once(rows, slot)
    if definition.plan.free:
        out.source.line(f"{out.source.hoist('{}')}.pop({slot}, None)")
    out.produce(plan.source, needed, consume)


def common_scan(out: Pipelines, plan: CommonScan, needed: Needed, consume: Consume) -> None:
    out.source.line("host.control.check()")
    out.loop(pack_columns(plan.columns), out.common_tables[plan.identity], consume)
