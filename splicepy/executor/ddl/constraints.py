"""Adding, validating and altering a table's checks and foreign keys."""

from __future__ import annotations

from msgspec.structs import replace

from splicepy.catalog.objects import Check, ForeignKey, Table
from splicepy.errors import SqlState
from splicepy.executor.codegen.scalars import compile_row_function
from splicepy.executor.ddl.context import (
    SchemaChange,
    claim_constraint,
    existing_column,
    invent_name,
)
from splicepy.executor.ddl.forms import store_expression
from splicepy.executor.ddl.keys import add_key
from splicepy.executor.write.links import Link, reference_value
from splicepy.executor.write.row_format import row_variables
from splicepy.planner.binder.coercion import as_condition
from splicepy.planner.binder.statements import bind_in_table
from splicepy.planner.expressions import Var
from splicepy.planner.stored import load_expression
from splicepy.sql.syntax import definitions as syntax
from splicepy.values.types import format_type


def add_constraint(change: SchemaChange, table: Table, node: syntax.Constraint) -> Table:
    if isinstance(node, syntax.KeyConstraint):
        return add_key(change, table, node)
    claim_constraint(table, node.name)
    if isinstance(node, syntax.CheckConstraint):
        return _add_check(change, table, node)
    return _add_foreign_key(change, table, node)


def _add_check(change: SchemaChange, table: Table, node: syntax.CheckConstraint) -> Table:
    binding = change.binding()
    value = bind_in_table(node.condition.expression, table, "check constraints", binding)
    stored = store_expression(as_condition(binding, value, "CHECK"), node.condition.text, binding)
    read = [table.column(column).name for owner, column in stored.uses if owner == table.id]
    named_after = read if len(read) == 1 else []
    name = node.name or invent_name(
        table.name, named_after, "check", change.constraint_names(table)
    )
    check = Check(name, stored, node.not_valid)
    if not check.not_valid:
        validate_check(change, table, check)
    table = replace(table, checks=(*table.checks, check))
    change.editor.save(table)
    return table


def validate_check(change: SchemaChange, table: Table, check: Check) -> None:
    columns, holds = row_variables(table), None
    for rows in change.newest_rows(table):
        holds = holds or compile_row_function(
            [*columns.values()], [load_expression(check.condition, columns)]
        )
        if any(holds(change.host, row)[0] is False for row in rows):
            raise SqlState.CHECK_VIOLATION.error(
                f'check constraint "{check.name}" of relation "{table.name}"'
                " is violated by some row",
                table=table.name,
                constraint=check.name,
            )


def _add_foreign_key(
    change: SchemaChange, table: Table, node: syntax.ForeignKeyConstraint
) -> Table:
    parent = change.lock_table(node.parent)
    _check_lifetimes(change, table, parent)
    place = "referenced in foreign key constraint "
    columns = tuple(existing_column(table, name, place).id for name in node.columns)
    parent_columns = tuple(existing_column(parent, name, place).id for name in node.parent_columns)
    if not parent_columns and parent.primary_key_name is None:
        if parent.has_primary_key:
            raise _deferrable_parent("primary key", parent)
        message = f'there is no primary key for referenced table "{parent.name}"'
        raise SqlState.UNDEFINED_OBJECT.error(message)
    parent_columns = parent_columns or parent.key
    index_id = _unique_key(parent, parent_columns)
    if len(columns) != len(parent_columns):
        message = "number of referencing and referenced columns for foreign key disagree"
        raise SqlState.INVALID_FOREIGN_KEY.error(message)
    assigns = node.on_update == "cascade" or "set" in node.on_update + node.on_delete
    if assigns and any(table.column(each).generated for each in columns):
        message = "invalid action for foreign key constraint containing generated column"
        raise SqlState.SYNTAX_ERROR.error(message)
    for name in node.cleared_columns:
        if existing_column(table, name, place).id not in columns:
            message = f'column "{name}" referenced in ON DELETE SET action must be part of the key'
            raise SqlState.INVALID_COLUMN_REFERENCE.error(message)
    key = ForeignKey(
        node.name or invent_name(table.name, node.columns, "fkey", change.constraint_names(table)),
        columns,
        parent.id,
        parent_columns,
        index_id,
        node.on_delete,
        node.on_update,
        node.match_full,
        node.deferrable,
        node.initially_deferred,
        node.not_valid,
        cleared_columns=tuple(existing_column(table, name).id for name in node.cleared_columns),
    )
    check_key_types(table, key, parent)
    if not key.not_valid:
        validate_key(change, table, key)
    # Writing the parent again stops its writers from going on without knowing of this child.
    change.editor.save(parent)
    table = replace(table, foreign_keys=(*table.foreign_keys, key))
    change.editor.save(table)
    return table


