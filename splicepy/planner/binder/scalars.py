"""Binding expressions."""

from __future__ import annotations

from typing import assert_never

from msgspec.structs import replace

from splicepy.errors import SqlState, unsupported
from splicepy.planner.binder.calls import bind_call
from splicepy.planner.binder.coercion import as_condition, cast, settle, unify
from splicepy.planner.binder.context import Bound
from splicepy.planner.binder.operators import (
    compare_rows,
    computed_once,
    each_computed_once,
    is_distinct,
    is_in,
    located,
    operate,
    paired,
)
from splicepy.planner.binder.scope import Scope
from splicepy.planner.expressions import (
    FALSE,
    And,
    Case,
    Coalesce,
    Const,
    Expr,
    Or,
    Subquery,
    all_of,
    any_of,
    constant,
    is_null,
    negate,
)
from splicepy.planner.plans import as_columns
from splicepy.sql.syntax import queries as syntax
from splicepy.values.routines import Coercion
from splicepy.values.text import parser
from splicepy.values.types import BIGINT, BOOLEAN, INTEGER, NUMERIC, UNKNOWN, SqlType, lookup_type

# Clauses whose literals may become arguments. Elsewhere expressions are matched against one
# another (GROUP BY, ORDER BY) or stored.
_LIFTING_CLAUSES = frozenset({"WHERE", "UPDATE", "VALUES"})
_LIFTING_OPERATORS = frozenset({"=", "<>", "<", "<=", ">", ">=", "+", "-", "*", "||"})
_DEFINITION_CLAUSES = frozenset(
    {"check constraints", "DEFAULT expressions", "index expressions", "index predicates"}
)


def bind(node: syntax.Expression, scope: Scope, lift: bool = False) -> Expr:
    """With `lift`, a literal becomes an argument, so that the plan serves other values too."""
    position = getattr(node, "position", 0)
    if isinstance(node, syntax.Constant):
        result = _constant(node, scope, lift)
    elif isinstance(node, syntax.ColumnName):
        result = scope.column(node)
    else:
        with located(position):
            result = _compound(node, scope, lift)
    scope.binding.positions[id(result)] = position
    return result


def bind_condition(node: syntax.Expression, scope: Scope, construct: str) -> Expr:
    return as_condition(scope.binding, bind(node, scope), construct)


def bind_type(node: syntax.TypeName) -> SqlType:
    with located(node.position):
        return lookup_type(node.name, node.modifiers)


def _compound(node: syntax.Expression, scope: Scope, lift: bool) -> Expr:
    binding = scope.binding
    match node:
        case syntax.Constant() | syntax.ColumnName():
            return bind(node, scope, lift)
        case syntax.Operator(name=name, operands=(left, right)):
            return _binary(name, left, right, scope)
        case syntax.Operator():
            return operate(binding, node.name, *(bind(part, scope) for part in node.operands))
        case syntax.Parameter():
            return binding.parameter(node.number, node.position)
        case syntax.Logical():
            word = node.operator.upper()
            parts = tuple(bind_condition(part, scope, word) for part in node.operands)
            if word == "NOT":
                return negate(parts[0])
            return And(operands=parts) if word == "AND" else Or(operands=parts)
        case syntax.Cast():
            value, target = bind(node.operand, scope, lift), bind_type(node.type)
            return cast(binding, value, target, Coercion.EXPLICIT, node.position)
        case syntax.FunctionCall():
            return bind_call(node, scope, bind)
        case syntax.Is():
            return _is(node, scope)
        case syntax.IsDistinct():
            pairs = paired(_row(node.left, scope), _row(node.right, scope))
            return _unless(node.negated, any_of([is_distinct(binding, *pair) for pair in pairs]))
        case syntax.Between():
            return _between(node, scope)
        case syntax.InList():
            return _unless(node.negated, _in_list(node, scope))
        case syntax.Case():
            return _case(node, scope)
        case syntax.ScalarSubquery():
            query = _subquery(node.query, scope)
            if len(query.values) != 1:
                raise SqlState.SYNTAX_ERROR.error("subquery must return only one column")
            return Subquery("scalar", query.plan, type=query.values[0].type, operands=query.values)
        case syntax.Exists():
            return Subquery("exists", _subquery(node.query, scope).plan)
        case syntax.Quantified():
            return _quantified(node, scope)
        case syntax.Default():
            raise SqlState.SYNTAX_ERROR.error("DEFAULT is not allowed in this context")
        case syntax.Star() | syntax.RowConstructor():
            raise unsupported("using a whole row as a value")
    assert_never(node)


def _constant(node: syntax.Constant, scope: Scope, lift: bool) -> Expr:
    binding = scope.binding
    if node.kind == "null":
        return constant(None, UNKNOWN)
    if node.kind == "boolean":
        return constant(node.text == "true", BOOLEAN)
    result = constant(node.text, UNKNOWN) if node.kind == "string" else _number(node, scope)
    if not (lift and scope.clause in _LIFTING_CLAUSES and node.position in binding.liftable):
        return result
    if result.value in (-(2**31), -(2**63)):
        return result  # Its type is narrower than that of other literals with as many digits.
    negative = node.kind == "number" and node.text.startswith("-")
    return binding.lift(node.position, negative, result.value, result.type)


