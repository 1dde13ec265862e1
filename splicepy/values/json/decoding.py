"""JSON as SQL records: each member goes through its column's input function."""

from __future__ import annotations

from collections.abc import Callable

from splicepy.errors import DatabaseError, SqlState
from splicepy.values import types as t
from splicepy.values.casts import modifier_cast
from splicepy.values.json.documents import as_text, children, elements, kind
from splicepy.values.routines import Environment
from splicepy.values.text import parser
from splicepy.values.types import Row, SqlType, Value

# From JSON text with no space around it, and the value that a record's missing fields come from.
Decoder = Callable[[str, Value, Environment], Value]
_MAX_DIMENSIONS = 6


def _not_an_array() -> DatabaseError:
    return SqlState.INVALID_TEXT_REPRESENTATION.error("expected JSON array")


def _array(element: Decoder) -> Decoder:
    def decode(value: str, base: Value, environment: Environment) -> Row:
        parts, bounds = [value], []
        # The first element at each level tells whether there is another dimension.
        while parts and parts[0][0] == "[":
            if any(part[0] != "[" for part in parts):
                raise _not_an_array()
            rows = list(map(elements, parts))
            if len(set(map(len, rows))) > 1:
                raise SqlState.INVALID_TEXT_REPRESENTATION.error(
                    "malformed JSON array",
                    detail="Multidimensional arrays must have sub-arrays with matching dimensions.",
                )
            bounds.append((1, len(rows[0])))
            parts = [part for row in rows for part in row]
        if not bounds:
            raise _not_an_array()
        if len(bounds) > _MAX_DIMENSIONS:
            raise SqlState.PROGRAM_LIMIT_EXCEEDED.error(
                f"number of array dimensions ({len(bounds)}) exceeds the maximum allowed "
                f"({_MAX_DIMENSIONS})"
            )
        return t.make_array([element(part, None, environment) for part in parts], tuple(bounds))

    return decode


def record_decoder(type: SqlType) -> Decoder:
    fields = [(name, _decoder(field)) for name, field in type.fields or ()]
    nulls = (None,) * len(fields)

    def decode(value: str, base: Row | None, environment: Environment) -> Row:
        found = children(value)
        if not isinstance(found, dict):
            what = "an array" if kind(value) == "array" else "a scalar"
            raise SqlState.INVALID_PARAMETER_VALUE.error(
                f"cannot call populate_composite on {what}"
            )
        return tuple(
            read(found[name], old, environment) if name in found else old
            for (name, read), old in zip(fields, base or nulls, strict=True)
        )

    return decode


def _decoder(type: SqlType) -> Decoder:
    if type in (t.JSON, t.JSONB):
        parse_json = parser(type)
        return lambda value, base, env: None if value == "null" else parse_json(value, env)
    parse, fit = parser(type), modifier_cast(type, explicit=False)
    structure = None
    if type.element is not None:
        structure = _array(_decoder(type.element))
    elif type.fields is not None:
        structure = record_decoder(type)

    def decode(value: str, base: Value, environment: Environment) -> Value:
        text = as_text(value)
        if text is None:
            return None
        if structure and value[0] != '"':
            return structure(value, base, environment)
        parsed = parse(text, environment)
        return fit.call(parsed) if fit else parsed

    return decode
