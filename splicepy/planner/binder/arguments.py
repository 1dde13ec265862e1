"""Finding the routine that a call means, and passing the call's arguments to it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypeAlias

from splicepy.catalog.objects import WHOLE_OBJECT
from splicepy.errors import SqlState
from splicepy.planner import user_routines
from splicepy.planner.binder.coercion import pass_to, settle
from splicepy.planner.binder.context import Binding
from splicepy.planner.binder.operators import located
from splicepy.planner.binder.scope import Scope
from splicepy.planner.expressions import Const, Expr, Param, constant
from splicepy.sql.syntax import queries as syntax
from splicepy.values.lookup import (
    choose,
    is_table_function,
    resolve_function,
    resolve_in_from,
)
from splicepy.values.routines import AggregateFunction, Function, TableFunction
from splicepy.values.types import BIGINT, UNKNOWN, VOID, format_type

Bind: TypeAlias = Callable[[syntax.Expression, Scope], Expr]
Resolved: TypeAlias = tuple[Function | TableFunction, tuple[Expr, ...]]

_SEQUENCE_FUNCTIONS = frozenset({"nextval", "currval", "setval"})


def bind_arguments(node: syntax.FunctionCall, scope: Scope, bind: Bind) -> list[Expr]:
    """The arguments of an aggregate or window function, which go by position alone."""
    arguments = [bind(argument, scope) for argument in node.arguments]
    _check_built_in(node, scope.binding, arguments)
    if node.argument_names:
        raise _undefined(node, arguments)
    return arguments


def resolve_call(
    node: syntax.FunctionCall, scope: Scope, bind: Bind, in_from: bool = False
) -> Resolved:
    """The function, and a value of the right type for each of its arguments.

    With `in_from`, a stored function comes as a TableFunction even if it gives one value.
    """
    if node.name in _SEQUENCE_FUNCTIONS and node.arguments and node.schema in (None, "pg_catalog"):
        arguments = [_sequence(node.arguments[0], scope, bind)]
        arguments += [bind(argument, scope) for argument in node.arguments[1:]]
    else:
        arguments = [bind(argument, scope) for argument in node.arguments]
        if not node.argument_names:  # JDBC passes a void parameter for each OUT argument.
            arguments = [a for a in arguments if not (isinstance(a, Param) and a.type == VOID)]
    with located(node.position):
        found = None
        if hasattr(scope.binding.session, "private_functions"):
            found = user_routines.resolve(scope.binding, node, arguments, in_from)
        function, ordered = found or _built_in(node, scope.binding, arguments)
        refuse_aggregate_syntax(node)
        return function, pass_to(scope.binding, ordered, function.arguments)


def refuse_aggregate_syntax(node: syntax.FunctionCall) -> None:
    if node.star or node.distinct or node.order_by or node.filter:
        message = f"aggregate syntax specified, but {node.name} is not an aggregate function"
        raise SqlState.WRONG_OBJECT_TYPE.error(message, position=node.position)


def _built_in(node: syntax.FunctionCall, binding: Binding, arguments: list[Expr]) -> Resolved:
    _check_built_in(node, binding, arguments)
    name, types = node.name, tuple([argument.type.base for argument in arguments])
    if node.argument_names:
        choice = choose(name, types, [each for each in node.argument_names if each is not None])
        if isinstance(choice.routine, AggregateFunction):
            raise _undefined(node, arguments)
        return choice.routine, tuple(
            constant(choice.default(place), choice.types[place])
            if source is None
            else arguments[source]
            for place, source in enumerate(choice.sources)
        )
    if is_table_function(name):
        return resolve_in_from(name, types), tuple(arguments)
    return resolve_function(f"VARIADIC {name}" if node.variadic else name, types), tuple(arguments)


def _check_built_in(node: syntax.FunctionCall, binding: Binding, arguments: list[Expr]) -> None:
    if node.schema == "information_schema":
        if not node.name.startswith("_pg_"):
            raise _undefined(node, arguments)
    elif node.schema not in (None, "pg_catalog"):
        binding.catalog.schema(node.schema or "", node.position)
        raise _undefined(node, arguments)


def _undefined(node: syntax.FunctionCall, arguments: Sequence[Expr]) -> Exception:
    name = f"{node.schema}.{node.name}" if node.schema else node.name
    types = ", ".join(format_type(argument.type.base) for argument in arguments)
    message = f"function {name}({types}) does not exist"
    return SqlState.UNDEFINED_FUNCTION.error(message, position=node.position)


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
