"""Defining, adding and altering columns."""

from __future__ import annotations

from msgspec.structs import replace

from splicepy.catalog.constants import dump_value
from splicepy.catalog.objects import Column, StoredForm, Table
from splicepy.errors import ProgrammingError, SqlState, unsupported
from splicepy.executor.codegen.scalars import compile_row_function
from splicepy.executor.ddl.constraints import add_constraint
from splicepy.executor.ddl.context import SchemaChange, existing_column, store_expression
from splicepy.executor.ddl.rewriting import rewrite_table
from splicepy.executor.ddl.sequences import sequence_default
from splicepy.planner.binder.changes import default_value
from splicepy.planner.binder.coercion import assign
from splicepy.planner.binder.scalars import bind_type
from splicepy.planner.binder.statements import bind_in_table
from splicepy.sql.syntax import definitions as syntax
from splicepy.values.types import BIGINT, INTEGER, SMALLINT, UNKNOWN, VOID, SqlType

MAX_COLUMNS = 1600
_SERIALS = {
    **dict.fromkeys(("smallserial", "serial2"), SMALLINT),
    **dict.fromkeys(("serial", "serial4"), INTEGER),
    **dict.fromkeys(("bigserial", "serial8"), BIGINT),
}


def with_column(table: Table, column: Column) -> Table:
    """The table with this column in place of the one that has its id, or else at the end."""
    if column.id < table.next_column_id:
        return replace(
            table, columns=tuple(column if c.id == column.id else c for c in table.columns)
        )
    return replace(table, columns=(*table.columns, column), next_column_id=column.id + 1)


def new_column(table: Table, name: str, kind: SqlType) -> Column:
    if table.find_column(name):
        raise SqlState.DUPLICATE_COLUMN.error(f'column "{name}" specified more than once')
    if table.next_column_id > MAX_COLUMNS:
        raise SqlState.TOO_MANY_COLUMNS.error(f"tables can have at most {MAX_COLUMNS} columns")
    if kind in (UNKNOWN, VOID):
        raise SqlState.INVALID_TABLE_DEFINITION.error(
            f'column "{name}" has pseudo-type {kind.name}'
        )
    return Column(table.next_column_id, name, kind)


def define_column(change: SchemaChange, table: Table, node: syntax.ColumnDefinition) -> Column:
    serial = _SERIALS.get(node.type.name)
    column = new_column(table, node.name, serial or bind_type(node.type))
    if sum(part is not None for part in (serial, node.identity, node.default)) > 1:
        message = (
            f'multiple default values specified for column "{node.name}" of table "{table.name}"'
        )
        raise SqlState.SYNTAX_ERROR.error(message)
    if node.identity:
        return _with_identity(change, table, column, node.identity)
    if serial:
        default = sequence_default(change, table, column, syntax.SequenceOptions())
        return replace(column, not_null=True, default=default)
    return replace(column, not_null=node.not_null, default=_default(change, column, node.default))


def _with_identity(
    change: SchemaChange, table: Table, column: Column, node: syntax.Identity
) -> Column:
    default = sequence_default(change, table, column, node.options)
    kind = "always" if node.always else "by default"
    return replace(column, not_null=True, default=default, identity=kind)


def _default(
    change: SchemaChange, column: Column, node: syntax.SourceExpression | None
) -> StoredForm | None:
    if node is None:
        return None
    binding = change.binding()
    try:
        value = bind_in_table(node.expression, None, "DEFAULT expressions", binding)
    except ProgrammingError as error:
        if error.sqlstate != SqlState.UNDEFINED_COLUMN:
            raise
        raise unsupported("a column reference in a DEFAULT expression", error.position) from None
    return store_expression(
        assign(binding, value, column, "default expression"), node.text, binding
    )


def add_column(change: SchemaChange, table: Table, node: syntax.AddColumn) -> Table:
    if table.find_column(node.column.name):
        message = f'column "{node.column.name}" of relation "{table.name}" already exists'
        if not node.if_not_exists:
            raise SqlState.DUPLICATE_COLUMN.error(message)
        change.host.notice(f"{message}, skipping")
        return table
    column = define_column(change, table, node.column)
    change.host.catalog = change.catalog  # The default may draw from a sequence made just now.
    default = default_value(column)
    compute = compile_row_function([], [default])
    if default.is_volatile:
        table = rewrite_table(
            change, table, with_column(table, column), lambda: compute(change.host, ())
        )
    else:
        # Stored rows are left alone: they read as having this value.
        (value,) = compute(change.host, ())
        table = with_column(table, replace(column, missing=dump_value(value)))
        if column.not_null and value is None:
            _refuse_nulls(change, table, column)
        change.editor.save(table)
    for constraint in node.column.constraints:
        table = add_constraint(change, table, constraint)
    return table


def alter_column(
    change: SchemaChange,
    table: Table,
    node: syntax.SetDefault | syntax.SetNotNull | syntax.AddIdentity,
) -> Table:
    column = existing_column(table, node.column)
    subject = f'column "{column.name}" of relation "{table.name}"'
    if isinstance(node, syntax.AddIdentity):
        if column.default or not column.not_null:
            message = f"{subject} must be NOT NULL and have no default before identity can be added"
            raise SqlState.OBJECT_NOT_IN_PREREQUISITE_STATE.error(message)
        column = _with_identity(change, table, column, node.identity)
    elif column.identity and node != syntax.SetNotNull(node.column, True):
        raise SqlState.SYNTAX_ERROR.error(f"{subject} is an identity column")
    elif isinstance(node, syntax.SetDefault):
        column = replace(column, default=_default(change, column, node.default))
    else:
        if node.not_null:
            _refuse_nulls(change, table, column)
        elif column.id in table.key:
            raise SqlState.INVALID_TABLE_DEFINITION.error(
                f'column "{column.name}" is in a primary key'
            )
        column = replace(column, not_null=node.not_null)
    table = with_column(table, column)
    change.editor.save(table)
    return table


def _refuse_nulls(change: SchemaChange, table: Table, column: Column) -> None:
    position = table.positions[column.id]
    if any(row[position] is None for rows in change.newest_rows(table) for row in rows):
        message = f'column "{column.name}" of relation "{table.name}" contains null values'
        raise SqlState.NOT_NULL_VIOLATION.error(message, table=table.name, column=column.name)
