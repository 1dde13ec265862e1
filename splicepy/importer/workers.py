"""Working on chunks in other processes, and handing the results back in order.

Invariant: only a few chunks are under way at a time, so memory does not grow with the files; and an
error met while reading ahead waits until the results before it have been taken.
"""

from __future__ import annotations

import os
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import Future
from typing import TypeVar

from splicepy.cluster.pool import Pool, outcome, wait_for_any
from splicepy.errors import Error
from splicepy.importer.children import Children
from splicepy.importer.reading import Source

T = TypeVar("T")
R = TypeVar("R")
_CHUNKS_WORTH_WORKERS = 64  # Fewer are done before workers have started.
_USUAL_COMPRESSION = 4
_MOST_DEFAULT_JOBS = 4  # One process writes, and cannot keep up with more.
_CHUNKS_AHEAD = 72  # More than are written at once, so that workers go on meanwhile.


class Workers:
    """Wherever the chunks of these sources are best worked on, which may be this process."""

    def __init__(
        self,
        sources: Sequence[Source],
        chunk_size: int,
        jobs: int | None,
        find_pool: Callable[[], Pool | None] = lambda: None,
        check: Callable[[], None] = lambda: None,
    ) -> None:
        size = sum(each.size * _growth(each) for each in sources)
        is_large = size > _CHUNKS_WORTH_WORKERS * chunk_size
        self._pool, self._check = find_pool() if is_large and jobs is None else None, check
        jobs = jobs or min(len(os.sched_getaffinity(0)), _MOST_DEFAULT_JOBS)
        self._children = Children(jobs, check) if is_large and jobs > 1 and not self._pool else None
        self._ahead = max(_CHUNKS_AHEAD, 2 * (self._pool.threads if self._pool else jobs))

    def close(self) -> None:
        if self._children is not None:
            self._children.close()

    def map(
        self,
        function: Callable[..., R],
        tasks: Iterator[tuple[T, tuple[object, ...]]],
        here: Callable[[T], R],
    ) -> Generator[tuple[T, R], None, None]:
        """Each task comes with the function's arguments. `here` does the same in this process."""
        pool, children = self._pool, self._children
        if pool is None and children is None:
            yield from ((task, here(task)) for task, _ in tasks)
            return
        waiting: deque[T] = deque()
        futures: deque[Future[R]] = deque()

        def results(left: int) -> Iterator[tuple[T, R]]:
            while len(waiting) > left:
                task = waiting.popleft()
                if pool is not None:
                    wait_for_any(pool, [futures[0]], self._check)
                    yield task, outcome(futures.popleft()) or here(task)
                elif children is not None:
                    yield task, children.answer()

        try:
            while True:
                try:
                    task, arguments = next(tasks)
                except StopIteration:
                    break
                except Error:
                    yield from results(0)
                    raise
                waiting.append(task)
                if pool is not None:
                    futures.append(pool.submit(function, *arguments))
                elif children is not None:
                    children.ask(function, arguments)
                yield from results(self._ahead)
            yield from results(0)
        finally:
            for future in futures:
                future.cancel()


def _growth(source: Source) -> int:
    is_packed = source.options.compression in ("gzip", "zstd") or source.options.format == "parquet"
    return _USUAL_COMPRESSION if is_packed else 1
