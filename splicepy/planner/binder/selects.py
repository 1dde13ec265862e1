"""Binding one SELECT, up to its sort and its row locks.

The steps come in PostgreSQL's order: WHERE, grouping, HAVING, windows, set-returning calls,
DISTINCT, ORDER BY.
"""

from __future__ import annotations

from collections.abc import Sequence

from splicepy.errors import SqlState
from splicepy.planner.binder.coercion import settle
from splicepy.planner.binder.column_names import column_name
from splicepy.planner.binder.common_tables import computed
from splicepy.planner.binder.context import Bound
from splicepy.planner.binder.grouping import Grouper
from splicepy.planner.binder.locking import lock_rows, refuse_locking
from splicepy.planner.binder.ordering import require_equality, sort_keys, without_repeats
from splicepy.planner.binder.scalars import bind, bind_condition, expand, starred
from splicepy.planner.binder.scope import Scope
from splicepy.planner.binder.sources import bind_sources
from splicepy.planner.binder.table_calls import add_expansions
from splicepy.planner.binder.targets import Targets
from splicepy.planner.binder.windows import add_windows, define_windows
from splicepy.planner.expressions import TRUE, Expr, Var, conjuncts, free_in
from splicepy.planner.plans import CommonScan, Distinct, Plan, Sort, SortKey, TableCall, filtered
from splicepy.sql.syntax import queries as syntax

MAX_RESULT_COLUMNS = 1664


def bind_items(items: Sequence[syntax.SelectItem], scope: Scope) -> tuple[list[Expr], list[str]]:
    columns: list[tuple[str, Expr]] = []
    for item in items:
        node = item.expression
        if isinstance(node, syntax.Star) and not node.qualifier:
            if not scope.names.ranges:
                message = "SELECT * with no tables specified is not valid"
                raise SqlState.SYNTAX_ERROR.error(message, position=node.position)
            columns += starred(scope.names.columns, scope)
        elif (fields := expand(node, scope)) is not None:
            columns += fields
        else:
            value = bind(node, scope)
            columns.append((item.alias or column_name(node, scope.binding.subquery_names), value))
        if max(len(items), len(columns)) > MAX_RESULT_COLUMNS:
            message = f"target lists can have at most {MAX_RESULT_COLUMNS} entries"
            raise SqlState.TOO_MANY_COLUMNS.error(message)
    return [value for _, value in columns], [name for name, _ in columns]


def bind_where(plan: Plan, node: syntax.Expression | None, scope: Scope) -> Plan:
    scope.clause = "WHERE"
    return filtered(plan, conjuncts(bind_condition(node, scope, "WHERE"))) if node else plan


def bind_select(
    query: syntax.Query, node: syntax.Select, outer: Scope
) -> tuple[Bound, list[Expr], Scope]:
    """The query, the columns that it is sorted by, and its scope."""
    source = bind_sources(node.sources, outer)
    scope = outer.child(source.names)
    define_windows(node.windows, scope, bind)
    values, names = bind_items(node.items, scope)
    plan = bind_where(source.plan, node.where, scope)
    scope.clause = "HAVING"
    having = bind_condition(node.having, scope, "HAVING") if node.having else TRUE
    scope.clause = "SELECT"
    targets = Targets(values, names, scope)
    order = [targets.place(item.expression, "ORDER BY") for item in query.order_by]
    distinct_on = [targets.place(item, "DISTINCT ON") for item in node.distinct_on]
    plain_distinct = node.distinct and not distinct_on
    if plain_distinct:
        if len(values) > len(names):
            message = "for SELECT DISTINCT, ORDER BY expressions must appear in select list"
            raise SqlState.INVALID_COLUMN_REFERENCE.error(message)
        values[:] = [settle(scope.binding, value) for value in values]
        require_equality(values)
    require_equality(values[place] for place in distinct_on)
    sets = _grouping_sets(node, targets, scope)
    is_grouped = bool(sets or scope.aggregates or node.having or scope.pending.groupings)
    for construct, present in (
        ("DISTINCT clause", node.distinct or distinct_on),
        ("GROUP BY or aggregate functions", is_grouped),
        ("window functions", scope.pending.windows),
        ("set-returning functions in the target list", scope.expansions),
    ):
        if present:
            refuse_locking(query.locking, construct)

    expansions = dict(scope.expansions)
    if is_grouped:
        plan, values = _group(plan, sets or [[]], having, values, expansions, scope)
    if scope.pending.windows:
        keys = (
            key for windowing, _ in scope.pending.windows.values() for key in windowing.expressions
        )
        plan = add_expansions(plan, expansions, free_in(keys))
        plan = add_windows(plan, scope, [values[place] for place in order])
    compared = values if plain_distinct else [values[place] for place in order + distinct_on]
    if not order or not free_in(compared).isdisjoint(expansions):
        plan = add_expansions(plan, expansions, expansions)
    # As in PostgreSQL, what has effects, multiplies rows, or is costly and may go unread,
    # follows the sort.
    postponed = {
        place
        for place, value in enumerate(values if order and not plain_distinct else ())
        if place not in order + distinct_on
        if value.is_volatile
        or (value.has_subquery and query.limit is not None)
        or not value.free.isdisjoint(expansions)
    }
    plan, columns = computed(plan, values, postponed)
    sorting = without_repeats(sort_keys(query.order_by, [columns[place] for place in order]))
    if distinct_on:
        plan = _distinct_on(plan, [columns[place] for place in distinct_on], sorting)
    else:
        plan = Distinct(plan, columns[: len(names)]) if plain_distinct else plan
        plan = Sort(plan, sorting) if sorting else plan
    plan, columns = computed(add_expansions(plan, expansions, expansions), columns)
    plan = lock_rows(plan, query.locking, scope)
    return Bound(plan, columns[: len(names)], tuple(names)), [key.value for key in sorting], scope


