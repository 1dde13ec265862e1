"""A PL/pgSQL body as a whole: its arguments, its outermost block and its result."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import lru_cache

from splicepy.catalog.objects import Routine
from splicepy.errors import Error, SqlState
from splicepy.executor.runtime.collecting import Collected
from splicepy.planner.binder.context import Binding
from splicepy.planner.binder.routine_calls import OUTPUT_MODES, concrete, current_type
from splicepy.planner.user_routines import RoutineCall
from splicepy.procedures.control import block
from splicepy.procedures.nesting import Frame, add_context
from splicepy.procedures.unit import RETURN, Unit
from splicepy.procedures.variables import Names, Slot
from splicepy.sql.plpgsql import parse_body
from splicepy.values.overloads import POLYMORPHIC_TYPES
from splicepy.values.types import VOID, Value, format_type

_parsed = lru_cache(maxsize=512)(parse_body)


class Program:
    def __init__(
        self, unit: Unit, name: str, body: str, slots: Mapping[str, Slot], inputs: Sequence[Slot]
    ) -> None:
        """`inputs` are those of the `slots` that a call gives values for."""
        try:
            tree = _parsed(body, name)
            known = {"found": unit.found, **slots}
            names = Names(known, name, None, tree.variable_conflict, unit.transitions)
            self._body = block(tree.block, names, unit)
        except Error as error:
            add_context(error, f'compilation of PL/pgSQL function "{name}"')
            raise
        self._unit, self._inputs = unit, [slot.place for slot in inputs]
        self._blank: list[Value] = [None] * unit.size
        self._blank[unit.found.place] = False
        del unit.binding  # It holds a session, and all sessions share a program.

    def run(self, frame: Frame) -> Value:
        """The frame comes with the arguments as its values."""
        unit, values = self._unit, self._blank.copy()
        for place, value in zip(self._inputs, frame.values, strict=True):
            values[place] = value
        frame.values = values
        if unit.returns_set:
            frame.output = Collected(frame.host)
        try:
            signal = self._body(frame)
        except Error as error:
            add_context(error, f"{unit.title} {frame.step}")
            raise
        if unit.returns_set:
            return frame.output
        if unit.outputs:
            return unit.read_outputs(frame)
        if unit.result is VOID or unit.result == VOID:
            return ""
        if signal is not RETURN:
            what = "trigger procedure" if unit.kind == "trigger" else "function"
            message = f"control reached end of {what} without RETURN"
            missing = SqlState.FUNCTION_EXECUTED_NO_RETURN.error(message)
            add_context(missing, unit.title)
            raise missing
        return frame.result


def compile_routine(routine: Routine, call: RoutineCall, binding: Binding) -> Program:
    title = f"{routine.name}({','.join(map(format_type, routine.input_types))})"
    unit = Unit(
        binding,
        title,
        "procedure" if routine.procedure else "function",
        call.result,
        routine.returns_set,
    )
    slots, inputs, given = {}, [], iter(call.arguments)
    for number, argument in enumerate(routine.arguments, 1):
        is_input = argument.mode not in ("out", "table")
        if is_input or routine.procedure:
            declared = next(given)
        else:
            declared = current_type(binding.catalog, argument.type, argument.relation)
            declared = concrete(routine, declared, call.arguments)
        slot = slots[f"${number}"] = unit.declare(argument.name or f"${number}", declared)
        slots[slot.name] = slot
        if is_input or routine.procedure:  # What is passed for OUT goes nowhere.
            inputs.append(slot if is_input else unit.declare("", declared))
        if argument.mode in OUTPUT_MODES:
            unit.outputs.append(slot)
    if routine.result in POLYMORPHIC_TYPES:
        slots["$0"] = unit.declare("$0", call.result)
    return Program(unit, routine.name, routine.body, slots, inputs)


def compile_anonymous(body: str, binding: Binding) -> Program:
    name = "inline_code_block"
    return Program(Unit(binding, name, "function", VOID), name, body, {}, ())
