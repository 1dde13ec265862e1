"""Binding INSERT, UPDATE and DELETE."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from splicepy.errors import SqlState
from splicepy.planner.binder.assignments import InsertedColumns, bind_assignments, bind_cells
from splicepy.planner.binder.conflicts import on_conflict
from splicepy.planner.binder.context import Bound
from splicepy.planner.binder.queries import bind_query
from splicepy.planner.binder.scope import Scope
from splicepy.planner.binder.selects import bind_items, bind_where
from splicepy.planner.binder.sources import bind_sources
from splicepy.planner.binder.table_calls import add_expansions
from splicepy.planner.binder.write_targets import Target
from splicepy.planner.binder.write_targets import default_value as default_value
from splicepy.planner.binder.write_targets import target_column as target_column
from splicepy.planner.binder.write_targets import target_columns as target_columns
from splicepy.planner.change_plans import Modify
from splicepy.planner.expressions import Expr, Var, substitute
from splicepy.planner.plans import Plan, Values, as_columns, one_row, projected
from splicepy.sql.syntax import changes as syntax
from splicepy.sql.syntax.queries import Query, SelectItem
from splicepy.sql.syntax.queries import Values as ValuesSyntax


def bind_insert(node: syntax.Insert, scope: Scope) -> Bound:
    target = Target(node.target, "insert", scope.binding)
    plan, inserted, values = _inserted_rows(node, target, scope)
    target.record("insert", inserted.columns)
    new, written = _row_of(target), _row_of(target)
    plan = projected(plan, dict(zip(new, inserted.whole_row(values), strict=True)))
    plan = Modify(plan, target.receiver, None, new, written=written, checks=target.checks(written))
    if node.on_conflict is not None:
        plan = on_conflict(plan, node.on_conflict, target, scope)
    meaning = target.shown(target.variables, written)
    return _returning(plan, node.returning, scope.child(target.names(target.variables)), meaning)


def _inserted_rows(
    node: syntax.Insert, target: Target, scope: Scope
) -> tuple[Plan, InsertedColumns, Sequence[Expr]]:
    """The plan that gives the new rows, the columns that they fill, and the value of each."""
    target_columns(target.named, node.columns)  # A wrong name is reported before a wrong value.
    if node.source is None:
        return one_row(), InsertedColumns(target, node, 0, scope), ()
    body = node.source.body
    if not (isinstance(body, ValuesSyntax) and node.source == Query(body)):
        query = bind_query(node.source, scope)
        inserted = InsertedColumns(target, node, len(query.values), scope)
        return query.plan, inserted, inserted.values(query.values)

    row_scope = scope.child(clause="VALUES")
    row_scope.may_expand = len(body.rows) == 1
    cells = [bind_cells(row, row_scope) for row in body.rows]
    if any(len(row) != len(cells[0]) for row in cells):
        raise SqlState.SYNTAX_ERROR.error("VALUES lists must all be the same length")
    inserted = InsertedColumns(target, node, len(cells[0]), scope)
    rows = tuple(map(inserted.values, cells))
    if len(rows) == 1:
        calls = row_scope.expansions
        return add_expansions(one_row(), calls, list(calls)), inserted, rows[0]
    variables = tuple(Var(column.name, type=column.type) for column in inserted.columns)
    return Values(variables, rows), inserted, variables


def bind_update(node: syntax.Update, outer: Scope) -> Bound:
    target = Target(node.target, "update", outer.binding)
    source = bind_sources(node.sources, outer, target.visible_rows())
    scope = outer.child(source.names)
    plan = bind_where(source.plan, node.where, scope)
    row = bind_assignments(node.assignments, target, scope)
    target.record("update", row.columns)
    plan, new = as_columns(projected(plan, row.shared), row.new)
    written = _row_of(target)
    plan = Modify(
        plan,
        target.receiver,
        target.row,
        new,
        row.assigned,
        may_repeat=bool(node.sources),
        written=written,
        checks=target.checks(written),
    )
    meaning = target.shown(target.variables, written)
    return _returning(plan, node.returning, outer.child(source.names), meaning)


def bind_delete(node: syntax.Delete, outer: Scope) -> Bound:
    target = Target(node.target, "delete", outer.binding)
    source = bind_sources(node.sources, outer, target.visible_rows())
    plan = bind_where(source.plan, node.where, outer.child(source.names))
    target.record("delete", ())
    plan = Modify(plan, target.receiver, target.row, None, may_repeat=bool(node.sources))
    return _returning(plan, node.returning, outer.child(source.names), {})


def _row_of(target: Target) -> tuple[Var, ...]:
    return tuple(Var(column.name, type=column.type) for column in target.receiver.columns)


def _returning(
    plan: Plan, items: Sequence[SelectItem], scope: Scope, meaning: Mapping[Var, Expr]
) -> Bound:
    scope.clause = "RETURNING"
    values, labels = bind_items(items, scope)
    return Bound(plan, tuple(substitute(value, meaning) for value in values), tuple(labels))
