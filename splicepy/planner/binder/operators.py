"""Operators on bound operands: plain ones, row comparisons, IN and IS DISTINCT FROM."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from splicepy.errors import Error, SqlState, unsupported
from splicepy.planner.binder.coercion import apply, pass_to, try_cast
from splicepy.planner.binder.context import Binding
from splicepy.planner.expressions import (
    Call,
    Const,
    Expr,
    InList,
    Let,
    Param,
    Var,
    all_of,
    any_of,
    call,
    can_fail,
)
from splicepy.planner.special_functions import special_function
from splicepy.values.casts import common_type
from splicepy.values.lookup import resolve_operator
from splicepy.values.routines import Coercion, Function
from splicepy.values.types import RECORD, is_comparable

_LARGEST_REPEATED = 20


@contextmanager
def located(position: int) -> Iterator[None]:
    """Give a position to errors that have none."""
    try:
        yield
    except Error as error:
        error.position = error.position or position or None
        raise


def find_operator(name: str, operands: Sequence[Expr]) -> Function:
    return resolve_operator(name, tuple([operand.type.base for operand in operands]))


def operate(binding: Binding, name: str, *operands: Expr) -> Expr:
    return apply(binding, find_operator(name, operands), operands)


def computed_once(binding: Binding, value: Expr, body: Callable[[Expr], Expr]) -> Expr:
    """`body` of the value, which it may use several times."""
    if isinstance(value, Var | Const | Param):
        return body(value)
    var = Var("value", type=value.type)
    var = var if value.is_volatile else binding.held.setdefault(value, var)
    result = body(var)
    return Let(var, type=result.type, operands=(value, result))


def each_computed_once(
    binding: Binding, values: Sequence[Expr], body: Callable[[list[Expr]], Expr]
) -> Expr:
    """As `computed_once`, but small plain values are repeated, so that indexes can match them."""
    costly = [v.is_volatile or v.has_subquery or v.size > _LARGEST_REPEATED for v in values]
    if not any(costly):
        return body(list(values))
    place = costly.index(True)
    before, value, after = values[:place], values[place], values[place + 1 :]
    return computed_once(
        binding, value, lambda var: each_computed_once(binding, [*before, var, *after], body)
    )


def paired(left: Sequence[Expr], right: Sequence[Expr]) -> list[tuple[Expr, Expr]]:
    if len(left) != len(right):
        raise SqlState.SYNTAX_ERROR.error("unequal number of entries in row expressions")
    return list(zip(left, right, strict=True))


def compare_rows(binding: Binding, name: str, left: Sequence[Expr], right: Sequence[Expr]) -> Expr:
    pairs = paired(left, right)
    if not pairs:
        raise SqlState.FEATURE_NOT_SUPPORTED.error("cannot compare rows of zero length")
    if len(pairs) == 1:
        return operate(binding, name, *pairs[0])
    if name in ("=", "<>"):
        tests = [operate(binding, name, *pair) for pair in pairs]
        return all_of(tests) if name == "=" else any_of(tests)
    if name not in ("<", "<=", ">", ">="):
        raise unsupported(f"the row operator {name}")

    def in_order(values: list[Expr]) -> Expr:
        *leading, last = zip(values[: len(left)], values[len(left) :], strict=True)
        result = operate(binding, name, *last)
        for pair in reversed(leading):
            tie = all_of([operate(binding, "=", *pair), result])
            result = any_of([operate(binding, name[0], *pair), tie])
        # Implied by the rest, but an index can seek to it.
        return all_of([operate(binding, name[0] + "=", *leading[0]), result])

    return each_computed_once(binding, [*left, *right], in_order)


def is_distinct(binding: Binding, left: Expr, right: Expr) -> Expr:
    types = find_operator("=", (left, right)).arguments
    return call(
        special_function("is distinct from", types), *pass_to(binding, (left, right), types)
    )


def is_in(binding: Binding, operand: Expr, items: Sequence[Expr]) -> Expr:
    """As in PostgreSQL, items that read no column are compared as one common type."""
    fixed = [item for item in items if not item.free]
    values = _as_one_type(binding, [operand, *fixed]) if len(fixed) > 1 else None
    if values is None:
        return _equals_any(binding, operand, [], items)
    if len(fixed) == len(items):
        return InList(operands=values)
    return _equals_any(binding, operand, values[1:], [item for item in items if item.free])


def row_is_in(binding: Binding, row: Sequence[Expr], listed: Sequence[Sequence[Expr]]) -> Expr:
    def tests(values: list[Expr]) -> Expr:
        matches = [compare_rows(binding, "=", values, items) for items in listed]
        if len(matches) == 1 or len(values) == 1:
            return any_of(matches)
        columns = zip(*(match.operands for match in matches), strict=True)
        # Implied by the rest, but an index can seek to them.
        lists = [found for column in columns if (found := _as_list(column))]
        return all_of([*lists, any_of(matches)])

    return each_computed_once(binding, row, tests)


def _as_list(equalities: Sequence[Expr]) -> Expr | None:
    """The IN list, if all compare one column with values that need no row."""
    column = equalities[0].operands[0]
    for each in equalities:
        if not (isinstance(each, Call) and each.function.comparison and each.operands[0] == column):
            return None
        value = each.operands[1]
        if value.free or value.is_volatile or can_fail(value):
            return None
    if not isinstance(column, Var):
        return None
    return InList(operands=(column, *dict.fromkeys(each.operands[1] for each in equalities)))


def _equals_any(
    binding: Binding, operand: Expr, listed: Sequence[Expr], others: Sequence[Expr]
) -> Expr:
    def tests(value: Expr) -> Expr:
        each = [operate(binding, "=", value, item) for item in others]
        if listed:
            each.insert(0, InList(operands=(*pass_to(binding, [value], [listed[0].type]), *listed)))
        return any_of(each)

    return computed_once(binding, operand, tests) if listed or len(others) > 1 else tests(operand)


def _as_one_type(binding: Binding, values: Sequence[Expr]) -> tuple[Expr, ...] | None:
    try:
        target = common_type([value.type.base for value in values], "IN")
    except Error:
        return None  # Each pair then finds its own operator, or reports that there is none.
    if target.oid == RECORD.oid or not is_comparable(target):
        return None
    results = [try_cast(binding, value, target, Coercion.IMPLICIT) for value in values]
    found = tuple(result for result in results if result is not None)
    return found if len(found) == len(values) else None
