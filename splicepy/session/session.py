"""One client's conversation with the database. Threads that share a session take turns."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from functools import partial
from itertools import islice
from time import monotonic, thread_time, time
from traceback import clear_frames
from typing import TypeVar
from weakref import proxy

from splicepy.access.identity import conceal_password
from splicepy.catalog.catalog import Catalog
from splicepy.catalog.rows import CATALOG_STORAGE, object_key
from splicepy.errors import DataError, Error, IntegrityError, InterfaceError, SqlState
from splicepy.executor.run import Run
from splicepy.executor.runtime.spool import materialize
from splicepy.session.commands import run_command
from splicepy.session.database import Database
from splicepy.session.ending import leave_nothing_behind, prepare_commit
from splicepy.session.host import SessionHost
from splicepy.session.preparing import (
    Typed,
    cached_plan,
    find_plan,
    is_plain_insert,
    make_arguments,
)
from splicepy.session.results import Result
from splicepy.session.row_batches import insert_all
from splicepy.session.statement_cache import Prepared, Request
from splicepy.session.streams import BATCH_ROWS, OpenStreams
from splicepy.session.transaction_block import TransactionBlock, in_failed_block
from splicepy.sql.syntax.changes import Insert
from splicepy.sql.syntax.commands import Plannable, Statement
from splicepy.sql.syntax.routines import Call, Do
from splicepy.txn import Isolation, QueuedForLock, RestartStatement
from splicepy.values.python import type_of
from splicepy.values.types import Row, Value

T = TypeVar("T")
_READ_COMMITTED, _SERIALIZABLE = Isolation.READ_COMMITTED, Isolation.SERIALIZABLE
_MOST_RERUN_SECONDS = 0.25  # Of processor time, before a statement that restarts locks its table.


class Session:
    def __init__(
        self,
        target: str | os.PathLike[str] | Database,
        autocommit: bool,
        user: str | None = None,
        settings: Mapping[str, str] | None = None,
    ) -> None:
        """The caller answers for `user` being who it says. With none, it is the first superuser.
        `settings` are those that the session starts with, and that RESET goes back to.
        A session that is given the Database itself does not keep it open."""
        self.database = target if isinstance(target, Database) else Database.acquire(target)
        self._keeps_open = self.database is not target
        self.autocommit = autocommit  # Without it, any statement opens a transaction block.
        try:
            self.host = SessionHost(self.database, proxy(self))
            self.host.log_in(user, settings or {})
        except BaseException:
            self._release()
            raise
        self.named = self.host.named
        self.streams = OpenStreams(self.host)
        self.block: TransactionBlock | None = None
        self.depth = 0  # Routines that are running.
        self.in_use: tuple[int, ...] = ()  # The relations of the running plan.
        self.closed = False
        self.is_alone = True  # The running statement is the only one of its text.
        self._mutex = threading.RLock()
        self.lock: AbstractContextManager[object] = self._mutex
        self._idle_timer: threading.Timer | None = None
        self._idled_out = False
        self._enclosing = 0  # Running calls whose caller's code may use this session again.
        self._texts = self.database.statements.texts
        self.database.sessions[self.host.control.session_id] = self

    def execute(
        self,
        text: str,
        parameters: Sequence[object] = (),
        between: Callable[[Result], None] | None = None,
    ) -> list[Result]:
        """Run the statements of a text, as one transaction unless they say otherwise.

        `between` is given each result but the last, before the next statement runs.
        """
        with self.lock:
            request = None
            try:
                self._arrive(text)
                requests = self._texts.get(text) or self.database.statements.read(text)
                if len(requests) == 1:
                    request = requests[0]
                    results = [self.run_request(request, parameters)]
                else:
                    results, self.is_alone = [], False
                    if parameters and requests:
                        message = "cannot insert multiple commands into a prepared statement"
                        raise SqlState.SYNTAX_ERROR.error(message)
                    for request in requests:  # A syntax error anywhere stops them all.
                        request.node()
                    for request in requests:
                        self.open_block()
                        results.append(self.run_request(request, ()))
                        if between is not None and request is not requests[-1]:
                            self._enclose(partial(between, results[-1]))
                if self.block is not None:
                    self._leave()
                return results
            except BaseException as error:
                raise self._fail(error, request.offset if request else 0) from error.__cause__

    def execute_many(self, text: str, parameter_rows: Iterable[Sequence[object]]) -> Result:
        """Run one statement for each row of parameters, in one transaction."""

        def run_all() -> Result:
            requests = self._texts.get(text) or self.database.statements.read(text)
            if len(requests) != 1:
                raise SqlState.SYNTAX_ERROR.error("executemany takes exactly one statement")
            request, self.is_alone = requests[0], False
            self.open_block()
            node = request.node()
            if isinstance(node, Insert) and is_plain_insert(node) and not node.returning:
                return Result("INSERT", insert_all(self, request, parameter_rows))
            total = Result("", 0)
            for row in parameter_rows:
                result = self.run_request(request, row)
                total = Result(result.command, total.row_count + max(result.row_count, 0))
            return total

        return self.perform(text, run_all)

    def perform(self, description: str, action: Callable[[], T]) -> T:
        """Do something as if it were a text of statements: it fails or commits as one would."""
        with self.lock:
            try:
                self._arrive(description)
                outcome = self._enclose(action)
                self._leave()
                return outcome
            except BaseException as error:
                raise self._fail(error) from error.__cause__

    def fetch(self, result: Result) -> list[Row]:
        """The next rows of a result whose `rest` is set."""
        return self.go_on(result, self.streams.fetch)

    def go_on(self, result: Result, action: Callable[[Result], T]) -> T:
        """Do more of the work of the statement that gave a result."""
        with self.lock:
            block = self.block
            in_block = block is not None and self.streams.results.get(result) is block.transaction
            try:
                self._arrive(self.host.control.statement)
                outcome = action(result)
                self._leave()
                return outcome
            except BaseException as error:
                raise (self._fail(error) if in_block else _as_error(error)) from error.__cause__

    def end(self, commit: bool) -> None:
        """End the transaction block, if there is one. A failed one is rolled back."""
        with self.lock:
            try:
                self._idled_out = self._idled_out and commit
                self._arrive("COMMIT" if commit else "ROLLBACK")
                self.end_block(commit)
            except BaseException as error:
                raise self._fail(error) from error.__cause__

    def catalog(self) -> Catalog:
        """The schema as the next statement would see it. This starts no transaction."""
        with self.lock:
            block = self.block
            if block is None or block.failed or not block.has_snapshot:
                return self.database.catalogs.at(self.host.manager.read_view(self.host.control))
            view = block.start_nested() if self.depth else block.transaction.start_statement()
            return block.catalog_for(view)

    @property
    def is_outside_block(self) -> bool:
        """Whether the running statement is a transaction of its own."""
        return self.is_alone and (
            self.autocommit if self.block is None else not self.block.explicit
        )

    @property
    def is_busy(self) -> bool:
        """Whether another thread is running a statement in it."""
        if is_free := self._mutex.acquire(blocking=False):
            self._mutex.release()
        return not is_free

    def check_open(self) -> None:
        if self.closed:
            error = InterfaceError("the connection is closed")
            error.sqlstate = SqlState.CONNECTION_DOES_NOT_EXIST.value
            raise error

    def check_not_failed(self) -> None:
        if self.block is not None and self.block.failed:
            raise in_failed_block()

    def cancel(self) -> None:
        """Stop the running statement. Any thread, or a signal handler, may call this."""
        self.host.control.cancelled = True

    def close(self) -> None:
        with self.lock:
            if self.closed:
                return
            self.closed = True
            try:
                self._stop_idle_timer()
                self.streams.abandon()
                self.end_block(commit=False)
                leave_nothing_behind(self)
            finally:
                self.host.gate.log_out()
                self._release()

    def open_block(self, isolation: Isolation | None = None) -> TransactionBlock:
        if self.block is None:
            host = self.host
            isolation = isolation or host.settings.isolation
            catalogs = self.database.catalogs
            self.block = TransactionBlock(
                host, catalogs, self.streams, isolation, not self.autocommit
            )
        return self.block

    def end_block(self, commit: bool) -> bool:
        """Whether it committed."""
        block, host = self.block, self.host
        if block is None:
            return commit
        if commit and (host.deferred or host.temporary_schema) and not block.failed:
            try:
                prepare_commit(self)
            except BaseException:
                self.end_block(commit=False)
                raise
        self.block = None
        committed = False
        try:
            if commit and not block.failed:
                block.commit()
                committed = True
            else:
                block.roll_back()
            return committed
        finally:
            host.statistics.transaction_ended(committed)
            host.read_only, host.transaction_isolation = host.settings.read_only, None

    def in_statement(self, work: Callable[[Run, Catalog], T], is_anonymous_code: bool = False) -> T:
        """Do the work of one statement, again if READ COMMITTED meets a newer row."""
        host, block = self.host, self.block
        if block is None:
            # On its own, a statement can always start over, so it need not fail on a conflict.
            isolation = host.settings.isolation
            alone = self.autocommit and isolation is not _SERIALIZABLE
            block = self.open_block(_READ_COMMITTED if alone else None)
            block.keeps_snapshot = alone and isolation is not _READ_COMMITTED
        elif block.failed:
            raise in_failed_block()
        block.last_run = None
        transaction, first_restart, attached = block.transaction, 0.0, len(block.attached)
        while True:
            view = block.start_nested() if self.depth else transaction.start_statement()
            catalog = host.catalog = block.catalog_for(view)
            has_more_to_undo = catalog.has_routines or host.deferred or is_anonymous_code
            mark = block.mark(with_writes=False) if has_more_to_undo else None
            try:
                try:
                    outcome = work(Run(host, view, transaction), catalog)
                except (DataError, IntegrityError):
                    # The row that is blamed may have been computed from one that has changed.
                    transaction.await_locks()
                    raise
                transaction.await_locks()
                return outcome
            except RestartStatement as restart:
                if self.depth and block.keeps_snapshot:
                    raise  # Only the client's statement can take a newer one.
                block.restart_statement(mark, attached)
                host.control.check()
                # Rows that are inserted and soon updated could make it start over for ever.
                first_restart = first_restart or thread_time()
                if thread_time() - first_restart >= _MOST_RERUN_SECONDS:
                    transaction.keep_writers_out(restart.table)
            except QueuedForLock:
                block.restart_statement(mark, attached)
                raise
            finally:
                transaction.may_queue = False

    def run_program(
        self, prepared: Prepared, arguments: Sequence[Value], run: Run, first_rows: int = BATCH_ROWS
    ) -> Result:
        program, writer, block = prepared.program, prepared.program.writer, self.block
        if block is not None and block.transaction.isolation is _SERIALIZABLE:
            # TRUNCATE and its like write no row that was read, only the table's definition.
            run.view.get_many(CATALOG_STORAGE, list(map(object_key, prepared.tables)))
        if self.host.read_only and prepared.changes_database:
            self.host.require_writable(program.verb if writer else "SELECT FOR UPDATE")
        if writer is not None and block is not None and writer not in block.open_writers:
            writer.open(run)
            block.open_writers.add(writer)
        self.in_use = prepared.relations
        rows = program.rows(run, arguments)
        if prepared.holds_output and prepared.columns is not None:
            rows = materialize(self.host, rows)
        if writer is not None:
            writer.close(run)
            if prepared.columns is None:
                return Result(program.verb, run.row_count)
        rest = iter(rows)
        first = list(islice(rest, first_rows))
        result = Result(program.verb, len(first), prepared.columns, first)
        if len(first) == first_rows:
            result.rest, result.fetched = rest, first_rows
            result.row_count = run.row_count if writer else -1
            if not prepared.holds_output:
                result.origin = prepared, arguments, run
                self.streams.results[result] = block.transaction if block else None
        return result

    def run_request(
        self, request: Request, parameters: Sequence[object], may_queue: bool = False
    ) -> Result:
        """Run one statement, within `execute` or `perform`. For `may_queue`, see QueuedForLock."""
        template, host = request.template, self.host
        types = parameters.types if type(parameters) is Typed else list(map(type_of, parameters))
        if self.block is None and self.autocommit and not template.needs_transaction:
            view = host.manager.read_view(host.control)
            catalog = host.catalog = self.database.catalogs.at(view)
            prepared = find_plan(request, types, parameters, host, catalog, view)
            if not prepared.holds_output:
                arguments = make_arguments(prepared, request, parameters)
                return self.run_program(prepared, arguments, Run(host, view))
        block = self.block
        if block is not None and block.last_run is not None and template.only_writes:
            # It needs no view, and only a savepoint can undo it, so it joins the statement before.
            known = cached_plan(request, types, host, host.catalog)
            if known is not None and known.only_writes:
                block.last_run.row_count = 0
                arguments = make_arguments(known, request, parameters)
                return self.run_program(known, arguments, block.last_run)
        if not template.is_plannable:
            node = request.node()
            if not isinstance(node, Plannable):
                return self.run_command(node, parameters)
            template.is_plannable = True

        def work(run: Run, catalog: Catalog) -> Result:
            prepared = find_plan(request, types, parameters, host, catalog, run.view)
            template.only_writes = prepared.only_writes
            restarts = run.transaction.isolation is _READ_COMMITTED
            run.transaction.may_queue = may_queue and restarts and prepared.leaves_no_trace
            result = self.run_program(prepared, make_arguments(prepared, request, parameters), run)
            if self.block is not None and not restarts:
                self.block.last_run = run
            return result

        return self.in_statement(work)

    def run_command(self, node: Statement, parameters: Sequence[object]) -> Result:
        self.in_use = ()
        if isinstance(node, Call | Do):
            from splicepy.session.nested import run_routine

            return run_routine(self, node, parameters)
        return run_command(self, node, parameters)

    def _release(self) -> None:
        if self._keeps_open:
            self.database.release()

    def _enclose(self, action: Callable[[], T]) -> T:
        """Run code that may call this session; such a call does not end the transaction."""
        self._enclosing += 1
        try:
            outcome = action()
        finally:
            self._enclosing -= 1
        if self.block is not None and not self.block.explicit:
            self.check_not_failed()
        return outcome

    def _arrive(self, text: str) -> None:
        if self.closed:
            self.check_open()
        host = self.host
        control, timeout = host.control, host.settings.statement_timeout_seconds
        control.statement, control.cancelled = text, False
        control.deadline = timeout and monotonic() + timeout
        host.statement_started = time()
        self.is_alone = True
        if self.block is None:
            host.transaction_started = host.statement_started
        elif self._idle_timer is not None:
            self._stop_idle_timer()
            if self._idled_out:
                self._idled_out = False
                message = "the transaction was rolled back due to idle-in-transaction timeout"
                raise SqlState.IDLE_IN_TRANSACTION_TIMEOUT.error(message)

    def _leave(self) -> None:
        block = self.block
        if block is None or self._enclosing:
            return
        if not block.explicit:
            self.end_block(commit=True)
        elif seconds := self.host.settings.idle_timeout_seconds:
            self._idle_timer = threading.Timer(seconds, self._idle_out)
            self._idle_timer.daemon = True
            self._idle_timer.start()

    def _fail(self, error: BaseException, offset: int = 0) -> BaseException:
        if self.block is not None and (self.block.explicit or self._enclosing):
            self.block.fail()
            self._leave()
        else:
            self.end_block(commit=False)
        if isinstance(error, Error) and error.position:
            error.position += offset
        if isinstance(error, Error):
            conceal_password(error, self.host.control.statement)
        if isinstance(error, Error | KeyboardInterrupt):
            clear_frames(error.__traceback__)  # Their views would hold up reclaiming.
        return _as_error(error)

    def _idle_out(self) -> None:
        with self.lock:
            if self._idle_timer is threading.current_thread() and self.block is not None:
                self.streams.abandon()
                self.block.abort()
                self._idled_out = True

    def _stop_idle_timer(self) -> None:
        if self._idle_timer is not None:
            self._idle_timer.cancel()
            self._idle_timer = None


def _as_error(error: BaseException) -> BaseException:
    """Give a SQLSTATE to what has none. An interrupt stays what it is."""
    if isinstance(error, Error) or not isinstance(error, Exception):
        return error
    if isinstance(error, RecursionError):
        return SqlState.STATEMENT_TOO_COMPLEX.error("statement is nested too deeply")
    if isinstance(error, MemoryError):
        return SqlState.OUT_OF_MEMORY.error("out of memory")
    internal = SqlState.INTERNAL_ERROR.error(f"internal error: {type(error).__name__}: {error}")
    return internal.with_traceback(error.__traceback__)
