"""The cache's tiers, budgets, files and commands, seen through `splicepy.cache` and EXPLAIN."""

import shutil
import subprocess
import sys

import pytest

import splicepy
from tests.support.engines import by_columnar, by_rows, explained

TOTAL = "SELECT count(*), sum(amount), max(note) FROM sale"


def held(db, figure, column="amount"):
    query = f"SELECT {figure} FROM splicepy.cache WHERE column_name = %s"
    return (db.execute(query, [column]).fetchone() or [None])[0]


def in_all(db, figure):
    return db.execute(f"SELECT coalesce(sum({figure}), 0) FROM splicepy.cache").fetchone()[0]


def tier(db, query=TOTAL):
    (line,) = (line for line in explained(db, query) if line.startswith("Tier"))
    return line.removeprefix("Tier: ")


def refused(db, statement):
    with pytest.raises(splicepy.Error) as caught:
        db.execute(statement)
    return caught.value.sqlstate


@pytest.fixture
def directory(tmp_path):
    """A closed database whose table has been read."""
    with splicepy.connect(tmp_path / "closed", autocommit=True) as db:
        db.execute("""
            CREATE TABLE sale (id int PRIMARY KEY, amount numeric(10, 2), note text);
            INSERT INTO sale SELECT n, 1, 'a' FROM generate_series(1, 20000) n
        """)
        assert tier(db) == "store=20000"
        db.execute("DELETE FROM sale WHERE id = 5")
    return tmp_path / "closed"


def reopened(directory):
    with splicepy.connect(directory, autocommit=True) as db:
        first = tier(db)
        assert by_columnar(db, TOTAL) == by_rows(db, TOTAL)
        return first


def test_a_miss_fills_only_the_columns_that_were_read(sales):
    assert [tier(sales), tier(sales)] == ["store=20000", "memory=20000"]
    rows = sales.execute("SELECT column_name, rows, memory_hits, misses FROM splicepy.cache")
    assert rows.fetchall() == [(None, 20000, 0, 0), ("amount", 20000, 1, 1), ("note", 20000, 1, 1)]
    assert tier(sales, "SELECT sum(shop) FROM sale") == "store=20000"
    assert tier(sales, "SELECT sum(shop * amount) FROM sale") == "memory=20000"


def test_changes_are_patched_in_until_they_are_many(sales, eventually):
    tier(sales)
    sales.execute("UPDATE sale SET amount = 0 WHERE id <= 20; DELETE FROM sale WHERE id = 99")
    assert tier(sales) == "memory=20000, patched=21"
    sales.execute("UPDATE sale SET amount = 1 WHERE id <= 1500")
    assert tier(sales) == "memory=20000, patched=1500"
    eventually(lambda: held(sales, "rows", "note") == 19999)  # The last column to be copied.
    assert tier(sales) == "memory=19999"
    sales.execute("UPDATE sale SET amount = 2 WHERE id <= 10000")
    assert tier(sales) == "store=19999"


def test_repetitive_text_is_held_as_codes_in_both_tiers(sales):
    sales.execute("UPDATE sale SET note = CASE WHEN shop > 0 THEN repeat(shop::text, 40) END")
    sales.execute("CACHE TABLE sale")
    assert held(sales, "memory_bytes", "note") < 5 * 20000
    sales.execute("UPDATE sale SET note = nullif(id % 3, 0) WHERE id % 1000 < 5")
    for _ in ("memory", "disk"):
        for query in (
            "SELECT note, count(*) FROM sale WHERE id > 4321 GROUP BY 1 ORDER BY 1",
            "SELECT count(*) FROM sale WHERE note IS NULL OR note LIKE '2%'",
            "SELECT note FROM sale WHERE id BETWEEN 999 AND 3100",
        ):
            assert by_columnar(sales, query) == by_rows(sales, query)
        sales.execute("SET cache_memory = '100kB'")


