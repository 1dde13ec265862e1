"""Answering a client that has logged in: simple and extended queries, and COPY.

After an error in the extended protocol, messages are skipped up to the next Sync. An answer may
pause for a lock or a commit. Then `go_on` finishes it, waiting if it must, before anything else.
"""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, Protocol

from splicepy.errors import Error, SqlState, unsupported
from splicepy.server.wire import backend, frontend
from splicepy.server.wire.frontend import Fatal, Message, violation
from splicepy.server.wire.pauses import Pause
from splicepy.server.wire.portals import Expiry, Portal, Portals
from splicepy.server.wire.rows import Formats, RowWriter, read_arguments, row_writer
from splicepy.session.conversation import (
    Conversation,
    Descriptions,
    command_of,
)
from splicepy.session.preparing import Typed
from splicepy.session.results import Result
from splicepy.session.settings import Settings
from splicepy.session.statement_cache import Request
from splicepy.sql.identifiers import quote_identifier
from splicepy.sql.syntax.changes import CopyFrom, CopyTo
from splicepy.sql.syntax.commands import Fetch
from splicepy.txn import QueuedForLock
from splicepy.values.binary_forms import decode_text

_REPORTED_SETTINGS = (
    "application_name",
    "client_encoding",
    "DateStyle",
    "default_transaction_read_only",
    "in_hot_standby",
    "integer_datetimes",
    "IntervalStyle",
    "is_superuser",
    "server_encoding",
    "server_version",
    "session_authorization",
    "standard_conforming_strings",
    "TimeZone",
)
_COUNTING_COMMANDS = ("SELECT", "INSERT", "UPDATE", "DELETE", "FETCH")
_NO_ARGUMENTS = Typed((), ())
# A slower disk is waited for in a thread, since then the switch costs less than the stall.
_LONGEST_SYNC_ON_THE_LOOP_SECONDS = 0.001
_log = logging.getLogger(__name__)


class Peer(Protocol):
    def send(self, data: bytes) -> None:
        """This waits while the client is behind with reading."""

    def flush(self) -> None: ...
    def has_company(self) -> bool:
        """Whether other clients have been active of late."""

    def await_message(self) -> Message:
        """The next message, amid a statement. This raises if the statement is to stop."""

    def cause_of_end(self) -> Fatal | None:
        """Why the connection is ending, if it is."""


