"""The subqueries that were not made joins, as DuckDB's SQL."""

from __future__ import annotations

from typing import TYPE_CHECKING

from msgspec.structs import replace

from splicepy.planner import plans as p
from splicepy.planner.columnar.terms import Refusal, Term, boolean
from splicepy.planner.expressions import Subquery, Var, comparisons, free_in
from splicepy.planner.physical.operators import TableAccess
from splicepy.planner.plans import Plan

if TYPE_CHECKING:
    from splicepy.planner.columnar.relations import Relations


def subquery_term(out: Relations, node: Subquery) -> Term:
    plan, outer = node.plan, out.outer
    is_correlated = not plan.free <= out.given
    if is_correlated and not _is_simply_correlated(plan, out.given):
        raise Refusal("this correlated subquery")
    out.outer = outer | (node.free - out.given)
    relation = out.whole(plan, free_in(node.operands))
    out.outer = outer
    if node.kind == "exists":
        return boolean(f"(EXISTS ({relation.select('1')}))")
    if node.kind == "scalar":
        term = out.scalars.term(node.operands[0])
        if term.varies or not node.operands[0].free <= plan.output_set | out.given:
            raise Refusal("this subquery's value")
        return replace(term, text=f"({relation.select(term.text)})")
    for value, operator, member in comparisons(node.operands[0]):
        is_apart = value.free.isdisjoint(plan.output_set) and member.free <= plan.output_set
        if is_apart and operator == "=" and not is_correlated:
            value_term, member_term = out.scalars.compared([value, member])
            return boolean(f"({value_term.text} IN ({relation.select(member_term.text)}))")
    raise Refusal("this comparison with a subquery")


def _is_simply_correlated(plan: Plan, given: frozenset[Var]) -> bool:
    """Whether only conditions read outer columns, below nothing but inner joins and one total."""
    while isinstance(plan, p.Project) and free_in(plan.values) <= plan.output_set | given:
        plan = plan.source
    if isinstance(plan, p.Aggregate) and not plan.keys:
        if not free_in(plan.expressions) <= plan.source.output_set | given:
            return False
        plan = plan.source

    def is_plain(node: Plan) -> bool:
        is_inner_join = isinstance(node, p.Join) and node.kind == "inner"
        return (is_inner_join or isinstance(node, TableAccess | p.Filter)) and not any(
            node.subqueries()
        )

    return all(node.free <= given or is_plain(node) for node in plan.walk())
