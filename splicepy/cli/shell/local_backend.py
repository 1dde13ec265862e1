"""The shell's way to a database that it opens itself, in a directory or on a cluster."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial

from splicepy.cli.shell.backend import Backend, Reply
from splicepy.cli.shell.tables import TextRow
from splicepy.errors import Error
from splicepy.session.database import MEMORY
from splicepy.session.results import Columns, Result
from splicepy.session.session import Session
from splicepy.sql.parser import parse
from splicepy.sql.syntax.changes import CopyFrom, CopyTo
from splicepy.values.text import formatter
from splicepy.values.types import OID, Row, is_numeric

_Fetch = Callable[[Result], list[Row]]


class LocalBackend(Backend):
    def __init__(self, target: str) -> None:
        session = self._session = Session(target, autocommit=True)
        address = session.database.manager.address
        name = address.database if address else session.database.directory.name
        super().__init__("memory" if target == MEMORY else name, session.host.notices)

    def close(self) -> None:
        self._session.close()

    @property
    def transaction_mark(self) -> str:
        block = self._session.block
        return "" if block is None else "!" if block.failed else "*"

    def execute(self, text: str, show: Callable[[Reply], None]) -> None:
        session = self._session

        def show_early(result: Result) -> None:
            # `Session.fetch` would commit the transaction that the later statements share.
            show(self._reply(result, session.streams.fetch))
            self.check_cancelled()

        self.check_cancelled()
        for last in self._timed(lambda: session.execute(text, (), show_early))[-1:]:
            try:
                show(self._reply(last, session.fetch))
            finally:
                last.rest = None  # Rows that nobody will read must not hold a snapshot.

    def copy(self, statement: str, data: Iterable[bytes], write: Callable[[bytes], object]) -> str:
        from splicepy.session.copying import copy_from
        from splicepy.session.copying_out import copy_to

        session, failures = self._session, []

        def passing_on(chunk: bytes) -> None:
            try:
                write(chunk)
            except OSError as failure:  # The session would call it an internal error.
                failures.append(failure)
                raise

        try:
            node = parse(statement)
        except Error:
            session.execute(statement)  # Fails likewise, and the transaction with it.
            raise
        if isinstance(node, CopyFrom):
            return self._timed(partial(copy_from, session, node, self._interruptible(data))).tag
        assert isinstance(node, CopyTo)
        try:
            return self._timed(partial(copy_to, session, node, passing_on)).tag
        except Error:
            if failures:
                raise failures[0] from None
            raise

    def _interrupt(self) -> None:
        self._session.cancel()

    def _reply(self, result: Result, fetch: _Fetch) -> Reply:
        columns = result.columns
        if columns is None:
            return Reply(None, (), iter(()), lambda: result.tag)
        numeric = [is_numeric(each) or each == OID for each in columns.types]
        batches = self._batches(result, columns, fetch)
        return Reply(columns.names, numeric, batches, lambda: result.tag)

    def _batches(self, result: Result, columns: Columns, fetch: _Fetch) -> Iterator[list[TextRow]]:
        host = self._session.host
        formatters = list(map(formatter, columns.types))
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
            self.check_cancelled()
            rows = self._timed(lambda: fetch(result))
