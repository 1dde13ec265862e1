"""Dropping objects, columns and constraints, along with what depends on them.

First all that must go whole is found: objects, columns and primary keys. Then the tables and
views that stay lose the parts that used any of it.
"""

from __future__ import annotations

from collections.abc import Iterable

from msgspec.structs import replace

from splicepy.catalog.objects import (
    PRIMARY_KEY,
    ROW_ID,
    WHOLE_OBJECT,
    Column,
    Index,
    Routine,
    SchemaObject,
    Sequence,
    Table,
    TableIndex,
    Use,
    View,
    kind_of,
    type_uses,
    uses_of,
)
from splicepy.errors import Error, SqlState
from splicepy.executor.ddl.context import SchemaChange, existing_column
from splicepy.executor.ddl.rewriting import rewrite_table
from splicepy.executor.ddl.routines import find_routine
from splicepy.executor.ddl.sequences import identity_column
from splicepy.executor.ddl.subjects import find_subject
from splicepy.executor.ddl.triggers import with_current_conditions
from splicepy.executor.ddl.whole_rows import refit_views
from splicepy.sql.syntax import definitions as syntax
from splicepy.sql.syntax.queries import Name
from splicepy.sql.syntax.routines import DropRoutines

_MISSING = (SqlState.UNDEFINED_TABLE, SqlState.UNDEFINED_OBJECT, SqlState.INVALID_SCHEMA_NAME)


