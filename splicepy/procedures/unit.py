"""The state of compiling one PL/pgSQL body, and the signals by which its steps leave early."""

from __future__ import annotations

from collections.abc import Callable
from typing import Literal, TypeAlias

from msgspec import Struct

from splicepy.planner.binder.context import Binding
from splicepy.procedures.nesting import Frame
from splicepy.procedures.variables import Slot, Transitions
from splicepy.values.types import BOOLEAN, RECORD, SqlType, Value


class Signal(Struct, frozen=True):
    kind: Literal["return", "exit", "continue"]
    label: str | None = None


RETURN = Signal("return")
Step: TypeAlias = Callable[[Frame], Signal | None]


class Unit:
    def __init__(
        self,
        binding: Binding,
        title: str,
        kind: Literal["function", "procedure", "trigger"],
        result: SqlType,
        returns_set: bool = False,
    ) -> None:
        self.binding = binding  # For the types of declarations.
        self.title = f"PL/pgSQL function {title}"
        self.kind, self.result, self.returns_set = kind, result, returns_set
        self.outputs: list[Slot] = []  # The OUT arguments.
        self.transitions: Transitions = ()
        self.size = 0  # Of a frame's values.
        self.found = self.declare("found", BOOLEAN)

    def declare(
        self, name: str, type: SqlType, constant: bool = False, not_null: bool = False
    ) -> Slot:
        slot = Slot(name, self.size, type, constant, not_null)
        self.size += 2 if type == RECORD else 1
        return slot

    def read_outputs(self, frame: Frame) -> Value:
        row = tuple([frame.values[slot.place] for slot in self.outputs])
        return row[0] if len(row) == 1 and self.kind == "function" else row
