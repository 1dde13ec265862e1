"""The Columnar operator.

Invariant: no row is given until DuckDB has given all of them. So whenever it fails, the row engine
can start afresh, and the user sees only the row engine's errors.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Generator, Iterable, Sequence
from contextlib import ExitStack, suppress
from time import time
from typing import Any

from msgspec.structs import replace

from splicepy.cache.scanning import Reading, Scan, Unfit
from splicepy.errors import Error, OperationalError
from splicepy.executor.codegen.pipelines import Consume, Needed, Pipelines
from splicepy.executor.codegen.source import pack_columns
from splicepy.executor.columnar.answers import Answer, Batches
from splicepy.executor.columnar.engine import EngineFailure, Overflow, Stream
from splicepy.executor.columnar.remote import Fragment, Page, Workers
from splicepy.executor.columnar.service import Need
from splicepy.executor.run import Run
from splicepy.executor.runtime.reading import Bound, TableReader
from splicepy.planner.columnar.nodes import Columnar
from splicepy.planner.columnar.queries import Query, new_frame, write_query
from splicepy.planner.columnar.relations import Input
from splicepy.planner.columnar.scalars import Bindings
from splicepy.planner.columnar.terms import ROOMS, Refusal, Room
from splicepy.planner.explain import Actuals, describe_tiers
from splicepy.planner.expressions import Expr, Var, in_order
from splicepy.planner.physical.external import ExternalScan
from splicepy.planner.physical.operators import Elements, KeyBound, TableAccess
from splicepy.planner.plans import Plan, one_row
from splicepy.txn import Isolation, View
from splicepy.values.types import Row, Value


def columnar(out: Pipelines, plan: Columnar, needed: Needed, consume: Consume) -> None:
    columns = in_order(needed & plan.output_set)
    job, row = Job(plan, columns, out.actuals), pack_columns(columns)
    given = out.stream_values(one_row(), plan.values) if plan.values else "[()]"
    answer = out.once(out.call(job.answer, "run", "arguments", given))
    by_rows = out.stream(plan.source, frozenset(columns), lambda: row)
    out.scalars.never_null -= plan.output_set
    out.loop(row, out.call(_rows, "run", answer, by_rows), consume)


def _rows(run: Run, answer: Answer | None, by_rows: Iterable[Row]) -> Iterable[Row]:
    return by_rows if answer is None else answer.rows(run.host)


class Job:
    """One Columnar node of a compiled plan. Threads may share it."""

    def __init__(
        self, plan: Columnar, columns: Sequence[Var], actuals: dict[Plan, Actuals] | None = None
    ) -> None:
        self.plan, self._columns, self._actuals = plan, columns, actuals
        self._queries: dict[tuple[Room, bool], Query] = {}  # The last that each gave.
        self._first_room = 0  # Of those that have been enough.
        accesses = (node for node in plan.source.walk() if isinstance(node, TableAccess))
        self._replaces_ranges = any(each.equal or each.lower or each.upper for each in accesses)

    def answer(self, run: Run, arguments: Sequence[Value], given: Iterable[Row]) -> Answer | None:
        """None if the row engine must do the work."""
        try:
            answer = self._attempt(run, arguments, given)
        except (Refusal, Unfit, EngineFailure) as reason:
            self.note(self.plan, "Engine", f"row ({reason})")
            return None
        run.answer = answer
        return answer

    def _attempt(self, run: Run, arguments: Sequence[Value], given: Iterable[Row]) -> Answer:
        transaction = getattr(run, "transaction", None)
        if (
            self._replaces_ranges
            and transaction
            and transaction.isolation is Isolation.SERIALIZABLE
        ):
            raise Refusal("reading whole tables would fail more commits")
        run.host.control.before_wait()
        try:
            (values,) = given
        except OperationalError:
            raise
        except Error as error:  # It counts only if a row reaches it.
            raise Refusal(error.message) from None
        bindings = Bindings(arguments, run.host, dict(zip(self.plan.given, values, strict=True)))
        execution = _Execution(self, run, bindings)
        execution.require_warmth()
        for place in range(self._first_room, len(ROOMS)):
            query = self._query(bindings, ROOMS[place], execution.workers is not None)
            try:
                batches = execution.batches(query)
            except Overflow:
                if place + 1 == len(ROOMS) or not query.has_numerics:
                    raise
            else:
                self._first_room = place
                break
        return Answer(self._columns, query.terms, batches)

    def _query(self, bindings: Bindings, room: Room, is_remote: bool) -> Query:
        query = self._queries.get((room, is_remote))
        if query is None or any(bindings.value_of(node) != old for node, old in query.assumed):
            out = new_frame(bindings, room, self.plan.rows, is_remote)
            query = self._queries[room, is_remote] = write_query(
                out, self.plan.query, self._columns
            )
        return query

    def note(self, node: Plan, label: str, text: str) -> None:
        if (notes := self.notes_on(node)) is not None:
            notes[label] = text

    def notes_on(self, node: Plan) -> dict[str, str] | None:
        return None if self._actuals is None else self._actuals.setdefault(node, Actuals()).notes


class _Execution:
    def __init__(self, job: Job, run: Run, bindings: Bindings) -> None:
        self._job, self._host, self._since = job, run.host, time()
        self._run, self._bindings, self._open = run, bindings, ExitStack()
        host, accesses = run.host, job.plan.accesses
        self._service = host.columnar()
        self._readings = {each: _reading(each, bindings) for each in accesses}
        self._views: dict[TableAccess, View] = {each: run.view_for(each.as_of) for each in accesses}
        for access, reading in self._readings.items():
            self._views[access].note_read(access.storage_id, reading.start, reading.stop)
        self.workers: Workers | None = None
        if accesses and all(each.as_of is None for each in accesses) and (pool := host.workers()):
            token = run.view.portable([each.storage_id for each in accesses])
            self.workers = None if token is None else Workers(host, pool, token)

    def require_warmth(self) -> None:
        """Leave a cold cache to be filled in the background, if the row engine can read less."""
        plan, service, control = self._job.plan, self._service, self._host.control
        needs = {each: Need(reading, plan.rows[each]) for each, reading in self._readings.items()}
        if sum(need.rows for need in needs.values()) <= plan.cold_rows:
            return
        if self.workers is not None:
            missing = self.workers.missing_rows(list(needs.values()))
        else:
            missing = sum(
                service.missing_rows(self._views[a], control, n) for a, n in needs.items()
            )
        if missing > max(plan.cold_rows, 0):
            (self.workers or service).fill_soon(list(needs.values()))
            raise Refusal("the cache is cold")

    def batches(self, query: Query) -> Batches:
        host, scans = self._host, dict[Input, Scan]()

        def read(reader: Any) -> Batches:
            return Batches(host).extend(reader)

        streams = {each.name: self._stream(each, scans) for each in query.inputs}
        try:
            return self._service.engine.run(
                query.sql, streams, host.control, host.work_mem_bytes, read
            )
        finally:
            self._open.close()
            for each, scan in scans.items():
                self._service.after(scan)
                self._job.note(each.access, "Tier", describe_tiers(scan.tally))

    def _stream(self, source: Input, scans: dict[Input, Scan]) -> Stream:
        host, access = self._host, source.access
        if isinstance(access, ExternalScan):
            return self._external_stream(access)
        reading, view = self._readings[access], self._views[access]
        if source.in_key_order:
            reading = replace(reading, in_key_order=True)
        if self.workers is None:
            scan = scans[source] = self._service.scan(view, host.control, reading, self._since)
            tiers, is_whole = scan.survey()
            if is_whole and not (tiers["disk"] or tiers["store"]):
                held = list(scan.batches())
                return Stream(scan.schema, lambda: held)
            return Stream(scan.schema, scan.batches)
        tallies: dict[str, Counter[str]] = {}

        def note(page: Page) -> None:
            tally = tallies.setdefault(page.place, Counter())
            tally.update(page.tally, sent=page.size_bytes)
            text = f"{describe_tiers(tally)}, sent={tally['sent']} bytes"
            self._job.note(access, f"Tier {page.place}", text)

        assert source.fragment is not None
        fragment = Fragment(source.fragment, source.name, reading, host.work_mem_bytes, self._since)
        gathered = self.workers.gather(view, fragment, note)
        return Stream(gathered.schema, gathered.all)

    def _external_stream(self, scan: ExternalScan) -> Stream:
        reader = self._host.external.open(self._run, scan, self._job.notes_on(scan))
        operands = scan.operands(self._bindings.value_of)

        def batches() -> Iterable[Any]:
            self._open.callback(_stop, found := reader.batches(operands))
            return found

        return Stream(reader.schema, batches)


def _stop(batches: Generator[Any, None, None]) -> None:
    with suppress(ValueError):  # One of DuckDB's threads is still in it, and will drop it.
        batches.close()


def _reading(access: TableAccess, bindings: Bindings) -> Reading:
    """The span of its key ranges. Its conditions are tested all the same."""
    whole = Reading(access.table, access.column_ids)
    if not (access.equal or access.lower or access.upper):
        return whole

    def value(node: Expr) -> Value:
        if (known := bindings.value_of(node)) is None:
            raise Refusal
        return known.value

    def options(nodes: Sequence[Expr]) -> Row:
        if nodes and isinstance(nodes[0], Elements):
            return value(nodes[0].operands[0]) or (None,)
        return tuple(map(value, nodes))

    def bound(side: KeyBound | None) -> Bound:
        return None if side is None else (value(side.value), side.inclusive)

    try:
        limits = list(map(options, access.equal)), bound(access.lower), bound(access.upper)
    except Refusal:
        return whole
    ranges = list(TableReader(access.table, ()).key_ranges(*limits)) or [(b"\0", b"\0")]
    return Reading(access.table, access.column_ids, ranges[0][0], ranges[-1][1])
