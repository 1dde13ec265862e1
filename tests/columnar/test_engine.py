"""Which engine is chosen, what DuckDB is shown, and how its work ends."""

import os
import signal
import subprocess
import sys
import threading
from contextlib import contextmanager
from unittest import mock

import pytest

import splicepy
from splicepy import extras
from splicepy.executor.columnar.engine import Engine, EngineFailure
from splicepy.txn import Control
from tests.support import fragments
from tests.support.engines import by_columnar, by_rows, explained, is_all_columnar, watch_engine

ENDLESS = "SELECT count(*) FROM sale a, sale b, sale c WHERE a.shop + b.shop < c.shop"
SHAPES = [
    "SELECT shop, count(*), sum(amount), min(note) FROM sale GROUP BY shop ORDER BY shop",
    "SELECT count(DISTINCT amount), sum(id) FILTER (WHERE shop = 1) FROM sale",
    "SELECT id, amount FROM sale ORDER BY amount DESC, id LIMIT 3 OFFSET 2",
    "SELECT a.shop, sum(b.amount) FROM sale a JOIN sale b ON a.id = b.id + 1 GROUP BY 1 ORDER BY 1",
    "SELECT count(b.id) FROM sale a LEFT JOIN sale b ON a.id = b.shop WHERE a.amount < 1",
    "SELECT count(*) FROM sale a"
    " WHERE amount < 1 AND EXISTS (SELECT FROM sale b WHERE b.shop = a.id)",
    "SELECT count(*) FROM sale a WHERE amount < 1"
    " AND NOT EXISTS (SELECT FROM sale b WHERE b.shop = a.id AND b.id > a.shop)",
    "SELECT count(*) FROM sale WHERE id NOT IN (SELECT shop FROM sale)",
    "SELECT count(*) FROM sale a"
    " WHERE amount < 1 AND 1 < (SELECT count(*) FROM sale b WHERE b.shop = a.id)",
    "SELECT count(*) FROM sale WHERE amount > (SELECT max(amount) - 1 FROM sale)",
    "WITH w AS (SELECT shop, sum(amount) s FROM sale GROUP BY 1)"
    " SELECT shop FROM w WHERE s = (SELECT max(s) FROM w)",
    "SELECT shop, count(*), sum(amount) FROM sale GROUP BY ROLLUP (shop) ORDER BY 1",
    "SELECT count(*) FROM sale a JOIN sale b ON a.amount = b.amount"
    " WHERE a.shop = 1 AND b.note < '5' OR a.shop = 2 AND b.note > 'a'",
    "SELECT sum(100 / shop) FILTER (WHERE shop > 0) FROM sale",
    "SELECT id FROM (SELECT id FROM sale ORDER BY note LIMIT 500) t"
    " WHERE id IN (SELECT id * 2 FROM sale) LIMIT 3",
    "SELECT shop FROM sale INTERSECT SELECT id FROM sale ORDER BY 1",
    "SELECT max(r), max(s) FROM (SELECT rank() OVER w r, sum(amount) OVER w s FROM sale"
    " WINDOW w AS (PARTITION BY shop ORDER BY id)) t",
    "SELECT sum(amount * amount * amount * amount * amount) FROM sale",  # Beyond 64 bits.
]


def test_reports_go_to_the_columnar_engine_with_no_hint(sales):
    for query in SHAPES:
        assert is_all_columnar(sales, query), query
        assert repr(by_columnar(sales, query)) == repr(by_rows(sales, query)), query


@pytest.mark.parametrize("failing", [(), range(2, 1000, 3)], ids=["sound", "failing"])
def test_workers_give_the_same_answers_page_by_page(sales, monkeypatch, failing):
    def fault(number):
        if number in failing:
            raise OSError

    expected = [repr(by_rows(sales, query)) for query in SHAPES]
    monkeypatch.setattr("splicepy.cache.segments.SEGMENT_ROWS", 2000)
    fragments.use_regions(monkeypatch, 3)
    tasks = fragments.use_inline_workers(monkeypatch, fault)
    sales.execute("SET work_mem = '256kB'")
    assert [repr(by_columnar(sales, query)) for query in SHAPES] == expected
    assert by_columnar(sales, "SELECT count(*) FROM sale WHERE id > 5 AND id < 3") == [(0,)]
    assert tasks.count("run_fragment") > 3 * len(SHAPES)


@pytest.mark.parametrize(
    "query",
    [
        "SELECT * FROM sale WHERE id = 5",
        "SELECT sum(amount) FROM sale WHERE id < 100",
        "SELECT * FROM sale",
        "SELECT * FROM sale WHERE shop = 1 LIMIT 5",
        "SELECT * FROM sale ORDER BY id DESC LIMIT 5",
        "SELECT max(id) FROM sale",
        "UPDATE sale SET amount = 0 WHERE note LIKE 'aa%'",
    ],
)
def test_short_streaming_and_writing_statements_stay_in_the_row_engine(sales, query):
    assert not any("Columnar" in line for line in explained(sales, query, "COSTS off"))


