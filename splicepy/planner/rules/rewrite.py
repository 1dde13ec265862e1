"""The order of the rewrite rules."""

from __future__ import annotations

from splicepy.errors import SqlState
from splicepy.planner.plans import Output, Plan
from splicepy.planner.rules.decorrelate import decorrelate
from splicepy.planner.rules.fold_constants import fold_constants
from splicepy.planner.rules.inline_common_tables import inline_common_tables
from splicepy.planner.rules.limit_sorts import limit_sorts
from splicepy.planner.rules.prune_columns import prune_columns
from splicepy.planner.rules.push_filters import push_filters
from splicepy.planner.rules.remove_aliases import remove_aliases
from splicepy.planner.rules.split_distinct_aggregates import split_distinct_aggregates
from splicepy.planner.stored_plans import expand_views

SIMPLIFYING_RULES = (
    inline_common_tables,
    remove_aliases,
    prune_columns,  # Before folding, so that an unread constant raises no error.
    fold_constants,
    decorrelate,
    push_filters,
    prune_columns,
)
RULES = (*SIMPLIFYING_RULES[:-1], split_distinct_aggregates, limit_sorts, prune_columns)
# These two decide which errors a statement raises, so they run even with rewrites off.
REQUIRED_RULES = (prune_columns, fold_constants)


def rewrite(root: Output, enabled: bool = True) -> Plan:
    plan = expand_views(root)
    for rule in RULES if enabled else REQUIRED_RULES:
        plan = rule(plan)
        if plan.free or not isinstance(plan, Output) or len(plan.values) != len(root.values):
            raise SqlState.INTERNAL_ERROR.error(f"the rule {rule.__name__} lost a column")
    return plan
