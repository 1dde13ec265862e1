"""Statements far larger than usual compile and run; Python's own limits never show."""

import sys

import pytest

from splicepy.values import backtracking
from tests.support.errors import fails_with


def nested(template, depth, core):
    for _ in range(depth):
        core = template.format(core)
    return core


def chain_of_joins(word, count):
    joins = "".join(f" {word} t t{n} ON t{n}.n = t{n - 1}.n" for n in range(1, count))
    return f"SELECT t{count - 1}.n FROM t t0{joins}"


LARGE = {
    "IN list": (f"SELECT n FROM t WHERE n IN ({', '.join(map(str, range(10_000)))})", 1),
    "VALUES": (
        f"SELECT count(*) FROM (VALUES {', '.join(f'({n})' for n in range(10_000))}) v",
        10_000,
    ),
    "sum": (f"SELECT {' + '.join(['n'] * 900)} FROM t", 900),
    "OR": (f"SELECT n FROM t WHERE {' OR '.join(f'n + {n} = 2000' for n in range(2000))}", 1),
    "CASE": (
        f"SELECT CASE n {' '.join(f'WHEN {n} THEN {n}' for n in range(3000, 0, -1))} END FROM t",
        1,
    ),
    "columns": (f"SELECT {', '.join(f'n + {n}' for n in range(1600))} FROM t", 1),
    "inner joins": (chain_of_joins("JOIN", 64), 1),
    "left joins": (chain_of_joins("LEFT JOIN", 64), 1),
    "unions": (f"SELECT count(*) FROM ({' UNION ALL '.join(['TABLE t'] * 500)}) u", 500),
    "calls": (f"SELECT {nested('abs(coalesce({}, 0))', 120, 'n')} FROM t", 1),
    "derived tables": (nested("SELECT n + 1 AS n FROM ({}) s", 200, "TABLE t"), 201),
    "doubling views": (
        nested("SELECT (n + n) / 2 AS n FROM ({}) s", 60, "TABLE t") + " WHERE n = 1",
        1,
    ),
    "sorted subqueries": (
        nested("SELECT max(n) AS n FROM ({} ORDER BY 1 LIMIT 1) s", 100, "TABLE t"),
        1,
    ),
    "scalar subqueries": (nested("SELECT ({}) FROM t", 200, "TABLE t"), 1),
    "IN subqueries": (nested("SELECT n FROM t WHERE n IN ({})", 100, "TABLE t"), 1),
    "BETWEEN": (f"SELECT ({nested('({} BETWEEN false AND true)', 60, '(n = 1)')})::int FROM t", 1),
    "set-returning calls": (f"SELECT {nested('generate_series(1, {})', 120, 'n')} FROM t", 1),
    "windows": (nested("SELECT sum(n) OVER () AS n FROM ({}) s", 100, "TABLE t"), 1),
    "NULLIF": (f"SELECT {nested('nullif({}, 0)', 100, 'n')} FROM t", 1),
}


@pytest.mark.parametrize("rewrites", ["on", "off"])
@pytest.mark.parametrize("name", LARGE)
def test_large_statement(db, name, rewrites):
    db.execute("CREATE TABLE t (n int PRIMARY KEY); INSERT INTO t VALUES (1)")
    db.execute(f"SET enable_rewrites = {rewrites}")
    statement, expected = LARGE[name]
    limit = sys.getrecursionlimit()
    assert db.execute(statement).fetchone()[0] == expected
    assert sys.getrecursionlimit() == limit


TOO_DEEP = {
    "operators": "SELECT " + nested("({} + 1)", 5000, "1"),
    "FROM items": "SELECT FROM " + ", ".join(f"abs(1) f{n}" for n in range(2000)),
    "common tables": "WITH " + ", ".join(f"w{n} AS (SELECT)" for n in range(2000)) + " SELECT",
    "records": f"SELECT {nested('ROW({})', 100, '1')}::text",
    "doubling records": nested("SELECT ROW(n, n) AS n FROM ({}) s", 100, "SELECT 1 AS n"),
    "expanded records": "SELECT " + nested("(ROW({}, 1)).*", 100, "1"),
    "expanded subqueries": nested("SELECT ((SELECT (1, 2) FROM ({}) s)).*", 50, "SELECT"),
}


@pytest.mark.parametrize("name", TOO_DEEP)
def test_past_the_limit_comes_a_refusal(db, name):
    with fails_with("54001"):
        db.execute(TOO_DEEP[name])


def test_backtracking_has_a_time_limit(db, monkeypatch):
    monkeypatch.setattr(backtracking, "SECONDS_FOR_A_SEARCH", 0.01)
    with fails_with("54000"):
        db.execute(r"SELECT repeat('a', 200) || '!' ~ '^(a|aa)+\1$'")


def test_names_and_values_never_reach_generated_source(db):
    name = '"x""); raise SystemExit #\n{0}"'
    text = "'''); raise SystemExit #\n{0} \\'"
    db.execute(f"CREATE TABLE {name} ({name} text DEFAULT {text} CHECK ({name} <> '{{1}}'))")
    db.execute(f"INSERT INTO {name} DEFAULT VALUES")
    query = f"SELECT {name} || {text}, count(*) FROM {name} WHERE {name} = {text} GROUP BY 1"
    assert db.execute(query).fetchall() == [("'); raise SystemExit #\n{0} \\" * 2, 1)]
