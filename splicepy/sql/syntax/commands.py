"""Statements that steer the session, and the union of all statements."""

from __future__ import annotations

from typing import Literal, TypeAlias

from msgspec import Struct

from splicepy.sql.syntax.changes import CopyFrom, Delete, Insert, Update
from splicepy.sql.syntax.definitions import Definition
from splicepy.sql.syntax.queries import Name, Query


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
    """SET TIME ZONE, SET SCHEMA and SET NAMES set timezone, search_path and client_encoding."""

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


Plannable: TypeAlias = Query | Insert | Update | Delete


class Explain(Struct, frozen=True):
    statement: Plannable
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
)
