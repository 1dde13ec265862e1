"""The shell's one way to a database: text goes in, and text comes out."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from time import perf_counter
from typing import TypeVar

from splicepy.catalog.catalog import Catalog
from splicepy.cli.shell.tables import TextRow
from splicepy.errors import Error, SqlState
from splicepy.session.results import Result
from splicepy.session.session import Session
from splicepy.sql.parser import parse
from splicepy.sql.syntax.changes import CopyFrom
from splicepy.values.text import formatter
from splicepy.values.types import Row, is_numeric

T = TypeVar("T")


class Reply:
    """One statement's outcome. `names` is None if it gives no rows."""

    def __init__(self, result: Result, batches: Iterator[list[TextRow]]) -> None:
        columns = result.columns
        self.names = columns.names if columns else None
        self.numeric = tuple(map(is_numeric, columns.types)) if columns else ()
        self.batches = batches
        self._result = result

    @property
    def tag(self) -> str:
        """The command tag, whose count is final once the batches are read."""
        return self._result.tag


class Backend:
    """An autocommit session."""

    def __init__(self, target: str) -> None:
        self._session = Session(target, autocommit=True)
        self.name = "memory" if target == ":memory:" else Path(target).resolve().name
        self.busy_seconds = 0.0  # Spent in the database, so not in printing or paging.
        # The session forgets a cancel at each call. This lasts until the shell has dealt with it.
        self.cancelled = False
        self._awaiting_data = False

    def close(self) -> None:
        self._session.close()

    def cancel(self) -> None:
        """Stop the running statement. A signal handler may call this."""
        self.cancelled = True
        self._session.cancel()
        if self._awaiting_data:  # Only an exception ends a blocked read.
            self.check_cancelled()

    def check_cancelled(self) -> None:
        if self.cancelled:
            raise SqlState.QUERY_CANCELED.error("canceling statement due to user request")

    @property
    def transaction_mark(self) -> str:
        """As in psql's prompt: * in a transaction, ! in a failed one, and otherwise nothing."""
        block = self._session.block
        return "" if block is None else "!" if block.failed else "*"

    @property
    def search_path(self) -> tuple[str, ...]:
        return self._session.host.search_path

    def catalog(self) -> Catalog:
        return self._session.catalog()

    def take_notices(self) -> Iterator[tuple[str, str]]:
        """The level and message of each notice not yet taken."""
        notices = self._session.host.notices
        while notices:
            yield notices.popleft()

    def execute(self, text: str, show: Callable[[Reply], None]) -> None:
        """Run a text as one transaction, showing each statement's reply before the next runs."""
        session = self._session

        def show_early(result: Result) -> None:
            # `Session.fetch` would commit the transaction that the later statements share.
            show(Reply(result, self._batches(result, session.streams.fetch)))
            self.check_cancelled()

        for last in self._timed(lambda: session.execute(text, (), show_early))[-1:]:
            try:
                show(Reply(last, self._batches(last, session.fetch)))
            finally:
                last.rest = None  # Rows that nobody will read must not hold a snapshot.

    def copy_from(self, statement: str, lines: Iterable[str]) -> str:
        """Run a COPY FROM STDIN on these lines of data, and return its command tag."""
        from splicepy.session.loading import copy_from

        def checked() -> Iterator[str]:
            rest = iter(lines)
            while True:
                try:
                    self._awaiting_data = True
                    self.check_cancelled()
                    line = next(rest, "")
                finally:
                    self._awaiting_data = False
                if not line:
                    return
                yield line

        try:
            node = parse(statement)
        except Error:
            self._session.execute(statement)  # Fails likewise, and the transaction with it.
            raise
        assert isinstance(node, CopyFrom)
        return self._timed(lambda: copy_from(self._session, node, checked())).tag

    def _batches(
        self, result: Result, fetch: Callable[[Result], list[Row]]
    ) -> Iterator[list[TextRow]]:
        assert result.columns is not None
        host = self._session.host
        formatters = list(map(formatter, result.columns.types))
        rows: Sequence[Row] = result.rows
        while True:
            yield [
                [
                    "" if value is None else write(value, host)
                    for write, value in zip(formatters, row, strict=True)
                ]
                for row in rows
            ]
            if result.rest is None:
                return
            rows = self._timed(lambda: fetch(result))

    def _timed(self, work: Callable[[], T]) -> T:
        self.check_cancelled()
        before, started = self.busy_seconds, perf_counter()
        try:
            return work()
        finally:
            self.busy_seconds = before + perf_counter() - started
