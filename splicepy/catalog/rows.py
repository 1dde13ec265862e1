"""The catalog's rows in the store, and reading a Catalog from them.

Each object is one row, which is also the lock on its definition. Each name in use has a row
of its own, so that two transactions that take one name conflict.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache

import msgspec

from splicepy.catalog.catalog import Catalog
from splicepy.catalog.objects import (
    CatalogObject,
    EnumType,
    Extension,
    Publication,
    Routine,
    Schema,
    Sync,
    kind_of,
    relation_names,
)
from splicepy.catalog.roles import ROLE_NAMES, Database, Role
from splicepy.errors import SqlState
from splicepy.txn import Control, Isolation, TransactionManager, View

CATALOG_STORAGE = 1
PUBLIC_SCHEMA = Schema(2200, "public")
_FORMAT = b"\x01"
_INITIALIZED = b"i"
_DECODER: msgspec.json.Decoder[CatalogObject] = msgspec.json.Decoder(CatalogObject)


def object_key(object_id: int) -> bytes:
    return b"o" + object_id.to_bytes(8, "big")


def name_key(schema_id: int, name: str) -> bytes:
    """Schemas' own names are kept under the schema id 0."""
    return b"n" + schema_id.to_bytes(8, "big") + name.encode()


def names_of(item: CatalogObject) -> set[tuple[int, str]]:
    """What the object holds name rows for. No name has a NUL, so one sets other kinds apart."""
    match item:
        case Database():
            return set()
        case Role():
            return {(ROLE_NAMES, item.name)}
        case Schema():
            return {(0, item.name)}
        case EnumType():
            return {(item.schema_id, f"{item.name}\0type")}
        case Extension():
            return {(0, f"{item.name}\0extension")}
        case Publication() | Sync():
            return {(item.schema_id, f"{item.name}\0{kind_of(item)}")}
        case Routine():
            signature = " ".join(
                str(each.relation or each.type.oid)
                for each in item.arguments
                if each.mode not in ("out", "table")
            )
            return {(item.schema_id, f"{item.name}\0({signature})")}
    return {(item.schema_id, name) for name in relation_names(item)}


def encode_object(item: CatalogObject) -> bytes:
    return _FORMAT + msgspec.json.encode(item)


@lru_cache(maxsize=16_384)
def decode_object(row: bytes) -> CatalogObject:
    if row[:1] != _FORMAT:
        raise SqlState.DATA_CORRUPTED.error(f"catalog row has the unknown format {row[0]}")
    try:
        return _DECODER.decode(row[1:])
    except msgspec.DecodeError as error:
        raise SqlState.DATA_CORRUPTED.error(f"catalog row is damaged: {error}") from error


def read_catalog(view: View, similar: Catalog | None = None) -> Catalog:
    """The catalog that the view sees. It is quicker to make from a similar one."""
    batches = view.untracked().scan(CATALOG_STORAGE, b"o", b"p")
    objects = {item.id: item for _, rows in batches for item in map(decode_object, rows)}
    if similar is None:
        return Catalog(objects.values())
    known = {**similar.objects, **similar.authorities}
    saved = [item for object_id, item in objects.items() if known.get(object_id) is not item]
    return similar.changed(known.keys() - objects.keys(), saved)


def initialize_catalog(manager: TransactionManager) -> None:
    """Give a new database its public schema; leave any other alone."""
    transaction = manager.begin(Control(0), Isolation.REPEATABLE_READ)
    try:
        is_new = transaction.start_statement().get(CATALOG_STORAGE, _INITIALIZED) is None
        # On a cluster, another process may be doing the same.
        if is_new and transaction.insert(CATALOG_STORAGE, _INITIALIZED, _FORMAT):
            public = object_key(PUBLIC_SCHEMA.id)
            transaction.insert(CATALOG_STORAGE, name_key(0, PUBLIC_SCHEMA.name), public)
            transaction.insert(CATALOG_STORAGE, public, encode_object(PUBLIC_SCHEMA))
            transaction.commit()
    finally:
        transaction.rollback()


class CatalogCache:
    """Keeps the newest committed catalog, which nearly every snapshot sees."""

    def __init__(self, manager: TransactionManager) -> None:
        self._last_change = manager.last_change
        self._newest = (-1, Catalog(()))
        self.on_newest: Callable[[Catalog], None] = lambda catalog: None  # Whoever made it.

    def at(self, view: View) -> Catalog:
        """The catalog for a view that holds no uncommitted DDL."""
        changed = self._last_change(CATALOG_STORAGE)
        version, catalog = self._newest
        if changed > view.snapshot:
            return read_catalog(view, catalog)
        if changed != version:
            catalog = read_catalog(view, catalog)
            self._newest = (changed, catalog)
            self.on_newest(catalog)
        return catalog