def test_the_row_engine_does_the_rest_above_the_largest_part(sales):
    query = """SELECT string_agg(a.note, '' ORDER BY a.id)
        FROM sale a JOIN sale b ON a.amount = b.amount WHERE b.shop = 1 AND b.note ~ '^aa'"""
    titles = [line.removeprefix("->  ") for line in explained(sales, query, "COSTS off")]
    assert titles[:6] == [
        "Aggregate",
        "Filter",
        "Cond: (b.note ~ '^aa')",
        "Columnar",
        "Engine: columnar",
        "Hash Join",
    ]
    assert by_columnar(sales, query) == by_rows(sales, query)


def test_sorted_branches_of_a_union_stay_sorted(sales):
    query = """(SELECT shop, count(*) FROM sale GROUP BY 1 ORDER BY 1 DESC)
        UNION ALL SELECT NULL, count(*) FROM sale"""
    assert [row[0] for row in by_columnar(sales, query)] == [6, 5, 4, 3, 2, 1, 0, None]


def test_a_grouping_set_of_no_rows_has_its_total(sales):
    query = "SELECT shop, count(*) FROM sale WHERE note = '' GROUP BY ROLLUP (shop)"
    assert is_all_columnar(sales, query) and sales.execute(query).fetchall() == [(None, 0)]


def test_a_key_that_duckdb_lacks_is_computed_once_for_each_group_of_its_columns(sales):
    query = """SELECT to_char(shop / 2, '09'), id % 2, count(*), sum(id), avg(amount), max(note)
        FROM sale GROUP BY 1, 2 ORDER BY 1, 2"""
    assert "->  Columnar (actual rows=14 loops=1)" in explained(sales, query)
    assert repr(by_columnar(sales, query)) == repr(by_rows(sales, query))


@pytest.mark.parametrize(
    ("query", "absent"),
    [
        ("sale a JOIN sale b ON b.id BETWEEN a.id AND a.id + 2", "Nested Loop"),
        (
            "sale a WHERE EXISTS (SELECT FROM sale b WHERE b.id BETWEEN a.id + 1 AND a.id + 2)",
            "Nested Loop",
        ),
        (
            "sale a WHERE amount < 9"
            " AND EXISTS (SELECT FROM sale b WHERE b.shop = a.shop AND b.id <> a.id)",
            "Right",
        ),
    ],
)
def test_no_plan_tries_pairs_that_the_row_engine_would_not(sales, query, absent):
    assert absent not in "".join(explained(sales, f"SELECT count(*) FROM {query}", "COSTS off"))


def test_a_costly_subquery_that_no_row_reaches_is_not_run(sales):
    query = f"SELECT max(CASE WHEN shop > 9 THEN ({ENDLESS}) END) FROM sale"
    assert sales.execute(query).fetchall() == [(None,)]


@pytest.mark.parametrize("is_daemon", [False, True])
def test_a_thread_may_outlive_the_main_one(tmp_path, is_daemon):
    program = f"""if True:
        import splicepy, threading, time
        db = splicepy.connect({str(tmp_path)!r}, autocommit=True)
        db.execute("CREATE TABLE sale AS SELECT n AS shop FROM generate_series(1, 20000) n")
        db.execute("SET engine = columnar; SELECT count(*) FROM sale")
        def report():
            time.sleep(0.5 * (not {is_daemon}))
            print(db.execute({ENDLESS if is_daemon else "SELECT count(*) FROM sale"!r}).fetchall())
        threading.Thread(target=report, daemon={is_daemon}).start()
        time.sleep(0.2)
    """
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, timeout=100)
    assert (done.returncode, done.stdout) == (0, b"" if is_daemon else b"[(20000,)]\n")


def test_a_cold_cache_is_filled_in_the_background_while_an_index_answers(sales, eventually):
    sales.execute("CREATE INDEX ON sale (amount); SET columnar_cost = 1000")
    query = "SELECT sum(shop) FROM sale WHERE amount < 20"
    first = explained(sales, query)
    assert "Engine: row (the cache is cold)" in first and "Index Scan" in "".join(first)
    eventually(lambda: "Tier: memory=20000" in explained(sales, query))


@pytest.mark.parametrize(
    ("value", "outcome"),
    [
        ("sum(1 / shop)", "22012"),
        ("count(*) FILTER (WHERE id + 2147470000 > 5)", "22003"),
        ("max(id * 1e308::float8)", "22003"),
        ("max(amount::numeric(3, 1))", "22003"),
        ("count(*) FILTER (WHERE shop <> 0 AND 6 / shop = 1)", (8571,)),
        ("max(CASE WHEN id < 0 THEN (SELECT id FROM sale) ELSE 1 END)", (1,)),
    ],
)
def test_errors_are_the_row_engines(sales, value, outcome):
    sales.execute("SET engine = columnar")
    try:
        assert sales.execute(f"SELECT {value} FROM sale").fetchone() == outcome
    except splicepy.Error as error:
        assert error.sqlstate == outcome


