"""The cache on a cluster: each worker keeps its own regions, and runs fragments on them.

Invariant: a page is a whole run of a fragment over the keys that it covers. What the workers do not
deliver, the caller computes from the same snapshot, with its own cache.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import closing
from typing import Any, TypeVar

import pyarrow as pa
from msgspec import Struct
from msgspec.structs import replace

from splicepy.cache.scanning import Reading, Unfit
from splicepy.cluster.pool import Pool, outcome, wait_for_any
from splicepy.executor.columnar.answers import Batches
from splicepy.executor.columnar.engine import EngineFailure, Stream
from splicepy.executor.columnar.service import Holding, Need, Service
from splicepy.executor.fragments import dispatch
from splicepy.executor.fragments.pages import Site
from splicepy.executor.fragments.stages import pieces
from splicepy.executor.run import Host
from splicepy.storage.contract import Region
from splicepy.txn import Control, View

T = TypeVar("T")
_SCANNED_PART, _WAITING_PART = 8, 4  # Of work_mem: for one page, and for those not yet read.


class Fragment(Struct, frozen=True):
    sql: str
    name: str  # By which it reads the scan.
    reading: Reading
    work_mem_bytes: int
    since: float


class Page(Struct):
    place: str
    content: bytes = b""  # In Arrow's stream format.
    tally: dict[str, int] = {}
    rest: bytes | None = None
    failure: Exception | None = None

    @property
    def size_bytes(self) -> int:
        return len(self.content)


def _page(service: Service, view: View, control: Control, fragment: Fragment, place: str) -> Page:
    scan = service.scan(view, control, fragment.reading, fragment.since)
    # Read here, since the query may end before the scan has said where the next page starts.
    batches = list(scan.batches(fragment.work_mem_bytes // _SCANNED_PART))
    streams = {fragment.name: Stream(scan.schema, lambda: batches)}
    content = service.engine.run(fragment.sql, streams, control, fragment.work_mem_bytes, _packed)
    service.after(scan)
    return Page(place, content, scan.tally, scan.rest)


def _packed(reader: Any) -> bytes:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, reader.schema) as writer:
        for batch in reader:
            writer.write_batch(batch)
    return bytes(sink.getvalue())


def run_fragment(site: Site, token: bytes, fragment: Fragment) -> Page:
    with closing(site.manager.view_from(site.control, token)) as view:
        try:
            return _page(site.columnar(), view, site.control, fragment, f"on {site.name}")
        except (Unfit, EngineFailure) as failure:  # The caller would fare no better.
            return Page(site.name, failure=failure.with_traceback(None))


def count_missing(site: Site, token: bytes, need: Need) -> float:
    with closing(site.manager.view_from(site.control, token)) as view:
        return site.columnar().missing_rows(view, site.control, need)


def fill_soon(site: Site, need: Need) -> None:
    site.columnar().fill_soon([need])


def keep(site: Site, token: bytes, reading: Reading) -> bool:
    with closing(site.manager.view_from(site.control, token)) as view:
        site.columnar().keep(view, site.control, reading)
    return True


def forget(site: Site, storage_id: int) -> None:
    site.columnar().cache.forget(storage_id)


def holdings(site: Site) -> tuple[str, list[Holding]]:
    return site.name, site.columnar().holdings()


class Workers:
    """The workers, for one statement whose snapshot they can read."""

    def __init__(self, host: Host, pool: Pool, token: bytes = b"") -> None:
        self._host, self._pool, self._token = host, pool, token

    def gather(self, view: View, fragment: Fragment, note: Callable[[Page], None]) -> Batches:
        host, gathered = self._host, Batches(self._host)

        def start(task: tuple[Region, Reading]) -> Future[Page]:
            there = replace(fragment, reading=task[1])
            return self._submit(*task, run_fragment, self._token, there)

        def rest_of(task: tuple[Region, Reading], page: Page) -> tuple[Region, Reading] | None:
            return (task[0], replace(task[1], start=page.rest)) if page.rest else None

        tasks, room = self._regions(fragment.reading), host.work_mem_bytes // _WAITING_PART
        results = dispatch.in_order(self._pool, tasks, start, rest_of, host.control.check, room)
        with closing(results):
            for (_, reading), sent in results:
                for page in (
                    [sent] if sent else self._here(view, replace(fragment, reading=reading))
                ):
                    if page.failure is not None:
                        raise page.failure
                    note(page)
                    gathered.extend(pa.ipc.open_stream(page.content))
        return gathered

    def _here(self, view: View, fragment: Fragment) -> Iterator[Page]:
        host = self._host
        while True:
            yield (page := _page(host.columnar(), view, host.control, fragment, "in the caller"))
            if page.rest is None:
                return
            fragment = replace(fragment, reading=replace(fragment.reading, start=page.rest))

    def missing_rows(self, needs: Sequence[Need]) -> float:
        shares = list(self._shares(needs))
        asked = [self._submit(r, n.reading, count_missing, self._token, n) for r, n in shares]
        answers = zip(shares, self._outcomes(asked), strict=True)
        return sum(need.rows if missing is None else missing for (_, need), missing in answers)

    def fill_soon(self, needs: Sequence[Need]) -> None:
        self._outcomes([self._submit(r, n.reading, fill_soon, n) for r, n in self._shares(needs)])

    def keep(self, reading: Reading) -> list[Reading]:
        """Give the parts that no worker took."""
        regions = self._regions(reading)
        asked = [self._submit(region, each, keep, self._token, each) for region, each in regions]
        answers = zip(regions, self._outcomes(asked), strict=True)
        return [each for (_, each), is_kept in answers if not is_kept]

    def on_each(self, function: Callable[..., T], *arguments: object) -> list[T]:
        found = self._outcomes(self._pool.submit_to_each(function, *arguments))
        return [each for each in found if each is not None]

    def _regions(self, reading: Reading) -> list[tuple[Region, Reading]]:
        regions = self._host.manager.regions(reading.table.storage_id)
        parts = [
            (region, replace(reading, start=start, stop=stop, fence=region.stop))
            for piece in pieces(regions, [(reading.start, reading.stop)], False)
            for region, (start, stop) in [(regions[piece.number - 1], piece.ranges[0])]
        ]
        return parts or [(regions[0], reading)]  # Even a total of no keys is a row.

    def _shares(self, needs: Sequence[Need]) -> Iterator[tuple[Region, Need]]:
        for need in needs:
            regions = self._regions(need.reading)
            yield from ((region, Need(each, need.rows / len(regions))) for region, each in regions)

    def _submit(
        self, region: Region, reading: Reading, function: Callable[..., T], *arguments: object
    ) -> Future[T]:
        home = reading.table.storage_id.to_bytes(8) + region.start
        return self._pool.submit(function, *arguments, near=region.server, home=home)

    def _outcomes(self, futures: Sequence[Future[T]]) -> list[T | None]:
        try:
            while waiting := [future for future in futures if not future.done()]:
                wait_for_any(self._pool, waiting, self._host.control.check)
            return list(map(outcome, futures))
        finally:
            for future in futures:
                future.cancel()
