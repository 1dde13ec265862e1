"""Joins as DuckDB's SQL.

DuckDB keeps the order of joins as written, and builds each hash table from the right side. It has
no statistics on the cache, and the planner has.
"""

from __future__ import annotations

from collections.abc import Sequence

from splicepy.planner import plans as p
from splicepy.planner.columnar.relations import Needed, Relation, Relations
from splicepy.planner.columnar.terms import Refusal
from splicepy.planner.expressions import Expr, Var, equated, free_in
from splicepy.planner.physical.operators import KeyedJoin
from splicepy.planner.plans import Plan

_FAR_SMALLER = 8  # Times. Then a side is worth computing first.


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
    left, right = _sides(out, plan, needed, pairs if may_keep_a_side else [])
    tests = [f"{one.text} = {other.text}" for one, other in map(out.scalars.compared, keys)]
    on = f"ON {' AND '.join([*tests, *map(out.scalars.text, plan.conditions)]) or 'true'}"
    only_filters = plan.kind in ("semi", "anti")
    if only_filters and may_keep_a_side and _is_far_smaller(out, plan.left, plan.right):
        return _filtered_from_the_right(out, plan.kind, left, right, on)
    if plan.kind == "left" and out.rows.get(plan.left, 0) < out.rows.get(plan.right, 0):
        return Relation(f"{right} RIGHT JOIN {left} {on}")
    return Relation(f"{left} {plan.kind.upper()} JOIN {right} {on}")


def _sides(
    out: Relations, plan: p.Join, needed: Needed, pairs: Sequence[tuple[Expr, Expr]]
) -> tuple[str, str]:
    """If one groups far more rows than the other has, it is told which groups are wanted."""
    first, second = plan.left, plan.right
    if plan.kind == "inner" and _is_far_smaller(out, second, _grouping_in(first)):
        first, second, pairs = second, first, [pair[::-1] for pair in pairs]
    sides = {first: out.nested(out.whole(first, needed).select())}
    grouping = _grouping_in(second)
    if grouping and plan.kind != "full" and _is_far_smaller(out, first, grouping):
        wanted = [
            (key, out.scalars.term(value))
            for value, key in pairs
            if isinstance(key, Var) and key in grouping.keys and isinstance(value, Var)
        ]
        if wanted:
            sides[first] = out.defined(f"SELECT * FROM {sides[first]}")
            out.wanted[grouping] = sides[first], wanted
    sides[second] = out.nested(out.whole(second, needed).select())
    return sides[plan.left], sides[plan.right]


def _filtered_from_the_right(out: Relations, kind: str, left: str, right: str, on: str) -> Relation:
    """A semi or anti join whose hash table is of the left rows."""
    number, matched = out.name(), out.name()
    rows = out.defined(f"SELECT *, row_number() OVER () AS {number} FROM {left}")
    matches = out.nested(f"SELECT {number} AS {matched} FROM {right} JOIN {rows} {on}")
    return Relation(f"{rows} {kind.upper()} JOIN {matches} ON {number} = {matched}")


def _grouping_in(plan: Plan) -> p.Aggregate | None:
    while isinstance(plan, p.Filter | p.Project):
        plan = plan.source
    return plan if isinstance(plan, p.Aggregate) and plan.keys else None


def _is_far_smaller(out: Relations, small: Plan, large: Plan | None) -> bool:
    read = large.source if isinstance(large, p.Aggregate) else large
    if read is None or not {small, read} <= out.rows.keys():
        return False
    return out.rows[small] * _FAR_SMALLER < out.rows[read]
