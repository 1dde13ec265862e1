"""Bulk loading as one statement of a session: `splicepy import`, and COPY FROM STDIN."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from splicepy.catalog.catalog import Catalog
from splicepy.catalog.objects import Table, kind_of
from splicepy.errors import SqlState
from splicepy.executor.run import Run
from splicepy.importer.header import Layout, copy_layout, read_header
from splicepy.importer.load import CHUNK_SIZE, Job, Load
from splicepy.importer.options import ImportOptions, read_copy_options
from splicepy.importer.reading import ChunkReader, file_source, lines_source
from splicepy.planner.binder.changes import target_columns
from splicepy.session.results import Result
from splicepy.session.session import Session
from splicepy.sql.identifiers import parse_name
from splicepy.sql.syntax.changes import CopyFrom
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

    def load() -> int:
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
            count = _load(session, name, job)
        # This gathers statistics unless the import was too small a part of the table to matter.
        session.in_statement(
            lambda run, catalog: host.statistics.of(_table(session, catalog, name), run.view)
        )
        return count

    return session.perform(f"import into {table_name}", load)


def copy_from(
    session: Session, node: CopyFrom, lines: Iterable[str], *, chunk_size: int = CHUNK_SIZE
) -> Result:
    """Run COPY FROM STDIN on lines that have their endings, and lack the end marker."""
    host, label = session.host, f"COPY {node.table.name}"

    def load() -> Result:
        session.check_not_failed()
        options = read_copy_options(node.options)

        def read_layout(reader: ChunkReader, table: Table) -> Layout:
            positions = table.positions
            targets = tuple(positions[column.id] for column in target_columns(table, node.columns))
            return copy_layout(reader, options, targets)

        with lines_source(label, lines, host.spill_directory) as source:
            job = Job(
                sources=[source],
                encoding="utf-8",
                read_layout=read_layout,
                warn=host.notice,
                chunk_size=chunk_size,
            )
            return Result("COPY", _load(session, node.table, job))

    return session.perform(f"{label} FROM STDIN", load)


def _load(session: Session, name: Name, job: Job) -> int:
    def work(run: Run, catalog: Catalog) -> int:
        table = _table(session, catalog, name)
        session.host.require_writable("COPY FROM")
        return Load(run, catalog, table, job).write_all()

    return session.in_statement(work)


def _table(session: Session, catalog: Catalog, name: Name) -> Table:
    relation = catalog.resolve(name.schema, name.name, session.host.search_path, name.position)
    if not isinstance(relation, Table):
        message = f'cannot copy to {kind_of(relation)} "{name.name}"'
        raise SqlState.WRONG_OBJECT_TYPE.error(message)
    return relation
