"""Assembling and compiling generated source.

A program is one function. Helper functions are all defined at its top, and take the columns
that they read as arguments, so the source nests no deeper however deep the plan is.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from itertools import count
from typing import Any

from splicepy.errors import SqlState
from splicepy.planner.expressions import Var, in_order


def column(var: Var) -> str:
    return f"c{var.id}"


def pack(parts: Iterable[str]) -> str:
    """A tuple display, which also serves as a target to unpack into."""
    return "(" + "".join(f"{part}, " for part in parts) + ")"


def pack_columns(variables: Iterable[Var]) -> str:
    return pack(map(column, variables))


class Source:
    def __init__(self) -> None:
        self._constants: dict[str, Any] = {}
        self._names: dict[int, str] = {}
        self._numbers = count()
        self._prologue: dict[str, str] = {}
        self._helpers: list[str] = []
        self._lines: list[str] = []
        self._depth = 1

    def fresh(self, letter: str) -> str:
        return f"{letter}{next(self._numbers)}"

    def bind(self, value: object) -> str:
        """The name under which generated code finds the value."""
        if id(value) not in self._names:
            name = self._names[id(value)] = self.fresh("k")
            self._constants[name] = value
        return self._names[id(value)]

    def hoist(self, text: str) -> str:
        """The name of a value that is computed once, when the program starts."""
        if text not in self._prologue:
            self._prologue[text] = self.fresh("h")
        return self._prologue[text]

    def line(self, text: str) -> None:
        self._lines.append(" " * self._depth + text)

    @contextmanager
    def block(self, header: str) -> Iterator[None]:
        self.line(f"{header}:")
        self._depth += 1
        yield
        self._depth -= 1

    def helper(self, reads: Iterable[Var], write_body: Callable[[], None]) -> str:
        """Write a helper function, and return a call of it."""
        call = f"{self.fresh('f')}({', '.join(map(column, in_order(reads)))})"
        outer = self._lines, self._depth
        self._lines, self._depth = [], 1
        with self.block(f"def {call}"):
            write_body()
        self._helpers += self._lines
        self._lines, self._depth = outer
        return call

    def compile(self, parameters: str, *setup: str) -> Callable[..., Any]:
        prologue = [*setup, *(f"{name} = {text}" for text, name in self._prologue.items())]
        lines = [f"def program({parameters}):", *(f" {line}" for line in prologue)]
        text = "\n".join([*lines, *self._helpers, *self._lines])
        try:
            exec(compile(text, "<splicepy plan>", "exec"), self._constants)
        except (RecursionError, MemoryError) as error:
            raise SqlState.STATEMENT_TOO_COMPLEX.error("statement is too complex") from error
        program: Callable[..., Any] = self._constants.pop("program")
        return program
