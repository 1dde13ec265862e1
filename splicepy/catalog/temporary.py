"""Removing the schemas that hold sessions' temporary objects.

Invariant: nothing outside such a schema depends on what is in it, so it can go without asking.
"""

from __future__ import annotations

from contextlib import suppress

from splicepy.catalog.catalog import Catalog
from splicepy.catalog.editor import CatalogEditor
from splicepy.catalog.objects import Schema
from splicepy.catalog.rows import CATALOG_STORAGE, object_key, read_catalog
from splicepy.errors import Error
from splicepy.txn import (
    Control,
    Isolation,
    LockMode,
    LockWait,
    RestartStatement,
    TransactionManager,
)


def remove_schema(editor: CatalogEditor, schema: Schema) -> None:
    editor.lock(schema.id)
    for member in editor.catalog.dependents(schema.id):
        editor.remove(member.id)
    editor.remove(schema.id)


def sweep_abandoned(manager: TransactionManager, catalog: Catalog) -> None:
    """Remove what dead processes left, in transactions of its own that never wait or raise."""
    for schema in catalog.schemas.values():
        with suppress(Error, RestartStatement):
            if schema.process is not None and not manager.process_is_alive(schema.process):
                _sweep(manager, schema, catalog)


def _sweep(manager: TransactionManager, schema: Schema, similar: Catalog) -> None:
    transaction = manager.begin(Control(0), Isolation.READ_COMMITTED)
    try:
        catalog = read_catalog(transaction.start_statement(), similar)
        keys = (object_key(item.id) for item in (schema, *catalog.dependents(schema.id)))
        if schema.id in catalog.objects and all(
            transaction.lock(CATALOG_STORAGE, key, LockMode.UPDATE, LockWait.SKIP) for key in keys
        ):
            remove_schema(CatalogEditor(transaction, catalog, lambda _, item: item), schema)
            transaction.commit()
    finally:
        transaction.rollback()
