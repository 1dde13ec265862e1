"""The definitions of schemas and of everything in them.

These are stored as JSON, so field names are part of the stored format: add fields with
defaults, and never rename one. Objects refer to one another by id, never by name.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any, Literal, TypeAlias

from msgspec import Struct

from splicepy.catalog.locations import shown_url
from splicepy.catalog.roles import Database, Rights, Role
from splicepy.values.types import BIGINT, SqlType

ROW_ID = 0  # The hidden column that keys a table with no primary key.
WHOLE_OBJECT = -1
PRIMARY_KEY = -2
EXTERNAL_KINDS = ("dataset", "foreign table")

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
    generated: StoredForm | None = None  # Over the row's other columns, none of them generated.


ROW_ID_COLUMN = Column(ROW_ID, "row id", BIGINT, not_null=True)


class IndexKey(Definition, frozen=True):
    source: int | StoredForm  # A column's id, or an expression.
    type: SqlType
    descending: bool = False
    nulls_first: bool = False
    operator_class: str | None = None  # Of a GIN index, unless it is the type's default.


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
    nulls_distinct: bool = True
    # A deferrable key may hold duplicates for a while, so `unique` is False: it is laid out and
    # planned as an ordinary index. A deferrable primary key is such an index, marked `primary`.
    deferrable: bool = False
    initially_deferred: bool = False
    primary: bool = False
    constraint_comment: str | None = None
    method: Literal["btree", "gin"] = "btree"  # A GIN index is only a definition: no storage.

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
    not_valid: bool = False  # It holds for new rows, but older ones are unchecked.
    comment: str | None = None


class ForeignKey(Definition, frozen=True):
    name: str
    columns: tuple[int, ...]
    parent_id: int
    parent_columns: tuple[int, ...]
    parent_index_id: int | None  # The unique index that it rests on; None for the primary key.
    on_delete: Action = "no action"
    on_update: Action = "no action"
    match_full: bool = False
    deferrable: bool = False
    initially_deferred: bool = False
    not_valid: bool = False
    comment: str | None = None
    cleared_columns: tuple[int, ...] = ()  # Those that ON DELETE SET names; if none, all.
    # By DISABLE TRIGGER ALL on either table: writes to that one ignore the key.
    child_disabled: bool = False
    parent_disabled: bool = False

    @property
    def uses(self) -> list[Use]:
        return [(self.parent_id, column) for column in self.parent_columns]


class Trigger(Definition, frozen=True):
    name: str
    timing: Literal["before", "after", "instead of"]
    events: tuple[Literal["insert", "update", "delete", "truncate"], ...]
    function_id: int
    arguments: tuple[str, ...] = ()
    for_each_row: bool = False
    columns: tuple[int, ...] = ()  # UPDATE OF
    when: StoredForm | None = None
    constraint: bool = False
    deferrable: bool = False
    initially_deferred: bool = False
    enabled: bool = True
    comment: str | None = None
    old_table: str | None = None  # REFERENCING OLD TABLE AS
    new_table: str | None = None
    replication: Literal["always", "replica"] | None = None  # None: not in a replica's session.

    def uses(self, relation_id: int) -> list[Use]:
        columns = [(relation_id, column) for column in self.columns]
        return [(self.function_id, WHOLE_OBJECT), *columns, *(self.when.uses if self.when else ())]


class Schema(Definition, frozen=True, tag_field="kind", tag="schema"):
    id: int
    name: str
    comment: str | None = None
    process: int | None = None  # If it holds a session's temporary objects: where that runs.
    rights: Rights | None = None


class Located(Definition, frozen=True, tag_field="kind"):
    """Where rows are kept outside the store. Both fields may hold credentials."""

    location: str
    options: tuple[tuple[str, str], ...] = ()

    def __repr__(self) -> str:
        return f"{type(self).__name__}({shown_url(self.location)!r})"


class Dataset(Located, frozen=True, tag="dataset"):
    compression: str = "zstd"
    partition_by: tuple[int, ...] = ()


class ForeignSource(Located, frozen=True, tag="foreign"):
    is_database: bool = False


class Period(Definition, frozen=True):
    """A cohort's. The bounds are in ISO form, which reads the same under all settings."""

    type: str  # date, timestamp or timestamptz
    start: str
    end: str


