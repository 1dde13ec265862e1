"""Leaving sessions' temporary objects, and their rows, out of a backup.

Invariant: of one commit the catalog's writes come first, so a storage is known to be temporary
before any of its rows is met.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from itertools import groupby

from splicepy.catalog.catalog import TEMPORARY_SCHEMA, Catalog
from splicepy.catalog.objects import Schema, Table
from splicepy.catalog.rows import CATALOG_STORAGE, decode_object, name_key, object_key
from splicepy.catalog.statistics import STATISTICS_STORAGE
from splicepy.txn.feed import Writes

_SCHEMA_NAME = name_key(0, f"{TEMPORARY_SCHEMA}_")  # No user may give a schema such a name.
_ID = slice(1, len(object_key(0)))  # In a key of the catalog: the object's, or its schema's.


class Lasting:
    def __init__(self, catalog: Catalog) -> None:
        """`catalog` is the one in force where the writes begin."""
        self._schemas = {each.id for each in catalog.schemas.values() if each.process is not None}
        self._storages: set[int] = set()
        for table in catalog.tables():
            self._note(table)

    def only(self, stream: Iterable[Writes]) -> Iterator[Writes]:
        for (_, storage), group in groupby(stream, lambda w: (w.unix_microseconds, w.table)):
            if storage == CATALOG_STORAGE:
                batches = list(group)
                for writes in batches:
                    self._note_schemas(writes)
                yield from _filtered(batches, self._lasts)
            elif storage == STATISTICS_STORAGE:
                yield from _filtered(group, self._describes_lasting)
            elif storage not in self._storages:
                yield from group

    def _note_schemas(self, writes: Writes) -> None:
        for key, value in zip(writes.keys, writes.values, strict=True):
            if value and key.startswith(_SCHEMA_NAME):
                self._schemas.add(int.from_bytes(value[_ID]))

    def _describes_lasting(self, key: bytes, _: bytes) -> bool:
        return int.from_bytes(key) not in self._storages

    def _lasts(self, key: bytes, value: bytes) -> bool:
        if key.startswith(_SCHEMA_NAME):
            return False
        if key.startswith(b"n"):
            return int.from_bytes(key[_ID]) not in self._schemas
        if not (value and key.startswith(b"o")):
            return True  # To delete what was left out does no harm.
        item = decode_object(value)
        if isinstance(item, Table):
            self._note(item)
        schema_id = item.id if isinstance(item, Schema) else getattr(item, "schema_id", None)
        return schema_id not in self._schemas

    def _note(self, table: Table) -> None:
        if table.schema_id in self._schemas:
            self._storages.update(
                [table.storage_id], (index.storage_id for index in table.stored_indexes)
            )


def _filtered(stream: Iterable[Writes], keep: Callable[[bytes, bytes], bool]) -> Iterator[Writes]:
    for writes in stream:
        if rows := [row for row in zip(writes.keys, writes.values, strict=True) if keep(*row)]:
            keys, values = [key for key, _ in rows], [value for _, value in rows]
            yield Writes(writes.unix_microseconds, writes.table, keys, values)
