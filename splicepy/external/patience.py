"""Waiting for another system without losing the means to cancel."""

from __future__ import annotations

import threading
from collections.abc import Callable, Generator
from contextlib import closing, suppress
from queue import Empty, Full, Queue
from typing import TypeVar

from splicepy.txn import Control

T = TypeVar("T")
_POLL_SECONDS = 0.05


def ahead(items: Generator[T, None, None], control: Control) -> Generator[T, None, None]:
    """Run a generator on a thread of its own, one item ahead of its reader."""
    queue: Queue[list[T] | BaseException] = Queue(1)  # An empty list is the end.
    is_left = threading.Event()

    def offer(message: list[T] | BaseException) -> bool:
        while not is_left.is_set():
            with suppress(Full):
                queue.put(message, timeout=_POLL_SECONDS)
                return True
        return False

    def produce() -> None:
        try:
            with closing(items):
                all(offer([item]) for item in items)
            offer([])
        except BaseException as error:
            offer(error)

    control.before_wait()
    threading.Thread(target=produce, name="splicepy-external", daemon=True).start()
    try:
        while True:
            control.check()
            try:
                message = queue.get(timeout=_POLL_SECONDS)
            except Empty:
                continue
            if isinstance(message, BaseException):
                raise message
            if not message:
                return
            yield message[0]
    finally:
        is_left.set()


def patiently(work: Callable[[], T], control: Control) -> T:
    """`work` must only read, since a cancel leaves it running."""
    (result,) = ahead((work() for _ in range(1)), control)
    return result
