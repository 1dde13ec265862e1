"""The ways into the binder: a whole statement, or an expression in a definition."""

from __future__ import annotations

from functools import partial

from msgspec.structs import replace

from splicepy.catalog.objects import Table
from splicepy.planner.binder.changes import bind_delete, bind_insert, bind_update
from splicepy.planner.binder.coercion import settle
from splicepy.planner.binder.common_tables import with_common_tables
from splicepy.planner.binder.context import Binding, Bound
from splicepy.planner.binder.merge import bind_merge
from splicepy.planner.binder.queries import bind_query
from splicepy.planner.binder.scalars import bind
from splicepy.planner.binder.scope import Scope
from splicepy.planner.binder.sources import named
from splicepy.planner.expressions import Expr
from splicepy.sql.syntax.changes import Delete, Insert, Merge, Update
from splicepy.sql.syntax.commands import Plannable
from splicepy.sql.syntax.queries import Alias, Expression, Query


def _bind_change(node: Insert | Update | Delete | Merge, scope: Scope) -> Bound:
    if isinstance(node, Merge):
        return bind_merge(node, scope)
    if isinstance(node, Insert):
        return bind_insert(node, scope)
    return bind_update(node, scope) if isinstance(node, Update) else bind_delete(node, scope)


def _bind_common_change(node: Insert | Update | Delete, scope: Scope) -> Bound:
    return with_common_tables(node.common_tables, scope, partial(_bind_change, node))


def bind_statement(node: Plannable, binding: Binding) -> Bound:
    root = Scope(binding, bind_query)
    if isinstance(node, Query):
        bound = bind_query(node, root, _bind_common_change)
    else:
        body = partial(_bind_change, node)
        bound = with_common_tables(node.common_tables, root, body, _bind_common_change)
    return replace(bound, values=tuple(settle(binding, value) for value in bound.values))


def bind_in_table(node: Expression, table: Table | None, clause: str, binding: Binding) -> Expr:
    """Bind an expression over a table's row; `binding.origins` then tells its columns."""
    scope = Scope(binding, bind_query)
    scope.clause = clause
    if table is not None:
        scan = binding.scan(table, table.name)
        names = [column.name for column in table.columns]
        scope.names = named(scan, scan.columns, names, Alias(table.name)).names
    return bind(node, scope)
