"""Stop reading and computing columns that nothing above needs."""

from __future__ import annotations

from msgspec.structs import replace

from splicepy.planner.expressions import Subquery, Var, free_in
from splicepy.planner.plans import (
    Aggregate,
    Branch,
    Join,
    Plan,
    Project,
    Scan,
    SetOperation,
    Window,
    projected,
)


def prune_columns(plan: Plan, needed: frozenset[Var] = frozenset()) -> Plan:
    match plan:
        case Scan():
            kept = {c: v for c, v in zip(plan.column_ids, plan.columns, strict=True) if v in needed}
            return replace(plan, columns=tuple(kept.values()), column_ids=tuple(kept))
        case Project():
            values = {c: v for c, v in plan.definitions.items() if c in needed or v.is_volatile}
            if not values:
                return prune_columns(plan.source, needed)
            plan = projected(plan.source, values)
        case Aggregate():
            calls = {c: f for c, f in zip(plan.columns, plan.calls, strict=True) if c in needed}
            needed = needed.union(*[free_in(call.direct) for call in calls.values()])
            carried = tuple(var for var in plan.carried if var in needed)
            plan = replace(plan, columns=tuple(calls), calls=tuple(calls.values()), carried=carried)
            needed = frozenset()
        case Window():
            over = {c: f for c, f in zip(plan.columns, plan.calls, strict=True) if c in needed}
            if not over:
                return prune_columns(plan.source, needed)
            plan = replace(plan, columns=tuple(over), calls=tuple(over.values()))
        case SetOperation(operator="union"):
            places = [place for place, column in enumerate(plan.columns) if column in needed]
            branches = (Branch(b.plan, tuple(b.values[i] for i in places)) for b in plan.branches)
            columns = tuple(plan.columns[place] for place in places)
            plan = replace(plan, columns=columns, branches=tuple(branches))
    plan = plan.map_subqueries(_prune_subquery)
    needed |= free_in(plan.expressions)
    if isinstance(plan, Join):
        right = prune_columns(plan.right, needed)
        return replace(plan, left=prune_columns(plan.left, needed | right.free), right=right)
    return plan.map_inputs(lambda child: prune_columns(child, needed))


def _prune_subquery(subquery: Subquery) -> Subquery:
    return replace(subquery, plan=prune_columns(subquery.plan, free_in(subquery.operands)))
