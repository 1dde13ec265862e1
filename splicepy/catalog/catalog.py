"""The schema as one snapshot sees it: an immutable value, shared by the sessions that see it."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from functools import cached_property
from typing import Any

from splicepy.catalog.objects import (
    Authority,
    CatalogObject,
    EnumType,
    Extension,
    ForeignKey,
    Relation,
    Routine,
    Schema,
    SchemaObject,
    Sequence,
    Table,
    Transfer,
    View,
    relation_names,
    storages_of,
    uses_of,
)
from splicepy.catalog.roles import Database, Role
from splicepy.errors import SqlState

SYSTEM_SCHEMA = "splicepy"  # Holds the system views, which are not stored.
TEMPORARY_SCHEMA = "pg_temp"  # What a session calls the schema of its temporary objects.


class OwnSchema(str):
    """The name of a session's temporary schema, at the head of its search path.

    Only this reaches such a schema: the same text in SET search_path does not.
    """

    __slots__ = ()


class Catalog:
    def __init__(self, objects: Iterable[CatalogObject]) -> None:
        self.objects: dict[int, SchemaObject] = {}
        self.schemas: dict[str, Schema] = {}
        self.authorities: dict[int, Authority] = {}  # These are in no schema, nor in `objects`.
        self.roles: dict[str, Role] = {}
        # Indexes that this transaction built from rows newer than its own snapshot.
        self.unreadable_indexes: frozenset[int] = frozenset()
        # What higher layers compile from these definitions; it lives as long as they do.
        self.derived: dict[object, Any] = {}
        self._relations: dict[int, dict[str, Relation]] = {}
        self._types: dict[tuple[int, str], EnumType] = {}
        self._routines: dict[str, tuple[Routine, ...]] = {}
        self.has_routines = False
        self._dependents: dict[int, list[SchemaObject]] | None = None
        self._add(objects)

    def changed(
        self, removed: Iterable[int] = (), saved: Collection[CatalogObject] = ()
    ) -> Catalog:
        """A copy without some objects, and with others added or replaced."""
        result = Catalog(())
        result.objects, result.schemas = self.objects.copy(), self.schemas.copy()
        result._relations = {schema: names.copy() for schema, names in self._relations.items()}
        result._types, result._routines = self._types.copy(), self._routines.copy()
        result.authorities, result.roles = self.authorities.copy(), self.roles.copy()
        result.unreadable_indexes = self.unreadable_indexes
        for object_id in (*removed, *(item.id for item in saved)):
            if isinstance(role := result.authorities.pop(object_id, None), Role):
                del result.roles[role.name]
            old = result.objects.pop(object_id, None)
            if isinstance(old, Schema):
                del result.schemas[old.name]
            elif isinstance(old, EnumType):
                del result._types[old.schema_id, old.name]
            elif isinstance(old, Routine):
                if rest := tuple(r for r in result._routines.pop(old.name) if r.id != old.id):
                    result._routines[old.name] = rest
            elif old is not None:
                for name in relation_names(old):
                    del result._relations[old.schema_id][name]
        result._add(saved)
        return result

    def _add(self, objects: Iterable[CatalogObject]) -> None:
        for item in objects:
            if isinstance(item, Role | Database):
                self.authorities[item.id] = item
                if isinstance(item, Role):
                    self.roles[item.name] = item
                continue
            self.objects[item.id] = item
            if isinstance(item, Schema):
                self.schemas[item.name] = item
            elif isinstance(item, EnumType):
                self._types[item.schema_id, item.name] = item
            elif isinstance(item, Routine):
                self._routines[item.name] = (*self.routines(item.name), item)
            else:
                self._relations.setdefault(item.schema_id, {}).update(relation_names(item))
        self.has_routines = bool(self._routines)

    def routines(self, name: str) -> tuple[Routine, ...]:
        """Those of this name, in every schema."""
        return self._routines.get(name, ())

    def find_type(
        self, schema: str | None, name: str, search_path: Iterable[str]
    ) -> EnumType | None:
        for candidate in self.searched_schemas(schema, search_path):
            if found := self.type_in(candidate.id, name):
                return found
        return None

    def type_in(self, schema_id: int, name: str) -> EnumType | None:
        return self._types.get((schema_id, name))

    def extension(self, name: str) -> Extension | None:
        extensions = (item for item in self.objects.values() if isinstance(item, Extension))
        return next((each for each in extensions if each.name == name), None)

    def is_temporary(self, item: SchemaObject) -> bool:
        schema = item if isinstance(item, Schema) else self.objects[item.schema_id]
        return isinstance(schema, Schema) and schema.process is not None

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
        return [item for _, item in sorted(self.objects.items()) if isinstance(item, Table)]

    def storages(self) -> list[int]:
        return [each for _, item in sorted(self.objects.items()) for each in storages_of(item)]

    @cached_property
    def aggregates(self) -> list[View]:
        """The continuous ones, oldest first."""
        views = (item for _, item in sorted(self.objects.items()) if isinstance(item, View))
        return [view for view in views if view.continuous]

    @cached_property
    def transfers(self) -> list[Transfer]:
        return [item for _, item in sorted(self.objects.items()) if isinstance(item, Transfer)]

    def schema(self, name: str, position: int = 0) -> Schema:
        if name not in self.schemas:
            message = f'schema "{name}" does not exist'
            raise SqlState.INVALID_SCHEMA_NAME.error(message, position=position)
        return self.schemas[name]

    def relations(self, schema_id: int) -> dict[str, Relation]:
        return self._relations.get(schema_id, {})

    def visible_schemas(self, search_path: Iterable[str]) -> list[Schema]:
        """The lasting schemas of a search path: where routines are found, and objects made."""
        named = (self.schemas[name] for name in search_path if name in self.schemas)
        return [schema for schema in named if schema.process is None]

    def searched_schemas(self, schema: str | None, search_path: Iterable[str]) -> list[Schema]:
        """Where a relation or a type is looked for, if its name has this schema or none."""
        path = tuple(search_path)
        own = self.schemas.get(path[0]) if path and isinstance(path[0], OwnSchema) else None
        if schema is not None:
            is_own = own is not None and schema in (TEMPORARY_SCHEMA, own.name)
            return [own] if own and is_own else self.visible_schemas([schema])
        if own is None:
            return self.visible_schemas(path)
        place = path.index(TEMPORARY_SCHEMA) if TEMPORARY_SCHEMA in path else 0
        return [*self.visible_schemas(path[:place]), own, *self.visible_schemas(path[place:])]

    def find(self, schema: str | None, name: str, search_path: Iterable[str]) -> Relation | None:
        for candidate in self.searched_schemas(schema, search_path):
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
        if self._dependents is None:
            dependents: dict[int, list[SchemaObject]] = {}
            for _, item in sorted(self.objects.items()):
                for used in {used for used, _ in uses_of(item)}:
                    dependents.setdefault(used, []).append(item)
            self._dependents = dependents
        return self._dependents.get(object_id, [])
