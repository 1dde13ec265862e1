"""The statements that routines run inside a client's statement.

Invariant: they run in the client's transaction, after the mark of the statement that called them,
so whatever undoes that statement undoes them too.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from splicepy.catalog.catalog import Catalog
from splicepy.catalog.objects import Routine
from splicepy.errors import SqlState, unsupported
from splicepy.executor.recursion import deep_recursion
from splicepy.executor.run import Run
from splicepy.planner.binder.context import Binding
from splicepy.procedures.expressions import bind_call
from splicepy.procedures.nesting import Embedded, Outcome
from splicepy.procedures.variables import Resolver, still_hold
from splicepy.session.preparing import Planning, binding_for, types_of
from splicepy.session.results import Columns, Result
from splicepy.session.settings import Settings
from splicepy.session.statement_cache import Prepared
from splicepy.sql.syntax import commands as syntax
from splicepy.sql.syntax.changes import CopyFrom, CopyTo
from splicepy.sql.syntax.routines import Call, Do
from splicepy.values.types import Row, SqlType, Value, record_of

if TYPE_CHECKING:
    from splicepy.session.session import Session

_MOST_PLANS = 4  # Of one statement: for other users, settings, or types of a record.
_READING_COMMANDS = (syntax.Show, syntax.DeclareCursor, syntax.Fetch, syntax.CloseCursor)


class NestedStatements:
    """The `Nesting` of one session."""

    def __init__(self, session: Session) -> None:
        self._session, self._host = session, session.host
        self._in_use: list[tuple[int, ...]] = []  # For each open call, its statement's relations.

    @property
    def plan_key(self) -> str:
        return self._host.plan_key

    def require_execute(self, routine: Routine) -> None:
        self._host.gate.require_execute(routine)

    def check_names(self, binding: Binding) -> None:
        self._host.gate.check_names(binding)

    def enter(self, relation_id: int | None) -> object:
        session, host = self._session, self._host
        transaction = session.open_block().transaction
        suspended = transaction.suspend_statement()
        entered = transaction, suspended, session.in_use, session.is_alone, host.lend_variables
        self._in_use.append(session.in_use + ((relation_id,) if relation_id else ()))
        session.in_use, session.is_alone, host.lend_variables = (), False, None
        session.depth += 1
        return entered

    def leave(self, entered: Any) -> None:
        session = self._session
        session.depth -= 1
        self._in_use.pop()
        transaction, suspended, session.in_use, session.is_alone, lender = entered
        self._host.lend_variables = lender
        transaction.resume_statement(suspended)

    @contextmanager
    def settings_of(self, routine: Routine) -> Iterator[None]:
        host = self._host
        outer = inner = host.settings
        if routine.security_definer:
            inner = inner.acting(host.gate.definer(routine))
        for name, value in routine.settings:
            inner = host.with_setting(inner, name, value)
        host.adopt(inner)
        try:
            yield
        finally:
            host.adopt(outer if host.settings is inner else self._restored(outer, routine))

    def _restored(self, outer: Settings, routine: Routine) -> Settings:
        """What the body has set stays, apart from what the routine's own clauses name."""
        host = self._host
        settings = host.settings.acting(outer.identity)
        for name, _ in routine.settings:
            if name in outer.values:
                settings = settings.changed(name, outer.values[name])
        return settings

    def catch_up(self) -> None:
        block = self._session.open_block()
        self._host.catalog = block.catalog_for(block.start_nested())
        self._session.in_use = ()

    def savepoint(self) -> object:
        return self._session.open_block().mark()

    def roll_back_to(self, savepoint: Any) -> None:
        self._session.open_block().restore(savepoint)
        self.catch_up()

    def hold_cursor(self, name: str) -> None:
        self._host.named.cursor(name).hold = True

    def end_transaction(self, commit: bool, chain: bool) -> None:
        session, host = self._session, self._host
        modes = syntax.TransactionModes(host.transaction_isolation, host.read_only)
        session.end_block(commit)
        host.restart_clock()
        block = session.open_block()
        if chain:
            block.set_modes(modes)
        host.catalog = session.catalog()  # No snapshot yet, so SET TRANSACTION may follow.

    def run(self, statement: Embedded, values: list[Value], is_volatile: bool) -> Outcome:
        session, host = self._session, self._host
        if not statement.is_plannable:
            return self._command(statement, values, is_volatile)

        def work(run: Run, catalog: Catalog) -> Outcome:
            prepared, row_type = self._plan(statement, values, run, catalog)
            verb = prepared.program.verb
            if prepared.needs_transaction and not is_volatile:
                _refuse_unless_volatile(verb if prepared.program.writer else "SELECT FOR UPDATE")
            # Rows may be computed after the variables have changed.
            result = session.run_program(prepared, values.copy(), run)
            rows = result.rows if result.rest is None else self._all_rows(result)
            return Outcome(row_type, rows, None if verb == "SELECT" else run.row_count)

        if is_volatile:
            return session.in_statement(work)
        transaction = session.open_block().transaction
        return work(Run(host, transaction.statement_view(), transaction), host.catalog)

    def _plan(
        self, statement: Embedded, values: list[Value], run: Run, catalog: Catalog
    ) -> tuple[Prepared, SqlType | None]:
        host = self._host
        for prepared, row_type, assumed in statement.plans:
            if (
                prepared.catalog is catalog
                and prepared.plan_key == host.plan_key
                and (not assumed or still_hold(assumed, values))
                and (not prepared.statistics or host.statistics.are_current(prepared.statistics))
            ):
                return prepared, row_type
        node = statement.node
        assert isinstance(node, syntax.Plannable)
        with self._lending(statement, values) as resolver:
            planning = Planning(node, [], (), host, catalog, run.view)
        prepared = planning.compile()
        row_type = _row_type(prepared.columns)
        if planning.is_reusable:
            current = [each for each in statement.plans if each[0].catalog is catalog]
            statement.plans = [(prepared, row_type, resolver.assumed), *current[: _MOST_PLANS - 1]]
        return prepared, row_type

    @contextmanager
    def _lending(self, statement: Embedded, values: list[Value]) -> Iterator[Resolver]:
        resolver = Resolver(statement.names, values)

        def lend(binding: Binding) -> None:
            binding.variables, binding.arguments = resolver, values.copy()

        self._host.lend_variables = lend
        try:
            yield resolver
        finally:
            self._host.lend_variables = None

    def _command(self, statement: Embedded, values: list[Value], is_volatile: bool) -> Outcome:
        session, host, node = self._session, self._host, statement.node
        if isinstance(node, syntax.Begin | syntax.EndTransaction | syntax.Savepoint):
            raise unsupported("this transaction command within a routine")
        if isinstance(node, CopyFrom | CopyTo):
            raise unsupported("COPY within a routine")
        if not is_volatile and not isinstance(node, _READING_COMMANDS):
            _refuse_unless_volatile("a statement other than a query")
        if isinstance(node, syntax.SetTransaction):
            session.run_command(node, ())
            return Outcome(None, (), None)
        if is_volatile:
            self.catch_up()
        block, before = session.open_block(), host.catalog
        block.keeps_view = not is_volatile
        try:
            with self._lending(statement, values):
                result = session.run_command(node, ())
        finally:
            block.keeps_view = False
        if is_volatile:
            self.catch_up()
            self._require_undisturbed(before, host.catalog)
        count = result.row_count if result.columns is None and result.row_count >= 0 else None
        return Outcome(_row_type(result.columns), self._all_rows(result), count)

    def _require_undisturbed(self, before: Catalog, after: Catalog) -> None:
        """The enclosing statements were compiled for their relations as these were."""
        for relation_id in (each for ids in self._in_use for each in ids if before is not after):
            relation = before.objects.get(relation_id)
            if relation is not None and relation != after.objects.get(relation_id):
                raise SqlState.OBJECT_IN_USE.error(
                    f'cannot change "{relation.name}"'
                    " because it is being used by active queries in this session"
                )

    def _all_rows(self, result: Result) -> Iterator[Row]:
        yield from result.rows
        while result.rest is not None:
            yield from self._session.streams.fetch(result)


