"""Creating and emptying tables."""

from __future__ import annotations

from collections.abc import Sequence as Items
from itertools import filterfalse

from msgspec.structs import replace

from splicepy.catalog.objects import Schema, Sequence, Table
from splicepy.errors import SqlState
from splicepy.executor.ddl.columns import define_column, new_column, with_column, with_generated
from splicepy.executor.ddl.constraints import add_constraint
from splicepy.executor.ddl.context import SchemaChange
from splicepy.executor.ddl.keys import keys_rows, with_primary_key
from splicepy.executor.ddl.likeness import Likeness
from splicepy.executor.ddl.rewriting import with_new_storage
from splicepy.executor.ddl.sequences import restarted
from splicepy.sql.syntax import definitions as syntax
from splicepy.sql.syntax.queries import Name
from splicepy.values.types import SqlType


def new_table(
    change: SchemaChange, name: Name, schema: Schema, if_not_exists: bool
) -> Table | None:
    if not change.claim(schema.id, name.name, if_not_exists):
        return None
    change.claim_type(schema.id, name.name)
    return Table(change.new_id(), schema.id, name.name, change.new_storage())


def _begin(change: SchemaChange, node: syntax.CreateTable | syntax.CreateTableAs) -> Table | None:
    """UNLOGGED only permits losing rows in a crash, so such a table is an ordinary one."""
    schema = change.schema_for(node.name, node.temporary, node.unlogged)
    if node.on_commit and schema.process is None:
        message = "ON COMMIT can only be used on temporary tables"
        raise SqlState.INVALID_TABLE_DEFINITION.error(message)
    table = new_table(change, node.name, schema, node.if_not_exists)
    if table is None or node.on_commit in (None, "preserve rows"):
        return table
    return replace(table, on_commit=node.on_commit)


def create_table(change: SchemaChange, node: syntax.CreateTable) -> None:
    table = _begin(change, node)
    if table is None:
        return
    columns: list[syntax.ColumnDefinition] = []
    constraints: list[syntax.Constraint] = []
    models: list[Likeness] = []
    for element in node.elements:
        if isinstance(element, syntax.ColumnDefinition):
            table = with_column(table, define_column(change, table, element))
            columns.append(element)
            constraints += element.constraints
        elif isinstance(element, syntax.LikeTable):
            models.append(Likeness(change, element))
            table = models[-1].with_columns(table)
        else:
            constraints.append(element)
    table = with_generated(change, table, columns)
    keys = _distinct_keys([each for each in constraints if isinstance(each, syntax.KeyConstraint)])
    checks = [each for each in constraints if isinstance(each, syntax.CheckConstraint)]
    links = [each for each in constraints if isinstance(each, syntax.ForeignKeyConstraint)]
    for key in filter(keys_rows, keys):
        table = with_primary_key(change, table, key)
    for model in models:
        table = model.with_constraints(table)
    change.editor.save(table)
    # Keys come before the foreign keys that may point at them. With no rows, all are valid.
    for check in checks:
        table = add_constraint(change, table, replace(check, not_valid=False))
    for key in filterfalse(keys_rows, keys):
        table = add_constraint(change, table, key)
    for link in links:
        table = add_constraint(change, table, replace(link, not_valid=False))


def _distinct_keys(keys: list[syntax.KeyConstraint]) -> list[syntax.KeyConstraint]:
    """The primary key first. A repeated key is made once, under the first name that it has."""
    kept: list[syntax.KeyConstraint] = []
    shapes: list[syntax.KeyConstraint] = []
    for key in sorted(keys, key=lambda key: not key.primary):
        if key.index is not None:
            message = "cannot use an existing index in CREATE TABLE"
            raise SqlState.FEATURE_NOT_SUPPORTED.error(message)
        shape = replace(key, name=None, primary=False)
        if key.primary or shape not in shapes:
            kept.append(key)
            shapes.append(shape)
        elif kept[place := shapes.index(shape)].name is None:
            kept[place] = replace(kept[place], name=key.name)
    return kept


def create_table_for(
    change: SchemaChange, node: syntax.CreateTableAs, names: Items[str], types: Items[SqlType]
) -> Table | None:
    """Create the empty table that the query's rows will go in."""
    table = _begin(change, node)
    if table is None:
        return None
    table = with_result_columns(table, renamed(names, node.columns), types)
    change.editor.save(table)
    return table


def with_result_columns(table: Table, names: Items[str], types: Items[SqlType]) -> Table:
    for name, kind in zip(names, types, strict=True):
        table = with_column(table, new_column(table, name, kind))
    return table


def renamed(names: Items[str], given: Items[str]) -> list[str]:
    if len(given) > len(names):
        raise SqlState.SYNTAX_ERROR.error("too many column names were specified")
    return [*given, *names[len(given) :]]


def tables_to_truncate(change: SchemaChange, node: syntax.Truncate) -> list[Table]:
    """Those named and those that CASCADE reaches, all locked."""
    tables = list({table.id: table for table in map(change.lock_table, node.names)}.values())
    seen = {table.id for table in tables}
    for parent in tables:
        for child, _ in change.catalog.referencing(parent.id):
            if child.id in seen:
                continue
            if not node.cascade:
                raise SqlState.FEATURE_NOT_SUPPORTED.error(
                    "cannot truncate a table referenced in a foreign key constraint",
                    detail=f'Table "{child.name}" references "{parent.name}".',
                    hint=f'Truncate table "{child.name}" at the same time, or use CASCADE.',
                )
            change.host.notice(f'truncate cascades to table "{child.name}"')
            change.editor.lock(child.id)
            seen.add(child.id)
            tables.append(child)
    return tables


def empty_table(change: SchemaChange, table: Table, restart_identity: bool) -> None:
    change.editor.save(with_new_storage(change, table))
    for item in change.catalog.dependents(table.id) if restart_identity else ():
        if isinstance(item, Sequence):
            change.editor.save(restarted(change, item))
