"""Defining and adding columns, and altering all about them but their types."""

from __future__ import annotations

from msgspec.structs import replace

from splicepy.catalog.constants import dump_value
from splicepy.catalog.objects import Column, StoredForm, Table, View
from splicepy.errors import ProgrammingError, SqlState, unsupported
from splicepy.executor.codegen.scalars import compile_row_function
from splicepy.executor.ddl.context import SchemaChange, existing_column
from splicepy.executor.ddl.dropping import drop_objects
from splicepy.executor.ddl.forms import store_expression
from splicepy.executor.ddl.rewriting import refuse_nulls, rewrite_table
from splicepy.executor.ddl.sequences import (
    alter_identity_sequence,
    identity_sequence,
    sequence_default,
)
from splicepy.executor.ddl.triggers import with_current_conditions
from splicepy.executor.ddl.whole_rows import refit_views
from splicepy.executor.write.row_format import row_variables
from splicepy.planner.binder.coercion import assign
from splicepy.planner.binder.context import Binding
from splicepy.planner.binder.statements import bind_in_table
from splicepy.planner.binder.type_names import resolve_type
from splicepy.planner.binder.write_targets import default_value
from splicepy.planner.expressions import Expr
from splicepy.planner.stored import load_expression
from splicepy.sql.syntax import definitions as syntax
from splicepy.sql.syntax.queries import TypeName
from splicepy.values import types
from splicepy.values.routines import Volatility
from splicepy.values.types import SqlType, format_type

MAX_COLUMNS = 1600
_SERIALS = {
    **dict.fromkeys(("smallserial", "serial2"), types.SMALLINT),
    **dict.fromkeys(("serial", "serial4"), types.INTEGER),
    **dict.fromkeys(("bigserial", "serial8"), types.BIGINT),
}
_PSEUDO_TYPES = {kind.name for kind in (types.UNKNOWN, types.VOID, types.RECORD, types.TRIGGER)}

ColumnChange = (
    syntax.SetDefault
    | syntax.SetNotNull
    | syntax.AddIdentity
    | syntax.AlterIdentity
    | syntax.DropIdentity
    | syntax.DropExpression
)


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
    _check_storable(name, kind)
    return Column(table.next_column_id, name, kind)


def _check_storable(name: str, kind: SqlType) -> None:
    element = kind.element or kind
    if element.name in _PSEUDO_TYPES and element.labels is None:
        message = f'column "{name}" has pseudo-type {element.name}'
        raise SqlState.INVALID_TABLE_DEFINITION.error(message)
    if element.fields is not None:
        raise unsupported("a column of a composite type")


def column_type(change: SchemaChange, name: str, node: TypeName, collation: str | None) -> SqlType:
    kind = resolve_type(change.binding(), node)
    _check_storable(name, kind)
    _check_collation(kind, collation)
    return kind


def _check_collation(kind: SqlType, collation: str | None) -> None:
    if collation and (kind.element or kind).base not in (*types.STRING_TYPES, types.NAME):
        message = f"collations are not supported by type {format_type(kind.base)}"
        raise SqlState.DATATYPE_MISMATCH.error(message)


def define_column(change: SchemaChange, table: Table, node: syntax.ColumnDefinition) -> Column:
    """All but its generation expression, which may read columns that come after it."""
    serial = _SERIALS.get(node.type.name) if node.type.schema is None else None
    if serial is None:
        kind = column_type(change, node.name, node.type, node.collation)
        column = replace(new_column(table, node.name, kind), not_null=node.not_null)
        if node.identity:
            return _with_identity(change, table, column, node.identity)
        return replace(column, default=_default(change, column, node.default))
    if node.type.array:
        raise unsupported("an array of serial", node.type.position)
    if node.identity or node.default or node.generated:
        message = (
            f'multiple default values specified for column "{node.name}" of table "{table.name}"'
        )
        raise SqlState.SYNTAX_ERROR.error(message)
    _check_collation(serial, node.collation)
    column = new_column(table, node.name, serial)
    default = sequence_default(change, table, column, syntax.SequenceOptions())
    return replace(column, not_null=True, default=default)


def with_generated(
    change: SchemaChange, table: Table, nodes: list[syntax.ColumnDefinition]
) -> Table:
    """Give these columns of the table their generation expressions, if they have any."""
    generated = {node.name: node.generated for node in nodes if node.generated}
    for name, source in generated.items():
        binding, column = change.binding(), existing_column(table, name)
        value = bind_in_table(source.expression, table, "column generation expressions", binding)
        for var, (_, column_id) in binding.origins.items():
            read = table.column(column_id)
            if var in value.free and (read.generated or read.name in generated):
                message = (
                    f'cannot use generated column "{read.name}" in column generation expression'
                )
                raise SqlState.INVALID_OBJECT_DEFINITION.error(message)
        if value.volatility is not Volatility.IMMUTABLE:
            raise SqlState.INVALID_OBJECT_DEFINITION.error("generation expression is not immutable")
        value = assign(binding, value, column, "default expression")
        stored = store_expression(value, source.text, binding)
        table = with_column(table, replace(column, generated=stored))
    return table