class Table(Definition, frozen=True, tag_field="kind", tag="table"):
    """Also a materialized view, which has a `query`, and which only REFRESH may write.

    Also a dataset or a foreign table, whose rows are `external` and never in its storage.
    """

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
    triggers: tuple[Trigger, ...] = ()  # In order of name.
    query: StoredForm | None = None
    populated: bool = True
    on_commit: Literal["delete rows", "drop"] | None = None
    primary_key_include: tuple[int, ...] = ()  # For display: the key's row has every column.
    primary_key_comment: str | None = None  # On the constraint.
    primary_index_comment: str | None = None
    rights: Rights | None = None
    external: Dataset | ForeignSource | None = None
    period: Period | None = None  # It makes a materialized view a cohort.

    @property
    def stored_columns(self) -> tuple[Column, ...]:
        """The columns of a row as the write path holds it: the hidden row id comes last."""
        return self.columns if self.primary_key_name else (*self.columns, ROW_ID_COLUMN)

    @property
    def stored_indexes(self) -> tuple[Index, ...]:
        return tuple(index for index in self.indexes if index.method == "btree")

    @property
    def positions(self) -> dict[int, int]:
        return {column.id: position for position, column in enumerate(self.stored_columns)}

    @property
    def constraint_names(self) -> set[str]:
        names = {index.name for index in self.indexes if index.is_constraint}
        names.update(check.name for check in self.checks)
        names.update(key.name for key in self.foreign_keys)
        return names | {self.primary_key_name} if self.primary_key_name else names

    @property
    def has_primary_key(self) -> bool:
        return bool(self.primary_key_name) or any(index.primary for index in self.indexes)

    def column(self, column_id: int) -> Column:
        return next(column for column in self.stored_columns if column.id == column_id)

    def find_column(self, name: str) -> Column | None:
        return next((column for column in self.columns if column.name == name), None)

    def index(self, index_id: int) -> Index:
        return next(index for index in self.indexes if index.id == index_id)


class Continuous(Definition, frozen=True):
    """Where a continuous aggregate keeps its rows, and the totals that they are made of."""

    results_storage: int
    state_storage: int


class View(Definition, frozen=True, tag_field="kind", tag="view"):
    """Also a continuous aggregate, which differs only in how fast it is read."""

    id: int
    schema_id: int
    name: str
    columns: tuple[Column, ...]
    query: StoredForm
    comment: str | None = None
    triggers: tuple[Trigger, ...] = ()
    check_option: Literal["local", "cascaded"] | None = None
    rights: Rights | None = None
    continuous: Continuous | None = None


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
    cache: int = 1  # For display: it never makes values skip.
    rights: Rights | None = None
    first: int | None = None  # What the counter begins with, if that is not `start`.
    # Added to what the counter gives, which is one old step ahead when the increment changes.
    shift: int = 0

    @property
    def first_value(self) -> int:
        return self.start if self.first is None else self.first


class EnumType(Definition, frozen=True, tag_field="kind", tag="type"):
    """Every definition that mentions the type has a copy of `type`, kept current by ALTER TYPE."""

    id: int  # Also the type's oid.
    schema_id: int
    name: str
    type: SqlType
    comment: str | None = None
    rights: Rights | None = None


class Extension(Definition, frozen=True, tag_field="kind", tag="extension"):
    id: int
    schema_id: int  # Where its functions are. Its own name is unique in the database.
    name: str
    version: str
    comment: str | None = None
    rights: Rights | None = None


class RoutineArgument(Definition, frozen=True):
    name: str | None
    type: SqlType
    mode: Literal["in", "out", "inout", "variadic", "table"] = "in"
    default: StoredForm | None = None
    relation: int | None = None  # The table or view whose row type it has.


class Routine(Definition, frozen=True, tag_field="kind", tag="routine"):
    id: int
    schema_id: int
    name: str
    arguments: tuple[RoutineArgument, ...]
    result: SqlType
    language: str
    body: str
    returns_set: bool = False
    procedure: bool = False
    volatility: Literal["volatile", "stable", "immutable"] = "volatile"
    strict: bool = False
    security_definer: bool = False
    settings: tuple[tuple[str, str], ...] = ()
    uses: tuple[Use, ...] = ()  # Beyond what its arguments and its result show.
    result_relation: int | None = None  # The table or view whose row type it returns.
    comment: str | None = None
    rights: Rights | None = None
    extension: int | None = None  # The one that it comes and goes with.

    @property
    def input_types(self) -> tuple[SqlType, ...]:
        return tuple(each.type for each in self.arguments if each.mode not in ("out", "table"))


class Publication(Definition, frozen=True, tag_field="kind", tag="publication"):
    """A relation's rows, kept in another database's table or in files."""

    id: int
    schema_id: int
    name: str
    relation_id: int
    columns: tuple[tuple[int, str], ...]  # Each one's id, and its name at the destination.
    destination: ForeignSource
    every_microseconds: int | None = None  # None: only on request.
    rights: Rights | None = None


