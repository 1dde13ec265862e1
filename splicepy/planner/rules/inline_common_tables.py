"""Merge a common table into its only reader, and drop one that has no reader."""

from __future__ import annotations

from splicepy.planner.plans import CommonScan, Plan, With, projected


def inline_common_tables(plan: Plan) -> Plan:
    plan = plan.map_inputs(inline_common_tables).map_subplans(inline_common_tables)
    if not isinstance(plan, With) or plan.changes:
        return plan
    identity, definition = plan.identity, plan.definition
    readers = [
        n for n in plan.source.walk() if isinstance(n, CommonScan) and n.identity is identity
    ]
    if not readers:
        return plan.source
    if len(readers) > 1 or plan.materialized or definition.plan.is_volatile:
        return plan

    def merge(node: Plan) -> Plan:
        if node is readers[0]:
            columns = zip(node.outputs, definition.values, strict=True)
            return projected(definition.plan, dict(columns))
        return node.map_inputs(merge).map_subplans(merge)

    return merge(plan.source)
