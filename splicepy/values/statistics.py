"""Aggregates of pairs (y, x): correlation, covariance and linear regression.

The state holds sums of products of deviations from the means, which do not cancel away.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from functools import partial
from math import isfinite, nan
from typing import NamedTuple

from splicepy.values import floats
from splicepy.values.routines import AggregateFunction
from splicepy.values.types import BIGINT, DOUBLE


class _Sums(NamedTuple):
    n: int = 0
    x: float = 0.0
    y: float = 0.0
    xx: float = 0.0
    yy: float = 0.0
    xy: float = 0.0


def _checked(n: int, x: float, y: float, xx: float, yy: float, xy: float) -> _Sums:
    if not isfinite(x):
        xx = xy = nan
    if not isfinite(y):
        yy = xy = nan
    if math.isinf(xx) or math.isinf(yy) or math.isinf(xy):
        raise floats.overflow()
    return _Sums(n, x, y, xx, yy, xy)


def _step(sums: _Sums, y: float, x: float | None) -> _Sums:
    if x is None:
        return sums
    n, sum_x, sum_y = sums.n + 1, floats.add(sums.x, x), floats.add(sums.y, y)
    if n == 1:
        return _checked(n, sum_x, sum_y, 0.0, 0.0, 0.0)
    dx, dy, scale = x * n - sum_x, y * n - sum_y, 1 / (n * sums.n)
    xx, yy, xy = sums.xx + dx * dx * scale, sums.yy + dy * dy * scale, sums.xy + dx * dy * scale
    return _checked(n, sum_x, sum_y, xx, yy, xy)


def _merge(first: _Sums, second: _Sums) -> _Sums:
    if not first.n or not second.n:
        return first if first.n else second
    n, pairs = first.n + second.n, first.n * second.n
    dx, dy = first.x / first.n - second.x / second.n, first.y / first.n - second.y / second.n
    return _checked(
        n,
        floats.add(first.x, second.x),
        floats.add(first.y, second.y),
        first.xx + second.xx + pairs * dx * dx / n,
        first.yy + second.yy + pairs * dy * dy / n,
        first.xy + second.xy + pairs * dx * dy / n,
    )


def _over(dividend: float, divisor: float) -> float:
    """As IEEE 754 divides, since a product of sums can underflow to zero."""
    return dividend / divisor if divisor else dividend * math.inf


_Result = Callable[[_Sums], float | None]
_RESULTS: dict[str, _Result] = {
    "regr_sxx": lambda s: s.xx,
    "regr_syy": lambda s: s.yy,
    "regr_sxy": lambda s: s.xy,
    "regr_avgx": lambda s: s.x / s.n,
    "regr_avgy": lambda s: s.y / s.n,
    "covar_pop": lambda s: s.xy / s.n,
    "covar_samp": lambda s: s.xy / (s.n - 1) if s.n > 1 else None,
    "corr": lambda s: _over(s.xy, math.sqrt(s.xx * s.yy)) if s.xx and s.yy else None,
    "regr_r2": lambda s: (_over(s.xy * s.xy, s.xx * s.yy) if s.yy else 1.0) if s.xx else None,
    "regr_slope": lambda s: s.xy / s.xx if s.xx else None,
    "regr_intercept": lambda s: (s.y - s.x * s.xy / s.xx) / s.n if s.xx else None,
}


def _finish(compute: _Result, sums: _Sums) -> float | None:
    result = compute(sums) if sums.n else None
    return None if result is None else floats.canonical(result)


def routines() -> Iterator[AggregateFunction]:
    pair = (DOUBLE, DOUBLE)
    yield AggregateFunction(
        "regr_count",
        pair,
        BIGINT,
        0,
        lambda count, y, x: count + (x is not None),
        int.__add__,
        can_fail=False,
    )
    for name, compute in _RESULTS.items():
        finish = partial(_finish, compute)
        yield AggregateFunction(name, pair, DOUBLE, _Sums(), _step, _merge, finish)
