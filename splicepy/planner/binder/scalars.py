"""Binding expressions."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import islice
from typing import assert_never

from splicepy.errors import SqlState, unsupported
from splicepy.planner.binder import composites, subqueries
from splicepy.planner.binder.aggregate_calls import bind_grouping
from splicepy.planner.binder.calls import bind_call
from splicepy.planner.binder.coercion import apply, as_condition, cast, settle, unify
from splicepy.planner.binder.operators import (
    compare_rows,
    computed_once,
    each_computed_once,
    is_distinct,
    is_in,
    located,
    operate,
    paired,
    row_is_in,
)
from splicepy.planner.binder.scope import NamedColumn, Scope
from splicepy.planner.binder.type_names import resolve_type
from splicepy.planner.expressions import (
    FALSE,
    And,
    Case,
    Coalesce,
    Const,
    Expr,
    Or,
    all_of,
    any_of,
    call,
    constant,
    is_null,
    negate,
)
from splicepy.planner.special_functions import special_function
from splicepy.sql.limits import too_deep
from splicepy.sql.syntax import queries as syntax
from splicepy.values.lookup import resolve_operator
from splicepy.values.routines import Coercion
from splicepy.values.text import parser
from splicepy.values.types import (
    BIGINT,
    BOOLEAN,
    INTEGER,
    NAME,
    NUMERIC,
    STRING_TYPES,
    UNKNOWN,
    SqlType,
    format_type,
    lookup_type,
)

# Clauses whose literals may become arguments. Elsewhere expressions are matched against one
# another (GROUP BY, ORDER BY) or stored.
_LIFTING_CLAUSES = frozenset({"WHERE", "UPDATE", "VALUES"})
_MOST_COPIED = 100_000  # Nodes of the expressions that `(x).*` repeats for each field.
_COST_OF_A_SUBQUERY = 50
_LIFTING_OPERATORS = frozenset({"=", "<>", "<", "<=", ">", ">=", "+", "-", "*", "||"})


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


def expand(node: syntax.Expression, scope: Scope) -> list[tuple[str, Expr]] | None:
    """The names and values that `t.*` or `(x).*` stands for in a list; None for any other item."""
    if isinstance(node, syntax.FieldSelection) and node.field is None:
        row = bind(node.operand, scope)
        with located(node.position):
            names = composites.field_names(row)
        scope.binding.copied += len(names) * (_COST_OF_A_SUBQUERY if row.has_subquery else row.size)
        if scope.binding.copied > _MOST_COPIED:  # Nested expansions multiply.
            raise too_deep()
        # A plan may stand in only one place, so each field gets a subquery of its own.
        rows = [bind(node.operand, scope) if row.has_subquery else row for _ in names]
        return [(name, composites.field_at(rows[at], at)) for at, name in enumerate(names)]
    if not isinstance(node, syntax.Star) or not node.qualifier:
        return None
    variables = scope.binding.variables
    is_variable = scope.find_range(node.qualifier, node.position) is None
    if variables and is_variable and (fields := variables.fields(node.qualifier)) is not None:
        return fields
    return starred(scope.range(node.qualifier, node.position).columns, scope)


def starred(columns: Sequence[NamedColumn], scope: Scope) -> list[tuple[str, Expr]]:
    scope.binding.read.update(column.var for column in columns)
    return [(column.name, column.var) for column in columns if column.starred]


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
            return _cast(node, scope, lift)
        case syntax.Collate():
            return _collated(bind(node.operand, scope, lift))
        case syntax.FunctionCall():
            return bind_call(node, scope, bind)
        case syntax.Is():
            return _is(node, scope)
        case syntax.IsDistinct():
            return _unless(node.negated, _is_distinct(node, scope))
        case syntax.Between():
            return _between(node, scope)
        case syntax.InList():
            return _test(node.negated, _in_list(node, scope), scope)
        case syntax.Case():
            return _case(node, scope)
        case syntax.ScalarSubquery():
            return subqueries.scalar(node.query, scope)
        case syntax.Exists():
            return subqueries.exists(node.query, scope)
        case syntax.Quantified():
            return subqueries.quantified(node, _row(node.operand, scope), scope)
        case syntax.ArraySubquery():
            return subqueries.collected(node.query, scope)
        case syntax.QuantifiedArray():
            return _quantified_array(node, scope)
        case syntax.ArrayConstructor():
            return composites.bind_array(node, scope, bind)
        case syntax.Subscript():
            return composites.bind_subscript(node, scope, bind)
        case syntax.RowConstructor():
            return composites.make_row(binding, _row(node, scope))
        case syntax.FieldSelection():
            if node.field is None:
                raise SqlState.FEATURE_NOT_SUPPORTED.error(
                    'row expansion via "*" is not supported here'
                )
            return composites.field_named(bind(node.operand, scope), node.field)
        case syntax.Star():
            return _whole_row(node, scope)
        case syntax.Grouping():
            return bind_grouping(node, scope, bind)
        case syntax.Default():
            raise SqlState.SYNTAX_ERROR.error("DEFAULT is not allowed in this context")
    assert_never(node)


def _cast(node: syntax.Cast, scope: Scope, lift: bool) -> Expr:
    if isinstance(node.operand, syntax.ArrayConstructor):
        target = resolve_type(scope.binding, node.type)
        value = composites.bind_array(node.operand, scope, bind, target)
    else:
        value, target = bind(node.operand, scope, lift), resolve_type(scope.binding, node.type)
    return cast(scope.binding, value, target, Coercion.EXPLICIT, node.position)


def _collated(value: Expr) -> Expr:
    if (value.type.element or value.type).base not in (*STRING_TYPES, NAME, UNKNOWN):
        message = f"collations are not supported by type {format_type(value.type.base)}"
        raise SqlState.DATATYPE_MISMATCH.error(message)
    return value


def _whole_row(node: syntax.Star, scope: Scope) -> Expr:
    if not node.qualifier:
        raise SqlState.SYNTAX_ERROR.error('syntax error at or near "*"')
    variables = scope.binding.variables
    is_variable = scope.find_range(node.qualifier, node.position) is None
    if variables and is_variable and variables.fields(node.qualifier) is not None:
        return scope.column(syntax.ColumnName(node.qualifier[-1], node.qualifier[:-1]))
    return scope.whole_row(scope.range(node.qualifier, node.position))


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


def _test(negated: bool, condition: Expr, scope: Scope) -> Expr:
    """For NOT IN and IS NOT, whose text does not hold the test that they negate."""
    if negated:
        condition = negate(condition)
        scope.binding.negative_tests.append(condition)
    return condition


def _row(node: syntax.Expression, scope: Scope, lift: bool = False) -> list[Expr]:
    """The items of a row constructor, or else the one value."""
    if not isinstance(node, syntax.RowConstructor):
        return [bind(node, scope, lift)]
    values = []
    for item in node.items:
        fields = expand(item, scope)
        values += [bind(item, scope, lift)] if fields is None else [value for _, value in fields]
    return values


def _binary(name: str, left: syntax.Expression, right: syntax.Expression, scope: Scope) -> Expr:
    if isinstance(left, syntax.RowConstructor):
        if isinstance(right, syntax.ScalarSubquery):
            return subqueries.compare_with_row(name, _row(left, scope), right.query, scope)
        if isinstance(right, syntax.RowConstructor):
            values = _row(left, scope)
            return compare_rows(scope.binding, name, values, _row(right, scope, _varies(values)))
    # A literal is lifted only beside a column, so that constant expressions still fold.
    lifts = name in _LIFTING_OPERATORS
    first = bind(left, scope, lifts and isinstance(right, syntax.ColumnName))
    return operate(scope.binding, name, first, bind(right, scope, lifts and bool(first.free)))


def _quantified_array(node: syntax.QuantifiedArray, scope: Scope) -> Expr:
    value = bind(node.operand, scope, isinstance(node.array, syntax.ColumnName))
    operands = value, bind(node.array, scope, bool(value.free))
    name = f"{node.operator} {node.quantifier.upper()}"
    function = resolve_operator(name, tuple(operand.type.base for operand in operands))
    return apply(scope.binding, function, operands)


def _is_distinct(node: syntax.IsDistinct, scope: Scope) -> Expr:
    binding, sides = scope.binding, (node.left, node.right)
    for one, other in (sides, sides[::-1]):
        if isinstance(other, syntax.Constant) and other.kind == "null":
            # It needs no equality.
            return _test(True, is_null(settle(binding, bind(one, scope))), scope)
    if all(isinstance(side, syntax.RowConstructor) for side in sides):
        pairs = paired(_row(node.left, scope), _row(node.right, scope))
        return any_of([is_distinct(binding, *pair) for pair in pairs])
    return is_distinct(binding, bind(node.left, scope), bind(node.right, scope))


def _varies(values: list[Expr]) -> bool:
    return all(value.free for value in values)


def _is(node: syntax.Is, scope: Scope) -> Expr:
    if node.test == "null":
        is_constructor = isinstance(node.operand, syntax.RowConstructor)
        values = [settle(scope.binding, value) for value in _row(node.operand, scope)]
        if values and values[0].type.fields is not None and not is_constructor:
            name = "is not null" if node.negated else "is null"
            return call(special_function(name, (values[0].type,)), *values)
        return all_of([_test(node.negated, is_null(value), scope) for value in values])
    construct = f"IS {'NOT ' if node.negated else ''}{node.test.upper()}"
    value = bind_condition(node.operand, scope, construct)
    if node.test == "unknown":
        return _test(node.negated, is_null(value), scope)
    holds = Coalesce(operands=(_unless(node.test == "false", value), FALSE))
    return _test(node.negated, holds, scope)


def _between(node: syntax.Between, scope: Scope) -> Expr:
    parts = (node.operand, node.low, node.high)
    if all(isinstance(part, syntax.RowConstructor) for part in parts):
        return _unless(node.negated, _row_between([_row(p, scope) for p in parts], node, scope))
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


def _row_between(rows: list[list[Expr]], node: syntax.Between, scope: Scope) -> Expr:
    binding = scope.binding

    def within(row: list[Expr], low: list[Expr], high: list[Expr]) -> Expr:
        return all_of(
            [compare_rows(binding, ">=", row, low), compare_rows(binding, "<=", row, high)]
        )

    def tests(values: list[Expr]) -> Expr:
        remaining = iter(values)
        row, low, high = (list(islice(remaining, len(each))) for each in rows)
        return any_of([within(row, low, high), *[within(row, high, low)] * node.symmetric])

    return each_computed_once(binding, [value for row in rows for value in row], tests)


def _in_list(node: syntax.InList, scope: Scope) -> Expr:
    if isinstance(node.operand, syntax.RowConstructor):
        if not all(isinstance(item, syntax.RowConstructor) for item in node.items):
            return any_of([_binary("=", node.operand, item, scope) for item in node.items])
        row = _row(node.operand, scope)
        return row_is_in(scope.binding, row, [_row(i, scope, _varies(row)) for i in node.items])
    operand = bind(node.operand, scope)
    items = [bind(item, scope, bool(operand.free)) for item in node.items]
    return is_in(scope.binding, operand, items)


def _case(node: syntax.Case, scope: Scope) -> Expr:
    binding, expansion = scope.binding, scope.expanding_calls

    def branches(subject: Expr | None) -> Expr:
        tests, results = [], []
        for when, then in node.branches:
            test = bind(when, scope)
            if subject is not None:
                test = operate(binding, "=", subject, test)
            tests.append(as_condition(binding, test, "CASE/WHEN"))
            results.append(bind(then, scope))
        otherwise = bind(node.otherwise, scope) if node.otherwise else constant(None, UNKNOWN)
        if scope.expanding_calls > expansion:
            raise unsupported("a set-returning function in CASE")
        # PostgreSQL weighs the ELSE first when it chooses the type.
        result_type, (otherwise, *results) = unify(binding, [otherwise, *results], "CASE")
        pairs = (part for pair in zip(tests, results, strict=True) for part in pair)
        return Case(type=result_type, operands=(*pairs, otherwise))

    if node.operand is None:
        return branches(None)
    return computed_once(binding, settle(binding, bind(node.operand, scope)), branches)
