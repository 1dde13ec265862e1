"""Keeping the workers busy with pages, and handing those over in order.

Invariant: each piece's pages come in order, and every piece ends either with its last page or with
the part of it that the workers did not do. Only a bounded number are under way or waiting.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future
from typing import Generic, Protocol, TypeVar

from splicepy.cluster.pool import Pool, outcome, wait_for_any


class Sized(Protocol):
    @property
    def size_bytes(self) -> int: ...


T = TypeVar("T")
P = TypeVar("P", bound=Sized)


class _Lane(Generic[T, P]):
    def __init__(self, task: T) -> None:
        self.task: T | None = task  # What is still to be done.
        self.has_failed = False
        self.future: Future[P] | None = None
        self.done: deque[tuple[T, P]] = deque()


def in_order(
    pool: Pool,
    tasks: Iterable[T],
    submit: Callable[[T], Future[P]],
    rest_of: Callable[[T, P], T | None],
    check: Callable[[], None],
    room_bytes: int,
) -> Generator[tuple[T, P | None], None, None]:
    """Yield each task with its page, or with None if the caller must do all that is left of it."""
    lanes: deque[_Lane[T, P]] = deque(map(_Lane, tasks))
    running: dict[Future[P], _Lane[T, P]] = {}
    held_bytes = 0

    def advance() -> None:
        nonlocal held_bytes
        for future in [future for future in running if future.done()]:
            lane = running.pop(future)
            page, lane.future = outcome(future), None
            assert lane.task is not None
            if page is None:
                lane.has_failed = True
            else:
                lane.done.append((lane.task, page))
                lane.task = rest_of(lane.task, page)
                held_bytes += page.size_bytes
        for lane in lanes:
            is_awaited = lane is lanes[0] and not lane.done
            if not is_awaited and (len(running) >= 2 * pool.threads or held_bytes > room_bytes):
                return
            if lane.task is not None and lane.future is None and not lane.has_failed:
                if pool.is_lost():
                    lane.has_failed = True
                else:
                    lane.future = submit(lane.task)
                    running[lane.future] = lane

    try:
        while lanes:
            check()
            advance()
            head = lanes[0]
            if head.done:
                held_bytes -= head.done[0][1].size_bytes
                yield head.done.popleft()
            elif head.future is not None:
                wait_for_any(pool, running, check)
            elif (left := lanes.popleft().task) is not None:
                yield left, None
    finally:
        for future in running:
            future.cancel()
