"""What a worker does: run a fragment over some of its input, and give one page of rows.

Invariant: a page is a whole run of the fragment over the input that it covers, and is of bounded
size. No state is kept between pages, so any worker, or the caller, can go on from where one ends.
"""

from __future__ import annotations

import pickle
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import tzinfo
from itertools import chain, islice
from pathlib import Path
from typing import TYPE_CHECKING, cast

from msgspec import Struct
from msgspec.structs import replace

from splicepy.errors import Error, OperationalError
from splicepy.executor.fragments.stages import Feed, Fragment, Piece, compile_fragment, partition_of
from splicepy.executor.run import Host, Run
from splicepy.executor.runtime.reading import KeyRange
from splicepy.planner.explain import Actuals
from splicepy.planner.plans import Plan
from splicepy.txn import Control, TransactionManager
from splicepy.values.types import Row, Value

if TYPE_CHECKING:
    from splicepy.executor.columnar.service import Service

_CHUNK_ROWS = 256
# As parts of work_mem: what a page may scan, what it aims to hold, and what it never exceeds.
_SCANNED_PART, _USUAL_PART, _LARGEST_PART = 16, 64, 4


class Site(Struct, frozen=True):
    """Where a task runs."""

    name: str
    manager: TransactionManager
    control: Control
    spill_directory: Path
    columnar: Callable[[], Service]


class Statement(Struct, frozen=True):
    """All of the session that travels with a fragment."""

    token: bytes
    arguments: Sequence[Value]
    time_zone: tzinfo
    date_order: str
    interval_style: str
    transaction_time: int
    statement_time: int
    work_mem_bytes: int
    is_measured: bool


class Work(Struct, frozen=True):
    """What all the tasks of one fragment have in common."""

    statement: Statement
    fragment: bytes
    broadcasts: dict[int, list[bytes]]
    partitions: int  # How many ways the rows are dealt out; zero if they go to the caller.


class Page(Struct):
    place: str
    chunks: list[list[bytes]]  # Pickled lists of rows, for each partition.
    size_bytes: int = 0
    scanned_bytes: int = 0
    rest: Sequence[KeyRange] = ()
    error: Error | None = None  # It follows the rows, so a LIMIT may never reach it.
    actuals: Sequence[Actuals] = ()  # In the order of the plan's `walk`.

    def __sizeof__(self) -> int:
        """Dask asks this, to choose what to move and what to spill."""
        return sum(len(chunk) for chunks in self.chunks for chunk in chunks)


class PageTooLarge(Exception):
    """A join multiplied the rows. The caller, which need not hold them, does the work instead."""


class _WorkerHost:
    def __init__(self, site: Site, statement: Statement) -> None:
        self.control, self.spill_directory = site.control, site.spill_directory
        self.time_zone, self.date_order = statement.time_zone, statement.date_order
        self.interval_style = statement.interval_style
        self.work_mem_bytes = statement.work_mem_bytes
        self.transaction_time = lambda: statement.transaction_time
        self.statement_time = lambda: statement.statement_time


def pack_rows(rows: list[Row]) -> bytes:
    return pickle.dumps(rows, pickle.HIGHEST_PROTOCOL)


def unpack_rows(chunks: Iterable[bytes]) -> Iterator[Row]:
    return chain.from_iterable(map(pickle.loads, chunks))


def share(site: Site, work: Work) -> Work:
    """Makes it a result, which reaches each worker once rather than with every task."""
    return work


def scan_page(site: Site, work: Work, piece: Piece) -> Page:
    room_bytes = work.statement.work_mem_bytes // _SCANNED_PART
    return _run(site, work, Feed(_unpacked(work.broadcasts), piece.ranges, room_bytes))


def join_page(site: Site, work: Work, *buckets: tuple[int, list[bytes]]) -> Page:
    received = dict(work.broadcasts)
    for slot, chunks in buckets:
        received[slot] = received.get(slot, []) + chunks
    return _run(site, work, Feed(_unpacked(received)))


def bucket(site: Site, page: Page, slot: int, partition: int) -> tuple[int, list[bytes]]:
    return slot, page.chunks[partition]


def summary(site: Site, page: Page) -> Page:
    return replace(page, chunks=[])


def _unpacked(inputs: dict[int, list[bytes]]) -> dict[int, Iterable[Row]]:
    return {slot: unpack_rows(chunks) for slot, chunks in inputs.items()}


def _run(site: Site, work: Work, feed: Feed) -> Page:
    statement = work.statement
    fragment: Fragment = pickle.loads(work.fragment)
    actuals: dict[Plan, Actuals] | None = {} if statement.is_measured else None
    view = site.manager.view_from(site.control, statement.token)
    run = Run(cast(Host, _WorkerHost(site, statement)), view)
    page = Page(site.name, [[] for _ in range(work.partitions or 1)])
    try:
        rows = compile_fragment(fragment, actuals)(run, statement.arguments, feed)
        _fill(page, rows, work, feed, site.control)
    finally:
        view.close()
    page.scanned_bytes, page.rest = feed.scanned_bytes, feed.rest
    if actuals is not None:
        page.actuals = [actuals[node] for node in fragment.plan.walk()]
    return page


def _fill(page: Page, rows: Iterator[Row], work: Work, feed: Feed, control: Control) -> None:
    memory, count = work.statement.work_mem_bytes, _CHUNK_ROWS * (work.partitions // 8 + 1)
    while page.error is None:
        control.check()
        chunk: list[Row] = []
        try:
            chunk.extend(islice(rows, count))  # This keeps the rows that came before an error.
        except Error as error:
            # The caller may fare better than this worker, and must not join half of a side.
            if isinstance(error, OperationalError) or work.partitions:
                raise
            page.error = error.with_traceback(None)
        if not chunk:
            return
        for chunks, dealt in zip(page.chunks, _deal(chunk, work.partitions), strict=True):
            if dealt:
                chunks.append(pack_rows(dealt))
                page.size_bytes += len(chunks[-1])
        if page.size_bytes > memory // _LARGEST_PART:
            raise PageTooLarge
        # A page that stays with the workers may be computed again, and must end where it did.
        feed.has_enough = not work.partitions and page.size_bytes > memory // _USUAL_PART


def _deal(rows: list[Row], partitions: int) -> list[list[Row]]:
    if not partitions:
        return [rows]
    dealt: list[list[Row]] = [[] for _ in range(partitions)]
    for key, row in rows:
        dealt[partition_of(key, partitions)].append(row)
    return dealt
