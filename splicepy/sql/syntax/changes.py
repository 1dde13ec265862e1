"""Statements that change rows, and COPY."""

from __future__ import annotations

from msgspec import Struct

from splicepy.sql.syntax.queries import (
    CommonTable,
    Expression,
    FromItem,
    Name,
    Query,
    SelectItem,
    Slice,
    TableReference,
)


class Assignment(Struct, frozen=True):
    """`SET (a, b) = (1, 2)` is two of these."""

    column: Name
    value: Expression
    subscripts: tuple[Expression | Slice, ...] = ()  # SET a[1] = ..., SET j['k'] = ...


class RowAssignment(Struct, frozen=True):
    """`SET (a, b) = (SELECT ...)`."""

    columns: tuple[Name, ...]
    query: Query
    position: int = 0


class OnConflict(Struct, frozen=True):
    """With DO UPDATE there are `keys` or a `constraint`; DO NOTHING may have neither."""

    keys: tuple[Expression, ...] = ()  # A column is a ColumnName.
    predicate: Expression | None = None  # The WHERE after the keys, which picks a partial index.
    constraint: str | None = None
    assignments: tuple[Assignment | RowAssignment, ...] = ()  # Empty for DO NOTHING.
    where: Expression | None = None  # Of DO UPDATE.
    position: int = 0


class Insert(Struct, frozen=True):
    target: TableReference
    columns: tuple[Name, ...]
    source: Query | None  # None for DEFAULT VALUES.
    returning: tuple[SelectItem, ...] = ()
    common_tables: tuple[CommonTable, ...] = ()
    overriding_system_value: bool = False
    overriding_user_value: bool = False
    on_conflict: OnConflict | None = None


class Update(Struct, frozen=True):
    target: TableReference
    assignments: tuple[Assignment | RowAssignment, ...]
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


class MergeUpdate(Struct, frozen=True):
    assignments: tuple[Assignment | RowAssignment, ...]


class MergeDelete(Struct, frozen=True):
    pass


class MergeInsert(Struct, frozen=True):
    columns: tuple[Name, ...]
    values: tuple[Expression, ...] | None  # None for DEFAULT VALUES.
    overriding_system_value: bool = False
    overriding_user_value: bool = False


class MergeClause(Struct, frozen=True):
    """WHEN [NOT] MATCHED. Only a matched row is updated or deleted, and only another inserted."""

    matched: bool
    condition: Expression | None
    action: MergeUpdate | MergeDelete | MergeInsert | None  # None for DO NOTHING.


class Merge(Struct, frozen=True):
    target: TableReference
    source: FromItem
    on: Expression
    clauses: tuple[MergeClause, ...]  # The parser has checked that each can be reached.
    common_tables: tuple[CommonTable, ...] = ()


class CopyFrom(Struct, frozen=True):
    """Both option syntaxes give the newer one's names. A list of columns is one text."""

    table: Name
    columns: tuple[Name, ...] = ()
    options: tuple[tuple[str, str | None], ...] = ()
    file: str | None = None  # None for STDIN.
    where: Expression | None = None


class CopyTo(Struct, frozen=True):
    source: Name | Query | Insert | Update | Delete  # A change has RETURNING.
    columns: tuple[Name, ...] = ()
    options: tuple[tuple[str, str | None], ...] = ()  # As in CopyFrom.
    file: str | None = None  # None for STDOUT.
