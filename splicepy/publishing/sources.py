"""Which stored rows a publication stands for."""

from __future__ import annotations

import hashlib

import msgspec
from msgspec import Struct

from splicepy.catalog.catalog import Catalog
from splicepy.catalog.objects import Column, Publication, Relation, SchemaObject, Table, kind_of
from splicepy.errors import SqlState
from splicepy.values.types import SqlType


class Source(Struct, frozen=True):
    """A publication's columns, in its order."""

    table: Table
    column_ids: tuple[int, ...]
    names: tuple[str, ...]  # At the destination.
    types: tuple[SqlType, ...]
    key: tuple[int, ...]  # The places of those that identify a row. With none, all rows are sent.
    lineage: str  # While this stays the same, the log has every change to what is published.


def stored_form(
    catalog: Catalog, relation: Relation | SchemaObject
) -> tuple[Table, dict[int, Column], tuple[int, ...]]:
    """The table that has a relation's rows, the column there for each of the relation's column
    ids, and which of those ids identify a row."""
    if isinstance(relation, Table) and relation.external is None:
        key = relation.key if relation.primary_key_name else ()
        return relation, {column.id: column for column in relation.columns}, key
    raise SqlState.WRONG_OBJECT_TYPE.error(
        f"cannot publish this {kind_of(relation)}",
        hint="Publish a continuous aggregate, a table or a materialized view.",
    )


def source_of(catalog: Catalog, publication: Publication) -> Source:
    table, stored, identifying = stored_form(catalog, catalog.objects[publication.relation_id])
    ids, names = zip(*publication.columns, strict=True)
    columns = [stored[each] for each in ids]
    types = tuple(column.type for column in columns)  # An enum's has its labels.
    key = tuple(map(ids.index, identifying)) if set(identifying) <= set(ids) else ()
    lineage = hashlib.sha256(msgspec.json.encode((publication.id, table.storage_id, types)))
    return Source(table, tuple(c.id for c in columns), names, types, key, lineage.hexdigest()[:16])
