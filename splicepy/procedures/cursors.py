"""PL/pgSQL's cursors. A variable holds the name of one of the session's own."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from itertools import count

from splicepy.errors import SqlState, unsupported
from splicepy.procedures.actions import dynamic_statements
from splicepy.procedures.expressions import Expression
from splicepy.procedures.nesting import Embedded, Frame, Outcome
from splicepy.procedures.places import nulls, store_in, store_row
from splicepy.procedures.unit import Step, Unit
from splicepy.procedures.variables import BoundCursor, Names, Slot, numbered
from splicepy.sql.syntax import procedural as tree
from splicepy.sql.syntax.commands import CloseCursor, DeclareCursor, Fetch, Statement
from splicepy.sql.syntax.queries import Query
from splicepy.values.types import INTEGER, REFCURSOR, Row, SqlType, Value

_NUMBERS = count(1)
_NO_NAMES = numbered(())


def _variable(names: Names, target: tree.Target) -> Slot:
    found, shown = names.find(target.path), ".".join(target.path)
    if found is None or found[1]:
        raise SqlState.SYNTAX_ERROR.error(f'"{shown}" is not a known variable')
    if found[0].type != REFCURSOR:
        message = f'variable "{shown}" must be of type cursor or refcursor'
        raise SqlState.DATATYPE_MISMATCH.error(message)
    return found[0]


def _name(frame: Frame, slot: Slot) -> str:
    name: str | None = frame.values[slot.place]
    if name is None:
        raise SqlState.NULL_VALUE_NOT_ALLOWED.error(f'cursor variable "{slot.name}" is null')
    return name


def _command(frame: Frame, node: Statement) -> Outcome:
    return frame.nesting.run(Embedded(node, _NO_NAMES), [], frame.is_volatile)


def _declare(
    frame: Frame, slot: Slot, source: Embedded, values: list[Value], scroll: bool | None
) -> None:
    if not isinstance(source.node, Query):
        raise unsupported("a cursor over anything but a query")
    name = frame.values[slot.place] or f"<unnamed portal {next(_NUMBERS)}>"
    node = DeclareCursor(name, source.node, "", scroll=scroll)
    frame.nesting.run(Embedded(node, source.names), values, frame.is_volatile)
    frame.values[slot.place] = name


def _places(cursor: BoundCursor, node: tree.Open, title: str) -> list[int]:
    """Which of the cursor's arguments each given one is."""
    known = [slot.name for slot in cursor.arguments]
    places = []
    for place, (name, _) in enumerate(node.arguments):
        if name is not None and name not in known:
            raise SqlState.SYNTAX_ERROR.error(f'cursor "{title}" has no argument named "{name}"')
        places.append(place if name is None else known.index(name))
    if sorted(places) != list(range(len(known))):
        message = f'cursor "{title}" takes {len(known)} arguments, each of them once'
        raise SqlState.SYNTAX_ERROR.error(message)
    return places


def open_(node: tree.Open, names: Names, unit: Unit) -> Callable[[Frame], None]:
    slot, source = _variable(names, node.cursor), node.source
    if (slot.cursor is None) == (source is None):
        need = "needs FOR and a query" if source is None else "already has a query"
        raise SqlState.SYNTAX_ERROR.error(f'cursor variable "{slot.name}" {need}')
    if isinstance(source, tree.DynamicSql):
        read = dynamic_statements(source, names)

        def open_dynamic(frame: Frame) -> None:
            _, statements, values = read(frame)
            if len(statements) != 1:
                message = "cannot open multi-query plan as cursor"
                raise SqlState.INVALID_CURSOR_DEFINITION.error(message)
            _declare(frame, slot, statements[0], values, node.scroll)

        return open_dynamic
    if source is not None:
        query = Embedded(source, names)
        return lambda frame: _declare(frame, slot, query, frame.values, node.scroll)
    cursor = slot.cursor
    assert cursor is not None
    bound = Embedded(cursor.query, cursor.names)
    arguments = [
        (store_in(cursor.arguments[place]), Expression(value, names))
        for place, (_, value) in zip(_places(cursor, node, slot.name), node.arguments, strict=True)
    ]

    def open_bound(frame: Frame) -> None:
        for store, value in arguments:
            store(frame, *value.typed(frame))
        _declare(frame, slot, bound, frame.values, cursor.scroll)

    return open_bound


def _fetched(frame: Frame, command: Fetch) -> tuple[Row | None, SqlType]:
    outcome = _command(frame, command)
    assert outcome.row_type is not None
    return next(iter(outcome.rows), None), outcome.row_type


def fetch(node: tree.FetchRow, names: Names, unit: Unit) -> Step:
    slot, found = _variable(names, node.cursor), unit.found.place
    store = store_row(names, node.targets) if node.targets else None
    amount = None if node.count is None else Expression(node.count, names, INTEGER)

    def run(frame: Frame) -> None:
        name, number = _name(frame, slot), None
        if amount is not None and (number := amount.value(frame)) is None:
            message = "relative or absolute cursor position is null"
            raise SqlState.NULL_VALUE_NOT_ALLOWED.error(message)
        command = Fetch(name, node.direction, number, move=store is None)
        if store is None:
            frame.row_count = _command(frame, command).row_count or 0
        else:
            row, row_type = _fetched(frame, command)
            store(frame, nulls(row_type) if row is None else row, row_type)
            frame.row_count = int(row is not None)
        frame.values[found] = frame.row_count > 0

    return run


def close(node: tree.Close, names: Names, unit: Unit) -> Step:
    slot = _variable(names, node.cursor)

    def run(frame: Frame) -> None:
        _command(frame, CloseCursor(_name(frame, slot)))

    return run


def looping_over(
    node: tree.Open, record: Slot, names: Names, unit: Unit
) -> tuple[Step, Callable[[Frame], Iterator[None]], Callable[[Frame], None]]:
    """What opens the cursor of a FOR loop, what puts each row in `record`, and what closes it."""
    slot, store = _variable(names, node.cursor), store_in(record)

    def turns(frame: Frame) -> Iterator[None]:
        command = Fetch(_name(frame, slot))
        frame.nesting.hold_cursor(command.cursor)
        while (fetched := _fetched(frame, command))[0] is not None:
            yield store(frame, *fetched)

    def finish(frame: Frame) -> None:
        _command(frame, CloseCursor(_name(frame, slot)))

    return open_(node, names, unit), turns, finish
