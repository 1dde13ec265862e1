"""One session's way to continuous aggregates: their statements, and their place in plans."""

from __future__ import annotations

from collections.abc import Iterable
from functools import partial
from time import time_ns
from typing import TYPE_CHECKING

from splicepy.aggregates.catching_up import Step, Tools, refresh, results_at
from splicepy.aggregates.definition import Definition, definition_of, maintained, scan_of_results
from splicepy.aggregates.matching import answer_from_aggregates
from splicepy.aggregates.progress import PROGRESS_KEY, ProgressReader
from splicepy.catalog import objects
from splicepy.catalog.catalog import Catalog
from splicepy.catalog.rows import CATALOG_STORAGE, object_key
from splicepy.errors import Error, SqlState
from splicepy.executor.codegen.program import compile_plan
from splicepy.executor.ddl import dropping, views
from splicepy.executor.ddl.context import SchemaChange
from splicepy.executor.recursion import deep_recursion
from splicepy.executor.run import Run
from splicepy.planner.binder.context import Binding
from splicepy.planner.binder.time_travel import UNIX_TO_SQL_EPOCH_MICROSECONDS
from splicepy.planner.folding import evaluate
from splicepy.planner.plans import Output, Pinned, Plan, ViewScan
from splicepy.planner.rules.rewrite import rewrite
from splicepy.planner.stored_plans import expand_views
from splicepy.session.operators import OperatorChooser, statistics_of
from splicepy.session.preparing import Planning
from splicepy.sql.syntax.aggregates import CreateAggregate, DropAggregate, RefreshAggregate
from splicepy.txn import ConflictMode, Isolation, LockMode, LockWait, RestartStatement, View
from splicepy.values.types import Row

if TYPE_CHECKING:
    from splicepy.session.session import Session


