"""Choosing where a physical plan is cut.

Invariant: the cut plan gives the same rows, in any order that the plan relies on. A pipeline is
a part of the plan that treats each row of its scan alone, so it may run on any division of the
rows. The aggregate, DISTINCT, top-N or LIMIT above one runs twice: on each piece, then on what
the pieces give.
"""

from __future__ import annotations

from collections.abc import Iterator

from msgspec.structs import asdict, replace

from splicepy.planner import plans as p
from splicepy.planner.expressions import Expr, Subquery, Var
from splicepy.planner.fragments.nodes import (
    Broadcast,
    FinalAggregate,
    FirstRows,
    Gather,
    PartialAggregate,
    RegionScan,
    Repartition,
)
from splicepy.planner.fragments.shipping import can_ship, is_known
from splicepy.planner.physical.costs import DISABLED
from splicepy.planner.physical.operators import HashJoin, KeyedJoin, TableAccess
from splicepy.planner.physical.optimizer import Optimized
from splicepy.planner.plans import Plan

_ROWS_IN_A_PARTITION = 50_000
_FEWEST_PARTITIONS, _MOST_PARTITIONS = 4, 512
_BLIND_TO_ORDER = ("count", "sum", "avg", "min", "max")


def cut_into_fragments(optimized: Optimized, least_cost: float, broadcast_rows: int) -> Optimized:
    if optimized.cost < least_cost:
        return optimized
    cutter = _Cutter(dict(optimized.estimates), least_cost, broadcast_rows)
    return replace(optimized, plan=cutter.cut(optimized.plan), estimates=cutter.estimates)