def _with_identity(
    change: SchemaChange, table: Table, column: Column, node: syntax.Identity
) -> Column:
    default = sequence_default(change, table, column, node.options)
    kind = "always" if node.always else "by default"
    return replace(column, not_null=True, default=default, identity=kind)


def bind_default(binding: Binding, node: syntax.SourceExpression) -> Expr:
    try:
        return bind_in_table(node.expression, None, "DEFAULT expressions", binding)
    except ProgrammingError as error:
        if error.sqlstate != SqlState.UNDEFINED_COLUMN:
            raise
        raise unsupported("a column reference in a DEFAULT expression", error.position) from None


def _default(
    change: SchemaChange, column: Column, node: syntax.SourceExpression | None
) -> StoredForm | None:
    if node is None:
        return None
    binding = change.binding()
    value = assign(binding, bind_default(binding, node), column, "default expression")
    return store_expression(value, node.text, binding)


def add_column(change: SchemaChange, old: Table, node: syntax.AddColumn) -> bool:
    """Whether it was added. Its constraints are left to the caller."""
    if old.find_column(node.column.name):
        message = f'column "{node.column.name}" of relation "{old.name}" already exists'
        if not node.if_not_exists:
            raise SqlState.DUPLICATE_COLUMN.error(message)
        change.host.notice(f"{message}, skipping")
        return False
    new = with_column(old, define_column(change, old, node.column))
    new = with_current_conditions(change, with_generated(change, new, [node.column]))
    column, row = new.columns[-1], row_variables(old)
    refit_views(change, change.catalog, new, [column.name])
    value = load_expression(column.generated, row) if column.generated else default_value(column)
    if column.generated or value.is_volatile:
        rewrite_table(change, old, new, row, {column.id: value})
        return True
    # Stored rows are left alone: they read as having this value.
    change.publish()
    (missing,) = compile_row_function([], [value])(change.host, ())
    new = with_column(new, replace(column, missing=dump_value(missing)))
    if column.not_null and missing is None:
        refuse_nulls(change, new, column)
    change.editor.save(new)
    return True


def set_view_default(change: SchemaChange, view: View, node: syntax.SetDefault) -> None:
    column = existing_column(view, node.column)
    column = replace(column, default=_default(change, column, node.default))
    columns = tuple(column if each.id == column.id else each for each in view.columns)
    change.editor.save(replace(view, columns=columns))


def alter_column(change: SchemaChange, table: Table, node: ColumnChange) -> None:
    column = old = existing_column(table, node.column)
    subject = f'column "{column.name}" of relation "{table.name}"'

    def lacks(present: object, what: str, if_exists: bool = False) -> bool:
        if not present and not if_exists:
            raise SqlState.OBJECT_NOT_IN_PREREQUISITE_STATE.error(f"{subject} is not {what}")
        if not present:
            change.host.notice(f"{subject} is not {what}, skipping")
        return not present

    match node:
        case syntax.AddIdentity():
            if column.default or column.generated or not column.not_null:
                raise SqlState.OBJECT_NOT_IN_PREREQUISITE_STATE.error(
                    f"{subject} must be NOT NULL and have no default before identity can be added"
                )
            column = _with_identity(change, table, column, node.identity)
        case syntax.AlterIdentity():
            lacks(column.identity, "an identity column")
            alter_identity_sequence(change, table, column, node.options)
            if node.always is not None:
                column = replace(column, identity="always" if node.always else "by default")
        case syntax.DropIdentity():
            if not lacks(column.identity, "an identity column", node.if_exists):
                column = replace(column, identity=None, default=None)
        case syntax.DropExpression():
            if not lacks(column.generated, "a stored generated column", node.if_exists):
                column = replace(column, generated=None)
        case syntax.SetNotNull(not_null=True):
            if not column.not_null:
                refuse_nulls(change, table, column)
            column = replace(column, not_null=True)
        case _ if column.identity:
            raise SqlState.SYNTAX_ERROR.error(f"{subject} is an identity column")
        case syntax.SetNotNull():
            keys = [table.key, *(index.key_columns for index in table.indexes if index.primary)]
            if any(column.id in key for key in keys):
                message = f'column "{column.name}" is in a primary key'
                raise SqlState.INVALID_TABLE_DEFINITION.error(message)
            column = replace(column, not_null=False)
        case _ if column.generated:
            raise SqlState.SYNTAX_ERROR.error(f"{subject} is a generated column")
        case syntax.SetDefault():
            column = replace(column, default=_default(change, column, node.default))
    change.editor.save(with_column(table, column))
    if old.identity and not column.identity:
        drop_objects(change, [identity_sequence(change.catalog, table.id, old)], cascade=False)
