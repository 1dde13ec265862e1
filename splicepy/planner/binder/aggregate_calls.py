"""Binding calls of aggregates and window functions, and GROUPING."""

from __future__ import annotations

from splicepy.errors import SqlState, unsupported
from splicepy.planner.binder.arguments import Bind, bind_arguments
from splicepy.planner.binder.coercion import as_condition, pass_to, settle
from splicepy.planner.binder.scope import Scope
from splicepy.planner.expressions import Expr, Var, free_in
from splicepy.planner.plans import AggregateCall, SortKey
from splicepy.sql.syntax import queries as syntax
from splicepy.values.lookup import resolve_aggregate

_AGGREGATING_CLAUSES = frozenset({"SELECT", "HAVING"})


def bind_window(node: syntax.FunctionCall, scope: Scope, bind: Bind) -> Expr:
    raise unsupported("a window function")


def bind_grouping(node: syntax.Grouping, scope: Scope, bind: Bind) -> Expr:
    raise unsupported("GROUPING")


def bind_aggregate(node: syntax.FunctionCall, scope: Scope, bind: Bind) -> Var:
    binding = scope.binding
    arguments = bind_arguments(node, scope, bind)
    if not arguments and not node.star and node.name == "count":
        message = "count(*) must be used to call a parameterless aggregate function"
        raise SqlState.WRONG_OBJECT_TYPE.error(message)
    function = resolve_aggregate(node.name, tuple(argument.type.base for argument in arguments))
    order = tuple(
        SortKey(settle(binding, bind(item.expression, scope)), item.descending, item.nulls_first)
        for item in node.order_by
    )
    if node.distinct and any(key.value not in arguments for key in order):
        raise SqlState.INVALID_COLUMN_REFERENCE.error(
            "in an aggregate with DISTINCT, ORDER BY expressions must appear in argument list"
        )
    condition = as_condition(binding, bind(node.filter, scope), "FILTER") if node.filter else None
    passed = pass_to(binding, arguments, function.arguments)
    aggregate = AggregateCall(function, passed, node.distinct, condition, order)

    # An aggregate belongs to the innermost query whose columns it reads.
    read = free_in(aggregate.expressions)
    owner = next((s for s in scope.outward() if not read.isdisjoint(s.variables())), scope)
    if not read.isdisjoint(owner.aggregates):
        raise SqlState.GROUPING_ERROR.error("aggregate function calls cannot be nested")
    if owner.clause not in _AGGREGATING_CLAUSES:
        message = f"aggregate functions are not allowed in {owner.clause}"
        raise SqlState.GROUPING_ERROR.error(message)
    if not any(part.is_volatile for part in aggregate.expressions):
        for var, known in owner.aggregates.items():
            if known == aggregate:
                return var
    var = Var(node.name, type=function.result)
    owner.aggregates[var] = aggregate
    return var
