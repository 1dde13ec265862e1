"""Writing the batches of one statement's files, in file order.

Invariant: only a few chunks are under way at a time, so memory does not grow with the files;
and an error met while reading ahead waits until the rows before it have been written.
"""

from __future__ import annotations

import os
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import Future, wait
from contextlib import closing
from functools import partial

from msgspec import Struct
from msgspec.structs import replace

from splicepy.catalog.catalog import Catalog
from splicepy.catalog.objects import Table
from splicepy.cluster.pool import Pool, outcome, wait_for_any
from splicepy.errors import Error, IntegrityError
from splicepy.executor.run import Run
from splicepy.executor.write.changers import TableChanger
from splicepy.executor.write.writer import table_writer
from splicepy.importer.batches import Batch, BatchMaker, Recipe, make_batch
from splicepy.importer.cells import Clock
from splicepy.importer.header import Layout
from splicepy.importer.reading import Chunk, ChunkReader, Source
from splicepy.importer.workers import Workers
from splicepy.planner.user_routines import uses_routines
from splicepy.values.text import names_objects
from splicepy.values.types import Row

CHUNK_SIZE = 256 << 10
_CHUNKS_WORTH_WORKERS = 32  # Fewer are done before workers have started.
_MOST_DEFAULT_JOBS = 4  # One process writes, and cannot keep up with more.
_CHUNKS_AHEAD_PER_JOB = 4
_POLL_SECONDS = 0.05


class Job(Struct, frozen=True, kw_only=True):
    sources: Sequence[Source]
    encoding: str
    read_layout: Callable[[ChunkReader, Table], Layout]  # Leaves the reader at the first row.
    warn: Callable[[str], None]
    progress: Callable[[int, int], None] | None = None  # Takes bytes done, and bytes in all.
    # Gives the test that a row must pass to be loaded.
    condition: Callable[[Catalog, Table], Callable[[Row], object]] | None = None
    jobs: int | None = None
    chunk_size: int = CHUNK_SIZE


class _Task(Struct, frozen=True):
    maker: BatchMaker
    chunk: Chunk
    first_row_id: int
    bytes_done: int


