"""Odd definitions, failures that must stay where they are, and races."""

from concurrent.futures import ThreadPoolExecutor, wait

import pytest

import splicepy
from splicepy.session import aggregating, background
from splicepy.session.upkeep import check
from tests.aggregates.test_statements import TOTALS, rows, source_of, wait_until
from tests.support.errors import fails_with

SALES = "CREATE TABLE sale (shop text, n int); INSERT INTO sale VALUES ('a', 1), ('b', 2)"


@pytest.fixture
def sales(db, monkeypatch):
    monkeypatch.setattr(background, "TICK_SECONDS", 0.02)
    db.execute(SALES)
    return db


@pytest.mark.parametrize(("keys", "more"), [("a, b", []), ("ROLLUP ((a, b))", [(None, None, 3)])])
def test_two_keys_that_are_one_column(no_background, sales, keys, more):
    sales.execute(
        "CREATE CONTINUOUS AGGREGATE twice AS SELECT a, b, count(*)"
        f" FROM (SELECT n AS a, n AS b FROM sale) s GROUP BY {keys};"
    )
    sales.execute("INSERT INTO sale VALUES ('c', 2)")
    assert rows(sales, "TABLE twice ORDER BY a") == [(1, 1, 1), (2, 2, 2), *more]
    assert source_of(sales, "TABLE twice") == "twice, changed rows=1"


def test_no_failure_of_an_aggregate_fails_a_query_on_the_table(no_background, sales):
    sales.execute(
        "CREATE CONTINUOUS AGGREGATE parts AS SELECT n, count(*),"
        " max(date_part(nullif(nullif(shop, 'a'), 'b'), interval '1 day')) FROM sale GROUP BY 1"
    )
    unreached = "CASE WHEN n = 9 THEN current_setting('no_such') = '' END"
    assert rows(sales, f"SELECT count(*) FROM sale WHERE n = 1 OR {unreached}") == [(1,)]
    sales.execute("INSERT INTO sale VALUES ('timezone', 1)")
    assert rows(sales, "SELECT count(*) FROM sale") == [(3,)]


def test_a_broken_definition_spares_the_other_aggregates(sales):
    sales.execute(
        "CREATE VIEW sold AS TABLE sale;"
        "CREATE CONTINUOUS AGGREGATE broken AS SELECT shop, sum(n) FROM sold GROUP BY 1;"
        f"CREATE OR REPLACE VIEW sold AS SELECT shop, 1 / 0 AS n FROM sale; {TOTALS} WITH NO DATA"
    )
    assert rows(sales, "SELECT shop FROM broken ORDER BY 1") == [("a",), ("b",)]
    wait_until(lambda: source_of(sales, "SELECT sum(n) FROM sale") == "totals, changed rows=0")
    assert rows(sales, "SELECT error FROM splicepy.aggregates") == [("division by zero",), (None,)]


def test_a_function_of_the_groups_that_returns_rows_is_refused(sales):
    with fails_with("0A000") as caught:
        sales.execute(
            "CREATE CONTINUOUS AGGREGATE refused AS SELECT generate_series(1, count(*)) FROM sale"
        )
    assert "set-returning" in caught.value.message


def test_drop_ends_a_long_refresh(sales):
    sales.execute(
        "CREATE CONTINUOUS AGGREGATE endless AS SELECT count(*) FROM sale,"
        " generate_series(1, 99999) a, generate_series(1, 99999) b WHERE a + b > n WITH NO DATA"
    )
    wait_until(lambda: rows(sales, "TABLE splicepy.locks"))
    sales.execute("SET lock_timeout = '5s'; DROP CONTINUOUS AGGREGATE endless")
    sales.execute(f"{TOTALS} WITH NO DATA")
    wait_until(lambda: source_of(sales, "TABLE totals"))


def test_a_refresh_that_a_drop_overtakes_stores_nothing(
    no_background, sales, tmp_path, monkeypatch
):
    def overtaken(*arguments, refresh=aggregating.refresh):
        with splicepy.connect(tmp_path / "db", autocommit=True) as other:
            other.execute("SET lock_timeout = '5s'; DROP CONTINUOUS AGGREGATE totals")
            other.execute("SET version_retention = 0")
            other.execute("VACUUM")
        refresh(*arguments)

    sales.execute(f"{TOTALS} WITH NO DATA; SET write_buffer = '1kB'")
    sales.execute("INSERT INTO sale SELECT n, n FROM generate_series(1, 200) n")
    monkeypatch.setattr(aggregating, "refresh", overtaken)
    sales.execute("REFRESH CONTINUOUS AGGREGATE totals")
    assert check(tmp_path / "db").faults == []


def test_the_log_is_let_go_though_the_database_closed_on_the_drop(tmp_path):
    followers = "TABLE splicepy.log_followers"
    with splicepy.connect(tmp_path / "db", autocommit=True) as db:
        db.execute(f"{SALES}; {TOTALS}")
        wait_until(lambda: rows(db, followers))
        db.execute("DROP CONTINUOUS AGGREGATE totals")
    with splicepy.connect(tmp_path / "db") as db:
        assert rows(db, followers) == []


def test_a_statement_that_starts_over_reads_the_newer_groups(no_background, sales, tmp_path):
    sales.execute(TOTALS)
    waiting = "SELECT FROM splicepy.transactions WHERE waiting_for IS NOT NULL"
    update = "UPDATE sale SET n = (SELECT sum(n) FROM totals) WHERE shop = 'a' RETURNING n"
    with ThreadPoolExecutor() as pool, splicepy.connect(tmp_path / "db") as other:
        other.execute("UPDATE sale SET n = n * 10")
        updated = pool.submit(rows, sales, update)
        wait_until(lambda: rows(other, waiting))
        other.commit()
        assert updated.result() == [(30,)]


@pytest.mark.parametrize("mode", ["optimistic", "fail"])
def test_refreshes_take_turns_in_any_conflict_mode(
    no_background, sales, tmp_path, monkeypatch, mode
):
    statement, second = "REFRESH CONTINUOUS AGGREGATE totals", []

    def joined(*arguments, refresh=aggregating.refresh):
        if not second:
            second.append(pool.submit(other.execute, statement))
            wait(second, 0.2)
        refresh(*arguments)

    sales.execute(f"{TOTALS} WITH NO DATA; SET conflict_mode = {mode}")
    monkeypatch.setattr(aggregating, "refresh", joined)
    with ThreadPoolExecutor() as pool, splicepy.connect(tmp_path / "db", autocommit=True) as other:
        other.execute(f"SET conflict_mode = {mode}")
        sales.execute(statement)
        second[0].result()


def test_the_background_goes_on_after_any_failure(sales, monkeypatch):
    def fail_once(name):
        monkeypatch.setattr(background, "import_module", real)
        raise OSError("Too many open files")

    real = background.import_module
    monkeypatch.setattr(background, "import_module", fail_once)
    sales.execute(f"{TOTALS} WITH NO DATA")
    wait_until(lambda: source_of(sales, "TABLE totals"))
