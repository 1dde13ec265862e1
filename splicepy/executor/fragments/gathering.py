"""The Gather operator: the rows of a plan's fragments, wherever they ran.

Invariant: a row is given once. A page counts only when it has arrived whole, and whatever the
workers do not deliver, the caller computes from the same snapshot, with the same program.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Generator, Iterable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import closing
from functools import partial
from itertools import chain

from msgspec.structs import replace

from splicepy.cluster.pool import Pool
from splicepy.errors import Error, OperationalError
from splicepy.executor.codegen.pipelines import Consume, Needed, Pipelines
from splicepy.executor.codegen.source import pack, pack_columns
from splicepy.executor.codegen.sources import range_arguments
from splicepy.executor.fragments import dispatch, pages
from splicepy.executor.fragments.pages import Page, Statement, Work
from splicepy.executor.fragments.stages import (
    Feed,
    Fragment,
    Piece,
    compile_fragment,
    partition_of,
    pieces,
    reader_of,
)
from splicepy.executor.run import Run
from splicepy.executor.runtime.spool import chunks, materialize
from splicepy.planner.cached import cached
from splicepy.planner.explain import Actuals, Traffic
from splicepy.planner.expressions import all_of, free_in, in_order
from splicepy.planner.fragments.nodes import Broadcast, Gather, Received, RegionScan, Repartition
from splicepy.planner.fragments.shipping import dump
from splicepy.planner.physical.operators import TableAccess
from splicepy.planner.plans import Plan
from splicepy.txn import Isolation
from splicepy.values.types import Row, Value

_LARGEST_BROADCAST_BYTES = 8 << 20
_WAITING_PART = 8  # Of work_mem, for pages that have arrived before their turn.
_CALLER = "in the caller"


def gather(out: Pipelines, plan: Gather, needed: Needed, consume: Consume) -> None:
    inputs: list[str] = []
    stage = _Stage(out, plan, needed, inputs)
    rows = out.call(_gathered, out.source.bind(stage), "run", "arguments", pack(inputs))
    out.scalars.never_null -= plan.output_set  # An outer join there may pad a broadcast column.
    out.loop(pack_columns(stage.fragment.columns), rows, consume)


class _Stage:
    """A fragment, detached from what the caller computes for it. That code is added to `inputs`."""

    def __init__(
        self, out: Pipelines, top: Gather | Repartition, needed: Needed, inputs: list[str]
    ) -> None:
        self.scan: tuple[int, RegionScan] | None = None  # With the input that has its key ranges.
        self.broadcasts: list[int] = []
        self.sides: dict[int, _Stage] = {}  # Their slots are negative, as they are not inputs.
        self.partitions = top.partitions if isinstance(top, Repartition) else 0
        self.report = None if out.actuals is None else out.actuals.setdefault(top, Actuals())
        self.actuals: dict[Plan, Actuals] = {}
        keys = top.keys if isinstance(top, Repartition) else ()
        plan = self._detach(out, top.source, needed | free_in(keys), inputs)
        self.fragment = Fragment(plan, in_order(needed & top.output_set), keys)
        self.program = compile_fragment(self.fragment, self.actuals if self.report else None)
        self.accesses: list[TableAccess] = [
            *(node for node in plan.walk() if type(node) is TableAccess),
            *([self.scan[1]] if self.scan else []),
            *(access for side in self.sides.values() for access in side.accesses),
        ]

    @cached
    def shipped(self) -> bytes:
        return dump(self.fragment)

    def _detach(self, out: Pipelines, plan: Plan, needed: Needed, inputs: list[str]) -> Plan:
        node: Plan
        if isinstance(plan, RegionScan):
            self.scan = len(inputs), plan
            inputs.append(out.source.helper((), partial(_write_ranges, out, plan)))
            node = replace(plan, equal=(), lower=None, upper=None, guards=(), conditions=())
        elif isinstance(plan, Broadcast):
            node = Received(in_order(needed & plan.output_set), len(inputs))
            self.broadcasts.append(node.slot)
            inputs.append(out.stream_values(plan.source, node.columns))
        elif isinstance(plan, Repartition):
            side = _Stage(out, plan, needed, inputs)
            node = Received(side.fragment.columns, -1 - len(self.sides))
            self.sides[node.slot] = side
        else:
            below = needed.union(free_in(plan.expressions), *(each.free for each in plan.inputs))
            node = plan.map_inputs(lambda child: self._detach(out, child, below, inputs))
        if out.actuals is not None:
            self.actuals[node] = out.actuals.setdefault(plan, Actuals())
        return node

    def note(self, name: str, place: str, scanned_bytes: int, sent_bytes: int) -> None:
        if self.report is not None:
            traffic = self.report.fragments.setdefault((name, place), Traffic())
            traffic.scanned_bytes += scanned_bytes
            traffic.sent_bytes += sent_bytes

    def note_page(self, task: Piece | int, page: Page) -> None:
        name = f"Region {task.number}" if isinstance(task, Piece) else f"Partition {task + 1}"
        self.note(name, f"on {page.place}", page.scanned_bytes, page.size_bytes)
        for node, there in zip(self.fragment.plan.walk(), page.actuals, strict=False):
            here = self.actuals[node]
            here.loops += there.loops
            here.rows += there.rows
            here.seconds += there.seconds


def _write_ranges(out: Pipelines, scan: RegionScan) -> None:
    with out.source.block(f"if {out.scalars.test(all_of(scan.guards))}"):
        ranges = out.call(reader_of(scan).key_ranges, *range_arguments(out, scan))
        out.source.line(f"yield from {ranges}")


class _Input:
    """Rows that are computed once. An error is raised only to a reader that gets as far."""

    def __init__(self, run: Run, rows: Iterable[Row]) -> None:
        self.error: Error | None = None
        self.rows = materialize(run.host, self._until_error(rows))

    def _until_error(self, rows: Iterable[Row]) -> Iterator[Row]:
        try:
            yield from rows
        except OperationalError:
            raise
        except Error as error:
            self.error = error

    def __iter__(self) -> Iterator[Row]:
        yield from self.rows
        if self.error is not None:
            raise self.error


def _gathered(
    stage: _Stage, run: Run, arguments: Sequence[Value], inputs: Sequence[Iterable[Row]]
) -> Iterator[Row]:
    execution = _Execution(run, arguments, [_Input(run, rows) for rows in inputs])
    return chain.from_iterable(execution.runs(stage))


class _Execution:
    """One run of a Gather."""

    def __init__(self, run: Run, arguments: Sequence[Value], inputs: list[_Input]) -> None:
        self._run, self._arguments, self._inputs = run, arguments, inputs

    def runs(self, stage: _Stage) -> Iterator[Iterable[Row]]:
        """The stage's rows, as consecutive runs of them."""
        tasks = self._remote(stage)
        if tasks is None:
            yield self._here(stage)
            return
        left_over: set[int] = set()
        with closing(tasks.results(tasks.pool.submit)) as results:
            for task, page in results:
                if page is not None:
                    stage.note_page(task, page)
                    yield pages.unpack_rows(page.chunks[0])
                    if page.error is not None:
                        raise page.error
                elif isinstance(task, Piece):
                    yield self._scan_here(stage, task)
                else:
                    left_over.add(task)
        if left_over:
            yield self._join_here(stage, left_over)

    def _remote(self, stage: _Stage) -> _Tasks | None:
        run, host = self._run, self._run.host
        transaction = getattr(run, "transaction", None)
        reads_parts = any(each.equal or each.lower or each.upper for each in stage.accesses)
        if reads_parts and transaction and transaction.isolation is Isolation.SERIALIZABLE:
            return None  # Workers' reads count as reads of whole tables, and fail more commits.
        if any(each.error for each in self._inputs) or (pool := host.workers()) is None:
            return None
        tables = {access.table.storage_id for access in stage.accesses}
        token = run.view.portable(sorted(tables.union(a.storage_id for a in stage.accesses)))
        if token is None:
            return None
        statement = Statement(
            token,
            self._arguments,
            host.time_zone,
            host.date_order,
            host.interval_style,
            host.transaction_time(),
            host.statement_time(),
            host.work_mem_bytes,
            is_measured=stage.report is not None,
        )
        return self._tasks(stage, pool, statement)

    def _tasks(self, stage: _Stage, pool: Pool, statement: Statement) -> _Tasks | None:
        """Have the workers deal out the sides of the stage's join, if it has one."""
        broadcasts: dict[int, list[bytes]] = {
            slot: [] for slot in (*stage.broadcasts, *stage.sides)
        }
        size_bytes = 0
        for slot in stage.broadcasts:
            for chunk in chunks(self._inputs[slot].rows):
                broadcasts[slot].append(pages.pack_rows(chunk))
                if (
                    size_bytes := size_bytes + len(broadcasts[slot][-1])
                ) > _LARGEST_BROADCAST_BYTES:
                    return None
        work = Work(statement, stage.shipped, broadcasts, stage.partitions)
        tasks = _Tasks(self._run, pool, pool.keep(pages.share, work) if size_bytes else work)
        if stage.scan is not None:
            tasks.units = list(self._pieces(stage))
        for slot, side in stage.sides.items():
            dealing = self._tasks(side, pool, statement)
            if dealing is None or (kept := dealing.keep_all(side)) is None:
                return None
            tasks.dealt += [(slot, page) for page in kept]
            tasks.units = list(range(side.partitions))
        return tasks

    def _pieces(self, stage: _Stage) -> list[Piece]:
        assert stage.scan is not None
        slot, scan = stage.scan
        regions = self._run.host.manager.regions(scan.storage_id)
        return pieces(regions, list(self._inputs[slot]), scan.reverse)

    def _here(self, stage: _Stage) -> Iterator[Row]:
        if stage.scan is None:
            yield from self._join_here(stage, None)
        else:
            for piece in self._pieces(stage):
                yield from self._scan_here(stage, piece)

    def _scan_here(self, stage: _Stage, piece: Piece) -> Iterator[Row]:
        feed = Feed({slot: self._inputs[slot] for slot in stage.broadcasts}, piece.ranges)
        try:
            yield from stage.program(self._run, self._arguments, feed)
        finally:
            stage.note(f"Region {piece.number}", _CALLER, feed.scanned_bytes, 0)

    def _join_here(self, stage: _Stage, partitions: Collection[int] | None) -> Iterator[Row]:
        """Join some partitions, or all, in one pass over each side."""

        def rows_of(side: _Stage) -> Iterator[Row]:
            for key, row in self._here(side):
                if partitions is None or partition_of(key, side.partitions) in partitions:
                    yield row

        received: dict[int, Iterable[Row]] = {slot: self._inputs[slot] for slot in stage.broadcasts}
        received.update((slot, rows_of(side)) for slot, side in stage.sides.items())
        name = "All partitions" if partitions is None else f"{len(partitions)} partitions"
        stage.note(name, _CALLER, 0, 0)
        return stage.program(self._run, self._arguments, Feed(received))


