"""The schema as one snapshot sees it: an immutable value, shared by the sessions that see it."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from splicepy.catalog.objects import (
    ForeignKey,
    Relation,
    Schema,
    SchemaObject,
    Sequence,
    Table,
    relation_names,
    uses_of,
)
from splicepy.errors import SqlState

SYSTEM_SCHEMA = "splicepy"  # Holds the system views, which are not stored.


class Catalog:
    def __init__(
        self, objects: Iterable[SchemaObject], unreadable_indexes: frozenset[int] = frozenset()
    ) -> None:
        self.objects = {item.id: item for item in objects}
        # Indexes that this transaction built from rows newer than its own snapshot.
        self.unreadable_indexes = unreadable_indexes
        # What higher layers compile from these definitions; it lives as long as they do.
        self.derived: dict[object, Any] = {}
        self.schemas: dict[str, Schema] = {}
        self._relations: dict[int, dict[str, Relation]] = {}
        for item in self.objects.values():
            if isinstance(item, Schema):
                self.schemas[item.name] = item
            else:
                self._relations.setdefault(item.schema_id, {}).update(relation_names(item))

    def table(self, table_id: int) -> Table:
        table = self.objects[table_id]
        assert isinstance(table, Table)
        return table

    def sequence(self, sequence_id: int) -> Sequence:
        sequence = self.objects.get(sequence_id)
        if not isinstance(sequence, Sequence):
            raise SqlState.UNDEFINED_TABLE.error(f"sequence with OID {sequence_id} does not exist")
        return sequence

    def tables(self) -> list[Table]:
        return [item for item in self.objects.values() if isinstance(item, Table)]

    def storages(self) -> list[int]:
        indexes = [index.storage_id for table in self.tables() for index in table.indexes]
        return [table.storage_id for table in self.tables()] + indexes

    def schema(self, name: str, position: int = 0) -> Schema:
        if name not in self.schemas:
            message = f'schema "{name}" does not exist'
            raise SqlState.INVALID_SCHEMA_NAME.error(message, position=position)
        return self.schemas[name]

    def relations(self, schema_id: int) -> dict[str, Relation]:
        return self._relations.get(schema_id, {})

    def visible_schemas(self, search_path: Iterable[str]) -> list[Schema]:
        return [self.schemas[name] for name in search_path if name in self.schemas]

    def find(self, schema: str | None, name: str, search_path: Iterable[str]) -> Relation | None:
        for candidate in self.visible_schemas(search_path if schema is None else [schema]):
            if relation := self.relations(candidate.id).get(name):
                return relation
        return None

    def resolve(
        self, schema: str | None, name: str, search_path: Iterable[str], position: int = 0
    ) -> Relation:
        relation = self.find(schema, name, search_path)
        if relation is None:
            shown = f"{schema}.{name}" if schema else name
            message = f'relation "{shown}" does not exist'
            raise SqlState.UNDEFINED_TABLE.error(message, position=position)
        return relation

    def referencing(self, parent_id: int) -> list[tuple[Table, ForeignKey]]:
        """The foreign keys that point at a table, each with the table that has it."""
        return [
            (table, key)
            for table in self.tables()
            for key in table.foreign_keys
            if key.parent_id == parent_id
        ]

    def dependents(self, object_id: int) -> list[SchemaObject]:
        return [
            item
            for item in self.objects.values()
            if any(used == object_id for used, _ in uses_of(item))
        ]
