"""Counting and sampling a table's regions on the workers."""

from __future__ import annotations

from concurrent.futures import Future
from contextlib import closing

from msgspec import Struct
from msgspec.structs import replace

from splicepy.cluster.pool import Pool
from splicepy.executor.fragments.dispatch import in_order
from splicepy.executor.fragments.pages import Site
from splicepy.executor.fragments.stages import Feed, Piece, pieces
from splicepy.executor.run import Host
from splicepy.executor.runtime.sampling import SAMPLE_ROWS, Sample
from splicepy.txn import View

_SCANNED_BYTES = 64 << 20  # By one task, which is what a worker's death loses.
_FEWEST_SAMPLED = 4000  # One region may hold nearly all the rows.


class _Sampled(Struct, frozen=True):
    sample: Sample
    rest: Piece | None

    @property
    def size_bytes(self) -> int:
        return self.sample.size_bytes


def sample_rest(
    host: Host, pool: Pool, view: View, token: bytes, storage_id: int, after: bytes, sample: Sample
) -> None:
    """Add the rows whose keys follow `after`."""
    tasks = pieces(host.manager.regions(storage_id), [(after + b"\0", b"")], reverse=False)
    most_rows = max(SAMPLE_ROWS // len(tasks), _FEWEST_SAMPLED)

    def submit(piece: Piece) -> Future[_Sampled]:
        arguments = token, storage_id, piece, sample.share, most_rows
        return pool.submit(sample_page, *arguments, near=piece.server)

    check, room_bytes = host.control.check, host.work_mem_bytes
    results = in_order(pool, tasks, submit, lambda _, page: page.rest, check, room_bytes)
    with closing(results):
        for piece, page in results:
            if page is not None:
                sample.absorb(page.sample)
                continue
            for keys, values in Feed({}, piece.ranges).batches(view, storage_id):
                sample.add(keys, values)


def sample_page(
    site: Site, token: bytes, storage_id: int, piece: Piece, share: float, most_rows: int
) -> _Sampled:
    sample = Sample(piece.ranges[0][0], share, most_rows)
    feed = Feed({}, piece.ranges, _SCANNED_BYTES)
    with closing(site.manager.view_from(site.control, token)) as view:
        for keys, values in feed.batches(view, storage_id):
            sample.add(keys, values)
    return _Sampled(sample, replace(piece, ranges=feed.rest) if feed.rest else None)
