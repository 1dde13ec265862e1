"""Binding a query: VALUES, set operations, and the ORDER BY and LIMIT around any body."""

from __future__ import annotations

from msgspec.structs import replace

from splicepy.errors import SqlState
from splicepy.planner.binder.coercion import require, unify
from splicepy.planner.binder.common_tables import BindChange, with_common_tables
from splicepy.planner.binder.context import Bound
from splicepy.planner.binder.locking import refuse_locking
from splicepy.planner.binder.ordering import require_equality, sort_keys, without_repeats
from splicepy.planner.binder.scalars import bind, expand
from splicepy.planner.binder.scope import NamedColumn, Names, Scope
from splicepy.planner.binder.selects import bind_select
from splicepy.planner.binder.targets import Targets
from splicepy.planner.expressions import Expr, Var
from splicepy.planner.plans import (
    Branch,
    Distinct,
    Limit,
    SetOperation,
    Sort,
    Values,
    as_columns,
)
from splicepy.sql.syntax import queries as syntax
from splicepy.values.types import BIGINT


def bind_query(node: syntax.Query, outer: Scope, bind_change: BindChange | None = None) -> Bound:
    """Untyped literals in the result stay untyped, for an INSERT or a UNION to type."""

    def bind_body(scope: Scope) -> Bound:
        if isinstance(node.body, syntax.Select):
            query, keys, own = bind_select(node, node.body, scope)
            return _limited(query, keys, node, own)
        if isinstance(node.body, syntax.Values):
            refuse_locking(node.locking, "VALUES")
            query = _values(node.body, scope)
        else:
            refuse_locking(node.locking, "UNION/INTERSECT/EXCEPT")
            query = _set_operation(node.body, scope)
        return _limited(*_ordered(query, node, scope), node, scope.child())

    return with_common_tables(node.common_tables, outer, bind_body, bind_change)


def check_row_lengths(node: syntax.Values) -> None:
    if any(len(row) != len(node.rows[0]) for row in node.rows):
        raise SqlState.SYNTAX_ERROR.error("VALUES lists must all be the same length")


def _values(node: syntax.Values, outer: Scope) -> Bound:
    scope = outer.child(clause="VALUES")
    rows = [[value for item in row for value in _row_item(item, scope)] for row in node.rows]
    if any(len(row) != len(rows[0]) for row in rows):
        raise SqlState.SYNTAX_ERROR.error("VALUES lists must all be the same length")
    unified = [unify(scope.binding, column, "VALUES") for column in zip(*rows, strict=True)]
    columns = tuple(Var(f"column{n}", type=kind) for n, (kind, _) in enumerate(unified, 1))
    plan = Values(columns, tuple(zip(*(values for _, values in unified), strict=True)))
    return Bound(plan, columns, tuple(column.name for column in columns))


def _row_item(node: syntax.Expression, scope: Scope) -> list[Expr]:
    fields = expand(node, scope)
    return [bind(node, scope)] if fields is None else [value for _, value in fields]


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
    if node.operator != "union" or not node.all:
        require_equality(columns)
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


def _ordered(query: Bound, node: syntax.Query, outer: Scope) -> tuple[Bound, list[Expr]]:
    """ORDER BY after VALUES or a set operation, which sees only the result's columns."""
    if not node.order_by:
        return query, []
    columns = tuple(map(NamedColumn, query.names, query.plan.outputs))
    targets = Targets(list(query.values), query.names, outer.child(Names((), columns), "ORDER BY"))
    places = [targets.place(item.expression, "ORDER BY") for item in node.order_by]
    if isinstance(node.body, syntax.SetOperation) and max(places) >= len(columns):
        raise SqlState.FEATURE_NOT_SUPPORTED.error(
            "invalid UNION/INTERSECT/EXCEPT ORDER BY clause",
            detail="Only result column names can be used, not expressions or functions.",
        )
    plan, values = as_columns(query.plan, [targets.values[place] for place in places])
    keys = without_repeats(sort_keys(node.order_by, values))
    return replace(query, plan=Sort(plan, keys)), [key.value for key in keys]


def _limited(query: Bound, sorted_by: list[Expr], node: syntax.Query, scope: Scope) -> Bound:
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
    if node.with_ties and isinstance(node.limit, syntax.Constant) and node.limit.kind == "null":
        message = "row count cannot be null in FETCH FIRST ... WITH TIES clause"
        raise SqlState.INVALID_ROW_COUNT_IN_LIMIT.error(message)
    take, skip = count(node.limit, "LIMIT"), count(node.offset, "OFFSET")
    ties = tuple(sorted_by) if node.with_ties else ()
    return replace(query, plan=Limit(query.plan, take, skip, ties))
