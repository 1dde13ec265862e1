"""Each type's input and output functions: values from text, and text from values."""

from __future__ import annotations

from collections.abc import Callable

from splicepy.errors import SqlState
from splicepy.values import (
    binary,
    datetime_input,
    datetime_output,
    floats,
    identifiers,
    integers,
    numerics,
    zoned_times,
)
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


def _vector_parser(parse: Parser) -> Parser:
    return lambda text, environment: identifiers.vector(
        parse(each, environment) for each in text.split()
    )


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
    t.TIMETZ: datetime_input.parse_timetz,
    t.TIMESTAMP: datetime_input.parse_timestamp,
    t.TIMESTAMPTZ: datetime_input.parse_timestamptz,
    t.INTERVAL: parse_interval,
    t.VOID: lambda text, environment: "",
    t.NAME: lambda text, environment: identifiers.read_name(text),
    t.SINGLE_CHAR: lambda text, environment: identifiers.read_single_char(text),
    **dict.fromkeys((t.OID, t.XID), lambda text, environment: identifiers.read_oid(text)),
    t.REFCURSOR: lambda text, environment: text,
    t.ACLITEM: lambda text, environment: identifiers.read_aclitem(text),
    t.INT2VECTOR: _vector_parser(integers.parser(t.SMALLINT)),
    t.OIDVECTOR: _vector_parser(lambda text, environment: identifiers.read_oid(text)),
}
# The output functions of the simple types that need no Environment.
PLAIN_FORMATTERS: dict[SqlType, Callable[[Value], str]] = {
    **dict.fromkeys((*_STRINGS, *t.INTEGER_TYPES, t.VOID), str),
    **dict.fromkeys((t.NAME, t.SINGLE_CHAR, t.OID, *t.JSON_TYPES), str),
    **dict.fromkeys((t.XID, t.ACLITEM, t.NODE_TREE, t.REFCURSOR), str),
    **dict.fromkeys(t.VECTOR_TYPES, identifiers.format_vector),
    t.BOOLEAN: lambda value: "t" if value else "f",
    t.NUMERIC: numerics.format_numeric,
    t.REAL: floats.format_real,
    t.DOUBLE: floats.format_double,
    t.BYTEA: binary.format_bytea,
    t.UUID: binary.format_uuid,
    t.DATE: datetime_output.format_date,
    t.TIME: datetime_output.format_time,
    t.TIMETZ: zoned_times.format_timetz,
    t.TIMESTAMP: datetime_output.format_timestamp,
}


def parser(type: SqlType) -> Parser:
    """The input function. `modifier_cast` applies the modifiers, though an interval's fields
    also decide how its text is read.
    """
    if t.has_interval_fields(type):
        from splicepy.values import interval_fields

        return interval_fields.parser(type)
    if found := _PARSERS.get(type.base):
        return found
    if type in t.REG_TYPES:
        return lambda text, environment: environment.introspect("input", type.name, text)
    if type.element is not None:
        return _array_parser(parser(type.element))
    if type.fields is not None:
        return _record_parser([field_type for _, field_type in type.fields])
    if type.labels is not None:
        from splicepy.values import enums

        return enums.parser(type)
    if type in t.JSON_TYPES:
        from splicepy.values.json import conversion as c

        read = {t.JSON: c.read_json, t.JSONB: c.read_jsonb, t.JSONPATH: c.read_jsonpath}[type]
        return lambda text, environment: read(_parse_string(text, environment))

    def refuse(text: str, environment: Environment) -> Value:
        raise SqlState.FEATURE_NOT_SUPPORTED.error(
            "input of anonymous composite types is not implemented"
            if type == t.RECORD
            else f"cannot accept a value of type {type.name}"
        )

    return refuse


def _array_parser(parse: Parser) -> Parser:
    from splicepy.values.composite_text import split_array

    def parse_array(text: str, environment: Environment) -> Value:
        texts, bounds = split_array(_parse_string(text, environment))
        elements = (None if each is None else parse(each, environment) for each in texts)
        return t.make_array(elements, bounds)

    return parse_array


def _record_parser(types: list[SqlType]) -> Parser:
    from splicepy.values.casts import modifier_cast
    from splicepy.values.composite_text import split_record

    readers = [(parser(type), modifier_cast(type, explicit=False)) for type in types]

    def parse_record(text: str, environment: Environment) -> Value:
        fields = []
        texts = split_record(_parse_string(text, environment), len(types))
        for (parse, fitter), each in zip(readers, texts, strict=True):
            value = None if each is None else parse(each, environment)
            fields.append(fitter.call(value) if fitter and each is not None else value)
        return tuple(fields)

    return parse_record


def formatter(type: SqlType) -> Formatter:
    if write := PLAIN_FORMATTERS.get(type.base):
        return lambda value, environment: write(value)
    if type.oid == t.TIMESTAMPTZ.oid:
        return datetime_output.format_timestamptz
    if type.oid == t.INTERVAL.oid:
        return datetime_output.format_styled_interval
    if type in t.REG_TYPES:
        return lambda oid, environment: str(environment.introspect("output", type.name, oid))
    if type.labels is not None:
        from splicepy.values import enums

        return enums.formatter(type)
    return _composite_formatter(type)


def _composite_formatter(type: SqlType) -> Formatter:
    from splicepy.values.composite_text import join_array, join_record
    from splicepy.values.shapes import reshaped

    if type.element is not None:
        write = formatter(type.element)
        return lambda array, environment: join_array(
            reshaped(array, (None if each is None else write(each, environment) for each in array))
        )
    writers = [formatter(field_type) for _, field_type in type.fields or ()]
    return lambda record, environment: join_record(
        None if field is None else write(field, environment)
        for write, field in zip(writers, record, strict=True)
    )


def _simple_types(type: SqlType) -> list[SqlType]:
    """The type itself, or those that an array or a record is made of."""
    if type.element is not None:
        return _simple_types(type.element)
    if type.fields is not None:
        return [each for _, field_type in type.fields for each in _simple_types(field_type)]
    return [type.base]


def depends_on_environment(type: SqlType) -> bool:
    """Whether the same text can give different values: by 'now', a setting or the catalog."""
    moments = (t.DATE, t.TIME, t.TIMETZ, t.TIMESTAMP, t.TIMESTAMPTZ)
    return any(each in moments or each in t.REG_TYPES for each in _simple_types(type))


def names_objects(type: SqlType) -> bool:
    """Whether its text is made of names in the catalog, as that of a regclass is."""
    return any(each in t.REG_TYPES for each in _simple_types(type))


def has_fixed_text(type: SqlType) -> bool:
    """Whether a value always has the same text: a zone can change, and a label be renamed."""
    return all(each in PLAIN_FORMATTERS for each in _simple_types(type))
