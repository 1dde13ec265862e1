"""What PL/pgSQL assigns to: variables, their fields and elements, and the lists after INTO."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypeAlias

from splicepy.errors import SqlState, unsupported
from splicepy.procedures.conversion import converted, field_types
from splicepy.procedures.expressions import Expression
from splicepy.procedures.nesting import Frame
from splicepy.procedures.variables import Names, Slot
from splicepy.sql.syntax import queries as syntax
from splicepy.sql.syntax.procedural import Target
from splicepy.values import shapes
from splicepy.values.types import INTEGER, JSONB, RECORD, TEXT, Row, SqlType, Value, format_type

Store: TypeAlias = Callable[[Frame, Value, SqlType], None]


def find_target(names: Names, target: Target) -> tuple[Slot, str | None]:
    """The variable, and the field if only that is assigned."""
    found = names.find(target.path)
    if found is None:
        raise SqlState.SYNTAX_ERROR.error(f'"{".".join(target.path)}" is not a known variable')
    slot, fields = found
    if slot.constant:
        raise SqlState.ERROR_IN_ASSIGNMENT.error(f'variable "{slot.name}" is declared CONSTANT')
    if len(fields) > 1:
        raise unsupported("assigning to a field of a field")
    return slot, fields[0] if fields else None


def store_for(names: Names, target: Target) -> Store:
    slot, field = find_target(names, target)
    return store_in(slot) if field is None else _store_in_field(slot, field)


def store_in(slot: Slot) -> Store:
    place, wanted, is_record = slot.place, slot.type, slot.type == RECORD

    def store(frame: Frame, value: Value, given: SqlType) -> None:
        if value is None and slot.not_null:
            raise SqlState.NULL_VALUE_NOT_ALLOWED.error(
                f'null value cannot be assigned to variable "{slot.name}" declared NOT NULL'
            )
        if not is_record:
            frame.values[place] = converted(frame.host, value, given, wanted)
        elif given.fields is not None:
            frame.values[place : place + 2] = value, given
        elif value is None:
            frame.values[place : place + 2] = None, None
        else:
            message = "cannot assign non-composite value to a record variable"
            raise SqlState.DATATYPE_MISMATCH.error(message)

    return store


def _store_in_field(slot: Slot, name: str) -> Store:
    def store(frame: Frame, value: Value, given: SqlType) -> None:
        row_type = slot.type_in(frame.values)
        place, wanted = slot.field(row_type, name)
        row = list(frame.values[slot.place] or nulls(row_type))
        row[place] = converted(frame.host, value, given, wanted)
        frame.values[slot.place] = tuple(row)

    return store


def nulls(row_type: SqlType) -> Row:
    return (None,) * len(row_type.fields or ())


def store_row(names: Names, targets: Sequence[Target]) -> Store:
    """A lone row variable takes the whole row; otherwise each target takes a field."""
    found = [find_target(names, target) for target in targets]
    if any(slot.is_row and field is None for slot, field in found):
        if len(found) > 1:
            message = "record variable cannot be part of multiple-item INTO list"
            raise SqlState.SYNTAX_ERROR.error(message)
        return store_in(found[0][0])
    stores = [store_for(names, target) for target in targets]

    def store(frame: Frame, row: Value, row_type: SqlType) -> None:
        types = field_types(row_type)
        for place, store_field in enumerate(stores):
            if place < len(types):
                store_field(frame, None if row is None else row[place], types[place])
            else:
                store_field(frame, None, TEXT)

    return store


def assignment(names: Names, target: Target, node: syntax.Expression) -> Callable[[Frame], None]:
    slot, field = find_target(names, target)
    if target.subscripts:
        return _assign_part(names, target, node)
    if field is None and not slot.is_row and not slot.not_null:
        place, form = slot.place, Expression(node, names, slot.type).form

        def assign_plainly(frame: Frame) -> None:
            frame.values[place] = form(frame).evaluate(frame)

        return assign_plainly
    store, value = store_for(names, target), Expression(node, names)
    return lambda frame: store(frame, *value.typed(frame))


def _assign_part(names: Names, target: Target, node: syntax.Expression) -> Callable[[Frame], None]:
    name = syntax.ColumnName(target.path[-1], target.path[:-1])
    store, whole, part = store_for(names, target), Expression(name, names), Expression(node, names)
    indexes = tuple(each for each in target.subscripts if not isinstance(each, syntax.Slice))
    is_slice = len(indexes) < len(target.subscripts)
    ends: list[Expression | int] = []
    for each in target.subscripts:
        if isinstance(each, syntax.Slice):
            ends.append(Expression(each.lower, names, INTEGER) if each.lower else shapes.NO_LOWER)
            ends.append(Expression(each.upper, names, INTEGER) if each.upper else shapes.NO_UPPER)
        else:
            ends += [1] * is_slice + [Expression(each, names, INTEGER)]
    edit = syntax.FunctionCall("jsonb_subscript_assign", (name, node, *indexes), "pg_catalog")
    edited = Expression(edit, names)

    def assign(frame: Frame) -> None:
        array, array_type = whole.typed(frame)
        if array_type == JSONB and not is_slice:
            return store(frame, *edited.typed(frame))
        if array_type.element is None:
            raise SqlState.DATATYPE_MISMATCH.error(
                f"cannot subscript type {format_type(array_type)}"
                " because it does not support subscripting"
            )
        places = [end.value(frame) if isinstance(end, Expression) else end for end in ends]
        wanted = array_type if is_slice else array_type.element
        value = converted(frame.host, *part.typed(frame), wanted)
        change = shapes.with_slice if is_slice else shapes.with_element
        return store(frame, change(array, value, *places), array_type)

    return assign
