"""The statements that hold no others. Each method stops at its statement's semicolon."""

from __future__ import annotations

import re
from typing import Any

from splicepy.errors import unsupported
from splicepy.sql.expressions.operands import read_subscripts
from splicepy.sql.plpgsql.fragments import FragmentReader, invalid, is_variable
from splicepy.sql.syntax import procedural as tree
from splicepy.sql.syntax.commands import Statement
from splicepy.sql.syntax.queries import Expression

_LEVELS = ("debug", "log", "info", "notice", "warning", "exception")
_RAISE_OPTIONS = (
    *("errcode", "message", "detail", "hint"),
    *("column", "constraint", "datatype", "table", "schema"),
)
_STACKED_ITEMS = (
    *("returned_sqlstate", "message_text", "column_name", "constraint_name", "table_name"),
    *("schema_name", "pg_datatype_name", "pg_exception_detail", "pg_exception_hint"),
    "pg_exception_context",
)


class SimpleStatementReader(FragmentReader):
    def at_assignment(self) -> bool:
        return is_variable(self.token) and self.peek().key in (":=", "=", "[", ".")

    def simple_statement(self) -> tree.Step:
        line = self.line
        if self.at_assignment():
            return self._assignment(line)
        match self.take_any("return", "raise", "assert", "perform", "execute", "get"):
            case "return":
                return self._return(line)
            case "raise":
                return self._raise(line)
            case "assert":
                condition = self.expression_until(",", ";")
                message = self.expression_until(";") if self.take(",") else None
                return tree.Assert(line, condition, message)
            case "perform":
                tokens = self.tokens_until(";")
                query = self.as_selected(tokens)
                text = self.text[tokens[0].position - 1 : tokens[-1].end]
                return tree.Perform(line, query, f"SELECT {text}")
            case "execute":
                return self._execute(line)
            case "get":
                return self._diagnostics(line)
        return self.sql_statement()

    def row_source(self, end: str) -> Statement | tree.DynamicSql:
        if not self.take("execute"):
            return self.as_statement(self.tokens_until(end))
        return tree.DynamicSql(self.expression_until("using", end), self._parameters(end))

    def condition(self) -> tree.Condition:
        if not self.take("sqlstate"):
            return tree.Condition(self.variable())
        code = self.string()
        if not re.fullmatch("[0-9A-Z]{5}", code.value):
            raise self.fault("invalid SQLSTATE code", code)
        return tree.Condition(sqlstate=code.value)

    def _parameters(self, *ends: str) -> tuple[Expression, ...]:
        if not self.take("using"):
            return ()
        return self.separated(lambda: self.expression_until(",", *ends))

    def _assignment(self, line: int) -> tree.Assign:
        target = self.target()
        subscripts = read_subscripts(self)
        if self.key == ".":
            raise unsupported("assigning to a field of an array's element", self.token.position)
        self.expect_any(":=", "=")
        target = tree.Target(target.path, subscripts, target.position)
        return tree.Assign(line, target, self.expression_until(";"))

    def _return(self, line: int) -> tree.Step:
        if self.take("query"):
            return tree.ReturnQuery(line, self.row_source(";"))
        node = tree.ReturnNext if self.take("next") else tree.Return
        return node(line, None if self.key == ";" else self.expression_until(";"))

    def _execute(self, line: int) -> tree.RunDynamic:
        text = self.expression_until("into", "using", ";")
        into = self.into() if self.key == "into" else None
        parameters = self._parameters("into", ";")
        if not into and self.key == "into":
            into = self.into()
        return tree.RunDynamic(line, tree.DynamicSql(text, parameters), into)

    def _raise(self, line: int) -> tree.Raise:
        if self.key == ";":
            return tree.Raise(line)
        level: Any = self.take_any(*_LEVELS) or "exception"
        condition = None
        message: tuple[str, ...] = ()
        arguments = []
        if self.token.kind == "string":
            message = _format_pieces(self.advance().value)
            while self.take(","):
                arguments.append(self.expression_until(",", "using", ";"))
            if len(arguments) != len(message) - 1:
                amount = "few" if len(arguments) < len(message) else "many"
                raise invalid(f"too {amount} parameters specified for RAISE")
        elif self.key != "using":
            condition = self.condition()
        options = self.separated(self._raise_option) if self.take("using") else ()
        return tree.Raise(line, level, condition, message, tuple(arguments), options)

    def _raise_option(self) -> tuple[str, Expression]:
        if not (name := self.take_any(*_RAISE_OPTIONS)):
            raise self.fault("unrecognized RAISE statement option")
        self.expect_any("=", ":=")
        return name, self.expression_until(",", ";")

    def _diagnostics(self, line: int) -> tree.GetDiagnostics:
        position = self.peek(-1).position
        stacked = self.take_any("current", "stacked") == "stacked"
        self.expect("diagnostics")
        items = self.separated(self._diagnostic_item)
        for _, item in items:
            if item != "pg_context" and (item in _STACKED_ITEMS) != stacked:
                area = "STACKED" if stacked else "CURRENT"
                message = (
                    f"diagnostics item {item.upper()} is not allowed in GET {area} DIAGNOSTICS"
                )
                raise invalid(message, position)
        return tree.GetDiagnostics(line, stacked, items)

    def _diagnostic_item(self) -> tuple[tree.Target, str]:
        target = self.target()
        self.expect_any("=", ":=")
        if not (item := self.take_any("row_count", "pg_context", *_STACKED_ITEMS)):
            raise self.fault("unrecognized GET DIAGNOSTICS item")
        return target, item


def _format_pieces(text: str) -> tuple[str, ...]:
    # No text holds a NUL, so one can stand in for a doubled percent sign.
    return tuple(piece.replace("\0", "%") for piece in text.replace("%%", "\0").split("%"))
