"""Statements that change the schema."""

from __future__ import annotations

from typing import Literal, TypeAlias

from msgspec import Struct

from splicepy.sql.syntax.queries import Expression, Name, OrderItem, Query, TypeName

ObjectKind: TypeAlias = Literal["schema", "table", "index", "view", "sequence"]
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


class CheckConstraint(Struct, frozen=True):
    name: str | None
    condition: SourceExpression


class ForeignKeyConstraint(Struct, frozen=True):
    name: str | None
    columns: tuple[str, ...]
    parent: Name
    parent_columns: tuple[str, ...] = ()
    on_delete: ReferentialAction = "no action"
    on_update: ReferentialAction = "no action"
    match_full: bool = False


Constraint: TypeAlias = KeyConstraint | CheckConstraint | ForeignKeyConstraint


class SequenceOptions(Struct, frozen=True):
    """None stands for an option not given, and for NO MINVALUE and NO MAXVALUE."""

    type: TypeName | None = None
    start: int | None = None
    increment: int | None = None
    minimum: int | None = None
    maximum: int | None = None
    cycle: bool = False
    name: Name | None = None  # SEQUENCE NAME, in an identity column.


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


class CreateSchema(Struct, frozen=True):
    name: str
    if_not_exists: bool = False


class CreateTable(Struct, frozen=True):
    name: Name
    elements: tuple[ColumnDefinition | Constraint, ...]
    if_not_exists: bool = False


class CreateTableAs(Struct, frozen=True):
    name: Name
    columns: tuple[str, ...]
    query: Query
    with_data: bool = True
    if_not_exists: bool = False


class CreateIndex(Struct, frozen=True):
    name: str | None
    table: Name
    keys: tuple[OrderItem, ...]
    unique: bool = False
    include: tuple[str, ...] = ()
    where: SourceExpression | None = None
    concurrently: bool = False
    if_not_exists: bool = False


class CreateView(Struct, frozen=True):
    name: Name
    columns: tuple[str, ...]
    query: Query
    text: str  # The query as written.
    replace: bool = False


class CreateSequence(Struct, frozen=True):
    name: Name
    options: SequenceOptions
    if_not_exists: bool = False


class OwnSequence(Struct, frozen=True):
    """ALTER SEQUENCE ... OWNED BY table.column."""

    name: Name
    table: Name
    column: str


class Drop(Struct, frozen=True):
    kind: ObjectKind
    names: tuple[Name, ...]
    if_exists: bool = False
    cascade: bool = False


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


TableAction: TypeAlias = (
    Constraint | AddColumn | DropColumn | DropConstraint | SetDefault | SetNotNull | AddIdentity
)


class AlterTable(Struct, frozen=True):
    name: Name
    actions: tuple[TableAction, ...]
    if_exists: bool = False


class ChangeOwner(Struct, frozen=True):
    """ALTER kind name OWNER TO role."""

    kind: ObjectKind
    name: Name
    role: str


class Comment(Struct, frozen=True):
    kind: ObjectKind
    name: Name
    text: str | None
    column: str | None = None  # COMMENT ON COLUMN has the kind "table".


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
    | OwnSequence
    | Drop
    | AlterTable
    | ChangeOwner
    | Comment
    | Truncate
)
