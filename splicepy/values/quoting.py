"""Writing values into SQL text, with format and the quote functions, and reading names from it."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from functools import partial

from splicepy.errors import SqlState
from splicepy.values.casts import text_cast
from splicepy.values.reserved_words import quote_identifier
from splicepy.values.routines import (
    ANY,
    ANYELEMENT,
    Environment,
    Function,
    Template,
    contextual,
    infallible,
)
from splicepy.values.strings import check_size, lower
from splicepy.values.text import formatter, parser
from splicepy.values.types import BOOLEAN, INTEGER, TEXT, Row, SqlType, Value, array_of

_invalid = SqlState.INVALID_PARAMETER_VALUE.error
_SPECIFIER = re.compile(r"(?as)%(?:%|(?:(\d+)\$)?(-*)(?:(\d+)|(\*)(?:(\d+)(\$?))?)?(.?))")
_NAME = re.compile(
    r'(?a)\s*+(?:"((?:[^"]|"")++)"|((?:[A-Za-z_]|[^\0-\x7f])(?:[\w$]|[^\0-\x7f])*+))\s*+(\.?)'
)


def quote_nullable(text: str | None) -> str:
    if text is None:
        return "NULL"
    return "E" * ("\\" in text) + "'" + text.replace("'", "''").replace("\\", "\\\\") + "'"


def _quoting(name: str, types: tuple[SqlType, ...]) -> Function:
    cast = text_cast(types[0])

    def call(environment: Environment, value: Value) -> str:
        return quote_nullable(None if value is None else cast(value, environment))

    return contextual(name, types, TEXT, call, strict=name == "quote_literal")


def _parse_ident(text: str, strict: bool) -> Row:
    names, position = [], 0
    while match := _NAME.match(text, position):
        names.append(lower(match[2]) if match[2] else match[1].replace('""', '"'))
        position = match.end()
        if not match[3]:
            if strict and position < len(text):
                break
            return tuple(names)
    raise _invalid(f'string is not a valid identifier: "{text}"')


def _number(digits: str) -> int:
    if (number := int(digits.lstrip("0")[:11] or 0)) >= 2**31:
        raise SqlState.NUMERIC_VALUE_OUT_OF_RANGE.error("number is out of range")
    return number


def _position(digits: str | None) -> int | None:
    if digits and not _number(digits):
        raise _invalid("format specifies argument 0, but arguments are numbered from 1")
    return _number(digits) if digits else None


def _format(template: str, arguments: Sequence[str | None], environment: Environment) -> str:
    used = size = 0

    def take(position: int | None) -> str | None:
        nonlocal used
        used = position or used + 1
        if used > len(arguments):
            raise _invalid("too few arguments for format()")
        return arguments[used - 1]

    def expand(match: re.Match[str]) -> str:
        nonlocal size
        if match[0] == "%%":
            return "%"
        left, digits, star, width_digits, dollar, kind = match.groups()[1:]
        position, width = _position(match[1]), _number(digits or "0")
        if not kind:
            raise _invalid("unterminated format() type specifier")
        if width_digits and not dollar:
            raise _invalid('width argument position must be ended by "$"')
        width_position = _position(width_digits)
        if kind not in "sIL":
            raise _invalid(f'unrecognized format() type specifier "{kind}"')
        if star:
            given = take(width_position)
            width = 0 if given is None else parser(INTEGER)(given, environment)
        value = take(position)
        if kind == "I":
            if value is None:
                raise SqlState.NULL_VALUE_NOT_ALLOWED.error(
                    "null values cannot be formatted as an SQL identifier"
                )
            value = quote_identifier(value)
        text = quote_nullable(value) if kind == "L" else value or ""
        check_size(size := size + max(abs(width), len(text)))
        return text.ljust(abs(width)) if left or width < 0 else text.rjust(width)

    return _SPECIFIER.sub(expand, template)


def _formatting(types: tuple[SqlType, ...]) -> Function:
    formatters = [formatter(type) for type in types[1:]]

    def call(environment: Environment, template: str | None, *values: Value) -> str | None:
        pairs = zip(formatters, values, strict=True)
        texts = [None if value is None else write(value, environment) for write, value in pairs]
        return None if template is None else _format(template, texts, environment)

    return contextual("format", types, TEXT, call, strict=False)


def _counting_nulls(name: str, types: tuple[SqlType, ...]) -> Function:
    def count(*values: Value) -> int:
        return sum((value is None) == (name == "num_nulls") for value in values)

    return Function(name, types, INTEGER, count, strict=False, can_fail=False)


def routines() -> Iterator[Function | Template]:
    one = (TEXT,)
    yield infallible("quote_ident", one, TEXT, quote_identifier)
    yield infallible("quote_literal", one, TEXT, quote_nullable)
    yield Function("quote_nullable", one, TEXT, quote_nullable, strict=False, can_fail=False)
    for name in ("quote_literal", "quote_nullable"):
        yield Template(name, (ANYELEMENT,), partial(_quoting, name))
    yield Function(
        "parse_ident",
        (TEXT, BOOLEAN),
        array_of(TEXT),
        _parse_ident,
        parameters=("str", "strict"),
        defaults=(True,),
    )
    yield _formatting(one)
    yield Template("format", (TEXT, ANY), _formatting, variadic=True)
    for name in ("num_nulls", "num_nonnulls"):
        yield Template(name, (ANY,), partial(_counting_nulls, name), variadic=True)
