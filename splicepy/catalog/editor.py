"""Changing the catalog inside a transaction.

Invariant: an object is changed only under an exclusive lock on its row, and whatever it
newly depends on is locked in shared mode. Writers of a table hold that shared lock too, so
once DDL has a table no other transaction has uncommitted rows in it.
"""

from __future__ import annotations

from collections.abc import Callable

from splicepy.catalog.catalog import Catalog
from splicepy.catalog.objects import (
    WHOLE_OBJECT,
    CatalogObject,
    EnumType,
    Extension,
    Publication,
    Routine,
    Schema,
    Sync,
    Use,
    kind_of,
    storages_of,
    uses_of,
)
from splicepy.catalog.roles import Database, Role, roles_used
from splicepy.catalog.rows import (
    CATALOG_STORAGE,
    decode_object,
    encode_object,
    name_key,
    names_of,
    object_key,
    read_catalog,
)
from splicepy.errors import DatabaseError, SqlState, unsupported
from splicepy.txn import Isolation, LockMode, RestartStatement, Transaction

Admit = Callable[[Catalog, CatalogObject], CatalogObject]


class CatalogEditor:
    def __init__(self, transaction: Transaction, catalog: Catalog, admit: Admit) -> None:
        """`admit` sees each object before it is saved, to check and fill in its rights."""
        self.transaction, self._admit = transaction, admit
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

    def save(self, item: CatalogObject) -> None:
        """Create the object, or replace the one that has its id."""
        self._replace(item.id, self._admit(self.catalog, item))

    def remove(self, object_id: int) -> None:
        self._replace(object_id, None)

    def mark_unreadable(self, index_id: int) -> None:
        self.catalog = self.catalog.changed()
        self.catalog.unreadable_indexes |= {index_id}

    def _replace(self, object_id: int, new: CatalogObject | None) -> None:
        transaction, key = self.transaction, object_key(object_id)
        old = self.catalog.objects.get(object_id) or self.catalog.authorities.get(object_id)
        self.lock(object_id)
        self._rename(old, new, key)
        for storage_id in set(storages_of(old)).difference(storages_of(new)):
            transaction.drop_storage(storage_id)
        if new is None:
            transaction.delete(CATALOG_STORAGE, key)
            self.catalog = self.catalog.changed(removed=[object_id])
        else:
            for used in sorted(_needs(new) - _needs(old)):
                self._refuse_temporary(new, used[0])
                transaction.lock(CATALOG_STORAGE, object_key(used[0]), LockMode.KEY_SHARE)
            row = encode_object(new)
            transaction.put(CATALOG_STORAGE, key, row)
            # As it will be read back, since JSON makes lists of the tuples in stored forms.
            self.catalog = self.catalog.changed(saved=[decode_object(row)])

    def _refuse_temporary(self, item: CatalogObject, used_id: int) -> None:
        """A session's temporary objects must be free to go when it ends."""
        catalog, used = self.catalog, self.catalog.objects.get(used_id)
        if used is None or isinstance(item, Role | Database):
            return
        if catalog.is_temporary(used) and not catalog.is_temporary(item):
            raise unsupported(f'a lasting object that uses temporary {kind_of(used)} "{used.name}"')

    def _rename(self, old: CatalogObject | None, new: CatalogObject | None, owner: bytes) -> None:
        before, after = (names_of(item) if item else set() for item in (old, new))
        for name in before - after:
            self.transaction.lock(CATALOG_STORAGE, name_key(*name), LockMode.UPDATE)
            self.transaction.delete(CATALOG_STORAGE, name_key(*name))
        for schema_id, text in sorted(after - before):
            key = name_key(schema_id, text)
            if self.transaction.isolation is Isolation.READ_COMMITTED:
                # If a rival takes the name first, start over, so that IF NOT EXISTS sees it.
                self.transaction.lock(CATALOG_STORAGE, key, LockMode.UPDATE)
            if not self.transaction.insert(CATALOG_STORAGE, key, owner):
                raise _name_taken(new, text)


def _name_taken(item: CatalogObject | None, name: str) -> DatabaseError:
    match item:
        case Schema():
            return SqlState.DUPLICATE_SCHEMA.error(f'schema "{name}" already exists')
        case Role():
            return SqlState.DUPLICATE_OBJECT.error(f'role "{name}" already exists')
        case EnumType() | Extension() | Publication() | Sync():
            return SqlState.DUPLICATE_OBJECT.error(f'{kind_of(item)} "{item.name}" already exists')
        case Routine():
            message = f'function "{item.name}" already exists with same argument types'
            return SqlState.DUPLICATE_FUNCTION.error(message)
    return SqlState.DUPLICATE_TABLE.error(f'relation "{name}" already exists')


def _needs(item: CatalogObject | None) -> set[Use]:
    if item is None:
        return set()
    roles = {(role, WHOLE_OBJECT) for role in roles_used(item)}
    return roles if isinstance(item, Role | Database) else roles | uses_of(item)