def run_routine(session: Session, node: Call | Do, parameters: Sequence[object]) -> Result:
    """CALL or DO. It may end transactions if it is all that its own consists of."""
    host, may_commit = session.host, session.is_outside_block

    def work(run: Run, catalog: Catalog) -> Result:
        session.in_use = ()
        if isinstance(node, Do):
            host.routines.run_anonymous(node, may_commit)
            return Result("DO")
        binding = binding_for(host, catalog, types_of(parameters), parameters)
        with deep_recursion():
            bound = bind_call(node.call, binding)
        host.gate.check_names(binding)
        row = host.routines.call(bound.call, bound.arguments(host, binding.arguments), may_commit)
        return Result("CALL", -1, _heading(bound.call.result), [row]) if row else Result("CALL")

    return session.in_statement(work, is_anonymous_code=isinstance(node, Do))


def heading_of_call(node: Call, binding: Binding) -> Columns:
    """The procedure's OUT arguments, which may be none."""
    return _heading(bind_call(node.call, binding).call.result)


def _heading(row_type: SqlType) -> Columns:
    fields = row_type.fields or ()
    return Columns(tuple(name for name, _ in fields), tuple(each for _, each in fields))


def _row_type(columns: Columns | None) -> SqlType | None:
    return None if columns is None else record_of(zip(columns.names, columns.types, strict=True))


def _refuse_unless_volatile(what: str) -> None:
    raise SqlState.FEATURE_NOT_SUPPORTED.error(f"{what} is not allowed in a non-volatile function")
