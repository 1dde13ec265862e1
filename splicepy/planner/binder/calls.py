"""Binding calls: each goes to the binder of its kind, and plain functions are bound here."""

from __future__ import annotations

from splicepy.planner.binder.aggregate_calls import bind_aggregate, bind_window
from splicepy.planner.binder.arguments import Bind, refuse_aggregate_syntax, resolve_call
from splicepy.planner.binder.coercion import pass_to, unify
from splicepy.planner.binder.context import Binding
from splicepy.planner.binder.operators import computed_once, find_operator
from splicepy.planner.binder.scope import Scope
from splicepy.planner.binder.table_calls import bind_set_returning
from splicepy.planner.expressions import Case, Coalesce, Expr, call, constant
from splicepy.planner.special_functions import special_function
from splicepy.sql.syntax import queries as syntax
from splicepy.values.lookup import is_aggregate
from splicepy.values.routines import TableFunction


def bind_call(node: syntax.FunctionCall, scope: Scope, bind: Bind) -> Expr:
    if node.over is not None:
        return bind_window(node, scope, bind)
    if _is_conditional(node):
        refuse_aggregate_syntax(node)
        values = [bind(argument, scope) for argument in node.arguments]
        return _conditional(scope.binding, node.name, values)
    if node.within_group or is_aggregate(node.name):
        return bind_aggregate(node, scope, bind)
    function, arguments = resolve_call(node, scope, bind)
    if isinstance(function, TableFunction):
        return bind_set_returning(function, arguments, node, scope)
    return call(function, *arguments)


def _is_conditional(node: syntax.FunctionCall) -> bool:
    if node.schema or node.argument_names or node.variadic or not node.arguments:
        return False
    is_nullif = node.name == "nullif" and len(node.arguments) == 2
    return is_nullif or node.name in ("coalesce", "greatest", "least")


def _conditional(binding: Binding, name: str, arguments: list[Expr]) -> Expr:
    if name == "nullif":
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
    result_type, values = unify(binding, arguments, name.upper())
    if name == "coalesce":
        return Coalesce(type=result_type, operands=tuple(values))
    return call(special_function(name, (result_type.base,) * len(values)), *values)