class _Tasks:
    """A stage's work for the workers: a task for each piece of its scan, or each partition."""

    def __init__(self, run: Run, pool: Pool, work: object) -> None:
        self._host, self.pool, self._work = run.host, pool, work
        self.units: list[Piece | int] = []
        self.dealt: list[tuple[int, object]] = []  # The kept pages of the sides, with their slots.

    def results(
        self, submit: Callable[..., Future[Page]]
    ) -> Generator[tuple[Piece | int, Page | None], None, None]:
        def start(task: Piece | int) -> Future[Page]:
            if isinstance(task, Piece):
                return submit(pages.scan_page, self._work, task, near=task.server)
            buckets = [self.pool.keep(pages.bucket, page, slot, task) for slot, page in self.dealt]
            return submit(pages.join_page, self._work, *buckets)

        def rest_of(task: Piece | int, page: Page) -> Piece | None:
            return (
                replace(task, ranges=page.rest) if isinstance(task, Piece) and page.rest else None
            )

        check, room_bytes = self._host.control.check, self._host.work_mem_bytes // _WAITING_PART
        return dispatch.in_order(self.pool, self.units, start, rest_of, check, room_bytes)

    def keep_all(self, stage: _Stage) -> list[object] | None:
        """Run every task and leave the pages with the workers. None if any of them failed."""
        kept: list[object] = []

        def submit(
            function: Callable[..., Page], *given: object, near: str | None = None
        ) -> Future[Page]:
            kept.append(self.pool.keep(function, *given, near=near))
            return self.pool.submit(pages.summary, kept[-1])

        with closing(self.results(submit)) as results:
            for task, page in results:
                if page is None:
                    return None
                stage.note_page(task, page)
        return kept
