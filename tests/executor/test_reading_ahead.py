"""Joins that batch their lookups, as they do when the store is in another process."""

from contextlib import closing

import pytest

import splicepy
from splicepy.txn.embedded import EmbeddedManager
from splicepy.txn.oracle import Oracle

SETUP = """
    CREATE TABLE item (id int PRIMARY KEY, code int UNIQUE, price int);
    CREATE TABLE line (id int PRIMARY KEY, item bigint);
    INSERT INTO item SELECT n, -n, n % 7 FROM generate_series(1, 400) n;
    INSERT INTO line SELECT n, nullif(n * 37 % 500, 37) FROM generate_series(1, 3000) n
"""
OWN_WRITES = "DELETE FROM item WHERE id = 74; UPDATE item SET price = 99 WHERE id = 111"
LOOKUPS_ONLY = "SET enable_hashjoin = off; SET enable_mergejoin = off; SET engine = row"
LINES = "SELECT l.id FROM line l"


@pytest.fixture
def shop(monkeypatch, oracle):
    monkeypatch.setattr(EmbeddedManager, "is_local", False)
    with closing(splicepy.connect(":memory:")) as ours:
        for side in (ours, oracle):
            side.execute(SETUP)
            side.commit()
            side.execute(OWN_WRITES)
        ours.execute(LOOKUPS_ONLY)
        yield ours


@pytest.mark.parametrize(
    "query",
    [
        "SELECT l.id, price FROM line l LEFT JOIN item i ON i.id = l.item::int",
        "SELECT l.id, price FROM line l LEFT JOIN item i ON i.id = l.id AND price > 3",
        f"{LINES} WHERE EXISTS (SELECT FROM item i WHERE i.id = l.id % 450)",
        f"{LINES} WHERE NOT EXISTS (SELECT FROM item i WHERE i.code = -l.id)",
        """SELECT l.id, b.price FROM line l LEFT JOIN item a ON a.id = l.id
            LEFT JOIN item b ON b.id = a.price""",
    ],
)
def test_lookups_go_in_batches(shop, oracle, monkeypatch, query):
    single, get = [], Oracle.get
    monkeypatch.setattr(Oracle, "get", lambda *given: single.append(given) or get(*given))
    assert "Lookup" in str(shop.execute(f"EXPLAIN {query}").fetchall())
    assert sorted(shop.execute(query)) == sorted(oracle.execute(query))
    assert len(single) < 100


def test_a_row_that_fails_counts_only_once_the_join_reaches_it(shop):
    query = """SELECT l.id, price FROM line l LEFT JOIN item i ON i.id = 12 / (4 - l.id)
        ORDER BY l.id LIMIT %s"""
    assert shop.execute(query, [3]).fetchall() == [(1, 4), (2, 6), (3, 5)]
    with pytest.raises(splicepy.DataError, match="division by zero"):
        shop.execute(query, [4]).fetchall()