class Sync(Definition, frozen=True, tag_field="kind", tag="sync"):
    """A table, kept equal to another relation."""

    id: int
    schema_id: int
    name: str
    relation_id: int
    source_id: int
    columns: tuple[tuple[int, int], ...]  # Each one's id in the source, and in the table.
    every_microseconds: int | None = None
    rights: Rights | None = None


class TableIndex(Struct, frozen=True):
    """An index as a name resolves to it. With no `index` it is the table's primary key."""

    table: Table
    index: Index | None


Transfer: TypeAlias = Publication | Sync
# Of a schema.
Member: TypeAlias = Table | View | Sequence | EnumType | Routine | Extension | Transfer
SchemaObject: TypeAlias = Schema | Member
Authority: TypeAlias = Role | Database
CatalogObject: TypeAlias = SchemaObject | Authority
Relation: TypeAlias = Table | View | Sequence | TableIndex


def kind_of(item: SchemaObject | TableIndex) -> str:
    match item:
        case TableIndex():
            return "index"
        case Table(query=StoredForm()):
            return "materialized view"
        case Table(external=Dataset()):
            return "dataset"
        case Table(external=ForeignSource()):
            return "foreign table"
        case EnumType():
            return "type"
        case Routine():
            return "procedure" if item.procedure else "function"
    return type(item).__name__.lower()


def relation_names(item: SchemaObject) -> dict[str, Relation]:
    """The names that the object takes among its schema's relations, with those of its indexes."""
    if not isinstance(item, Table | View | Sequence):
        return {}
    names: dict[str, Relation] = {item.name: item}
    if isinstance(item, Table):
        names.update((index.name, TableIndex(item, index)) for index in item.indexes)
        if item.primary_key_name:
            names[item.primary_key_name] = TableIndex(item, None)
    return names


def storages_of(item: CatalogObject | None) -> list[int]:
    if isinstance(item, Table):
        return [item.storage_id, *(index.storage_id for index in item.stored_indexes)]
    if isinstance(item, View) and item.continuous:
        return [item.continuous.results_storage, item.continuous.state_storage]
    return []


def type_uses(types: Iterable[SqlType]) -> Iterator[Use]:
    """The enums that these types are, or are made of."""
    for each in types:
        if each.labels is not None:
            yield each.oid, WHOLE_OBJECT
        elif each.element is not None:
            yield from type_uses([each.element])
        elif each.fields is not None:
            yield from type_uses(field for _, field in each.fields)


def forms_of(item: SchemaObject) -> list[StoredForm]:
    forms: list[StoredForm | None] = []
    if isinstance(item, Table | View):
        forms += [item.query, *(trigger.when for trigger in item.triggers)]
        forms += [column.default or column.generated for column in item.columns]
    if isinstance(item, Table):
        forms += [check.condition for check in item.checks]
        forms += [form for index in item.indexes for form in index.forms]
    if isinstance(item, Routine):
        forms += [argument.default for argument in item.arguments]
    return [form for form in forms if form is not None]


def uses_of(item: SchemaObject) -> set[Use]:
    """The other objects, and their columns, that this one or a part of it cannot exist without."""
    if isinstance(item, Schema):
        return set()
    uses = {(item.schema_id, WHOLE_OBJECT), *(use for form in forms_of(item) for use in form.uses)}
    if isinstance(item, Table | View):
        uses.update(type_uses(column.type for column in item.columns))
        uses.update((trigger.function_id, WHOLE_OBJECT) for trigger in item.triggers)
    if isinstance(item, Table):
        uses.update(use for key in item.foreign_keys for use in key.uses)
    elif isinstance(item, Sequence) and item.owner:
        uses.add(item.owner)
    elif isinstance(item, Publication):
        uses.update((item.relation_id, column) for column, _ in item.columns)
    elif isinstance(item, Sync):
        for theirs, ours in item.columns:
            uses.update([(item.source_id, theirs), (item.relation_id, ours)])
    elif isinstance(item, Routine):
        uses.update(item.uses, [(item.extension, WHOLE_OBJECT)] if item.extension else ())
        declared = [(each.type, each.relation) for each in item.arguments]
        for kind, relation in (*declared, (item.result, item.result_relation)):
            uses.update([(relation, WHOLE_OBJECT)] if relation else type_uses([kind]))
    return {use for use in uses if use[0] != item.id}