def test_a_value_that_no_array_holds_sends_the_query_back_until_it_is_gone(sales):
    sales.execute("CACHE TABLE sale; INSERT INTO sale VALUES (0, 0, 'NaN')")
    query = "SELECT max(amount)::text FROM sale"
    for _ in ("in the patch", "in the copy"):
        assert 'Engine: row (column "amount" has a value that it cannot hold)' in explained(
            sales, query
        )
        assert sales.execute(query).fetchall() == [("NaN",)]
        sales.execute("CACHE TABLE sale")
    sales.execute("DELETE FROM sale WHERE id = 0")
    assert by_columnar(sales, query) == [("200.00",)]


def test_one_plan_serves_parameters_of_any_scale(sales):
    for factor in ("2", "0.5", "0.125", "1e-30"):
        query, given = (
            "SELECT sum(amount * %s::numeric) FROM sale WHERE note LIKE %s",
            [factor, "a%"],
        )
        assert repr(by_columnar(sales, query, given)) == repr(by_rows(sales, query, given))


def test_duckdb_sees_no_name_or_text_of_the_users(db, monkeypatch):
    seen, run = [], Engine.run
    monkeypatch.setattr(Engine, "run", lambda self, sql, *a: seen.append(sql) or run(self, sql, *a))
    text = "secret'); COPY x TO 'y' --\\"
    db.execute('CREATE TABLE "secret t" ("secret"" c" text)')
    db.execute('INSERT INTO "secret t" VALUES (%s)', [text])
    query = """SELECT "secret"" c" || 'secret' AS secret FROM "secret t" WHERE "secret"" c" = %s"""
    assert by_columnar(db, query, [text]) == [(text + "secret",)]
    assert seen and "secret" not in "".join(seen)


def test_duckdb_can_reach_no_file(tmp_path):
    (tmp_path / "data.csv").write_text("1\n")
    engine = Engine(tmp_path)
    query = f"SELECT * FROM read_csv('{tmp_path}/data.csv')"
    with pytest.raises(EngineFailure, match="disabled"):
        engine.run(query, {}, Control(0), 0, list)
    engine.close()


def test_a_query_larger_than_work_mem_spills(sales, tmp_path):
    sales.execute("SET work_mem = '64kB'")
    query = """SELECT count(*) FROM (SELECT DISTINCT a.note || b.note FROM sale a, sale b
        WHERE b.id <= 60) pairs"""
    assert by_columnar(sales, query) == [(1_200_000,)]
    query = "SELECT id, note FROM sale ORDER BY note"
    assert by_columnar(sales, query) == by_rows(sales, query)


@contextmanager
def once_duckdb_runs(action):
    timer, run = threading.Timer(0.2, action), Engine.run
    with mock.patch.object(Engine, "run", lambda *given: timer.start() or run(*given)):
        yield
    timer.join()


@pytest.mark.parametrize("way", ["timeout", "thread", "handler"])
def test_a_running_query_can_be_stopped(sales, way):
    previous = signal.signal(signal.SIGUSR1, lambda *_: sales.cancel())
    stop = {"thread": sales.cancel, "handler": lambda: os.kill(os.getpid(), signal.SIGUSR1)}
    sales.execute(f"CACHE TABLE sale; SET statement_timeout = {2000 if way == 'timeout' else 0}")
    with (
        once_duckdb_runs(stop.get(way, int)),
        watch_engine() as outcomes,
        pytest.raises(splicepy.Error) as caught,
    ):
        sales.execute(ENDLESS)
    signal.signal(signal.SIGUSR1, previous)
    assert caught.value.sqlstate == "57014" and "canceling" in outcomes[0]
    sales.execute("RESET statement_timeout")
    assert by_columnar(sales, "SELECT count(*) FROM sale") == [(20000,)]


def test_a_keyboard_interrupt_stays_one(sales):
    previous = signal.signal(signal.SIGUSR1, signal.default_int_handler)
    interrupting = once_duckdb_runs(lambda: os.kill(os.getpid(), signal.SIGUSR1))
    with interrupting, pytest.raises(KeyboardInterrupt):
        sales.execute(ENDLESS)
    signal.signal(signal.SIGUSR1, previous)
    assert by_columnar(sales, "SELECT count(*) FROM sale") == [(20000,)]


def test_without_the_extra_the_row_engine_does_it_all(sales, monkeypatch):
    monkeypatch.setitem(extras._MODULES, "columnar", ("no_such_module",))
    monkeypatch.setattr(extras, "has_extra", extras.has_extra.__wrapped__)
    monkeypatch.setattr("splicepy.session.operators.has_extra", extras.has_extra)
    assert not is_all_columnar(sales, SHAPES[0])
    asking = [
        lambda: sales.execute("SET engine = columnar"),
        lambda: sales.execute("CACHE TABLE sale"),
    ]
    for ask in (*asking, sales.execute("SELECT 1").fetch_arrow):
        with pytest.raises(splicepy.NotSupportedError, match='"columnar" extra'):
            ask()
