"""The catalog as one session sees it: what its search path finds, and what names it must use."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from splicepy.catalog.catalog import TEMPORARY_SCHEMA
from splicepy.catalog.objects import Routine, Schema, SchemaObject, Table, View
from splicepy.introspection import built_in_routines, oids
from splicepy.introspection.model import Model
from splicepy.introspection.types import BUILT_IN, TypeEntry, with_modifier
from splicepy.sql.identifiers import quote_identifier
from splicepy.values.binary_forms import type_modifier
from splicepy.values.types import CHAR, SqlType, format_type

if TYPE_CHECKING:
    from splicepy.introspection.hosts import InspectedHost

_BUILT_IN_NAMES = {entry.name: entry for entry in BUILT_IN.values()}


class Viewer:
    """It lasts while the session's catalog and settings do."""

    def __init__(self, host: InspectedHost) -> None:
        self.host, self.model, self.user = host, Model.of(host.catalog), host.gate.authority()
        self.catalog, self.path = self.model.catalog, host.search_path
        named = dict.fromkeys(each.id for each in self.catalog.searched_schemas(None, self.path))
        own = self.catalog.searched_schemas(TEMPORARY_SCHEMA, self.path)
        self.temporary_schema = own[0].id if own else 0
        # The ids of the schemas that are searched, in order.
        self.searched = list(named)
        if oids.PG_CATALOG not in named:
            self.searched.insert(self.searched[:1] == [self.temporary_schema], oids.PG_CATALOG)

    def is_foreign(self, item: SchemaObject) -> bool:
        """Whether it is among another session's temporary objects."""
        schema_id = item.id if isinstance(item, Schema) else item.schema_id
        return self.catalog.is_temporary(item) and schema_id != self.temporary_schema

    def qualified(self, schema_id: int, name: str, is_visible: bool = False) -> str:
        if is_visible:
            return quote_identifier(name)
        is_own = schema_id == self.temporary_schema
        schema = TEMPORARY_SCHEMA if is_own else self.model.schema_name(schema_id)
        return f"{quote_identifier(schema)}.{quote_identifier(name)}"

    def sees_relation(self, schema_id: int, name: str) -> bool:
        for each in self.searched:
            if name in self.catalog.relations(each):
                return each == schema_id
        return False

    def relation_name(self, oid: int) -> str | None:
        place = self.model.place_of(oid)
        return place and self.qualified(*place, self.sees_relation(*place))

    def type_in(self, schema_id: int, name: str) -> TypeEntry | None:
        if schema_id == oids.PG_CATALOG and name in _BUILT_IN_NAMES:
            return _BUILT_IN_NAMES[name]
        if enum := self.catalog.type_in(schema_id, name):
            return self.model.types[enum.id]
        if isinstance(relation := self.catalog.relations(schema_id).get(name), Table | View):
            return self.model.types[oids.ROW_TYPE + relation.id]
        element = self.type_in(schema_id, name[1:]) if name.startswith("_") else None
        return element and self.model.type_entry(element.array)

    def find_type(self, name: str) -> TypeEntry | None:
        return next(filter(None, (self.type_in(each, name) for each in self.searched)), None)

    def sees_type(self, entry: TypeEntry) -> bool:
        return self.find_type(entry.name) is entry

    def type_name(self, oid: int, modifier: int | None = None) -> str | None:
        """As format_type gives it."""
        entry = self.model.type_entry(oid)
        if entry is None:
            return None
        if entry.is_array:
            return f"{self.type_name(entry.element, modifier)}[]"
        if entry.built_in is None:
            return self.qualified(entry.schema_id, entry.name, self.sees_type(entry))
        if entry.built_in == CHAR and modifier is not None and modifier < 0:
            return CHAR.name  # CHARACTER would mean a length of 1.
        name = format_type(with_modifier(entry.built_in, -1 if modifier is None else modifier))
        return '"any"' if name == "any" else name

    def spelled(self, type: SqlType) -> str:
        return self.type_name(self.model.type_oid(type), type_modifier(type)) or format_type(type)

    def routines_in(self, schema_ids: Sequence[int], name: str) -> Iterator[Routine]:
        """Without those that one in an earlier schema hides."""
        built_in = built_in_routines.functions_named().get(name, ())
        named, seen = (*built_in, *self.catalog.routines(name)), set()
        for schema_id in schema_ids:
            for routine in named:
                if routine.schema_id == schema_id:
                    if (inputs := self.model.input_oids(routine)) not in seen:
                        yield routine
                    seen.add(inputs)

    def visible_routines(self, name: str) -> list[Routine]:
        return list(
            self.routines_in([s for s in self.searched if s != self.temporary_schema], name)
        )

    def sees_routine(self, routine: Routine) -> bool:
        return any(each.id == routine.id for each in self.visible_routines(routine.name))

    def routine_name(self, routine: Routine) -> str:
        return self.qualified(routine.schema_id, routine.name, self.sees_routine(routine))
