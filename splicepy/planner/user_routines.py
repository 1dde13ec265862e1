"""Calls of stored routines, and of a connection's Python functions, as plans hold them.

Invariant: a plan names a stored routine only by its id and the types of the call. The session
finds the body when the call is made, so plans and stored expressions outlive CREATE OR REPLACE.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from msgspec import Struct
from msgspec.structs import replace

from splicepy.catalog.catalog import Catalog
from splicepy.catalog.constants import dump_type, load_type
from splicepy.catalog.objects import Routine, Table, View, uses_of
from splicepy.errors import unsupported
from splicepy.planner.expressions import Call, Expr
from splicepy.values.routines import Function, TableFunction, Volatility
from splicepy.values.types import RECORD, SqlType, Value

if TYPE_CHECKING:
    from splicepy.planner.binder.context import Binding
    from splicepy.planner.plans import Plan
    from splicepy.sql.syntax.queries import FunctionCall

VOLATILITIES = {
    "immutable": Volatility.IMMUTABLE,
    "stable": Volatility.STABLE,
    "volatile": Volatility.WRITES,
}


def routine_volatility(routine: Routine) -> Volatility:
    """An extension's function runs no statement, so it cannot write."""
    volatility = VOLATILITIES[routine.volatility]
    return min(volatility, Volatility.VOLATILE) if routine.language == "c" else volatility


class RoutineCall(Struct, frozen=True, cache_hash=True):
    """The `call` of a stored routine's Function or TableFunction."""

    routine_id: int
    arguments: tuple[SqlType, ...]  # Concrete, as is the result.
    result: SqlType
    volatility: Volatility
    gives_rows: bool

    def __call__(self, host: Any, *values: Value) -> Value:
        return host.routines.call(self, values)


class PythonCall(Struct, frozen=True):
    """The `call` of a function that only one connection has."""

    function: Callable[..., Value]

    def __call__(self, host: Any, *values: Value) -> Value:
        return self.function(host, *values)


@lru_cache(maxsize=4096)  # Expressions are equal only if they hold the very same function.
def function_for(name: str, call: RoutineCall, column: str | None) -> Function | TableFunction:
    """STRICT is left to the session, since replacing the routine may change it."""
    if not call.gives_rows:
        return Function(
            name,
            call.arguments,
            call.result,
            call,
            strict=False,
            returns_null=True,
            volatility=call.volatility,
            needs_environment=True,
        )

    def with_columns(record: SqlType) -> TableFunction:
        function = function_for(name, replace(call, result=record), column)
        assert isinstance(function, TableFunction)
        return function

    return TableFunction(
        name,
        call.arguments,
        call.result,
        call,
        needs_environment=True,
        strict=False,
        column=column,
        with_columns=with_columns if call.result == RECORD else None,
    )


def visible(catalog: Catalog, path: Sequence[str], schema: str | None, name: str) -> list[Routine]:
    """The routines that a name can mean. One hides those like it further along the path."""
    named = catalog.routines(name)
    if not named or schema in ("pg_catalog", "information_schema"):
        return []
    found: dict[tuple[SqlType, ...], Routine] = {}
    schemas = catalog.visible_schemas(path) if schema is None else [catalog.schema(schema)]
    for each in schemas:
        for routine in named:
            if routine.schema_id == each.id:
                found.setdefault(routine.input_types, routine)
    return list(found.values())


def returns_set(binding: Binding, node: FunctionCall) -> bool:
    """Whether some stored function of this name does; `resolve` has the last word."""
    routines = visible(binding.catalog, binding.session.search_path, node.schema, node.name)
    return any(routine.returns_set for routine in routines)


def resolve(
    binding: Binding, node: FunctionCall, arguments: Sequence[Expr], in_from: bool = False
) -> tuple[Function | TableFunction, list[Expr]] | None:
    """The user's function for a call, with its arguments in order; None if it is not a user's.

    With `in_from`, a stored function comes as a TableFunction even if it gives one value.
    """
    session = binding.session
    routines = visible(binding.catalog, session.search_path, node.schema, node.name)
    # The plans of routines' bodies are shared by all connections.
    is_private = binding.variables is None and node.schema is None
    private = session.private_functions(node.name) if is_private else ()
    if not routines and not private:
        return None
    from splicepy.planner.binder.routine_calls import choose_function

    return choose_function(binding, node, arguments, routines, private, in_from)


def dump(function: Function | TableFunction) -> dict[str, Any] | None:
    """The stored form of a user's function; None for a built-in one."""
    call = function.call
    if isinstance(call, PythonCall):
        raise unsupported(f"storing a call of the connection's own function {function.name}")
    if not isinstance(call, RoutineCall):
        return None
    return {
        "routine": call.routine_id,
        "name": function.name,
        "arguments": list(map(dump_type, call.arguments)),
        "result": dump_type(call.result),
        "volatility": int(call.volatility),
        "rows": call.gives_rows,
        "column": function.column if isinstance(function, TableFunction) else None,
    }


def load(form: dict[str, Any], catalog: Catalog) -> Any:
    """The Function or TableFunction that was dumped, as it is now if the catalog has it."""
    name, volatility = form["name"], Volatility(form["volatility"])
    if isinstance(routine := catalog.objects.get(form["routine"]), Routine):
        name, volatility = routine.name, routine_volatility(routine)
    arguments, result = tuple(map(load_type, form["arguments"])), load_type(form["result"])
    call = RoutineCall(form["routine"], arguments, result, volatility, form["rows"])
    return function_for(name, call, form["column"])


def is_users(node: Expr) -> bool:
    return isinstance(node, Call) and isinstance(node.function.call, RoutineCall | PythonCall)


def calls_in_expression(expression: Expr) -> Iterator[RoutineCall]:
    for node in expression.walk():
        if isinstance(node, Call) and isinstance(node.function.call, RoutineCall):
            yield node.function.call


def calls_in(plan: Plan) -> Iterator[RoutineCall]:
    for node in plan.walk():
        for function in _table_functions(node):
            if isinstance(function.call, RoutineCall):
                yield function.call
        for expression in node.expressions:
            yield from calls_in_expression(expression)


def _table_functions(holder: object) -> Iterator[TableFunction]:
    """Those among a node's fields, or within its parts."""
    from splicepy.planner.plans import Part

    fields = getattr(holder, "__struct_fields__", ())
    for value in holder if isinstance(holder, tuple) else (getattr(holder, f) for f in fields):
        if isinstance(value, TableFunction):
            yield value
        elif isinstance(value, tuple | Part):
            yield from _table_functions(value)


def uses_routines(catalog: Catalog, relation: Table | View) -> bool:
    """Whether writing a row may call one: as a trigger, or in a default, constraint or index."""
    return any(isinstance(catalog.objects.get(used), Routine) for used, _ in uses_of(relation))


def calls_volatile(plan: Plan) -> bool:
    """Whether running the plan may run statements that write."""
    return any(call.volatility is Volatility.WRITES for call in calls_in(plan))


def volatility_of(function: TableFunction) -> Volatility:
    call = function.call
    return call.volatility if isinstance(call, RoutineCall) else Volatility.IMMUTABLE