def _check_lifetimes(change: SchemaChange, child: Table, parent: Table) -> None:
    is_temporary = change.catalog.is_temporary(child)
    if is_temporary != change.catalog.is_temporary(parent):
        kind = "temporary" if is_temporary else "permanent"
        message = f"constraints on {kind} tables may reference only {kind} tables"
        raise SqlState.INVALID_TABLE_DEFINITION.error(message)
    if parent.on_commit == "delete rows" and child.on_commit is None:
        raise SqlState.FEATURE_NOT_SUPPORTED.error(
            "unsupported ON COMMIT and foreign key combination",
            detail=f'Table "{child.name}" would keep rows whose parents each commit deletes.',
        )


def check_key_types(child: Table, key: ForeignKey, parent: Table) -> None:
    ends = map(child.column, key.columns), map(parent.column, key.parent_columns)
    for own, other in zip(*ends, strict=True):
        if reference_value(Var("", type=own.type), other.type) is None:
            raise SqlState.DATATYPE_MISMATCH.error(
                f'foreign key constraint "{key.name}" cannot be implemented',
                detail=f'Key columns "{own.name}" and "{other.name}" are of incompatible types:'
                f" {format_type(own.type.base)} and {format_type(other.type.base)}.",
            )


def _unique_key(parent: Table, columns: tuple[int, ...]) -> int | None:
    """The id of the unique index on just these columns; None if they are the primary key."""
    if sorted(columns) == sorted(parent.key):
        return None
    fitting = [
        index
        for index in parent.indexes
        if not (index.forms or index.building) and len(set(columns)) == len(columns)
        if sorted(column or 0 for column in index.key_columns) == sorted(columns)
    ]
    for index in fitting:
        if index.unique:
            return index.id
    if any(index.deferrable for index in fitting):
        raise _deferrable_parent("unique constraint", parent)
    raise SqlState.INVALID_FOREIGN_KEY.error(
        f'there is no unique constraint matching given keys for referenced table "{parent.name}"'
    )


def _deferrable_parent(kind: str, parent: Table) -> Exception:
    message = f'cannot use a deferrable {kind} for referenced table "{parent.name}"'
    return SqlState.OBJECT_NOT_IN_PREREQUISITE_STATE.error(message)


def validate_key(change: SchemaChange, child: Table, key: ForeignKey) -> None:
    change.editor.lock(child.id)
    change.editor.lock(key.parent_id)
    link = Link(child, key, change.catalog.table(key.parent_id))
    newest = change.run.transaction.latest()
    for rows in change.newest_rows(child):
        if orphan := next(link.orphans(change.host, newest, rows), None):
            raise link.missing_parent(change.host, link.child_values(orphan))


def validate_constraint(change: SchemaChange, table: Table, name: str) -> None:
    found = _alterable(table, name, (*table.foreign_keys, *table.checks), "foreign key or check")
    if not found.not_valid:
        return
    if isinstance(found, Check):
        validate_check(change, table, found)
    else:
        validate_key(change, table, found)
    change.editor.save(_with_constraint(table, replace(found, not_valid=False)))


def alter_constraint(change: SchemaChange, table: Table, node: syntax.AlterConstraint) -> None:
    key = _alterable(table, node.name, table.foreign_keys, "foreign key")
    assert isinstance(key, ForeignKey)
    key = replace(key, deferrable=node.deferrable, initially_deferred=node.initially_deferred)
    change.editor.save(change.catalog.table(key.parent_id))
    change.editor.save(_with_constraint(table, key))


def _alterable(
    table: Table, name: str, among: tuple[Check | ForeignKey, ...], kind: str
) -> Check | ForeignKey:
    for constraint in among:
        if constraint.name == name:
            return constraint
    subject = f'constraint "{name}" of relation "{table.name}"'
    if name in table.constraint_names:
        raise SqlState.WRONG_OBJECT_TYPE.error(f"{subject} is not a {kind} constraint")
    raise SqlState.UNDEFINED_OBJECT.error(f"{subject} does not exist")


def _with_constraint(table: Table, new: Check | ForeignKey) -> Table:
    if isinstance(new, Check):
        return replace(table, checks=tuple(new if c.name == new.name else c for c in table.checks))
    keys = tuple(new if key.name == new.name else key for key in table.foreign_keys)
    return replace(table, foreign_keys=keys)
