"""Binding ON CONFLICT: which unique keys decide that a row is in the way, and what is then done."""

from __future__ import annotations

from collections.abc import Sequence

from msgspec.structs import replace

from splicepy.catalog.objects import Index, Table
from splicepy.errors import SqlState
from splicepy.planner.binder.assignments import bind_assignments
from splicepy.planner.binder.scalars import bind, bind_condition
from splicepy.planner.binder.scope import Scope
from splicepy.planner.binder.write_targets import Target
from splicepy.planner.change_plans import Action, Modify
from splicepy.planner.expressions import TRUE, Expr, IsNull, Not, Var, conjuncts, substitute
from splicepy.planner.folding import fold
from splicepy.planner.rules.push_filters import rejects_nulls
from splicepy.planner.stored import load_expression
from splicepy.sql.syntax.changes import OnConflict


def on_conflict(insert: Modify, node: OnConflict, target: Target, outer: Scope) -> Modify:
    table, names = target.receiver, target.names(target.variables)
    if not isinstance(table, Table):
        if node.keys or node.constraint:
            raise _no_match()
        return insert
    if node.constraint is not None:
        arbiters = _named(table, node.constraint, target, outer)
    elif node.keys:
        arbiters = _inferred(table, node, target, outer.child(names, "index expressions"))
    else:
        arbiters = {index.id for index in _unique_indexes(table)}
        arbiters |= {None} if table.primary_key_name else set()
    insert = replace(insert, arbiters=frozenset(arbiters))
    if not node.assignments:
        return insert

    proposed = target.fresh("excluded")
    excluded = tuple(Var(f"excluded.{c.name}", type=c.type) for c in table.stored_columns)
    scope = outer.child(names.beside(target.names(proposed, "excluded")))
    row = bind_assignments(node.assignments, target, scope)
    scope.clause = "WHERE"
    condition = bind_condition(node.where, scope, "WHERE") if node.where else TRUE
    target.record("update", row.columns, proposed)
    meaning = target.shown(target.variables, target.row) | target.shown(proposed, excluded)
    action = Action(
        "update",
        substitute(condition, meaning),
        tuple(substitute(value, meaning) for value in row.new),
        row.assigned,
        tuple(row.shared),
        tuple(substitute(value, meaning) for value in row.shared.values()),
    )
    return replace(insert, actions=(action,), existing=target.row, excluded=excluded)


def _unique_indexes(table: Table) -> list[Index]:
    return [
        each for each in table.indexes if (each.unique or each.deferrable) and not each.building
    ]


def _named(table: Table, name: str, target: Target, scope: Scope) -> set[int | None]:
    index = next((i for i in _unique_indexes(table) if i.is_constraint and i.name == name), None)
    if index is None and name != table.primary_key_name:
        if name in table.constraint_names:
            message = "constraint in ON CONFLICT clause has no associated index"
            raise SqlState.WRONG_OBJECT_TYPE.error(message)
        message = f'constraint "{name}" for table "{table.name}" does not exist'
        raise SqlState.UNDEFINED_OBJECT.error(message)
    if target.named is table:
        columns = index.key_columns if index else table.key
        scope.binding.read.update(target.row[table.positions[c]] for c in columns if c is not None)
    return {index.id if index else None}


def _inferred(table: Table, node: OnConflict, target: Target, scope: Scope) -> set[int | None]:
    """Every unique key over just these expressions whose predicate follows from the clause's."""
    meaning = target.shown(target.variables, target.row)
    columns = dict(zip(table.positions, target.row, strict=True))
    liftable, scope.binding.liftable = scope.binding.liftable, {}  # Literals must match as such.
    keys = {fold(substitute(bind(key, scope), meaning)) for key in node.keys}
    scope.clause = "index predicates"
    given = bind_condition(node.predicate, scope, "WHERE") if node.predicate else TRUE
    known = conjuncts(fold(substitute(given, meaning)))
    scope.binding.liftable = liftable

    found: set[int | None] = set()
    if table.primary_key_name and keys == {columns[column] for column in table.key}:
        found.add(None)
    for index in _unique_indexes(table):
        sources = (key.source for key in index.keys)
        held = {
            columns[each] if isinstance(each, int) else fold(load_expression(each, columns))
            for each in sources
        }
        needed = fold(load_expression(index.predicate, columns)) if index.predicate else TRUE
        if held == keys and all(_follows(part, known) for part in conjuncts(needed)):
            found.add(index.id)
    if not found:
        raise _no_match()
    return found


def _follows(wanted: Expr, known: Sequence[Expr]) -> bool:
    match wanted:
        case Not(operands=(IsNull(operands=(Var() as column,)),)):
            return any(rejects_nulls(each, frozenset([column])) for each in known)
    return wanted in known


def _no_match() -> Exception:
    return SqlState.INVALID_COLUMN_REFERENCE.error(
        "there is no unique or exclusion constraint matching the ON CONFLICT specification"
    )
