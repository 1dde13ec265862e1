"""Calls that spread over an array's elements: `x = ANY (array)`, ALL, and `f(VARIADIC array)`."""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache, partial

from splicepy.errors import SqlState
from splicepy.values.routines import Environment, Function
from splicepy.values.types import BOOLEAN, Row, Value, array_of, comparison_key, format_type


def quantified(name: str, operator: Function, every: bool) -> Function:
    """The operator between a value and any element of an array, or `every` element."""
    left, right = operator.arguments
    if operator.result != BOOLEAN:
        raise SqlState.WRONG_OBJECT_TYPE.error(
            "op ANY/ALL (array) requires operator to yield boolean"
        )
    if right.element is not None:
        raise SqlState.UNDEFINED_OBJECT.error(
            f"could not find array type for data type {format_type(right)}"
        )

    def search(value: Value, array: Row | None) -> bool | None:
        if not array:
            return None if array is None else every
        if value is None:
            return None
        return not every if value in array else None if None in array else every

    def fold(call: Callable[..., Value], value: Value, array: Row | None) -> bool | None:
        if array is None:
            return None
        verdict: bool | None = every
        for element in array:
            is_null = operator.strict and (value is None or element is None)
            if (result := None if is_null else call(value, element)) is None:
                verdict = None
            elif result != every:
                return not every
        return verdict

    def fold_within(environment: Environment, value: Value, array: Row | None) -> bool | None:
        return fold(partial(operator.call, environment), value, array)

    call: Callable[..., Value]
    if operator.comparison == ("<>" if every else "=") and comparison_key(left) is None:
        call = search
    else:
        call = fold_within if operator.needs_environment else partial(fold, operator.call)
    return Function(
        name,
        (left, array_of(right)),
        BOOLEAN,
        call,
        strict=False,
        can_fail=operator.can_fail,
        volatility=operator.volatility,
        needs_environment=operator.needs_environment,
    )


def variadic(name: str, fixed: int, for_count: Callable[[int], Function]) -> Function:
    """A function of `fixed` arguments and an array. `for_count` gives it for so many elements."""
    sample = for_count(2)  # Some take their arguments in pairs.
    for_count = lru_cache(maxsize=16)(for_count)

    def call(*arguments: Value) -> Value:
        *first, array = arguments
        if array is None and sample.name != "format":  # Which alone reads NULL as no arguments.
            return None
        values = (*first, *(array or ()))
        if sample.strict and any(value is None for value in values):
            return None
        return for_count(len(array or ())).call(*values)

    return Function(
        name,
        (*sample.arguments[:fixed], array_of(sample.arguments[fixed])),
        sample.result,
        call,
        strict=False,
        volatility=sample.volatility,
        needs_environment=sample.needs_environment,
    )
