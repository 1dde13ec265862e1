"""Choosing, by cost, which parts of a plan the columnar engine runs.

The plan is chosen again from the top, and each part that DuckDB can do whole is weighed against
the row engine's plan for it. Costs assume a warm cache: whether it is warm is known only when the
plan runs, and `Columnar.cold_rows` says what to do then.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from math import inf

from msgspec.structs import asdict, replace

from splicepy.planner import plans as p
from splicepy.planner.change_plans import Modify
from splicepy.planner.columnar.joins import FAR_SMALLER
from splicepy.planner.columnar.nodes import Columnar, RightHashJoin
from splicepy.planner.columnar.queries import new_frame, write_query
from splicepy.planner.columnar.relations import Relations
from splicepy.planner.columnar.reshaping import (
    detach_subqueries,
    group_twice,
    lift_conditions,
    reshape,
)
from splicepy.planner.columnar.scalars import Bindings
from splicepy.planner.columnar.terms import ROOMS, Refusal, of_column
from splicepy.planner.expressions import Case, Coalesce, Expr, Or, Subquery, Var, free_in
from splicepy.planner.physical import costs
from splicepy.planner.physical.access import AccessPlanner, with_filter
from splicepy.planner.physical.costs import Choice, Methods
from splicepy.planner.physical.join_methods import JoinMethods
from splicepy.planner.physical.operators import HashJoin, TableAccess
from splicepy.planner.physical.optimizer import Optimized, Optimizer
from splicepy.planner.plans import Plan, SortKey

_SETUP = 3000.0
_SPEEDUP = 30.0  # Of DuckDB over the row engine, for the same operators.
_COLD_ROW = costs.SCAN_ROW + 0.2  # Reading a row into the cache.
_HANDED_VALUE = 0.1  # Making a Python value of an Arrow one.
_EXPORTED_VALUE = 0.5  # The reverse.
_STREAMED_SHARE = 0.1  # A plain scan that gives more of its rows is left to stream them.
_HASHING = Methods(indexscan=False, mergejoin=False)


def choose_columnar(
    rows: Optimizer, logical: Plan, bindings: Bindings, least_cost: float, is_forced: bool
) -> Optimized | None:
    """None if the row engine should do it all."""
    logical = reshape(logical, rows.methods.rewrites)
    chooser = _Chooser(rows, logical, bindings, least_cost, is_forced)
    optimized = chooser.optimized(logical)
    return optimized if any(isinstance(n, Columnar) for n in optimized.plan.walk()) else None


def choose_for_export(rows: Optimizer, logical: p.Output, bindings: Bindings) -> Optimized | None:
    """An Output of columns, over a Columnar; None if making Arrow from rows would be faster."""
    source, columns = p.as_columns(logical.source, logical.values)
    chooser = _Chooser(rows, logical, bindings, 0, False)
    theirs = rows.best(source)
    allowance = theirs.cost + theirs.rows * len(columns) * (_EXPORTED_VALUE + _HANDED_VALUE)
    ours = chooser.whole(source, theirs, allowance)
    if ours is None or ours.cost > allowance:
        return None
    chooser.settled[source] = ours
    return chooser.optimized(p.Output(source, columns))


class _HashedJoins(JoinMethods):
    def hashed(
        self, join: HashJoin, probe: Choice, build: Choice, rows: float, cost: float
    ) -> Choice:
        if join.kind in ("semi", "anti") and join.right_keys:
            # Each right row must match few left rows, or the matches outnumber both.
            keys = max(map(self.planner.estimator.distinct, (*join.left_keys, *join.right_keys)))
            if probe.rows * FAR_SMALLER < build.rows and probe.rows <= keys:
                return super().hashed(RightHashJoin(**asdict(join)), build, probe, rows, cost)
        return super().hashed(join, probe, build, rows, cost)


class _Hasher(Optimizer):
    """Plans for DuckDB, which scans and hashes, and keeps no order."""

    def __init__(self, rows: Optimizer, logical: Plan) -> None:
        scans = (node for node in logical.walk() if isinstance(node, p.Scan))
        indexes = frozenset(index.id for scan in scans for index in scan.table.indexes)
        access = AccessPlanner(rows.estimator, Methods(), indexes, False)
        super().__init__(rows.estimator, _HASHING, access, _HashedJoins)

    def choose(self, plan: Plan, order: tuple[SortKey, ...]) -> Choice:
        if order:
            return self.best(plan)
        return replace(super().choose(plan, ()), order=(), fixed=frozenset())


class _Chooser(Optimizer):
    def __init__(
        self, rows: Optimizer, logical: Plan, bindings: Bindings, least_cost: float, is_forced: bool
    ) -> None:
        super().__init__(rows.estimator, rows.methods, rows.access)
        self._rows, self._hasher, self._bindings = rows, _Hasher(rows, logical), bindings
        self._least_cost, self._is_forced = least_cost, is_forced
        self.common_rows = rows.common_rows
        # Copying a table for a statement that then changes it would be work for nothing.
        self._written = frozenset(() if is_forced else _written_tables(logical))
        self.settled: dict[Plan, Choice] = {}  # Parts that are not left to `choose`.

    def optimized(self, logical: Plan) -> Optimized:
        found = super().optimized(logical)
        return replace(
            found, estimates=self._rows.estimates | self._hasher.estimates | self.estimates
        )

    def for_subquery(self, subquery: Subquery) -> Optimizer:
        stops_early = subquery.kind == "exists" and _is_pipeline(subquery.plan)
        return self._rows if stops_early and not self._is_forced else self

    def choose(self, plan: Plan, order: tuple[SortKey, ...]) -> Choice:
        if self.settled or plan.free:
            return self.settled.get(plan) or super().choose(plan, order)
        theirs = self._rows.best(plan, order)
        allowance = theirs.cost % costs.DISABLED
        if isinstance(plan, p.Limit) and _is_pipeline(plan.source):
            allowance *= theirs.rows / self._rows.best(plan.source).rows
        is_left = order or allowance < self._least_cost or self._streams(plan, theirs)
        if is_left and not self._is_forced:
            return theirs
        ours = self._largest_part(plan, theirs, allowance)
        if ours is not None and (self._is_forced or ours.cost < allowance):
            return ours
        staged = group_twice(plan, self._can_write) if isinstance(plan, p.Aggregate) else None
        if staged is not None and self._is_forced:
            return self.best(staged)
        return costs.cheapest(
            [super().choose(plan, order), *([self.best(staged)] if staged else [])]
        )

    def _streams(self, plan: Plan, theirs: Choice) -> bool:
        """Whether it hands out much of one table: DuckDB would compute all of that first."""
        if not (isinstance(plan, p.Output) and _is_pipeline(plan.source)):
            return False
        scans = [node for node in plan.walk() if isinstance(node, p.Scan)]
        return len(scans) == 1 and theirs.rows > _STREAMED_SHARE * self._rows.best(scans[0]).rows

    def _largest_part(self, plan: Plan, theirs: Choice, allowance: float) -> Choice | None:
        if isinstance(plan, p.Output) or plan.writes:
            return None
        if ours := self.whole(plan, theirs, allowance):
            return ours
        rest, lifted = lift_conditions(plan, self._can_write)
        ours = self.whole(rest, self._rows.best(rest), allowance) if lifted else None
        return ours and with_filter(ours, lifted, theirs.rows)

    def whole(self, plan: Plan, theirs: Choice, allowance: float) -> Choice | None:
        """None unless DuckDB can do all of the plan. `allowance` is the alternative's cost."""
        scans = [node for node in plan.walk() if isinstance(node, p.Scan)]
        if not scans or plan.is_volatile or any(s.table.id in self._written for s in scans):
            return None
        detached, values = detach_subqueries(plan)
        if not self._is_forced and self._is_risky(plan, detached, values, allowance):
            return None
        query = self._hasher.finish(detached)
        if not self._succeeds(values, lambda out: write_query(out, query, ())):
            return None
        rows, hashing = self._hasher.estimates[query]
        cost = _SETUP + hashing / _SPEEDUP + rows * _HANDED_VALUE * min(len(plan.outputs) + 1, 6)
        cold_rows = inf if self._is_forced else (allowance - cost) / _COLD_ROW
        if _scans_as_much(theirs.plan, query):
            cold_rows = inf
        sizes = {node: self._hasher.estimates[node][0] for node in query.walk()}
        node = Columnar(theirs.plan, query, tuple(values), tuple(values.values()), sizes, cold_rows)
        return Choice(node, theirs.rows, cost, inputs=(theirs,))

    def _is_risky(
        self, plan: Plan, detached: Plan, values: dict[Var, Expr], allowance: float
    ) -> bool:
        """Whether DuckDB may do far more work than the estimates, which cannot tell, suggest."""
        accesses = (n for n in self._rows.finish(plan).walk() if isinstance(n, TableAccess))
        if any(_is_range_lookup(each) for each in accesses):
            return True  # A join on a range, which an index answers and DuckDB tries on all pairs.
        parts = (part for n in detached.walk() for each in n.expressions for part in each.walk())
        optional = free_in(part for part in parts if isinstance(part, Case | Coalesce | Or))
        return any(
            isinstance(value, Subquery)
            and var in optional
            and self.best(value.plan).cost > allowance
            for var, value in values.items()
        )

    def _can_write(self, condition: Expr) -> bool:
        stub = p.Filter(p.one_row(), (condition,))
        detached, values = detach_subqueries(stub)
        (planned,) = detached.map_subplans(self._hasher.finish).expressions

        def write(out: Relations) -> None:
            for var in free_in([planned]).difference(values):
                out.scalars.terms[var] = of_column("c", var.type, ROOMS[0])
            out.scalars.term(planned)

        return self._succeeds(values, write)

    def _succeeds(self, values: dict[Var, Expr], write: Callable[[Relations], object]) -> bool:
        bindings = replace(self._bindings, given=dict.fromkeys(values))
        try:
            write(new_frame(bindings, ROOMS[0], {}))
        except Refusal:
            return False
        return True


def _is_range_lookup(access: TableAccess) -> bool:
    bounds = (bound.value for bound in (access.lower, access.upper) if bound)
    return bool(free_in(bounds)) and not any(map(free_in, access.equal))


def _written_tables(plan: Plan) -> Iterator[int]:
    for node in plan.walk():
        if isinstance(node, Modify) and node.old is not None:
            yield node.table.id
        elif isinstance(node, p.LockRows):
            yield from (target.table.id for target in node.targets)


def _is_pipeline(plan: Plan) -> bool:
    """Whether the row engine can give its first rows before it has read all of its input."""
    while isinstance(plan, p.Filter | p.Project | p.Expand):
        plan = plan.source
    return isinstance(plan, p.Scan | p.Join | p.SetOperation)


def _scans_as_much(theirs: Plan, ours: Plan) -> bool:
    """Whether the row engine would read the same rows from the store."""

    def reads(plan: Plan) -> set[tuple[int, tuple[Expr, ...]]]:
        accesses = (node for node in plan.walk() if isinstance(node, TableAccess))
        return {(each.storage_id, each.conditions) for each in accesses}

    stops_early = any(isinstance(node, p.Limit) for node in theirs.walk())
    return not stops_early and reads(ours) <= reads(theirs)
