"""Type names, with SQL's keyword spellings turned into PostgreSQL's own."""

from __future__ import annotations

import re

from msgspec.structs import replace

from splicepy.errors import SqlState
from splicepy.sql.cursor import is_function_name, is_label
from splicepy.sql.expressions.base import Reader
from splicepy.sql.expressions.intervals import with_interval_fields
from splicepy.sql.syntax.queries import ColumnName, Constant, Expression, Name, TypeName
from splicepy.sql.syntax.routines import TypeOf
from splicepy.sql.tokens import Token

_PLAIN = {
    "int": "int4",
    "integer": "int4",
    "smallint": "int2",
    "bigint": "int8",
    "real": "float4",
    "boolean": "bool",
}
_DECIMALS = frozenset({"numeric", "decimal", "dec"})
_CHARACTERS = frozenset({"char", "character", "nchar", "national", "varchar"})
TYPE_KEYWORDS = frozenset(
    {*_PLAIN, *_DECIMALS, *_CHARACTERS, "float", "bit", "time", "timestamp", "interval"}
)


def starts_type(token: Token) -> bool:
    return is_function_name(token) or token.key in TYPE_KEYWORDS or token.key == "setof"


def at_keyword_literal(reader: Reader) -> bool:
    """Whether a type keyword opens a literal, as in `time '10:00'`, or names a column."""
    key, following = reader.key, reader.peek()
    if key == "double":
        return following.key == "precision"
    if key == "national":
        return following.key in ("char", "character")
    if following.key == "(":
        return key not in _PLAIN
    if following.key == "varying":
        return key in _CHARACTERS or key == "bit"
    if following.key == "without" or (following.key == "with" and reader.peek(2).key == "time"):
        return key in ("time", "timestamp")
    return following.kind == "string"


def read_type(reader: Reader) -> TypeName:
    if reader.key == "setof":
        reader.refuse("SETOF", reader.advance().position)
    element = read_element_type(reader)
    if reader.key not in ("[", "array"):
        return element
    array = replace(element, array=True)
    if reader.take("array"):
        if reader.take("["):
            reader.integer()
            reader.expect("]")
        return array
    while reader.take("["):
        if reader.key != "]":
            reader.integer()
        reader.expect("]")
    return array


def read_declared_type(reader: Reader, *, rows: bool = False) -> TypeName | TypeOf:
    """A routine's argument or variable may also borrow a type. `rows` allows %ROWTYPE."""
    length = 1
    while reader.peek(length).key == "." and is_label(reader.peek(length + 1)):
        length += 2
    if reader.peek(length).key != "%" or (length == 1 and not rows):
        return read_type(reader)
    position, path = reader.token.position, reader.dotted(reader.label())
    reader.expect("%")
    is_row = rows and reader.take("rowtype")
    if not is_row:
        reader.expect("type")
    return TypeOf(tuple(path), is_row, position)


def read_element_type(reader: Reader, *, of_literal: bool = False) -> TypeName:
    position = reader.token.position
    if reader.at("double", "precision"):
        reader.expect("double", "precision")
        return TypeName("float8", (), position)
    if reader.key in TYPE_KEYWORDS:
        name, modifiers = _keyword_type(reader, of_literal)
        if name == "interval" and not modifiers and not of_literal:
            return with_interval_fields(reader, TypeName(name, (), position))
        return TypeName(name, modifiers, position)
    qualified = reader.qualify(reader.dotted(reader.require(is_function_name).value), position)
    return named_type(qualified, _modifiers(reader, position))


def named_type(name: Name, modifiers: tuple[int, ...]) -> TypeName:
    schema = None if name.schema == "pg_catalog" else name.schema
    return TypeName(name.name, modifiers, name.position, schema=schema)


def _keyword_type(reader: Reader, of_literal: bool) -> tuple[str, tuple[int, ...]]:
    token = reader.advance()
    key = token.key
    if key in _PLAIN:
        return _PLAIN[key], ()
    if key in _DECIMALS:
        return "numeric", _modifiers(reader, token.position)
    if key == "float":
        return _float_type(reader), ()
    if key == "bit":
        return "varbit" if reader.take("varying") else "bit", _modifiers(reader, token.position)
    if key in _CHARACTERS:
        if key == "national":
            reader.expect_any("char", "character")
        if key == "varchar" or reader.take("varying"):
            return "varchar", _length(reader)
        return "bpchar", _length(reader) or (() if of_literal else (1,))
    precision = _length(reader)
    if key == "interval":
        return key, precision
    if reader.at("with", "time"):
        reader.expect("with", "time", "zone")
        key += "tz"
    elif reader.take("without"):
        reader.expect("time", "zone")
    return key, precision


def _float_type(reader: Reader) -> str:
    position = reader.peek().position
    (bits,) = _length(reader) or (53,)
    if not 1 <= bits <= 53:
        bound = "at least 1 bit" if bits < 1 else "less than 54 bits"
        raise SqlState.INVALID_PARAMETER_VALUE.error(
            f"precision for type float must be {bound}", position=position
        )
    return "float4" if bits <= 24 else "float8"


def _length(reader: Reader) -> tuple[int, ...]:
    return (reader.enclosed(reader.integer),) if reader.key == "(" else ()


def _modifiers(reader: Reader, position: int) -> tuple[int, ...]:
    if reader.key != "(":
        return ()
    return as_modifiers(reader, reader.enclosed(reader.expressions), position)


def as_modifiers(reader: Reader, items: tuple[Expression, ...], position: int) -> tuple[int, ...]:
    """The grammar takes any expressions as modifiers; only integers mean anything."""
    modifiers = []
    for item in items:
        if not isinstance(item, Constant | ColumnName):
            message = "type modifiers must be simple constants or identifiers"
            reader.defer(SqlState.SYNTAX_ERROR.error(message, position=position))
            continue
        text = item.text if isinstance(item, Constant) else item.name
        if re.fullmatch(r"-?[0-9]{1,10}", text):
            modifiers.append(int(text))
        else:
            message = f'invalid input syntax for type integer: "{text}"'
            reader.defer(SqlState.INVALID_TEXT_REPRESENTATION.error(message, position=position))
    return tuple(modifiers)
