"""Bulk loading as one statement of a session, and `splicepy import`'s way of it."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import closing

from msgspec import Struct
from msgspec.structs import replace

from splicepy.catalog.catalog import Catalog
from splicepy.catalog.objects import Table, kind_of
from splicepy.errors import SqlState
from splicepy.executor.analyze import statistics_of
from splicepy.executor.run import Run
from splicepy.importer.inference import infer_columns
from splicepy.importer.load import Job, Load
from splicepy.importer.workers import Workers
from splicepy.session.session import Session
from splicepy.sql.identifiers import parse_name, quote_identifier
from splicepy.sql.syntax.queries import Name

_ROWS_WORTH_A_SAMPLE = 50_000  # Fewer are soon read again, if a plan ever needs them.


class Imported(Struct, frozen=True):
    rows: int
    rejected: int
    created: str | None = None  # The statement that made the table.


def import_files(session: Session, table_name: str, job: Job) -> Imported:
    """Load files, all or none. The table is named as in SQL, and is made if it is missing."""
    host = session.host

    def load_files() -> Imported:
        name, created, adjusted = parse_name(table_name), None, job
        if host.refresh_catalog().find(name.schema, name.name, host.search_path) is None:
            workers = Workers(
                job.sources, job.chunk_size, job.jobs, host.workers, host.control.check
            )
            with closing(workers):
                adjusted, created = with_new_table(job, name, workers)
            session.execute(created)
        written, rejected = load(session, name, adjusted)
        # This gathers statistics unless the import was too small a part of the table to matter.
        session.in_statement(
            lambda run, catalog: host.statistics.of(_table(session, catalog, name), run.view)
        )
        return Imported(written, rejected, created)

    return session.perform(f"import into {table_name}", load_files)


def quoted_name(name: Name) -> str:
    return ".".join(quote_identifier(part) for part in (name.schema, name.name) if part)


def with_new_table(job: Job, name: Name, workers: Workers) -> tuple[Job, str]:
    """The job as it suits the table that its files need, and the statement that creates that."""
    inferred = infer_columns(job.sources, workers, job.chunk_size, job.tell)
    statement = inferred.statement(quoted_name(name), job.policy.key)
    return replace(job, sources=inferred.sources), statement


def load(session: Session, name: Name, job: Job, columns: Sequence[str] = ()) -> tuple[int, int]:
    """`columns` are those that the job fills, if not all may be."""

    def work(run: Run, catalog: Catalog) -> tuple[int, int]:
        table = table_to_load(session, catalog, name, columns, job.policy.upsert)
        counts = (loading := Load(run, catalog, table, job)).write_all()
        sample = loading.sample
        if sample is not None and sample.rows >= _ROWS_WORTH_A_SAMPLE and table.external is None:
            session.host.statistics.adopt(table, statistics_of(table, sample))
        return counts

    return session.in_statement(work)


def table_to_load(
    session: Session, catalog: Catalog, name: Name, columns: Sequence[str], upsert: bool
) -> Table:
    table = _table(session, catalog, name)
    for privilege in ("insert", "update", "select") if upsert else ("insert",):
        session.host.gate.check_load(table, columns, privilege)
    if not catalog.is_temporary(table):
        session.host.require_writable("COPY FROM")
    return table


def _table(session: Session, catalog: Catalog, name: Name) -> Table:
    relation = catalog.resolve(name.schema, name.name, session.host.search_path, name.position)
    if not isinstance(relation, Table) or kind_of(relation) not in ("table", "dataset"):
        message = f'cannot copy to {kind_of(relation)} "{name.name}"'
        raise SqlState.WRONG_OBJECT_TYPE.error(message)
    return relation
