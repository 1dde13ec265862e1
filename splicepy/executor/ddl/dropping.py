"""Dropping objects, columns and constraints, along with what depends on them."""

from __future__ import annotations

from collections.abc import Callable, Iterable

from msgspec.structs import replace

from splicepy.catalog.objects import (
    PRIMARY_KEY,
    ROW_ID,
    ForeignKey,
    Index,
    SchemaObject,
    Sequence,
    StoredForm,
    Table,
    TableIndex,
    Use,
    kind_of,
    uses_of,
)
from splicepy.errors import SqlState
from splicepy.executor.ddl.context import SchemaChange, existing_column
from splicepy.executor.ddl.rewriting import rewrite_table
from splicepy.sql.syntax import definitions as syntax
from splicepy.sql.syntax.queries import Name


class _Removal:
    """One DROP: `subject` names what was asked for, in messages."""

    def __init__(self, change: SchemaChange, subject: str, cascade: bool) -> None:
        self._change, self._subject, self._cascade = change, subject, cascade

    def take_along(self, dependent: str) -> None:
        if not self._cascade:
            raise SqlState.DEPENDENT_OBJECTS_STILL_EXIST.error(
                f"cannot drop {self._subject} because other objects depend on it",
                detail=f"{dependent} depends on {self._subject}",
                hint="Use DROP ... CASCADE to drop the dependent objects too.",
            )
        self._change.host.notice(f"drop cascades to {dependent}")

    def remove(self, items: Iterable[SchemaObject], column: Use | None = None) -> None:
        """Drop the objects, and what uses them or the column, which the caller drops."""
        editor = self._change.editor
        doomed = {item.id for item in items}

        def is_gone(use: Use) -> bool:
            return use[0] in doomed or use == column

        pending = sorted(doomed) + ([column[0]] if column else [])
        survivors = set()
        while pending:
            used = pending.pop()
            editor.lock_with_dependents(used)
            for item in editor.catalog.dependents(used):
                if item.id in doomed or not any(map(is_gone, uses_of(item))):
                    continue
                if isinstance(item, Table) and item.schema_id not in doomed:
                    survivors.add(item.id)
                    continue
                if not (isinstance(item, Sequence) and item.owner and is_gone(item.owner)):
                    self.take_along(f"{kind_of(item)} {item.name}")
                doomed.add(item.id)
                pending.append(item.id)
        for table_id in sorted(survivors - doomed):
            self._detach(editor.catalog.table(table_id), is_gone)
        for object_id in sorted(doomed):
            editor.remove(object_id)

    def _detach(self, table: Table, is_gone: Callable[[Use], bool]) -> None:
        """Take from a table the defaults and constraints that use what is going."""

        def keeps(uses: Iterable[Use], part: str) -> bool:
            if not any(map(is_gone, uses)):
                return True
            self.take_along(f"{part} on table {table.name}")
            return False

        def uses(form: StoredForm | None) -> tuple[Use, ...]:
            return form.uses if form else ()

        def parent_uses(key: ForeignKey) -> list[Use]:
            return [(key.parent_id, column) for column in key.parent_columns]

        columns = tuple(
            c
            if keeps(uses(c.default), f"default for {c.name}")
            else replace(c, default=None, identity=None)
            for c in table.columns
        )
        checks = tuple(c for c in table.checks if keeps(c.condition.uses, f"constraint {c.name}"))
        keys = tuple(k for k in table.foreign_keys if keeps(parent_uses(k), f"constraint {k.name}"))
        self._change.editor.save(replace(table, columns=columns, checks=checks, foreign_keys=keys))

    def remove_key(self, table_id: int, index: Index | None) -> None:
        """Drop an index, or with None the primary key, and the foreign keys that rest on it."""
        editor = self._change.editor
        editor.lock(table_id)
        if index is None:
            self.remove([], (table_id, PRIMARY_KEY))
        for child, key in editor.catalog.referencing(table_id):
            if key.parent_index_id == (index and index.id):
                self.take_along(f"constraint {key.name} on table {child.name}")
                child = editor.catalog.table(child.id)
                editor.save(replace(child, foreign_keys=_without(child.foreign_keys, key)))
        table = editor.catalog.table(table_id)
        if index is None:
            rewrite_table(self._change, table, replace(table, key=(ROW_ID,), primary_key_name=None))
        else:
            editor.save(replace(table, indexes=tuple(i for i in table.indexes if i.id != index.id)))


def _without(keys: tuple[ForeignKey, ...], unwanted: ForeignKey) -> tuple[ForeignKey, ...]:
    return tuple(key for key in keys if key.name != unwanted.name)


def drop(change: SchemaChange, node: syntax.Drop) -> None:
    found = [item for name in node.names if (item := _find(change, node, name))]
    subject = f"{node.kind} {', '.join(name.name for name in node.names)}"
    removal = _Removal(change, subject, node.cascade)
    for item in found:
        if isinstance(item, Sequence) and item.owner:
            owner = change.catalog.table(item.owner[0]).column(item.owner[1])
            if owner.identity:
                message = f"cannot drop {subject} because column {owner.name} requires it"
                raise SqlState.DEPENDENT_OBJECTS_STILL_EXIST.error(message)
        if isinstance(item, TableIndex):
            if item.index is None or item.index.is_constraint:
                raise SqlState.DEPENDENT_OBJECTS_STILL_EXIST.error(
                    f"cannot drop {subject} because a constraint of {item.table.name} requires it",
                    hint="You can drop the constraint instead.",
                )
            removal.remove_key(item.table.id, item.index)
    removal.remove(item for item in found if not isinstance(item, TableIndex))


def _find(change: SchemaChange, node: syntax.Drop, name: Name) -> SchemaObject | TableIndex | None:
    if node.kind == "schema":
        if name.name in change.catalog.schemas or not node.if_exists:
            return change.catalog.schema(name.name)
    elif change.find(name):
        return change.resolve(name, node.kind)
    message = f'{node.kind} "{name.name}" does not exist'
    if node.if_exists:
        change.host.notice(f"{message}, skipping")
        return None
    if name.schema is not None:
        change.catalog.schema(name.schema)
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
    index = next((i for i in table.indexes if i.is_constraint and i.name == name), None)
    if index or name == table.primary_key_name:
        subject = f"constraint {name} on table {table.name}"
        _Removal(change, subject, node.cascade).remove_key(table.id, index)
        return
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
    use = table.id, column.id
    removal = _Removal(change, f"column {column.name} of table {table.name}", node.cascade)
    # The table's own constraints and default go without asking.
    change.editor.save(
        replace(
            table,
            columns=tuple(replace(c, default=None) if c is column else c for c in table.columns),
            checks=tuple(check for check in table.checks if use not in check.condition.uses),
            foreign_keys=tuple(key for key in table.foreign_keys if column.id not in key.columns),
        )
    )
    removal.remove([], use)
    for index in table.indexes:
        if column.id in index.column_ids:
            removal.remove_key(table.id, index)
    if column.id in table.key:
        removal.remove_key(table.id, None)
    table = change.catalog.table(table.id)
    change.editor.save(replace(table, columns=tuple(c for c in table.columns if c.id != column.id)))