def _number(node: syntax.Constant, scope: Scope) -> Const:
    digits = node.text.removeprefix("-")
    if digits.isdigit() and len(digits.lstrip("0")) <= 19 and len(digits) < 4000:
        value = int(node.text)
        if -(2**63) <= value < 2**63:
            return constant(value, INTEGER if -(2**31) <= value < 2**31 else BIGINT)
    with located(node.position):
        return constant(parser(NUMERIC)(node.text, scope.binding.session), NUMERIC)


def _unless(negated: bool, condition: Expr) -> Expr:
    return negate(condition) if negated else condition


def _row(node: syntax.Expression, scope: Scope, lift: bool = False) -> list[Expr]:
    items = node.items if isinstance(node, syntax.RowConstructor) else (node,)
    return [bind(item, scope, lift) for item in items]


def _binary(name: str, left: syntax.Expression, right: syntax.Expression, scope: Scope) -> Expr:
    if isinstance(left, syntax.RowConstructor) and isinstance(right, syntax.RowConstructor):
        values = _row(left, scope)
        return compare_rows(scope.binding, name, values, _row(right, scope, _varies(values)))
    # A literal is lifted only beside a column, so that constant expressions still fold.
    lifts = name in _LIFTING_OPERATORS
    first = bind(left, scope, lifts and isinstance(right, syntax.ColumnName))
    return operate(scope.binding, name, first, bind(right, scope, lifts and bool(first.free)))


def _varies(values: list[Expr]) -> bool:
    return all(value.free for value in values)


def _is(node: syntax.Is, scope: Scope) -> Expr:
    if node.test == "null":
        values = [settle(scope.binding, value) for value in _row(node.operand, scope)]
        return all_of([_unless(node.negated, is_null(value)) for value in values])
    construct = f"IS {'NOT ' if node.negated else ''}{node.test.upper()}"
    value = bind_condition(node.operand, scope, construct)
    if node.test == "unknown":
        return _unless(node.negated, is_null(value))
    return _unless(node.negated, Coalesce(operands=(_unless(node.test == "false", value), FALSE)))


def _between(node: syntax.Between, scope: Scope) -> Expr:
    binding, operand = scope.binding, bind(node.operand, scope)
    bounds = [bind(bound, scope, bool(operand.free)) for bound in (node.low, node.high)]
    above, below = ("<", ">") if node.negated else (">=", "<=")

    def within(value: Expr, low: Expr, high: Expr) -> Expr:
        tests = [operate(binding, above, value, low), operate(binding, below, value, high)]
        return any_of(tests) if node.negated else all_of(tests)

    def either_way(value: Expr, one: Expr, other: Expr) -> Expr:
        both = [within(value, one, other), within(value, other, one)]
        return all_of(both) if node.negated else any_of(both)

    if node.symmetric:
        return each_computed_once(binding, [operand, *bounds], lambda parts: either_way(*parts))
    return each_computed_once(binding, [operand], lambda parts: within(parts[0], *bounds))


def _in_list(node: syntax.InList, scope: Scope) -> Expr:
    if isinstance(node.operand, syntax.RowConstructor):
        return any_of([_binary("=", node.operand, item, scope) for item in node.items])
    operand = bind(node.operand, scope)
    items = [bind(item, scope, bool(operand.free)) for item in node.items]
    return is_in(scope.binding, operand, items)


def _case(node: syntax.Case, scope: Scope) -> Expr:
    binding, expansion = scope.binding, scope.expansion

    def branches(subject: Expr | None) -> Expr:
        tests, results = [], []
        for when, then in node.branches:
            test = bind(when, scope)
            if subject is not None:
                test = operate(binding, "=", subject, test)
            tests.append(as_condition(binding, test, "CASE/WHEN"))
            results.append(bind(then, scope))
        otherwise = bind(node.otherwise, scope) if node.otherwise else constant(None, UNKNOWN)
        if scope.expansion is not expansion:
            raise unsupported("a set-returning function in CASE")
        # PostgreSQL weighs the ELSE first when it chooses the type.
        result_type, (otherwise, *results) = unify(binding, [otherwise, *results], "CASE")
        pairs = (part for pair in zip(tests, results, strict=True) for part in pair)
        return Case(type=result_type, operands=(*pairs, otherwise))

    if node.operand is None:
        return branches(None)
    return computed_once(binding, settle(binding, bind(node.operand, scope)), branches)


def _subquery(node: syntax.Query, scope: Scope) -> Bound:
    if scope.clause in _DEFINITION_CLAUSES:
        raise SqlState.FEATURE_NOT_SUPPORTED.error(f"cannot use subquery in {scope.clause}")
    query = scope.bind_query(node, scope)
    plan, columns = as_columns(query.plan, [settle(scope.binding, v) for v in query.values])
    return replace(query, plan=plan, values=columns)


def _quantified(node: syntax.Quantified, scope: Scope) -> Expr:
    left, query = _row(node.operand, scope), _subquery(node.query, scope)
    if len(left) != len(query.values):
        amount = "many" if len(left) < len(query.values) else "few"
        raise SqlState.SYNTAX_ERROR.error(f"subquery has too {amount} columns")

    def search(values: list[Expr]) -> Expr:
        # `x op ALL (q)` holds when no row of q makes `x op` false.
        every = node.quantifier == "all"
        if every and node.operator == "<>":
            test = compare_rows(scope.binding, "=", values, query.values)
        else:
            test = compare_rows(scope.binding, node.operator, values, query.values)
            test = _unless(every, as_condition(scope.binding, test, node.quantifier.upper()))
        return _unless(every, Subquery("any", query.plan, operands=(test,)))

    return each_computed_once(scope.binding, left, search)
