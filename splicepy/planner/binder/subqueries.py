"""Binding queries that stand in expressions."""

from __future__ import annotations

from msgspec.structs import replace

from splicepy.errors import SqlState
from splicepy.planner.binder.coercion import as_condition, record, settle
from splicepy.planner.binder.composites import field_at
from splicepy.planner.binder.context import Bound
from splicepy.planner.binder.operators import compare_rows, computed_once, each_computed_once
from splicepy.planner.binder.scope import Scope
from splicepy.planner.expressions import Coalesce, Expr, Subquery, Var, constant, negate
from splicepy.planner.plans import Aggregate, AggregateCall, as_columns
from splicepy.sql.syntax import queries as syntax
from splicepy.values.lookup import resolve_aggregate
from splicepy.values.types import record_of

# Expressions in these are stored, and computed with nothing but one row at hand.
_DEFINITION_CLAUSES = frozenset(
    {"check constraints", "DEFAULT expressions", "index expressions", "index predicates"}
    | {"column generation expressions", "trigger WHEN conditions", "transform expressions"}
)


def scalar(node: syntax.Query, scope: Scope) -> Expr:
    query = _one_column(node, scope)
    scope.binding.subquery_names[id(node)] = query.names[0]
    return Subquery("scalar", query.plan, type=query.values[0].type, operands=query.values)


def exists(node: syntax.Query, scope: Scope) -> Expr:
    return Subquery("exists", _subquery(node, scope).plan)


def collected(node: syntax.Query, scope: Scope) -> Expr:
    """ARRAY(query)."""
    query = _one_column(node, scope)
    function = resolve_aggregate("array_agg", (query.values[0].type.base,))
    array = Var("array", type=function.result)
    plan = Aggregate(query.plan, (), (array,), (AggregateCall(function, query.values),))
    scope.binding.subqueries[plan] = node
    value = Subquery("scalar", plan, type=array.type, operands=(array,))
    return Coalesce(type=array.type, operands=(value, constant((), array.type)))


def compare_with_row(operator: str, left: list[Expr], node: syntax.Query, scope: Scope) -> Expr:
    """`(a, b) op (query)`, where the query gives at most one row."""
    query = _as_wide_as(left, node, scope)
    row_type = record_of(zip(query.names, (value.type for value in query.values), strict=True))
    plan, columns = as_columns(query.plan, [record(query.values, row_type)])
    scope.binding.subqueries[plan] = node

    def compare(row: Expr) -> Expr:
        right = [field_at(row, place) for place in range(len(left))]
        return compare_rows(scope.binding, operator, left, right)

    row = Subquery("scalar", plan, type=row_type, operands=columns)
    return computed_once(scope.binding, row, compare)


def quantified(node: syntax.Quantified, left: list[Expr], scope: Scope) -> Expr:
    binding, query = scope.binding, _as_wide_as(left, node.query, scope)

    def search(values: list[Expr]) -> Expr:
        # `x op ALL (q)` holds when no row of q makes `x op` false.
        every = node.quantifier == "all"
        if every and node.operator == "<>":
            test = compare_rows(binding, "=", values, query.values)
        else:
            test = compare_rows(binding, node.operator, values, query.values)
            test = as_condition(binding, test, node.quantifier.upper())
            test = negate(test) if every else test
        found = Subquery("any", query.plan, operands=(test,))
        return negate(found) if every else found

    return each_computed_once(binding, left, search)


def _subquery(node: syntax.Query, scope: Scope) -> Bound:
    if scope.clause in _DEFINITION_CLAUSES:
        raise SqlState.FEATURE_NOT_SUPPORTED.error(f"cannot use subquery in {scope.clause}")
    query = scope.bind_query(node, scope)
    plan, columns = as_columns(query.plan, [settle(scope.binding, v) for v in query.values])
    scope.binding.subqueries[plan] = node
    return replace(query, plan=plan, values=columns)


def _one_column(node: syntax.Query, scope: Scope) -> Bound:
    query = _subquery(node, scope)
    if len(query.values) != 1:
        raise SqlState.SYNTAX_ERROR.error("subquery must return only one column")
    return query


def _as_wide_as(row: list[Expr], node: syntax.Query, scope: Scope) -> Bound:
    query = _subquery(node, scope)
    if len(row) != len(query.values):
        amount = "many" if len(row) < len(query.values) else "few"
        raise SqlState.SYNTAX_ERROR.error(f"subquery has too {amount} columns")
    return query
