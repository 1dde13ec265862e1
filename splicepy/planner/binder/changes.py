"""Binding INSERT, UPDATE and DELETE."""

from __future__ import annotations

from collections.abc import Sequence

from splicepy.catalog.objects import Column, Table, View, kind_of
from splicepy.errors import SqlState, unsupported
from splicepy.planner.binder.coercion import assign
from splicepy.planner.binder.context import Binding, Bound
from splicepy.planner.binder.queries import (
    bind_items,
    bind_query,
    bind_where,
    check_row_lengths,
)
from splicepy.planner.binder.scalars import bind
from splicepy.planner.binder.scope import Names, Scope
from splicepy.planner.binder.sources import FromPlan, bind_sources, named
from splicepy.planner.change_plans import Modify
from splicepy.planner.expressions import Expr, Var, constant, substitute
from splicepy.planner.plans import Plan, Values, as_columns, one_row, projected
from splicepy.planner.stored import load_expression
from splicepy.sql.syntax import changes as syntax
from splicepy.sql.syntax.queries import (
    Alias,
    Default,
    Expression,
    Name,
    Query,
    SelectItem,
    TableReference,
)
from splicepy.sql.syntax.queries import Values as ValuesSyntax


def writable_table(name: Name, binding: Binding) -> Table:
    relation = binding.resolve(name)
    if isinstance(relation, View):
        raise unsupported(f'changing rows through the view "{name.name}"', name.position)
    if not isinstance(relation, Table):
        message = f'cannot change {kind_of(relation)} "{name.name}"'
        raise SqlState.WRONG_OBJECT_TYPE.error(message, position=name.position)
    return relation


def target_column(table: Table, name: Name) -> Column:
    column = table.find_column(name.name)
    if column is None:
        message = f'column "{name.name}" of relation "{table.name}" does not exist'
        raise SqlState.UNDEFINED_COLUMN.error(message, position=name.position)
    return column


def target_columns(table: Table, names: Sequence[Name]) -> list[Column]:
    """The columns of an INSERT's or COPY's list; all of them where it has none."""
    columns: dict[str, Column] = {}
    for name in names:
        if name.name in columns:
            message = f'column "{name.name}" specified more than once'
            raise SqlState.DUPLICATE_COLUMN.error(message, position=name.position)
        columns[name.name] = target_column(table, name)
    return list(columns.values() or table.columns)


def default_value(column: Column) -> Expr:
    return load_expression(column.default, {}) if column.default else constant(None, column.type)


def bind_insert(node: syntax.Insert, scope: Scope) -> Bound:
    table = writable_table(node.target.name, scope.binding)
    columns = target_columns(table, node.columns)
    plan, given = _inserted_rows(node, columns, scope) if node.source else (one_row(), [])
    values = dict(zip((column.id for column in columns), given, strict=False))
    row = [values.get(column.id) or default_value(column) for column in table.columns]
    variables = [Var(column.name, type=column.type) for column in table.columns]
    plan = projected(plan, dict(zip(variables, row, strict=True)))
    plan = Modify(plan, table, None, tuple(variables))
    alias = node.target.alias or Alias(table.name)
    target = named(plan, variables, [column.name for column in table.columns], alias)
    return _returning(plan, node.returning, target.names, scope)


def _inserted_rows(
    node: syntax.Insert, columns: list[Column], scope: Scope
) -> tuple[Plan, Sequence[Expr]]:
    """The plan that gives the new rows, and the value of each of the leading target columns."""
    assert node.source is not None
    body = node.source.body
    if not (isinstance(body, ValuesSyntax) and node.source == Query(body)):
        query = bind_query(node.source, scope)
        _check_width(len(query.values), node, columns)
        for column in columns[: len(query.values)]:
            _check_identity(column, node)
        pairs = zip(query.values, columns, strict=False)
        return query.plan, [assign(scope.binding, value, column) for value, column in pairs]

    check_row_lengths(body)
    _check_width(len(body.rows[0]), node, columns)
    row_scope = scope.child(clause="VALUES")

    def cell(item: Expression, column: Column) -> Expr:
        if isinstance(item, Default):
            return default_value(column)
        _check_identity(column, node)
        return assign(scope.binding, bind(item, row_scope, lift=True), column)

    rows = tuple(tuple(map(cell, row, columns)) for row in body.rows)
    if len(rows) == 1:
        return one_row(), rows[0]
    variables = tuple(Var(column.name, type=column.type) for column in columns[: len(rows[0])])
    return Values(variables, rows), variables