class _Removal:
    """One DROP: `subject` names what was asked for, in messages."""

    def __init__(self, change: SchemaChange, subject: str, cascade: bool) -> None:
        self._change, self._editor = change, change.editor
        self._subject, self._cascade = subject, cascade
        self._gone: set[Use] = set()
        self._pending: list[int] = []  # Objects that are going, or have lost something.

    def _take_along(self, dependent: str) -> None:
        if not self._cascade:
            raise SqlState.DEPENDENT_OBJECTS_STILL_EXIST.error(
                f"cannot drop {self._subject} because other objects depend on it",
                detail=f"{dependent} depends on {self._subject}",
                hint="Use DROP ... CASCADE to drop the dependent objects too.",
            )
        self._change.host.notice(f"drop cascades to {dependent}")

    def _lose(self, use: Use) -> None:
        if use not in self._gone:
            self._gone.add(use)
            self._pending.append(use[0])

    def _is_doomed(self, object_id: int) -> bool:
        return (object_id, WHOLE_OBJECT) in self._gone

    def _lacks(self, uses: Iterable[Use]) -> bool:
        return any(use in self._gone or self._is_doomed(use[0]) for use in uses)

    def remove(self, uses: Iterable[Use]) -> None:
        editor, touched = self._editor, set()
        for use in sorted(uses):
            self._lose(use)
        while self._pending:
            used = self._pending.pop()
            editor.lock_with_dependents(used)
            for item in (editor.catalog.objects[used], *editor.catalog.dependents(used)):
                if not self._is_doomed(item.id):
                    self._examine(item)
                    touched.add(item.id)
        staying = sorted(each for each in touched if not self._is_doomed(each))
        for item in [editor.catalog.objects[each] for each in staying]:
            if isinstance(item, Table | View) and (detached := self._detached(item)) != item:
                editor.save(detached)
        for object_id in staying:
            if isinstance(table := editor.catalog.objects[object_id], Table):
                self._shrink(table)
        for object_id in sorted(used for used, part in self._gone if part == WHOLE_OBJECT):
            editor.remove(object_id)

    def _examine(self, item: SchemaObject) -> None:
        """Note the object as lost, or those of its columns that are."""
        needs = uses_of(item)
        if isinstance(item, Table | View):
            needs = {(item.schema_id, WHOLE_OBJECT)}
            if item.query:
                needs.update(item.query.uses, type_uses(column.type for column in item.columns))
        if self._lacks(needs):
            if not self._goes_with_owner(item):
                self._take_along(f"{kind_of(item)} {item.name}")
            self._lose((item.id, WHOLE_OBJECT))
        elif isinstance(item, Table):
            for column in item.columns:
                uses = (
                    *type_uses([column.type]),
                    *(column.generated.uses if column.generated else ()),
                )
                if (item.id, column.id) not in self._gone and self._lacks(uses):
                    self._take_along(f"column {column.name} of table {item.name}")
                    self._lose((item.id, column.id))
            if self._has_lost(item, (*item.key, *item.primary_key_include)):
                self._lose((item.id, PRIMARY_KEY))

    def _goes_with_owner(self, item: SchemaObject) -> bool:
        if isinstance(item, Routine):
            return self._is_doomed(item.extension or 0)
        return bool(isinstance(item, Sequence) and item.owner and self._lacks([item.owner]))

    def _has_lost(self, relation: Table | View, column_ids: Iterable[int]) -> bool:
        return any((relation.id, each) in self._gone for each in column_ids)

    def _detached(self, item: Table | View) -> Table | View:
        """Without the defaults, triggers and constraints that use what is going."""

        def keeps(uses: Iterable[Use], part: str, own_columns: Iterable[int] = ()) -> bool:
            if self._has_lost(item, own_columns):
                return False  # What is about a column goes with it, without asking.
            if not self._lacks(uses):
                return True
            self._take_along(f"{part} on {kind_of(item)} {item.name}")
            return False

        def detached(c: Column) -> Column:
            if not c.default or keeps(c.default.uses, f"default for {c.name}", [c.id]):
                return c
            return replace(c, default=None, identity=None)

        triggers = tuple(t for t in item.triggers if keeps(t.uses(item.id), f"trigger {t.name}"))
        result = replace(item, columns=tuple(map(detached, item.columns)), triggers=triggers)
        if isinstance(result, View):
            return result
        checks = tuple(
            check
            for check in result.checks
            for uses in [check.condition.uses]
            if keeps(uses, f"constraint {check.name}", (c for used, c in uses if used == item.id))
        )
        keys = (k for k in result.foreign_keys if keeps(k.uses, f"constraint {k.name}", k.columns))
        return replace(result, checks=checks, foreign_keys=tuple(keys))

    def _shrink(self, table: Table) -> None:
        """Take from a table that stays its lost indexes, primary key and columns."""
        for index in table.indexes:
            if self._has_lost(table, index.column_ids):
                self.remove_index(table.id, index)
            elif self._lacks(use for form in index.forms for use in form.uses):
                self._take_along(f"index {index.name}")
                self.remove_index(table.id, index)
        if loses_key := (table.id, PRIMARY_KEY) in self._gone:
            self._release_children(table.id, None)
        old = self._editor.catalog.table(table.id)
        new = replace(old, columns=tuple(c for c in old.columns if not self._has_lost(old, [c.id])))
        if new != old:
            new = with_current_conditions(self._change, new)
        if loses_key:
            new = replace(new, key=(ROW_ID,), primary_key_name=None, primary_key_include=())
            new = replace(new, primary_key_comment=None, primary_index_comment=None)
            rewrite_table(self._change, old, new)
        elif new != old:
            self._editor.save(new)

    def remove_index(self, table_id: int, index: Index) -> None:
        self._editor.lock(table_id)
        self._release_children(table_id, index.id)
        table = self._editor.catalog.table(table_id)
        others = tuple(each for each in table.indexes if each.id != index.id)
        self._editor.save(replace(table, indexes=others))

    def _release_children(self, table_id: int, index_id: int | None) -> None:
        """Drop the foreign keys that rest on an index, or with None on the primary key."""
        for child, key in self._editor.catalog.referencing(table_id):
            if key.parent_index_id == index_id and not self._is_doomed(child.id):
                self._take_along(f"constraint {key.name} on table {child.name}")
                child = self._editor.catalog.table(child.id)
                others = tuple(each for each in child.foreign_keys if each.name != key.name)
                self._editor.save(replace(child, foreign_keys=others))


