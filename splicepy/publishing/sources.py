"""Which stored rows a publication stands for."""

from __future__ import annotations

import hashlib

import msgspec
from msgspec import Struct

from splicepy.aggregates.definition import definition_of
from splicepy.catalog.catalog import Catalog
from splicepy.catalog.objects import (
    Column,
    Publication,
    Relation,
    SchemaObject,
    Table,
    View,
    kind_of,
)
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
    aggregates: tuple[int, ...]  # The ids of those that make the rows, each after its parents.
    inputs: frozenset[int]  # The storages of the tables that those read.


def stored_form(
    catalog: Catalog, relation: Relation | SchemaObject
) -> tuple[Table, dict[int, Column], tuple[int, ...]]:
    """The table that has a relation's rows, the column there for each of the relation's column
    ids, and the ids of its columns that identify a row."""
    if isinstance(relation, Table) and relation.external is None:
        key = relation.key if relation.primary_key_name else ()
        return relation, {column.id: column for column in relation.columns}, key
    if isinstance(relation, View) and relation.continuous:
        results = definition_of(catalog, relation).results
        ids = (column.id for column in relation.columns)
        return results, dict(zip(ids, results.columns, strict=False)), results.key
    raise SqlState.WRONG_OBJECT_TYPE.error(
        f"cannot publish this {kind_of(relation)}",
        hint="Publish a continuous aggregate, a table or a materialized view.",
    )


def source_of(catalog: Catalog, publication: Publication) -> Source:
    """Raises 0A000 for an aggregate that can no longer be maintained."""
    if (key := (Source, publication.id)) not in catalog.derived:
        catalog.derived[key] = _source(catalog, publication)
    source: Source = catalog.derived[key]
    return source


def _source(catalog: Catalog, publication: Publication) -> Source:
    relation = catalog.objects[publication.relation_id]
    table, stored, identifying = stored_form(catalog, relation)
    ids = tuple(stored[each].id for each, _ in publication.columns)
    names = tuple(name for _, name in publication.columns)
    types = tuple(table.column(each).type for each in ids)  # An enum's has its labels.
    key = tuple(map(ids.index, identifying)) if set(identifying) <= set(ids) else ()
    lineage = hashlib.sha256(msgspec.json.encode((publication.id, table.storage_id, types)))
    ancestry = definition_of(catalog, relation).ancestry() if isinstance(relation, View) else ()
    makers = {each.view.id: each for each in ancestry}
    read = [t for each in makers.values() for t in each.sources.values() if t.id not in makers]
    inputs = frozenset(each.storage_id for each in read)
    return Source(table, ids, names, types, key, lineage.hexdigest()[:16], tuple(makers), inputs)