def _check_width(width: int, node: syntax.Insert, columns: list[Column]) -> None:
    if width > len(columns):
        raise SqlState.SYNTAX_ERROR.error("INSERT has more expressions than target columns")
    if node.columns and width < len(columns):
        message = "INSERT has more target columns than expressions"
        raise SqlState.SYNTAX_ERROR.error(message, position=node.columns[width].position)


def _check_identity(column: Column, node: syntax.Insert) -> None:
    if column.identity == "always" and not node.overriding_system_value:
        raise SqlState.GENERATED_ALWAYS.error(
            f'cannot insert a non-DEFAULT value into column "{column.name}"',
            detail=f'Column "{column.name}" is an identity column defined as GENERATED ALWAYS.',
            hint="Use OVERRIDING SYSTEM VALUE to override.",
        )


def bind_update(node: syntax.Update, outer: Scope) -> Bound:
    table, old, source = _affected_rows(node, outer)
    scope = outer.child(source.names)
    plan = bind_where(source.plan, node.where, scope)
    scope.clause = "UPDATE"
    changes: dict[int, Expr] = {}
    for assignment in node.assignments:
        column = target_column(table, assignment.column)
        if column.id in changes:
            message = f'multiple assignments to same column "{column.name}"'
            raise SqlState.SYNTAX_ERROR.error(message)
        if isinstance(assignment.value, Default):
            changes[column.id] = default_value(column)
        elif column.identity == "always":
            message = f'column "{column.name}" can only be updated to DEFAULT'
            raise SqlState.GENERATED_ALWAYS.error(message)
        else:
            value = bind(assignment.value, scope, lift=True)
            changes[column.id] = assign(scope.binding, value, column)
    pairs = zip(table.stored_columns, old, strict=True)
    plan, new = as_columns(plan, [changes.get(column.id, var) for column, var in pairs])
    plan = Modify(plan, table, old, new, frozenset(changes), may_repeat=bool(node.sources))
    result = _returning(plan, node.returning, source.names, outer)
    renewed = dict(zip(old, new, strict=True))
    return Bound(plan, tuple(substitute(value, renewed) for value in result.values), result.names)


def bind_delete(node: syntax.Delete, outer: Scope) -> Bound:
    table, old, source = _affected_rows(node, outer)
    plan = bind_where(source.plan, node.where, outer.child(source.names))
    plan = Modify(plan, table, old, None, may_repeat=bool(node.sources))
    return _returning(plan, node.returning, source.names, outer)


def _affected_rows(
    node: syntax.Update | syntax.Delete, scope: Scope
) -> tuple[Table, tuple[Var, ...], FromPlan]:
    target: TableReference = node.target
    if target.as_of:
        raise SqlState.SYNTAX_ERROR.error("AS OF SYSTEM TIME cannot name a table to change")
    table = writable_table(target.name, scope.binding)
    alias = target.alias or Alias(table.name)
    schema = None if target.alias else scope.binding.catalog.objects[table.schema_id].name
    scan = scope.binding.scan(table, alias.name)
    first = named(scan, scan.columns, [column.name for column in table.columns], alias, schema)
    return table, scan.columns, bind_sources(node.sources, scope, first)


def _returning(plan: Plan, items: Sequence[SelectItem], names: Names, outer: Scope) -> Bound:
    values, labels = bind_items(items, outer.child(names, "RETURNING"))
    return Bound(plan, tuple(values), tuple(labels))
