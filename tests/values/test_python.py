"""Python objects become the values, and values the objects, that psycopg gives."""

import enum
import uuid
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal

import psycopg
import pytest

from splicepy.errors import DataError, ProgrammingError
from splicepy.values import types as t
from splicepy.values.python import from_python, to_python, type_of
from tests.values.harness import Settings, literal, outcome, read
from tests.values.samples import SAMPLES


class Colour(str, enum.Enum):  # noqa: UP042 - str() of this kind is not its value.
    RED = "red"


class Level(enum.IntEnum):
    HIGH = 3


class Moment(datetime):
    pass


def adapt(obj):
    type = type_of(obj)
    return outcome(lambda: from_python(type)(obj), type, Settings())


@pytest.mark.parametrize(
    ("obj", "type", "spelling"),
    [
        (None, t.UNKNOWN, None),
        ("é", t.UNKNOWN, "é"),
        (Colour.RED, t.UNKNOWN, "red"),
        (True, t.BOOLEAN, "t"),
        (Level.HIGH, t.INTEGER, "3"),
        (-(2**31), t.INTEGER, "-2147483648"),
        (2**31, t.BIGINT, "2147483648"),
        (2**63, t.NUMERIC, "9223372036854775808"),
        (float("nan"), t.DOUBLE, "NaN"),
        (Decimal("-0.0"), t.NUMERIC, "0.0"),
        (Decimal("1E+3"), t.NUMERIC, "1000"),
        (Decimal("sNaN"), t.NUMERIC, "NaN"),
        (bytearray(b"a"), t.BYTEA, r"\x61"),
        (memoryview(b"a"), t.BYTEA, r"\x61"),
        (date.min, t.DATE, "0001-01-01"),
        (Moment(2024, 2, 29, 1, 2, 3, 4), t.TIMESTAMP, "2024-02-29 01:02:03.000004"),
        (datetime.max.replace(tzinfo=UTC), t.TIMESTAMPTZ, "9999-12-31 23:59:59.999999+00"),
        (
            datetime.min.replace(tzinfo=timezone(timedelta(hours=1))),
            t.TIMESTAMPTZ,
            "0001-12-31 23:00:00+00 BC",
        ),
        (time(1, 2, 3, 500000), t.TIME, "01:02:03.5"),
        (timedelta(hours=-1), t.INTERVAL, "-1 days +23:00:00"),
        (uuid.UUID(int=1), t.UUID, "00000000-0000-0000-0000-000000000001"),
    ],
)
def test_parameters(obj, type, spelling):
    assert adapt(obj) == (t.format_type(type), spelling)


@pytest.mark.parametrize(
    ("obj", "sqlstate"), [("a\0", "22021"), ("\ud800", "22021"), (Decimal("1e200000"), "22003")]
)
def test_values_that_sql_cannot_hold(obj, sqlstate):
    assert adapt(obj)[0] == sqlstate


def test_other_classes_are_refused():
    with pytest.raises(ProgrammingError, match="'set'"):
        type_of(set())


def test_a_time_keeps_its_zone(db):
    clock = time(1, 2, 3, 4, timezone(timedelta(hours=-9.5)))
    returned, text = db.execute("SELECT %(t)s, %(t)s::text", {"t": clock}).fetchone()
    assert (returned.isoformat(), text) == (clock.isoformat(), "01:02:03.000004-09:30")


def test_results(oracle):
    settings = Settings("America/New_York")
    oracle.execute("SET TimeZone = 'America/New_York'")
    for type, spellings in SAMPLES.items():
        convert = to_python(type) or (lambda value, settings: value)
        for spelling in spellings:
            value = read(spelling, type, settings)
            try:
                (expected,) = oracle.execute(f"SELECT {literal(spelling, type)}").fetchone()
            except psycopg.DataError:
                with pytest.raises(DataError):
                    convert(value, settings)
            else:
                result = convert(value, settings)
                assert (result.__class__, str(result)) == (expected.__class__, str(expected))
