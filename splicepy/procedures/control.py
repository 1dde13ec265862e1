"""PL/pgSQL's blocks, branches and loops, compiled to closures."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from itertools import repeat
from math import prod
from typing import Any

from msgspec.structs import replace

from splicepy.errors import Error, SqlState, unsupported
from splicepy.planner.binder.routine_types import declared_type
from splicepy.procedures import actions, cursors
from splicepy.procedures.conditions import catches, codes_of
from splicepy.procedures.expressions import Expression
from splicepy.procedures.nesting import Frame
from splicepy.procedures.places import (
    assignment,
    find_target,
    nulls,
    store_for,
    store_in,
    store_row,
)
from splicepy.procedures.unit import Signal, Step, Unit
from splicepy.procedures.variables import BoundCursor, Names, Slot
from splicepy.sql.syntax import procedural as tree
from splicepy.sql.syntax import queries as syntax
from splicepy.sql.syntax.commands import EndTransaction
from splicepy.sql.syntax.routines import Call, Do, TypeOf
from splicepy.values.overloads import POLYMORPHIC_TYPES
from splicepy.values.types import (
    BOOLEAN,
    INTEGER,
    RECORD,
    REFCURSOR,
    TEXT,
    TRIGGER,
    VOID,
    SqlType,
    array_bounds,
    format_type,
    make_array,
    record_of,
)


def _sequence(nodes: tree.Steps, names: Names, unit: Unit) -> Step:
    steps = [(_where(node), _STEPS[type(node)][0](node, names, unit)) for node in nodes]

    def run(frame: Frame) -> Signal | None:
        outer = frame.step
        for frame.step, step in steps:
            if (signal := step(frame)) is not None:
                break
        else:
            signal = None
        frame.step = outer
        return signal

    return run


def _where(node: tree.Step) -> str:
    what = _STEPS[type(node)][1]
    match node:
        case tree.Loop(condition=condition) if condition is not None:
            what = "WHILE"
        case tree.Exit(continues=True):
            what = "CONTINUE"
        case tree.ForRows(source=tree.DynamicSql()):
            what = "FOR over EXECUTE statement"
        case tree.RunSql(statement=EndTransaction(commit=commit)):
            what = "COMMIT" if commit else "ROLLBACK"
        case tree.RunSql(statement=Call() | Do() as statement):
            what = type(statement).__name__.upper()
    return f"line {node.line} at {what}"


def _variable_type(node: tree.Variable, names: Names, unit: Unit) -> SqlType:
    written = node.type
    if isinstance(written, TypeOf) and not written.row and (found := names.find(written.path)):
        slot, fields = found
        return slot.field(slot.type, fields[0])[1] if fields else slot.type
    declared, _ = declared_type(unit.binding, node.type)
    if declared in POLYMORPHIC_TYPES or declared in (VOID, TRIGGER):
        raise unsupported(f'the pseudo-type {declared.name} of variable "{node.name}"')
    return declared


def _cursor_slot(node: tree.CursorVariable, names: Names, unit: Unit) -> Slot:
    slots = {a.name: unit.declare(a.name, _variable_type(a, names, unit)) for a in node.arguments}
    inner = names.within(node.name, slots)
    cursor = BoundCursor(tuple(slots.values()), node.query, inner, node.scroll)
    return replace(unit.declare(node.name, REFCURSOR), cursor=cursor)


def _initialiser(
    line: int, value: syntax.Expression | None, slot: Slot, names: Names
) -> Callable[[Frame], None]:
    where = f"line {line} during statement block local variable initialization"
    store, default = store_in(slot), None if value is None else Expression(value, names)

    def initialise(frame: Frame) -> None:
        frame.step = where
        store(frame, *(default.typed(frame) if default else (None, TEXT)))

    return initialise


def block(node: tree.Block, names: Names, unit: Unit) -> Step:
    initialisers = []
    for each in node.declarations:  # Each sees only those before it.
        if isinstance(each, tree.Variable):
            declared = _variable_type(each, names, unit)
            slot = unit.declare(each.name, declared, each.constant, each.not_null)
            initialisers.append(_initialiser(each.line, each.default, slot, names))
        elif isinstance(each, tree.CursorVariable):
            slot = _cursor_slot(each, names, unit)
            own_name = syntax.Constant("string", each.name)
            initialisers.append(_initialiser(each.line, own_name, slot, names))
        elif (found := names.find(each.target.path)) and not found[1]:
            slot = found[0]
        else:
            message = f'variable "{".".join(each.target.path)}" does not exist'
            raise SqlState.UNDEFINED_OBJECT.error(message)
        names = names.within(node.label, {each.name: slot})
    body = _sequence(node.body, names, unit)
    if node.handlers:
        body = _protected(body, node.handlers, names, unit)
    if not initialisers and node.label is None:
        return body
    own_exit = Signal("exit", node.label) if node.label else None

    def run(frame: Frame) -> Signal | None:
        for initialise in initialisers:
            initialise(frame)
        signal = body(frame)
        return None if signal == own_exit else signal

    return run


def _protected(body: Step, handlers: Iterable[tree.Handler], names: Names, unit: Unit) -> Step:
    state, message = (unit.declare(name, TEXT, constant=True) for name in ("sqlstate", "sqlerrm"))
    names = names.within(None, {"sqlstate": state, "sqlerrm": message})
    compiled = [
        (
            frozenset(code for condition in handler.conditions for code in codes_of(condition)),
            _sequence(handler.body, names, unit),
        )
        for handler in handlers
    ]

    def run(frame: Frame) -> Signal | None:
        savepoint = frame.nesting.savepoint()
        frame.protected += 1
        try:
            return body(frame)
        except Error as error:
            handler = next((h for codes, h in compiled if catches(codes, error.sqlstate)), None)
            if handler is None:
                raise
            caught = error.with_traceback(None)
        finally:
            frame.protected -= 1
        frame.nesting.roll_back_to(savepoint)
        if caught.sqlstate == SqlState.QUERY_CANCELED:
            frame.host.control.cancelled, frame.host.control.deadline = False, 0.0
        frame.values[state.place], frame.values[message.place] = caught.sqlstate, caught.message
        context = "\n".join(filter(None, (caught.context, f"{unit.title} {frame.step}")))
        outer, frame.handled = frame.handled, (caught, context)
        try:
            return handler(frame)
        finally:
            frame.handled = outer

    return run


def _branches(branches: list[tuple[Expression, Step]], otherwise: Step) -> Step:
    def run(frame: Frame) -> Signal | None:
        for condition, body in branches:
            if condition.value(frame):
                return body(frame)
        return otherwise(frame)

    return run


def _if(node: tree.If, names: Names, unit: Unit) -> Step:
    branches = [
        (Expression(condition, names, BOOLEAN), _sequence(body, names, unit))
        for condition, body in node.branches
    ]
    return _branches(branches, _sequence(node.otherwise, names, unit))


def _case_not_found(frame: Frame) -> None:
    hint = "CASE statement is missing ELSE part."
    raise SqlState.CASE_NOT_FOUND.error("case not found", hint=hint)


def _case(node: tree.CaseStatement, names: Names, unit: Unit) -> Step:
    # The operand's type is known only once it is bound, so a record holds it.
    held = unit.declare("", RECORD)
    inner, subject = names.within(None, {"": held}), syntax.ColumnName("operand", ("",))
    branches = [
        (
            Expression(syntax.InList(subject, tests) if node.operand else tests[0], inner, BOOLEAN),
            _sequence(body, names, unit),
        )
        for tests, body in node.branches
    ]
    otherwise = node.otherwise
    choose = _branches(
        branches, _case_not_found if otherwise is None else _sequence(otherwise, names, unit)
    )
    if node.operand is None:
        return choose
    operand, store = Expression(node.operand, names), store_in(held)

    def run(frame: Frame) -> Signal | None:
        value, given = operand.typed(frame)
        store(frame, (value,), record_of([("operand", given)]))
        return choose(frame)

    return run


def _looping(
    turns: Callable[[Frame], Iterable[object]], label: str | None, body: Step, found: Slot | None
) -> Step:
    """`turns` sets the loop's variables before it yields each time."""

    def run(frame: Frame) -> Signal | None:
        check, ran, passed_on = frame.host.control.check, False, None
        for _ in turns(frame):
            ran = True
            check()
            if (signal := body(frame)) is not None:
                if signal.kind == "return" or signal.label not in (None, label):
                    passed_on = signal
                    break
                if signal.kind == "exit":
                    break
        if found is not None:
            frame.values[found.place] = ran
        return passed_on

    return run


