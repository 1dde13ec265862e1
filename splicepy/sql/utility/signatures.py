"""A routine's name and arguments. Telling an argument's name from its type takes looking ahead."""

from __future__ import annotations

from typing import Any

from splicepy.sql.cursor import is_function_name, is_name
from splicepy.sql.expressions.type_names import read_declared_type, starts_type
from splicepy.sql.reader import StatementReader
from splicepy.sql.syntax.definitions import SourceExpression
from splicepy.sql.syntax.queries import Name, TypeName
from splicepy.sql.syntax.routines import Argument, Signature
from splicepy.sql.tokens import Token
from splicepy.sql.utility.grammar import Phrase

_MODES = ("in", "out", "inout", "variadic")


def starts_routine_name(token: Token) -> bool:
    return is_name(token) or is_function_name(token)


def read_routine_name(reader: StatementReader) -> Name:
    if is_name(reader.token) and reader.peek().key == ".":
        return reader.object_name()
    token = reader.advance()
    if not is_function_name(token):  # A word such as POSITION could only be a schema's name.
        raise reader.syntax_error()
    return Name(token.value, None, token.position)


def read_arguments(reader: StatementReader, *, defaults: bool = True) -> tuple[Argument, ...]:
    if reader.take_words("( )"):
        return ()
    return reader.enclosed(lambda: reader.separated(lambda: _argument(reader, defaults)))


def _argument(reader: StatementReader, defaults: bool) -> Argument:
    mode, name, default = _mode(reader), None, None
    following = reader.peek()
    if is_function_name(reader.token) and (starts_type(following) or following.key in _MODES):
        name = reader.advance().value
        mode = mode or _mode(reader)
    declared = read_declared_type(reader)
    if defaults and reader.take_any("default", "="):
        first = reader.token
        default = SourceExpression(reader.expression(), reader.text_since(first))
    return Argument(name, declared, mode or "in", default)


def _mode(reader: StatementReader) -> Any:
    return "inout" if reader.take_words("in out") else reader.take_any(*_MODES)


def _signature(reader: StatementReader) -> Signature:
    is_bare = is_name(reader.token) and reader.peek().key != "("
    name = reader.object_name() if is_bare else read_routine_name(reader)
    if reader.key != "(":
        return Signature(name)
    types = []
    for argument in read_arguments(reader, defaults=False):
        if not isinstance(argument.type, TypeName):
            reader.refuse("%TYPE in a routine's signature", argument.type.position)
        elif argument.mode != "out":
            types.append(argument.type)
    return Signature(name, tuple(types))


SIGNATURE = Phrase(starts_routine_name, _signature)
