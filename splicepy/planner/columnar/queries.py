"""A physical plan as one query in DuckDB's SQL, and the nodes that have no module of their own."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from msgspec import Struct
from msgspec.structs import replace

from splicepy.planner import plans as p
from splicepy.planner.columnar import grouping, joins
from splicepy.planner.columnar.nodes import RightHashJoin
from splicepy.planner.columnar.relations import (
    Input,
    Needed,
    Operator,
    Relation,
    Relations,
    Selected,
)
from splicepy.planner.columnar.scalars import Bindings
from splicepy.planner.columnar.terms import (
    Kind,
    Refusal,
    Room,
    Term,
    alike,
    of_column,
    shared_showing,
)
from splicepy.planner.expressions import Const, Expr, Var, free_in
from splicepy.planner.physical.external import ExternalScan
from splicepy.planner.physical.operators import HashJoin, NestedLoop, TableAccess
from splicepy.planner.plans import Plan

_MOST_VALUES = 1000


class Query(Struct, frozen=True):
    """The result has a column for each term, followed by one for its `shown` if that varies."""

    sql: str
    inputs: list[Input]
    terms: list[Term]
    assumed: list[tuple[Expr, Const]]  # It holds for as long as these keep their values.
    has_numerics: bool  # Then more room may cure an overflow.


def new_frame(
    bindings: Bindings, room: Room, rows: Mapping[Plan, float], is_remote: bool = False
) -> Relations:
    """With `is_remote`, the work on each scan's own rows is split off as a fragment."""
    return Relations(_OPERATORS, bindings, room, rows, is_remote)


def write_query(out: Relations, plan: Plan, columns: Sequence[Var]) -> Query:
    relation = out.relation(plan, frozenset(columns))
    if relation.scan is not None:  # Whatever reads it sees the row engine's order.
        relation.scan.in_key_order = True
    relation = out.gathered(relation, frozenset(columns))
    terms = [out.terms[column] for column in columns]
    names = [name for term in terms for name in (term.text, term.shown)[: 1 + term.varies]]
    sql = relation.select(", ".join(names) or "1", relation.ordering)
    if out.definitions:
        sql = f"WITH {', '.join(out.definitions)} {sql}"
    has_numerics = any(term.kind is Kind.NUMERIC for term in out.terms.values())
    return Query(sql, out.inputs, terms, out.scalars.assumed, has_numerics)


def _scan(out: Relations, plan: TableAccess, needed: Needed) -> Relation:
    if not plan.table.populated:
        raise Refusal("a materialized view that has not been populated")
    out.inputs.append(scan := Input(out.name("s"), plan))
    selected: Selected = {}
    for place, (var, column_id) in enumerate(zip(plan.columns, plan.column_ids, strict=True)):
        type = plan.table.column(column_id).type
        out.terms[var] = out.named(of_column(f"f{place}", type, out.room), selected)
    source = out.nested(f"SELECT {out.listed(selected)} FROM {scan.name} WHERE live")
    if isinstance(plan, ExternalScan):  # It has no regions, and so no fragment.
        return Relation(source)
    conditions = (*plan.guards, *plan.conditions)
    read = (needed | free_in(conditions)) & plan.output_set
    return _filtered(out, Relation(source, scan=scan), conditions, read)


def _filter(out: Relations, plan: p.Filter, needed: Needed) -> Relation:
    needed |= free_in(plan.conditions)
    return _filtered(out, out.relation(plan.source, needed), plan.conditions, needed)


def _filtered(
    out: Relations, relation: Relation, conditions: Sequence[Expr], needed: Needed
) -> Relation:
    for condition in conditions:
        relation = out.ready_for(relation, [condition], needed)
        relation = replace(relation, conditions=(*relation.conditions, out.scalars.text(condition)))
    return relation


def _project(out: Relations, plan: p.Project, needed: Needed) -> Relation:
    needed |= free_in(plan.values)
    relation = out.ready_for(out.relation(plan.source, needed), plan.values, needed)
    terms = {var: out.scalars.term(value) for var, value in plan.definitions.items()}
    return out.extended(relation, terms)


def _sort(out: Relations, plan: p.Sort, needed: Needed) -> Relation:
    source, columns = p.as_columns(plan.source, [key.value for key in plan.keys])
    needed = needed.union(columns)
    relation = out.relation(source, needed)
    keys = (replace(key, value=column) for key, column in zip(plan.keys, columns, strict=True))
    relation = replace(relation, order=out.sort_keys(keys))
    counts = [_count(out, each) for each in plan.keep]
    if counts and counts[0] is not None:
        return _limited(out, relation, needed, sum(filter(None, counts)), 0)
    return out.gathered(relation, needed)


