"""The shell's way to a server. It speaks the simple protocol through libpq, as psql does.

Invariant: whatever stops a statement, its replies are read to the end, so the next starts clean.
"""

from __future__ import annotations

import selectors
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress

import psycopg
from psycopg.errors import Diagnostic
from psycopg.pq import DiagnosticField, ExecStatus, TransactionStatus
from psycopg.pq.abc import PGresult

from splicepy.cli import postgres
from splicepy.cli.shell.backend import Backend, Reply
from splicepy.cli.shell.tables import TextRow
from splicepy.errors import SqlState
from splicepy.values import types as t

_BATCH_ROWS = 1000
_CANCEL_SECONDS = 5.0
_SOME_ROWS = (ExecStatus.SINGLE_TUPLE, ExecStatus.TUPLES_CHUNK)
_MARKS: dict[int, str] = {TransactionStatus.INTRANS: "*", TransactionStatus.INERROR: "!"}
_NUMERIC_OIDS = {each.oid for each in (*t.INTEGER_TYPES, t.NUMERIC, t.REAL, t.DOUBLE, t.OID)}


class ServerBackend(Backend):
    def __init__(self, url: str) -> None:
        self._connection = postgres.connect(url)
        self._libpq = self._connection.pgconn
        self._connection.add_notice_handler(self._keep_notice)
        self._status: int | None = None  # Of the last result, until they have all been read.
        super().__init__(self._connection.info.dbname, deque())

    def close(self) -> None:
        self._connection.close()

    @property
    def transaction_mark(self) -> str:
        return _MARKS.get(self._libpq.transaction_status, "")

    @property
    def is_lost(self) -> bool:
        return self._connection.broken

    def execute(self, text: str, show: Callable[[Reply], None]) -> None:
        with self._running(text):
            while (result := self._next_result()) is not None:
                if result.status in (ExecStatus.COPY_IN, ExecStatus.COPY_OUT):
                    message = "COPY with the client must be the only statement of its text"
                    raise SqlState.FEATURE_NOT_SUPPORTED.error(message)
                if result.status != ExecStatus.EMPTY_QUERY:
                    show(self._reply(result))

    def copy(self, statement: str, data: Iterable[bytes], write: Callable[[bytes], object]) -> str:
        tag = ""
        with self._running(statement):
            while (result := self._next_result()) is not None:
                if result.status == ExecStatus.COPY_IN:
                    self._timed(lambda: self._send_data(data))
                elif result.status == ExecStatus.COPY_OUT:
                    self._timed(lambda: deque(map(write, self._received_data()), maxlen=0))
                tag = _text(result.command_status)
        return tag

    def _interrupt(self) -> None:
        if self._status is not None:
            with suppress(psycopg.Error):
                self._connection.cancel_safe(timeout=_CANCEL_SECONDS)

    @contextmanager
    def _running(self, text: str) -> Iterator[None]:
        if "\0" in text:  # libpq would send only what comes before it.
            message = 'invalid byte sequence for encoding "UTF8": 0x00'
            raise SqlState.CHARACTER_NOT_IN_REPERTOIRE.error(message)
        self.check_cancelled()
        with postgres.translated_errors():
            self._libpq.send_query(text.encode(errors="surrogateescape"))
            self._status = ExecStatus.EMPTY_QUERY
            try:
                if psycopg.capabilities.has_stream_chunked():
                    self._libpq.set_chunked_rows_mode(_BATCH_ROWS)
                else:
                    self._libpq.set_single_row_mode()
                self._timed(self._flush)
                yield
            finally:
                with suppress(psycopg.Error):  # The connection is lost, as will be found.
                    self._abandon()

    def _abandon(self) -> None:
        if self._status not in (ExecStatus.FATAL_ERROR, ExecStatus.COPY_IN):
            self._interrupt()
        while self._status is not None:
            if self._status == ExecStatus.COPY_IN:
                self._libpq.put_copy_end(b"the client gave up")
                self._flush()
            elif self._status == ExecStatus.COPY_OUT:
                deque(self._received_data(), maxlen=0)
            self._await_result()

    def _next_result(self) -> PGresult | None:
        result = self._timed(self._await_result)
        if result is None or result.status != ExecStatus.FATAL_ERROR:
            return result
        if result.error_field(DiagnosticField.SQLSTATE):
            raise postgres.as_error(Diagnostic(result))
        raise postgres.connection_lost(_text(result.error_message))

    def _await_result(self) -> PGresult | None:
        while self._libpq.is_busy():
            self._wait(selectors.EVENT_READ)
        result = self._libpq.get_result()
        self._status = None if result is None else result.status
        return result

    def _reply(self, first: PGresult) -> Reply:
        tag = ""

        def batches() -> Iterator[list[TextRow]]:
            nonlocal tag
            result: PGresult | None = first
            while result is not None:
                tag = _text(result.command_status) or tag  # It comes with the last rows, or after.
                yield [
                    [_text(result.get_value(row, field)) for field in range(first.nfields)]
                    for row in range(result.ntuples)
                ]
                result = self._next_result() if result.status in _SOME_ROWS else None

        if first.status == ExecStatus.COMMAND_OK:
            return Reply(None, (), iter(()), lambda: _text(first.command_status))
        names = [_text(first.fname(field)) for field in range(first.nfields)]
        numeric = [first.ftype(field) in _NUMERIC_OIDS for field in range(first.nfields)]
        return Reply(names, numeric, batches(), lambda: tag)

    def _send_data(self, data: Iterable[bytes]) -> None:
        for chunk in self._interruptible(data):
            while not self._libpq.put_copy_data(chunk):
                self._flush()
            self._flush()
        while not self._libpq.put_copy_end():
            self._flush()
        self._status = ExecStatus.COMMAND_OK
        self._flush()

    def _received_data(self) -> Iterator[bytes]:
        while True:
            size, chunk = self._libpq.get_copy_data(1)
            if size < 0:
                self._status = ExecStatus.COMMAND_OK
                return
            if size:
                yield bytes(chunk)
            else:
                self._wait(selectors.EVENT_READ)

    def _flush(self) -> None:
        while self._libpq.flush():
            self._wait(selectors.EVENT_READ | selectors.EVENT_WRITE)

    def _wait(self, events: int) -> None:
        """Wait here rather than in libpq, so that a signal's handler can run."""
        with selectors.PollSelector() as selector:
            selector.register(self._libpq.socket, events)
            selector.select()
        self._libpq.consume_input()

    def _keep_notice(self, report: Diagnostic) -> None:
        notice = postgres.as_error(report)
        notice.context = None  # As psql shows it for errors only.
        self._notices.append((report.severity or "NOTICE", str(notice)))


def _text(value: bytes | None) -> str:
    return "" if value is None else value.decode(errors="surrogateescape")
