"""The names of a routine's arguments and variables, and how the binder sees them.

A call keeps all its values in one list, which is also the arguments of each of its plans. A
variable of type `record` takes two places there: its value, then its present type.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, TypeAlias

from msgspec import Struct

from splicepy.errors import Error, SqlState
from splicepy.planner.expressions import Expr, Param, call
from splicepy.sql.syntax.commands import Statement
from splicepy.sql.syntax.queries import ColumnName
from splicepy.values.lookup import resolve_function
from splicepy.values.routines import TableFunction
from splicepy.values.types import RECORD, Row, SqlType, Value

# The places of the `record` variables' types that a plan was bound with, and those types.
Assumed: TypeAlias = dict[int, SqlType]
# A trigger's transition tables: each one's name, row type, and whether it holds the new rows.
Transitions: TypeAlias = tuple[tuple[str, SqlType, bool], ...]
_NO_SUCH_COLUMN = (SqlState.UNDEFINED_COLUMN, SqlState.UNDEFINED_TABLE)


class BoundCursor(Struct, frozen=True):
    """What a cursor variable was declared with."""

    arguments: tuple[Slot, ...]
    query: Statement
    names: Names
    scroll: bool | None


class Slot(Struct, frozen=True):
    name: str
    place: int
    type: SqlType
    constant: bool = False
    not_null: bool = False
    cursor: BoundCursor | None = None

    @property
    def is_row(self) -> bool:
        return self.type.oid == RECORD.oid

    def type_in(self, values: Sequence[Value]) -> SqlType:
        present: SqlType | None = values[self.place + 1] if self.type == RECORD else self.type
        if present is None:
            raise SqlState.OBJECT_NOT_IN_PREREQUISITE_STATE.error(
                f'record "{self.name}" is not assigned yet',
                detail="The tuple structure of a not-yet-assigned record is indeterminate.",
            )
        return present

    def field(self, row_type: SqlType, name: str) -> tuple[int, SqlType]:
        for place, (known, field_type) in enumerate(row_type.fields or ()):
            if known == name:
                return place, field_type
        raise SqlState.UNDEFINED_COLUMN.error(f'record "{self.name}" has no field "{name}"')


class Names(Struct, frozen=True, eq=False):
    """What is in scope at one place in a body."""

    slots: Mapping[str, Slot]
    label: str | None = None
    outer: Names | None = None
    conflict: str = "error"  # What a name means if it is a column too, as #variable_conflict says.
    transitions: Transitions = ()

    def within(self, label: str | None, slots: Mapping[str, Slot]) -> Names:
        return Names(slots, label, self, self.conflict, self.transitions)

    def find(self, path: tuple[str, ...]) -> tuple[Slot, tuple[str, ...]] | None:
        """The variable that a dotted name starts with, and the fields that follow."""
        level: Names | None = self
        while level is not None:
            for start in (0, 1) if level.label == path[0] and len(path) > 1 else (0,):
                slot, fields = level.slots.get(path[start]), path[start + 1 :]
                if slot is not None and (slot.is_row or not fields):
                    return slot, fields
            level = level.outer
        return None


def numbered(types: Sequence[SqlType], transitions: Transitions = ()) -> Names:
    """The names $1, $2 and so on."""
    slots = {f"${n}": Slot(f"${n}", n - 1, each) for n, each in enumerate(types, 1)}
    return Names(slots, transitions=transitions)


def still_hold(assumed: Assumed, values: Sequence[Value]) -> bool:
    return all(values[place] == each for place, each in assumed.items())


class Resolver:
    """The binder's `Variables`, for one binding."""

    def __init__(self, names: Names, values: Sequence[Value]) -> None:
        self.names, self.values = names, values
        self.assumed: Assumed = {}

    def column(self, node: ColumnName, as_column: Callable[[], Expr]) -> Expr:
        path = (*node.qualifier, node.name)
        found = self.names.find(path)
        if found is None or len(found[1]) > 1:
            return as_column()
        if self.names.conflict == "use_variable":
            return self._read(*found)
        try:
            column = as_column()
        except Error as error:
            if error.sqlstate not in _NO_SUCH_COLUMN:
                raise
            return self._read(*found)
        if self.names.conflict == "use_column" or not self._exists(*found):
            return column
        raise SqlState.AMBIGUOUS_COLUMN.error(
            f'column reference "{".".join(path)}" is ambiguous',
            detail="It could refer to either a PL/pgSQL variable or a table column.",
        )

    def parameter(self, number: int, position: int) -> Expr:
        found = self.names.find((f"${number}",))
        if found is None:
            message = f"there is no parameter ${number}"
            raise SqlState.UNDEFINED_PARAMETER.error(message, position=position)
        return self._read(*found)

    def fields(self, qualifier: tuple[str, ...]) -> list[tuple[str, Expr]] | None:
        found = self.names.find(qualifier) if qualifier else None
        if found is None or found[1] or not found[0].is_row:
            return None
        row = self._whole(found[0])
        names = [name for name, _ in found[0].type_in(self.values).fields or ()]
        return [(name, _field(row, place)) for place, name in enumerate(names)]

    def relation(self, name: str) -> TableFunction | None:
        for known, row_type, is_new in self.names.transitions:
            if known == name:
                read = partial(_transition_rows, is_new)
                return TableFunction(name, (), row_type, read, needs_environment=True)
        return None

    def _exists(self, slot: Slot, fields: tuple[str, ...]) -> bool:
        return not fields or fields[0] in dict(self._whole(slot).type.fields or ())

    def _whole(self, slot: Slot) -> Expr:
        if slot.type != RECORD:
            return Param(slot.place, type=slot.type)
        present = self.assumed[slot.place + 1] = self.values[slot.place + 1]
        return Param(slot.place, type=present or _NO_FIELDS)

    def _read(self, slot: Slot, fields: tuple[str, ...]) -> Expr:
        whole = self._whole(slot)
        if not fields:
            return whole
        return _field(whole, slot.field(slot.type_in(self.values), fields[0])[0])


_NO_FIELDS = SqlType(RECORD.name, RECORD.oid, fields=())  # Of a record that is not assigned yet.


def _field(row: Expr, place: int) -> Expr:
    return call(resolve_function(f"FIELD {place}", (row.type,)), row)


def _transition_rows(is_new: bool, host: Any) -> Iterator[Row]:
    yield from host.routines.transition[is_new]
