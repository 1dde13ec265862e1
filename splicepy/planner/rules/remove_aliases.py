"""Replace a column that only renames another by that other, so that its index can serve."""

from __future__ import annotations

from splicepy.planner.expressions import Expr, Var, substitute
from splicepy.planner.plans import Plan, Project, projected


def remove_aliases(root: Plan) -> Plan:
    aliases: dict[Var, Expr] = {}

    def visit(plan: Plan) -> Plan:
        # Inputs first: every column is defined below, or to the left of, where it is read.
        plan = plan.map_inputs(visit).map_subplans(visit)
        if aliases:
            plan = plan.map_expressions(lambda value: substitute(value, aliases))
        if not isinstance(plan, Project):
            return plan
        kept: dict[Var, Expr] = {}
        for column, value in plan.definitions.items():
            # A copy of an outer column is no alias: an outer join above may set it to NULL.
            renames = isinstance(value, Var) and value in plan.source.output_set
            (aliases if renames else kept)[column] = value
        return projected(plan.source, kept)

    return visit(root)
