"""Rewrites that let DuckDB take more of a logical plan, by moving out what it cannot do."""

from __future__ import annotations

from collections.abc import Callable

from msgspec.structs import replace

from splicepy.planner import plans as p
from splicepy.planner.expressions import Expr, Subquery, Var, call, can_fail
from splicepy.planner.plans import Plan
from splicepy.planner.rules.push_filters import push_filters
from splicepy.planner.user_routines import calls_in_expression
from splicepy.values.casts import find_cast
from splicepy.values.lookup import resolve_aggregate, resolve_operator
from splicepy.values.routines import Coercion
from splicepy.values.types import NUMERIC


def split_averages(plan: Plan, may_move: bool) -> Plan:
    """An exact average is a sum, divided by a count in the row engine, as late as can be."""
    split = _split_averages(plan)
    return push_filters(split) if may_move and split is not plan else split


def _split_averages(plan: Plan) -> Plan:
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
            cast = find_cast(part.type, NUMERIC, Coercion.IMPLICIT)
            parts.append(call(cast, part) if cast else part)
        averages[column] = call(resolve_operator("/", (NUMERIC, NUMERIC)), *parts)
    if not averages:
        return plan
    return p.projected(replace(plan, columns=tuple(calls), calls=tuple(calls.values())), averages)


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
