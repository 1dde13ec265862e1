"""Simplifying expressions: computing what is constant, and normalising boolean logic.

As in PostgreSQL, an error in a constant part is raised at once, unless the part stands in a
branch that constants already rule out. Every step holds under three-valued logic.
"""

from __future__ import annotations

from collections.abc import Sequence

from msgspec.structs import replace

from splicepy.planner.expressions import (
    FALSE,
    TRUE,
    And,
    Call,
    Case,
    Coalesce,
    Const,
    Expr,
    InList,
    IsNull,
    Let,
    Not,
    Or,
    Param,
    Var,
    all_of,
    any_of,
    call,
    comparisons,
    conjuncts,
    constant,
    is_subscripting,
    negate,
    substitute,
    tests_membership,
)
from splicepy.planner.user_routines import is_users
from splicepy.values.lookup import resolve_operator
from splicepy.values.routines import Environment, Volatility
from splicepy.values.types import BOOLEAN, Value, comparison_key

_OPPOSITE = {"=": "<>", "<>": "=", "<": ">=", "<=": ">", ">": "<=", ">=": "<"}


def fold(node: Expr) -> Expr:
    if not node.operands:
        return node
    if isinstance(node, And | Or):
        return _connective(node)
    if isinstance(node, Case):
        return _case(node)
    if isinstance(node, Coalesce):
        return _coalesce(node)
    if isinstance(node, Let):
        value = fold(node.operands[0])
        if isinstance(value, Const | Param | Var):
            return fold(substitute(node.operands[1], {node.var: value}))
        return replace(node, operands=(value, fold(node.operands[1])))
    node = node.map(fold)
    values = [operand.value for operand in node.operands if isinstance(operand, Const)]
    known = len(values) == len(node.operands)
    match node:
        case Call(function=function):
            is_null = function.strict and any(value is None for value in values)
            if is_null and (known or not is_subscripting(function)):
                return constant(None, node.type)
            fixed = function.volatility is Volatility.IMMUTABLE and not function.needs_environment
            if known and fixed:
                return constant(function.call(*values), node.type)
            return node.operands[0] if function.relabels else _listed(node)
        case Not(operands=(operand,)):
            return _negation(operand)
        case IsNull() if known:
            return constant(values[0] is None, BOOLEAN)
        case InList() if known:
            return constant(_contains(node, values), BOOLEAN)
    return node


def evaluate(node: Expr, arguments: Sequence[Value], environment: Environment) -> Const | None:
    """The value for this run of the statement, if rows cannot change it."""
    if node.free or node.is_volatile or node.has_subquery:
        return None
    if isinstance(node, Param):
        return constant(arguments[node.index], node.type)
    node = node.map(lambda operand: evaluate(operand, arguments, environment) or operand)
    if isinstance(node, Call) and all(isinstance(part, Const) for part in node.operands):
        function = node.function
        if is_users(node):
            return None  # A user's code runs only as part of the statement.
        values = [part.value for part in node.operands if isinstance(part, Const)]
        if not (function.strict and any(value is None for value in values)):
            leading = [environment] if function.needs_environment else []
            return constant(function.call(*leading, *values), node.type)
    folded = fold(node)
    return folded if isinstance(folded, Const) else None


def _listed(node: Call) -> Expr:
    """`x = ANY ('{1,2}')` is `x IN (1, 2)`. An empty array is no list: it decides even for NULL."""
    wanted = tests_membership(node)
    if wanted is None:
        return node
    value, array = node.operands
    if not (isinstance(array, Const) and array.value and array.type.element):
        return node
    test = InList(operands=(value, *(constant(each, array.type.element) for each in array.value)))
    return test if wanted else negate(test)


def _contains(node: InList, values: list[Value]) -> bool | None:
    key = comparison_key(node.operands[0].type) or (lambda value: value)
    wanted, *items = values
    if wanted is not None and any(item is not None and key(item) == key(wanted) for item in items):
        return True
    return None if any(value is None for value in values) else False


def _negation(operand: Expr) -> Expr:
    match operand:
        case Const(value=value):
            return constant(None if value is None else not value, BOOLEAN)
        case And():
            return any_of([_negation(part) for part in operand.operands])
        case Or():
            return all_of([_negation(part) for part in operand.operands])
        case Call(function=function) if function.comparison:
            opposite = resolve_operator(_OPPOSITE[function.comparison], function.arguments)
            return call(opposite, *operand.operands)
    return negate(operand)


def _connective(node: And | Or) -> Expr:
    decisive, neutral = (FALSE, TRUE) if isinstance(node, And) else (TRUE, FALSE)
    parts: list[Expr] = []
    for operand in node.operands:
        operand = fold(operand)
        if operand == decisive:
            return decisive
        if type(operand) is type(node):
            parts += operand.operands
        elif operand != neutral:
            parts.append(operand)
    if parts and all(isinstance(part, Const) for part in parts):
        return parts[0]  # All are NULL.
    return all_of(parts) if isinstance(node, And) else _disjunction(parts)


def _disjunction(parts: list[Expr]) -> Expr:
    if len(parts) < 2 or any(part.is_volatile for part in parts):
        return any_of(parts)
    # (a AND b) OR (a AND c) is a AND (b OR c), which shows a join or an index the a.
    terms = [conjuncts(part) for part in parts]
    shared = [term for term in terms[0] if all(term in others for others in terms[1:])]
    if shared:
        rests = [all_of([term for term in each if term not in shared]) for each in terms]
        return all_of(shared if TRUE in rests else [*shared, _disjunction(rests)])
    return _as_in_list(parts) or any_of(parts)


def _as_in_list(parts: list[Expr]) -> Expr | None:
    """`x = 1 OR x = 2` is `x IN (1, 2)`, which an index can answer."""
    pairs = [
        (column, value)
        for part in parts
        for column, operator, value in comparisons(part)
        if operator == "=" and isinstance(column, Var) and isinstance(value, Const | Param)
    ]
    if len(pairs) != len(parts) or any(column is not pairs[0][0] for column, _ in pairs):
        return None
    return InList(operands=(pairs[0][0], *(value for _, value in pairs)))


def _case(node: Case) -> Expr:
    *branches, otherwise = node.operands
    kept: list[Expr] = []
    for test, result in zip(branches[::2], branches[1::2], strict=True):
        test = fold(test)
        if test == TRUE:
            otherwise = result
            break
        if not isinstance(test, Const):
            kept += [test, fold(result)]
    return replace(node, operands=(*kept, fold(otherwise))) if kept else fold(otherwise)


def _coalesce(node: Coalesce) -> Expr:
    kept: list[Expr] = []
    for operand in node.operands:
        operand = fold(operand)
        if not (isinstance(operand, Const) and operand.value is None):
            kept.append(operand)
            if isinstance(operand, Const):
                break
    if len(kept) > 1:
        return replace(node, operands=tuple(kept))
    return kept[0] if kept else constant(None, node.type)
