"""The variance and standard deviation aggregates.

Integers and numerics keep an exact count, sum and sum of squares. Floats keep the sum of squared
deviations instead (the method of Youngs and Cramer), which does not cancel away.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from decimal import Decimal
from functools import partial
from math import isfinite

from splicepy.values import floats, numerics
from splicepy.values.nan import NUMERIC_NAN
from splicepy.values.numeric_math import square_root_to_scale
from splicepy.values.numerics import EXACT, ZERO
from splicepy.values.routines import AggregateFunction
from splicepy.values.types import DOUBLE, INTEGER_TYPES, NUMERIC, REAL

_Exact = tuple[int, Decimal, Decimal]
_Rounded = tuple[int, float, float]


def _exact_step(state: _Exact, value: int | Decimal) -> _Exact:
    return state[0] + 1, EXACT.add(state[1], value), EXACT.fma(value, value, state[2])


def _exact_merge(first: _Exact, second: _Exact) -> _Exact:
    return first[0] + second[0], EXACT.add(first[1], second[1]), EXACT.add(first[2], second[2])


def _exact_finish(sample: bool, root: bool, state: _Exact) -> Decimal | None:
    count, total, squares = state
    if count <= sample:
        return None
    if not total.is_finite():
        return NUMERIC_NAN
    spread = EXACT.subtract(EXACT.multiply(count, squares), EXACT.multiply(total, total))
    if not spread:
        return ZERO
    variance = numerics.divide(spread, Decimal(count * (count - sample)))
    return square_root_to_scale(variance, numerics.scale_of(variance)) if root else variance


def _rounded_step(state: _Rounded, value: float) -> _Rounded:
    count, total = state[0] + 1, floats.add(state[1], value)
    if not isfinite(total):
        return count, total, math.nan
    if count == 1:
        return count, total, 0.0
    deviation = value * count - total
    return _checked(count, total, state[2] + deviation * deviation / (count * state[0]))


def _rounded_merge(first: _Rounded, second: _Rounded) -> _Rounded:
    if not first[0] or not second[0]:
        return first if first[0] else second
    count, total = first[0] + second[0], floats.add(first[1], second[1])
    gap = first[1] / first[0] - second[1] / second[0]
    return _checked(count, total, first[2] + second[2] + first[0] * second[0] * gap * gap / count)


def _checked(count: int, total: float, deviations: float) -> _Rounded:
    if math.isinf(deviations):
        raise floats.overflow()
    return count, total, deviations


def _rounded_finish(sample: bool, root: bool, state: _Rounded) -> float | None:
    if state[0] <= sample:
        return None
    variance = state[2] / (state[0] - sample)
    return floats.canonical(math.sqrt(variance) if root else variance)


def routines() -> Iterator[AggregateFunction]:
    for name in ("variance", "var_samp", "var_pop", "stddev", "stddev_samp", "stddev_pop"):
        options = (not name.endswith("pop"), name.startswith("stddev"))
        exact, rounded = partial(_exact_finish, *options), partial(_rounded_finish, *options)
        for type in (*INTEGER_TYPES, NUMERIC):
            yield AggregateFunction(
                name, (type,), NUMERIC, (0, ZERO, ZERO), _exact_step, _exact_merge, exact
            )
        for type in (REAL, DOUBLE):
            yield AggregateFunction(
                name, (type,), DOUBLE, (0, 0.0, 0.0), _rounded_step, _rounded_merge, rounded
            )
