"""A session as the wire protocol drives it: step by step, committing only when told to.

The steps from one `finish` to the next are one transaction, unless they say otherwise. When a
step raises, the caller must call `fail`. Only one thread at a time may use it.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypeVar

from splicepy.errors import Error, NotSupportedError, SqlState
from splicepy.session.commands import describe_command
from splicepy.session.describing import Description, describe, type_with_oid
from splicepy.session.named import NamedStatement
from splicepy.session.results import Columns, Result
from splicepy.session.session import Session
from splicepy.session.statement_cache import Request
from splicepy.sql.syntax.commands import EndTransaction, Plannable, Savepoint, Statement
from splicepy.sql.syntax.routines import Call
from splicepy.txn import Isolation, QueuedForLock, Transaction

T = TypeVar("T")
_MOST_DESCRIPTIONS = 2000
_LONGEST_REMEMBERED = 32_768
_READ_COMMITTED = Isolation.READ_COMMITTED


class ParsedStatement(NamedStatement):
    description: Description | None = None  # The latest that was found to agree with it.


class Descriptions(dict[tuple[str, tuple[int, ...], str], Description]):
    """By text, declared types and plan key. The sessions of one database may share them."""


class Conversation(Session):
    _is_under_way = False  # A step has been taken since the last `finish`.
    _has_run = False  # A statement has run in the transaction that `finish` would end.
    _queued: QueuedForLock | None = None  # What the current statement is waiting for.
    _offset = 0  # Of the current statement, in the text that was sent.

    @property
    def is_busy(self) -> bool:
        return self._is_under_way

    def statements_of(self, text: str) -> list[Request]:
        """A syntax error anywhere stops them all."""
        self._step(text, 0)
        requests = self._texts.get(text) or self.database.statements.read(text)
        if len(requests) > 1:
            for request in requests:
                self._offset = request.offset
                request.node()
        return requests

    def parse(self, text: str, oids: tuple[int, ...], known: Descriptions) -> ParsedStatement:
        requests = self.statements_of(text)
        if len(requests) > 1:
            message = "cannot insert multiple commands into a prepared statement"
            raise SqlState.SYNTAX_ERROR.error(message)
        catalog = self.catalog()
        if not requests:
            return ParsedStatement(text, None, [type_with_oid(catalog, oid) for oid in oids], None)
        request, key = requests[0], (text, oids, self.host.plan_key)
        self._offset = request.offset
        self.check_allowed(request)
        found = known.get(key)
        if found is None or found.catalog is not catalog:
            found = describe(self, request, [type_with_oid(catalog, oid) for oid in oids])
            if len(known) >= _MOST_DESCRIPTIONS:
                known.clear()
            if len(text) <= _LONGEST_REMEMBERED and command_of(request) is None:
                known[key] = found
        return ParsedStatement(text, request, found.types, found.columns, description=found)

    def refresh(self, statement: NamedStatement, will_run: bool = False) -> None:
        """Bring a statement's types up to date, unless a client would be misled by that.

        With `will_run`, the caller compares the result's columns with the statement's.
        """
        request = statement.request
        if request is None:
            return
        self._step(statement.text, request.offset)
        self.check_allowed(request)
        host = self.host
        last = statement.description if isinstance(statement, ParsedStatement) else None
        if last is not None and last.plan_key != host.plan_key:
            last = None
        # Asking for the newest catalog may take a round trip, and only enums' labels need it.
        may_guess = will_run and not host.manager.is_local and last and last.catalog is host.catalog
        if may_guess and all((each.element or each).labels is None for each in statement.types):
            return
        catalog = self.catalog()
        if last is not None and last.catalog is catalog:
            return
        types = [  # An enum's labels are part of its type.
            each if (each.element or each).labels is None else type_with_oid(catalog, each.oid)
            for each in statement.types
        ]
        found = describe(self, request, types)
        require_same_columns(statement.columns, found.columns)
        statement.types, statement.columns = found.types, found.columns
        if isinstance(statement, ParsedStatement):
            statement.description = found

    def columns_of(self, statement: NamedStatement) -> Columns | None:
        command = command_of(statement.request) if statement.request else None
        if command is None or isinstance(command, Call):
            return statement.columns
        return describe_command(self, command)

    def check_allowed(self, request: Request) -> None:
        if self.block is not None and self.block.failed:
            node = request.node()
            undoes = isinstance(node, Savepoint) and node.action == "rollback"
            if not (undoes or isinstance(node, EndTransaction)):
                self.check_not_failed()

    def start(
        self,
        request: Request,
        parameters: Sequence[object],
        is_alone: bool,
        may_queue: bool = False,
    ) -> Result:
        """Run a statement as far as its first rows. `streams` gives the others.

        With `may_queue` it may raise QueuedForLock. Then the next call must be the same.
        """
        queued = self._queued
        if queued is None:
            self._enter(request, is_alone)
        else:
            self._queued = None
            queued.wait()
            self.host.control.check()
        try:
            result = self.run_request(request, parameters, may_queue and queued is None)
        except QueuedForLock as place:
            self._queued = place.with_traceback(None)
            raise
        self._has_run = self.block is not None or request.template.is_plannable
        return result

    def leave_commit_to_finish(self, request: Request, command: Statement) -> Result | None:
        """Do all of a plain COMMIT but the commit itself. Do nothing for another command."""
        block = self.block
        if block is None or not block.explicit or block.failed:
            return None
        if not isinstance(command, EndTransaction) or not command.commit or command.chain:
            return None
        self._enter(request, True)
        block.explicit = False
        return Result("COMMIT")

    def offer_commit(self, longest_sync_seconds: float) -> Transaction | None:
        """Queue the commit that `finish` would make. If that was done, `finish` must be next."""
        block = self.block
        if block is None or block.explicit or not block.has_only_writes_to_commit:
            return None
        return block.transaction if block.transaction.offer_commit(longest_sync_seconds) else None

    def enclose(self, request: Request, is_alone: bool, action: Callable[[], T]) -> T:
        """Do something in place of a statement."""
        self._enter(request, is_alone)
        self._has_run = True
        return self._enclose(action)

    def resume(self, request: Request) -> None:
        """Go back to a statement that has rows left."""
        self._step(request.text, request.offset)
        self.check_not_failed()

    def finish(self) -> None:
        self._is_under_way = self._has_run = False
        self._leave()

    def fail(self, error: Exception) -> Error:
        self._is_under_way = self._has_run = self.host.control.cancelled = False
        self.host.control.deadline = 0
        reported = self._fail(error, self._offset)
        assert isinstance(reported, Error)
        return reported

    def _enter(self, request: Request, is_alone: bool) -> None:
        self._step(request.text, request.offset)
        if self._has_run or not is_alone:
            self.is_alone = False
            self.open_block()
        elif self.host.settings.isolation is not _READ_COMMITTED and command_of(request) is None:
            self.open_block()  # Statements that follow must share its snapshot.

    def _step(self, text: str, offset: int) -> None:
        host, self._offset = self.host, offset
        if not self._is_under_way:
            self._is_under_way = True
            self._arrive(text)
            return
        was_cancelled, began = host.control.cancelled, host.transaction_started
        self._arrive(text)
        if self._has_run:
            host.transaction_started = began
        if was_cancelled:
            self.cancel()
            host.control.check()

    def _leave(self) -> None:
        """No timer is set, since the server ends a connection that idles for too long."""
        if self.block is not None and not (self.block.explicit or self._enclosing):
            self.end_block(commit=True)


def command_of(request: Request) -> Statement | None:
    """None for a query or a change, which is not parsed if that is known already."""
    if request.template.is_plannable:
        return None
    node = request.node()
    return None if isinstance(node, Plannable) else node


def require_same_columns(promised: Columns | None, found: Columns | None) -> None:
    def shape(columns: Columns | None) -> object:
        return columns and (columns.names, [(each.oid, each.modifiers) for each in columns.types])

    if shape(promised) != shape(found):
        raise StalePlan("cached plan must not change result type")


class StalePlan(NotSupportedError):
    sqlstate = SqlState.FEATURE_NOT_SUPPORTED.value