class SessionAggregates:
    def __init__(self, session: Session) -> None:
        self._session = session
        self.progress = ProgressReader(session.database.manager)

    def _tools(self, catalog: Catalog, view: View) -> Tools:
        host = self._session.host
        statistics = partial(statistics_of, host, catalog, view=view.untracked())

        def query(at: View, root: Output) -> Iterable[Row]:
            with deep_recursion():
                optimized = OperatorChooser(host, catalog, statistics).choose(rewrite(root))
                program = compile_plan(optimized.plan, catalog, None, not host.manager.is_local)
                return program.rows(Run(host, at), ())

        return Tools(
            host, self.progress, lambda at: partial(query, at), lambda table: statistics(table).rows
        )

    def use(self, root: Output, binding: Binding, view: View, operators: OperatorChooser) -> Plan:
        """The rewritten plan, reading aggregates' results wherever those can serve this run."""
        host, catalog = self._session.host, binding.catalog
        self._session.database.background.start_for(catalog)
        tools, known = self._tools(catalog, view), dict[int, Pinned | None]()

        def pin(definition: Definition) -> Pinned | None:
            binding.reusable = False
            if definition.view.id not in known:
                known[definition.view.id] = results_at(tools, definition, view)
            return known[definition.view.id]

        def is_built(definition: Definition) -> bool:
            found = self.progress.of(definition, view.committed()) is not None
            binding.reusable &= found  # It soon will be.
            return found

        def instead(scan: ViewScan) -> Plan | None:
            definition = maintained(catalog).get(scan.view.id)
            if definition and scan.as_of is None and (pinned := pin(definition)):
                return scan_of_results(scan, definition.results, pinned)
            return None

        expanded = expand_views(root, instead)
        assert isinstance(expanded, Output)
        rewrites = host.settings.methods.rewrites
        answered = answer_from_aggregates(
            expanded,
            catalog,
            lambda value: evaluate(value, binding.arguments, host),
            is_built,
            lambda candidate: operators.row_cost(rewrite(candidate)),
            pin,
        )
        return rewrite(answered, rewrites)

    def create(self, change: SchemaChange, node: CreateAggregate) -> None:
        # Binding it checks the privileges, before any row is read.
        Planning(node.query, [], (), self._session.host, change.catalog, change.run.view)
        if (created := views.create_aggregate(change, node)) is None:
            return
        change.publish()
        definition, run = definition_of(change.catalog, created), change.run
        committed = run.view.committed()
        parents = (self.progress.of(each, committed) for each in definition.parents.values())
        if node.with_data and all(parents):  # Else the background computes it after its parents.
            refresh(self._tools(change.catalog, run.view), definition, run.transaction, run.view)

    def drop(self, change: SchemaChange, node: DropAggregate) -> None:
        for name in node.names:
            if found := change.find(name):
                _require_aggregate(found, name.name)
        dropping.drop(change, node)

    def refresh_named(self, node: RefreshAggregate) -> None:
        host, name = self._session.host, node.name
        host.gate.check(node, catalog := host.refresh_catalog())
        host.require_writable("REFRESH CONTINUOUS AGGREGATE")
        found = catalog.resolve(name.schema, name.name, host.search_path, name.position)
        definition = definition_of(catalog, _require_aggregate(found, name.name))
        for view_id in dict.fromkeys(each.view.id for each in definition.ancestry()):
            self.refresh(view_id, LockWait.BLOCK)

    def refresh(self, view_id: int, wait: LockWait) -> None:
        """In a transaction of its own."""
        host, database = self._session.host, self._session.database
        transaction = host.manager.begin(host.control, Isolation.READ_COMMITTED)
        host.control.conflict_mode = ConflictMode.WAIT  # Meeting the background is no conflict.

        def current() -> tuple[View, objects.View | None]:
            catalog = host.catalog = database.catalogs.at(view := transaction.start_statement())
            return view, next((each for each in catalog.aggregates if each.id == view_id), None)

        def lock(storage: int, key: bytes, mode: LockMode) -> bool:
            try:
                return transaction.lock(storage, key, mode, wait)
            except RestartStatement:  # The lock is held, and a later snapshot follows.
                return True

        keep_defined = partial(lock, CATALOG_STORAGE, object_key(view_id), LockMode.KEY_SHARE)
        try:
            if (found := current()[1]) is None or found.continuous is None:
                return
            start = transaction.savepoint()
            if not keep_defined():
                return
            transaction.rollback_to(start)  # DROP must not wait for hours of computing.
            if not lock(found.continuous.state_storage, PROGRESS_KEY, LockMode.UPDATE):
                return
            view, found = current()
            if found is not None:
                tools = self._tools(host.catalog, view)
                with deep_recursion():
                    refresh(tools, definition_of(host.catalog, found), transaction, view)
                if keep_defined() and current()[1] is not None:
                    transaction.commit()
            database.background.errors.pop(view_id, None)
        finally:
            host.control.conflict_mode = host.settings.conflict_mode
            transaction.rollback()
            host.statistics.transaction_ended(transaction.committed)

    def status_rows(self) -> list[Row]:
        """Those of `splicepy.aggregates`, as of the newest commit."""
        host, database = self._session.host, self._session.database
        catalog = database.catalogs.at(view := host.manager.read_view(host.control))
        rows: list[Row] = []
        for each in catalog.aggregates:
            figures: Row = None, None, None
            error = database.background.errors.get(each.id)
            try:
                figures = self._figures(catalog, definition_of(catalog, each), view)
            except Error as failure:
                if failure.sqlstate == SqlState.QUERY_CANCELED:
                    raise
                error = failure.message
            rows.append((catalog.objects[each.schema_id].name, each.name, *figures, error))
        return rows

    def _figures(self, catalog: Catalog, definition: Definition, view: View) -> Row:
        step = Step(self._tools(catalog, view), definition, view, {})
        if step.progress is None:
            return None, None, None
        since = refreshed = step.progress.unix_microseconds
        is_known = step.find_changes() is not None
        if step.first_slot is not None:
            since = self._session.host.manager.feed.time_of(step.first_slot)
        lag = max(time_ns() // 1000 - since, 0) if step.changed_rows or not is_known else 0
        changed = step.changed_rows if is_known else None
        return refreshed - UNIX_TO_SQL_EPOCH_MICROSECONDS, (0, 0, lag), changed


def _require_aggregate(relation: objects.Relation, name: str) -> objects.View:
    if not (isinstance(relation, objects.View) and relation.continuous):
        raise SqlState.WRONG_OBJECT_TYPE.error(f'"{name}" is not a continuous aggregate')
    return relation
