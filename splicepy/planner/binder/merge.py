"""Binding MERGE: a join of the source with the target, and an action for each WHEN clause."""

from __future__ import annotations

from splicepy.catalog.objects import Table, kind_of
from splicepy.errors import SqlState
from splicepy.planner.binder.assignments import InsertedColumns, bind_assignments, bind_cells
from splicepy.planner.binder.context import Bound
from splicepy.planner.binder.scalars import bind_condition
from splicepy.planner.binder.scope import Scope
from splicepy.planner.binder.sources import bind_sources
from splicepy.planner.binder.write_targets import Target
from splicepy.planner.change_plans import Action, Modify
from splicepy.planner.expressions import Expr, all_of, conjuncts, is_null, negate
from splicepy.planner.plans import Join
from splicepy.sql.syntax import changes as syntax


def bind_merge(node: syntax.Merge, outer: Scope) -> Bound:
    table = outer.binding.resolve(node.target.name)
    if not isinstance(table, Table) or table.query:
        raise SqlState.FEATURE_NOT_SUPPORTED.error(
            f'cannot execute MERGE on relation "{node.target.name.name}"',
            detail=f"This operation is not supported for a {kind_of(table)}.",
        )
    target = Target(node.target, "update", outer.binding)
    rows, source = target.visible_rows(), bind_sources([node.source], outer)
    both = source.names.beside(rows.names)
    conditions = conjuncts(bind_condition(node.on, outer.child(both, "JOIN conditions"), "JOIN/ON"))
    is_absent = is_null(target.row[table.positions[table.key[0]]])
    actions = []
    for clause in node.clauses:
        scope = outer.child(both if clause.matched else source.names, "MERGE WHEN conditions")
        tests = [negate(is_absent) if clause.matched else is_absent]
        if clause.condition is not None:
            tests.append(bind_condition(clause.condition, scope, "WHEN"))
        actions.append(_action(clause, all_of(tests), target, scope))
    inserts = any(action.event == "insert" for action in actions)
    join = Join("left" if inserts else "inner", source.plan, rows.plan, conditions)
    return Bound(Modify(join, table, target.row, None, actions=tuple(actions)), (), ())


def _action(clause: syntax.MergeClause, condition: Expr, target: Target, scope: Scope) -> Action:
    match clause.action:
        case syntax.MergeUpdate(assignments=assignments):
            row = bind_assignments(assignments, target, scope)
            target.record("update", row.columns)
            shared = tuple(row.shared), tuple(row.shared.values())
            return Action("update", condition, row.new, row.assigned, *shared)
        case syntax.MergeInsert() as insert:
            scope.clause = "MERGE INSERT"
            cells = bind_cells(insert.values or (), scope)
            inserted = InsertedColumns(target, insert, len(cells), scope)
            target.record("insert", inserted.columns)
            return Action("insert", condition, inserted.whole_row(inserted.values(cells)))
        case syntax.MergeDelete():
            target.record("delete", ())
            return Action("delete", condition)
    return Action(None, condition)
