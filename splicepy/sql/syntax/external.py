"""The statements about datasets and foreign tables."""

from __future__ import annotations

from typing import Literal, TypeAlias

from msgspec import Struct

from splicepy.sql.syntax.definitions import ColumnDefinition, Constraint, LikeTable
from splicepy.sql.syntax.queries import Name

ExternalKind: TypeAlias = Literal["dataset", "foreign table"]


class CreateExternal(Struct, frozen=True):
    kind: ExternalKind
    name: Name
    elements: tuple[ColumnDefinition | Constraint | LikeTable, ...]  # If none, the source's.
    location: str
    partition_by: tuple[str, ...] = ()
    options: tuple[tuple[str, str], ...] = ()
    if_not_exists: bool = False


class AlterExternal(Struct, frozen=True):
    kind: ExternalKind
    name: Name
    location: str | None = None
    options: tuple[tuple[str, str | None], ...] = ()  # None drops one.
    if_exists: bool = False


class Absorb(Struct, frozen=True):
    name: Name
    other: Name


class Consolidate(Struct, frozen=True):
    name: Name


ExternalStatement: TypeAlias = CreateExternal | AlterExternal | Absorb | Consolidate
