"""Lists as arrays and tuples as records, in both directions, as psycopg 3 adapts them."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from splicepy.errors import SqlState
from splicepy.values import shapes
from splicepy.values import types as t
from splicepy.values.composite_text import join_array, join_record
from splicepy.values.datetime_output import format_interval, format_timestamp
from splicepy.values.python import from_python, to_python, type_of
from splicepy.values.routines import Environment
from splicepy.values.text import PLAIN_FORMATTERS
from splicepy.values.types import Bounds, Row, SqlType, Value

MAX_NESTING = 16  # Of tuples. Each level doubles the quotes within it.
_WIDENING = (t.INTEGER, t.BIGINT, t.NUMERIC)


def _flatten(items: list[Any]) -> tuple[list[Any], Bounds]:
    bounds = [(1, len(items))]
    while any(isinstance(item, list) for item in items):
        lengths = {len(item) if isinstance(item, list) else -1 for item in items}
        if len(lengths) > 1:
            raise SqlState.INVALID_TEXT_REPRESENTATION.error(
                "nested lists must have matching dimensions"
            )
        bounds.append((1, lengths.pop()))
        shapes.checked_size(tuple(bounds))
        items = [each for item in items for each in item]
    return items, tuple(bounds)


def type_of_list(items: list[Any]) -> SqlType:
    """A list of strings, or one without values, is UNKNOWN, so that its context can type it."""
    found = {type_of(item) for item in _flatten(items)[0] if item is not None}
    if found <= {t.UNKNOWN}:
        return t.UNKNOWN
    if found.issubset(_WIDENING):
        return t.array_of(max(found, key=_WIDENING.index))
    if t.DOUBLE in found and found <= {t.INTEGER, t.DOUBLE}:
        return t.array_of(t.DOUBLE)
    if len(found) > 1:
        names = ", ".join(sorted(map(t.format_type, found)))
        raise SqlState.DATATYPE_MISMATCH.error(f"cannot adapt a list of mixed types: {names}")
    return t.array_of(found.pop())


def from_list(convert: Callable[[object], Value], items: Any) -> Row:
    elements, bounds = _flatten(items)
    converted = (None if each is None else convert(each) for each in elements)
    return shapes.checked_array(converted, bounds)


def as_text(obj: object, depth: int = 0) -> str | None:
    """The text from which the input function of its SQL type would read the object."""
    if obj is None:
        return None
    if depth > MAX_NESTING:
        raise SqlState.PROGRAM_LIMIT_EXCEEDED.error(
            f"cannot adapt tuples nested more than {MAX_NESTING} deep"
        )
    if isinstance(obj, list):
        return join_array(from_list(lambda each: as_text(each, depth + 1), obj))
    if isinstance(obj, tuple):
        return join_record(as_text(each, depth + 1) for each in obj)
    type = type_of(obj)
    value = from_python(type)(obj)
    if type == t.TIMESTAMPTZ:
        return f"{format_timestamp(value)} UTC"
    return format_interval(value) if type == t.INTERVAL else PLAIN_FORMATTERS[type](value)


def composite_to_python(type: SqlType) -> Callable[[Value, Environment], object]:
    if type.element is None:
        converters = [to_python(field_type) for _, field_type in type.fields or ()]
        return lambda record, environment: tuple(
            convert(field, environment) if convert and field is not None else field
            for convert, field in zip(converters, record, strict=True)
        )
    convert = to_python(type.element)

    def to_list(array: Row, environment: Environment) -> list[Any]:
        if convert is None:
            elements = list(array)
        else:
            elements = [None if each is None else convert(each, environment) for each in array]
        return shapes.nested(elements, t.array_bounds(array))

    return to_list
