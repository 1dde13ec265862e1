"""Joins as DuckDB's SQL.

DuckDB keeps the order of joins as written, and builds each hash table from the right side. It has
no statistics on the cache, and the planner has.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeAlias

from splicepy.planner import plans as p
from splicepy.planner.columnar.nodes import RightHashJoin
from splicepy.planner.columnar.relations import Needed, Relation, Relations
from splicepy.planner.columnar.terms import Refusal
from splicepy.planner.expressions import Expr, Var, equated, free_in
from splicepy.planner.physical.operators import KeyedJoin
from splicepy.planner.plans import Plan

_Side: TypeAlias = tuple[str, tuple[str, ...]]  # What stands after FROM, and its order.
FAR_SMALLER = 8  # Times. Then a side is worth computing first.


def join(out: Relations, plan: p.Join, needed: Needed) -> Relation:
    if plan.is_lateral:
        raise Refusal("a lateral join")
    needed |= free_in(plan.expressions)
    keys = []
    if isinstance(plan, KeyedJoin):
        keys = list(zip(plan.left_keys, plan.right_keys, strict=True))
    found = (equated(condition, plan.left.output_set) for condition in plan.conditions)
    pairs = [*keys, *filter(None, found)]
    may_keep_a_side = bool(pairs) and plan.free <= out.given and not out.outer
    (left, order), (right, right_order) = _sides(
        out, plan, needed, pairs if may_keep_a_side else []
    )
    # A sorted subquery's order is no promise above a join, but the row engine tends to keep it.
    order = order or (right_order if plan.kind == "inner" else ())
    tests = [f"{one.text} = {other.text}" for one, other in map(out.scalars.compared, keys)]
    on = f"ON {' AND '.join([*tests, *map(out.scalars.text, plan.conditions)]) or 'true'}"
    source = f"{left} {plan.kind.upper()} JOIN {right} {on}"
    if isinstance(plan, RightHashJoin) and may_keep_a_side:
        source = _filtered_from_the_right(out, plan.kind, left, right, on)
    elif plan.kind == "left" and out.rows.get(plan.left, 0) < out.rows.get(plan.right, 0):
        source = f"{right} RIGHT JOIN {left} {on}"
    return Relation(source, order=order)


def _sides(
    out: Relations, plan: p.Join, needed: Needed, pairs: Sequence[tuple[Expr, Expr]]
) -> tuple[_Side, _Side]:
    """If one groups far more rows than the other has, it is told which groups are wanted."""
    first, second = plan.left, plan.right
    if plan.kind == "inner" and _is_far_smaller(out, second, _grouping_in(first)):
        first, second, pairs = second, first, [pair[::-1] for pair in pairs]
    sides = {first: _side(out, first, needed)}
    grouping = _grouping_in(second)
    if grouping and plan.kind != "full" and _is_far_smaller(out, first, grouping):
        wanted = [
            (key, out.scalars.term(value))
            for value, key in pairs
            if isinstance(key, Var) and key in grouping.keys and isinstance(value, Var)
        ]
        if wanted:
            source, order = sides[first]
            sides[first] = (kept := out.defined(f"SELECT * FROM {source}")), order
            out.wanted[grouping] = kept, wanted
    sides[second] = _side(out, second, needed)
    return sides[plan.left], sides[plan.right]


def _side(out: Relations, plan: Plan, needed: Needed) -> _Side:
    relation = out.whole(plan, needed)
    return out.nested(relation.select()), relation.order


def _filtered_from_the_right(out: Relations, kind: str, left: str, right: str, on: str) -> str:
    number, matched = out.name(), out.name()
    rows = out.defined(f"SELECT *, row_number() OVER () AS {number} FROM {left}")
    matches = out.nested(f"SELECT {number} AS {matched} FROM {right} JOIN {rows} {on}")
    return f"{rows} {kind.upper()} JOIN {matches} ON {number} = {matched}"


def _grouping_in(plan: Plan) -> p.Aggregate | None:
    while isinstance(plan, p.Filter | p.Project):
        plan = plan.source
    return plan if isinstance(plan, p.Aggregate) and plan.keys and not plan.seeds else None


def _is_far_smaller(out: Relations, small: Plan, grouping: p.Aggregate | None) -> bool:
    if grouping is None or not {small, grouping.source} <= out.rows.keys():
        return False
    return out.rows[small] * FAR_SMALLER < out.rows[grouping.source]
