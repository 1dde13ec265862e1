"""Code for the operators that rows come from."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import zip_longest

from splicepy.errors import SqlState
from splicepy.executor.codegen.pipelines import Consume, Needed, Pipelines
from splicepy.executor.codegen.source import column, pack, pack_columns
from splicepy.executor.runtime.grouping import combine_sets
from splicepy.executor.runtime.reading import TableReader
from splicepy.executor.runtime.recursion import recurse
from splicepy.executor.runtime.spool import Spool, materialize
from splicepy.executor.runtime.subqueries import function_rows
from splicepy.executor.runtime.system_rows import indexed
from splicepy.planner.explain import Actuals
from splicepy.planner.expressions import Const, Expr, Var, all_of, free_in
from splicepy.planner.physical.external import ExternalScan
from splicepy.planner.physical.operators import Elements, KeyBound, TableAccess
from splicepy.planner.plans import (
    Branch,
    CommonScan,
    Expand,
    FunctionScan,
    RecursiveUnion,
    SetOperation,
    Supplied,
    SystemScan,
    TableCall,
    Values,
    With,
)


def table_access(out: Pipelines, plan: TableAccess, needed: Needed, consume: Consume) -> None:
    if not plan.table.populated:
        raise SqlState.OBJECT_NOT_IN_PREREQUISITE_STATE.error(
            f'materialized view "{plan.table.name}" has not been populated',
            hint="Use the REFRESH MATERIALIZED VIEW command.",
        )
    scalars = out.scalars
    reader = TableReader(plan.table, plan.column_ids, plan.index, plan.reverse)
    view = out.source.hoist("run.view")
    if plan.as_of is not None:
        view = out.source.hoist(f"run.view_for({out.source.bind(plan.as_of)})")
    if (key := plan.only_key) is not None:
        rows = out.call(reader.one, view, scalars.row(key))
    elif plan.is_point:
        rows = out.call(reader.points, view, _key_values(out, plan))
    else:
        rows = out.call(reader.ranges, view, *range_arguments(out, plan))
    if plan.guards:
        rows = f"({rows} if {scalars.test(all_of(plan.guards))} else ())"
    loop_over_table(out, plan, rows, consume)


def external_scan(out: Pipelines, plan: ExternalScan, needed: Needed, consume: Consume) -> None:
    notes = None if out.actuals is None else out.actuals.setdefault(plan, Actuals()).notes
    reader = out.once(f"host.external.open(run, {out.source.bind(plan)}, {out.source.bind(notes)})")
    operands = pack(out.scalars.row(each.operands) for each in plan.pushed)
    loop_over_table(out, plan, f"{reader}.rows({operands})", consume)


def range_arguments(out: Pipelines, plan: TableAccess) -> tuple[str, str, str]:
    def bound(side: KeyBound | None) -> str:
        return "None" if side is None else f"({out.scalars.text(side.value)}, {side.inclusive})"

    return _key_values(out, plan), bound(plan.lower), bound(plan.upper)


def _key_values(out: Pipelines, plan: TableAccess) -> str:
    def options(values: tuple[Expr, ...]) -> str:
        if values and isinstance(values[0], Elements):
            return f"({out.scalars.text(values[0].operands[0])} or (None,))"
        return out.scalars.row(values)

    return pack(map(options, plan.equal))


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


def supplied(out: Pipelines, plan: Supplied, needed: Needed, consume: Consume) -> None:
    out.loop(pack_columns(plan.columns), out.source.bind(plan.rows), consume)


def function_scan(out: Pipelines, plan: FunctionScan, needed: Needed, consume: Consume) -> None:
    _loop_over_calls(out, plan.calls, plan.columns, plan.ordinality, consume)


def expand(out: Pipelines, plan: Expand, needed: Needed, consume: Consume) -> None:
    def each() -> None:
        _loop_over_calls(out, plan.calls, plan.columns, False, consume)

    needed |= free_in(plan.expressions)
    out.produce_for_loop(plan.source, needed, each)


def _loop_over_calls(
    out: Pipelines,
    calls: Sequence[TableCall],
    columns: Sequence[Var],
    ordinality: bool,
    consume: Consume,
) -> None:
    source, remaining = out.source, map(column, columns)
    targets, unpacking = [], []
    for call in calls:
        targets.append(next(remaining) if call.width is None else source.fresh("t"))
        if call.width is not None:
            fields = pack([next(remaining) for _ in range(call.width)])
            unpacking.append(f"{fields} = {targets[-1]} or {pack(['None'] * call.width)}")
    streams = [_values_of_call(out, call) for call in calls]
    target, rows = targets[0], streams[0]
    if len(calls) > 1:
        target, rows = pack(targets), out.call(zip_longest, *streams)
    if ordinality:
        target, rows = f"{next(remaining)}, {target}", f"enumerate({rows}, 1)"
    with source.block(f"for {target} in {rows}"):
        for line in unpacking:
            source.line(line)
        consume()


def _values_of_call(out: Pipelines, call: TableCall) -> str:
    function, arguments = call.function, out.source.fresh("t")
    out.source.line(f"{arguments} = {out.scalars.row(call.arguments)}")
    if function is None:
        return arguments
    leading = ["host"] if function.needs_environment else []
    rows = out.call(function_rows, "host", out.call(function.call, *leading, f"*{arguments}"))
    return f"(() if None in {arguments} else {rows})" if function.strict else rows


def system_scan(out: Pipelines, plan: SystemScan, needed: Needed, consume: Consume) -> None:
    rows = out.once(out.call(indexed, f"host.system_rows({out.source.bind(plan.view)})"))
    if plan.keys:
        rows += f".matching({out.source.bind(plan.places)}, {out.scalars.join_key(plan.keys)})"
    out.loop(pack_columns(plan.columns), rows, consume)


def set_operation(out: Pipelines, plan: SetOperation, needed: Needed, consume: Consume) -> None:
    def write_union() -> None:
        for branch in plan.branches:
            out.source.line(f"yield from {out.stream_values(branch.plan, branch.values)}")

    if plan.operator == "union":
        out.loop(pack_columns(plan.columns), out.source.helper(plan.free, write_union), consume)
    else:
        flags = str(plan.operator == "intersect"), str(plan.all)
        rows = out.call(combine_sets, "host", *flags, *(_keyed_rows(out, b) for b in plan.branches))
        out.loop(f"_, {pack_columns(plan.columns)}", rows, consume)


def _keyed_rows(out: Pipelines, branch: Branch) -> str:
    scalars, values = out.scalars, branch.values
    return out.stream(
        branch.plan,
        free_in(values),
        lambda: pack([pack(scalars.key(value).text for value in values), scalars.row(values)]),
    )


def with_common_table(out: Pipelines, plan: With, needed: Needed, consume: Consume) -> None:
    slot, definition = out.source.bind(object()), plan.definition
    # A recursion may be endless, so it and its readers run only as far as they are read.
    is_lazy = any(isinstance(n, RecursiveUnion | CommonScan) for n in definition.plan.walk())
    hold = Spool if is_lazy and not plan.changes else materialize
    rows = out.call(hold, "host", out.stream_values(definition.plan, definition.values))
    out.common_tables[plan.identity] = out.once(rows, slot)
    if definition.plan.free:
        out.source.line(f"{out.source.hoist('{}')}.pop({slot}, None)")
    out.produce(plan.source, needed, consume)
    if plan.changes:
        out.source.line(out.common_tables[plan.identity])


def recursive_union(out: Pipelines, plan: RecursiveUnion, needed: Needed, consume: Consume) -> None:
    def rows(branch: Branch) -> str:
        if plan.distinct:
            return _keyed_rows(out, branch)
        return out.stream_values(branch.plan, branch.values)

    previous = out.common_tables[plan.identity] = column(plan.identity)
    terms = rows(plan.initial), f"lambda {previous}: {rows(plan.step)}"
    rounds = out.call(recurse, "host", *terms, str(plan.distinct))
    out.loop(pack_columns(plan.columns), rounds, consume)


def common_scan(out: Pipelines, plan: CommonScan, needed: Needed, consume: Consume) -> None:
    out.source.line("host.control.check()")
    out.loop(pack_columns(plan.columns), out.common_tables[plan.identity], consume)
