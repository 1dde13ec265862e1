"""generate_series, which makes its rows as they are asked for."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from datetime import UTC, tzinfo
from decimal import Decimal

from splicepy.errors import SqlState
from splicepy.values import numerics
from splicepy.values.datetimes import add_interval
from splicepy.values.intervals import Interval
from splicepy.values.routines import Environment, TableFunction
from splicepy.values.types import (
    BIGINT,
    INTEGER,
    INTERVAL,
    NUMERIC,
    TIMESTAMP,
    TIMESTAMPTZ,
    Value,
    interval_span,
)

_invalid = SqlState.INVALID_PARAMETER_VALUE.error


def _ascends(step: int | Decimal) -> bool:
    if not step:
        raise _invalid("step size cannot equal zero")
    return step > 0


def _walk(
    value: Value, stop: Value, ascends: bool, advance: Callable[[Value], Value]
) -> Iterator[Value]:
    while value <= stop if ascends else value >= stop:
        yield value
        value = advance(value)


def _integers(start: int, stop: int, step: int = 1) -> Iterator[int]:
    return iter(range(start, stop + (1 if _ascends(step) else -1), step))


def _numerics(start: Decimal, stop: Decimal, step: Decimal = numerics.ONE) -> Iterator[Decimal]:
    for role, value in (("start value", start), ("stop value", stop), ("step size", step)):
        if not value.is_finite():
            raise _invalid(f"{role} cannot be {'NaN' if value.is_nan() else 'infinity'}")
    return _walk(start, stop, _ascends(step), lambda value: numerics.add(value, step))


def _timestamps(start: int, stop: int, step: Interval, zone: tzinfo = UTC) -> Iterator[int]:
    ascends = _ascends(interval_span(step))
    return _walk(start, stop, ascends, lambda moment: add_interval(moment, step, zone))


def _zoned(environment: Environment, start: int, stop: int, step: Interval) -> Iterator[int]:
    return _timestamps(start, stop, step, environment.time_zone)


def routines() -> Iterator[TableFunction]:
    name = "generate_series"
    for count in (2, 3):
        yield TableFunction(name, (INTEGER,) * count, INTEGER, _integers)
        yield TableFunction(name, (BIGINT,) * count, BIGINT, _integers)
        yield TableFunction(name, (NUMERIC,) * count, NUMERIC, _numerics)
    yield TableFunction(name, (TIMESTAMP, TIMESTAMP, INTERVAL), TIMESTAMP, _timestamps)
    zoned = (TIMESTAMPTZ, TIMESTAMPTZ, INTERVAL)
    yield TableFunction(name, zoned, TIMESTAMPTZ, _zoned, needs_environment=True)
