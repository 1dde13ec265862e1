"""Evaluates calls here and in PostgreSQL, and compares text, types, SQLSTATEs and messages."""

import itertools
import math
import random
from decimal import Decimal

from splicepy.errors import Error
from splicepy.values import text
from splicepy.values import types as t
from splicepy.values.nan import FLOAT_NAN, NUMERIC_NAN

_OUTCOMES = """
CREATE OR REPLACE FUNCTION outcomes(queries text[]) RETURNS TABLE (tag text, result text)
LANGUAGE plpgsql AS $$
DECLARE query text;
BEGIN
  FOREACH query IN ARRAY queries LOOP
    BEGIN
      EXECUTE 'SELECT pg_typeof(v)::text, CASE WHEN v IS NOT NULL THEN concat(v) END FROM ('
        || query || ') AS s (v)' INTO tag, result;
    EXCEPTION WHEN OTHERS THEN
      tag := SQLSTATE;
      result := SQLERRM;
    END;
    RETURN NEXT;
  END LOOP;
END $$
"""


class Settings:
    """The part of an Environment that dates and times need."""

    def __init__(self, zone="UTC", date_order="MDY", now=0):
        self.zone = zone
        self.time_zone = text.lookup_time_zone(zone)
        self.date_order, self.interval_style = date_order, "postgres"
        self.now = now

    def transaction_time(self):
        return self.now

    statement_time = transaction_time


def literal(spelling, type):
    quoted = "NULL" if spelling is None else "'" + spelling.replace("'", "''") + "'"
    return quoted if type == t.UNKNOWN else f"{quoted}::{type.name}"


def spell(name, arguments):
    if name.isidentifier():
        return f'SELECT "{name}"({", ".join(arguments)})'
    *left, right = arguments
    return f"SELECT {' '.join([*left, name, right])}"


def read(spelling, type, settings):
    return None if spelling is None else text.parser(type)(spelling, settings)


def check_representation(value, type):
    if type.base == t.NUMERIC and value is not NUMERIC_NAN:
        assert value.__class__ is Decimal and not value.is_nan()
        assert value.is_infinite() or value.as_tuple().exponent <= 0
        assert value or not value.is_signed()
    elif type in (t.REAL, t.DOUBLE) and value is not FLOAT_NAN:
        assert value.__class__ is float and not math.isnan(value)
    elif type == t.BOOLEAN:
        assert value.__class__ is bool
    elif type.base in (*t.INTEGER_TYPES, t.DATE, t.TIME, t.TIMESTAMP, t.TIMESTAMPTZ):
        assert value.__class__ is int


def outcome(compute, type, settings):
    """(type, text) of a result, or (SQLSTATE, message) of an error."""
    try:
        value = compute()
    except Error as error:
        return error.sqlstate, error.message
    if value is None:
        return t.format_type(type.base), None
    check_representation(value, type)
    return t.format_type(type.base), text.formatter(type)(value, settings)


def call(function, values, settings):
    """Call a Function, and hold it to what it promises about itself."""
    if function.strict and any(value is None for value in values):
        return None
    try:
        result = function.call(*[settings] * function.needs_environment, *values)
    except Error:
        assert function.can_fail, (function, values)
        raise
    assert result is not None or function.returns_null or not function.strict
    if function.inline:
        names = [f"v{index}" for index in range(len(values))]
        pasted = eval(function.inline.format(*names), dict(zip(names, values, strict=True)))
        assert repr(pasted) == repr(result)
    return result


def combinations(choices, limit, seed=0):
    """All ways to pick one of each, or `limit` of them."""
    if math.prod(map(len, choices)) <= limit:
        return list(itertools.product(*choices))
    generator = random.Random(seed)
    return [tuple(map(generator.choice, choices)) for _ in range(limit)]


def differences(oracle, cases, settings):
    """The (query, ours, PostgreSQL's) that disagree, from a dict of query to our outcome."""
    assert cases
    oracle.execute(_OUTCOMES)
    oracle.execute("SELECT set_config('TimeZone', %s, false)", [settings.zone])
    oracle.execute("SELECT set_config('DateStyle', %s, false)", [f"ISO, {settings.date_order}"])
    expected = oracle.execute("SELECT * FROM outcomes(%s)", [list(cases)]).fetchall()
    return [
        (query, ours, theirs)
        for (query, ours), theirs in zip(cases.items(), expected, strict=True)
        if ours != theirs
    ]


def assert_none(found):
    lines = (" | ".join(str(part)[:150] for part in difference) for difference in found[:50])
    assert not found, f"{len(found)} differences (query, ours, PostgreSQL's):\n" + "\n".join(lines)
