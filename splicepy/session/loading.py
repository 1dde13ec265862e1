"""Bulk loading as one statement of a session, and `splicepy import`'s way of it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from splicepy.catalog.catalog import Catalog
from splicepy.catalog.objects import Table, kind_of
from splicepy.errors import SqlState
from splicepy.executor.run import Run
from splicepy.importer.header import read_header
from splicepy.importer.load import CHUNK_SIZE, Job, Load
from splicepy.importer.options import ImportOptions
from splicepy.importer.reading import file_source
from splicepy.session.session import Session
from splicepy.sql.identifiers import parse_name
from splicepy.sql.syntax.queries import Name

_PLAIN_CSV = ImportOptions()


def import_files(
    session: Session,
    table_name: str,
    paths: Sequence[Path],
    *,
    options: ImportOptions = _PLAIN_CSV,
    jobs: int | None = None,
    chunk_size: int = CHUNK_SIZE,
    progress: Callable[[int, int], None] | None = None,
) -> int:
    """Load CSV files with headers, all or none, and return the number of rows.

    The table is named as in SQL. `progress` is given the bytes done and the bytes in all.
    """
    host = session.host

    def load_files() -> int:
        name = parse_name(table_name)
        with ExitStack() as stack:
            job = Job(
                sources=[
                    stack.enter_context(file_source(path, host.spill_directory)) for path in paths
                ],
                encoding=options.encoding,
                read_layout=partial(read_header, options=options),
                warn=partial(host.notice, level="warning"),
                progress=progress,
                jobs=jobs,
                chunk_size=chunk_size,
            )
            count = load(session, name, job)
        # This gathers statistics unless the import was too small a part of the table to matter.
        session.in_statement(
            lambda run, catalog: host.statistics.of(_table(session, catalog, name), run.view)
        )
        return count

    return session.perform(f"import into {table_name}", load_files)


def load(session: Session, name: Name, job: Job, columns: Sequence[str] = ()) -> int:
    """`columns` are those that the job fills, if not all may be."""

    def work(run: Run, catalog: Catalog) -> int:
        return Load(run, catalog, table_to_load(session, catalog, name, columns), job).write_all()

    return session.in_statement(work)


def table_to_load(session: Session, catalog: Catalog, name: Name, columns: Sequence[str]) -> Table:
    table = _table(session, catalog, name)
    session.host.gate.check_load(table, columns)
    if not catalog.is_temporary(table):
        session.host.require_writable("COPY FROM")
    return table


def _table(session: Session, catalog: Catalog, name: Name) -> Table:
    relation = catalog.resolve(name.schema, name.name, session.host.search_path, name.position)
    if not isinstance(relation, Table) or kind_of(relation) != "table":
        message = f'cannot copy to {kind_of(relation)} "{name.name}"'
        raise SqlState.WRONG_OBJECT_TYPE.error(message)
    return relation
