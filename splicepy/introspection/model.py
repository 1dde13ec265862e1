"""Everything that has an oid, for one version of the catalog. Each part is worked out at need."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property
from typing import TypeAlias, TypeVar

from msgspec import Struct

from splicepy.access.authority import all_roles, database_of, owner_of
from splicepy.catalog.catalog import Catalog
from splicepy.catalog.objects import (
    Check,
    Column,
    EnumType,
    Extension,
    ForeignKey,
    Index,
    IndexKey,
    Routine,
    Schema,
    SchemaObject,
    Sequence,
    Table,
    TableIndex,
    Transfer,
    Trigger,
    Use,
    View,
)
from splicepy.catalog.roles import DefaultGrants, Role
from splicepy.executor.runtime.system_rows import IndexedRows
from splicepy.introspection import built_in_routines, oids
from splicepy.introspection.declared import SYSTEM
from splicepy.introspection.types import BUILT_IN, TypeEntry, types_made_by
from splicepy.values.types import ENUM_ARRAY_OFFSET, RECORD, SqlType

T = TypeVar("T")


class Constraint(Struct, frozen=True):
    oid: int
    table: Table
    part: Index | Check | ForeignKey

    @property
    def kind(self) -> str:
        """As pg_constraint.contype."""
        if isinstance(self.part, Index):
            return "p" if self.part.primary else "u"
        return "c" if isinstance(self.part, Check) else "f"

    @property
    def columns(self) -> tuple[int, ...]:
        match self.part:
            case Index():
                return tuple(filter(None, self.part.key_columns))
            case Check(condition=condition):
                return tuple(c for owner, c in condition.uses if owner == self.table.id and c > 0)
        return self.part.columns

    @property
    def deferral(self) -> tuple[bool, bool]:
        """Whether it is deferrable, and whether initially deferred."""
        part = self.part
        if isinstance(part, Check):
            return False, False
        return part.deferrable, part.initially_deferred

    @property
    def is_valid(self) -> bool:
        return isinstance(self.part, Index) or not self.part.not_valid

    @property
    def index_oid(self) -> int:
        """Of its own index, or the one that a foreign key rests on."""
        if isinstance(self.part, ForeignKey):
            return self.part.parent_index_id or oids.PRIMARY_INDEX + self.part.parent_id
        return self.part.id if isinstance(self.part, Index) else 0


class _Parts:
    """What belongs to an object and has a hashed oid."""

    def __init__(self, model: Model) -> None:
        self.constraints: dict[int, Constraint] = {}
        self.defaults: dict[int, tuple[Table | View, Column]] = {}
        self.triggers: dict[int, tuple[Table | View, Trigger]] = {}
        self.labels: dict[int, tuple[EnumType, str, float]] = {}
        self.default_grants: dict[int, tuple[Role, DefaultGrants]] = {}
        take = oids.HashedOids().take
        for item in model.objects:
            if isinstance(item, EnumType):
                for label, position in item.type.labels or ():
                    self.labels[take(item.id, "label", position)] = item, label, float(position)
            if isinstance(item, Table | View):
                for column in filter(has_default, item.columns):
                    self.defaults[take(item.id, "default", column.id)] = item, column
                for trigger in item.triggers:
                    self.triggers[take(item.id, "trigger", trigger.name)] = item, trigger
            if isinstance(item, Table):
                for index in indexes_of(item):
                    if index.is_constraint:
                        oid = oids.COMPANION + index.id % oids.PRIMARY_INDEX
                        self.constraints[oid] = Constraint(oid, item, index)
                others: tuple[Check | ForeignKey, ...] = (*item.checks, *item.foreign_keys)
                for part in others:
                    oid = take(item.id, "constraint", part.name)
                    self.constraints[oid] = Constraint(oid, item, part)
        for role in model.roles.values():
            for each in role.default_grants:
                if each.schema_id is None or each.schema_id in model.catalog.objects:
                    self.default_grants[take(role.id, each.kind, each.schema_id)] = role, each


def has_default(column: Column) -> bool:
    """Whether pg_attrdef has it: a generated column's expression counts, an identity does not."""
    stored = column.default or column.generated
    if stored is None or column.identity:
        return False
    tree = stored.form[2]
    return not (column.default and tree[0] == "constant" and tree[2] is None)  # DEFAULT NULL


def indexes_of(table: Table) -> tuple[Index, ...]:
    """With one that stands for the primary key, by which the table's own rows are kept."""
    if not table.primary_key_name:
        return table.indexes
    primary = Index(
        oids.PRIMARY_INDEX + table.id,
        table.primary_key_name,
        table.storage_id,
        tuple(IndexKey(column, table.column(column).type) for column in table.key),
        unique=True,
        include=table.primary_key_include,
        is_constraint=True,
        comment=table.primary_index_comment,
        primary=True,
        constraint_comment=table.primary_key_comment,
    )
    return primary, *table.indexes


