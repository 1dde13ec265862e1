"""Binding calls: each goes to the binder of its kind, and plain functions are bound here."""

from __future__ import annotations

from splicepy.errors import SqlState
from splicepy.planner import user_routines
from splicepy.planner.binder.aggregate_calls import bind_aggregate
from splicepy.planner.binder.arguments import Bind, refuse_aggregate_syntax, resolve_call
from splicepy.planner.binder.coercion import pass_to, try_cast, unify
from splicepy.planner.binder.context import Binding
from splicepy.planner.binder.operators import computed_once, find_operator
from splicepy.planner.binder.scope import Scope
from splicepy.planner.binder.table_calls import bind_set_returning
from splicepy.planner.binder.windows import bind_window, is_window_only
from splicepy.planner.expressions import Case, Coalesce, Expr, call, constant
from splicepy.planner.special_functions import special_function
from splicepy.sql.syntax import queries as syntax
from splicepy.values.lookup import is_aggregate
from splicepy.values.routines import Coercion, TableFunction
from splicepy.values.types import format_type, is_built_in_name, is_comparable, lookup_type


def bind_call(node: syntax.FunctionCall, scope: Scope, bind: Bind) -> Expr:
    if node.over is not None or (
        is_window_only(node) and not node.within_group and not _names_users(node, scope)
    ):
        return bind_window(node, scope, bind)
    if _is_conditional(node):
        refuse_aggregate_syntax(node)
        expanding_calls = scope.expanding_calls
        values = [bind(argument, scope) for argument in node.arguments]
        if node.name == "coalesce" and scope.expanding_calls > expanding_calls:
            message = "set-returning functions are not allowed in COALESCE"
            raise SqlState.FEATURE_NOT_SUPPORTED.error(message, position=node.position)
        return _conditional(scope.binding, node.name, values)
    if node.name == "pg_typeof" and len(node.arguments) == 1 and _is_plain(node):
        refuse_aggregate_syntax(node)
        value = bind(node.arguments[0], scope)
        return call(special_function(node.name, (value.type.base,)), value)
    if _is_cast(node, scope.binding):
        refuse_aggregate_syntax(node)
        value, target = bind(node.arguments[0], scope), lookup_type(node.name)
        if converted := try_cast(scope.binding, value, target, Coercion.EXPLICIT):
            return converted
    if node.within_group or (is_aggregate(node.name) and not _is_users(node, scope, bind)):
        return bind_aggregate(node, scope, bind)
    function, arguments = resolve_call(node, scope, bind)
    if isinstance(function, TableFunction):
        return bind_set_returning(function, arguments, node, scope)
    return call(function, *arguments)


def _names_users(node: syntax.FunctionCall, scope: Scope) -> bool:
    catalog, session = scope.binding.catalog, scope.binding.session
    stored = user_routines.visible(catalog, session.search_path, node.schema, node.name)
    return bool(stored or session.private_functions(node.name))


def _is_plain(node: syntax.FunctionCall) -> bool:
    return node.schema in (None, "pg_catalog") and not (node.argument_names or node.variadic)


def _is_cast(node: syntax.FunctionCall, binding: Binding) -> bool:
    """Whether it is a cast written as a call, such as `int4(x)`."""
    fits = is_built_in_name(node.name) and len(node.arguments) == 1 and _is_plain(node)
    return fits and not node.within_group and not binding.catalog.routines(node.name)


def _is_users(node: syntax.FunctionCall, scope: Scope, bind: Bind) -> bool:
    """Whether a stored function fits the call better than the aggregates of its name."""
    if not scope.binding.catalog.routines(node.name):
        return False
    arguments = [bind(argument, scope) for argument in node.arguments]
    return user_routines.resolve(scope.binding, node, arguments) is not None


def _is_conditional(node: syntax.FunctionCall) -> bool:
    if node.schema or not node.arguments or not _is_plain(node):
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
    if not is_comparable(result_type):
        message = f"could not identify a comparison function for type {format_type(result_type)}"
        raise SqlState.UNDEFINED_FUNCTION.error(message)
    return call(special_function(name, (result_type.base,) * len(values)), *values)
