from itertools import product

import pytest

from splicepy.session import operators, preparing
from tests.support.errors import fails_with


@pytest.fixture
def plans(db, monkeypatch):
    """A list that grows by one each time that a statement is planned."""
    db.execute(
        "CREATE TABLE t (id int PRIMARY KEY, v text); INSERT INTO t VALUES (1, 'a'), (-2, 'b')"
    )
    made, optimize = [], operators.row_optimizer
    monkeypatch.setattr(operators, "row_optimizer", lambda *a: made.append(a) or optimize(*a))
    return made


def test_other_literals_and_parameters_reuse_the_plan(db, plans):
    assert [db.execute(f"SELECT v FROM t WHERE id = -{n}").fetchone() for n in (1, 2)] == [
        None,
        ("b",),
    ]
    rows = [db.execute("SELECT v FROM t WHERE id = %s", (n,)).fetchone() for n in (1, -2)]
    assert rows == [("a",), ("b",)]
    for n in range(5, 9):
        db.execute(f"INSERT INTO t VALUES ({n}, 'it''s {n}')")
    assert len(plans) == 3
    assert db.execute("SELECT v FROM t WHERE id = 8").fetchone() == ("it's 8",)


def test_literals_that_shape_the_plan_are_not_shared(db, plans):
    def first(place, length):
        query = f"SELECT id, v, 'xyz'::varchar({length}) FROM t WHERE id <> 0 ORDER BY {place}"
        return db.execute(query).fetchone()

    assert [first(1, 1), first(2, 1), first(2, 2)] == [
        (-2, "b", "x"),
        (1, "a", "x"),
        (1, "a", "xy"),
    ]


def test_a_bad_literal_fails_also_with_a_cached_plan(db, plans):
    db.execute("SELECT v FROM t WHERE id = '1'")
    with fails_with("22P02"):
        db.execute("SELECT v FROM t WHERE id = 'one'")


def test_a_plan_follows_the_schema_and_the_settings(db, plans):
    query = "SELECT *, date '01/02/2003'::text FROM t WHERE id = 1"
    assert db.execute(query).fetchone() == (1, "a", "2003-01-02")
    db.execute("BEGIN; ALTER TABLE t DROP COLUMN v; SET LOCAL datestyle = 'ISO, DMY'")
    assert db.execute(query).fetchone() == (1, "2003-02-01")
    db.execute("ROLLBACK")
    assert db.execute(query).fetchone() == (1, "a", "2003-01-02")


def test_the_literal_now_is_read_afresh(db):
    query = "SELECT timestamptz 'now' = now()"
    assert [db.execute(query).fetchone() for _ in range(2)] == [(True,), (True,)]


def test_patterns_of_nulls_share_a_plan(db, plans):
    db.execute("CREATE TABLE flags (a int, b int, c int, d int, e int)")
    rows = list(product([None, 1], repeat=5))
    for row in rows:
        db.execute("INSERT INTO flags VALUES (%s, %s, %s, %s, %s)", row)
    assert len(plans) <= 6
    assert db.execute("SELECT * FROM flags").fetchall() == rows


def test_a_costly_statement_is_planned_for_its_values(db, monkeypatch):
    db.execute("CREATE TABLE word (w text PRIMARY KEY)")
    db.execute("INSERT INTO word SELECT 'w' || generate_series(1, 20000); ANALYZE")
    plans, compile_plan = [], preparing.compile_plan
    monkeypatch.setattr(
        preparing, "compile_plan", lambda *a: plans.append(a[0]) or compile_plan(*a)
    )
    query = "SELECT count(*) FROM word WHERE w LIKE %s"
    assert [db.execute(query, [p]).fetchone() for p in ("w1999%", "w2000%")] == [(11,), (2,)]
    assert [any(getattr(node, "lower", None) for node in p.walk()) for p in plans] == [True, True]
