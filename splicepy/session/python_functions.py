"""Python functions that one embedded connection offers to its own statements."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from types import NoneType, UnionType
from typing import TYPE_CHECKING, Any, Union, get_args, get_origin
from uuid import UUID

from splicepy.errors import Error, SqlState
from splicepy.planner.binder.context import Binding
from splicepy.planner.binder.type_names import resolve_type
from splicepy.planner.user_routines import PythonCall
from splicepy.procedures.conversion import converted
from splicepy.sql.identifiers import parse_name
from splicepy.sql.parser import parse_type
from splicepy.values import types as t
from splicepy.values.python import from_python, to_python, type_of
from splicepy.values.routines import Environment, Function, Volatility
from splicepy.values.types import SqlType, Value

if TYPE_CHECKING:
    from splicepy.session.session import Session

_ANNOTATED: dict[object, SqlType] = {
    bool: t.BOOLEAN,
    int: t.BIGINT,
    float: t.DOUBLE,
    Decimal: t.NUMERIC,
    str: t.TEXT,
    bytes: t.BYTEA,
    date: t.DATE,
    time: t.TIME,
    datetime: t.TIMESTAMPTZ,
    timedelta: t.INTERVAL,
    UUID: t.UUID,
    dict: t.JSONB,
}


class _Turnstile:
    """A session's lock that its holder cannot take again from within one of these functions."""

    def __init__(self, lock: AbstractContextManager[object]) -> None:
        self._lock = lock
        self.is_barred = False

    def __enter__(self) -> None:
        self._lock.__enter__()
        if self.is_barred:
            self._lock.__exit__(None, None, None)
            message = "a Python function cannot use the connection that is calling it"
            raise SqlState.CONTAINING_SQL_NOT_PERMITTED.error(message)

    def __exit__(self, *_: object) -> None:
        self._lock.__exit__(None, None, None)


def register_function(
    session: Session,
    name: str,
    function: Callable[..., object] | None,
    argument_types: Sequence[str] | None,
    result_type: str | None,
    deterministic: bool,
) -> None:
    """Add an overload, or replace the one with the same argument types.

    With no `function`, remove that overload, or all of them if no types are given.
    """
    with session.lock:
        session.check_open()
        host, parsed = session.host, parse_name(name)
        if parsed.schema is not None:
            raise SqlState.INVALID_NAME.error("the name of a Python function cannot have a schema")
        if isinstance(argument_types, str):
            raise _invalid("give the argument types as a list of names")
        binding = Binding(session.catalog(), host)
        arguments = None
        if argument_types is not None:
            arguments = tuple(_named(binding, each).base for each in argument_types)
        added: tuple[Function, ...] = ()
        if function is not None:
            if not callable(function):
                raise _invalid(f"{function!r} is not callable")
            arguments = _annotated_arguments(function) if arguments is None else arguments
            result = _named(binding, result_type) if result_type else _annotated_result(function)
            if not isinstance(session.lock, _Turnstile):
                session.lock = _Turnstile(session.lock)
            call = _adapted(parsed.name, function, arguments, result, session.lock)
            added = (_function(parsed.name, arguments, result, call, deterministic),)
        known = host.private_functions(parsed.name)
        kept = (each for each in known if arguments is not None and each.arguments != arguments)
        host.set_private_functions(parsed.name, (*kept, *added))


def _function(
    name: str, arguments: tuple[SqlType, ...], result: SqlType, call: PythonCall, is_fixed: bool
) -> Function:
    return Function(
        name,
        arguments,
        result,
        call,
        strict=False,
        returns_null=True,
        volatility=Volatility.IMMUTABLE if is_fixed else Volatility.VOLATILE,
        needs_environment=True,
    )


def _adapted(
    name: str,
    function: Callable[..., object],
    arguments: Sequence[SqlType],
    result: SqlType,
    turnstile: _Turnstile,
) -> PythonCall:
    readers = [to_python(each) for each in arguments]

    def call(host: Environment, *values: Value) -> Value:
        pairs = zip(readers, values, strict=True)
        given = [
            read(value, host) if read and value is not None else value for read, value in pairs
        ]
        turnstile.is_barred = True
        try:
            outcome = function(*given)
        except Error:
            raise
        except Exception as error:
            message = f"Python function {name} raised {type(error).__name__}: {error}"
            raise SqlState.EXTERNAL_ROUTINE_EXCEPTION.error(message) from error
        finally:
            turnstile.is_barred = False
        return None if outcome is None else _as_sql(host, outcome, result)

    return PythonCall(call)


def _as_sql(host: Environment, outcome: object, wanted: SqlType) -> Value:
    given = t.JSONB if wanted in (t.JSON, t.JSONB) else type_of(outcome)
    value = from_python(given)(outcome)
    return converted(host, value, t.TEXT if given == t.UNKNOWN else given, wanted)


def _named(binding: Binding, name: str) -> SqlType:
    return resolve_type(binding, parse_type(name))


def _signature(function: Callable[..., object]) -> inspect.Signature:
    try:
        return inspect.signature(function, eval_str=True)
    except (NameError, TypeError, ValueError) as error:
        raise _invalid(f"cannot read the annotations of {function!r}") from error


def _annotated_arguments(function: Callable[..., object]) -> tuple[SqlType, ...]:
    parameters = _signature(function).parameters.values()
    passed = (p for p in parameters if p.kind not in (p.KEYWORD_ONLY, p.VAR_KEYWORD))
    return tuple(
        _annotated(None if each.kind is each.VAR_POSITIONAL else each.annotation, f'"{each.name}"')
        for each in passed
    )


def _annotated_result(function: Callable[..., object]) -> SqlType:
    return _annotated(_signature(function).return_annotation, "the result")


def _annotated(annotation: Any, what: str) -> SqlType:
    origin = get_origin(annotation)
    parts = [each for each in get_args(annotation) if each is not NoneType]
    if origin in (Union, UnionType) and len(parts) == 1:
        return _annotated(parts[0], what)
    if origin is list and parts:
        element = _annotated(parts[0], what)
        return element if element.element else t.array_of(element)
    found = _ANNOTATED.get(origin or annotation)
    if found is None:
        raise SqlState.INDETERMINATE_DATATYPE.error(
            f"could not determine the SQL type of {what}",
            hint="Annotate the function, or name the types in `arguments` and `returns`.",
        )
    return found


def _invalid(message: str) -> Error:
    return SqlState.INVALID_FUNCTION_DEFINITION.error(message)