def test_numerics_of_128_bits_come_back_from_disk(db):
    db.execute("""
        CREATE TABLE t (free numeric, wide numeric(38, 2)); SET cache_memory = 0;
        INSERT INTO t VALUES (-1.50, -1e35), (1 / 3.0, 0.01), (NULL, NULL)
    """)
    db.execute("SET engine = columnar; CACHE TABLE t")
    assert tier(db, "TABLE t") == "disk=3"
    assert repr(by_columnar(db, "TABLE t")) == repr(by_rows(db, "TABLE t"))


def test_a_key_range_reads_only_its_segments(sales, small_segments):
    sales.execute("SET engine = columnar; CACHE TABLE sale")
    query = "SELECT count(*) FROM sale WHERE id BETWEEN 1000 AND 1099"
    assert tier(sales, query) == "memory=160" and sales.execute(query).fetchall() == [(100,)]


def test_the_disk_tier_survives_a_restart_with_its_changes(directory):
    assert reopened(directory) == "disk=20000, patched=1"


def test_commits_made_while_the_cache_was_not_loaded_are_patched_in(directory):
    with splicepy.connect(directory) as db:
        db.execute("UPDATE sale SET amount = 9 WHERE id = 7")
    assert reopened(directory) == "disk=20000, patched=2"


def test_copies_are_dropped_once_the_log_behind_them_is_gone(directory):
    with splicepy.connect(directory, autocommit=True) as db:
        for statement in ("DELETE FROM sale WHERE id = 7", "SET version_retention = 0", "VACUUM"):
            db.execute(statement)
    assert reopened(directory) == "store=19998"


def test_copies_of_another_history_are_not_believed(directory, tmp_path):
    twin = shutil.copytree(directory, tmp_path / "twin")
    for place, amount in ((directory, 5), (twin, 6)):
        with splicepy.connect(place, autocommit=True) as db:
            db.execute("UPDATE sale SET amount = %s WHERE id = 1", [amount])
            db.execute("CACHE TABLE sale")
    shutil.rmtree(directory / "cache")
    shutil.copytree(twin / "cache", directory / "cache")
    assert reopened(directory) == "store=19999"


def flip_a_byte(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)


@pytest.mark.parametrize("pattern", ["*.parquet", "manifest*"])
@pytest.mark.parametrize(
    "damage", [flip_a_byte, lambda path: path.unlink(), lambda path: path.write_bytes(b"")]
)
def test_a_missing_or_damaged_file_is_a_miss(directory, pattern, damage):
    paths = list((directory / "cache").rglob(pattern))
    assert paths
    for path in paths:
        damage(path)
    assert [reopened(directory), reopened(directory)] == ["store=19999", "disk=19999"]


def test_a_cache_directory_that_cannot_be_used_costs_only_the_disk_tier(directory):
    shutil.rmtree(directory / "cache")
    (directory / "cache").write_text("in the way")
    with splicepy.connect(directory, autocommit=True) as db:
        assert [tier(db), tier(db)] == ["store=19999", "memory=19999"]


def test_a_second_process_has_a_cache_of_its_own(directory):
    program = f"""if True:
        import splicepy
        db = splicepy.connect({str(directory)!r}, autocommit=True)
        db.execute("SET engine = columnar; DELETE FROM sale WHERE id = 1")
        print(db.execute("SELECT count(*) FROM sale").fetchone()[0])
    """
    with splicepy.connect(directory, autocommit=True) as db:
        tier(db)
        done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
        assert (done.stdout, done.stderr) == ("19998\n", "")
        assert tier(db) == "memory=20000, patched=2"
    assert sorted(path.name for path in (directory / "cache").iterdir()) == ["0", "1"]


def test_the_least_recently_used_is_demoted_first(sales):
    sales.execute("SET engine = columnar; SET cache_memory = '450kB'; CACHE TABLE sale (id, shop)")
    for column in ("id", "amount"):
        sales.execute(f"SELECT sum({column}) FROM sale")
    assert held(sales, "memory_bytes", "id") > 0 and held(sales, "memory_bytes") > 0
    sales.execute(
        "SET cache_memory = '300kB'; SELECT sum(id) FROM sale; SET cache_memory = '100kB'"
    )
    assert [held(sales, "memory_bytes > 0", name) for name in ("id", "amount")] == [True, False]
    assert held(sales, "demotions") == 1
    assert tier(sales, "SELECT sum(amount) FROM sale") == "disk=20000"


