"""Array parameters, very large expressions, and expressions as EXPLAIN shows them."""

import pytest

from tests.support.errors import fails_with


@pytest.fixture
def filled(db):
    db.execute("CREATE TABLE t (n int, s text, PRIMARY KEY (n, s))")
    db.execute("INSERT INTO t SELECT g, 's' || g FROM generate_series(1, 5) g")
    return db


def nested(template, depth, core):
    for _ in range(depth):
        core = template.format(core)
    return core


@pytest.mark.parametrize(
    ("condition", "array", "expected"),
    [
        ("n = ANY (%s)", [4, 2, 2, None, 2**40], [2, 4]),
        ("n = ANY (%s)", [], []),
        ("n = ANY (%s)", None, []),
        ("n = ANY (%s)", "{1,3}", [1, 3]),
        ("n = ANY (%s)", [1.0, 2.5], [1]),
        ("n = ANY (%s)", [[1, 2], [3, 9]], [1, 2, 3]),
        ("n + 0 = ANY (%s)", list(range(4, 10_000)), [4, 5]),
        ("s = ANY (%s)", ["s1", "x"], [1]),
        ("s::char(4) = ANY (%s::bpchar[])", ["s2 "], [2]),
        ("n <> ALL (%s)", [1, 2], [3, 4, 5]),
        ("n <> ALL (%s)", [1, None], []),
        ("nullif(n, 1) <> ALL (%s)", [], [1, 2, 3, 4, 5]),
        ("n > ALL (%s)", [1, 3], [4, 5]),
        ("s LIKE ANY (%s)", ["%1", "%5"], [1, 5]),
        ("ARRAY[n] <@ %s", [2, 3], [2, 3]),
        ("n = (%s::int[])[2]", [5, 4], [4]),
    ],
)
def test_array_parameters(filled, condition, array, expected):
    rows = filled.execute(f"SELECT n FROM t WHERE {condition} ORDER BY n", [array]).fetchall()
    assert [n for (n,) in rows] == expected


def test_a_reused_plan_sees_each_new_array(filled):
    for n in range(1, 6):
        by_parameter = filled.execute("SELECT n FROM t WHERE n + 0 = ANY (%s)", [[n]]).fetchall()
        by_literal = filled.execute(f"SELECT n FROM t WHERE n + 0 = ANY ('{{{n}}}')").fetchall()
        assert by_parameter == by_literal == [(n,)]


MANY = range(10_000)
LARGE = {
    "array": (f"SELECT cardinality(ARRAY[{', '.join(f'n + {n}' for n in MANY)}]) FROM t", 10_000),
    "rows": (
        "SELECT count(*) FROM t WHERE (n, s) IN ("
        + ", ".join(f"({n}, 's{n % 4}')" for n in MANY[:3000])
        + ")",
        3,
    ),
    "nested rows": (f"SELECT {nested('(ROW({})).f1', 120, 'n')} FROM t ORDER BY n", 1),
    "deep record": (f"SELECT length(to_json({nested('ROW({})', 16, 'n')})::text) FROM t", 113),
    "subscripts": (f"SELECT {nested('(ARRAY[{}])[1]', 200, 'n')} FROM t ORDER BY n", 1),
    "operators": ("SELECT to_jsonb(n)" + " #> '{}'" * 900 + " = '1' FROM t ORDER BY n", True),
    "row BETWEEN": (
        f"SELECT {nested('(({}, n) BETWEEN (false, 0) AND (true, 9))', 60, 'true')} FROM t",
        True,
    ),
}


@pytest.mark.parametrize("name", LARGE)
def test_large_expression(filled, name):
    statement, expected = LARGE[name]
    assert filled.execute(statement).fetchone()[0] == expected


@pytest.mark.parametrize("template", ["ROW({})", "ARRAY[{}]", "({})[1]", "{}::int", "{} -> 1"])
def test_nesting_past_the_limit_is_refused(db, template):
    with fails_with("54001"):
        db.execute("SELECT " + nested(template, 3000, "1"))


@pytest.mark.parametrize(
    "condition",
    [
        "((ARRAY[t.n, 1])[t.n] IS NULL)",
        "((ARRAY[t.n])[:t.n] IS NULL)",
        "(t.n < ALL (ARRAY[t.n, 1]))",
        "(ARRAY[t.n::text] IS NULL)",
        "(concat(VARIADIC ARRAY[t.n]) IS NULL)",
        "((ROW(t.n, t.s)).f2 IS NULL)",
    ],
)
def test_explain_shows_expressions_as_sql(filled, condition):
    lines = filled.execute(f"EXPLAIN SELECT n FROM t WHERE {condition}").fetchall()
    assert any(condition in line for (line,) in lines), lines
