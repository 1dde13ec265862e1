"""Remove duplicates below an aggregation whose calls are all DISTINCT on one argument.

A Distinct can spill to disk, while the set of values inside one group cannot.
"""

from __future__ import annotations

from msgspec.structs import replace

from splicepy.planner.expressions import Var
from splicepy.planner.plans import Aggregate, Distinct, Plan, SortKey


def split_distinct_aggregates(plan: Plan) -> Plan:
    plan = plan.map_inputs(split_distinct_aggregates).map_subplans(split_distinct_aggregates)
    if not isinstance(plan, Aggregate) or not plan.calls:
        return plan
    arguments = plan.calls[0].arguments
    alike = all(c.distinct and not c.filter and c.arguments == arguments for c in plan.calls)
    if not alike or len(arguments) != 1 or not isinstance(arguments[0], Var):
        return plan
    # Those that collect their values, as array_agg does, show the order that DISTINCT implies.
    implied = (SortKey(arguments[0]),)
    calls = tuple(
        replace(call, distinct=False, order=call.order or (() if call.function.strict else implied))
        for call in plan.calls
    )
    return replace(plan, source=Distinct(plan.source, plan.keys + arguments), calls=calls)