class _Cutter:
    def __init__(
        self, estimates: dict[Plan, tuple[float, float]], least_cost: float, broadcast_rows: int
    ) -> None:
        self.estimates = estimates
        self._least_cost, self._broadcast_rows = least_cost, broadcast_rows

    def cut(self, plan: Plan, share: float = 1.0, ordered: bool = True) -> Plan:
        """About `share` of the rows will be read, and their order matters if `ordered`."""
        if plan.free:  # It runs once for each outer row.
            return plan
        if whole := self._fragment(plan, share, ordered):
            return self._like(plan, Gather(whole))
        share, ordered = self._demand(plan, share, ordered)
        if isinstance(plan, p.Unary) and _can_start_on_workers(plan):
            source = self._fragment(plan.source, share, ordered)
            if source is not None:
                return self._like(plan, self._in_two_steps(plan, source))
        first = plan.inputs[:1]
        node = plan.map_inputs(
            lambda child: self.cut(child, share if child in first else 1.0, ordered)
        )
        return self._like(plan, node.map_subqueries(self._cut_subquery))

    def _cut_subquery(self, node: Subquery) -> Expr:
        share = 1 / self._rows(node.plan) if node.kind == "exists" else 1.0
        return replace(node, plan=self.cut(node.plan, share))

    def _demand(self, plan: Plan, share: float, ordered: bool) -> tuple[float, bool]:
        """What the node asks of its first input, given what is asked of it."""
        match plan:
            case p.Limit():
                return share * self._rows(plan) / self._rows(plan.source), True
            case p.Aggregate():
                return 1.0, any(call.function.name not in _BLIND_TO_ORDER for call in plan.calls)
            case p.Sort():
                return 1.0, False
            case p.Output() | p.Filter() | p.Project() | p.Join() | p.With() | p.LockRows():
                return share, ordered or isinstance(plan, p.Join | p.With)
            case p.SetOperation(operator="union"):
                return share, ordered
        return 1.0, True

    def _fragment(self, plan: Plan, share: float, ordered: bool) -> Plan | None:
        """The plan as a pipeline, if it is one and would give the workers enough to do."""
        pipeline = self._pipeline(plan, ordered)
        if pipeline is None:
            return None
        cost = self._cost(plan) - sum(map(self._cost, _broadcasts(pipeline)))
        return self._cut_broadcasts(pipeline) if max(cost, 0) * share >= self._least_cost else None

    def _pipeline(self, plan: Plan, ordered: bool) -> Plan | None:
        if isinstance(plan, TableAccess):
            is_scan = is_known(plan) and not plan.is_point and not plan.is_volatile
            is_scan = is_scan and plan.table.populated  # Else reading it must fail.
            return self._like(plan, RegionScan(**asdict(plan))) if is_scan else None
        if not isinstance(plan, p.Filter | p.Project | p.Join) or not can_ship(plan):
            return None
        if isinstance(plan, p.Join):
            node = self._join(plan, ordered)
        else:
            source = self._pipeline(plan.source, ordered)
            node = source and replace(plan, source=source)
        return node and self._like(plan, node)

    def _join(self, join: p.Join, ordered: bool) -> Plan | None:
        is_small = self._rows(join.right) <= self._broadcast_rows
        if join.kind != "full" and (join.is_lateral or is_small):
            right = join.right
            if not join.is_lateral:
                right = self._like(right, Broadcast(right))
            elif not all(map(_is_lookup_step, right.walk())):
                return None
            keeps_order = ordered or (isinstance(join, KeyedJoin) and type(join) is not HashJoin)
            left = None if right.is_volatile else self._pipeline(join.left, keeps_order)
            return left and replace(join, left=left, right=right)
        if not isinstance(join, KeyedJoin) or not join.left_keys:
            return None
        if ordered and type(join) is not HashJoin:
            return None
        one, other = self._pipeline(join.left, False), self._pipeline(join.right, False)
        if one is None or other is None:
            return None
        rows = max(map(self._rows, (join, join.left, join.right)))
        count = int(min(max(rows / _ROWS_IN_A_PARTITION, _FEWEST_PARTITIONS), _MOST_PARTITIONS))
        return HashJoin(
            join.kind,
            self._like(one, Repartition(one, join.left_keys, count)),
            self._like(other, Repartition(other, join.right_keys, count)),
            join.conditions,
            join.left_keys,
            join.right_keys,
        )

    def _cut_broadcasts(self, plan: Plan) -> Plan:
        change = self.cut if isinstance(plan, Broadcast) else self._cut_broadcasts
        return self._like(plan, plan.map_inputs(change))

    def _in_two_steps(self, plan: p.Unary, source: Plan) -> Plan:
        if isinstance(plan, p.Output):
            projected, columns = p.as_columns(source, plan.values)
            return p.Output(self._like(plan, Gather(self._like(plan, projected))), columns)
        if isinstance(plan, p.Aggregate):
            states = tuple(Var(column.name, type=column.type) for column in plan.columns)
            partial = PartialAggregate(source, plan.keys, states, plan.calls, plan.carried)
            gather = self._like(plan, Gather(self._like(plan, partial)))
            calls = tuple(map(_merging, plan.calls, states))
            return FinalAggregate(gather, plan.keys, plan.columns, calls, plan.carried, plan.seeds)
        first: Plan
        if isinstance(plan, p.Limit):
            first = FirstRows(source, tuple(plan.expressions))
        else:
            first = self._like(plan, replace(plan, source=source))
            if isinstance(plan, p.Sort):
                first = FirstRows(first, plan.keep)
        return replace(plan, source=self._like(plan, Gather(self._like(plan, first))))

    def _like(self, old: Plan, new: Plan) -> Plan:
        self.estimates[new] = self.estimates[old]
        return new

    def _rows(self, plan: Plan) -> float:
        return max(self.estimates[plan][0], 1.0)

    def _cost(self, plan: Plan) -> float:
        return self.estimates[plan][1] % DISABLED


def _can_start_on_workers(plan: p.Unary) -> bool:
    match plan:
        case p.Sort(keep=()) | p.Limit(take=None):
            return False
        case p.Aggregate() | p.Distinct() | p.Sort() | p.Limit() | p.Output():
            return can_ship(plan)
    return False


def _is_lookup_step(plan: Plan) -> bool:
    return isinstance(plan, TableAccess | p.Filter | p.Project) and can_ship(plan)


def _broadcasts(plan: Plan) -> Iterator[Plan]:
    if isinstance(plan, Broadcast):
        yield plan
    else:
        for child in plan.inputs:
            yield from _broadcasts(child)


def _merging(call: p.AggregateCall, state: Var) -> p.AggregateCall:
    function = call.function
    return p.AggregateCall(replace(function, step=function.merge, inline=None), (state,))
