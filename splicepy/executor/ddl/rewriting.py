"""Giving a table new storage: empty for TRUNCATE, or refilled when its key or rows change."""

from __future__ import annotations

from collections.abc import Callable

from msgspec.structs import replace

from splicepy.catalog.objects import Table
from splicepy.executor.ddl.context import SchemaChange
from splicepy.executor.write.writer import TableWriter
from splicepy.values.types import Row


def with_new_storage(change: SchemaChange, table: Table) -> Table:
    indexes = tuple(replace(index, storage_id=change.new_storage()) for index in table.indexes)
    return replace(table, storage_id=change.new_storage(), indexes=indexes)


def rewrite_table(
    change: SchemaChange, old: Table, new: Table, added: Callable[[], Row] = tuple
) -> Table:
    """Copy the rows into the new definition; `added` gives each the values of new columns."""
    new = with_new_storage(change, new)
    change.editor.save(new)
    # No value changes, so the foreign keys hold already.
    writer, run = TableWriter(change.catalog, replace(new, foreign_keys=())), change.run
    kept = [old.positions[column.id] for column in new.columns if column.id in old.positions]
    for rows in change.newest_rows(old):
        run.new_rows += [tuple([row[place] for place in kept]) + added() for row in rows]
        writer.flush(run)
    return new
