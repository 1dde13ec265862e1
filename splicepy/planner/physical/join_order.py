"""Choosing the order of joins.

A tree of joins is flattened into relations and conditions. A relation on the right of a left,
semi or anti join keeps that join's kind and conditions, and may be added as soon as the
relations that those conditions read are there. Plans then grow by one relation at a time,
keeping the cheapest for each set of relations: exhaustively for a few relations, and only the
most promising sets for many.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from msgspec import Struct

from splicepy.planner.expressions import Expr, Var, equated, free_in
from splicepy.planner.physical import costs
from splicepy.planner.physical.access import with_filter
from splicepy.planner.physical.costs import Choice
from splicepy.planner.physical.join_methods import JoinMethods, Planner
from splicepy.planner.plans import Distinct, Filter, Join, JoinKind, Plan, SortKey

_SEARCH_EFFORT = 2500  # Sets kept at each size, times the square of the number of relations.


class _Relation(Struct, frozen=True):
    plan: Plan
    kind: JoinKind
    conditions: tuple[Expr, ...] = ()  # Those of its own left, semi or anti join.


class JoinSearch:
    """Sets of relations are bit masks."""

    def __init__(self, planner: Planner, joins: JoinMethods, root: Plan) -> None:
        self._planner, self._joins = planner, joins
        self._relations: list[_Relation] = []
        conditions: list[Expr] = []
        self._flatten(root, conditions)
        self._bits = {
            var: 1 << place
            for place, relation in enumerate(self._relations)
            for var in relation.plan.outputs
        }
        self._everything = (1 << len(self._relations)) - 1
        self._conditions = [(part, self._reads(part)) for part in conditions]
        self._prerequisites = [
            self._mask(relation.plan.free | free_in(relation.conditions)) & ~(1 << place)
            for place, relation in enumerate(self._relations)
        ]
        # A semi join's conditions become ordinary ones when its relation leads the plan.
        self._leaders: dict[int, tuple[Expr, ...]] = {}
        for place, relation in enumerate(self._relations):
            if keys := self._leading_keys(relation):
                self._leaders[place] = keys
                self._conditions += [(part, self._reads(part)) for part in relation.conditions]
        self._touching = [
            [(part, reads) for part, reads in self._conditions if reads >> place & 1]
            for place in range(len(self._relations))
        ]

    def _flatten(self, plan: Plan, conditions: list[Expr]) -> None:
        if isinstance(plan, Filter) and _is_reorderable(plan.source):
            self._flatten(plan.source, conditions)
            conditions += plan.conditions
        elif isinstance(plan, Join) and _is_reorderable(plan):
            self._flatten(plan.left, conditions)
            if plan.kind == "inner":
                self._flatten(plan.right, conditions)
                conditions += plan.conditions
            else:
                self._relations.append(_Relation(plan.right, plan.kind, plan.conditions))
        else:
            self._relations.append(_Relation(plan, "inner"))

    def _mask(self, variables: Iterable[Var]) -> int:
        return sum({self._bits[var] for var in variables if var in self._bits})

    def _reads(self, condition: Expr) -> int:
        """The relations that must be joined before the condition is tested."""
        return 0 if condition.is_volatile else self._mask(condition.free)

    def _leading_keys(self, relation: _Relation) -> tuple[Expr, ...]:
        """For a semi join on equalities: keys which, made distinct, allow an inner join."""
        if relation.kind != "semi" or self._mask(relation.plan.free):
            return ()
        pairs = [equated(part, relation.plan.output_set) for part in relation.conditions]
        keys = tuple(pair[0] for pair in pairs if pair)
        return keys if len(keys) == len(pairs) else ()

    def search(self, order: tuple[SortKey, ...]) -> Choice | None:
        """The cheapest plan whose rows come in `order`, if there is one."""
        count = len(self._relations)
        level = {joined: c for joined, c in self._starts(order) if c.is_ordered_by(order)}
        for _ in range(count - 1):
            ranked = sorted(level.items(), key=lambda item: item[1].cost + item[1].rows)
            level = {}
            for joined, left in ranked[: max(_SEARCH_EFFORT // count**2, 3)]:
                for place in self._candidates(joined):
                    grown = joined | 1 << place
                    for choice in self._extend(left, joined, place):
                        better = grown not in level or choice.cost < level[grown].cost
                        if better and choice.is_ordered_by(order):
                            level[grown] = choice
        if not level:
            return None
        last = [part for part, reads in self._conditions if not reads]
        return self._filtered(level[self._everything], last)

    def _starts(self, order: tuple[SortKey, ...]) -> Iterator[tuple[int, Choice]]:
        for place, relation in enumerate(self._relations):
            plan = relation.plan
            if place in self._leaders:
                plan = Distinct(plan, self._leaders[place])
            elif relation.kind != "inner" or self._prerequisites[place]:
                continue
            own = [part for part, reads in self._touching[place] if reads == 1 << place]
            yield 1 << place, self._filtered(self._planner.best(plan, order), own)

    def _candidates(self, joined: int) -> list[int]:
        """The relations that may come next; a cross product only if nothing else can."""
        ready = [
            place
            for place, needed in enumerate(self._prerequisites)
            if not joined >> place & 1 and not needed & ~joined
        ]
        connected = [
            place
            for place in ready
            if self._prerequisites[place]
            or any(r & joined and not r & ~joined & ~(1 << place) for _, r in self._touching[place])
        ]
        return connected or ready

    def _extend(self, left: Choice, joined: int, place: int) -> Iterator[Choice]:
        relation, missing = self._relations[place], ~(joined | 1 << place)
        due = [part for part, reads in self._touching[place] if not reads & missing]
        inside = relation.kind == "inner" or place in self._leaders
        own, after = (due, []) if inside else (list(relation.conditions), due)
        for choice in self._joins.options(relation.kind, left, relation.plan, own):
            yield self._filtered(choice, after)

    def _filtered(self, source: Choice, conditions: list[Expr]) -> Choice:
        if not conditions:
            return source
        passing = self._planner.estimator.selectivity(conditions, source.plan.output_set)
        return with_filter(source, conditions, source.rows * passing)


def _is_reorderable(plan: Plan) -> bool:
    return isinstance(plan, Join) and plan.kind != "full"


def plan_joins(
    planner: Planner, joins: JoinMethods, plan: Plan, order: tuple[SortKey, ...]
) -> Choice:
    if isinstance(plan, Join) and plan.kind == "full":
        left = planner.best(plan.left)
        return costs.cheapest(joins.options("full", left, plan.right, plan.conditions))
    found = JoinSearch(planner, joins, plan).search(order)
    assert found or order
    return found or planner.best(plan)
