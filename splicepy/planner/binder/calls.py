"""Binding function calls and aggregate calls."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeAlias

from splicepy.catalog.objects import WHOLE_OBJECT
from splicepy.errors import SqlState, unsupported
from splicepy.planner.binder.coercion import apply, as_condition, pass_to, settle, unify
from splicepy.planner.binder.context import Binding
from splicepy.planner.binder.operators import computed_once, find_operator, located
from splicepy.planner.binder.scope import Scope
from splicepy.planner.expressions import Case, Coalesce, Const, Expr, Var, call, constant, free_in
from splicepy.planner.plans import AggregateCall, FunctionScan, SortKey
from splicepy.planner.special_functions import special_function
from splicepy.sql.syntax import queries as syntax
from splicepy.values.lookup import (
    is_aggregate,
    is_table_function,
    resolve_aggregate,
    resolve_function,
    resolve_table_function,
)
from splicepy.values.types import BIGINT, UNKNOWN

Bind: TypeAlias = Callable[[syntax.Expression, Scope], Expr]

_AGGREGATING_CLAUSES = frozenset({"SELECT", "HAVING"})
_SEQUENCE_FUNCTIONS = frozenset({"nextval", "currval", "setval"})


def _check_schema(node: syntax.FunctionCall, binding: Binding) -> None:
    if node.schema not in (None, "pg_catalog"):
        binding.catalog.schema(node.schema or "", node.position)
        message = f"function {node.schema}.{node.name} does not exist"
        raise SqlState.UNDEFINED_FUNCTION.error(message, position=node.position)


def bind_call(node: syntax.FunctionCall, scope: Scope, bind: Bind) -> Expr:
    binding, name = scope.binding, node.name
    _check_schema(node, binding)
    if is_aggregate(name):
        return _aggregate(node, scope, bind)
    if is_table_function(name):
        if scope.clause != "SELECT":
            raise unsupported(f"calling the set-returning function {name} in {scope.clause}")
        expansion = bind_table_function(node, scope, bind, name)
        if scope.expansion is not None:
            raise unsupported("more than one set-returning function in a select list")
        scope.expansion = expansion
        return expansion.columns[0]
    if name in _SEQUENCE_FUNCTIONS and node.arguments:
        arguments = [_sequence(node.arguments[0], scope, bind)]
        arguments += [bind(argument, scope) for argument in node.arguments[1:]]
    else:
        arguments = [bind(argument, scope) for argument in node.arguments]
    result = _plain_call(binding, name, arguments)
    _refuse_aggregate_syntax(node)
    return result


def bind_table_function(
    node: syntax.FunctionCall, scope: Scope, bind: Bind, name: str
) -> FunctionScan:
    _check_schema(node, scope.binding)
    _refuse_aggregate_syntax(node)
    arguments = [bind(argument, scope) for argument in node.arguments]
    with located(node.position):
        function = resolve_table_function(node.name, tuple(a.type.base for a in arguments))
    passed = pass_to(scope.binding, arguments, function.arguments)
    return FunctionScan((Var(name, type=function.result),), function, passed)


def _refuse_aggregate_syntax(node: syntax.FunctionCall) -> None:
    if node.star or node.distinct or node.order_by or node.filter:
        message = f"aggregate syntax specified, but {node.name} is not an aggregate function"
        raise SqlState.WRONG_OBJECT_TYPE.error(message, position=node.position)


def _plain_call(binding: Binding, name: str, arguments: list[Expr]) -> Expr:
    if name in ("coalesce", "greatest", "least") and arguments:
        result_type, values = unify(binding, arguments, name.upper())
        if name == "coalesce":
            return Coalesce(type=result_type, operands=tuple(values))
        return call(special_function(name, (result_type.base,) * len(values)), *values)
    if name == "nullif" and len(arguments) == 2:
        equals = find_operator("=", arguments)
        first, second = pass_to(binding, arguments, equals.arguments)
        null = constant(None, first.type)
        return computed_once(
            binding,
            first,
            lambda value: Case(
                type=first.type, operands=(call(equals, value, second), null, value)
            ),
        )
    function = resolve_function(name, tuple(argument.type.base for argument in arguments))
    return apply(binding, function, arguments)


def _sequence(node: syntax.Expression, scope: Scope, bind: Bind) -> Expr:
    """A sequence named by a literal is bound now, so a default does not follow search_path."""
    if isinstance(node, syntax.Cast) and node.type.name == "regclass":
        node = node.operand
    value = bind(node, scope)
    if not (isinstance(value, Const) and value.type == UNKNOWN and value.value is not None):
        return settle(scope.binding, value)
    sequence_id = scope.binding.session.sequence_id(value.value)
    scope.binding.uses.add((sequence_id, WHOLE_OBJECT))
    return constant(sequence_id, BIGINT)


def _aggregate(node: syntax.FunctionCall, scope: Scope, bind: Bind) -> Var:
    binding = scope.binding
    arguments = [bind(argument, scope) for argument in node.arguments]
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