class Load:
    def __init__(self, run: Run, catalog: Catalog, table: Table, job: Job) -> None:
        self._run, self._table, self._job = run, table, job
        self._writer = table_writer(catalog, table)
        self._tables = (table, *(catalog.table(key.parent_id) for key in table.foreign_keys))
        self._changer = None
        self._is_wanted = job.condition(catalog, table) if job.condition else None
        if self._is_wanted or uses_routines(catalog, table):
            self._changer, run.interleaved = TableChanger(self._writer, "insert"), True
        self._size = sum(source.size for source in job.sources)
        self._names_objects = any(names_objects(column.type) for column in table.columns)
        self._warned: set[tuple[str, str]] = set()

    def write_all(self) -> int:
        job, run = self._job, self._run
        jobs = job.jobs or min(os.cpu_count() or 1, _MOST_DEFAULT_JOBS)
        self._writer.open(run)
        try:
            if self._changer:
                self._changer.triggers.begin(run)
            with closing(self._tasks()) as tasks:
                is_large = self._size > _CHUNKS_WORTH_WORKERS * job.chunk_size
                is_large = is_large and not self._names_objects
                if is_large and job.jobs is None and (pool := run.host.workers()):
                    self._write_from_cluster(tasks, pool)
                elif is_large and jobs > 1:
                    self._write_from_children(tasks, jobs)
                else:
                    for task in tasks:
                        if isinstance(task, Error):
                            raise task
                        self._write(task, task.maker.make(task.chunk, task.first_row_id))
            if self._changer:
                self._changer.triggers.end(run)
            self._writer.close(run)
        except IntegrityError as error:
            if error.context and (names := _columns_of(error, self._table)):
                error.context += f", column{'s' * (len(names) > 1)} {', '.join(names)}"
            raise
        return run.row_count

    def _tasks(self) -> Generator[_Task | Error, None, None]:
        job, host, table, bytes_done = self._job, self._run.host, self._table, 0
        try:
            for source in job.sources:
                with closing(ChunkReader(source, job.encoding)) as reader:
                    layout = job.read_layout(reader, table)
                    date_order = (layout.options and layout.options.date_order) or host.date_order
                    readable = host.inquire("readable columns", table.id)
                    now = host.transaction_time()
                    clock = Clock(host.time_zone, date_order, now, host.interval_style, readable)
                    if self._names_objects:
                        clock = replace(clock, introspect=host.introspect)
                    maker = BatchMaker(Recipe(self._tables, layout, clock, bool(self._changer)))
                    for chunk in reader.chunks(layout.dialect, job.chunk_size):
                        row_id = 0
                        if table.primary_key_name is None and not self._changer:
                            row_id = self._writer.take_row_ids(self._run, chunk.most_rows)
                        yield _Task(maker, chunk, row_id, bytes_done + reader.bytes_read)
                bytes_done += source.size
        except Error as error:
            yield error

    def _write_from_children(self, tasks: Iterator[_Task | Error], jobs: int) -> None:
        def result(task: _Task, future: Future[Batch]) -> Batch:
            while wait([future], _POLL_SECONDS).not_done:
                self._run.host.control.check()
            return future.result()

        with closing(Workers(jobs)) as workers:
            self._write_in_parallel(tasks, jobs, workers.submit, result)

    def _write_from_cluster(self, tasks: Iterator[_Task | Error], pool: Pool) -> None:
        def result(task: _Task, future: Future[Batch]) -> Batch:
            wait_for_any(pool, [future], self._run.host.control.check)
            return outcome(future) or task.maker.make(task.chunk, task.first_row_id)

        self._write_in_parallel(tasks, pool.threads, partial(pool.submit, make_batch), result)

    def _write_in_parallel(
        self,
        tasks: Iterator[_Task | Error],
        jobs: int,
        submit: Callable[[Recipe, Chunk, int], Future[Batch]],
        result: Callable[[_Task, Future[Batch]], Batch],
    ) -> None:
        waiting: deque[tuple[_Task, Future[Batch]]] = deque()

        def write_until(left: int) -> None:
            while len(waiting) > left:
                task, future = waiting.popleft()
                self._write(task, result(task, future))

        try:
            for task in tasks:
                if isinstance(task, Error):
                    write_until(0)
                    raise task
                waiting.append((task, submit(task.maker.recipe, task.chunk, task.first_row_id)))
                write_until(jobs * _CHUNKS_AHEAD_PER_JOB)
            write_until(0)
        finally:
            for _, future in waiting:
                future.cancel()

    def _write(self, task: _Task, batch: Batch) -> None:
        run, label = self._run, task.maker.recipe.layout.label
        run.host.control.check()
        if self._changer:
            self._insert_each(self._changer, task.maker.rows(batch, run.host), batch, label)
        else:
            self._writer.insert_encoded(
                run,
                batch.encoded or task.maker.encode(batch, run.host),
                lambda place: f"{label}, line {batch.lines[place]}",
                parents_are_final=True,
            )
            run.row_count += len(batch.lines)
        if batch.error:
            raise batch.error
        for warning, line in batch.warnings.items():
            if (label, warning) not in self._warned:
                self._warned.add((label, warning))
                self._job.warn(f"{label}, line {line}: {warning}")
        if self._job.progress:
            self._job.progress(task.bytes_done, self._size)

    def _insert_each(
        self, changer: TableChanger, rows: Iterator[Row], batch: Batch, label: str
    ) -> None:
        for line in batch.lines:
            try:
                row = next(rows)
                if self._is_wanted is None or self._is_wanted(row):
                    self._run.row_count += changer.insert(self._run, row) is not None
            except Error as error:
                error.context = "\n".join(filter(None, (error.context, f"{label}, line {line}")))
                raise


def _columns_of(error: Error, table: Table) -> list[str]:
    """The columns that a broken constraint is about."""
    if error.column:
        return [error.column]
    covered: dict[str | None, Iterable[int]] = {
        table.primary_key_name: table.key,
        **{index.name: index.column_ids.difference(index.include) for index in table.indexes},
        **{check.name: [use[1] for use in check.condition.uses] for check in table.checks},
        **{key.name: key.columns for key in table.foreign_keys},
    }
    ids = set(covered.get(error.constraint, ()))
    return [column.name for column in table.columns if column.id in ids]
