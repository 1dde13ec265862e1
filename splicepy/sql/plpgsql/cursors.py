"""OPEN, FETCH, MOVE and CLOSE, and the declaration of a cursor."""

from __future__ import annotations

from typing import Any

from splicepy.errors import SqlState
from splicepy.sql.expressions.type_names import read_declared_type
from splicepy.sql.plpgsql.fragments import is_variable
from splicepy.sql.plpgsql.statements import SimpleStatementReader
from splicepy.sql.syntax import procedural as tree
from splicepy.sql.syntax.queries import Constant, Expression

_ONE = Constant("number", "1")
_SINGLE_MOVES = {
    "next": ("forward", _ONE),
    "prior": ("backward", _ONE),
    "first": ("absolute", _ONE),
    "last": ("absolute", Constant("number", "-1")),
}


class CursorReader(SimpleStatementReader):
    def scroll_option(self) -> bool | None:
        return False if self.take_words("no scroll") else self.take("scroll") or None

    def cursor_declaration(self, line: int, name: str) -> tree.CursorVariable:
        scroll = self.scroll_option()
        self.expect("cursor")
        arguments: tuple[tree.Variable, ...] = ()
        if self.take("("):
            arguments = self.separated(
                lambda: tree.Variable(line, self.variable(), read_declared_type(self, rows=True))
            )
            self.expect(")")
        self.expect_any("for", "is")
        query = self.as_statement(self.tokens_until(";"))
        return tree.CursorVariable(line, name, arguments, query, scroll)

    def cursor_statement(self, line: int) -> tree.Step:
        keyword = self.advance().key
        if keyword == "open":
            return self.opening(line)
        if keyword == "close":
            return tree.Close(line, self.target())
        position = self.token.position
        direction, count = self._direction()
        cursor = self.target()
        if keyword == "move":
            return tree.FetchRow(line, cursor, direction, count, ())
        if direction in ("forward", "backward") and count is not _ONE:
            message = "FETCH statement cannot return multiple rows"
            raise SqlState.FEATURE_NOT_SUPPORTED.error(message, position=position)
        self.expect("into")
        return tree.FetchRow(line, cursor, direction, count, self.separated(self.target))

    def opening(self, line: int) -> tree.Open:
        cursor = self.target()
        if self.take("("):
            arguments = self.separated(self._argument)
            self.expect(")")
            return tree.Open(line, cursor, arguments)
        if self.key not in ("no", "scroll", "for"):
            return tree.Open(line, cursor)
        scroll = self.scroll_option()
        self.expect("for")
        return tree.Open(line, cursor, (), self.row_source(";"), scroll)

    def _argument(self) -> tuple[str | None, Expression]:
        name = None
        if is_variable(self.token) and self.peek().key in (":=", "=>"):
            name = self.variable()
            self.advance()
        return name, self.expression_until(",", ")")

    def _direction(self) -> tuple[Any, Expression | None]:
        if self.peek().key in ("into", ";", "."):
            return "forward", _ONE
        count: Expression | None = _ONE
        if self.key in _SINGLE_MOVES:
            direction, count = _SINGLE_MOVES[self.advance().key]
        else:
            direction = self.take_any("absolute", "relative", "forward", "backward") or "forward"
            is_counted = direction in ("absolute", "relative")
            if not is_counted and self.take("all"):
                count = None
            elif is_counted or self.key not in ("from", "in"):
                count = self.expression_until("from", "in")
        self.expect_any("from", "in")
        return direction, count
