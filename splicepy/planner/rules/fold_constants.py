"""Fold every expression, and cut off the input of a filter that no row can pass."""

from __future__ import annotations

from splicepy.planner.expressions import Const, all_of, conjuncts
from splicepy.planner.folding import fold
from splicepy.planner.plans import Filter, Join, Plan, Values, filtered


def fold_constants(plan: Plan) -> Plan:
    plan = plan.map_inputs(fold_constants)
    if isinstance(plan, Filter):
        conditions = conjuncts(fold(all_of(plan.conditions)))
        if any(isinstance(condition, Const) for condition in conditions):
            return Values(plan.outputs, ())
        plan = filtered(plan.source, conditions)
        if not conditions:
            return plan
    elif isinstance(plan, Join):
        plan = Join(plan.kind, plan.left, plan.right, conjuncts(fold(all_of(plan.conditions))))
    else:
        plan = plan.map_expressions(fold)
    return plan.map_subplans(fold_constants)
