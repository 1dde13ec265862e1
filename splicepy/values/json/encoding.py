"""SQL values as json or jsonb. Callers check the depth of what they finally give."""

from __future__ import annotations

import re

from splicepy.errors import SqlState, unsupported
from splicepy.values import numerics
from splicepy.values import types as t
from splicepy.values.json.conversion import read_jsonb
from splicepy.values.json.documents import join_object, quote
from splicepy.values.routines import Environment
from splicepy.values.text import Formatter, formatter
from splicepy.values.types import Row, SqlType, Value


def is_structured(type: SqlType) -> bool:
    return type.element is not None or type.oid == t.RECORD.oid


def _spelling(type: SqlType, target: SqlType) -> Formatter:
    """A scalar's text, before any quoting."""
    if type == t.BOOLEAN:
        return lambda value, environment: "true" if value else "false"
    write = formatter(type)

    def moment(value: int, environment: Environment) -> str:
        text = write(value, environment).replace(" ", "T", 1)
        return re.sub(r"(T[\d:.]+[+-]\d\d)(?!:)", r"\1:00", text)

    def exact(value: float, environment: Environment) -> str:
        text = write(value, environment)
        return numerics.format_numeric(numerics.read(text))

    if type.base in (t.TIMESTAMP, t.TIMESTAMPTZ):
        return moment
    return exact if target == t.JSONB and type in (t.REAL, t.DOUBLE) else write


def key_writer(type: SqlType) -> Formatter:
    """What gives the text of a value that serves as an object's key."""
    if not is_structured(type) and type not in (t.JSON, t.JSONB):
        return _spelling(type, t.JSON)

    def refuse(value: Value, environment: Environment) -> str:
        raise SqlState.INVALID_PARAMETER_VALUE.error(
            "key value must be scalar, not array, composite, or json"
        )

    return refuse


def _array(element: Formatter, separator: str, outermost: str) -> Formatter:
    def write(array: Row, environment: Environment) -> str:
        parts = [element(value, environment) for value in array]
        for _, length in reversed(t.array_bounds(array)[1:]):
            starts = range(0, len(parts), length)
            parts = [f"[{separator.join(parts[at : at + length])}]" for at in starts]
        return f"[{outermost.join(parts)}]"

    return write


def _record(type: SqlType, target: SqlType, separator: str) -> Formatter:
    if type.fields is None:
        raise unsupported("converting a record whose fields are not known to JSON")
    fields = [(name, quote(name), encoder(field, target)) for name, field in type.fields]

    def as_jsonb(record: Row, environment: Environment) -> str:
        pairs = zip(fields, record, strict=True)
        return join_object({name: write(value, environment) for (name, _, write), value in pairs})

    def as_json(record: Row, environment: Environment) -> str:
        pairs = zip(fields, record, strict=True)
        parts = [f"{key}:{write(value, environment)}" for (_, key, write), value in pairs]
        return f"{{{separator.join(parts)}}}"

    return as_jsonb if target == t.JSONB else as_json


def _present(type: SqlType, target: SqlType, pretty: bool) -> Formatter:
    separator = ", " if target == t.JSONB else ","
    outermost = ",\n " if pretty else separator
    if type.element is not None:
        return _array(encoder(type.element, target), separator, outermost)
    if type.oid == t.RECORD.oid:
        return _record(type, target, outermost)
    if (type, target) == (t.JSON, t.JSONB):
        return lambda value, environment: read_jsonb(value)
    spell = _spelling(type, target)
    if type in (t.BOOLEAN, t.JSON, t.JSONB, *t.INTEGER_TYPES):
        return spell

    def number(value: Value, environment: Environment) -> str:
        text = spell(value, environment)
        return text if text[-1].isdigit() else quote(text)  # JSON has no NaN or infinities.

    if t.is_numeric(type):
        return number
    return lambda value, environment: quote(spell(value, environment))


def encoder(type: SqlType, target: SqlType, pretty: bool = False) -> Formatter:
    """What writes a value or NULL as JSON or JSONB. `pretty` breaks the top level into lines."""
    write = _present(type, target, pretty)
    return lambda value, environment: "null" if value is None else write(value, environment)
