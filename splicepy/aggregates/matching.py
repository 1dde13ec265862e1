"""Answering a query on the base tables from a continuous aggregate's results.

An aggregate serves if it joins the same tables in the same way, and has no condition that the
query lacks. The query's other conditions, its keys and its calls must follow from the results.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator
from contextlib import suppress
from typing import TypeAlias

from msgspec import Struct
from msgspec.structs import replace

from splicepy.aggregates.definition import Definition, maintained, may_be_avoided
from splicepy.aggregates.rolling_up import Mismatch, RollUp
from splicepy.catalog.catalog import Catalog
from splicepy.errors import Error
from splicepy.planner import plans as p
from splicepy.planner.expressions import Const, Expr, Var, comparisons, conjuncts, substitute
from splicepy.planner.folding import fold
from splicepy.planner.plans import Plan
from splicepy.planner.rules.rewrite import SIMPLIFYING_RULES

Evaluate: TypeAlias = Callable[[Expr], Const | None]
Columns: TypeAlias = dict[tuple[int, int], Var]  # By table and column id.

_LARGEST_EXPRESSION = 500
_NEGLIGIBLE_COST = 100.0  # So that a trial on a few rows shows the plan that many will get.


class _Input(Struct):
    """A join of tables, in terms that do not depend on how it was written."""

    parts: set[Hashable]  # Tables' ids, and outer joins.
    conditions: dict[Hashable, Expr]


class _Flattener:
    def __init__(self, columns: Columns, evaluate: Evaluate) -> None:
        self._columns, self._evaluate = columns, evaluate
        self._meanings: dict[Var, Expr] = {}
        self._tables: set[int] = set()

    def value(self, expression: Expr) -> Expr:
        """Over the shared columns, with all that is constant in this run computed."""

        def settled(node: Expr) -> Expr:
            return (None if node.free else self._evaluate(node)) or node.map(settled)

        if expression.has_subquery or expression.is_volatile:
            raise Mismatch
        meaning = fold(settled(substitute(expression, self._meanings)))
        if meaning.size > _LARGEST_EXPRESSION:
            raise Mismatch
        return meaning

    def input(self, plan: Plan) -> _Input:
        match plan:
            case p.Scan(as_of=None) if plan.table.id not in self._tables:
                self._tables.add(plan.table.id)
                for column_id, var in zip(plan.column_ids, plan.columns, strict=True):
                    shared = Var(var.name, type=var.type)
                    self._meanings[var] = self._columns.setdefault(
                        (plan.table.id, column_id), shared
                    )
                return _Input({plan.table.id}, {})
            case p.Project():
                found = self.input(plan.source)
                self._meanings |= {var: self.value(v) for var, v in plan.definitions.items()}
                return found
            case p.Filter():
                return self._filtered(self.input(plan.source), plan.conditions)
            case p.Join(kind="inner", is_lateral=False):
                left, right = self.input(plan.left), self.input(plan.right)
                both = _Input(left.parts | right.parts, left.conditions | right.conditions)
                return self._filtered(both, plan.conditions)
            case p.Join(kind="left" | "semi" | "anti", is_lateral=False):
                left, right = self.input(plan.left), self.input(plan.right)
                if not all(isinstance(self._meanings[var], Var) for var in plan.right.outputs):
                    raise Mismatch  # Such a column is NULL where its expression need not be.
                right = self._filtered(right, plan.conditions)
                left.parts.add((plan.kind, frozenset(right.parts), frozenset(right.conditions)))
                return left
        raise Mismatch

    def _filtered(self, found: _Input, conditions: tuple[Expr, ...]) -> _Input:
        for each in (part for one in conditions for part in conjuncts(self.value(one))):
            found.conditions[frozenset(comparisons(each)) or each] = each
        return found


def _tables(plan: Plan) -> frozenset[int]:
    return frozenset(node.table.id for node in plan.walk() if isinstance(node, p.Scan))


def _by_tables(catalog: Catalog) -> dict[frozenset[int], list[Definition]]:
    """Those that keep all their groups: none that HAVING filters, nor any of grouping sets."""
    if _by_tables not in catalog.derived:
        found: dict[frozenset[int], list[Definition]] = {}
        for each in maintained(catalog).values():
            node = each.output.source
            while isinstance(node, p.Project):
                node = node.source
            if node is each.grouping:
                found.setdefault(frozenset(each.sources), []).append(each)
        catalog.derived[_by_tables] = found
    by_tables: dict[frozenset[int], list[Definition]] = catalog.derived[_by_tables]
    return by_tables


def answer_from_aggregates(
    root: p.Output,
    catalog: Catalog,
    evaluate: Evaluate,
    is_built: Callable[[Definition], bool],
    cost: Callable[[p.Output], float],
    pin: Callable[[Definition], p.Pinned | None],
) -> p.Output:
    """`pin` gives an aggregate's results for this run, if they are to be had."""

    def answers(grouping: p.Aggregate) -> Iterator[tuple[Definition, Plan]]:
        candidates = _by_tables(catalog).get(_tables(grouping), [])
        if not candidates or grouping.free or grouping.seeds:
            return
        simple: Plan = p.Output(grouping, grouping.outputs)
        for rule in SIMPLIFYING_RULES:
            simple = rule(simple)
        for definition in candidates:
            with suppress(Mismatch):
                plan = _answer(simple, grouping, definition, evaluate)
                if is_built(definition):
                    yield definition, plan

    def visit(node: Plan) -> Plan:
        if isinstance(node, p.Aggregate):
            try:
                if found := list(answers(node)):
                    own = cost(p.Output(node, node.outputs))
                    costs = [cost(p.Output(plan, node.outputs)) for _, plan in found]
                    definition, plan = found[costs.index(min(costs))]
                    if min(costs) <= own + _NEGLIGIBLE_COST and (pinned := pin(definition)):
                        return _reading(plan, pinned)
            except Error as error:  # Running the query reports it, if it gets that far.
                if not may_be_avoided(error):
                    raise
        return node.map_inputs(visit).map_subplans(visit)

    answered = visit(root)
    assert isinstance(answered, p.Output)
    return answered


def _answer(
    simple: Plan, grouping: p.Aggregate, definition: Definition, evaluate: Evaluate
) -> Plan:
    """A plan with the grouping's columns. `simple` is the same, with its filters pushed down."""
    assert isinstance(simple, p.Output)
    query, columns = simple.source, Columns()
    if not isinstance(query, p.Aggregate):
        raise Mismatch
    ours, theirs = _Flattener(columns, evaluate), _Flattener(columns, lambda _: None)
    wanted, stored = ours.input(query.source), theirs.input(definition.grouping.source)
    if wanted.parts != stored.parts or not wanted.conditions.keys() >= stored.conditions.keys():
        raise Mismatch
    roll_up = RollUp(definition, theirs.value)
    rest = [each for key, each in wanted.conditions.items() if key not in stored.conditions]
    keys = simple.values[: len(grouping.keys) + len(grouping.carried)]
    calls = [call.map(ours.value) for call in query.calls]
    plan, values = roll_up.plan(rest, list(map(ours.value, keys)), calls)
    return p.projected(plan, dict(zip(grouping.outputs, values, strict=True)))


def _reading(plan: Plan, pinned: p.Pinned) -> Plan:
    if isinstance(plan, p.Scan):
        return replace(plan, as_of=pinned)
    return plan.map_inputs(lambda child: _reading(child, pinned))
