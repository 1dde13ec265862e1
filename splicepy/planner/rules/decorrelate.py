"""Turn subqueries into joins, so that cost can choose between hashing and index lookups.

    WHERE EXISTS (SELECT FROM b WHERE b.k = a.k)       a SEMI JOIN b ON b.k = a.k
    WHERE a.x IN (SELECT y FROM b)                     a SEMI JOIN b ON a.x = b.y
    (SELECT max(y) FROM b WHERE b.k = a.k)             a LEFT JOIN (b GROUP BY k) ON b.k = a.k

NOT IN stays a subquery, since a NULL on either side makes it no anti join. So does whatever
else does not fit; the engine then runs it for each row, or once if it reads no outer column.
"""

from __future__ import annotations

from msgspec.structs import replace

from splicepy.planner.expressions import (
    Coalesce,
    Const,
    Expr,
    Not,
    Subquery,
    Var,
    call,
    can_fail,
    conjuncts,
    constant,
    equated,
    free_in,
    substitute,
)
from splicepy.planner.plans import (
    Aggregate,
    AggregateCall,
    Distinct,
    Expand,
    Filter,
    Join,
    Limit,
    Plan,
    Project,
    Sort,
    filtered,
)
from splicepy.values.lookup import resolve_aggregate, resolve_operator
from splicepy.values.types import BIGINT


def decorrelate(plan: Plan) -> Plan:
    plan = plan.map_inputs(decorrelate).map_subplans(decorrelate)
    if not isinstance(plan, Filter | Project) or not any(plan.subqueries()):
        return plan
    source = plan.source

    def join_scalars(node: Expr) -> Expr:
        nonlocal source
        if isinstance(node, Subquery):
            source, node = _grouped_join(source, node) or (source, node)
            return node
        return node.map(join_scalars) if node.has_subquery else node

    if isinstance(plan, Project):
        if _is_sorted(source):
            return plan  # A join need not keep the order.
        values = tuple(map(join_scalars, plan.values))
        return Project(source, plan.columns, values)
    # Other conditions go first: they may guard the subqueries against errors.
    later = [part for part in plan.conditions if part.runs_subquery or _semi_join(source, part)]
    source = filtered(source, [part for part in plan.conditions if part not in later])
    remaining = []
    for condition in later:
        if join := _semi_join(source, condition):
            source = join
        else:
            remaining.append(join_scalars(condition))
    return filtered(source, remaining)


def _is_sorted(plan: Plan) -> bool:
    while isinstance(plan, Project | Filter | Limit | Distinct | Expand):
        plan = plan.source
    return isinstance(plan, Sort)


def _semi_join(source: Plan, condition: Expr) -> Join | None:
    negated = isinstance(condition, Not)
    subquery = condition.operands[0] if negated else condition
    if not isinstance(subquery, Subquery) or subquery.kind == "scalar" or subquery.is_volatile:
        return None
    if negated and subquery.kind == "any":
        return None
    outer, inner = source.output_set, _without_order(subquery.plan, subquery.kind == "exists")
    inner, conditions = _pull_conditions(inner, outer)
    conditions += [part for test in subquery.operands for part in conjuncts(test)]
    if not inner.free.isdisjoint(outer) or free_in(conditions).isdisjoint(outer):
        return None
    return Join("anti" if negated else "semi", source, inner, tuple(conditions))


def _without_order(plan: Plan, existence_only: bool) -> Plan:
    """Drop the top nodes that cannot change which values the plan gives."""
    match plan:
        case Sort() | Distinct(presorted=False):
            return _without_order(plan.source, existence_only)
        case Limit(take=Const(value=int(take)), skip=None) if existence_only and take > 0:
            return _without_order(plan.source, existence_only)
    return plan


def _pull_conditions(plan: Plan, outer: frozenset[Var]) -> tuple[Plan, list[Expr]]:
    """The plan without the conditions that read `outer`, and those conditions."""

    def split(conditions: tuple[Expr, ...]) -> tuple[list[Expr], list[Expr]]:
        local = [part for part in conditions if part.free.isdisjoint(outer)]
        return local, [part for part in conditions if not part.free.isdisjoint(outer)]

    match plan:
        case Filter():
            source, pulled = _pull_conditions(plan.source, outer)
            local, correlated = split(plan.conditions)
            # A condition that can fail must not meet rows that the pulled ones kept from it.
            return filtered(source, [part for part in local if not can_fail(part)]), (
                pulled + [part for part in plan.conditions if part in correlated or can_fail(part)]
            )
        case Project() if not any(map(can_fail, plan.values)):
            source, pulled = _pull_conditions(plan.source, outer)
            return replace(plan, source=source), pulled
        case Join(kind="inner"):
            left, from_left = _pull_conditions(plan.left, outer)
            right, from_right = _pull_conditions(plan.right, outer)
            local, correlated = split(plan.conditions)
            return Join("inner", left, right, tuple(local)), from_left + from_right + correlated
        case Join(kind="left" | "semi" | "anti"):
            left, pulled = _pull_conditions(plan.left, outer)
            return replace(plan, left=left), pulled
    return plan, []


def _as_count(plan: Plan) -> tuple[Plan, Expr]:
    """EXISTS as count(*) > 0."""
    count, rows = Var("count", type=BIGINT), _without_order(plan, existence_only=True)
    counted = Aggregate(rows, (), (count,), (AggregateCall(resolve_aggregate("count", ()), ()),))
    return counted, call(resolve_operator(">", (BIGINT, BIGINT)), count, constant(0, BIGINT))


def _grouped_join(source: Plan, subquery: Subquery) -> tuple[Plan, Expr] | None:
    """Compute a correlated aggregate for all keys at once; give the join and the value."""
    outer = source.output_set
    if subquery.kind == "any" or subquery.is_volatile or subquery.free.isdisjoint(outer):
        return None
    if subquery.kind == "exists":
        plan, value = _as_count(subquery.plan)
    else:
        plan, value = subquery.plan, subquery.operands[0]
    while isinstance(plan, Project) and not any(part.has_subquery for part in plan.values):
        value = substitute(value, plan.definitions)
        plan = plan.source
    # Groups that no outer row asks for are computed too, so computing one must be harmless.
    if not isinstance(plan, Aggregate) or plan.keys or any(map(can_fail, plan.expressions)):
        return None
    if any(aggregate.direct for aggregate in plan.calls):
        return None
    inner, conditions = _pull_conditions(plan.source, outer)
    pairs = [equated(condition, inner.output_set) for condition in conditions]
    keys = [pair[0] for pair in pairs if pair and isinstance(pair[0], Var)]
    if not keys or len(keys) < len(conditions) or any(map(can_fail, conditions)):
        return None
    grouped = replace(plan, source=inner, keys=tuple(dict.fromkeys(keys)))
    if not grouped.free.isdisjoint(outer):
        return None
    # An outer row with no group gets what the aggregate gives for no rows: count gives 0.
    of_no_rows: dict[Var, Expr] = {}
    for column, aggregate in zip(plan.columns, plan.calls, strict=True):
        function = aggregate.function
        empty = function.initial
        if empty is not None and function.finish:
            empty = function.finish(empty)
        if empty is not None:
            fallback = constant(empty, column.type)
            of_no_rows[column] = Coalesce(type=column.type, operands=(column, fallback))
    return Join("left", source, grouped, tuple(conditions)), substitute(value, of_no_rows)
