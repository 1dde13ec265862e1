"""Binding calls of set-returning functions."""

from __future__ import annotations

from splicepy.errors import unsupported
from splicepy.planner.binder.arguments import Bind, resolve_call
from splicepy.planner.binder.scope import Scope
from splicepy.planner.expressions import Expr, Var
from splicepy.planner.plans import FunctionScan
from splicepy.sql.syntax import queries as syntax
from splicepy.values.routines import TableFunction


def bind_set_returning(
    function: TableFunction, arguments: tuple[Expr, ...], node: syntax.FunctionCall, scope: Scope
) -> Expr:
    """A call that stands in an expression."""
    if scope.clause != "SELECT":
        raise unsupported(f"calling the set-returning function {node.name} in {scope.clause}")
    if scope.expansion is not None:
        raise unsupported("more than one set-returning function in a select list")
    scope.expansion = FunctionScan((Var(node.name, type=function.result),), function, arguments)
    return scope.expansion.columns[0]


def bind_table_function(
    node: syntax.FunctionCall, scope: Scope, bind: Bind, name: str
) -> FunctionScan:
    function, arguments = resolve_call(node, scope, bind)
    assert isinstance(function, TableFunction)
    return FunctionScan((Var(name, type=function.result),), function, arguments)
