"""PostgreSQL 15 is the oracle for these only when it cannot see into the subquery."""

import pytest

KEYS = """
    WITH keys AS {} (SELECT 'a' AS name, n FROM generate_series(1, 5) n WHERE n = 3)
    {}
"""


@pytest.mark.parametrize(
    "query",
    [
        "SELECT name, n FROM keys GROUP BY ROLLUP (name, n) ORDER BY n NULLS FIRST, name",
        "SELECT name, n, rank() OVER (ORDER BY n NULLS FIRST, min(name) DESC) FROM keys"
        " GROUP BY ROLLUP (name, n) ORDER BY 3, 1",
    ],
)
def test_a_key_that_where_holds_constant_still_sorts(db, oracle, query):
    expected = oracle.execute(KEYS.format("MATERIALIZED", query)).fetchall()
    assert [row[1] for row in expected] == [None, None, 3]
    assert db.execute(KEYS.format("NOT MATERIALIZED", query)).fetchall() == expected
