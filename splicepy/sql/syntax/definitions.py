"""Statements that change the schema."""

from __future__ import annotations

from typing import Literal, TypeAlias

from msgspec import Struct

from splicepy.sql.syntax.queries import Expression, Name, OrderItem, Query, TypeName

RoutineKind: TypeAlias = Literal["function", "procedure", "routine"]  # A routine is either.
ObjectKind: TypeAlias = Literal[
    "schema",
    "table",
    "index",
    "view",
    "sequence",
    "materialized view",
    "type",
    "extension",
    "dataset",
    "foreign table",
]
# The types that pick one routine, without those of arguments marked OUT. None if no list was
# written: the name alone must then be unique.
ArgumentTypes: TypeAlias = tuple[TypeName, ...] | None
# A role's name, or one of "current_user", "current_role", "session_user" and "public", which no
# role may be called.
Role: TypeAlias = str
OnCommit: TypeAlias = Literal["preserve rows", "delete rows", "drop"]
ReferentialAction: TypeAlias = Literal[
    "no action", "restrict", "cascade", "set null", "set default"
]


class SourceExpression(Struct, frozen=True):
    """An expression that the catalog will keep, with its text as written, for display."""

    expression: Expression
    text: str


class KeyConstraint(Struct, frozen=True):
    name: str | None
    columns: tuple[str, ...]
    primary: bool
    deferrable: bool = False  # Also set by INITIALLY DEFERRED alone.
    initially_deferred: bool = False
    nulls_distinct: bool = True
    include: tuple[str, ...] = ()
    index: str | None = None  # ADD ... USING INDEX, which has no columns.


class CheckConstraint(Struct, frozen=True):
    name: str | None
    condition: SourceExpression
    not_valid: bool = False


class ForeignKeyConstraint(Struct, frozen=True):
    name: str | None
    columns: tuple[str, ...]
    parent: Name
    parent_columns: tuple[str, ...] = ()
    on_delete: ReferentialAction = "no action"
    on_update: ReferentialAction = "no action"
    match_full: bool = False
    deferrable: bool = False  # Also set by INITIALLY DEFERRED alone.
    initially_deferred: bool = False
    not_valid: bool = False
    cleared_columns: tuple[str, ...] = ()  # ON DELETE SET NULL (columns), or SET DEFAULT.


Constraint: TypeAlias = KeyConstraint | CheckConstraint | ForeignKeyConstraint


class SequenceOptions(Struct, frozen=True):
    """`given` names the fields that were written, which is what an ALTER goes by.

    A field that is given and None is NO MINVALUE, NO MAXVALUE, a bare RESTART or OWNED BY NONE.
    """

    type: TypeName | None = None
    start: int | None = None
    increment: int | None = None
    minimum: int | None = None
    maximum: int | None = None
    cycle: bool = False
    name: Name | None = None  # SEQUENCE NAME, in an identity column.
    cache: int | None = None
    restart: int | None = None
    owned_by: tuple[Name, str] | None = None  # A table and its column.
    given: frozenset[str] = frozenset()


class Identity(Struct, frozen=True):
    always: bool
    options: SequenceOptions


class ColumnDefinition(Struct, frozen=True):
    name: str
    type: TypeName  # May be serial, smallserial or bigserial.
    not_null: bool = False
    default: SourceExpression | None = None
    identity: Identity | None = None
    constraints: tuple[Constraint, ...] = ()  # Written on the column; in table form here.
    generated: SourceExpression | None = None  # GENERATED ALWAYS AS (...) STORED
    collation: str | None = None  # One that sorts by bytes, such as "C"; others are refused.


class LikeTable(Struct, frozen=True):
    """LIKE in CREATE TABLE. ALL and EXCLUDING have been worked into `including`.

    Its words are comments, compression, constraints, defaults, generated, identity, indexes,
    statistics and storage.
    """

    table: Name
    including: frozenset[str] = frozenset()


class CreateSchema(Struct, frozen=True):
    name: str  # Empty if only AUTHORIZATION was written: the schema is named after its owner.
    if_not_exists: bool = False
    owner: Role | None = None


class CreateTable(Struct, frozen=True):
    name: Name
    elements: tuple[ColumnDefinition | Constraint | LikeTable, ...]
    if_not_exists: bool = False
    temporary: bool = False  # By the keyword; the name's schema may also be pg_temp.
    on_commit: OnCommit | None = None
    unlogged: bool = False


class CreateTableAs(Struct, frozen=True):
    """Also SELECT ... INTO."""

    name: Name
    columns: tuple[str, ...]
    query: Query
    with_data: bool = True
    if_not_exists: bool = False
    temporary: bool = False
    on_commit: OnCommit | None = None
    unlogged: bool = False


class CreateIndex(Struct, frozen=True):
    name: str | None
    table: Name
    keys: tuple[OrderItem, ...]
    unique: bool = False
    include: tuple[str, ...] = ()
    where: SourceExpression | None = None
    concurrently: bool = False
    if_not_exists: bool = False
    nulls_distinct: bool = True
    method: Literal["btree", "gin", "gist"] = "btree"
    operator_classes: tuple[str | None, ...] = ()  # Empty, or for each key its class of GIN.


class CreateView(Struct, frozen=True):
    name: Name
    columns: tuple[str, ...]
    query: Query
    text: str  # The query as written.
    replace: bool = False
    temporary: bool = False
    check_option: Literal["local", "cascaded"] | None = None


class CreateMaterializedView(Struct, frozen=True):
    name: Name
    columns: tuple[str, ...]
    query: Query
    text: str  # The query as written.
    with_data: bool = True
    if_not_exists: bool = False


class RefreshMaterializedView(Struct, frozen=True):
    name: Name
    with_data: bool = True
    concurrently: bool = False


