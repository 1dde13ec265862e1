"""With little memory, operators go to disk and give the same rows."""

import tracemalloc

import pytest

import splicepy
from splicepy.executor.runtime import spool

QUERIES = [
    "SELECT * FROM t ORDER BY label DESC NULLS LAST, id",
    "SELECT id FROM t ORDER BY label, id OFFSET 5 LIMIT 10500",
    "SELECT label, count(*), sum(amount), avg(id), min(amount) FROM t GROUP BY label",
    "SELECT label, count(DISTINCT amount), string_agg(id::text, ',' ORDER BY id) FROM t GROUP BY 1",
    "SELECT count(DISTINCT label) FROM t",
    "SELECT DISTINCT label, amount FROM t",
    "SELECT a.id, b.id FROM t a JOIN t b ON a.label = b.label",
    "SELECT a.id, b.id FROM t a FULL JOIN t b ON a.label = b.label AND a.id < b.id",
    "SELECT a.id, b.id FROM t a LEFT JOIN t b ON a.label = b.label || '0'",
    "SELECT id FROM t a WHERE NOT EXISTS (SELECT FROM t b WHERE b.label = a.label || '0')",
    "SELECT id FROM t WHERE label || '0' NOT IN (SELECT label FROM t WHERE label IS NOT NULL)",
    "SELECT label FROM t EXCEPT ALL SELECT label || '0' FROM t",
    "SELECT label FROM t INTERSECT SELECT label || '0' FROM t",
    "WITH w AS (SELECT id, label FROM t) SELECT * FROM w WHERE id > (SELECT avg(id) FROM w)",
    "SELECT count(*) FROM (VALUES (1), (2)) v (n) LEFT JOIN t ON t.id > n",
    "SELECT count(t.id) FROM (VALUES (0), (1)) v (n) LEFT JOIN t ON t.id / 20000 = n",
]


@pytest.fixture(scope="module")
def loaded():
    with splicepy.connect(":memory:", autocommit=True) as connection:
        connection.execute("""
            SET engine = row;
            CREATE TABLE t AS
            SELECT id, 'label ' || nullif(id * 7919 % 5000, 0) AS label, id % 13 / 4.0 AS amount
            FROM generate_series(1, 12000) id
        """)
        yield connection


@pytest.mark.parametrize("query", QUERIES)
def test_spilling_changes_no_answer(loaded, query, monkeypatch):
    loaded.execute("RESET work_mem")
    expected = loaded.execute(query).fetchall()
    writes, write = [], spool.SpillFile.write
    monkeypatch.setattr(spool.SpillFile, "write", lambda *a: writes.append(1) or write(*a))
    loaded.execute("SET work_mem = '64kB'")
    actual = loaded.execute(query).fetchall()
    if "FROM t ORDER BY" not in query:
        actual, expected = sorted(actual, key=repr), sorted(expected, key=repr)
    assert actual == expected
    assert writes or "NOT IN" in query


@pytest.mark.parametrize(
    "query",
    [
        "SELECT wide FROM {rows} a ORDER BY 1 DESC",
        "SELECT wide FROM {rows} a ORDER BY 1 DESC LIMIT 9000",
        "SELECT wide FROM {rows} a GROUP BY 1",
        "SELECT DISTINCT wide FROM {rows} a",
        "SELECT a.wide FROM {rows} a JOIN {rows} b ON a.wide = b.wide",
        "SELECT b.wide FROM (SELECT 0 AS key) a LEFT JOIN {rows} b ON a.key = b.n / 1000000",
    ],
)
def test_memory_stays_far_below_the_size_of_the_data(db, query):
    rows = "(SELECT n, n || repeat('x', 5000) AS wide FROM generate_series(1, 12000) n OFFSET 0)"
    db.execute("SET work_mem = '2MB'; SET enable_nestloop = off")
    tracemalloc.start()
    try:
        result = db.execute(f"SELECT count(wide) FROM ({query.format(rows=rows)}) s").fetchone()
        peak_bytes = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert result[0] >= 9000
    assert peak_bytes < 25_000_000  # The rows are 60 MB.
