"""Adding constraints to a table, whose rows must already satisfy them."""

from __future__ import annotations

from collections.abc import Sequence

from msgspec.structs import replace

from splicepy.catalog.objects import Check, ForeignKey, Index, Table
from splicepy.errors import SqlState
from splicepy.executor.codegen.scalars import compile_row_function
from splicepy.executor.ddl.context import (
    SchemaChange,
    existing_column,
    invent_name,
    store_expression,
)
from splicepy.executor.ddl.indexes import add_index, building, check_key_width, plain_keys
from splicepy.executor.ddl.rewriting import rewrite_table
from splicepy.executor.write.links import Link, reference_value
from splicepy.executor.write.row_format import row_variables
from splicepy.planner.binder.coercion import as_condition
from splicepy.planner.binder.statements import bind_in_table
from splicepy.planner.expressions import Var
from splicepy.planner.stored import load_expression
from splicepy.sql.syntax import definitions as syntax
from splicepy.values.types import format_type


def add_constraint(change: SchemaChange, table: Table, node: syntax.Constraint) -> Table:
    if node.name in table.constraint_names:
        if isinstance(node, syntax.KeyConstraint):
            change.claim(table.schema_id, node.name)
        message = f'constraint "{node.name}" for relation "{table.name}" already exists'
        raise SqlState.DUPLICATE_OBJECT.error(message)
    match node:
        case syntax.KeyConstraint(primary=True):
            keyed = with_primary_key(change, table, node)
            assert keyed.primary_key_name is not None
            with building(keyed.primary_key_name):
                return rewrite_table(change, table, keyed)
        case syntax.KeyConstraint():
            keys = plain_keys(table, _key_columns(table, node))
            name = _index_name(change, table, node, node.columns, "key")
            index = Index(
                change.new_id(), name, change.new_storage(), keys, True, is_constraint=True
            )
            return add_index(change, table, index)
        case syntax.CheckConstraint():
            return _add_check(change, table, node)
        case syntax.ForeignKeyConstraint():
            return _add_foreign_key(change, table, node)


def with_primary_key(change: SchemaChange, table: Table, node: syntax.KeyConstraint) -> Table:
    if table.primary_key_name:
        message = f'multiple primary keys for table "{table.name}" are not allowed'
        raise SqlState.INVALID_TABLE_DEFINITION.error(message)
    key = _key_columns(table, node)
    columns = tuple(replace(c, not_null=True) if c.id in key else c for c in table.columns)
    name = _index_name(change, table, node, (), "pkey")
    return replace(table, columns=columns, key=key, primary_key_name=name)


def _key_columns(table: Table, node: syntax.KeyConstraint) -> tuple[int, ...]:
    check_key_width(len(node.columns))
    for place, name in enumerate(node.columns):
        if name in node.columns[:place]:
            kind = "primary key" if node.primary else "unique"
            raise SqlState.DUPLICATE_COLUMN.error(
                f'column "{name}" appears twice in {kind} constraint'
            )
    return tuple(existing_column(table, name, "named in key ").id for name in node.columns)


def _index_name(
    change: SchemaChange,
    table: Table,
    node: syntax.KeyConstraint,
    columns: Sequence[str],
    label: str,
) -> str:
    if node.name is None:
        taken = change.catalog.relations(table.schema_id)
        return invent_name(table.name, columns, label, taken, table.constraint_names)
    change.claim(table.schema_id, node.name)
    return node.name


def _add_check(change: SchemaChange, table: Table, node: syntax.CheckConstraint) -> Table:
    binding = change.binding()
    value = bind_in_table(node.condition.expression, table, "check constraints", binding)
    stored = store_expression(as_condition(binding, value, "CHECK"), node.condition.text, binding)
    read = [table.column(column).name for owner, column in stored.uses if owner == table.id]
    named_after = read if len(read) == 1 else []
    name = node.name or invent_name(table.name, named_after, "check", table.constraint_names)
    columns, holds = row_variables(table), None
    for rows in change.newest_rows(table):
        holds = holds or compile_row_function(
            [*columns.values()], [load_expression(stored, columns)]
        )
        if any(holds(change.host, row)[0] is False for row in rows):
            raise SqlState.CHECK_VIOLATION.error(
                f'check constraint "{name}" of relation "{table.name}" is violated by some row',
                table=table.name,
                constraint=name,
            )
    table = replace(table, checks=(*table.checks, Check(name, stored)))
    change.editor.save(table)
    return table


def _add_foreign_key(
    change: SchemaChange, table: Table, node: syntax.ForeignKeyConstraint
) -> Table:
    parent = change.lock_table(node.parent)
    place = "referenced in foreign key constraint "
    columns = tuple(existing_column(table, name, place).id for name in node.columns)
    parent_columns = tuple(existing_column(parent, name, place).id for name in node.parent_columns)
    if not parent_columns and parent.primary_key_name is None:
        message = f'there is no primary key for referenced table "{parent.name}"'
        raise SqlState.UNDEFINED_OBJECT.error(message)
    parent_columns = parent_columns or parent.key
    index_id = _unique_key(parent, parent_columns)
    if len(columns) != len(parent_columns):
        message = "number of referencing and referenced columns for foreign key disagree"
        raise SqlState.INVALID_FOREIGN_KEY.error(message)
    name = node.name or invent_name(table.name, node.columns, "fkey", table.constraint_names)
    for own, other in zip(
        map(table.column, columns), map(parent.column, parent_columns), strict=True
    ):
        if reference_value(Var("", type=own.type), other.type) is None:
            raise SqlState.DATATYPE_MISMATCH.error(
                f'foreign key constraint "{name}" cannot be implemented',
                detail=f'Key columns "{own.name}" and "{other.name}" are of incompatible types:'
                f" {format_type(own.type.base)} and {format_type(other.type.base)}.",
            )
    actions = node.on_delete, node.on_update, node.match_full
    key = ForeignKey(name, columns, parent.id, parent_columns, index_id, *actions)
    _validate(change, Link(table, key, parent))
    # Writing the parent again stops its writers from going on without knowing of this child.
    change.editor.save(parent)
    table = replace(table, foreign_keys=(*table.foreign_keys, key))
    change.editor.save(table)
    return table


def _unique_key(parent: Table, columns: tuple[int, ...]) -> int | None:
    """The id of the unique index on just these columns; None if they are the primary key."""
    if sorted(columns) == sorted(parent.key):
        return None
    for index in parent.indexes:
        usable = index.unique and not (index.forms or index.building)
        if usable and sorted(column or 0 for column in index.key_columns) == sorted(columns):
            return index.id
    raise SqlState.INVALID_FOREIGN_KEY.error(
        f'there is no unique constraint matching given keys for referenced table "{parent.name}"'
    )


def _validate(change: SchemaChange, link: Link) -> None:
    newest = change.run.transaction.latest()
    for rows in change.newest_rows(link.child):
        if orphan := next(link.orphans(change.host, newest, rows), None):
            raise link.missing_parent(change.host, link.child_values(orphan))
