"""A plan in fragments gives what it gives whole, wherever the fragments run and whatever fails."""

import os
import subprocess
import sys
from contextlib import closing

import pytest

import splicepy
from splicepy.executor import analyze
from splicepy.executor.fragments import sampling
from tests.support.fragment_queries import QUERIES, SCHEMA, answer, explained
from tests.support.fragments import use_inline_workers, use_regions
from tests.support.loader import Loader


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    directory = tmp_path_factory.mktemp("fragments")
    with closing(splicepy.connect(directory, autocommit=True)) as connection:
        connection.execute(SCHEMA)
        yield connection, directory


@pytest.fixture
def cut(whole, monkeypatch):
    use_regions(monkeypatch)
    with closing(splicepy.connect(whole[1], autocommit=True)) as connection:
        connection.execute("SET engine = row; SET fragment_cost = 0; SET broadcast_rows = 100")
        yield connection


def fail_every(period):
    def fault(number):
        if number % period == 0:
            raise ConnectionError

    return fault


@pytest.mark.parametrize("place", ["caller", "workers", "small pages", "failing", "failing late"])
@pytest.mark.parametrize("name", QUERIES)
def test_same_answer(name, place, whole, cut, monkeypatch):
    query, node = QUERIES[name]
    if place != "caller":
        period = {"failing": 3, "failing late": 25}.get(place, 10**9)
        use_inline_workers(monkeypatch, fail_every(period))
    if place in ("small pages", "failing"):
        cut.execute("SET work_mem = '128kB'")
    assert answer(cut, query) == answer(whole[0], query)
    plan = explained(cut, query)
    assert node in plan
    if place == "workers":
        assert "on inline" in plan and "in the caller" not in plan


def test_an_error_comes_only_if_its_row_is_reached(cut, monkeypatch):
    use_inline_workers(monkeypatch)
    query = "SELECT 1 / (id - 1500) FROM sale ORDER BY id"
    assert len(answer(cut, f"SELECT * FROM ({query}) s WHERE random() < 2 LIMIT 1499")) == 1499
    with pytest.raises(splicepy.DataError) as caught:
        answer(cut, query)
    assert caught.value.sqlstate == "22012"


@pytest.mark.parametrize(
    "condition",
    [
        "random() < id",
        "current_setting('timezone') <> note",
        "id > (SELECT 1 / count(*) FROM shop)",
    ],
)
def test_what_needs_the_session_stays_above_the_gather(condition, cut):
    plan = explained(cut, f"SELECT count(*) FROM sale WHERE ({condition}) IS NOT NULL")
    assert plan.index("Filter") < plan.index("Gather")


def test_settings_and_arguments_travel(cut, monkeypatch):
    tasks = use_inline_workers(monkeypatch)
    cut.execute("SET timezone = 'Asia/Tokyo'")
    query = "SELECT min(extract(hour FROM at)), bool_and(at < now()) FROM sale WHERE id + 0 = %s"
    assert cut.execute(query, [1]).fetchall() == [(10, True)]
    assert "scan_page" in tasks


def test_own_writes_are_read_in_the_caller(cut, monkeypatch):
    use_inline_workers(monkeypatch)
    cut.execute("BEGIN; DELETE FROM sale WHERE id = 7")
    assert answer(cut, "SELECT count(*) FROM sale") == [(2999,)]
    assert "on inline" not in explained(cut, "SELECT count(*) FROM sale")
    assert "on inline" in explained(cut, "SELECT count(*) FROM shop")


def test_an_unread_result_is_not_computed(cut, monkeypatch):
    tasks = use_inline_workers(monkeypatch)
    cut.execute("SET work_mem = '64kB'")
    cursor = cut.execute("SELECT *, repeat('x', id % 9) FROM sale")
    at_first = len(tasks)
    assert len(cursor.fetchall()) == 3000
    assert at_first < len(tasks) * 0.7


def test_a_join_that_multiplies_rows_is_streamed_by_the_caller(cut, monkeypatch):
    use_inline_workers(monkeypatch)
    cut.execute("SET work_mem = '64kB'")
    query = "SELECT repeat(name, 99) FROM sale LEFT JOIN shop ON shop.id <> shop_id"
    assert "in the caller" in explained(cut, query)


def test_an_embedded_plan_is_whole_by_default(whole):
    assert "Gather" not in explained(whole[0], "SELECT count(*) FROM sale")


def test_keys_go_to_the_same_partition_in_every_process():
    program = """
from decimal import Decimal
from splicepy.executor.fragments.stages import partition_of
from splicepy.values.nan import FLOAT_NAN
assert partition_of(Decimal("1.00"), 499) == partition_of(1, 499)
print([partition_of(key, 499) for key in ("a", b"b", None, FLOAT_NAN, (1, "c", (None,)))])
"""
    outputs = {
        subprocess.check_output(
            [sys.executable, "-c", program], env={**os.environ, "PYTHONHASHSEED": seed}
        )
        for seed in "12"
    }
    assert len(outputs) == 1


@pytest.mark.parametrize("period", [10**9, 2], ids=["sound", "failing"])
def test_workers_count_and_sample(period, cut, monkeypatch):
    tasks = use_inline_workers(monkeypatch, fail_every(period))
    monkeypatch.setattr(analyze, "_ROWS_BEFORE_WORKERS", 100)
    monkeypatch.setattr(sampling, "SAMPLE_ROWS", 0)
    monkeypatch.setattr(sampling, "_FEWEST_SAMPLED", 300)
    session = cut._session
    table = session.catalog().resolve(None, "sale", ("public",))
    view = session.host.manager.read_view(session.host.control)
    statistics = analyze.analyze_table(view, table, session.host)
    assert statistics.rows == 3000
    assert 1300 < statistics.columns[1].bounds[32] < 1700
    assert tasks == ["sample_page"] * 4


@pytest.mark.parametrize("period", [10**9, 3], ids=["sound", "failing"])
def test_workers_parse_an_import(period, tmp_path, monkeypatch):
    tasks = use_inline_workers(monkeypatch, fail_every(period))
    path = tmp_path / "numbers.csv"
    path.write_text("n\n" + "".join(f"{n}\n" for n in range(5000)))
    with closing(splicepy.connect(tmp_path / "database", autocommit=True)) as connection:
        loader = Loader(connection._session, tmp_path)
        assert loader.load_files(path, jobs=None, chunk_size=256) == 5000
        assert answer(connection, "SELECT n FROM t ORDER BY n") == [(n,) for n in range(5000)]
        path.write_text(path.read_text() + "x\n")
        with pytest.raises(splicepy.DataError, match="line 5002"):
            loader.load_files(path, jobs=None, chunk_size=256)
    assert len(tasks) > 32
