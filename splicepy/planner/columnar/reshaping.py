"""Rewrites of a logical plan that let DuckDB take more of it, or do less for it."""

from __future__ import annotations

from collections.abc import Callable

from msgspec.structs import replace

from splicepy.planner import plans as p
from splicepy.planner.expressions import (
    Expr,
    Or,
    Subquery,
    Var,
    all_of,
    any_of,
    call,
    can_fail,
    conjuncts,
    free_in,
    in_order,
)
from splicepy.planner.plans import Plan
from splicepy.planner.rules.push_filters import push, push_filters
from splicepy.planner.user_routines import calls_in_expression
from splicepy.storage.forms import Form, form_of
from splicepy.values.casts import find_cast
from splicepy.values.lookup import resolve_aggregate, resolve_operator
from splicepy.values.routines import Coercion
from splicepy.values.types import BIGINT, DOUBLE, NUMERIC, SqlType

_MERGED_BY = {
    "count": "sum",
    **{name: name for name in ("sum", "min", "max", "bool_and", "bool_or")},
}
_LOOKING_AS_THEY_COMPARE = frozenset(Form) - {Form.FLOAT, Form.TAGGED, Form.PACKED}


def reshape(plan: Plan, may_move: bool) -> Plan:
    split = _split_averages(plan)
    if not may_move:
        return split
    return _narrow_sides(split if split is plan else push_filters(split))


def _narrow_sides(plan: Plan) -> Plan:
    """A join on (a AND x) OR (b AND y) needs only the rows of one side that have a OR b."""
    plan = plan.map_inputs(_narrow_sides)
    if not isinstance(plan, p.Join) or plan.kind != "inner" or plan.is_lateral:
        return plan
    choices = [each for each in plan.conditions if isinstance(each, Or) and not can_fail(each)]

    def narrowed(side: Plan) -> Plan:
        implied = []
        for choice in choices:
            branches = [
                [part for part in conjuncts(branch) if part.free and part.free <= side.output_set]
                for branch in choice.operands
            ]
            if all(branches) and not choice.is_volatile:
                implied.append(any_of(list(map(all_of, branches))))
        return push(side, implied) if implied else side

    return plan.map_inputs(narrowed)


def _split_averages(plan: Plan) -> Plan:
    """An exact average is a sum, divided by a count in the row engine, as late as can be."""

    def in_subquery(node: Subquery) -> Expr:
        split = _split_averages(node.plan)
        return node if split is node.plan else replace(node, plan=split)

    plan = plan.map_inputs(_split_averages).map_subqueries(in_subquery)
    if not isinstance(plan, p.Aggregate):
        return plan
    calls: dict[Var, p.AggregateCall] = {}
    averages: dict[Var, Expr] = {}
    for column, each in zip(plan.columns, plan.calls, strict=True):
        is_exact = each.function.name == "avg" and each.function.result == NUMERIC
        if not is_exact or any(part.is_volatile for part in each.expressions):
            calls[column] = each
            continue
        parts = []
        for name in ("sum", "count"):
            function = resolve_aggregate(name, each.function.arguments)
            calls[part := Var(name, type=function.result)] = replace(each, function=function)
            parts.append(_cast(part, NUMERIC))
        averages[column] = call(resolve_operator("/", (NUMERIC, NUMERIC)), *parts)
    if not averages:
        return plan
    return p.projected(replace(plan, columns=tuple(calls), calls=tuple(calls.values())), averages)


def _cast(value: Expr, type: SqlType) -> Expr:
    cast = find_cast(value.type, type, Coercion.ASSIGNMENT)
    return call(cast, value) if cast else value


