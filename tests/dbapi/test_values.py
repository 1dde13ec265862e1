"""Arrays, JSON, enums and records as Python values, and what else a connection offers."""

import datetime
from decimal import Decimal

import splicepy
from tests.support.connections import rows
from tests.support.errors import fails_with

SCHEMA = """
    CREATE TYPE mood AS ENUM ('low', 'high');
    CREATE TABLE t (felt mood, tags text[], grid int[], extra jsonb)
"""


def test_results_are_those_of_psycopg(db, oracle):
    query = """
        SELECT 'low'::mood, ARRAY[[1, NULL], [3, 4]], '{}'::text[], '[0:1]={1.50,2}'::numeric[],
            ARRAY[DATE '2020-02-03'], '{"a": [1, 2.5, null]}'::jsonb, ' "x"'::json, 'null'::jsonb,
            ARRAY['{"a": 1}'::jsonb], ROW('a b', NULL, '')
    """
    found = []
    for connection in (db, oracle):
        connection.execute(SCHEMA)
        cursor = connection.execute(query)
        found.append((cursor.fetchall(), [each.type_code for each in cursor.description[1:]]))
    assert found[0] == found[1]


def test_they_go_in_as_they_come_out(db):
    db.execute(SCHEMA)
    given = [("high", ["a", None, "b,c"], [[1, 2], [3, 4]], {"a": [True]}), (None, [], None, {})]
    db.cursor().executemany("INSERT INTO t VALUES (%s, %s, %s, %s)", given)
    assert rows(db, "SELECT * FROM t ORDER BY felt") == given
    assert rows(db, "SELECT ARRAY[felt] FROM t WHERE felt = ANY (%s)", ["high"]) == [(["high"],)]
    record = "SELECT ROW(1, 1.5, DATE '2020-02-03')"
    assert rows(db, record) == [((1, Decimal("1.5"), datetime.date(2020, 2, 3)),)]
    with fails_with("22P02"):
        db.execute("INSERT INTO t (felt) VALUES (%s)", ["fine"])


def test_a_text_is_split_around_function_bodies_and_notices_are_kept(db):
    cursor = db.execute("""
        CREATE FUNCTION one() RETURNS int BEGIN ATOMIC SELECT 0; SELECT 1; END;
        DO $$ BEGIN RAISE NOTICE 'a; %', one(); RAISE WARNING 'b'; END $$;
        SELECT one()
    """)
    assert cursor.nextset() and cursor.nextset()
    assert cursor.fetchall() == [(1,)]
    assert list(db.notices) == [("NOTICE", "a; 1"), ("WARNING", "b")]


def test_a_connection_to_a_cluster_backs_up_that_cluster(hbase_url, tmp_path):
    with splicepy.connect(hbase_url) as connection:
        assert connection.backup(tmp_path / "backups").full
