"""Creating, altering and emptying tables."""

from __future__ import annotations

from collections.abc import Sequence as Items

from msgspec.structs import replace

from splicepy.catalog.objects import Sequence, Table
from splicepy.errors import SqlState
from splicepy.executor.ddl.columns import (
    add_column,
    alter_column,
    define_column,
    new_column,
    with_column,
)
from splicepy.executor.ddl.constraints import add_constraint, with_primary_key
from splicepy.executor.ddl.context import SchemaChange
from splicepy.executor.ddl.dropping import drop_column, drop_constraint
from splicepy.executor.ddl.rewriting import with_new_storage
from splicepy.sql.syntax import definitions as syntax
from splicepy.sql.syntax.queries import Name
from splicepy.values.types import SqlType


def _new_table(change: SchemaChange, name: Name, if_not_exists: bool) -> Table | None:
    schema = change.schema_for(name)
    if not change.claim(schema.id, name.name, if_not_exists):
        return None
    return Table(change.new_id(), schema.id, name.name, change.new_storage())


def create_table(change: SchemaChange, node: syntax.CreateTable) -> None:
    table = _new_table(change, node.name, node.if_not_exists)
    if table is None:
        return
    constraints: list[syntax.Constraint] = []
    for element in node.elements:
        if isinstance(element, syntax.ColumnDefinition):
            table = with_column(table, define_column(change, table, element))
            constraints += element.constraints
        else:
            constraints.append(element)
    keys = [each for each in constraints if isinstance(each, syntax.KeyConstraint)]
    for key in keys:
        if key.primary:
            table = with_primary_key(change, table, key)
    change.editor.save(table)
    # Keys come before the foreign keys that may point at them, and a repeated key is made once.
    made = {key.columns for key in keys if key.primary}
    for key in keys:
        if not key.primary and (key.name or key.columns not in made):
            made.add(key.columns)
            table = add_constraint(change, table, key)
    for constraint in constraints:
        if not isinstance(constraint, syntax.KeyConstraint):
            table = add_constraint(change, table, constraint)


def create_table_for(
    change: SchemaChange, node: syntax.CreateTableAs, names: Items[str], types: Items[SqlType]
) -> Table | None:
    """Create the empty table that the query's rows will go in."""
    table = _new_table(change, node.name, node.if_not_exists)
    if table is None:
        return None
    for name, kind in zip(renamed(names, node.columns), types, strict=True):
        table = with_column(table, new_column(table, name, kind))
    change.editor.save(table)
    return table


def renamed(names: Items[str], given: Items[str]) -> list[str]:
    if len(given) > len(names):
        raise SqlState.SYNTAX_ERROR.error("too many column names were specified")
    return [*given, *names[len(given) :]]


def alter_table(change: SchemaChange, node: syntax.AlterTable) -> None:
    if node.if_exists and change.find(node.name) is None:
        change.host.notice(f'relation "{node.name.name}" does not exist, skipping')
        return
    table_id = change.lock_table(node.name).id
    # As in PostgreSQL, drops come first and new columns next, whatever the order written.
    passes: dict[type, int] = {syntax.DropColumn: 0, syntax.DropConstraint: 0, syntax.AddColumn: 1}
    for action in sorted(node.actions, key=lambda action: passes.get(type(action), 2)):
        table = change.catalog.table(table_id)
        match action:
            case syntax.AddColumn():
                add_column(change, table, action)
            case syntax.DropColumn():
                drop_column(change, table, action)
            case syntax.DropConstraint():
                drop_constraint(change, table, action)
            case syntax.SetDefault() | syntax.SetNotNull() | syntax.AddIdentity():
                alter_column(change, table, action)
            case _:
                add_constraint(change, table, action)


def truncate(change: SchemaChange, node: syntax.Truncate) -> None:
    pending = [change.lock_table(name) for name in node.names]
    tables = {table.id: table for table in pending}
    while pending:
        parent = pending.pop()
        for child, _ in change.catalog.referencing(parent.id):
            if child.id in tables:
                continue
            if not node.cascade:
                raise SqlState.FEATURE_NOT_SUPPORTED.error(
                    "cannot truncate a table referenced in a foreign key constraint",
                    detail=f'Table "{child.name}" references "{parent.name}".',
                    hint=f'Truncate table "{child.name}" at the same time, or use CASCADE.',
                )
            change.host.notice(f'truncate cascades to table "{child.name}"')
            change.editor.lock(child.id)
            tables[child.id] = child
            pending.append(child)
    for table in tables.values():
        change.editor.save(with_new_storage(change, table))
        for item in change.catalog.dependents(table.id) if node.restart_identity else ():
            if isinstance(item, Sequence):
                change.editor.save(replace(item, counter_id=change.new_id()))
