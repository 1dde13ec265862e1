"""The definitions of schemas, tables, indexes, views and sequences.

These are stored as JSON, so field names are part of the stored format: add fields with
defaults, and never rename one. Objects refer to one another by id, never by name.
"""

from __future__ import annotations

from typing import Any, Literal, TypeAlias

from msgspec import Struct

from splicepy.values.types import BIGINT, SqlType

ROW_ID = 0  # The hidden column that keys a table with no primary key.
WHOLE_OBJECT = -1
PRIMARY_KEY = -2

# An object's id, and one of its columns' ids, WHOLE_OBJECT or PRIMARY_KEY.
Use: TypeAlias = tuple[int, int]
Action: TypeAlias = Literal["no action", "restrict", "cascade", "set null", "set default"]


class Definition(Struct, frozen=True, omit_defaults=True):
    pass


class StoredForm(Definition, frozen=True):
    """A bound expression or query, in the planner's versioned form."""

    form: Any
    text: str  # For display only.
    uses: tuple[Use, ...] = ()


class Column(Definition, frozen=True):
    id: int
    name: str
    type: SqlType
    not_null: bool = False
    default: StoredForm | None = None
    identity: Literal["always", "by default"] | None = None
    missing: Any = None  # The dumped value that rows older than the column hold.
    comment: str | None = None


ROW_ID_COLUMN = Column(ROW_ID, "row id", BIGINT, not_null=True)


class IndexKey(Definition, frozen=True):
    source: int | StoredForm  # A column's id, or an expression.
    type: SqlType
    descending: bool = False
    nulls_first: bool = False


class Index(Definition, frozen=True):
    id: int
    name: str
    storage_id: int
    keys: tuple[IndexKey, ...]
    unique: bool = False
    include: tuple[int, ...] = ()
    predicate: StoredForm | None = None
    is_constraint: bool = False
    building: bool = False  # Writers maintain it, but it may lack older rows: never read it.
    comment: str | None = None

    @property
    def key_columns(self) -> tuple[int | None, ...]:
        """A column id for each key, or None where the key is an expression."""
        return tuple(key.source if isinstance(key.source, int) else None for key in self.keys)

    @property
    def forms(self) -> list[StoredForm]:
        parts = [*(key.source for key in self.keys), self.predicate]
        return [part for part in parts if isinstance(part, StoredForm)]

    @property
    def column_ids(self) -> set[int]:
        """Every column of the table that the index mentions."""
        plain = {column for column in self.key_columns if column is not None}
        return plain.union(self.include, (use[1] for form in self.forms for use in form.uses))


class Check(Definition, frozen=True):
    name: str
    condition: StoredForm


class ForeignKey(Definition, frozen=True):
    name: str
    columns: tuple[int, ...]
    parent_id: int
    parent_columns: tuple[int, ...]
    parent_index_id: int | None  # The unique index that it rests on; None for the primary key.
    on_delete: Action = "no action"
    on_update: Action = "no action"
    match_full: bool = False


class Schema(Definition, frozen=True, tag_field="kind", tag="schema"):
    id: int
    name: str
    comment: str | None = None


class Table(Definition, frozen=True, tag_field="kind", tag="table"):
    id: int
    schema_id: int
    name: str
    storage_id: int
    columns: tuple[Column, ...] = ()
    next_column_id: int = 1
    key: tuple[int, ...] = (ROW_ID,)
    primary_key_name: str | None = None
    indexes: tuple[Index, ...] = ()
    checks: tuple[Check, ...] = ()
    foreign_keys: tuple[ForeignKey, ...] = ()
    comment: str | None = None

    @property
    def stored_columns(self) -> tuple[Column, ...]:
        """The columns of a row as the write path holds it: the hidden row id comes last."""
        return self.columns if self.primary_key_name else (*self.columns, ROW_ID_COLUMN)

    @property
    def positions(self) -> dict[int, int]:
        return {column.id: position for position, column in enumerate(self.stored_columns)}

    @property
    def constraint_names(self) -> set[str]:
        names = {index.name for index in self.indexes if index.is_constraint}
        names.update(check.name for check in self.checks)
        names.update(key.name for key in self.foreign_keys)
        return names | {self.primary_key_name} if self.primary_key_name else names

    def column(self, column_id: int) -> Column:
        return next(column for column in self.stored_columns if column.id == column_id)

    def find_column(self, name: str) -> Column | None:
        return next((column for column in self.columns if column.name == name), None)

    def index(self, index_id: int) -> Index:
        return next(index for index in self.indexes if index.id == index_id)


class View(Definition, frozen=True, tag_field="kind", tag="view"):
    id: int
    schema_id: int
    name: str
    columns: tuple[Column, ...]
    query: StoredForm
    comment: str | None = None


class Sequence(Definition, frozen=True, tag_field="kind", tag="sequence"):
    id: int
    schema_id: int
    name: str
    counter_id: int  # Counters ignore transactions, so a restart takes a new one.
    type: SqlType
    start: int
    increment: int
    minimum: int
    maximum: int
    cycle: bool = False
    owner: Use | None = None  # The column that it is dropped with.
    comment: str | None = None


class TableIndex(Struct, frozen=True):
    """An index as a name resolves to it. With no `index` it is the table's primary key."""

    table: Table
    index: Index | None


SchemaObject: TypeAlias = Schema | Table | View | Sequence
Relation: TypeAlias = Table | View | Sequence | TableIndex


def kind_of(item: SchemaObject | TableIndex) -> str:
    return "index" if isinstance(item, TableIndex) else type(item).__name__.lower()


def relation_names(item: Table | View | Sequence) -> dict[str, Relation]:
    """The names that the object takes in its schema; a table's indexes take theirs too."""
    names: dict[str, Relation] = {item.name: item}
    if isinstance(item, Table):
        names.update((index.name, TableIndex(item, index)) for index in item.indexes)
        if item.primary_key_name:
            names[item.primary_key_name] = TableIndex(item, None)
    return names


def uses_of(item: SchemaObject) -> set[Use]:
    """The other objects, and their columns, that this one cannot exist without."""
    if isinstance(item, Schema):
        return set()
    uses = {(item.schema_id, WHOLE_OBJECT)}
    if isinstance(item, View):
        uses.update(item.query.uses)
    elif isinstance(item, Sequence):
        uses.update([item.owner] if item.owner else [])
    else:
        forms = [column.default for column in item.columns if column.default]
        forms += [check.condition for check in item.checks]
        uses.update(use for form in forms for use in form.uses)
        uses.update((key.parent_id, c) for key in item.foreign_keys for c in key.parent_columns)
    return {use for use in uses if use[0] != item.id}
