"""The statements that publish a relation, or keep a table in step with another source."""

from __future__ import annotations

from typing import Literal, TypeAlias

from msgspec import Struct

from splicepy.sql.syntax.queries import Name

Verb: TypeAlias = Literal["PUBLISH", "SYNC"]
ColumnPairs: TypeAlias = tuple[tuple[str, str], ...]  # Where each comes from, and where it goes.


class Publish(Struct, frozen=True):
    relation: Name
    name: Name
    location: str
    table: str | None = None
    columns: ColumnPairs = ()
    options: tuple[tuple[str, str], ...] = ()
    every: str | None = None


class Synchronize(Struct, frozen=True):
    relation: Name
    name: Name
    source: Name
    columns: ColumnPairs = ()
    every: str | None = None


class RunTransfer(Struct, frozen=True):
    verb: Verb
    name: Name
    in_full: bool = False


class DropTransfer(Struct, frozen=True):
    verb: Verb
    name: Name
    if_exists: bool = False


TransferStatement: TypeAlias = Publish | Synchronize | RunTransfer | DropTransfer
