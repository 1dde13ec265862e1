"""Binding WITH."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from typing import Any, TypeAlias

from splicepy.errors import SqlState, unsupported
from splicepy.planner.binder.coercion import settle, unify
from splicepy.planner.binder.context import Bound
from splicepy.planner.binder.ordering import require_equality
from splicepy.planner.binder.scope import CommonTable, Scope
from splicepy.planner.expressions import Expr, Var
from splicepy.planner.plans import (
    Branch,
    CommonScan,
    Plan,
    RecursiveUnion,
    With,
    as_columns,
    filtered,
)
from splicepy.sql.syntax import queries as syntax
from splicepy.values.types import UNKNOWN, format_type

BindChange: TypeAlias = Callable[[Any, Scope], Bound]


def computed(
    plan: Plan, values: Sequence[Expr], skipped: Collection[int] = ()
) -> tuple[Plan, tuple[Expr, ...]]:
    """Make columns of the values, except for those that are skipped or still untyped."""
    places = [i for i, value in enumerate(values) if value.type != UNKNOWN and i not in skipped]
    plan, columns = as_columns(plan, [values[place] for place in places])
    made = dict(zip(places, columns, strict=True))
    return plan, tuple(made.get(place, value) for place, value in enumerate(values))


def with_common_tables(
    tables: Sequence[syntax.CommonTable],
    outer: Scope,
    bind_body: Callable[[Scope], Bound],
    bind_change: BindChange | None = None,
) -> Bound:
    """Only the WITH of a whole statement gets `bind_change`, and so may change rows."""
    if not tables:
        return bind_body(outer)
    names: set[str] = set()
    for table in tables:
        if table.alias.name in names:
            message = f'WITH query name "{table.alias.name}" specified more than once'
            raise SqlState.DUPLICATE_ALIAS.error(message)
        names.add(table.alias.name)
    unions: dict[str, syntax.SetOperation | None] = {}
    if tables[0].recursive:
        from splicepy.planner.binder.recursion import in_binding_order, recursive_union

        tables = in_binding_order(tables)
        unions = {table.alias.name: recursive_union(table) for table in tables}
    scope = outer.child()
    for table in tables:
        name = table.alias.name
        query = _definition(table, unions.get(name), scope, bind_change)
        plan, columns = as_columns(query.plan, [settle(scope.binding, v) for v in query.values])
        definition = Bound(plan, columns, _renamed(table.alias, query.names))
        changes = not isinstance(table.query, syntax.Query)
        scope.common_tables[name] = CommonTable(Var(name), definition, changes=changes)
    body = bind_body(scope)
    # Subqueries in the result may read the common tables, so they are computed inside.
    plan, values = computed(body.plan, body.values)
    for table in reversed(tables):
        common = scope.common_tables[table.alias.name]
        branch = Branch(common.definition.plan, common.definition.values)
        apart = bool(table.materialized or unions.get(table.alias.name))
        plan = With(plan, common.identity, branch, apart, common.changes)
    return Bound(plan, values, body.names)


def _definition(
    table: syntax.CommonTable,
    union: syntax.SetOperation | None,
    scope: Scope,
    bind_change: BindChange | None,
) -> Bound:
    query = table.query
    if union is None and (table.search or table.cycle):
        raise SqlState.SYNTAX_ERROR.error("WITH query is not recursive")
    if not isinstance(query, syntax.Query):
        if bind_change is None:
            message = "WITH clause containing a data-modifying statement must be at the top level"
            raise SqlState.FEATURE_NOT_SUPPORTED.error(message)
        return bind_change(query, scope)
    if union is None:
        return scope.bind_query(query, scope)
    return with_common_tables(
        query.common_tables, scope, lambda inner: _recursion(table, union, inner)
    )


def _renamed(alias: syntax.Alias, names: tuple[str, ...]) -> tuple[str, ...]:
    if len(alias.columns) > len(names):
        raise SqlState.INVALID_COLUMN_REFERENCE.error(
            f'WITH query "{alias.name}" has {len(names)} columns available'
            f" but {len(alias.columns)} columns specified"
        )
    return (*alias.columns, *names[len(alias.columns) :])


def _recursion(table: syntax.CommonTable, union: syntax.SetOperation, outer: Scope) -> Bound:
    from splicepy.planner.binder.trails import Trail

    binding, alias = outer.binding, table.alias
    first = outer.bind_query(union.left, outer)
    names, starts = _renamed(alias, first.names), [settle(binding, v) for v in first.values]
    scope, identity = outer.child(), Var(alias.name)
    trail = Trail(table, names, outer)
    plan, own = computed(first.plan, starts)
    names, initial = names + trail.names, Branch(plan, (*own, *trail.values(own)))
    scope.common_tables[alias.name] = CommonTable(
        identity, Bound(plan, initial.values, names), is_previous_round=True, unstarred=trail.names
    )
    step = scope.bind_query(union.right, scope)
    if len(step.values) != len(starts):
        raise SqlState.SYNTAX_ERROR.error("each UNION query must have the same number of columns")
    following = []
    for number, (start, pair) in enumerate(
        zip(starts, zip(first.values, step.values, strict=True), strict=True), 1
    ):
        overall, (_, value) = unify(binding, pair, "UNION")
        if overall != start.type:
            raise SqlState.DATATYPE_MISMATCH.error(
                f'recursive query "{alias.name}" column {number} has type'
                f" {format_type(start.type)} in non-recursive term"
                f" but type {format_type(overall)} overall",
                hint="Cast the output of the non-recursive term to the correct type.",
            )
        following.append(value)
    plan, own = computed(step.plan, following)
    if trail.names:
        before = _previous_row(plan, identity)[len(starts) :]
        plan, own = filtered(plan, trail.conditions(before)), (*own, *trail.values(own, before))
    if not union.all:
        require_equality(initial.values)
    columns = tuple(Var(name, type=v.type) for name, v in zip(names, initial.values, strict=True))
    rounds = RecursiveUnion(columns, identity, not union.all, initial, Branch(plan, own))
    return Bound(rounds, columns, names)


def _previous_row(step: Plan, identity: Var) -> tuple[Var, ...]:
    scan = next(n for n in step.walk() if isinstance(n, CommonScan) and n.identity is identity)
    if not step.output_set.issuperset(scan.columns):
        raise unsupported("SEARCH or CYCLE where the recursive term groups or combines rows")
    return scan.columns
