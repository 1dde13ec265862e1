"""The errors of broken constraints, worded as PostgreSQL words them."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from splicepy.catalog.objects import Check, Column, ForeignKey, Index, Table, View
from splicepy.errors import DatabaseError, SqlState
from splicepy.values.routines import Environment
from splicepy.values.text import formatter
from splicepy.values.types import Row, SqlType

_LONGEST_SHOWN = 200


def _values(environment: Environment, types: Iterable[SqlType], values: Row) -> str:
    texts = (
        "null" if value is None else formatter(kind.base)(value, environment)
        for kind, value in zip(types, values, strict=False)
    )
    return ", ".join(t if len(t) <= _LONGEST_SHOWN else t[:_LONGEST_SHOWN] + "..." for t in texts)


def _failing_row(environment: Environment, table: Table | View, row: Row) -> str | None:
    """Like every detail here, it shows only columns that the user may read."""
    readable = environment.inquire("readable columns", table.id)
    if readable is None:
        shown = _values(environment, (column.type for column in table.columns), row)
        return f"Failing row contains ({shown})."
    pairs = [pair for pair in zip(table.columns, row, strict=False) if pair[0].id in readable]
    names = ", ".join(column.name for column, _ in pairs)
    shown = _values(environment, (c.type for c, _ in pairs), tuple(value for _, value in pairs))
    return f"Failing row contains ({names}) = ({shown})." if pairs else None


def _may_read(environment: Environment, table: Table, sources: Iterable[object]) -> bool:
    readable = environment.inquire("readable columns", table.id)
    return readable is None or all(isinstance(s, int) and s in readable for s in sources)


def _key(environment: Environment, table: Table, column_ids: Sequence[int], values: Row) -> str:
    if not _may_read(environment, table, column_ids):
        return "Key"
    columns = [table.column(column_id) for column_id in column_ids]
    shown = _values(environment, (column.type for column in columns), values)
    return f"Key ({', '.join(column.name for column in columns)})=({shown})"


def not_null(environment: Environment, table: Table, column: Column, row: Row) -> DatabaseError:
    return SqlState.NOT_NULL_VIOLATION.error(
        f'null value in column "{column.name}" of relation "{table.name}"'
        " violates not-null constraint",
        detail=_failing_row(environment, table, row),
        table=table.name,
        column=column.name,
    )


def check(environment: Environment, table: Table, broken: Check, row: Row) -> DatabaseError:
    return SqlState.CHECK_VIOLATION.error(
        f'new row for relation "{table.name}" violates check constraint "{broken.name}"',
        detail=_failing_row(environment, table, row),
        table=table.name,
        constraint=broken.name,
    )


def check_option(
    environment: Environment, view_name: str, relation: Table | View, row: Row
) -> DatabaseError:
    return SqlState.WITH_CHECK_OPTION_VIOLATION.error(
        f'new row violates check option for view "{view_name}"',
        detail=_failing_row(environment, relation, row),
    )


def duplicate(
    environment: Environment, table: Table, index: Index | None, key: Row
) -> DatabaseError:
    if index is None:
        name, shown = table.primary_key_name, _key(environment, table, table.key, key)
    elif not _may_read(environment, table, (each.source for each in index.keys)):
        name, shown = index.name, "Key"
    else:
        labels = (
            table.column(k.source).name if isinstance(k.source, int) else k.source.text
            for k in index.keys
        )
        values = _values(environment, (k.type for k in index.keys), key)
        name, shown = index.name, f"Key ({', '.join(labels)})=({values})"
    return SqlState.UNIQUE_VIOLATION.error(
        f'duplicate key value violates unique constraint "{name}"',
        detail=f"{shown} already exists.",
        table=table.name,
        constraint=name,
    )


def missing_parent(
    environment: Environment, child: Table, key: ForeignKey, parent: Table, values: Row
) -> DatabaseError:
    shown = _key(environment, child, key.columns, values)
    detail = f'{shown} is not present in table "{parent.name}".'
    if any(value is None for value in values):
        detail = "MATCH FULL does not allow mixing of null and nonnull key values."
    return SqlState.FOREIGN_KEY_VIOLATION.error(
        f'insert or update on table "{child.name}" violates foreign key constraint "{key.name}"',
        detail=detail,
        table=child.name,
        constraint=key.name,
    )


def still_referenced(
    environment: Environment, child: Table, key: ForeignKey, parent: Table, values: Row
) -> DatabaseError:
    shown = _key(environment, parent, key.parent_columns, values)
    return SqlState.FOREIGN_KEY_VIOLATION.error(
        f'update or delete on table "{parent.name}" violates foreign key constraint'
        f' "{key.name}" on table "{child.name}"',
        detail=f'{shown} is still referenced from table "{child.name}".',
        table=child.name,
        constraint=key.name,
    )
