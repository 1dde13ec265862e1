"""What a group keeps for each aggregate function, so that rows can be added and taken away.

Counts and sums are added to and subtracted from. All else works on the distinct values of its
argument, which are stored with how often each occurs, and hears when one comes or goes.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from decimal import Decimal
from math import isfinite
from typing import Any, TypeAlias

from msgspec import Struct

from splicepy.errors import SqlState
from splicepy.planner.expressions import TRUE, Call, Case, Const, Expr, constant
from splicepy.planner.plans import AggregateCall
from splicepy.values import floats, numerics
from splicepy.values import types as t
from splicepy.values.lookup import resolve_aggregate, resolve_function
from splicepy.values.routines import AggregateFunction, identity
from splicepy.values.types import SqlType, Value

# For each scale: that, how many values have it, and their sum. A sum shows the largest scale left.
Totals: TypeAlias = tuple[tuple[int | None, int, Value], ...]
Finish: TypeAlias = Callable[[Any], Value]

FLOATS = (t.REAL, t.DOUBLE)
_FLOAT_UNITS = 2**1074  # Every float is a whole number of these fractions.
# Functions that ignore duplicates and order, each with the one that joins its results.
FOLDS = {
    **{name: name for name in ("min", "max", "bool_and", "every", "bool_or", "bit_and", "bit_or")},
    **dict.fromkeys(("distinct_sketch", "sketch_union"), "sketch_union"),
}


class CannotSubtract(Exception):
    """An infinity or NaN has left a sum."""


class Slot(Struct, frozen=True):
    argument: Expr  # NULL for a row that does not count.
    by_value: bool

    def empty(self) -> Value:
        return None


class Count(Slot, frozen=True):
    def empty(self) -> int:
        return 0


class Sum(Slot, frozen=True):
    def empty(self) -> Totals:
        return ()

    @property
    def function(self) -> AggregateFunction:
        """What adds up a batch of rows."""
        type = self.argument.type.base
        return _exact_sum(type) if type in FLOATS else resolve_aggregate("sum", (type,))

    @property
    def mixes_scales(self) -> bool:
        """Then each batch must have values of one scale."""
        return self.argument.type.base == t.NUMERIC and not _has_one_scale(self.argument)

    def added(self, totals: Totals, sign: int, count: int, batch: Value) -> Totals:
        """With a batch's sum added or, if `sign` is negative, taken away."""
        if self.argument.type.base in t.INTEGER_TYPES:
            batch = int(batch)
        scale = _scale_of(batch)
        if scale is None and sign < 0:
            raise CannotSubtract
        amount = batch if sign > 0 else _negated(batch)
        count *= sign
        for _, old_count, old in (each for each in totals if each[0] == scale):
            count, amount = count + old_count, _add(old, amount)
        others = tuple(each for each in totals if each[0] != scale)
        is_spent = not count and not any(amount if isinstance(amount, tuple) else [amount])
        return others if is_spent else (*others, (scale, count, amount))

    def total(self, totals: Totals) -> tuple[int, Value]:
        """How many values there are, and their sum."""
        amounts = [amount for scale, _, amount in totals if scale is None]
        total, *others = amounts or [amount for _, _, amount in totals]
        for amount in others:
            total = _add(total, amount)
        if self.argument.type.base in FLOATS and not amounts:
            try:
                total /= _FLOAT_UNITS
            except OverflowError:
                state = SqlState.NUMERIC_VALUE_OUT_OF_RANGE
                raise state.error("value out of range: overflow") from None
        return sum(count for _, count, _ in totals), total


class Fold(Slot, frozen=True):
    name: str

    @property
    def function(self) -> AggregateFunction:
        return resolve_aggregate(self.name, (self.argument.type.base,))

    def empty(self) -> Value:
        return fold(self.function, ())

    def joined(self, results: Iterable[Value]) -> Value:
        function = resolve_aggregate(FOLDS[self.name], (self.function.result,))
        return fold(function, (each for each in results if each is not None))


def finished(function: AggregateFunction, state: Any) -> Value:
    return state if function.finish is None else function.finish(state)


def fold(function: AggregateFunction, values: Iterable[Value]) -> Value:
    state = function.initial
    for value in values:
        state = function.step(state, value)
    return finished(function, state)


def slot_for(call: AggregateCall) -> tuple[Slot, Finish] | None:
    """What to keep, and how that gives the call's result; None if nothing would do."""
    function, name = call.function, call.function.name
    argument = call.arguments[0] if call.arguments else TRUE
    if call.filter is not None:
        operands = call.filter, argument, constant(None, argument.type)
        argument = Case(type=argument.type, operands=operands)
    if name == "count":
        return Count(argument, call.distinct), identity
    if name in FOLDS:
        return Fold(argument, True, name), identity
    if name == "approx_count_distinct":
        count = resolve_function("sketch_count", (t.BYTEA,))
        return Fold(argument, True, "distinct_sketch"), count.call
    if name not in ("sum", "avg"):
        return None
    slot = Sum(argument, call.distinct)

    def finish(totals: Totals) -> Value:
        if not totals:
            return None
        count, total = slot.total(totals)
        if function.result == t.REAL:
            return floats.to_real(total)
        return finished(function, (count, total) if name == "avg" else total)

    return slot, finish


def _exact_sum(type: SqlType) -> AggregateFunction:
    """The state is an int of `_FLOAT_UNITS`, until it meets a float that is not finite."""

    def step(state: Value, value: float) -> Value:
        if not isfinite(value):
            return _add(state, value)
        numerator, denominator = value.as_integer_ratio()
        return _add(state, numerator * (_FLOAT_UNITS // denominator))

    return AggregateFunction("exact sum", (type,), t.NUMERIC, 0, step, _add)


def _scale_of(amount: Value) -> int | None:
    """None if it is not finite."""
    if isinstance(amount, Decimal):
        return -min(int(amount.as_tuple().exponent), 0) if amount.is_finite() else None
    return None if isinstance(amount, float) else 0


def _negated(amount: Value) -> Value:
    if isinstance(amount, tuple):
        return tuple(-part for part in amount)
    return amount.copy_negate() if isinstance(amount, Decimal) and amount else -amount


def _add(first: Value, second: Value) -> Value:
    if isinstance(first, Decimal):
        return numerics.canonical(numerics.EXACT.add(first, second))
    if isinstance(first, tuple):
        return tuple(map(sum, zip(first, second, strict=True)))
    if isinstance(first, float) or isinstance(second, float):
        return floats.canonical(sum(each for each in (first, second) if isinstance(each, float)))
    return first + second


def _has_one_scale(value: Expr) -> bool:
    """Whether all of its finite values show as many decimals."""
    if isinstance(value, Const) or value.type.base in t.INTEGER_TYPES:
        return True
    if isinstance(value, Case):
        *branches, otherwise = value.operands
        is_filter = len(branches) == 2 and otherwise == constant(None, otherwise.type)
        return is_filter and _has_one_scale(branches[1])
    if isinstance(value, Call) and value.function.name in ("+", "-", "*", "numeric"):
        return bool(value.type.modifiers) or all(map(_has_one_scale, value.operands))
    return value.type.base == t.NUMERIC and bool(value.type.modifiers)
