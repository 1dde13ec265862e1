"""The shell's one way to a database: text goes in, and text comes out."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from time import perf_counter
from typing import TypeVar

from msgspec import Struct

from splicepy.cli.shell.tables import TextRow
from splicepy.errors import SqlState

T = TypeVar("T")


class Reply(Struct, frozen=True):
    """One statement's outcome."""

    names: Sequence[str] | None  # None if it gives no rows.
    numeric: Sequence[bool]
    batches: Iterator[list[TextRow]]
    tag: Callable[[], str]  # Its count is final once the batches are read.


class Backend(ABC):
    """An autocommit session."""

    def __init__(self, name: str, notices: deque[tuple[str, str]]) -> None:
        self.name, self._notices = name, notices
        self.busy_seconds = 0.0  # Spent in the database, so not in printing or paging.
        # A session forgets a cancel at each call. This lasts until the shell has dealt with it.
        self.cancelled = False
        self._awaiting_data = False

    @abstractmethod
    def close(self) -> None: ...

    @property
    @abstractmethod
    def transaction_mark(self) -> str:
        """As in psql's prompt: * in a transaction, ! in a failed one, and otherwise nothing."""

    @property
    def is_lost(self) -> bool:
        """Whether the session has ended, so that no statement can succeed."""
        return False

    @abstractmethod
    def execute(self, text: str, show: Callable[[Reply], None]) -> None:
        """Run a text as one transaction, showing each statement's reply before the next runs."""

    @abstractmethod
    def copy(self, statement: str, data: Iterable[bytes], write: Callable[[bytes], object]) -> str:
        """Run a COPY, and return its tag. STDIN is `data`, and STDOUT is `write`."""

    def query(self, text: str) -> list[TextRow]:
        rows: list[TextRow] = []
        self.execute(text, lambda reply: rows.extend(r for batch in reply.batches for r in batch))
        return rows

    def cancel(self) -> None:
        """Stop the running statement. A signal handler may call this."""
        self.cancelled = True
        if self._awaiting_data:  # Only an exception ends a blocked read.
            self.check_cancelled()
        self._interrupt()

    def check_cancelled(self) -> None:
        if self.cancelled:
            raise SqlState.QUERY_CANCELED.error("canceling statement due to user request")

    def take_notices(self) -> Iterator[tuple[str, str]]:
        """The level and message of each notice not yet taken."""
        while self._notices:
            yield self._notices.popleft()

    @abstractmethod
    def _interrupt(self) -> None: ...

    def _interruptible(self, data: Iterable[bytes]) -> Iterator[bytes]:
        rest = iter(data)
        while True:
            try:
                self._awaiting_data = True
                self.check_cancelled()
                chunk = next(rest, None)
            finally:
                self._awaiting_data = False
            if chunk is None:
                return
            yield chunk

    def _timed(self, work: Callable[[], T]) -> T:
        before, started = self.busy_seconds, perf_counter()
        try:
            return work()
        finally:
            self.busy_seconds = before + perf_counter() - started
