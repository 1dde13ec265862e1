"""The ways to join a planned left input with one more relation, and what each costs."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Protocol

from msgspec.structs import replace

from splicepy.planner.expressions import Expr, equated
from splicepy.planner.physical import costs
from splicepy.planner.physical.costs import Choice, Methods, Ordering
from splicepy.planner.physical.estimates import Estimator
from splicepy.planner.physical.operators import HashJoin, MergeJoin, NestedLoop
from splicepy.planner.plans import (
    Aggregate,
    Filter,
    Join,
    JoinKind,
    Plan,
    Project,
    Scan,
    SetOperation,
    Sort,
    SortKey,
    SystemScan,
)
from splicepy.planner.rules.push_filters import push

_LARGEST_LOOKUP = 24  # Nodes. A lookup is planned afresh, so nested ones double the work.


class Planner(Protocol):
    estimator: Estimator
    methods: Methods

    def best(self, plan: Plan, order: tuple[SortKey, ...] = ()) -> Choice:
        """The cheapest way to run the plan, preferring one whose rows come in `order`."""


def sorted_choice(source: Choice, keys: tuple[SortKey, ...], keep: tuple[Expr, ...] = ()) -> Choice:
    if source.is_ordered_by(keys):
        return source
    result = source.under(Sort(source.plan, keys, keep), source.rows, costs.sort_cost(source.rows))
    return replace(
        result, order=tuple(Ordering(k.value, k.descending, k.nulls_first) for k in keys)
    )


class JoinMethods:
    def __init__(self, planner: Planner) -> None:
        self.planner = planner
        self._lookups: dict[tuple[Plan, tuple[int, ...]], Choice] = {}

    def options(
        self, kind: JoinKind, left: Choice, relation: Plan, conditions: Sequence[Expr]
    ) -> Iterator[Choice]:
        methods, right = self.planner.methods, self.planner.best(relation)
        rows = self._rows(kind, left, right, conditions)
        if not relation.free.isdisjoint(left.plan.output_set):
            yield _loop(kind, left, right, conditions, rows, left.rows * right.cost)
            return
        pairs = [equated(condition, relation.output_set) for condition in conditions]
        keys = [pair for pair in pairs if pair]
        rest = tuple(part for part, pair in zip(conditions, pairs, strict=True) if not pair)
        right_keys, left_keys = (tuple(pair[side] for pair in keys) for side in (0, 1))
        finishing = rows * (costs.ROW + costs.evaluation_cost(rest))

        if keys or kind == "full":
            hashing = finishing + costs.HASH_SETUP + costs.penalty(methods.hashjoin)
            join = HashJoin(kind, left.plan, right.plan, rest, left_keys, right_keys)
            yield self.hashed(join, left, right, rows, hashing)
            if kind == "inner":
                join = HashJoin(kind, right.plan, left.plan, rest, right_keys, left_keys)
                yield self.hashed(join, right, left, rows, hashing)
        if kind == "full":
            return
        if keys and methods.mergejoin:
            yield from self._merges(kind, left, relation, conditions, rows)
        looping = costs.penalty(methods.nestloop)
        pairings = left.rows * right.rows * (costs.ROW + costs.evaluation_cost(conditions))
        # A low estimate does this method far more harm than the others, so they win ties.
        caution = right.rows * costs.HASH_BUILD_ROW + 2 * costs.HASH_SETUP if keys else 0.0
        yield _loop(kind, left, right, conditions, rows, right.cost + pairings + caution + looping)
        if conditions and methods.indexscan and _can_seek(relation):
            lookup = self._lookup(relation, conditions)
            if not lookup.seeks.isdisjoint(left.plan.output_set):
                yield _loop(kind, left, lookup, (), rows, left.rows * lookup.cost + looping)

    def hashed(
        self, join: HashJoin, probe: Choice, build: Choice, rows: float, cost: float
    ) -> Choice:
        building = build.cost + build.rows * costs.HASH_BUILD_ROW
        if join.keeps_table and not probe.plan.free.isdisjoint(self.planner.estimator.rounds):
            building /= costs.ROUNDS
        cost += probe.cost + probe.rows * costs.HASH_PROBE_ROW + building
        return Choice(join, rows, cost).reading(probe, build)

    def _rows(
        self, kind: JoinKind, left: Choice, right: Choice, conditions: Sequence[Expr]
    ) -> float:
        sides = left.plan.output_set, right.plan.output_set
        matches = right.rows * self.planner.estimator.join_selectivity(conditions, *sides)
        if kind in ("semi", "anti"):
            matched = min(matches, 1.0)
            return max(left.rows * (matched if kind == "semi" else max(1 - matched, 0.1)), 1.0)
        least = {"inner": 1.0, "left": left.rows, "full": max(left.rows, right.rows)}[kind]
        return min(max(left.rows * matches, least), 1e30)

    def _lookup(self, relation: Plan, conditions: Sequence[Expr]) -> Choice:
        """The relation as read for one left row, with the join's conditions pushed into it."""
        key = relation, tuple(map(id, conditions))
        if key not in self._lookups:
            self._lookups[key] = self.planner.best(push(relation, list(conditions)))
        return self._lookups[key]

    def _merges(
        self, kind: JoinKind, left: Choice, relation: Plan, conditions: Sequence[Expr], rows: float
    ) -> Iterator[Choice]:
        keyed = [(c, pair) for c in conditions if (pair := equated(c, relation.output_set))]
        in_order = [item for item in keyed if left.is_ordered_by([SortKey(item[1][1])])]
        if not in_order and self.planner.methods.hashjoin:
            return  # Sorting to merge never beats hashing.
        keyed = in_order[:1] or keyed
        right_keys, left_keys = (tuple(pair[side] for _, pair in keyed) for side in (0, 1))
        wanted = tuple(map(SortKey, right_keys))
        sources = self.planner.best(relation), self.planner.best(relation, wanted)
        right = costs.cheapest(sorted_choice(source, wanted) for source in sources)
        left = sorted_choice(left, tuple(map(SortKey, left_keys)))
        rest = tuple(part for part in conditions if all(part is not used for used, _ in keyed))
        join = MergeJoin(kind, left.plan, right.plan, rest, left_keys, right_keys)
        sides = left.plan.output_set, relation.output_set
        on_keys = self.planner.estimator.join_selectivity([used for used, _ in keyed], *sides)
        pairings = left.rows * right.rows * on_keys * (costs.ROW + costs.evaluation_cost(rest))
        cost = right.cost + costs.HASH_SETUP + (left.rows + right.rows) * costs.MERGE_ROW + pairings
        yield left.under(join, rows, cost).reading(left, right)


def _loop(
    kind: JoinKind,
    left: Choice,
    right: Choice,
    conditions: Sequence[Expr],
    rows: float,
    cost: float,
) -> Choice:
    join = NestedLoop(kind, left.plan, right.plan, tuple(conditions))
    return left.under(join, rows, cost + rows * costs.ROW).reading(left, right)


def _can_seek(plan: Plan) -> bool:
    """Whether conditions pushed into the plan may reach a table's keys."""
    while isinstance(plan, Filter | Project | Aggregate):
        plan = plan.source
    if isinstance(plan, Join | SetOperation):
        return sum(1 for _ in islice(plan.walk(), _LARGEST_LOOKUP)) < _LARGEST_LOOKUP
    return isinstance(plan, Scan | SystemScan)
