"""Workers, as a statement sees them.

Invariant: a task only computes, so it may run twice, or not at all. Whoever submits one can also
do its work alone, and does if the task fails or the pool is lost.
"""

from __future__ import annotations

import logging
from collections.abc import Callable, Collection
from concurrent.futures import FIRST_COMPLETED, Future, wait
from typing import Any, Protocol, TypeVar

T = TypeVar("T")
_POLL_SECONDS = 0.05
_log = logging.getLogger("splicepy.workers")


class Pool(Protocol):
    """A worker calls a task's function with its `Site`, and then the arguments."""

    threads: int

    def submit(
        self,
        function: Callable[..., T],
        *arguments: object,
        near: str | None = None,
        home: bytes | None = None,
    ) -> Future[T]:
        """Run a task, by preference beside that region server. Cancelling the future stops it.

        Tasks with the same `home` go to the same worker, for as long as it is there.
        """

    def submit_to_each(self, function: Callable[..., T], *arguments: object) -> list[Future[T]]: ...
    def keep(
        self, function: Callable[..., object], *arguments: object, near: str | None = None
    ) -> object:
        """Run a task whose result stays with the workers for as long as what this returns lives.

        Given as an argument to another task, that stands for the result.
        """

    def is_lost(self) -> bool: ...


def wait_for_any(pool: Pool, futures: Collection[Future[Any]], check: Callable[[], None]) -> None:
    """If the pool is lost meanwhile, the futures are cancelled."""
    while not wait(futures, _POLL_SECONDS, FIRST_COMPLETED).done:
        check()
        if pool.is_lost():
            for future in futures:
                future.cancel()
        if any(future.done() for future in futures):  # `wait` overlooks the cancelled.
            return


def outcome(future: Future[T]) -> T | None:
    """The result of a task that is done; None if it failed."""
    if future.cancelled():
        return None
    if (error := future.exception()) is not None:
        _log.info("a task failed on the workers, and runs in the caller", exc_info=error)
        return None
    return future.result()
