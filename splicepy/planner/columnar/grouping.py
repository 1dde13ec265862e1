"""Aggregation, DISTINCT and windows as DuckDB's SQL."""

from __future__ import annotations

from functools import partial

from msgspec.structs import replace

from splicepy.planner import plans as p
from splicepy.planner.columnar.aggregates import (
    Fold,
    aggregated,
    arguments_of,
    grouping_key,
    windowed,
)
from splicepy.planner.columnar.relations import Needed, Relation, Relations, Selected, order_by
from splicepy.planner.columnar.terms import Refusal, alike, comparable, guarded
from splicepy.planner.expressions import free_in


def aggregate(out: Relations, plan: p.Aggregate, needed: Needed) -> Relation:
    if any(call.order or call.direct for call in plan.calls) or (plan.seeds and out.outer):
        raise Refusal("an ordered aggregate, or a grouping set in a subquery")
    read = free_in(plan.expressions)
    relation = out.ready_for(out.relation(plan.source, read), plan.expressions, read)
    if plan in out.wanted or any(call.distinct for call in plan.calls):
        relation = _only_wanted(out, plan, out.gathered(relation, read))
    names: dict[Fold, str] = {}

    def fold(condition: str, function: str, argument: str, is_wide: bool) -> str:
        made = Fold(function, f"{function}({argument}){condition}", is_wide)
        return names.setdefault(made, out.name())

    keys = {out.terms[key].text: out.terms[key].is_wide for key in plan.keys}
    terms = {key: grouping_key(out.terms[key], partial(fold, "")) for key in plan.keys}
    for var in plan.carried:
        term = out.terms[var]
        shown = fold("", "first", term.shown, False) if term.varies else term.shown
        terms[var] = replace(term, text=fold("", "first", term.text, term.is_wide), shown=shown)
    for var, call in zip(plan.columns, plan.calls, strict=True):
        condition = f" FILTER (WHERE {out.scalars.text(call.filter)})" if call.filter else ""
        folder = partial(fold, condition)
        terms[var] = aggregated(
            out.scalars, call.function, arguments_of(call), call.distinct, folder
        )
    if not (keys or names):
        fold("", "count", "*", False)
    selected: Selected = {name: (name, is_wide) for name, is_wide in keys.items()}
    selected.update({name: (each.text, each.is_wide) for each, name in names.items()})
    grouping = f" GROUP BY {', '.join(keys)}" if keys else ""
    if relation.scan is not None and out.is_remote:
        relation = out.shipped(relation, selected, grouping)
        selected.update({name: (each.merging(name), each.is_wide) for each, name in names.items()})
    grouped = Relation(out.nested(relation.select(out.listed(selected), grouping)))
    return out.extended(_never_empty(out, grouped) if plan.seeds else grouped, terms)


def _never_empty(out: Relations, relation: Relation) -> Relation:
    """Only the row engine gives the groups that exist without rows."""
    rows, check = out.defined(relation.select()), out.name()
    total = out.nested(f"SELECT {guarded('count(*) = 0', 'true')} AS {check} FROM {rows}")
    return Relation(f"{rows} RIGHT JOIN {total} ON true", (check,))


def _only_wanted(out: Relations, plan: p.Aggregate, relation: Relation) -> Relation:
    """Without the rows of groups that the join above would drop."""
    if plan not in out.wanted:
        return relation
    other, pairs = out.wanted[plan]
    equal = (alike([out.terms[key], term], out.room) for key, term in pairs)
    condition = " AND ".join(f"{one.text} = {two.text}" for one, two in equal)
    return Relation(f"{out.nested(relation.select())} SEMI JOIN {other} ON {condition}")


def distinct(out: Relations, plan: p.Distinct, needed: Needed) -> Relation:
    if plan.presorted or not needed <= set(plan.keys):
        raise Refusal("keeping the first row of each group")
    source, keys = p.as_columns(plan.source, plan.keys)
    return aggregate(out, p.Aggregate(source, tuple(dict.fromkeys(keys)), (), ()), needed)


def window(out: Relations, plan: p.Window, needed: Needed) -> Relation:
    by_place = any(isinstance(c.function, str) or c.frame.mode == "rows" for c in plan.calls)
    if by_place and not plan.order:
        raise Refusal("a window that takes the rows as they come")
    source = plan.source
    if (plan.partition or plan.order) and isinstance(source, p.Sort):
        source = source.source  # DuckDB sorts for a window itself.
    relation = out.whole(source, needed | free_in(plan.expressions))
    partition = ", ".join(comparable(out.scalars.term(each)).text for each in plan.partition)
    over = (f"PARTITION BY {partition}" if partition else "") + order_by(out.sort_keys(plan.order))
    calls = zip(plan.columns, plan.calls, strict=True)
    terms = {var: windowed(out.scalars, call, over) for var, call in calls}
    return replace(out.extended(relation, terms), order=())
