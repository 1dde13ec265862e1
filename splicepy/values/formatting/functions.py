"""The signatures of the functions that work by a template."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

from splicepy.values import types as t
from splicepy.values.datetimes import clock_time
from splicepy.values.formatting import read_moments, write_moments
from splicepy.values.formatting.read_numbers import read_number
from splicepy.values.formatting.write_numbers import write_number
from splicepy.values.routines import Environment, Function, Volatility, contextual

_stable = partial(Function, volatility=Volatility.STABLE)


def _zoned(environment: Environment, moment: int, template: str) -> str | None:
    return write_moments.write_timestamp(moment, template, environment.time_zone)


def _time_of_day(environment: Environment) -> str | None:
    return _zoned(environment, clock_time(), "Dy Mon DD HH24:MI:SS.US YYYY TZ")


def routines() -> Iterator[Function]:
    for type in (t.INTEGER, t.BIGINT, t.NUMERIC, t.REAL, t.DOUBLE):
        yield _stable("to_char", (type, t.TEXT), t.TEXT, partial(write_number, type))
    for type, write in (
        (t.TIMESTAMP, write_moments.write_timestamp),
        (t.INTERVAL, write_moments.write_interval),
    ):
        yield _stable("to_char", (type, t.TEXT), t.TEXT, write, returns_null=True)
    yield contextual("to_char", (t.TIMESTAMPTZ, t.TEXT), t.TEXT, _zoned, returns_null=True)
    yield contextual("timeofday", (), t.TEXT, _time_of_day, Volatility.VOLATILE)
    two = (t.TEXT, t.TEXT)
    yield _stable("to_number", two, t.NUMERIC, read_number, returns_null=True)
    yield _stable("to_date", two, t.DATE, read_moments.read_date)
    yield contextual("to_timestamp", two, t.TIMESTAMPTZ, read_moments.read_timestamp)
