"""Each type's input and output functions: values from text, and text from values."""

from __future__ import annotations

from collections.abc import Callable

from splicepy.values import binary, datetime_input, datetime_output, floats, integers, numerics
from splicepy.values import types as t
from splicepy.values.failures import invalid_byte, invalid_input
from splicepy.values.interval_input import parse_interval
from splicepy.values.routines import Environment
from splicepy.values.types import SqlType, Value
from splicepy.values.zones import lookup_time_zone as lookup_time_zone

Parser = Callable[[str, Environment], Value]
Formatter = Callable[[Value, Environment], str]

_BOOLEANS = {
    word[:length]: value
    for value, words in ((True, ("true", "yes", "on", "1")), (False, ("false", "no", "off", "0")))
    for word in words
    for length in range(1, len(word) + 1)
    if word[:length] != "o"
}


def _parse_boolean(text: str, environment: Environment) -> bool:
    value = _BOOLEANS.get(text.strip(" \t\n\r\v\f").lower())
    if value is None:
        raise invalid_input("boolean", text)
    return value


def _parse_string(text: str, environment: Environment) -> str:
    if "\0" in text:
        raise invalid_byte()
    return text


_STRINGS = (*t.STRING_TYPES, t.UNKNOWN)
_PARSERS: dict[SqlType, Parser] = {
    **dict.fromkeys(_STRINGS, _parse_string),
    **{type: integers.parser(type) for type in t.INTEGER_TYPES},
    t.BOOLEAN: _parse_boolean,
    t.NUMERIC: numerics.parse,
    t.REAL: floats.parse_real,
    t.DOUBLE: floats.parse_double,
    t.BYTEA: binary.parse_bytea,
    t.UUID: binary.parse_uuid,
    t.DATE: datetime_input.parse_date,
    t.TIME: datetime_input.parse_time,
    t.TIMESTAMP: datetime_input.parse_timestamp,
    t.TIMESTAMPTZ: datetime_input.parse_timestamptz,
    t.INTERVAL: parse_interval,
    t.VOID: lambda text, environment: "",
}
# The output functions that need no Environment, which is all but timestamptz's.
PLAIN_FORMATTERS: dict[SqlType, Callable[[Value], str]] = {
    **dict.fromkeys((*_STRINGS, *t.INTEGER_TYPES, t.VOID), str),
    t.BOOLEAN: lambda value: "t" if value else "f",
    t.NUMERIC: numerics.format_numeric,
    t.REAL: floats.format_real,
    t.DOUBLE: floats.format_double,
    t.BYTEA: binary.format_bytea,
    t.UUID: binary.format_uuid,
    t.DATE: datetime_output.format_date,
    t.TIME: datetime_output.format_time,
    t.TIMESTAMP: datetime_output.format_timestamp,
    t.INTERVAL: datetime_output.format_interval,
}


def parser(type: SqlType) -> Parser:
    """The input function. It ignores the type's modifiers; `modifier_cast` applies them."""
    return _PARSERS[type.base]


def formatter(type: SqlType) -> Formatter:
    if type.oid == t.TIMESTAMPTZ.oid:
        return datetime_output.format_timestamptz
    write = PLAIN_FORMATTERS[type.base]
    return lambda value, environment: write(value)


def depends_on_environment(type: SqlType) -> bool:
    """Whether the same text can give different values: by 'now', the date order or the zone."""
    return type.base in (t.DATE, t.TIME, t.TIMESTAMP, t.TIMESTAMPTZ)
