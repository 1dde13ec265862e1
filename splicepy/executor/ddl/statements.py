"""Running a schema change."""

from __future__ import annotations

from msgspec.structs import replace

from splicepy.catalog.catalog import SYSTEM_SCHEMA
from splicepy.catalog.objects import Schema, SchemaObject, Table, TableIndex, View
from splicepy.errors import SqlState, unsupported
from splicepy.executor.ddl.context import SchemaChange
from splicepy.executor.ddl.dropping import drop
from splicepy.executor.ddl.indexes import create_index
from splicepy.executor.ddl.sequences import create_sequence, own_sequence
from splicepy.executor.ddl.tables import alter_table, create_table, truncate
from splicepy.executor.ddl.views import create_view
from splicepy.sql.syntax import definitions as syntax


def apply_definition(change: SchemaChange, node: syntax.Definition) -> str:
    """Make the change, and give its command tag."""
    assert not isinstance(node, syntax.CreateTableAs), "its query needs the session"
    match node:
        case syntax.CreateSchema():
            _create_schema(change, node)
            return "CREATE SCHEMA"
        case syntax.CreateTable():
            create_table(change, node)
            return "CREATE TABLE"
        case syntax.CreateIndex():
            create_index(change, node)
            return "CREATE INDEX"
        case syntax.CreateView():
            create_view(change, node)
            return "CREATE VIEW"
        case syntax.CreateSequence():
            create_sequence(change, node)
            return "CREATE SEQUENCE"
        case syntax.OwnSequence():
            own_sequence(change, node)
            return "ALTER SEQUENCE"
        case syntax.AlterTable():
            alter_table(change, node)
            return "ALTER TABLE"
        case syntax.Truncate():
            truncate(change, node)
            return "TRUNCATE TABLE"
        case syntax.Drop():
            drop(change, node)
            return f"DROP {node.kind.upper()}"
        case syntax.Comment():
            change.editor.save(_commented(_subject(change, node), node))
            return "COMMENT"
        case syntax.ChangeOwner():
            _subject(change, node)  # There are no roles, so an owner can change no result.
            return f"ALTER {node.kind.upper()}"


def _create_schema(change: SchemaChange, node: syntax.CreateSchema) -> None:
    if node.name.startswith("pg_") or node.name in (SYSTEM_SCHEMA, "information_schema"):
        message = f'unacceptable schema name "{node.name}"'
        raise SqlState.RESERVED_NAME.error(message, detail="The name is kept for system schemas.")
    if node.if_not_exists and node.name in change.catalog.schemas:
        change.host.notice(f'schema "{node.name}" already exists, skipping')
    else:
        change.editor.save(Schema(change.new_id(), node.name))


def _subject(
    change: SchemaChange, node: syntax.Comment | syntax.ChangeOwner
) -> SchemaObject | TableIndex:
    if node.kind == "schema":
        return change.catalog.schema(node.name.name)
    # ALTER TABLE and COMMENT ON COLUMN also take relations that are not tables.
    if node.kind == "table" and (isinstance(node, syntax.ChangeOwner) or node.column):
        return change.binding().resolve(node.name)
    return change.resolve(node.name, node.kind)


def _commented(item: SchemaObject | TableIndex, node: syntax.Comment) -> SchemaObject:
    text = node.text or None
    if node.column is not None:
        if not isinstance(item, Table | View) or all(c.name != node.column for c in item.columns):
            message = f'column "{node.column}" of relation "{node.name.name}" does not exist'
            raise SqlState.UNDEFINED_COLUMN.error(message)
        columns = (replace(c, comment=text) if c.name == node.column else c for c in item.columns)
        return replace(item, columns=tuple(columns))
    if not isinstance(item, TableIndex):
        return replace(item, comment=text)
    if item.index is None:
        raise unsupported("a comment on a primary key")
    indexes = (replace(i, comment=text) if i is item.index else i for i in item.table.indexes)
    return replace(item.table, indexes=tuple(indexes))
