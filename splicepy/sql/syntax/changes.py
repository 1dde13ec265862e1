"""Statements that change rows."""

from __future__ import annotations

from msgspec import Struct

from splicepy.sql.syntax.queries import (
    CommonTable,
    Expression,
    FromItem,
    Name,
    Query,
    SelectItem,
    TableReference,
)


class Insert(Struct, frozen=True):
    target: TableReference
    columns: tuple[Name, ...]
    source: Query | None  # None for DEFAULT VALUES.
    returning: tuple[SelectItem, ...] = ()
    common_tables: tuple[CommonTable, ...] = ()
    overriding_system_value: bool = False


class Assignment(Struct, frozen=True):
    """`SET (a, b) = (1, 2)` is two of these."""

    column: Name
    value: Expression


class Update(Struct, frozen=True):
    target: TableReference
    assignments: tuple[Assignment, ...]
    sources: tuple[FromItem, ...] = ()
    where: Expression | None = None
    returning: tuple[SelectItem, ...] = ()
    common_tables: tuple[CommonTable, ...] = ()


class Delete(Struct, frozen=True):
    target: TableReference
    sources: tuple[FromItem, ...] = ()
    where: Expression | None = None
    returning: tuple[SelectItem, ...] = ()
    common_tables: tuple[CommonTable, ...] = ()


class CopyFrom(Struct, frozen=True):
    """COPY table FROM STDIN. Both option syntaxes give the newer one's names."""

    table: Name
    columns: tuple[Name, ...] = ()
    options: tuple[tuple[str, str | None], ...] = ()