def _loop(node: tree.Loop, names: Names, unit: Unit) -> Step:
    condition = None if node.condition is None else Expression(node.condition, names, BOOLEAN)

    def turns(frame: Frame) -> Iterator[None]:
        if condition is None:
            yield from repeat(None)
        else:
            while condition.value(frame):
                yield None

    return _looping(turns, node.label, _sequence(node.body, names, unit), None)


def _for_range(node: tree.ForRange, names: Names, unit: Unit) -> Step:
    parts = {"lower bound": node.first, "upper bound": node.last, "BY value": node.step}
    bounds = {what: Expression(each, names, INTEGER) for what, each in parts.items() if each}
    slot = unit.declare(node.variable, INTEGER)
    sign, place = -1 if node.reverse else 1, slot.place

    def turns(frame: Frame) -> Iterator[None]:
        numbers, values = [], frame.values
        for what, bound in bounds.items():
            if (number := bound.value(frame)) is None:
                raise SqlState.NULL_VALUE_NOT_ALLOWED.error(f"{what} of FOR loop cannot be null")
            numbers.append(number)
        first, last, step = (*numbers, 1)[:3]
        if step <= 0:
            message = "BY value of FOR loop must be greater than zero"
            raise SqlState.INVALID_PARAMETER_VALUE.error(message)
        for values[place] in range(first, last + sign, step * sign):
            yield None

    body = _sequence(node.body, names.within(node.label, {node.variable: slot}), unit)
    return _looping(turns, node.label, body, unit.found)


