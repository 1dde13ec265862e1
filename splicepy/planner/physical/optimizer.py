"""Turning a logical plan into the operator tree that the engine runs."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from msgspec import Struct
from msgspec.structs import replace

from splicepy.catalog.catalog import Catalog
from splicepy.catalog.objects import Table
from splicepy.catalog.statistics import TableStatistics
from splicepy.planner import plans as p
from splicepy.planner.expressions import (
    Expr,
    Subquery,
    Var,
    can_fail,
    comparisons,
    constant,
    is_null,
    negate,
)
from splicepy.planner.physical import costs
from splicepy.planner.physical.access import AccessPlanner, with_filter
from splicepy.planner.physical.costs import Choice, Methods
from splicepy.planner.physical.estimates import Estimator
from splicepy.planner.physical.join_methods import JoinMethods, sorted_choice
from splicepy.planner.physical.join_order import plan_joins
from splicepy.planner.plans import Plan, SortKey
from splicepy.values.routines import Environment
from splicepy.values.types import BIGINT, Value, comparison_key

_UNKNOWN_ROWS = 1000.0
_ROWS_OF_A_CALL = 10.0
_FAN_OUT = 3.0  # The rows in a round of a recursion, for each that it starts with.
_ONE = constant(1, BIGINT)


class Optimized(Struct, frozen=True):
    plan: Plan
    cost: float
    estimates: dict[Plan, tuple[float, float]]  # The rows and cost of each node.
    used_arguments: bool


def row_optimizer(
    logical: Plan,
    statistics: Callable[[Table], TableStatistics],
    arguments: Sequence[Value],
    environment: Environment,
    methods: Methods,
    catalog: Catalog,
    on_cluster: bool = False,
) -> Optimizer:
    estimator = Estimator(logical, statistics, arguments, environment)
    access = AccessPlanner(estimator, methods, catalog.unreadable_indexes, on_cluster)
    return Optimizer(estimator, methods, access)


class Optimizer:
    def __init__(
        self,
        estimator: Estimator,
        methods: Methods,
        access: AccessPlanner,
        joins: type[JoinMethods] = JoinMethods,
    ) -> None:
        self.estimator, self.methods, self.access = estimator, methods, access
        self.estimates: dict[Plan, tuple[float, float]] = {}
        self.common_rows: dict[Var, float] = {}
        self._joins = joins(self)
        self._chosen: dict[tuple[Plan, tuple[SortKey, ...]], Choice] = {}

    def optimized(self, logical: Plan) -> Optimized:
        plan = self.finish(logical)
        return Optimized(
            plan, self.estimates[plan][1], self.estimates, self.estimator.used_arguments
        )

    def finish(self, logical: Plan) -> Plan:
        """Choose a plan, and only then plans for the subqueries that are left in it."""
        return self._settle(self.best(logical))

    def for_subquery(self, subquery: Subquery) -> Optimizer:
        return self

    def _settle(self, choice: Choice) -> Plan:
        settled = {child.plan: self._settle(child) for child in choice.inputs}
        plan = choice.plan.map_inputs(settled.__getitem__).map_subqueries(self._planned)
        self.estimates[plan] = choice.rows, choice.cost
        return plan

    def _planned(self, subquery: Subquery) -> Subquery:
        return replace(subquery, plan=self.for_subquery(subquery).finish(subquery.plan))

    def best(self, plan: Plan, order: tuple[SortKey, ...] = ()) -> Choice:
        if (plan, order) not in self._chosen:
            self._chosen[plan, order] = self.choose(plan, order)
        return self._chosen[plan, order]

    def choose(self, plan: Plan, order: tuple[SortKey, ...]) -> Choice:
        match plan:
            case p.Scan():
                return self.access.choose(plan, (), order)
            case p.Filter(source=p.Scan() as scan):
                return self.access.choose(scan, plan.conditions, order)
            case p.Filter(source=p.SystemScan() as system) if self.methods.indexscan:
                return self._system_lookup(system, plan.conditions)
            case p.Join() | p.Filter(source=p.Join(kind="inner" | "left" | "semi" | "anti")):
                return plan_joins(self, self._joins, plan, order)
            case p.Filter():
                source = self.best(plan.source, order)
                passing = self.estimator.selectivity(plan.conditions, plan.output_set)
                return with_filter(source, plan.conditions, source.rows * passing)
            case p.Project():
                return _each_row(plan, self.best(plan.source, order))
            case p.Sort():
                return self._sort(plan)
            case p.Limit():
                source = self.best(plan.source)
                wanted = self._count((plan.take,)) if plan.take else source.rows
                return source.under(replace(plan, source=source.plan), min(source.rows, wanted), 0)
            case p.Aggregate():
                options = [plan, *_through_index_end(plan)]
                return costs.cheapest(self._grouping(each, each.keys) for each in options)
            case p.Distinct(presorted=False):
                return self._grouping(plan, plan.keys)
            case p.With():
                definition = self.best(plan.definition.plan)
                self.common_rows[plan.identity] = definition.rows
                source = self.best(plan.source, order)
                branch = replace(plan.definition, plan=definition.plan)
                node = replace(plan, source=source.plan, definition=branch)
                choice = source.under(node, source.rows, definition.cost)
                return choice.reading(source, definition)
            case p.Window():
                keys = (*map(SortKey, plan.partition), *plan.order)
                source = self._sort(p.Sort(plan.source, keys)) if keys else self.best(plan.source)
                return _each_row(plan, source)
            case p.Expand():
                source = self.best(plan.source, order)
                rows = source.rows * _ROWS_OF_A_CALL
                return source.under(replace(plan, source=source.plan), rows, rows * costs.ROW)
            case p.RecursiveUnion():
                self.common_rows[plan.identity] = self.best(plan.initial.plan).rows * _FAN_OUT
            case p.Unary():
                return _each_row(plan, self.best(plan.source))
        inputs = tuple(map(self.best, plan.inputs))
        rows = max(sum(child.rows for child in inputs) or self._source_rows(plan), 1.0)
        cost = sum(child.cost for child in inputs) + rows * costs.ROW
        if isinstance(plan, p.RecursiveUnion):
            rows, cost = rows + inputs[1].rows * costs.ROUNDS, cost + inputs[1].cost * costs.ROUNDS
        physical = plan.map_inputs(lambda child: self.best(child).plan)
        return Choice(physical, rows, cost).reading(*inputs)

    def _system_lookup(self, scan: p.SystemScan, conditions: tuple[Expr, ...]) -> Choice:
        """A system relation can be indexed by any of its columns."""
        keys: dict[int, Expr] = {}
        rest = []
        for condition in conditions:
            for column, operator, value in comparisons(condition):
                is_key = operator == "=" and column in scan.columns and not value.is_volatile
                is_key = (
                    is_key and value.free.isdisjoint(scan.output_set) and not value.has_subquery
                )
                # Failing for each outer row could be what other conditions guard against.
                is_key = is_key and not (value.free and can_fail(value))
                is_plain = is_key and not comparison_key(column.type)
                if is_plain and keys.setdefault(scan.columns.index(column), value) is value:
                    break
            else:
                rest.append(condition)
        used = [condition for condition in conditions if condition not in rest]
        rows = max(_UNKNOWN_ROWS * self.estimator.selectivity(used, scan.output_set), 1.0)
        node = replace(scan, places=tuple(keys), keys=tuple(keys.values()))
        found = Choice(node, rows, costs.HASH_PROBE_ROW + rows * costs.ROW, seeks=node.free)
        passing = self.estimator.selectivity(rest, scan.output_set)
        return with_filter(found, rest, rows * passing) if rest else found

    def _source_rows(self, plan: Plan) -> float:
        if isinstance(plan, p.Values):
            return len(plan.rows)
        if isinstance(plan, p.Supplied):
            return plan.count
        if isinstance(plan, p.CommonScan):
            return self.common_rows.get(plan.identity, _UNKNOWN_ROWS)
        return _UNKNOWN_ROWS

    def _count(self, parts: tuple[Expr, ...]) -> float:
        values = [self.estimator.value(part) for part in parts]
        return float("inf") if None in values else max(float(sum(values)), 1.0)

    def _sort(self, plan: p.Sort) -> Choice:
        unordered = self.best(plan.source)
        sorting = sorted_choice(unordered, plan.keys, plan.keep)
        ordered = unordered if sorting is unordered else self.best(plan.source, plan.keys)
        if not ordered.is_ordered_by(plan.keys):
            return sorting
        if plan.keep and ordered.cost < costs.DISABLED:
            # Rows that already come in order stop being read when the limit is reached.
            share = min(self._count(plan.keep) / ordered.rows, 1.0)
            ordered = replace(ordered, cost=costs.RANGE_SEEK + ordered.cost * share)
        return costs.cheapest([ordered, sorting])

    def _grouping(self, plan: p.Aggregate | p.Distinct, keys: tuple[Expr, ...]) -> Choice:
        source = self.best(plan.source)
        cost = source.rows * (costs.GROUP_ROW + costs.evaluation_cost(plan.expressions))
        rows = self.estimator.groups(keys, source.rows)
        return replace(source.under(replace(plan, source=source.plan), rows, cost), order=())


def _each_row(plan: p.Unary, source: Choice) -> Choice:
    cost = source.rows * costs.evaluation_cost(plan.expressions)
    return source.under(replace(plan, source=source.plan), source.rows, cost)


def _through_index_end(plan: p.Aggregate) -> list[p.Aggregate]:
    """A lone min or max needs only the first row in the order of its argument."""
    match plan:
        case p.Aggregate(keys=(), calls=(p.AggregateCall(arguments=(Var() as value,)) as call,)):
            source, name = plan.source, call.function.name
            conditions = source.conditions if isinstance(source, p.Filter) else ()
            scan = source.source if isinstance(source, p.Filter) else source
            if name in ("min", "max") and call.filter is None and isinstance(scan, p.Scan):
                present = p.Filter(scan, (*conditions, negate(is_null(value))))
                key = SortKey(value, descending=name == "max", nulls_first=name == "max")
                return [replace(plan, source=p.Limit(p.Sort(present, (key,), (_ONE,)), _ONE))]
    return []
