"""Short ways to ask about datasets and foreign tables."""

import pytest

from splicepy.errors import Error
from tests.support.engines import by_rows, engine


def rows(connection, query):
    return connection.execute(query).fetchall()


def answers(connection, query):
    """The rows, which both engines must give."""
    with engine(connection, "columnar"):
        found = rows(connection, query)
    assert repr(found) == repr(by_rows(connection, query)), query
    return found


def plan_of(connection, query, options="COSTS off"):
    return "\n".join(line for (line,) in rows(connection, f"EXPLAIN ({options}) {query}"))


def error_of(connection, statement):
    with pytest.raises(Error) as caught:
        connection.execute(statement)
    return caught.value


def sqlstate_of(connection, statement):
    return error_of(connection, statement).sqlstate


EVERYTHING = r"""
    CREATE TABLE source (
        id int, yes bool, big int8, money numeric(12, 2), free numeric, single float4, wide float8,
        words text, code char(4), raw bytea, day date, clock time, at timestamp, zoned timestamptz,
        span interval, name uuid, document jsonb, numbers int[], texts text[]
    );
    INSERT INTO source VALUES
        (1, true, -9223372036854775808, -0.05, 1.25, 0.1, 1e-300, E'a\tb\\N "c",\r\n€', 'ab',
         '\x00ff', '1969-12-31', '23:59:59.5', '2024-02-29 01:02:03.000004', '2024-06-01 12:00+02',
         '1 mon -2 days 03:00', '0a0a0a0a-0a0a-0a0a-0a0a-0a0a0a0a0a0a', '{"a": [1.50, "x\ny"]}',
         '{1,NULL}', ARRAY['', 'NULL', '"{,\}']),
        (2, false, 0, 0, -12345678901234567890.75, 'NaN', '-Infinity', '', '', '', NULL, NULL, NULL,
         NULL, NULL, NULL, '"text"', '{}', '{}');
    INSERT INTO source (id) VALUES (3);
    CREATE TABLE t (LIKE source)
"""
