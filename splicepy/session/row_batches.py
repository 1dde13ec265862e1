"""Running a plain INSERT for many rows of parameters as one bulk write."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from itertools import islice
from typing import TYPE_CHECKING

from splicepy.catalog.catalog import Catalog
from splicepy.executor.run import Run
from splicepy.executor.write.writer import INSERT_BATCH_ROWS, TableWriter
from splicepy.session.preparing import find_plan, make_arguments
from splicepy.session.statement_cache import Request
from splicepy.values.python import type_of

if TYPE_CHECKING:
    from splicepy.session.session import Session


def insert_all(session: Session, request: Request, rows: Iterable[Sequence[object]]) -> int:
    host, remaining, total = session.host, iter(rows), 0

    def insert_batch(run: Run, catalog: Catalog) -> int | None:
        types = list(map(type_of, batch[0]))
        prepared = find_plan(request, types, batch[0], host, catalog, run.view)
        writer = prepared.program.writer
        if not (prepared.only_writes and isinstance(writer, TableWriter)):
            return None  # Triggers and routines must see each row as a statement of its own.
        if prepared.changes_database:
            host.require_writable("INSERT")
        writer.open(run)
        refers_to_itself = any(
            key.parent_id == writer.table.id for key in writer.table.foreign_keys
        )
        for row in batch:
            if (given := list(map(type_of, row))) != types:
                types, prepared = given, find_plan(request, given, row, host, catalog, run.view)
            prepared.program.rows(run, make_arguments(prepared, request, row))
            if refers_to_itself:  # A row may not refer to one that only comes later.
                writer.complete(run)
        writer.close(run)
        return run.row_count

    while batch := list(islice(remaining, INSERT_BATCH_ROWS)):
        count = session.in_statement(insert_batch)
        if count is None:
            count = sum(session.run_request(request, row).row_count for row in batch)
        total += count
    return total