def drop_objects(change: SchemaChange, items: Iterable[SchemaObject], cascade: bool) -> None:
    found = list(items)
    subject = ", ".join(f"{kind_of(item)} {item.name}" for item in found)
    for item in found:
        extension = change.catalog.objects.get(getattr(item, "extension", None) or 0)
        if extension is not None and extension not in found:
            raise SqlState.DEPENDENT_OBJECTS_STILL_EXIST.error(
                f"cannot drop function {item.name} because extension {extension.name} requires it",
                hint="You can drop the extension instead.",
            )
    _Removal(change, subject, cascade).remove((item.id, WHOLE_OBJECT) for item in found)


def drop(change: SchemaChange, node: syntax.Drop) -> None:
    found = [item for name in node.names if (item := _find(change, node, name))]
    subject = f"{node.kind} {', '.join(name.name for name in node.names)}"
    for item in found:
        if isinstance(item, Sequence) and (column := identity_column(change.catalog, item)):
            message = f"cannot drop {subject} because column {column.name} requires it"
            raise SqlState.DEPENDENT_OBJECTS_STILL_EXIST.error(message)
        if isinstance(item, TableIndex):
            if item.index is None or item.index.is_constraint:
                raise SqlState.DEPENDENT_OBJECTS_STILL_EXIST.error(
                    f"cannot drop {subject} because a constraint of {item.table.name} requires it",
                    hint="You can drop the constraint instead.",
                )
            _Removal(change, subject, node.cascade).remove_index(item.table.id, item.index)
    drop_objects(change, (each for each in found if not isinstance(each, TableIndex)), node.cascade)


def drop_routines(change: SchemaChange, node: DropRoutines) -> None:
    found = (
        find_routine(change, node.kind, each.name, each.arguments, node.if_exists)
        for each in node.routines
    )
    drop_objects(change, filter(None, found), node.cascade)


def _find(change: SchemaChange, node: syntax.Drop, name: Name) -> SchemaObject | TableIndex | None:
    try:
        return find_subject(change, node.kind, name)
    except Error as error:
        if node.kind == "type" and error.sqlstate == SqlState.WRONG_OBJECT_TYPE:
            message = f"cannot drop type {name.name}: the system, a table or a view requires it"
            raise SqlState.DEPENDENT_OBJECTS_STILL_EXIST.error(message) from None
        if error.sqlstate not in _MISSING:
            raise
        message = f'{node.kind} "{name.name}" does not exist'
        if node.if_exists:
            change.host.notice(f"{message}, skipping")
            return None
        if error.sqlstate != SqlState.UNDEFINED_TABLE:
            raise
    state = SqlState.UNDEFINED_OBJECT if node.kind == "index" else SqlState.UNDEFINED_TABLE
    raise state.error(message)


def drop_constraint(change: SchemaChange, table: Table, node: syntax.DropConstraint) -> None:
    name = node.name
    if name not in table.constraint_names:
        message = f'constraint "{name}" of relation "{table.name}" does not exist'
        if not node.if_exists:
            raise SqlState.UNDEFINED_OBJECT.error(message)
        change.host.notice(f"{message}, skipping")
        return
    removal = _Removal(change, f"constraint {name} on table {table.name}", node.cascade)
    if name == table.primary_key_name:
        removal.remove([(table.id, PRIMARY_KEY)])
    elif index := next((i for i in table.indexes if i.is_constraint and i.name == name), None):
        removal.remove_index(table.id, index)
    else:
        checks = tuple(check for check in table.checks if check.name != name)
        keys = tuple(key for key in table.foreign_keys if key.name != name)
        change.editor.save(replace(table, checks=checks, foreign_keys=keys))


def drop_column(change: SchemaChange, table: Table, node: syntax.DropColumn) -> None:
    if node.if_exists and table.find_column(node.name) is None:
        change.host.notice(
            f'column "{node.name}" of relation "{table.name}" does not exist, skipping'
        )
        return
    column = existing_column(table, node.name)
    if column.id not in table.key:
        others = tuple(each for each in table.columns if each is not column)
        refit_views(change, change.catalog, replace(table, columns=others), [column.name])
    removal = _Removal(change, f"column {column.name} of table {table.name}", node.cascade)
    removal.remove([(table.id, column.id)])
