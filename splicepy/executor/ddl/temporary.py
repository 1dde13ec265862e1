"""The end of a session's temporary objects, which are in a schema that only it can name."""

from __future__ import annotations

from splicepy.catalog.catalog import Catalog
from splicepy.catalog.objects import Table
from splicepy.catalog.temporary import remove_schema
from splicepy.executor.ddl.context import SchemaChange
from splicepy.executor.ddl.dropping import drop_objects
from splicepy.executor.run import Host


def discard(change: SchemaChange) -> None:
    """Remove all of the session's temporary objects."""
    if schema := change.catalog.schemas.get(change.host.temporary_schema or ""):
        remove_schema(change.editor, schema)


def has_commit_actions(host: Host, catalog: Catalog) -> bool:
    return bool(_tables_with_actions(host, catalog))


def before_commit(change: SchemaChange) -> None:
    """Carry out ON COMMIT DROP and ON COMMIT DELETE ROWS."""
    run, tables = change.run, _tables_with_actions(change.host, change.catalog)
    for table in (each for each in tables if each.on_commit == "delete rows"):
        # Row by row, since new storage would be a catalog change at every commit.
        for storage_id in (table.storage_id, *(index.storage_id for index in table.stored_indexes)):
            for keys, _ in run.view.scan(storage_id, b"", b""):
                for key in keys:
                    run.transaction.delete(storage_id, key)
    drop_objects(change, (table for table in tables if table.on_commit == "drop"), cascade=True)


def _tables_with_actions(host: Host, catalog: Catalog) -> list[Table]:
    schema = catalog.schemas.get(host.temporary_schema or "")
    relations = catalog.relations(schema.id).values() if schema else ()
    return [item for item in relations if isinstance(item, Table) and item.on_commit]
