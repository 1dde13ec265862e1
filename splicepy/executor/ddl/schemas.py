"""Creating schemas."""

from __future__ import annotations

from splicepy.catalog.objects import Schema
from splicepy.errors import SqlState
from splicepy.executor.ddl.context import SYSTEM_SCHEMAS, SchemaChange
from splicepy.sql.syntax import definitions as syntax


def check_schema_name(name: str) -> None:
    if name.startswith("pg_") or name in SYSTEM_SCHEMAS:
        message = f'unacceptable schema name "{name}"'
        raise SqlState.RESERVED_NAME.error(message, detail="The name is kept for system schemas.")


def create_schema(change: SchemaChange, node: syntax.CreateSchema) -> None:
    check_schema_name(node.name)
    if node.if_not_exists and node.name in change.catalog.schemas:
        change.host.notice(f'schema "{node.name}" already exists, skipping')
    else:
        change.editor.save(Schema(change.new_id(), node.name))