@pytest.mark.parametrize(("memory", "disk"), [(0, 0), (0, 200), (200, 0), (100, 100)])
def test_data_larger_than_the_budgets_stays_within_them(sales, monkeypatch, memory, disk):
    monkeypatch.setattr("splicepy.cache.segments.SEGMENT_ROWS", 600)
    sales.execute(f"SET cache_memory = {memory}; SET cache_disk = {disk}")
    for _ in range(2):
        assert by_columnar(sales, TOTAL) == by_rows(sales, TOTAL)
        assert in_all(sales, "memory_bytes") <= memory * 1024
        assert in_all(sales, "disk_bytes") <= disk * 1024
    # A scan does not push out its own start.
    assert (in_all(sales, "memory_hits + disk_hits") > 0) == (memory + disk > 0)


def test_copies_expire_unless_they_are_kept(sales, eventually):
    sales.execute("CREATE TABLE other AS SELECT 1 AS n")
    sales.execute("CACHE TABLE other")
    tier(sales)
    sales.execute("SET cache_ttl = '200ms'")
    eventually(lambda: held(sales, "rows") == 0)
    assert [held(sales, "evictions"), held(sales, "rows", "n"), held(sales, "kept", "n")] == [
        1,
        1,
        True,
    ]


def test_cache_table_fills_both_tiers_and_uncache_empties_them(sales, tmp_path):
    assert sales.execute("CACHE TABLE sale (amount, note)").statusmessage == "CACHE TABLE"
    assert held(sales, "memory_bytes > 0 AND disk_bytes > 0") and held(sales, "1", "shop") is None
    assert tier(sales) == "memory=20000"
    sales.execute("UNCACHE TABLE sale")
    assert in_all(sales, "1") == 0 and not list(tmp_path.rglob("*.parquet"))


def test_a_dropped_tables_files_go(sales, tmp_path, eventually):
    sales.execute("CACHE TABLE sale")
    sales.execute("DROP TABLE sale")
    eventually(lambda: not list(tmp_path.rglob("*.parquet")))


def test_limits_belong_to_the_database_and_last(directory):
    with splicepy.connect(directory, autocommit=True) as db:
        db.execute("SET cache_memory = '3GB'; SET cache_ttl = '2h'; RESET cache_ttl")
    with splicepy.connect(directory, autocommit=True) as db:
        shown = [db.execute(f"SHOW cache_{n}").fetchone()[0] for n in ("memory", "disk", "ttl")]
        assert shown == ["3GB", "16GB", "1d"]
        assert refused(db, "SET cache_disk = 'plenty'") == "22023"


def test_bad_commands_and_other_roles_are_refused(sales):
    sales.execute("CREATE VIEW v AS SELECT 1; CREATE ROLE clerk; GRANT SELECT ON sale TO clerk")
    mistakes = ["CACHE TABLE nothing", "CACHE TABLE v", "CACHE TABLE sale (nothing)", "CACHE sale"]
    assert [refused(sales, each) for each in mistakes] == ["42P01", "42809", "42703", "42601"]
    sales.execute("SET ROLE clerk")
    guarded = [
        "CACHE TABLE sale",
        "UNCACHE TABLE sale",
        "SET cache_disk = 0",
        "TABLE splicepy.cache",
    ]
    assert [refused(sales, each) for each in guarded] == ["42501"] * 4
    assert tier(sales) == "store=20000"


def test_upkeep_goes_on_after_any_failure(sales, monkeypatch, eventually):
    def fail_once(array):
        monkeypatch.undo()
        raise OSError("Too many open files")

    monkeypatch.setattr("splicepy.cache.tiers.encode", fail_once)
    tier(sales)
    eventually(lambda: held(sales, "disk_bytes"))
