"""Binding calls of set-returning functions, in expressions and in FROM."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from splicepy.errors import SqlState
from splicepy.planner import user_routines
from splicepy.planner.binder.arguments import Bind, resolve_call
from splicepy.planner.binder.coercion import settle
from splicepy.planner.binder.scope import Scope
from splicepy.planner.binder.type_names import resolve_type
from splicepy.planner.expressions import Expr, Var, call, free_in
from splicepy.planner.plans import Expand, Plan, TableCall
from splicepy.sql.syntax import queries as syntax
from splicepy.values.lookup import is_table_function
from splicepy.values.routines import TableFunction
from splicepy.values.types import RECORD, SqlType, record_of

_EXPANDING_CLAUSES = frozenset({"SELECT", "GROUP BY"})


def bind_set_returning(
    function: TableFunction, arguments: tuple[Expr, ...], node: syntax.FunctionCall, scope: Scope
) -> Expr:
    """A call that stands in an expression."""
    if scope.clause not in _EXPANDING_CLAUSES and not (
        scope.may_expand and scope.clause == "VALUES"
    ):
        message = f"set-returning functions are not allowed in {scope.clause}"
        raise SqlState.FEATURE_NOT_SUPPORTED.error(message, position=node.position)
    if function.result == RECORD:
        message = "function returning record called in context that cannot accept type record"
        raise SqlState.FEATURE_NOT_SUPPORTED.error(message, position=node.position)
    entry = TableCall(function, arguments)
    scope.expanding_calls += 1
    if not any(argument.is_volatile for argument in arguments):
        for var, known in scope.expansions.items():
            if known == entry:
                return var
    var = Var(node.name, type=function.result)
    scope.expansions[var] = entry
    return var


def add_expansions(plan: Plan, calls: dict[Var, TableCall], wanted: Iterable[Var]) -> Plan:
    """Take from `calls` those that are wanted, with those that they read, and add their rows.

    Calls that are equally deep advance together. `calls` has inner ones first.
    """
    taken = set(wanted)
    for var in reversed(calls):
        if var in taken:
            taken |= free_in(calls[var].arguments)
    while ready := [
        var
        for var, entry in calls.items()
        if var in taken and free_in(entry.arguments).isdisjoint(calls)
    ]:
        plan = Expand(plan, tuple(ready), tuple(map(calls.pop, ready)))
    return plan


def bind_from_call(
    node: syntax.FunctionTable, scope: Scope, bind: Bind, alias: str | None
) -> tuple[TableCall, Sequence[tuple[str, SqlType]]]:
    """A function in FROM, with its columns. `alias` names a lone one that has no other name."""
    binding, written = scope.binding, node.call
    path = binding.session.search_path
    is_stored = user_routines.visible(binding.catalog, path, written.schema, written.name)
    function = None
    if written.over is None and (is_stored or is_table_function(written.name)):
        found, arguments = resolve_call(written, scope, bind, in_from=True)
        if isinstance(found, TableFunction):
            function = found
        else:
            arguments = (call(found, *arguments),)
    else:
        arguments = (settle(binding, bind(written, scope)),)
    result = function.result if function else arguments[0].type
    if node.definitions:
        defined = _defined_record(node.definitions, scope)
        if function is not None and function.with_columns is not None:
            function = function.with_columns(defined)
        else:
            _check_defined(result, defined, written)
        result = defined
    elif result == RECORD:
        raise SqlState.SYNTAX_ERROR.error(
            'a column definition list is required for functions returning "record"',
            position=written.position,
        )
    if result.fields is not None:
        return TableCall(function, arguments, len(result.fields)), result.fields
    name = (function and function.column) or alias or written.name
    return TableCall(function, arguments), [(name, result)]


def _check_defined(result: SqlType, defined: SqlType, written: syntax.FunctionCall) -> None:
    """For anonymous records whose fields are known, the list only gives names."""
    if result.fields is None or result.name != RECORD.name or written.name != "unnest":
        raise SqlState.SYNTAX_ERROR.error(
            'a column definition list is only allowed for functions returning "record"',
            position=written.position,
        )
    if [each.oid for _, each in result.fields] != [each.oid for _, each in defined.fields or ()]:
        message = "function return row and query-specified return row do not match"
        raise SqlState.DATATYPE_MISMATCH.error(message, position=written.position)


def _defined_record(definitions: Sequence[syntax.TypedName], scope: Scope) -> SqlType:
    fields: dict[str, SqlType] = {}
    for each in definitions:
        if each.name in fields:
            message = f'column name "{each.name}" specified more than once'
            raise SqlState.DUPLICATE_COLUMN.error(message)
        fields[each.name] = resolve_type(scope.binding, each.type)
    return record_of(fields.items())
