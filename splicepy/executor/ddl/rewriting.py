"""Giving a table new storage: empty for TRUNCATE, or refilled when its key or rows change."""

from __future__ import annotations

from collections.abc import Mapping

from msgspec.structs import replace

from splicepy.catalog.catalog import Catalog
from splicepy.catalog.objects import Column, Table
from splicepy.errors import DatabaseError, SqlState
from splicepy.executor.codegen.scalars import compile_row_function
from splicepy.executor.ddl.context import SchemaChange
from splicepy.executor.ddl.indexes import index_filler
from splicepy.executor.write.row_format import row_variables
from splicepy.executor.write.writer import TableWriter
from splicepy.planner.expressions import Expr, Var


def with_new_storage(change: SchemaChange, table: Table) -> Table:
    indexes = tuple(
        replace(index, storage_id=change.storage_like(index)) for index in table.indexes
    )
    columns = tuple(replace(column, missing=None) for column in table.columns)
    return replace(table, storage_id=change.new_storage(), indexes=indexes, columns=columns)


def rewrite_table(
    change: SchemaChange,
    old: Table,
    new: Table,
    row: Mapping[int, Var] | None = None,
    values: Mapping[int, Expr] | None = None,
) -> Table:
    """Copy the rows into the new definition, with `values`, over the old `row`, for some columns.

    This checks NOT NULL and uniqueness. Checks and foreign keys are the caller's to validate.
    """
    new, row, run = with_new_storage(change, new), row or row_variables(old), change.run
    sources = {**row, **(values or {})}
    convert = compile_row_function([*row.values()], [sources[c.id] for c in new.columns])
    plain = tuple(replace(column, generated=None, not_null=False) for column in new.columns)
    bare = replace(new, columns=plain, indexes=(), checks=(), foreign_keys=())
    writer = TableWriter(Catalog(()), bare)
    fillers = [index_filler(change, new, index) for index in new.stored_indexes]
    required = [(place, column) for place, column in enumerate(new.columns) if column.not_null]
    for batch in change.newest_rows(old):
        rows = [convert(change.host, each) for each in batch]
        for place, column in required:
            if any(each[place] is None for each in rows):
                raise _has_nulls(new, column)
        if writer.has_row_ids:
            first = writer.take_row_ids(run, len(rows))
            rows = [(*each, row_id) for row_id, each in enumerate(rows, first)]
        writer.insert_encoded(run, writer.format.encode(change.host, rows))
        for fill in fillers:
            fill(rows)
    change.editor.save(new)
    return new


def refuse_nulls(change: SchemaChange, table: Table, column: Column) -> None:
    position = table.positions[column.id]
    if any(row[position] is None for rows in change.newest_rows(table) for row in rows):
        raise _has_nulls(table, column)


def _has_nulls(table: Table, column: Column) -> DatabaseError:
    message = f'column "{column.name}" of relation "{table.name}" contains null values'
    return SqlState.NOT_NULL_VIOLATION.error(message, table=table.name, column=column.name)