def relation_oid(relation: Table | View | Sequence | TableIndex) -> int:
    if not isinstance(relation, TableIndex):
        return relation.id
    return relation.index.id if relation.index else oids.PRIMARY_INDEX + relation.table.id


def is_system(item: SchemaObject) -> bool:
    return item.id in SYSTEM.objects


Described: TypeAlias = Schema | Table | View | Sequence | EnumType | Routine | Extension


class Model:
    def __init__(self, catalog: Catalog) -> None:
        self.catalog = catalog.changed(saved=SYSTEM.objects.values())  # For objects, not roles.
        self.roles, self.database = all_roles(catalog), database_of(catalog)
        self.kept_rows: dict[str, dict[object, IndexedRows]] = {}  # See `rows.filling`.
        self.view_texts: dict[int, str] = {}  # See `texts.queries`.

    @classmethod
    def of(cls, catalog: Catalog) -> Model:
        model: Model = catalog.derived.get(cls) or catalog.derived.setdefault(cls, cls(catalog))
        return model

    @cached_property
    def objects(self) -> list[Described]:
        items = (item for _, item in sorted(self.catalog.objects.items()))
        return [item for item in items if not isinstance(item, Transfer)]  # PostgreSQL has none.

    def all(self, kind: type[T]) -> list[T]:
        return [item for item in self.objects if isinstance(item, kind)]

    def get(self, kind: type[T], oid: int) -> T | None:
        item = self.catalog.objects.get(oid)
        return item if isinstance(item, kind) else None

    @cached_property
    def tables_and_views(self) -> list[Table | View]:
        return [item for item in self.objects if isinstance(item, Table | View)]

    @cached_property
    def stored_tables(self) -> list[Table]:
        return [table for table in self.all(Table) if not is_system(table)]

    @cached_property
    def indexes(self) -> dict[int, tuple[Table, Index]]:
        return {index.id: (t, index) for t in self.stored_tables for index in indexes_of(t)}

    @cached_property
    def parts(self) -> _Parts:
        return _Parts(self)

    @cached_property
    def owned_sequences(self) -> dict[Use, Sequence]:
        return {each.owner: each for each in self.all(Sequence) if each.owner}

    @cached_property
    def referenced(self) -> set[int]:
        """The tables that foreign keys point at."""
        return {key.parent_id for table in self.stored_tables for key in table.foreign_keys}

    def place_of(self, oid: int) -> tuple[int, str] | None:
        """The schema's id and the name of a table, view, sequence or index."""
        item = self.catalog.objects.get(oid)
        if isinstance(item, Table | View | Sequence):
            return item.schema_id, item.name
        table, index = self.indexes.get(oid, (None, None))
        return (table.schema_id, index.name) if table and index else None

    def schema_name(self, schema_id: int) -> str:
        return self.catalog.objects[schema_id].name

    def role_name(self, role_id: int) -> str:
        role = self.roles.get(role_id)
        return role.name if role else f"unknown (OID={role_id})"

    def owner_name(self, item: SchemaObject) -> str:
        return self.role_name(owner_of(item))

    def is_identity(self, sequence: Sequence) -> bool:
        table = self.get(Table, sequence.owner[0]) if sequence.owner else None
        return bool(table and sequence.owner and table.column(sequence.owner[1]).identity)

    def routine(self, oid: int) -> Routine | None:
        return self.get(Routine, oid) or built_in_routines.functions().get(oid)

    def routines(self) -> Iterator[Routine]:
        yield from built_in_routines.functions().values()
        yield from self.all(Routine)

    @cached_property
    def types(self) -> dict[int, TypeEntry]:
        makers = (item for item in self.objects if isinstance(item, EnumType | Table | View))
        return BUILT_IN | {entry.oid: entry for item in makers for entry in types_made_by(item)}

    def type_entry(self, oid: int) -> TypeEntry | None:
        return BUILT_IN.get(oid) or self.types.get(oid)

    def type_oid(self, type: SqlType, relation_id: int | None = None) -> int:
        """A table's row type knows only the table's name and columns, unless told `relation_id`."""
        element = type.element or type
        if element.oid != RECORD.oid or element.name == RECORD.name:
            return type.oid
        for schema in self.all(Schema) if relation_id is None else ():
            found = self.catalog.relations(schema.id).get(element.name)
            columns = getattr(found, "columns", ())
            if found and tuple((c.name, c.type) for c in columns) == element.fields:
                relation_id = relation_oid(found)
        if relation_id is None:
            return type.oid
        return oids.ROW_TYPE + relation_id + (ENUM_ARRAY_OFFSET if type.element else 0)

    def type_of(self, type: SqlType, relation_id: int | None = None) -> TypeEntry:
        return BUILT_IN.get(oid := self.type_oid(type, relation_id)) or self.types[oid]

    def input_oids(self, routine: Routine) -> tuple[int, ...]:
        inputs = (each for each in routine.arguments if each.mode not in ("out", "table"))
        return tuple(self.type_oid(each.type, each.relation) for each in inputs)
