"""Talking to a destination from another thread, so that a round can always be cancelled.

Invariant: that thread never touches the store, so the database may close while it hangs.
"""

from __future__ import annotations

import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from contextlib import AbstractContextManager, ExitStack, suppress
from queue import SimpleQueue
from time import monotonic
from typing import Any, TypeVar

from splicepy.errors import SqlState
from splicepy.txn import Control

T = TypeVar("T")
PATIENCE_SECONDS = 15 * 60.0
_POLL_SECONDS = 0.05


class _Undelivered(BaseException):
    """Ends what is still open as a failure, so that a draft is discarded."""


class Courier:
    def __init__(self, control: Control) -> None:
        self._control = control
        self._errands: SimpleQueue[tuple[Callable[[], Any], Future[Any]] | None] = SimpleQueue()
        self._open = ExitStack()
        self._thread: threading.Thread | None = None
        self._is_busy = False

    def call(self, work: Callable[[], T]) -> T:
        self._control.check()
        self._control.before_wait()
        if self._thread is None:
            self._thread = threading.Thread(target=self._run, name="splicepy-courier", daemon=True)
            self._thread.start()
        outcome: Future[T] = Future()
        self._is_busy, deadline = True, monotonic() + PATIENCE_SECONDS
        self._errands.put((work, outcome))
        while not wait([outcome], _POLL_SECONDS).done:
            self._control.check()
            if monotonic() > deadline:
                message = f"the destination has not answered for {PATIENCE_SECONDS:g} seconds"
                raise SqlState.CONNECTION_FAILURE.error(message)
        self._is_busy = False
        return outcome.result()

    def enter(self, context: AbstractContextManager[T]) -> T:
        """It stays open until `finish`, or fails at `close`."""
        return self.call(lambda: self._open.enter_context(context))

    def finish(self) -> None:
        self.call(self._open.close)

    def close(self) -> None:
        self._errands.put(None)
        if self._thread is not None and not self._is_busy:
            self._thread.join(1)  # Long enough to discard a draft; nothing depends on it.

    def _run(self) -> None:
        with suppress(_Undelivered, Exception), self._open:
            for work, outcome in iter(self._errands.get, None):
                try:
                    outcome.set_result(work())
                except BaseException as error:
                    outcome.set_exception(error)
            raise _Undelivered
