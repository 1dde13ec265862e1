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

from splicepy.errors import unsupported
from splicepy.sql.cursor import integer_value, is_integer, is_label, is_name
from splicepy.sql.keywords import RESERVED
from splicepy.sql.reader import StatementReader
from splicepy.sql.tokens import Token

_END = "$END"


class Phrase(NamedTuple):
    """A terminal that is not a keyword or a symbol."""

    starts: Callable[[Token], bool]
    read: Callable[[StatementReader], object]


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
    "_PARENTHESES": Phrase(lambda token: token.key == "(", StatementReader.skip_enclosed),
    "_REST": Phrase(is_inside, _rest),
}


@lark.v_args(inline=True)
class Builder(lark.Transformer[Any, Any]):
    """Has a method for each rule. A keyword arrives as its text; a phrase, as what it read."""

    def __default_token__(self, token: lark.Token) -> Any:
        return token.value

    def __default__(self, data: str, children: list[Any], meta: object) -> tuple[Any, ...]:
        return tuple(children)

    def words(self, *words: str) -> str:
        return " ".join(words)

    def refuse(self, *parts: object, prefix: str = "") -> None:
        """For a rule that keeps its keywords, which then name the feature."""
        words = [part for part in parts if isinstance(part, Keyword) and part.isalpha()]
        raise unsupported(prefix + " ".join(words).upper(), words[0].position)


class Keyword(str):
    position: int


class _NoLexer(lark.lexer.Lexer):
    def __init__(self, configuration: object) -> None:
        pass

    def lex(self, *_: Any) -> Iterator[lark.Token]:
        return iter(())


class Grammar:
    def __init__(self, file_name: str, builder: Builder, phrases: dict[str, Phrase]) -> None:
        source = Path(__file__).with_name(file_name).read_text(encoding="utf-8")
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
