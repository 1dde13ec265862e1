"""Grouping a query, and checking that what is computed afterwards reads only the groups."""

from __future__ import annotations

from collections.abc import Sequence

from splicepy.catalog.objects import PRIMARY_KEY
from splicepy.errors import SqlState
from splicepy.planner.binder.scope import Scope
from splicepy.planner.expressions import Const, Expr, Subquery, Var, in_order
from splicepy.planner.plans import Aggregate, Plan, as_columns


def group(
    source: Plan, keys: Sequence[Expr], values: Sequence[Expr], scope: Scope
) -> tuple[Plan, list[Expr]]:
    """The grouped plan, and `values` restated over its columns."""
    keys = list(dict.fromkeys(keys))
    ungrouped = source.output_set
    source, key_columns = as_columns(source, keys)
    by_expression = dict(zip(keys, key_columns, strict=True))
    carried: set[Var] = set()

    def admit(var: Var) -> None:
        if var not in ungrouped or var in by_expression:
            return
        if not _determined(var, key_columns, scope):
            raise SqlState.GROUPING_ERROR.error(
                f'column "{var.name}" must appear in the GROUP BY clause'
                " or be used in an aggregate function",
                position=scope.binding.positions.get(id(var)),
            )
        carried.add(var)
        scope.binding.uses.add((scope.binding.origins[var][0].table.id, PRIMARY_KEY))

    def restate(value: Expr) -> Expr:
        if value in by_expression and not isinstance(value, Const):
            return by_expression[value]
        if isinstance(value, Var):
            admit(value)
        elif isinstance(value, Subquery):
            for var in in_order(value.plan.free):
                admit(var)
        return value.map(restate)

    restated = [restate(value) for value in values]
    calls = scope.aggregates
    plan = Aggregate(source, key_columns, tuple(calls), tuple(calls.values()), in_order(carried))
    return plan, restated


def _determined(var: Var, keys: Sequence[Var], scope: Scope) -> bool:
    """Whether the keys include the primary key of the column's table."""
    origins = scope.binding.origins
    if var not in origins:
        return False
    scan = origins[var][0]
    grouped = {origins[key][1] for key in keys if key in origins and origins[key][0] is scan}
    return grouped.issuperset(scan.table.key)