def _grouping_sets(node: syntax.Select, targets: Targets, scope: Scope) -> list[list[Expr]]:
    """The keys of each set. A plain GROUP BY has one set, and no GROUP BY has none."""
    scope.clause = "GROUP BY"
    units = [
        [targets.values[targets.place(key, "GROUP BY")] for key in _flattened(item)]
        for item in node.group_by
    ]
    keys = [key for unit in units for key in unit]
    require_equality(keys)
    read = free_in(keys)
    if not read.isdisjoint(scope.aggregates) or not read.isdisjoint(scope.pending.groupings):
        raise SqlState.GROUPING_ERROR.error("aggregate functions are not allowed in GROUP BY")
    if not read.isdisjoint(scope.pending.windows):
        raise SqlState.WINDOWING_ERROR.error("window functions are not allowed in GROUP BY")
    if not node.grouping_sets:
        return [keys] if units else []
    sets = [[key for index in each for key in units[index]] for each in node.grouping_sets]
    return list({frozenset(each): each for each in sets}.values()) if node.distinct_sets else sets


def _flattened(item: syntax.Expression) -> list[syntax.Expression]:
    """GROUP BY (a, b) means GROUP BY a, b."""
    if isinstance(item, syntax.RowConstructor):
        return [key for each in item.items for key in _flattened(each)]
    return [item]


def _group(
    plan: Plan,
    sets: list[list[Expr]],
    having: Expr,
    values: list[Expr],
    expansions: dict[Var, TableCall],
    scope: Scope,
) -> tuple[Plan, list[Expr]]:
    """Also restates the windows, and those `expansions` that come after the grouping."""
    plans = (item.plan for item in scope.names.ranges)
    if scope.aggregates and any(isinstance(p, CommonScan) and p.is_previous_round for p in plans):
        message = "aggregate functions are not allowed in a recursive query's recursive term"
        raise SqlState.INVALID_RECURSION.error(message)
    plan = add_expansions(plan, expansions, free_in(key for each in sets for key in each))
    grouper, windows = Grouper(plan, sets, scope), scope.pending.windows
    restate = grouper.restate
    having, values = restate(having), list(map(grouper.restate_result, values))
    expansions.update({var: call.map(restate) for var, call in expansions.items()})
    windows.update({var: (w.map(restate), call.map(restate)) for var, (w, call) in windows.items()})
    return filtered(grouper.plan(), conjuncts(having)), values


def _distinct_on(plan: Plan, keys: list[Expr], order: tuple[SortKey, ...]) -> Plan:
    keys = list(dict.fromkeys(keys))
    leading = [key.value for key in order[: len(keys)]]
    if any(value not in keys for value in leading):
        message = "SELECT DISTINCT ON expressions must match initial ORDER BY expressions"
        raise SqlState.INVALID_COLUMN_REFERENCE.error(message)
    order += tuple(SortKey(key) for key in keys if key not in leading)
    return Distinct(Sort(plan, order), tuple(keys), presorted=True)
