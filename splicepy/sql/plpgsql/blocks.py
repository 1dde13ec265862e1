"""Blocks, their declarations, and the statements that nest."""

from __future__ import annotations

from typing import Any, NamedTuple

from splicepy.errors import SqlState, unsupported
from splicepy.sql import limits
from splicepy.sql.expressions.operators import read_collation
from splicepy.sql.expressions.type_names import read_declared_type
from splicepy.sql.plpgsql.cursors import CursorReader
from splicepy.sql.plpgsql.fragments import invalid, is_variable
from splicepy.sql.syntax import procedural as tree
from splicepy.sql.syntax.queries import Expression

_AFTER_STEPS = ("end", "else", "elsif", "elseif", "when", "exception")


def parse_body(text: str, routine: str | None = None) -> tree.Body:
    """The tree of a body. The routine's name, if it has one, is the outermost label."""
    limits.check_text(text)
    reader = _BodyReader(text, routine)
    try:
        body = reader.body()
    except RecursionError:  # The host program left less stack than the limits assume.
        raise limits.too_deep() from None
    if reader.deferred:
        raise reader.deferred
    return body


class _Scope(NamedTuple):
    label: str | None
    is_loop: bool


class _BodyReader(CursorReader):
    def __init__(self, text: str, routine: str | None) -> None:
        super().__init__(text)
        self._scopes = [_Scope(routine, False)]
        self._depth = 0
        self._cursors: set[str] = set()  # The names of those declared so far.

    def body(self) -> tree.Body:
        conflict: Any = "error"
        while self.take("#"):
            if self.key in ("option", "print_strict_params"):
                raise unsupported(f"#{self.key}", self.token.position)
            self.expect("variable_conflict")
            conflict = self.expect_any("error", "use_variable", "use_column")
        block = self._block(self._opening_label())
        self.take(";")
        if self.token.kind != "end":
            raise self.syntax_error()
        return tree.Body(block, conflict)

    def _opening_label(self) -> str | None:
        if not self.take("<<"):
            return None
        label = self.variable()
        self.expect(">>")
        return label

    def _closing_label(self, label: str | None) -> None:
        self._scopes.pop()
        position = self.token.position
        if is_variable(self.token) and (found := self.variable()) != label:
            fault = (
                f'differs from block\'s label "{label}"'
                if label
                else "specified for unlabeled block"
            )
            raise invalid(f'end label "{found}" {fault}', position)

    def _block(self, label: str | None) -> tree.Block:
        declarations: dict[str, tree.Declaration] = {}
        while self.take("declare"):
            while self.key not in ("begin", "declare"):
                token, declaration = self.token, self._declaration()
                if declarations.setdefault(declaration.name, declaration) is not declaration:
                    raise self.fault("duplicate declaration", token)
                self.expect(";")
        line = self.line
        self.expect("begin")
        self._scopes.append(_Scope(label, False))
        body = self._steps()
        handlers: list[tree.Handler] = []
        if self.take("exception"):
            while not handlers or self.key == "when":
                handlers.append(self._handler())
        self.expect("end")
        self._closing_label(label)
        return tree.Block(line, label, tuple(declarations.values()), body, tuple(handlers))

    def _declaration(self) -> tree.Declaration:
        line, name = self.line, self.variable()
        if self.take("alias"):
            self.expect("for")
            return tree.VariableAlias(line, name, self.target())
        if self.key in ("cursor", "scroll") or self.at("no", "scroll"):
            self._cursors.add(name)
            return self.cursor_declaration(line, name)
        constant = self.take("constant")
        declared = read_declared_type(self, rows=True)
        if self.take("collate"):
            read_collation(self)
        position, not_null = self.token.position, self.take_words("not null")
        default = self.expression_until(";") if self.take_any(":=", "=", "default") else None
        if not_null and default is None:
            raise SqlState.NULL_VALUE_NOT_ALLOWED.error(
                f'variable "{name}" must have a default value, since it\'s declared NOT NULL',
                position=position,
            )
        return tree.Variable(line, name, declared, default, constant, not_null)

    def _handler(self) -> tree.Handler:
        self.expect("when")
        conditions = [self.condition()]
        while self.take("or"):
            conditions.append(self.condition())
        self.expect("then")
        return tree.Handler(tuple(conditions), self._steps())

    def _steps(self) -> tree.Steps:
        self._depth += 1
        if self._depth > limits.MAX_BLOCK_DEPTH:
            raise SqlState.STATEMENT_TOO_COMPLEX.error(
                f"statements are nested more than {limits.MAX_BLOCK_DEPTH} levels deep"
            )
        steps = []
        while self.key not in _AFTER_STEPS or self.at_assignment():
            if self.key == ";":
                raise self.syntax_error()
            if not self.take("null"):
                steps.append(self._step())
            self.expect(";")
        self._depth -= 1
        return tuple(steps)

    def _step(self) -> tree.Step:
        label = self._opening_label()
        line = self.line
        if self.key in ("declare", "begin"):
            return self._block(label)
        if self.key in ("loop", "while"):
            condition = self.expression_until("loop") if self.take("while") else None
            return tree.Loop(line, label, condition, self._loop_body(label))
        if self.take("for"):
            return self._for(line, label)
        if self.take("foreach"):
            return self._for_each(line, label)
        if label:
            raise self.syntax_error()
        if self.take("if"):
            return self._if(line)
        if self.take("case"):
            return self._case(line)
        if self.key in ("exit", "continue") and not self.at_assignment():
            return self._exit(line)
        if self.key in ("open", "fetch", "move", "close") and not self.at_assignment():
            return self.cursor_statement(line)
        return self.simple_statement()

    def _loop_body(self, label: str | None) -> tree.Steps:
        self.expect("loop")
        self._scopes.append(_Scope(label, True))
        body = self._steps()
        self.expect("end", "loop")
        self._closing_label(label)
        return body

    def _for(self, line: int, label: str | None) -> tree.Step:
        targets = self.separated(self.target)
        self.expect("in")
        names_cursor = is_variable(self.token) and self.token.value in self._cursors
        if names_cursor and self.peek().key in ("(", "loop"):
            if len(targets) > 1 or len(targets[0].path) > 1:
                message = "cursor FOR loop must have only one target variable"
                raise invalid(message, targets[0].position)
            opening = self.opening(line)
            return tree.ForCursor(line, label, targets[0].path[0], opening, self._loop_body(label))
        start = self.index
        reverse = self.take("reverse")
        first = self.tokens_until("..", "loop")
        if self.key == "loop":
            self.seek(start)
            if reverse:
                raise invalid("cannot specify REVERSE in query FOR loop", self.token.position)
            return tree.ForRows(
                line, label, targets, self.row_source("loop"), self._loop_body(label)
            )
        if len(targets) > 1:
            raise invalid(
                "integer FOR loop must have only one target variable", targets[0].position
            )
        lower = self.as_expression(first)
        self.expect("..")
        upper = self.expression_until("by", "loop")
        step = self.expression_until("loop") if self.take("by") else None
        variable = ".".join(targets[0].path)
        return tree.ForRange(
            line, label, variable, lower, upper, step, reverse, self._loop_body(label)
        )

    def _for_each(self, line: int, label: str | None) -> tree.ForEach:
        targets = self.separated(self.target)
        dimensions = self.integer() if self.take("slice") else 0
        self.expect("in", "array")
        array = self.expression_until("loop")
        return tree.ForEach(line, label, targets, array, dimensions, self._loop_body(label))

    def _if(self, line: int) -> tree.If:
        branches: list[tuple[Expression, tree.Steps]] = []
        while not branches or self.take_any("elsif", "elseif"):
            condition = self.expression_until("then")
            self.expect("then")
            branches.append((condition, self._steps()))
        otherwise = self._steps() if self.take("else") else ()
        self.expect("end", "if")
        return tree.If(line, tuple(branches), otherwise)

    def _case(self, line: int) -> tree.CaseStatement:
        operand = None if self.key == "when" else self.expression_until("when")
        ends = ("then",) if operand is None else (",", "then")
        branches = []
        while self.take("when"):
            values = self.separated(lambda: self.expression_until(*ends))
            self.expect("then")
            branches.append((values, self._steps()))
        otherwise = self._steps() if self.take("else") else None
        self.expect("end", "case")
        return tree.CaseStatement(line, operand, tuple(branches), otherwise)

    def _exit(self, line: int) -> tree.Exit:
        keyword = self.advance()
        continues, position = keyword.key == "continue", self.token.position
        label = self.variable() if is_variable(self.token) else None
        if label:
            scope = next((each for each in reversed(self._scopes) if each.label == label), None)
            if scope is None:
                place = "attached to any block or loop enclosing this statement"
                raise invalid(f'there is no label "{label}" {place}', position)
            if continues and not scope.is_loop:
                raise invalid(f'block label "{label}" cannot be used in CONTINUE', position)
        elif not any(scope.is_loop for scope in self._scopes):
            message = f"{keyword.key.upper()} cannot be used outside a loop"
            raise invalid(message + ", unless it has a label" * (not continues), keyword.position)
        condition = self.expression_until(";") if self.take("when") else None
        return tree.Exit(line, continues, label, condition)