def _for_rows(node: tree.ForRows, names: Names, unit: Unit) -> Step:
    source, store = actions.source_of(node.source, names), store_row(names, node.targets)

    def turns(frame: Frame) -> Iterator[None]:
        row_type, rows = actions.rows_of(source(frame))
        row = None
        for row in rows:
            yield store(frame, row, row_type)
        if row is None:
            store(frame, nulls(row_type), row_type)

    return _looping(turns, node.label, _sequence(node.body, names, unit), unit.found)


def _for_cursor(node: tree.ForCursor, names: Names, unit: Unit) -> Step:
    record = unit.declare(node.variable, RECORD)
    begin, turns, finish = cursors.looping_over(node.opening, record, names, unit)
    body = _sequence(node.body, names.within(node.label, {node.variable: record}), unit)
    loop = _looping(turns, node.label, body, unit.found)

    def run(frame: Frame) -> Signal | None:
        begin(frame)
        signal = loop(frame)
        finish(frame)
        return signal

    return run


def _for_each(node: tree.ForEach, names: Names, unit: Unit) -> Step:
    source, targets, depth = Expression(node.array, names), node.targets, node.slice
    store = store_row(names, targets) if len(targets) > 1 else store_for(names, targets[0])
    slot, field = find_target(names, targets[0])

    def turns(frame: Frame) -> Iterator[None]:
        array, array_type = source.typed(frame)
        if array is None:
            raise SqlState.NULL_VALUE_NOT_ALLOWED.error("FOREACH expression must not be null")
        if array_type.element is None:
            message = f"FOREACH expression must yield an array, not type {format_type(array_type)}"
            raise SqlState.DATATYPE_MISMATCH.error(message)
        bounds = array_bounds(array)
        if depth > len(bounds):
            message = f"slice dimension ({depth}) is out of the valid range 0..{len(bounds)}"
            raise SqlState.ARRAY_SUBSCRIPT_ERROR.error(message)
        if field is None and bool(depth) != (slot.type.element is not None):
            raise SqlState.DATATYPE_MISMATCH.error(
                "FOREACH ... SLICE loop variable must be of an array type"
                if depth
                else "FOREACH loop variable must not be of an array type"
            )
        if not depth:
            for element in array:
                yield store(frame, element, array_type.element)
            return
        size = prod(length for _, length in bounds[-depth:])
        for start in range(0, len(array), size):
            yield store(frame, make_array(array[start : start + size], bounds[-depth:]), array_type)

    return _looping(turns, node.label, _sequence(node.body, names, unit), unit.found)


def _exit(node: tree.Exit, names: Names, unit: Unit) -> Step:
    signal = Signal("continue" if node.continues else "exit", node.label)
    condition = None if node.condition is None else Expression(node.condition, names, BOOLEAN)
    return lambda frame: signal if condition is None or condition.value(frame) else None


def _assign(node: tree.Assign, names: Names, unit: Unit) -> Step:
    return assignment(names, node.target, node.value)


# How each kind of step is compiled, and what an error's context calls it.
_STEPS: dict[type, tuple[Callable[[Any, Names, Unit], Step], str]] = {
    tree.Block: (block, "statement block"),
    tree.Assign: (_assign, "assignment"),
    tree.If: (_if, "IF"),
    tree.CaseStatement: (_case, "CASE"),
    tree.Loop: (_loop, "LOOP"),
    tree.ForRange: (_for_range, "FOR with integer loop variable"),
    tree.ForRows: (_for_rows, "FOR over SELECT rows"),
    tree.ForCursor: (_for_cursor, "FOR over cursor"),
    tree.Open: (cursors.open_, "OPEN"),
    tree.FetchRow: (cursors.fetch, "FETCH"),
    tree.Close: (cursors.close, "CLOSE"),
    tree.ForEach: (_for_each, "FOREACH over array"),
    tree.Exit: (_exit, "EXIT"),
    tree.Return: (actions.return_, "RETURN"),
    tree.ReturnNext: (actions.return_next, "RETURN NEXT"),
    tree.ReturnQuery: (actions.return_query, "RETURN QUERY"),
    tree.Raise: (actions.raise_, "RAISE"),
    tree.Assert: (actions.assert_, "ASSERT"),
    tree.Perform: (actions.perform, "PERFORM"),
    tree.RunSql: (actions.run_sql, "SQL statement"),
    tree.RunDynamic: (actions.run_dynamic, "EXECUTE"),
    tree.GetDiagnostics: (actions.get_diagnostics, "GET DIAGNOSTICS"),
}
