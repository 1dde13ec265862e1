"""One statement's files into one table, in file order."""

from __future__ import annotations

from collections.abc import Callable, Generator, Sequence
from contextlib import AbstractContextManager, closing
from typing import TypeAlias

from msgspec import Struct
from msgspec.structs import replace

from splicepy.catalog.catalog import Catalog
from splicepy.catalog.objects import Table
from splicepy.errors import Error, IntegrityError, SqlState
from splicepy.executor.run import Run
from splicepy.executor.runtime.sampling import Sample
from splicepy.executor.write.writer import table_writer
from splicepy.importer.batches import Batch, BatchMaker, Recipe, make_batch
from splicepy.importer.cells import Clock
from splicepy.importer.formats import Contents
from splicepy.importer.inserting import Inserter, Piece
from splicepy.importer.layout import Layout
from splicepy.importer.merging import Merger
from splicepy.importer.options import Policy
from splicepy.importer.reading import CHUNK_SIZE, Chunk, Source
from splicepy.importer.rejects import Rejects, blamed_columns
from splicepy.importer.survey import open_settled
from splicepy.importer.workers import Workers
from splicepy.planner.binder.write_targets import refuse_if_external
from splicepy.planner.user_routines import uses_routines
from splicepy.values.text import names_objects
from splicepy.values.types import Row

Opener: TypeAlias = Callable[[Source, Table], AbstractContextManager[tuple[Layout, Contents]]]


class Job(Struct, frozen=True, kw_only=True):
    sources: Sequence[Source]
    tell: Callable[[str, str], None]  # Takes a message and its level.
    open: Opener = open_settled
    policy: Policy = Policy()
    progress: Callable[[int, int], None] | None = None  # Takes bytes done, and bytes in all.
    # Gives the test that a row must pass to be loaded.
    condition: Callable[[Catalog, Table], Callable[[Row], object]] | None = None
    jobs: int | None = None
    chunk_size: int = CHUNK_SIZE

    def warn(self, message: str) -> None:
        self.tell(message, "warning")


class Task(Struct, frozen=True):
    maker: BatchMaker
    chunk: Chunk
    first_row_id: int
    bytes_done: int

    def make(self) -> Batch:
        return self.maker.make(self.chunk, self.first_row_id)


def make_pieces(
    job: Job,
    table: Table,
    workers: Workers,
    recipe_for: Callable[[Layout], Recipe],
    take_row_ids: Callable[[int], int] = lambda count: 0,
) -> Generator[Piece, None, None]:
    """Once a piece has been taken, its warnings and the progress are told."""

    def tasks() -> Generator[tuple[Task, tuple[object, ...]], None, None]:
        bytes_done = 0
        for source in job.sources:
            with job.open(source, table) as (layout, contents):
                for note in layout.notes:
                    job.tell(f"{layout.label}: {note}", "notice")
                maker = BatchMaker(recipe_for(layout))
                for chunk in contents.chunks(job.chunk_size):
                    row_id = take_row_ids(chunk.most_rows)
                    task = Task(maker, chunk, row_id, bytes_done + contents.bytes_read)
                    yield task, (maker.recipe, chunk, row_id)
            bytes_done += source.size

    warned: set[tuple[str, str]] = set()
    size = sum(source.size for source in job.sources)
    with closing(tasks()) as coming, closing(workers.map(make_batch, coming, Task.make)) as made:
        for task, batch in made:
            yield Piece(task.maker, task.chunk, batch)
            label = task.maker.recipe.layout.label
            for warning, line in batch.warnings.items():
                if (label, warning) not in warned:
                    warned.add((label, warning))
                    job.warn(f"{label}, line {line}: {warning}")
            if job.progress:
                job.progress(task.bytes_done, size)


class Load:
    def __init__(self, run: Run, catalog: Catalog, table: Table, job: Job) -> None:
        self._run, self._table, self._job = run, table, job
        if job.policy.upsert:
            refuse_if_external(table, "update")
        self._writer = table_writer(catalog, table)
        self._tables = (table, *(catalog.table(key.parent_id) for key in table.foreign_keys))
        self._is_wanted = job.condition(catalog, table) if job.condition else None
        run.interleaved = bool(self._is_wanted or uses_routines(catalog, table))
        self._row_by_row = run.interleaved or job.policy.upsert
        self.sample: Sample | None = None  # Of all the table's rows, if they are this load's.
        self._names_objects = any(names_objects(column.type) for column in table.columns)

    def write_all(self) -> tuple[int, int]:
        """The numbers of rows written and rejected."""
        job, run, host = self._job, self._run, self._run.host
        self._writer.open(run)
        jobs = 1 if self._names_objects else job.jobs
        rejects = Rejects(job.policy, job.sources, job.warn)
        workers = Workers(job.sources, job.chunk_size, jobs, host.workers, host.control.check)
        try:
            with closing(rejects), closing(workers):
                self._write(rejects, workers)
                self._writer.close(run)
                rejects.finish()
        except IntegrityError as error:
            if error.context and (names := blamed_columns(error, self._table)):
                error.context += f", column{'s' * (len(names) > 1)} {', '.join(names)}"
            raise
        return run.row_count, rejects.count

    def _write(self, rejects: Rejects, workers: Workers) -> None:
        run, job, writer = self._run, self._job, self._writer
        inserter = Inserter(run, writer, rejects)
        sink: Inserter | Merger = inserter
        if self._row_by_row:
            sink = Merger(run, writer, rejects, job.policy, self._is_wanted)
        elif not any(run.view.untracked().scan(self._table.storage_id, b"", b"")):
            self.sample = inserter.sample
        pieces = make_pieces(job, self._table, workers, self._recipe, self._take_row_ids)
        with closing(pieces):
            while True:
                try:
                    piece = next(pieces, None)
                except Error as error:
                    if error.sqlstate != SqlState.QUERY_CANCELED:
                        sink.flush()  # A row that waits may have an earlier error.
                    raise
                if piece is None:
                    break
                run.host.control.check()
                sink.add(piece)
        sink.finish()

    def _take_row_ids(self, count: int) -> int:
        is_needed = self._writer.has_row_ids and not self._row_by_row
        return self._writer.take_row_ids(self._run, count) if is_needed else 0

    def _recipe(self, layout: Layout) -> Recipe:
        host = self._run.host
        date_order = layout.date_order or host.date_order
        readable = host.inquire("readable columns", self._table.id)
        now = host.transaction_time()
        clock = Clock(host.time_zone, date_order, now, host.interval_style, readable)
        if self._names_objects:
            clock = replace(clock, introspect=host.introspect)
        return Recipe(self._tables, layout, clock, self._row_by_row, self._job.policy.max_bad)
