"""Binding calls of aggregates, and GROUPING."""

from __future__ import annotations

from collections.abc import Sequence

from splicepy.errors import SqlState
from splicepy.planner.binder.arguments import Bind, bind_arguments, resolve_call
from splicepy.planner.binder.coercion import as_condition, pass_to, settle, unify
from splicepy.planner.binder.matching import counterpart
from splicepy.planner.binder.ordering import require_equality, sort_keys
from splicepy.planner.binder.scope import Scope
from splicepy.planner.expressions import Expr, Var, free_in
from splicepy.planner.plans import AggregateCall
from splicepy.sql.syntax import queries as syntax
from splicepy.values.lookup import is_aggregate, resolve_aggregate
from splicepy.values.routines import AggregateFunction
from splicepy.values.types import INTEGER

_AGGREGATING_CLAUSES = frozenset({"SELECT", "HAVING"})
_HYPOTHETICAL = frozenset({"rank", "dense_rank", "percent_rank", "cume_dist"})
_MOST_GROUPING_ARGUMENTS = 31


def bind_aggregate(node: syntax.FunctionCall, scope: Scope, bind: Bind) -> Var:
    aggregate = (_ordered_set if node.within_group else _plain)(node, scope, bind)
    read = free_in(aggregate.folded)
    owner = _owner(read, scope, "aggregate functions")
    read |= free_in(aggregate.direct)
    if not read.isdisjoint(owner.aggregates) or not read.isdisjoint(owner.pending.groupings):
        raise SqlState.GROUPING_ERROR.error("aggregate function calls cannot be nested")
    if not read.isdisjoint(scope.pending.windows):
        message = "aggregate function calls cannot contain window function calls"
        raise SqlState.GROUPING_ERROR.error(message)
    if not read.isdisjoint(scope.expansions):
        message = "aggregate function calls cannot contain set-returning function calls"
        raise SqlState.FEATURE_NOT_SUPPORTED.error(message)
    if not any(part.is_volatile for part in aggregate.expressions):
        for var, known in owner.aggregates.items():
            if known == aggregate:
                return var
    var = Var(node.name, type=aggregate.function.result)
    owner.aggregates[var] = aggregate
    return var


def bind_grouping(node: syntax.Grouping, scope: Scope, bind: Bind) -> Expr:
    if len(node.arguments) > _MOST_GROUPING_ARGUMENTS:
        message = f"GROUPING must have fewer than {_MOST_GROUPING_ARGUMENTS + 1} arguments"
        raise SqlState.TOO_MANY_ARGUMENTS.error(message, position=node.position)
    arguments = tuple(bind(argument, scope) for argument in node.arguments)
    groupings = _owner(free_in(arguments), scope, "grouping operations").pending.groupings
    for var, known in groupings.items():
        if known == arguments:
            return var
    var = Var("grouping", type=INTEGER)
    groupings[var] = arguments
    return var


def _owner(read: frozenset[Var], scope: Scope, what: str) -> Scope:
    """An aggregate belongs to the innermost query whose columns it reads."""
    owner = next((s for s in scope.outward() if not read.isdisjoint(s.variables())), scope)
    if owner.clause not in _AGGREGATING_CLAUSES:
        raise SqlState.GROUPING_ERROR.error(f"{what} are not allowed in {owner.clause}")
    return owner


def find_aggregate(node: syntax.FunctionCall, arguments: Sequence[Expr]) -> AggregateFunction:
    name = node.name
    if not arguments and not node.star and name == "count":
        message = "count(*) must be used to call a parameterless aggregate function"
        raise SqlState.WRONG_OBJECT_TYPE.error(message, position=node.position)
    function = resolve_aggregate(name, tuple(argument.type.base for argument in arguments))
    if node.within_group and function.direct is None:
        message = f"{name} is not an ordered-set aggregate, so it cannot have WITHIN GROUP"
        raise SqlState.WRONG_OBJECT_TYPE.error(message, position=node.position)
    if function.direct is not None and not node.within_group:
        message = f"WITHIN GROUP is required for ordered-set aggregate {name}"
        raise SqlState.WRONG_OBJECT_TYPE.error(message, position=node.position)
    return function


def bind_filter(node: syntax.FunctionCall, scope: Scope, bind: Bind) -> Expr | None:
    if node.filter is None:
        return None
    with scope.within("FILTER"):
        return as_condition(scope.binding, bind(node.filter, scope), "FILTER")


def _plain(node: syntax.FunctionCall, scope: Scope, bind: Bind) -> AggregateCall:
    binding = scope.binding
    arguments = bind_arguments(node, scope, bind)
    function = find_aggregate(node, arguments)
    values = [settle(binding, bind(item.expression, scope)) for item in node.order_by]
    passed = pass_to(binding, arguments, function.arguments)
    if node.distinct:
        require_equality(passed)
        if any(counterpart(value, arguments, binding) not in arguments for value in values):
            raise SqlState.INVALID_COLUMN_REFERENCE.error(
                "in an aggregate with DISTINCT, ORDER BY expressions must appear in argument list"
            )
    order = sort_keys(node.order_by, values)
    return AggregateCall(function, passed, node.distinct, bind_filter(node, scope, bind), order)


def _ordered_set(node: syntax.FunctionCall, scope: Scope, bind: Bind) -> AggregateCall:
    binding, written = scope.binding, tuple(item.expression for item in node.order_by)
    if not is_aggregate(node.name):
        whole = syntax.FunctionCall(node.name, node.arguments + written, node.schema)
        resolve_call(whole, scope, bind)
        message = f"WITHIN GROUP specified, but {node.name} is not an aggregate function"
        raise SqlState.WRONG_OBJECT_TYPE.error(message, position=node.position)
    direct = bind_arguments(node, scope, bind)
    folded = [bind(each, scope) for each in written]
    count, is_paired = len(direct), len(direct) == len(folded)
    if node.name in _HYPOTHETICAL and is_paired:
        for place, pair in enumerate(zip(folded, direct, strict=True)):
            folded[place], direct[place] = unify(binding, pair, "WITHIN GROUP")[1]
    function = find_aggregate(node, direct + folded)
    if function.direct != count or (function.hypothetical and not is_paired):
        raise SqlState.UNDEFINED_FUNCTION.error(
            f"function {node.name} with {count} direct arguments"
            f" and {len(folded)} ordering columns does not exist",
            position=node.position,
        )
    passed = pass_to(binding, direct + folded, function.arguments)
    order, condition = sort_keys(node.order_by, passed[count:]), bind_filter(node, scope, bind)
    return AggregateCall(function, passed[count:], False, condition, order, passed[:count])