class CreateSequence(Struct, frozen=True):
    name: Name
    options: SequenceOptions
    if_not_exists: bool = False
    temporary: bool = False
    unlogged: bool = False


class AlterSequence(Struct, frozen=True):
    name: Name
    options: SequenceOptions
    if_exists: bool = False


class CreateEnum(Struct, frozen=True):
    name: Name
    labels: tuple[str, ...]


class AddEnumValue(Struct, frozen=True):
    type: Name
    label: str
    if_not_exists: bool = False
    before: str | None = None
    after: str | None = None


class RenameEnumValue(Struct, frozen=True):
    type: Name
    label: str
    new_label: str


class CreateExtension(Struct, frozen=True):
    name: str
    if_not_exists: bool = False
    schema: str | None = None
    version: str | None = None
    cascade: bool = False


class Drop(Struct, frozen=True):
    kind: ObjectKind
    names: tuple[Name, ...]
    if_exists: bool = False
    cascade: bool = False
    concurrently: bool = False  # Then it is one index, without CASCADE.


class AddColumn(Struct, frozen=True):
    column: ColumnDefinition
    if_not_exists: bool = False


class DropColumn(Struct, frozen=True):
    name: str
    if_exists: bool = False
    cascade: bool = False


class DropConstraint(Struct, frozen=True):
    name: str
    if_exists: bool = False
    cascade: bool = False


class SetDefault(Struct, frozen=True):
    column: str
    default: SourceExpression | None  # None for DROP DEFAULT.


class SetNotNull(Struct, frozen=True):
    column: str
    not_null: bool


class AddIdentity(Struct, frozen=True):
    column: str
    identity: Identity


class AlterIdentity(Struct, frozen=True):
    """SET GENERATED, SET with a sequence's option, and RESTART."""

    column: str
    always: bool | None  # None leaves it as it is.
    options: SequenceOptions


class DropIdentity(Struct, frozen=True):
    column: str
    if_exists: bool = False


class DropExpression(Struct, frozen=True):
    column: str
    if_exists: bool = False


class SetColumnType(Struct, frozen=True):
    column: str
    type: TypeName
    using: SourceExpression | None = None
    collation: str | None = None  # As in ColumnDefinition.


class ValidateConstraint(Struct, frozen=True):
    name: str


class AlterConstraint(Struct, frozen=True):
    name: str
    deferrable: bool
    initially_deferred: bool


class EnableTrigger(Struct, frozen=True):
    """ENABLE or DISABLE TRIGGER. Plain ENABLE gives the state "origin"."""

    name: str | None  # None for ALL and USER.
    state: Literal["origin", "always", "replica", "disabled"]
    internal: bool = False  # ALL, which takes in the checks of foreign keys.


class SetOwner(Struct, frozen=True):
    """OWNER TO among other actions. Alone, it is a ChangeOwner."""

    role: Role


class SetLogged(Struct, frozen=True):
    logged: bool


class SetCheckOption(Struct, frozen=True):
    option: Literal["local", "cascaded"] | None


TableAction: TypeAlias = (
    Constraint
    | AddColumn
    | DropColumn
    | DropConstraint
    | SetDefault
    | SetNotNull
    | AddIdentity
    | AlterIdentity
    | DropIdentity
    | DropExpression
    | SetColumnType
    | ValidateConstraint
    | AlterConstraint
    | EnableTrigger
    | SetOwner
    | SetLogged
    | SetCheckOption
)


class AlterTable(Struct, frozen=True):
    name: Name
    actions: tuple[TableAction, ...]  # Without the hints about storage.
    if_exists: bool = False
    kind: ObjectKind = "table"


class ChangeOwner(Struct, frozen=True):
    """ALTER kind name OWNER TO role. Here and below, ALTER TABLE may name any relation."""

    kind: ObjectKind | RoutineKind
    name: Name
    role: Role
    if_exists: bool = False
    arguments: ArgumentTypes = None


class Rename(Struct, frozen=True):
    kind: ObjectKind | RoutineKind
    name: Name
    new_name: str
    if_exists: bool = False
    arguments: ArgumentTypes = None


class RenamePart(Struct, frozen=True):
    kind: Literal["column", "constraint", "trigger"]
    table: Name  # Or a view.
    name: str
    new_name: str
    if_exists: bool = False  # Said of the table.


class SetSchema(Struct, frozen=True):
    kind: ObjectKind | RoutineKind
    name: Name
    schema: str
    if_exists: bool = False
    arguments: ArgumentTypes = None


class Comment(Struct, frozen=True):
    """COMMENT ON COLUMN, CONSTRAINT and TRIGGER have the kind "table", and name the table."""

    kind: ObjectKind | RoutineKind | Literal["role", "database"]
    name: Name
    text: str | None
    column: str | None = None
    constraint: str | None = None
    trigger: str | None = None
    arguments: ArgumentTypes = None


class Reindex(Struct, frozen=True):
    kind: Literal["index", "table", "schema", "database", "system"]
    name: Name
    concurrently: bool = False


class Truncate(Struct, frozen=True):
    names: tuple[Name, ...]
    restart_identity: bool = False
    cascade: bool = False


Definition: TypeAlias = (
    CreateSchema
    | CreateTable
    | CreateTableAs
    | CreateIndex
    | CreateView
    | CreateSequence
    | Drop
    | AlterTable
    | ChangeOwner
    | Comment
    | Truncate
    | CreateMaterializedView
    | RefreshMaterializedView
    | AlterSequence
    | CreateEnum
    | AddEnumValue
    | RenameEnumValue
    | CreateExtension
    | Rename
    | RenamePart
    | SetSchema
    | Reindex
)
