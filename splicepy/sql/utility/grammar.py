"""Drive a lark LALR grammar with our tokens.

A word is a keyword where the grammar can take it as one and go on, and otherwise a name, so the
grammars list no unreserved words. Terminals such as EXPRESSION stand for a whole phrase, which
the reader parses. Trees are built only from a statement that has parsed to its end.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import lark
from lark.exceptions import VisitError
from lark.parsers.lalr_analysis import Shift

from splicepy.sql.cursor import integer_value, is_integer, is_label, is_name
from splicepy.sql.expressions.type_names import read_type, starts_type
from splicepy.sql.keywords import RESERVED
from splicepy.sql.reader import PLANNABLE_STARTS, StatementReader
from splicepy.sql.syntax.definitions import SourceExpression
from splicepy.sql.tokens import Token
from splicepy.sql.utility.builder import Builder, Keyword

_END = "$END"
_QUERY_STARTS = ("select", "values", "table", "with", "(")


class Phrase(NamedTuple):
    """A terminal that is not a keyword or a symbol."""

    starts: Callable[[Token], bool]
    read: Callable[[StatementReader], object]


class Source(NamedTuple):
    """A query or a statement, with its text as written."""

    tree: Any
    text: str


def with_text(
    read: Callable[[StatementReader], Any], pair: Callable[[Any, str], object]
) -> Callable[[StatementReader], object]:
    def read_with_text(reader: StatementReader) -> object:
        first = reader.token
        return pair(read(reader), reader.text_since(first))

    return read_with_text


def _value(reader: StatementReader) -> str:
    return reader.advance().value


def _rest(reader: StatementReader) -> None:
    reader.skip_statement()


def is_inside(token: Token) -> bool:
    return token.kind not in ("end", "error") and token.key != ";"


_COMMON_PHRASES = {
    "NAME": Phrase(is_name, _value),
    "WORD": Phrase(lambda token: is_label(token) and token.key not in RESERVED, _value),
    "LABEL": Phrase(is_label, _value),
    "OBJECT": Phrase(is_name, StatementReader.object_name),
    "STRING": Phrase(lambda token: token.kind == "string", _value),
    "INTEGER": Phrase(is_integer, lambda reader: integer_value(reader.advance())),
    "NUMBER": Phrase(lambda token: token.kind == "number", _value),
    "RELATION": Phrase(
        lambda token: is_name(token) or token.key == "only", StatementReader.relation
    ),
    "TYPE_NAME": Phrase(starts_type, read_type),
    "EXPRESSION": Phrase(is_inside, with_text(StatementReader.expression, SourceExpression)),
    "QUERY": Phrase(
        lambda token: token.key in _QUERY_STARTS, with_text(StatementReader.query, Source)
    ),
    "PLANNABLE": Phrase(
        lambda token: token.key in PLANNABLE_STARTS, with_text(StatementReader.plannable, Source)
    ),
    "_PARENTHESES": Phrase(lambda token: token.key == "(", StatementReader.skip_enclosed),
    "_REST": Phrase(is_inside, _rest),
}


class _NoLexer(lark.lexer.Lexer):
    def __init__(self, configuration: object) -> None:
        pass

    def lex(self, *_: Any) -> Iterator[lark.Token]:
        return iter(())


class Grammar:
    def __init__(
        self, files: tuple[str, ...], builder: Builder, phrases: dict[str, Phrase]
    ) -> None:
        paths = (Path(__file__).with_name(f"{name}.lark") for name in (*files, "common"))
        source = "".join(path.read_text(encoding="utf-8") for path in paths)
        self._lark = lark.Lark(source, parser="lalr", lexer=_NoLexer)
        self._builder = builder
        self._phrases = _COMMON_PHRASES | phrases
        self._keywords = {
            terminal.pattern.value: terminal.name for terminal in self._lark.terminals
        }
        self._states = self._lark.parse_interactive("").parser_state.parse_conf.states

    def read(self, reader: StatementReader) -> Any:
        parser = self._lark.parse_interactive("")
        while (terminal := self._choose(parser.parser_state.state_stack, reader)) != _END:
            value: object
            if terminal in self._phrases:
                value = self._phrases[terminal].read(reader)
            else:
                value = keyword = Keyword(reader.key)
                keyword.position = reader.advance().position
            token = lark.Token(terminal, "")
            token.value = value
            parser.feed_token(token)
        tree = parser.feed_token(lark.Token(_END, ""))
        if reader.deferred:
            raise reader.deferred
        try:
            return self._builder.transform(tree)
        except VisitError as error:
            raise error.orig_exc from None

    def _choose(self, stack: list[Any], reader: StatementReader) -> str:
        readings = list(self._readings(stack, reader.token))
        if not readings:
            raise reader.syntax_error()
        terminal, after = readings[0]
        if len(readings) > 1 and terminal not in self._phrases:
            is_dead_end = next(self._readings(after, reader.peek()), None) is None
            if is_dead_end and readings[1][0] != "_REST":
                reader.valid_before = max(reader.valid_before, reader.index + 1)
                return readings[1][0]
        return terminal

    def _readings(self, stack: list[Any], token: Token) -> Iterator[tuple[str, list[Any]]]:
        """Each terminal that the token can be here, keyword first, with the stack it leads to."""
        if token.kind == "end" or token.key == ";":
            terminals = [_END]
        else:
            actions = self._states[stack[-1]]
            terminals = [self._keywords[token.key]] if token.key in self._keywords else []
            terminals += [
                name
                for name, phrase in self._phrases.items()
                if name in actions and phrase.starts(token)
            ]
        for terminal in terminals:
            if after := self._shifted(stack, terminal):
                yield terminal, after

    def _shifted(self, stack: list[Any], terminal: str) -> list[Any] | None:
        """Try a terminal on a copy of the stack. LALR states alone admit more than can follow."""
        stack = stack.copy()
        while step := self._states[stack[-1]].get(terminal):
            action, target = step
            if action is Shift:
                return [*stack, target]
            del stack[len(stack) - len(target.expansion) :]
            if target.origin.name == "start":
                return stack
            stack.append(self._states[stack[-1]][target.origin.name][1])
        return None
