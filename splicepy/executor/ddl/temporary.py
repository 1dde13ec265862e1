"""The end of a session's temporary objects: at a commit, at its close, or after its death.

They are ordinary objects in a schema that only their session can name. Invariant: nothing
outside that schema depends on them, so they can always be removed without asking.
"""

from __future__ import annotations

from splicepy.catalog.catalog import Catalog
from splicepy.catalog.editor import CatalogEditor
from splicepy.catalog.objects import Schema, Table
from splicepy.catalog.rows import CATALOG_STORAGE, object_key
from splicepy.executor.ddl.context import SchemaChange
from splicepy.executor.ddl.dropping import drop_objects
from splicepy.executor.run import Host
from splicepy.txn import Isolation, LockMode, LockWait


def discard(change: SchemaChange) -> None:
    """Remove all of the session's temporary objects."""
    if schema := change.catalog.schemas.get(change.host.temporary_schema or ""):
        _remove_schema(change.editor, schema)


def _remove_schema(editor: CatalogEditor, schema: Schema) -> None:
    editor.lock(schema.id)
    for member in editor.catalog.dependents(schema.id):
        editor.remove(member.id)
    editor.remove(schema.id)


def sweep_abandoned(change: SchemaChange) -> None:
    """Remove what dead processes left, unless that could make this transaction wait or fail."""
    editor, transaction = change.editor, change.run.transaction
    if transaction.isolation is not Isolation.READ_COMMITTED:
        return
    for schema in list(editor.catalog.schemas.values()):
        if schema.process is None or change.host.manager.process_is_alive(schema.process):
            continue
        items = [schema, *editor.catalog.dependents(schema.id)]
        keys = (object_key(item.id) for item in items)
        if all(transaction.lock(CATALOG_STORAGE, k, LockMode.UPDATE, LockWait.SKIP) for k in keys):
            _remove_schema(editor, schema)


def has_commit_actions(host: Host, catalog: Catalog) -> bool:
    return bool(_tables_with_actions(host, catalog))


def before_commit(change: SchemaChange) -> None:
    """Carry out ON COMMIT DROP and ON COMMIT DELETE ROWS."""
    run, tables = change.run, _tables_with_actions(change.host, change.catalog)
    for table in (each for each in tables if each.on_commit == "delete rows"):
        # Row by row, since new storage would be a catalog change at every commit.
        for storage_id in (table.storage_id, *(index.storage_id for index in table.indexes)):
            for keys, _ in run.view.scan(storage_id, b"", b""):
                for key in keys:
                    run.transaction.delete(storage_id, key)
    drop_objects(change, (table for table in tables if table.on_commit == "drop"), cascade=True)


def _tables_with_actions(host: Host, catalog: Catalog) -> list[Table]:
    schema = catalog.schemas.get(host.temporary_schema or "")
    relations = catalog.relations(schema.id).values() if schema else ()
    return [item for item in relations if isinstance(item, Table) and item.on_commit]
