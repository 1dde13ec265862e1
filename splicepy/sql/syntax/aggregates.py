"""The statements about continuous aggregates."""

from __future__ import annotations

from typing import TypeAlias

from msgspec import Struct

from splicepy.sql.syntax.definitions import Drop
from splicepy.sql.syntax.queries import Name, Query


class CreateAggregate(Struct, frozen=True):
    name: Name
    columns: tuple[str, ...]
    query: Query
    text: str  # The query as written.
    with_data: bool = True
    if_not_exists: bool = False


class DropAggregate(Drop, frozen=True):
    pass


class RefreshAggregate(Struct, frozen=True):
    name: Name


AggregateStatement: TypeAlias = CreateAggregate | DropAggregate | RefreshAggregate
