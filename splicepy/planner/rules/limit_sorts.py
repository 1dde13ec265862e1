"""Tell a sort under a LIMIT how few of its rows will be read."""

from __future__ import annotations

from msgspec.structs import replace

from splicepy.planner.expressions import Expr
from splicepy.planner.plans import Limit, LockRows, Plan, Project, Sort
from splicepy.txn import LockWait


def limit_sorts(plan: Plan) -> Plan:
    plan = plan.map_inputs(limit_sorts).map_subplans(limit_sorts)
    if isinstance(plan, Limit) and plan.take is not None and not plan.ties:
        counts = tuple(plan.expressions)
        if not any(count.is_volatile or count.has_subquery for count in counts):
            return replace(plan, source=_keeping(plan.source, counts))
    return plan


def _keeping(plan: Plan, counts: tuple[Expr, ...]) -> Plan:
    if isinstance(plan, Sort):
        return replace(plan, keep=counts)
    keeps_every_row = isinstance(plan, Project) or (
        isinstance(plan, LockRows) and all(t.wait is not LockWait.SKIP for t in plan.targets)
    )
    return plan.map_inputs(lambda child: _keeping(child, counts)) if keeps_every_row else plan
