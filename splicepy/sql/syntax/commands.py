"""Statements that steer the session, and the union of all statements."""

from __future__ import annotations

from typing import Literal, TypeAlias

from msgspec import Struct

from splicepy.sql.syntax.aggregates import AggregateStatement
from splicepy.sql.syntax.changes import CopyFrom, CopyTo, Delete, Insert, Merge, Update
from splicepy.sql.syntax.definitions import Definition
from splicepy.sql.syntax.external import ExternalStatement
from splicepy.sql.syntax.publishing import TransferStatement
from splicepy.sql.syntax.queries import Expression, Name, Query, TypeName
from splicepy.sql.syntax.roles import RoleStatement
from splicepy.sql.syntax.routines import Call, Do, RoutineDefinition


class TransactionModes(Struct, frozen=True):
    isolation: str | None = None  # In lower case, such as "repeatable read".
    read_only: bool | None = None


class Begin(Struct, frozen=True):
    modes: TransactionModes
    tag: Literal["BEGIN", "START TRANSACTION"] = "BEGIN"


class EndTransaction(Struct, frozen=True):
    commit: bool
    chain: bool = False


class Savepoint(Struct, frozen=True):
    action: Literal["define", "release", "rollback"]
    name: str


class SetTransaction(Struct, frozen=True):
    modes: TransactionModes
    session_default: bool = False  # SET SESSION CHARACTERISTICS AS TRANSACTION


class Set(Struct, frozen=True):
    """SET TIME ZONE, SET SCHEMA and SET NAMES set timezone, search_path and client_encoding.

    SET ROLE and SET SESSION AUTHORIZATION set role and session_authorization, as in PostgreSQL;
    SET ROLE NONE gives the value "none". RESET and SHOW use the same names.
    """

    name: str
    values: tuple[str, ...]  # Empty for DEFAULT.
    local: bool = False


class Reset(Struct, frozen=True):
    name: str | None  # None for ALL.


class Show(Struct, frozen=True):
    name: str | None  # None for ALL.


class Analyze(Struct, frozen=True):
    tables: tuple[Name, ...] = ()


class Vacuum(Struct, frozen=True):
    tables: tuple[Name, ...] = ()
    analyze: bool = False


Plannable: TypeAlias = Query | Insert | Update | Delete | Merge


class SetConstraints(Struct, frozen=True):
    names: tuple[Name, ...]  # Empty for ALL.
    deferred: bool


LockMode: TypeAlias = Literal[
    "access share",
    "row share",
    "row exclusive",
    "share update exclusive",
    "share",
    "share row exclusive",
    "exclusive",
    "access exclusive",
]


class LockTables(Struct, frozen=True):
    tables: tuple[Name, ...]
    mode: LockMode = "access exclusive"
    nowait: bool = False


class Prepare(Struct, frozen=True):
    name: str
    types: tuple[TypeName, ...]
    statement: Plannable
    text: str  # Of `statement`, as written; parsing it gives the same tree at other positions.


class Execute(Struct, frozen=True):
    name: str
    arguments: tuple[Expression, ...] = ()


class Deallocate(Struct, frozen=True):
    name: str | None  # None for ALL.


class DeclareCursor(Struct, frozen=True):
    name: str
    query: Query
    text: str  # Of `query`, as written.
    hold: bool = False
    scroll: bool | None = None  # None if neither SCROLL nor NO SCROLL was written.
    binary: bool = False


class Fetch(Struct, frozen=True):
    """NEXT is forward 1, PRIOR backward 1, FIRST absolute 1 and LAST absolute -1."""

    cursor: str
    direction: Literal["forward", "backward", "absolute", "relative"] = "forward"
    count: int | None = 1  # None for ALL. May be zero or negative.
    move: bool = False  # MOVE


class CloseCursor(Struct, frozen=True):
    name: str | None  # None for ALL.


class Discard(Struct, frozen=True):
    target: Literal["all", "plans", "sequences", "temp"]


class Unlisten(Struct, frozen=True):
    channel: str | None  # None for *.


class Checkpoint(Struct, frozen=True):
    pass


class CacheTable(Struct, frozen=True):
    table: Name
    columns: tuple[str, ...] = ()  # Empty for all.
    keep: bool = True  # False for UNCACHE TABLE.


class Explain(Struct, frozen=True):
    statement: Plannable | Execute
    analyze: bool = False
    costs: bool = True
    timing: bool = True  # False after TIMING OFF or SUMMARY OFF.


Statement: TypeAlias = (
    Plannable
    | CopyFrom
    | Definition
    | Begin
    | EndTransaction
    | Savepoint
    | SetTransaction
    | Set
    | Reset
    | Show
    | Analyze
    | Vacuum
    | Explain
    | CopyTo
    | RoutineDefinition
    | Call
    | Do
    | RoleStatement
    | SetConstraints
    | LockTables
    | Prepare
    | Execute
    | Deallocate
    | DeclareCursor
    | Fetch
    | CloseCursor
    | Discard
    | Unlisten
    | Checkpoint
    | CacheTable
    | ExternalStatement
    | AggregateStatement
    | TransferStatement
)
