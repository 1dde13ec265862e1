"""Changing the catalog inside a transaction.

Invariant: an object is changed only under an exclusive lock on its row, and whatever it
newly depends on is locked in shared mode. Writers of a table hold that shared lock too, so
once DDL has a table no other transaction has uncommitted rows in it.
"""

from __future__ import annotations

from splicepy.catalog.catalog import Catalog
from splicepy.catalog.objects import Schema, SchemaObject, Table, relation_names, uses_of
from splicepy.catalog.rows import (
    CATALOG_STORAGE,
    encode_object,
    name_key,
    object_key,
    read_catalog,
)
from splicepy.errors import SqlState
from splicepy.txn import Isolation, LockMode, RestartStatement, Transaction


class CatalogEditor:
    def __init__(self, transaction: Transaction, catalog: Catalog) -> None:
        self.transaction = transaction
        self.catalog = catalog  # Replaced after every change.
        # The newest catalog, with the snapshot and the own catalog that it was read at.
        self._newest: tuple[int, Catalog, Catalog] | None = None

    def lock(self, object_id: int) -> None:
        self.transaction.lock(CATALOG_STORAGE, object_key(object_id), LockMode.UPDATE)
        # A new dependent writes nothing of the object, so no check at commit could notice it.
        self.transaction.secure_locks()

    def lock_with_dependents(self, object_id: int) -> None:
        """Lock an object, and make sure that this snapshot knows all that depends on it."""
        self.lock(object_id)
        latest = self.transaction.latest()
        if self._newest is None or self._newest[:2] != (latest.snapshot, self.catalog):
            self._newest = latest.snapshot, self.catalog, read_catalog(latest, self.catalog)
        if self._newest[2].dependents(object_id) == self.catalog.dependents(object_id):
            return
        if self.transaction.isolation is Isolation.READ_COMMITTED:
            raise RestartStatement(CATALOG_STORAGE)
        raise SqlState.SERIALIZATION_FAILURE.error(
            "could not serialize access due to a concurrent schema change",
            hint="Roll back, then run the whole transaction again.",
        )

    def save(self, item: SchemaObject) -> None:
        """Create the object, or replace the one that has its id."""
        self._replace(item.id, item)

    def remove(self, object_id: int) -> None:
        self._replace(object_id, None)

    def mark_unreadable(self, index_id: int) -> None:
        self.catalog = self.catalog.changed()
        self.catalog.unreadable_indexes |= {index_id}

    def _replace(self, object_id: int, new: SchemaObject | None) -> None:
        transaction, key = self.transaction, object_key(object_id)
        old = self.catalog.objects.get(object_id)
        self.lock(object_id)
        self._rename(_names(old), _names(new), key)
        for storage_id in _storages(old) - _storages(new):
            transaction.drop_storage(storage_id)
        if new is None:
            transaction.delete(CATALOG_STORAGE, key)
            self.catalog = self.catalog.changed(removed=[object_id])
        else:
            for used, _ in sorted(uses_of(new) - (uses_of(old) if old else set())):
                transaction.lock(CATALOG_STORAGE, object_key(used), LockMode.KEY_SHARE)
            transaction.put(CATALOG_STORAGE, key, encode_object(new))
            self.catalog = self.catalog.changed(saved=[new])

    def _rename(self, old: set[tuple[int, str]], new: set[tuple[int, str]], owner: bytes) -> None:
        for name in old - new:
            self.transaction.lock(CATALOG_STORAGE, name_key(*name), LockMode.UPDATE)
            self.transaction.delete(CATALOG_STORAGE, name_key(*name))
        for schema_id, text in sorted(new - old):
            key = name_key(schema_id, text)
            if self.transaction.isolation is Isolation.READ_COMMITTED:
                # If a rival takes the name first, start over, so that IF NOT EXISTS sees it.
                self.transaction.lock(CATALOG_STORAGE, key, LockMode.UPDATE)
            if not self.transaction.insert(CATALOG_STORAGE, key, owner):
                if schema_id == 0:
                    raise SqlState.DUPLICATE_SCHEMA.error(f'schema "{text}" already exists')
                raise SqlState.DUPLICATE_TABLE.error(f'relation "{text}" already exists')


def _names(item: SchemaObject | None) -> set[tuple[int, str]]:
    if item is None:
        return set()
    if isinstance(item, Schema):
        return {(0, item.name)}
    return {(item.schema_id, name) for name in relation_names(item)}


def _storages(item: SchemaObject | None) -> set[int]:
    if not isinstance(item, Table):
        return set()
    return {item.storage_id, *(index.storage_id for index in item.indexes)}
