"""Binding SELECT, VALUES, set operations and WITH."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence

from msgspec.structs import replace

from splicepy.errors import SqlState, unsupported
from splicepy.planner.binder.coercion import require, settle, unify
from splicepy.planner.binder.column_names import column_name
from splicepy.planner.binder.context import Bound
from splicepy.planner.binder.grouping import group
from splicepy.planner.binder.locking import lock_rows, refuse_locking
from splicepy.planner.binder.scalars import bind, bind_condition
from splicepy.planner.binder.scope import CommonTable, NamedColumn, Names, Scope
from splicepy.planner.binder.sources import bind_sources
from splicepy.planner.binder.targets import Targets
from splicepy.planner.expressions import TRUE, Expr, Var, conjuncts
from splicepy.planner.plans import (
    Branch,
    Distinct,
    Join,
    Limit,
    Plan,
    SetOperation,
    Sort,
    SortKey,
    Values,
    With,
    as_columns,
    filtered,
)
from splicepy.sql.syntax import queries as syntax
from splicepy.values.types import BIGINT, UNKNOWN

MAX_RESULT_COLUMNS = 1664


def bind_query(node: syntax.Query, outer: Scope) -> Bound:
    """Untyped literals in the result stay untyped, for an INSERT or a UNION to type."""

    def bind_body(scope: Scope) -> Bound:
        if isinstance(node.body, syntax.Select):
            return _select(node, node.body, scope)
        if isinstance(node.body, syntax.Values):
            refuse_locking(node.locking, "VALUES")
            query = _ordered(_values(node.body, scope), node, scope)
        else:
            refuse_locking(node.locking, "UNION/INTERSECT/EXCEPT")
            query = _ordered(_set_operation(node.body, scope), node, scope)
        return _limited(query, node, scope.child())

    return with_common_tables(node.common_tables, outer, bind_body)


def with_common_tables(
    tables: Sequence[syntax.CommonTable], outer: Scope, bind_body: Callable[[Scope], Bound]
) -> Bound:
    if not tables:
        return bind_body(outer)
    scope = outer.child()
    for table in tables:
        name, renamed = table.alias.name, table.alias.columns
        if name in scope.common_tables:
            message = f'WITH query name "{name}" specified more than once'
            raise SqlState.DUPLICATE_ALIAS.error(message)
        query = bind_query(table.query, scope)
        if len(renamed) > len(query.names):
            raise SqlState.INVALID_COLUMN_REFERENCE.error(
                f'WITH query "{name}" has {len(query.names)} columns available'
                f" but {len(renamed)} columns specified"
            )
        plan, columns = as_columns(query.plan, [settle(scope.binding, v) for v in query.values])
        definition = Bound(plan, columns, (*renamed, *query.names[len(renamed) :]))
        scope.common_tables[name] = CommonTable(Var(name), definition)
    body = bind_body(scope)
    # Subqueries in the result may read the common tables, so they are computed inside.
    plan, values = computed(body.plan, body.values)
    for table in reversed(tables):
        common = scope.common_tables[table.alias.name]
        branch = Branch(common.definition.plan, common.definition.values)
        plan = With(plan, common.identity, branch, bool(table.materialized))
    return Bound(plan, values, body.names)


def computed(
    plan: Plan, values: Sequence[Expr], skipped: Collection[int] = ()
) -> tuple[Plan, tuple[Expr, ...]]:
    """Make columns of the values, except for those that are skipped or still untyped."""
    places = [i for i, value in enumerate(values) if value.type != UNKNOWN and i not in skipped]
    plan, columns = as_columns(plan, [values[place] for place in places])
    made = dict(zip(places, columns, strict=True))
    return plan, tuple(made.get(place, value) for place, value in enumerate(values))


def bind_items(items: Sequence[syntax.SelectItem], scope: Scope) -> tuple[list[Expr], list[str]]:
    values: list[Expr] = []
    names: list[str] = []
    for item in items:
        if isinstance(star := item.expression, syntax.Star):
            if not star.qualifier and not scope.names.ranges:
                message = "SELECT * with no tables specified is not valid"
                raise SqlState.SYNTAX_ERROR.error(message, position=star.position)
            source = scope.range(star.qualifier, star.position) if star.qualifier else scope.names
            scope.binding.read.update(column.var for column in source.columns)
            values += [column.var for column in source.columns]
            names += [column.name for column in source.columns]
        else:
            values.append(bind(item.expression, scope))
            names.append(item.alias or column_name(item.expression))
    if len(values) > MAX_RESULT_COLUMNS:
        message = f"target lists can have at most {MAX_RESULT_COLUMNS} entries"
        raise SqlState.TOO_MANY_COLUMNS.error(message)
    return values, names


def bind_where(plan: Plan, node: syntax.Expression | None, scope: Scope) -> Plan:
    scope.clause = "WHERE"
    return filtered(plan, conjuncts(bind_condition(node, scope, "WHERE"))) if node else plan


def _select(query: syntax.Query, node: syntax.Select, outer: Scope) -> Bound:
    source = bind_sources(node.sources, outer)
    scope = outer.child(source.names)
    values, names = bind_items(node.items, scope)
    plan = bind_where(source.plan, node.where, scope)
    scope.clause = "HAVING"
    having = bind_condition(node.having, scope, "HAVING") if node.having else TRUE
    # With a star, the items no longer line up with the values.
    written = [item.expression for item in node.items] if len(node.items) == len(values) else []
    targets = Targets(values, names, scope, written)
    order = [targets.place(item.expression, "ORDER BY") for item in query.order_by]
    distinct_on = [targets.place(item, "DISTINCT ON") for item in node.distinct_on]
    plain_distinct = node.distinct and not distinct_on
    if plain_distinct:
        if len(values) > len(names):
            message = "for SELECT DISTINCT, ORDER BY expressions must appear in select list"
            raise SqlState.INVALID_COLUMN_REFERENCE.error(message)
        values[:] = [settle(scope.binding, value) for value in values]
    scope.clause = "GROUP BY"
    keys = [values[targets.place(item, "GROUP BY")] for item in _grouping_items(node.group_by)]
    if any(not key.free.isdisjoint(scope.aggregates) for key in keys):
        raise SqlState.GROUPING_ERROR.error("aggregate functions are not allowed in GROUP BY")

    if scope.expansion is not None:
        plan = Join("inner", plan, scope.expansion)
    if keys or scope.aggregates or node.having:
        if scope.expansion is not None:
            raise unsupported("a set-returning function in the select list of a grouped query")
        refuse_locking(query.locking, "GROUP BY or aggregate functions")
        plan, (having, *values) = group(plan, keys, [having, *values], scope)
        plan = filtered(plan, conjuncts(having))
    # As in PostgreSQL, what has effects, or is costly and may go unread, follows the sort.
    postponed = {
        place
        for place, value in enumerate(values if order and not plain_distinct else ())
        if place not in order + distinct_on
        if value.is_volatile or (value.has_subquery and query.limit is not None)
    }
    plan, columns = computed(plan, values, postponed)
    sort_keys = _sort_keys(query.order_by, [columns[place] for place in order])
    if distinct_on or plain_distinct:
        refuse_locking(query.locking, "DISTINCT clause")
    if distinct_on:
        plan = _distinct_on(plan, [columns[place] for place in distinct_on], sort_keys)
    else:
        plan = Distinct(plan, columns[: len(names)]) if plain_distinct else plan
        plan = Sort(plan, sort_keys) if sort_keys else plan
    plan, columns = computed(plan, columns)
    plan = lock_rows(plan, query.locking, scope)
    return _limited(Bound(plan, columns[: len(names)], tuple(names)), query, scope)


def _grouping_items(items: Sequence[syntax.Expression]) -> list[syntax.Expression]:
    """GROUP BY (a, b) means GROUP BY a, b."""
    nested = (
        _grouping_items(item.items) if isinstance(item, syntax.RowConstructor) else [item]
        for item in items
    )
    return [item for items in nested for item in items]


def _sort_keys(items: Sequence[syntax.OrderItem], values: Sequence[Expr]) -> tuple[SortKey, ...]:
    keys: dict[Expr, SortKey] = {}
    for item, value in zip(items, values, strict=True):
        keys.setdefault(value, SortKey(value, item.descending, item.nulls_first))
    return tuple(keys.values())


def _distinct_on(plan: Plan, keys: list[Expr], order: tuple[SortKey, ...]) -> Plan:
    keys = list(dict.fromkeys(keys))
    leading = [key.value for key in order[: len(keys)]]
    if any(value not in keys for value in leading):
        message = "SELECT DISTINCT ON expressions must match initial ORDER BY expressions"
        raise SqlState.INVALID_COLUMN_REFERENCE.error(message)
    order += tuple(SortKey(key) for key in keys if key not in leading)
    return Distinct(Sort(plan, order), tuple(keys), presorted=True)


def check_row_lengths(node: syntax.Values) -> None:
    if any(len(row) != len(node.rows[0]) for row in node.rows):
        raise SqlState.SYNTAX_ERROR.error("VALUES lists must all be the same length")


def _values(node: syntax.Values, outer: Scope) -> Bound:
    check_row_lengths(node)
    scope = outer.child(clause="VALUES")
    rows = [[bind(item, scope) for item in row] for row in node.rows]
    unified = [unify(scope.binding, column, "VALUES") for column in zip(*rows, strict=True)]
    columns = tuple(Var(f"column{n}", type=kind) for n, (kind, _) in enumerate(unified, 1))
    plan = Values(columns, tuple(zip(*(values for _, values in unified), strict=True)))
    return Bound(plan, columns, tuple(column.name for column in columns))


def _set_operation(node: syntax.SetOperation, scope: Scope) -> Bound:
    word = node.operator.upper()
    left, right = bind_query(node.left, scope), bind_query(node.right, scope)
    if len(left.values) != len(right.values):
        message = f"each {word} query must have the same number of columns"
        raise SqlState.SYNTAX_ERROR.error(message)
    unified = [
        unify(scope.binding, pair, word) for pair in zip(left.values, right.values, strict=True)
    ]
    columns = tuple(Var(n, type=kind) for n, (kind, _) in zip(left.names, unified, strict=True))
    branches: list[Branch] = []
    for side, query in enumerate((left, right)):
        plan, values = query.plan, tuple(pair[side] for _, pair in unified)
        nested = plan.source if isinstance(plan, Distinct) and not node.all else plan
        is_union = isinstance(nested, SetOperation) and nested.operator == node.operator == "union"
        if is_union and values == nested.outputs:
            assert isinstance(nested, SetOperation)
            branches += nested.branches  # A long chain of unions stays one flat node.
        else:
            branches.append(Branch(plan, values))
    keeps_duplicates = node.all or node.operator == "union"
    plan = SetOperation(columns, node.operator, keeps_duplicates, tuple(branches))
    return Bound(
        plan if node.all == keeps_duplicates else Distinct(plan, columns), columns, left.names
    )


def _ordered(query: Bound, node: syntax.Query, outer: Scope) -> Bound:
    """ORDER BY after VALUES or a set operation, which sees only the result's columns."""
    if not node.order_by:
        return query
    columns = tuple(map(NamedColumn, query.names, query.plan.outputs))
    targets = Targets(list(query.values), query.names, outer.child(Names((), columns), "ORDER BY"))
    places = [targets.place(item.expression, "ORDER BY") for item in node.order_by]
    if isinstance(node.body, syntax.SetOperation) and max(places) >= len(columns):
        raise SqlState.FEATURE_NOT_SUPPORTED.error(
            "invalid UNION/INTERSECT/EXCEPT ORDER BY clause",
            detail="Only result column names can be used, not expressions or functions.",
        )
    keys = _sort_keys(node.order_by, [targets.values[place] for place in places])
    return replace(query, plan=Sort(query.plan, keys))


def _limited(query: Bound, node: syntax.Query, scope: Scope) -> Bound:
    def count(item: syntax.Expression | None, clause: str) -> Expr | None:
        if item is None:
            return None
        scope.clause = clause
        value = require(scope.binding, bind(item, scope), BIGINT, clause)
        if not value.free.isdisjoint(scope.variables()):
            message = f"argument of {clause} must not contain variables"
            raise SqlState.INVALID_COLUMN_REFERENCE.error(message)
        return value

    if node.limit is None and node.offset is None:
        return query
    plan = Limit(query.plan, count(node.limit, "LIMIT"), count(node.offset, "OFFSET"))
    return replace(query, plan=plan)