class Responder:
    def __init__(self, session: Conversation, peer: Peer, descriptions: Descriptions) -> None:
        self._session, self._host, self._descriptions = session, session.host, descriptions
        self._peer, self._send = peer, peer.send
        self._portals = Portals()
        self._is_skipping = False
        self.pause: Pause | None = None
        self._kind: type[Message] = frontend.Sync  # Of the message that is being answered.
        self._rest: Callable[[], None] | None = None  # Of a paused answer.
        self._reported: dict[str, str] = {}
        self._reported_from: Settings | None = None

    def answer(self, message: Message) -> None:
        """This raises only Fatal."""
        kind = self._kind = type(message)
        if self._is_skipping and kind is not frontend.Sync:
            return
        try:
            _HANDLERS[kind](self, message)
        except Exception as error:
            self._fail(error)

    def go_on(self) -> None:
        """This raises only Fatal."""
        rest, self._rest, self.pause = self._rest, None, None
        assert rest is not None
        try:
            rest()
        except Exception as error:
            self._fail(error)

    def announce_ready(self) -> None:
        if self._host.settings is not self._reported_from:
            self._report_settings()
        block = self._session.block
        if block is None:
            self._send(backend.READY)
        else:
            self._send(backend.READY_IN_FAILED_BLOCK if block.failed else backend.READY_IN_BLOCK)
        self._peer.flush()  # The next statement may have come already, and may wait for long.

    def _fail(self, raised: Exception) -> None:
        error = self._session.fail(raised)
        if self._session.block is None:
            self._portals.clear()
        if ending := error if isinstance(error, Fatal) else self._peer.cause_of_end():
            raise ending
        if error is not raised and error.sqlstate == SqlState.INTERNAL_ERROR:
            _log.error("internal error", exc_info=raised)
        self._send(backend.report("ERROR", error))
        self._is_skipping = self._kind not in _ENDING_IN_READY
        if not self._is_skipping:
            self.announce_ready()

    def _report_settings(self) -> None:
        self._reported_from = self._host.settings
        values = {"in_hot_standby": "off", **self._host.all_settings()}
        for name in _REPORTED_SETTINGS:
            if (value := values[name.lower()]) != self._reported.get(name):
                self._reported[name] = value
                self._send(backend.parameter_status(name, value))

    def _query(self, message: frontend.Query) -> None:
        session = self._session
        session.named.statements.pop("", None)
        self._portals.pop("", None)
        self._run_all(session.statements_of(decode_text(message.text)))

    def _run_all(self, requests: list[Request]) -> None:
        outcome = b"" if requests else backend.EMPTY_QUERY
        for request in requests:
            if outcome:
                self._send(outcome)
            try:
                result = self._start(request, _NO_ARGUMENTS, len(requests) == 1)
            except QueuedForLock as queued:
                self.pause, self._rest = Pause(queued.is_due), partial(self._run_all, requests)
                return
            if (columns := result.columns) is not None:
                formats = self._formats_of_fetch(request) if result.command == "FETCH" else ()
                writer = row_writer(columns, formats)
                self._send(writer.description)
                self._send_rows(result, writer, 0)
            outcome = backend.command_complete(result.tag)
        self._finish(outcome)

    def _formats_of_fetch(self, request: Request) -> Formats:
        node = request.node()
        is_binary = isinstance(node, Fetch) and self._session.named.cursor(node.cursor).binary
        return (1,) if is_binary else ()

    def _sync(self, message: frontend.Sync) -> None:
        self._is_skipping = False
        self._finish(b"")

    def _finish(self, outcome: bytes) -> None:
        """The last statement's outcome is sent only once it has committed."""
        session, block = self._session, self._session.block
        if block is None or not block.explicit:
            self._portals.clear()  # First, or committing would compute their remaining rows.
            may_pause = block is not None and self._peer.has_company()
            if may_pause and (offered := session.offer_commit(_LONGEST_SYNC_ON_THE_LOOP_SECONDS)):
                self.pause = Pause(offered.has_outcome, gathers=True)
                self._rest = partial(self._conclude, outcome)
                return
        self._conclude(outcome)

    def _conclude(self, outcome: bytes) -> None:
        self._session.finish()
        self._send(outcome)
        if self._kind in _ENDING_IN_READY:
            self.announce_ready()

    def _parse(self, message: frontend.Parse) -> None:
        named = self._session.named
        if not message.name:
            named.statements.pop("", None)
        text = decode_text(message.text)
        statement = self._session.parse(text, message.type_oids, self._descriptions)
        named.add_statement(message.name, statement)
        self._send(backend.PARSE_COMPLETE)

    def _bind(self, message: frontend.Bind) -> None:
        session, name = self._session, message.portal
        statement = session.named.statement(message.statement)
        if len(message.values) != len(statement.types):
            raise SqlState.PROTOCOL_VIOLATION.error(
                f"bind message supplies {len(message.values)} parameters, but prepared"
                f' statement "{message.statement}" requires {len(statement.types)}'
            )
        if name and (name in self._portals or name in session.named.cursors):
            raise SqlState.DUPLICATE_CURSOR.error(f'cursor "{name}" already exists')
        session.refresh(statement, will_run=True)
        types = tuple(statement.types)
        arguments = Typed(types, read_arguments(types, message.formats, message.values, self._host))
        columns = session.columns_of(statement)
        self._portals[name] = Portal(statement.request, arguments, columns, message.result_formats)
        if name and session.block is not None:
            session.block.attach(Expiry(self._portals, name))
        self._send(backend.BIND_COMPLETE)

    def _describe(self, message: frontend.Describe) -> None:
        session = self._session
        if message.is_portal:
            writer = self._portal(message.name, 0).writer
            if writer is not None:
                session.check_not_failed()
        else:
            statement = session.named.statement(message.name)
            session.refresh(statement)
            columns = session.columns_of(statement)
            writer = row_writer(columns, ()) if columns else None
            self._send(backend.parameter_description(statement.types))
        self._send(backend.NO_DATA if writer is None else writer.description)

    def _portal(self, name: str, most_rows: int) -> Portal:
        """For a cursor that DECLARE made, this is a portal that fetches from it."""
        if portal := self._portals.get(name):
            return portal
        cursor = self._session.named.cursors.get(name)
        if cursor is None:
            raise SqlState.INVALID_CURSOR_NAME.error(f'portal "{name}" does not exist')
        text = f"FETCH {most_rows or 'ALL'} FROM {quote_identifier(name)}"
        (request,) = self._session.statements_of(text)
        return Portal(request, _NO_ARGUMENTS, cursor.columns, (int(cursor.binary),), "SELECT")

    def _execute(self, message: frontend.Execute) -> None:
        most_rows = max(message.most_rows, 0)
        portal = self._portal(message.portal, most_rows)
        request, result = portal.request, portal.result
        if request is None:
            self._send(backend.EMPTY_QUERY)
            return
        if result is None:
            block = self._session.block
            was_explicit = block is not None and block.explicit
            try:
                result = portal.result = self._start(request, portal.arguments, True)
            except QueuedForLock as queued:
                self.pause, self._rest = Pause(queued.is_due), partial(self._execute, message)
                return
            if was_explicit and (block := self._session.block) is not None and not block.explicit:
                self._finish(backend.command_complete(result.tag))  # It was a COMMIT.
                return
            result.command = portal.command or result.command
            if result.columns is not None:
                portal.expect(result.columns)
        elif result.columns is None:
            message_text = f'portal "{message.portal}" cannot be run'
            raise SqlState.OBJECT_NOT_IN_PREREQUISITE_STATE.error(message_text)
        else:
            self._session.resume(request)
        if portal.writer is not None and result.columns is not None:
            count = self._send_rows(result, portal.writer, most_rows)
            if most_rows and count == most_rows:
                self._send(backend.PORTAL_SUSPENDED)
                return
            if result.command in _COUNTING_COMMANDS:
                result.row_count = count
        self._send(backend.command_complete(result.tag))

    def _close(self, message: frontend.Close) -> None:
        named = self._session.named
        if not message.is_portal:
            named.statements.pop(message.name, None)
        elif self._portals.pop(message.name, None) is None and message.name in named.cursors:
            named.cursors[message.name].close()
        self._send(backend.CLOSE_COMPLETE)

    def _flush(self, message: frontend.Flush) -> None:
        self._peer.flush()

    def _call_function(self, message: frontend.FunctionCall) -> None:
        raise unsupported("the function call message")

    def _ignore(self, message: Message) -> None:
        """A client may go on sending a COPY's data until it sees that the COPY has failed."""

    def _start(self, request: Request, arguments: Typed, is_alone: bool) -> Result:
        command = command_of(request)
        if command is not None:
            if isinstance(command, CopyFrom | CopyTo) and command.file is None:
                return self._session.enclose(request, is_alone, partial(self._copy, command))
            if self._portals and (closed := self._portals.obey(command)):
                self._session.check_not_failed()
                return closed
            if is_alone and (result := self._session.leave_commit_to_finish(request, command)):
                return result
        return self._session.start(request, arguments, is_alone, may_queue=is_alone)

    def _send_rows(self, result: Result, writer: RowWriter, most_rows: int) -> int:
        count = 0
        while True:
            rows = result.rows
            if most_rows:
                rows, result.rows = rows[: most_rows - count], rows[most_rows - count :]
            else:
                result.rows = []
            self._send(writer.data_rows(rows, self._host))
            count += len(rows)
            if result.rest is None or (most_rows and count == most_rows):
                return count
            self._host.control.check()
            result.rows = self._session.streams.fetch(result)

    def _copy(self, node: CopyFrom | CopyTo) -> Result:
        from splicepy.session import copying, copying_out

        def announce(binary: bool, width: int) -> None:
            self._send(backend.copy_response(isinstance(node, CopyFrom), binary, width))

        if isinstance(node, CopyFrom):
            return copying.copy_from(self._session, node, self._copy_data(), announce)
        result = copying_out.copy_to(
            self._session, node, lambda row: self._send(backend.copy_data(row)), announce
        )
        self._send(backend.COPY_DONE)
        return result

    def _copy_data(self) -> Iterator[bytes]:
        while True:
            match self._peer.await_message():
                case frontend.CopyData(data):
                    yield data
                case frontend.CopyDone():
                    return
                case frontend.CopyFail(reason):
                    raise SqlState.QUERY_CANCELED.error(f"COPY from stdin failed: {reason}")
                case frontend.Flush() | frontend.Sync():
                    pass
                case other:
                    name = type(other).__name__
                    raise violation(f"unexpected {name} message during COPY from stdin")


def notify(peer: Peer, severity: str, notice: Error) -> None:
    peer.send(backend.report(severity, notice))
    peer.flush()


_ENDING_IN_READY = (frontend.Query, frontend.Sync, frontend.FunctionCall)
_HANDLERS: dict[type, Callable[[Responder, Any], None]] = {
    frontend.Query: Responder._query,
    frontend.Parse: Responder._parse,
    frontend.Bind: Responder._bind,
    frontend.Describe: Responder._describe,
    frontend.Execute: Responder._execute,
    frontend.Close: Responder._close,
    frontend.Sync: Responder._sync,
    frontend.Flush: Responder._flush,
    frontend.FunctionCall: Responder._call_function,
    frontend.CopyData: Responder._ignore,
    frontend.CopyDone: Responder._ignore,
    frontend.CopyFail: Responder._ignore,
}
