"""Run sqlglot's parser over the tokens of the statement's reader.

Invariant: the reader alone holds the current place, so either of the two may move it. sqlglot
recognises other dialects' syntax by token type or by text. It is shown only the types and the
phrases listed here, which keeps that syntax out of the methods that are inherited.
"""

from __future__ import annotations

from typing import Any, NoReturn, TypeVar

from sqlglot import exp
from sqlglot.dialects.dialect import Dialect
from sqlglot.parser import Parser
from sqlglot.tokenizer_core import Token, TokenType

from splicepy.sql.expressions.base import Reader

E = TypeVar("E", bound=exp.Expr)

_NAMED_ALIKE = (
    *("select", "all", "distinct", "on", "from", "where", "having", "asc", "desc"),
    *("union", "intersect", "except"),
)
_TOKENS = {
    key: Token(token_type, key)
    for key, token_type in {
        **{word: TokenType[word.upper()] for word in _NAMED_ALIKE},
        "as": TokenType.ALIAS,
        ",": TokenType.COMMA,
        "(": TokenType.L_PAREN,
        ")": TokenType.R_PAREN,
    }.items()
}
_OPAQUE = Token(TokenType.VAR, "")
_PHRASE_STARTS = frozenset({"NULLS", "FOR", "OF", "NOWAIT", "SKIP"})

# Settings go on an instance, since a subclass of Dialect would enter sqlglot's global registry.
_DIALECT = Dialect()
_DIALECT.NULL_ORDERING = "nulls_are_large"
_DIALECT.INTERSECT_BINDS_TIGHTER_THAN_UNION_AND_EXCEPT = True


class Finished(exp.Expression):
    """A leaf of sqlglot's tree that holds, as `this`, a part already in our own form."""


class BridgedParser(Parser):
    MODIFIERS_ATTACHED_TO_SET_OP = False

    def __init__(self, reader: Reader) -> None:
        # Parser.__init__ would set up a place of its own.
        self.reader = reader
        self.dialect = _DIALECT
        self._prev_comments = []

    @property
    def _index(self) -> int:  # type: ignore[override]
        return self.reader.index

    @property
    def _prev(self) -> Token:  # type: ignore[override]
        return _TOKENS.get(self.reader.peek(-1).key, _OPAQUE)

    @property
    def _curr(self) -> Token:  # type: ignore[override]
        return _TOKENS.get(self.reader.key, _OPAQUE)

    @property
    def _next(self) -> Token:  # type: ignore[override]
        return _TOKENS.get(self.reader.peek().key, _OPAQUE)

    def _advance(self, times: int = 1) -> None:
        self.reader.seek(self.reader.index + times)

    def _match_text_seq(self, *texts: str, advance: bool = True) -> bool:
        reader = self.reader
        if texts[0] not in _PHRASE_STARTS:
            return False
        for matched, text in enumerate(texts):
            if reader.peek(matched).key != text.lower():
                if texts[0] != "NULLS":  # Which is a keyword only before FIRST or LAST.
                    reader.valid_before = max(reader.valid_before, reader.index + matched)
                return False
        if advance:
            self._advance(len(texts))
        return True

    def raise_error(self, message: str, token: Token = _OPAQUE) -> NoReturn:
        raise self.reader.syntax_error()

    def expression(self, instance: E, *_: Any, **__: Any) -> E:
        """Nodes need no comments and no validation: the conversion accounts for each argument."""
        return instance

    def _parse_disjunction(self) -> Finished:
        return Finished(this=self.reader.expression())