def group_twice(plan: p.Aggregate, may_stay: Callable[[Expr], bool]) -> Plan | None:
    """Group by the columns that a key is made of, and only then compute it and group again.

    So `to_char(day, 'YYYY-MM')` is called once for each day. None if no key needs this.
    """
    project = plan.source
    if not isinstance(project, p.Project) or plan.carried or plan.seeds or plan.is_volatile:
        return None
    if isinstance(project.source, p.Aggregate):  # As it is after this rewrite.
        return None
    late = {var: value for var, value in project.definitions.items() if not may_stay(value)}
    read = free_in(late.values())
    if not read or not late.keys() <= set(plan.keys) or not read <= project.source.output_set:
        return None
    if any(form_of(var.type) not in _LOOKING_AS_THEY_COMPARE for var in read):
        return None
    states, merging, results = [], [], {}
    for column, each in zip(plan.columns, plan.calls, strict=True):
        name = each.function.name
        if (
            name not in _MERGED_BY
            or each.distinct
            or not free_in(each.expressions).isdisjoint(late)
        ):
            return None
        if name == "sum" and column.type.base not in (BIGINT, NUMERIC, DOUBLE):
            return None
        states.append(state := Var(column.name, type=column.type))
        function = resolve_aggregate(_MERGED_BY[name], (state.type.base,))
        merged = Var(column.name, type=function.result)
        merging.append((merged, p.AggregateCall(function, (state,))))
        results[column] = _cast(merged, column.type)
    early = {var: value for var, value in project.definitions.items() if var not in late}
    keys = in_order(read.union(plan.keys).difference(late))
    first = p.Aggregate(p.projected(project.source, early), keys, tuple(states), plan.calls)
    columns, calls = tuple(var for var, _ in merging), tuple(each for _, each in merging)
    return p.projected(p.Aggregate(p.projected(first, late), plan.keys, columns, calls), results)


def detach_subqueries(plan: Plan) -> tuple[Plan, dict[Var, Expr]]:
    """Put an outer column in the place of each subquery that has one value for all rows."""
    inner = {node.identity for node in plan.walk() if isinstance(node, p.With)}
    values: dict[Var, Expr] = {}

    def in_plan(node: Plan) -> Plan:
        return node.map_inputs(in_plan).map_expressions(in_expression)

    def in_expression(node: Expr) -> Expr:
        if not node.has_subquery:
            return node
        if not isinstance(node, Subquery):
            return node.map(in_expression)
        scans = (each for each in node.plan.walk() if isinstance(each, p.CommonScan))
        is_bound = node.free or node.is_volatile or any(each.identity in inner for each in scans)
        if is_bound or _calls_routines(node):
            return replace(node.map(in_expression), plan=in_plan(node.plan))
        values[var := Var(f"(Value {len(values) + 1})", type=node.type)] = node
        return var

    return in_plan(plan), values


def _calls_routines(node: Subquery) -> bool:
    inside = (part for each in node.plan.walk() for part in each.expressions)
    return any(any(calls_in_expression(part)) for part in (node, *inside))


def lift_conditions(plan: Plan, may_stay: Callable[[Expr], bool]) -> tuple[Plan, list[Expr]]:
    """The plan without some conditions, and those, which can be tested on its rows instead.

    A condition that can fail goes with any that was tested before it, as that may be its guard.
    """
    lifted: list[Expr] = []

    def kept(conditions: tuple[Expr, ...]) -> tuple[Expr, ...]:
        staying: list[Expr] = []
        for each in conditions:
            must_go = not may_stay(each) or (
                can_fail(each) and any(not each.free.isdisjoint(other.free) for other in lifted)
            )
            (lifted if must_go else staying).append(each)
        return tuple(staying)

    def visit(node: Plan) -> Plan:
        match node:
            case p.Filter():
                source = visit(node.source)
                return p.filtered(source, kept(node.conditions))
            case p.Join(kind="inner") if not node.is_lateral:
                left, right = visit(node.left), visit(node.right)
                return p.Join("inner", left, right, kept(node.conditions))
            case p.Join(kind="left" | "semi" | "anti") if not any(map(can_fail, node.conditions)):
                return replace(node, left=visit(node.left))
        return node

    return visit(plan), lifted
