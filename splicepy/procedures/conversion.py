"""Giving a value the type of the variable or result that takes it."""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache
from itertools import chain, repeat
from typing import TypeAlias

from splicepy.errors import SqlState
from splicepy.executor.codegen.scalars import compile_row_function
from splicepy.planner.binder.coercion import convert
from splicepy.planner.expressions import Var
from splicepy.values.routines import Coercion, Environment
from splicepy.values.text import formatter, parser
from splicepy.values.types import Row, SqlType, Value, format_type

Convert: TypeAlias = Callable[[Environment, Value], Value]  # Never given NULL.


def field_types(row_type: SqlType) -> list[SqlType]:
    return [each for _, each in row_type.fields or ()]


def can_assign(source: SqlType, target: SqlType) -> bool:
    return convert(Var("value", type=source), target, Coercion.ASSIGNMENT) is not None


@lru_cache(maxsize=1024)
def converter(source: SqlType, target: SqlType) -> Convert | None:
    """The assignment cast if there is one, else a detour through text. None if nothing is needed.

    Between rows, fields go by position: further ones are dropped, and missing ones are NULL.
    """
    if source == target:
        return None
    if source.fields is not None and target.fields is not None:
        return _row_converter(field_types(source), field_types(target))
    value = Var("value", type=source)
    cast = convert(value, target, Coercion.ASSIGNMENT)
    if cast is value:
        return None
    if cast is not None:
        compute = compile_row_function([value], [cast])
        return lambda host, value: compute(host, (value,))[0]
    write, read, fit = formatter(source), parser(target), converter(target.base, target)

    def through_text(host: Environment, value: Value) -> Value:
        value = read(write(value, host), host)
        return fit(host, value) if fit else value

    return through_text


def converted(host: Environment, value: Value, source: SqlType, target: SqlType) -> Value:
    if value is None or source is target:
        return value
    change = converter(source, target)
    return change(host, value) if change else value


def _row_converter(sources: list[SqlType], targets: list[SqlType]) -> Convert | None:
    changes = list(map(converter, sources, targets))
    if len(sources) == len(targets) and not any(changes):
        return None
    changes += [None] * (len(targets) - len(changes))

    def convert_row(host: Environment, row: Row) -> Row:
        pairs = zip(changes, chain(row, repeat(None)), strict=False)
        return tuple([v if v is None or not change else change(host, v) for change, v in pairs])

    return convert_row


def require_same_shape(source: SqlType, target: SqlType, message: str) -> None:
    """A row that is returned must have the very types that were declared."""
    if source is target:
        return
    given, wanted = field_types(source), field_types(target)
    for number, (one, other) in enumerate(zip(given, wanted, strict=False), 1):
        if one.oid != other.oid:
            detail = (
                f"Returned type {format_type(one)} does not match"
                f" expected type {format_type(other)} in column {number}."
            )
            raise SqlState.DATATYPE_MISMATCH.error(message, detail=detail)
    if len(given) != len(wanted):
        detail = (
            f"Number of returned columns ({len(given)}) does not match"
            f" expected column count ({len(wanted)})."
        )
        raise SqlState.DATATYPE_MISMATCH.error(message, detail=detail)