def _limit(out: Relations, plan: p.Limit, needed: Needed) -> Relation:
    if plan.ties:
        raise Refusal("WITH TIES")
    relation = out.relation(plan.source, needed)
    if relation.scan is not None:
        relation.scan.in_key_order = True
    return _limited(out, relation, needed, _count(out, plan.take), _count(out, plan.skip) or 0)


def _limited(
    out: Relations, relation: Relation, needed: Needed, take: int | None, skip: int
) -> Relation:
    in_each, in_all = ("", "") if take is None else (f" LIMIT {take + skip}", f" LIMIT {take}")
    relation = out.gathered(relation, needed, relation.ordering + in_each)
    source = out.nested(relation.select(tail=f"{relation.ordering}{in_all} OFFSET {skip}"))
    return Relation(source, order=relation.order)


def _count(out: Relations, node: Expr | None) -> int | None:
    if node is None:
        return None
    known = out.scalars.known(node)
    if known is None or not 0 <= (known.value or 0) < 2**60:
        raise Refusal("this LIMIT or OFFSET")
    return None if known.value is None else int(known.value)


def _set_operation(out: Relations, plan: p.SetOperation, needed: Needed) -> Relation:
    branches = [(out.whole(each.plan, free_in(each.values)), each.values) for each in plan.branches]
    if plan.operator == "union" and any(relation.order for relation, _ in branches):
        raise Refusal("a branch whose order its readers may see")
    is_all = plan.all or plan.operator == "union"
    return _combined(out, plan.columns, branches, plan.operator.upper() + " ALL" * is_all)


def _values(out: Relations, plan: p.Values, needed: Needed) -> Relation:
    if not 0 < len(plan.rows) <= _MOST_VALUES:
        raise Refusal(f"VALUES of {len(plan.rows)} rows")
    rows = [(Relation("(SELECT 1)"), row) for row in plan.rows]
    return _combined(out, plan.columns, rows, "UNION ALL")


def _combined(
    out: Relations,
    columns: Sequence[Var],
    branches: Sequence[tuple[Relation, Sequence[Expr]]],
    operator: str,
) -> Relation:
    lists: list[Selected] = [{} for _ in branches]
    for place, column in enumerate(columns):
        terms = alike([out.scalars.term(values[place]) for _, values in branches], out.room)
        shown, name, shown_name = shared_showing(terms), out.name(), out.name()
        is_plain = shown is not None and terms[0].kind not in (Kind.FLOAT, Kind.OPAQUE)
        if operator != "UNION ALL" and not is_plain:
            raise Refusal(f"{operator} of values that can be equal and look different")
        for selected, term in zip(lists, terms, strict=True):
            selected[name] = term.text, term.is_wide
            selected.update({shown_name: (term.shown or "0", False)} if shown is None else {})
        out.terms[column] = replace(
            terms[0], text=name, shown=shown_name if shown is None else shown
        )
    pairs = zip(branches, lists, strict=True)
    parts = (f"({relation.select(out.listed(selected))})" for (relation, _), selected in pairs)
    return Relation(out.nested(f" {operator} ".join(parts)))


def _with(out: Relations, plan: p.With, needed: Needed) -> Relation:
    definition = plan.definition
    if not definition.plan.free <= out.given:
        raise Refusal("a common table that reads outer columns")
    relation = out.whole(definition.plan, free_in(definition.values))
    if relation.order:
        raise Refusal("a common table whose order its readers may see")
    selected: Selected = {}
    terms = [out.named(out.scalars.term(value), selected) for value in definition.values]
    out.common_tables[plan.identity] = out.defined(relation.select(out.listed(selected))), terms
    return out.relation(plan.source, needed)


def _common_scan(out: Relations, plan: p.CommonScan, needed: Needed) -> Relation:
    if plan.identity not in out.common_tables:
        raise Refusal("a common table that the row engine holds")
    name, terms = out.common_tables[plan.identity]
    selected: Selected = {}
    pairs = zip(plan.columns, terms, strict=True)
    out.terms.update({var: out.named(term, selected) for var, term in pairs})
    return Relation(out.nested(f"SELECT {out.listed(selected)} FROM {name}"))


_OPERATORS: dict[type[Plan], Operator] = {
    TableAccess: _scan,
    ExternalScan: _scan,
    p.Filter: _filter,
    p.Project: _project,
    p.Sort: _sort,
    p.Limit: _limit,
    p.SetOperation: _set_operation,
    p.Values: _values,
    p.With: _with,
    p.CommonScan: _common_scan,
    p.Aggregate: grouping.aggregate,
    p.Distinct: grouping.distinct,
    p.Window: grouping.window,
    HashJoin: joins.join,
    RightHashJoin: joins.join,
    NestedLoop: joins.join,
}
