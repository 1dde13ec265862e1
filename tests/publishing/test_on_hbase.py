import pytest

import splicepy
from tests.support.wire import eventually


@pytest.mark.slow
def test_an_aggregate_is_refreshed_and_published_by_itself(hbase_url, postgres_url, oracle):
    with splicepy.connect(hbase_url, autocommit=True) as db:
        db.execute("CREATE TABLE sale (shop text, n int); INSERT INTO sale VALUES ('a', 1)")
        db.execute("CREATE CONTINUOUS AGGREGATE totals AS SELECT shop, sum(n) FROM sale GROUP BY 1")
        db.execute(f"PUBLISH totals AS onward TO '{postgres_url}' EVERY '1 second'")
        eventually(
            lambda: db.execute("SELECT lag FROM splicepy.publications").fetchone() != (None,)
        )
        db.execute("INSERT INTO sale VALUES ('a', 2), (NULL, 4)")
        expected = [("a", 3), (None, 4)]
        eventually(lambda: oracle.execute("TABLE totals ORDER BY 1").fetchall() == expected)
