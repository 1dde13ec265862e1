"""The SQL inside a body: each fragment's tokens go to a reader of their own."""

from __future__ import annotations

import re
from bisect import bisect_left

from msgspec.structs import replace

from splicepy.errors import DatabaseError, SqlState
from splicepy.sql.cursor import is_label
from splicepy.sql.parser import read_whole
from splicepy.sql.reader import StatementReader
from splicepy.sql.syntax.commands import Statement
from splicepy.sql.syntax.procedural import Into, RunSql, Target
from splicepy.sql.syntax.queries import Expression, Query, ScalarSubquery, Select, Star
from splicepy.sql.tokens import Token, error_near

_RESERVED = frozenset(
    {"all", "begin", "by", "case", "declare", "else", "end", "execute", "for", "foreach", "from"}
    | {"if", "in", "into", "loop", "not", "null", "or", "strict", "then", "to", "using", "when"}
    | {"while"}
)


def is_variable(token: Token) -> bool:
    return token.kind == "parameter" or (is_label(token) and token.key not in _RESERVED)


class FragmentReader(StatementReader):
    def __init__(self, text: str) -> None:
        super().__init__(text)
        self._line_breaks = [found.start() for found in re.finditer("\n", text)]

    @property
    def line(self) -> int:
        return bisect_left(self._line_breaks, self.token.position - 1) + 1

    def fault(self, problem: str, token: Token | None = None) -> DatabaseError:
        token = token or self.token
        return error_near(problem, self.text, token.position - 1, token.end)

    def variable(self) -> str:
        token = self.require(is_variable)
        return f"${token.value}" if token.kind == "parameter" else token.value

    def target(self) -> Target:
        position = self.token.position
        return Target(tuple(self.dotted(self.variable())), (), position)

    def into(self) -> Into:
        self.expect("into")
        strict = self.take("strict")
        return Into(self.separated(self.target), strict)

    def tokens_until(self, *ends: str) -> list[Token]:
        """Pass to the first of `ends` that is outside parentheses and brackets."""
        start, depth = self.index, 0
        while depth or self.key not in ends:
            if self.key == ";" or self.index == len(self.tokens) - 1:
                raise self.syntax_error()
            depth += (self.key in ("(", "[")) - (self.key in (")", "]"))
            if depth < 0:
                raise self.fault("mismatched parentheses")
            self.advance()
        return self.tokens[start : self.index]

    def expression_until(self, *ends: str) -> Expression:
        return self.as_expression(self.tokens_until(*ends))

    def as_expression(self, tokens: list[Token]) -> Expression:
        """It is what may follow SELECT, short of a set operation."""
        query = self.as_selected(tokens)
        if not isinstance(query.body, Select):
            operators = (each for each in tokens if each.key in ("union", "intersect", "except"))
            raise self.fault("syntax error", next(operators))
        items = query.body.items
        is_bare = len(items) == 1 and query == Query(Select(items))
        if is_bare and not isinstance(items[0].expression, Star):
            return items[0].expression
        return ScalarSubquery(query, tokens[0].position)

    def as_selected(self, tokens: list[Token]) -> Query:
        if not tokens:
            raise self.fault("missing expression")
        position = tokens[0].position
        query = self.as_statement([Token("word", "select", "select", position, position), *tokens])
        if not isinstance(query, Query):
            raise self.fault("syntax error", next(each for each in tokens if each.key == "into"))
        return query

    def as_statement(self, tokens: list[Token]) -> Statement:
        """Parse tokens that end where this reader now stands."""
        if not tokens:
            raise self.fault("missing SQL statement")
        own: list[Token] = []
        unclosed: list[Token] = []
        for token in tokens:
            if token.key == "(":
                unclosed.append(replace(token, closer=len(tokens)))
            elif token.key == ")" and unclosed:
                unclosed.pop().closer = len(own)
            own.append(unclosed[-1] if token.key == "(" else token)
        own.append(Token("end", "", "", self.token.position, self.token.end))
        return read_whole(StatementReader(self.text, own))

    def sql_statement(self) -> RunSql:
        """Up to its semicolon, with any INTO taken out."""
        line, first = self.line, self.token
        tokens: list[Token] = []
        into = None
        gap = (first.position - 1, first.position - 1)
        while self.key != ";":
            if self.index == len(self.tokens) - 1:
                raise self.syntax_error()
            if self.key != "into" or not tokens or tokens[-1].key in ("insert", "merge", "as", "."):
                tokens.append(self.advance())
            elif into:
                raise self.fault("INTO specified more than once")
            else:
                start = self.token.position - 1
                into = self.into()
                gap = (start, self.token.position - 1)
        statement = self.as_statement(tokens)
        before, after = self.text[first.position - 1 : gap[0]], self.text[gap[1] : tokens[-1].end]
        return RunSql(line, statement, (before + " " * (gap[1] - gap[0]) + after).rstrip(), into)


def invalid(message: str, position: int | None = None) -> DatabaseError:
    return SqlState.SYNTAX_ERROR.error(message, position=position)
