"""What is restored equals what the source held, at any time that the backups cover."""

import gc
import random
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest

import splicepy
from splicepy.maintenance.backup import back_up
from splicepy.storage.rocks import RocksStore
from splicepy.txn import Control
from splicepy.txn.embedded import EmbeddedManager
from tests.support.backups import checked_contents, contents, files, manager_of, moment
from tests.support.errors import fails_with
from tests.support.transactions import commit_rows

SEED = 2
STATEMENTS = [
    (3, "CREATE TABLE {t} (id serial PRIMARY KEY, n int, s text)"),
    (2, "CREATE TABLE {t} (id serial, n int, s text)"),
    (8, "INSERT INTO {t} (n, s) SELECT g, md5((g + {n})::text) FROM generate_series(1, {n}) g"),
    (3, "UPDATE {t} SET n = n + 1, s = upper(s) WHERE id % 7 = {n} % 7"),
    (1, "UPDATE {t} SET id = -id WHERE id % 5 = 0"),
    (3, "DELETE FROM {t} WHERE id % 3 = {n} % 3"),
    (2, "CREATE INDEX ON {t} (lower(s)) INCLUDE (n) WHERE n > 5"),
    (1, "CREATE UNIQUE INDEX CONCURRENTLY ON {t} (id, n)"),
    (1, "ALTER TABLE {t} ADD c{n} numeric DEFAULT 1.50"),
    (1, "ALTER TABLE {t} ADD r{n} serial"),
    (1, "ALTER TABLE {t} ADD PRIMARY KEY (id)"),
    (1, "CREATE VIEW v{n} AS SELECT count(*) FROM {t}"),
    (1, "ALTER TABLE {t} ALTER n TYPE bigint USING n + 1"),
    (1, "CREATE MATERIALIZED VIEW m{n} AS SELECT max(id) FROM {t}"),
    (1, "CREATE TYPE e{n} AS ENUM ('x'); ALTER TABLE {t} ADD e{n} e{n} DEFAULT 'x'"),
    (1, "CREATE FUNCTION f(int) RETURNS int IMMUTABLE RETURN -$1; CREATE INDEX ON {t} (f(id))"),
    (1, "TRUNCATE {t} RESTART IDENTITY"),
    (1, "DROP TABLE {t} CASCADE"),
    (1, "BEGIN; DELETE FROM {t}; ROLLBACK"),
    (1, "BEGIN; UPDATE {t} SET n = 0; SAVEPOINT s; DELETE FROM {t}; ROLLBACK TO s; COMMIT"),
    (1, "BEGIN; CREATE TABLE brief AS SELECT * FROM {t}; DROP TABLE brief; COMMIT"),
]


def do_something(db, chance):
    weights, texts = zip(*STATEMENTS, strict=True)
    while True:
        db.execute(f"SET write_buffer = '{chance.choice(['64kB', '64MB'])}'")
        text = chance.choices(texts, weights)[0]
        try:
            db.execute(text.format(t=chance.choice("abc"), n=chance.randrange(1, 500)))
            return
        except splicepy.Error as error:
            assert error.sqlstate[:2] in ("42", "23"), error
            db.rollback()


@pytest.mark.slow
def test_every_point_in_time_is_restored(db, command, tmp_path):
    chance, backups, history = random.Random(SEED), tmp_path / "backups", []
    db.execute("SET version_retention = 0")
    for _ in range(8):
        do_something(db, chance)
    assert db.backup(backups).full
    for step in range(1, 37):
        do_something(db, chance)
        history.append((moment(), contents(db)))
        if step % 12 == 0:
            db.execute("VACUUM")
            assert not db.backup(backups).full
    for number, (time, expected) in enumerate(history):
        assert command("restore", backups, tmp_path / f"r{number}", "--at", time)[0] == 0
        assert checked_contents(tmp_path / f"r{number}") == expected, (SEED, number)
    assert command("restore", backups, tmp_path / "last")[0] == 0
    assert checked_contents(tmp_path / "last") == contents(db)


def test_a_restored_database_keeps_working(db, command, tmp_path):
    db.execute("CREATE TABLE t (id serial UNIQUE, s text); CREATE SEQUENCE down INCREMENT -5")
    db.backup(tmp_path / "backups")
    db.execute("INSERT INTO t (s) VALUES ('a'), ('b'); SELECT nextval('down')")
    db.execute("SET version_retention = '5min'")
    db.backup(tmp_path / "backups")
    command("restore", tmp_path / "backups", tmp_path / "new")
    with splicepy.connect(tmp_path / "new", autocommit=True) as new:
        assert new.execute("INSERT INTO t (s) VALUES ('c') RETURNING id").fetchall() == [(3,)]
        assert new.execute("SELECT nextval('down')").fetchall() == [(-6,)]
        assert new.execute("SHOW version_retention").fetchall() == [("5min",)]
        new.execute("CREATE TABLE u AS SELECT s FROM t")
        new.execute("VACUUM")
        assert new.backup(tmp_path / "others").full
    assert checked_contents(tmp_path / "new")[1]['"public"."u"'] == ["('a',)", "('b',)", "('c',)"]


def test_a_sequence_set_back_later_does_not_repeat_restored_values(db, command, tmp_path):
    db.execute("CREATE TABLE t (id serial PRIMARY KEY)")
    db.backup(tmp_path / "backups")
    db.execute("INSERT INTO t VALUES (DEFAULT), (DEFAULT), (DEFAULT)")
    before = moment()
    db.execute("DELETE FROM t; SELECT setval('t_id_seq', 1, false)")
    db.backup(tmp_path / "backups")
    for name, options, expected in (("before", ["--at", before], 4), ("after", [], 1)):
        command("restore", tmp_path / "backups", tmp_path / name, *options)
        with splicepy.connect(tmp_path / name) as new:
            assert new.execute("SELECT nextval('t_id_seq')").fetchall() == [(expected,)]


def test_an_increment_is_as_small_as_the_change_even_if_logged_as_a_range(db, command, tmp_path):
    db.execute("CREATE TABLE t AS SELECT g, md5(g::text) AS s FROM generate_series(1, 30000) g")
    full = db.backup(tmp_path / "backups")
    db.execute("SET write_buffer = '64kB'")
    db.execute("UPDATE t SET s = 'new' WHERE g % 60 = 0; DELETE FROM t WHERE g % 60 = 1")
    assert db.backup(tmp_path / "backups").size_bytes < full.size_bytes / 20
    command("restore", tmp_path / "backups", tmp_path / "new")
    assert checked_contents(tmp_path / "new") == contents(db)


def test_uncommitted_work_is_left_out_and_left_alone(db, command, tmp_path):
    db.execute("CREATE TABLE t (n int); SET write_buffer = '64kB'")
    empty = contents(db)
    db.execute("BEGIN; INSERT INTO t SELECT generate_series(1, 3000)")
    db.backup(tmp_path / "backups")
    command("restore", tmp_path / "backups", tmp_path / "before")
    db.commit()
    db.backup(tmp_path / "backups")
    command("restore", tmp_path / "backups", tmp_path / "after")
    assert checked_contents(tmp_path / "before") == empty
    assert checked_contents(tmp_path / "after") == contents(db) != empty


def test_writers_and_ddl_carry_on_during_backups(db, command, tmp_path):
    db.execute("CREATE TABLE accounts (id int PRIMARY KEY, cents int); CREATE TABLE moves (n int)")
    db.execute("INSERT INTO accounts SELECT g, 0 FROM generate_series(0, 4999) g")
    db.execute("SET version_retention = 0")
    stop, progress = threading.Event(), threading.Semaphore(0)

    def repeat(step, seed):
        chance = random.Random(seed)
        with splicepy.connect(tmp_path / "db", autocommit=True) as connection:
            while not stop.is_set():
                connection.run_transaction(lambda each: step(each, chance), attempts=1000)
                progress.release()

    def pay(connection, chance):
        connection.execute(
            "UPDATE accounts SET cents = cents + 1 WHERE id = %s", [chance.randrange(5000)]
        )
        connection.execute("INSERT INTO moves VALUES (1)")

    def redefine(connection, chance):
        connection.execute("DROP TABLE IF EXISTS copy; CREATE TABLE copy AS SELECT * FROM moves")
        connection.execute("DROP INDEX IF EXISTS i; CREATE INDEX i ON moves (n)")

    times = []
    with ThreadPoolExecutor() as pool:
        writers = [
            pool.submit(repeat, step, seed) for seed, step in enumerate([pay, pay, redefine])
        ]
        try:
            for full in (True, False, False):
                assert all(progress.acquire(timeout=30) for _ in range(15))
                times.append(moment())
                assert db.backup(tmp_path / "backups").full == full
                assert command("check", tmp_path / "db")[0] == 0
        finally:
            stop.set()
        for writer in writers:
            writer.result()
    totals = []
    for number, options in enumerate([["--at", times[1]], ["--at", times[2]], []]):
        assert command("restore", tmp_path / "backups", tmp_path / f"r{number}", *options)[0] == 0
        rows = checked_contents(tmp_path / f"r{number}")[1]
        with splicepy.connect(tmp_path / f"r{number}") as new:
            totals += new.execute("SELECT sum(cents) FROM accounts").fetchone()
        assert totals[-1] == len(rows['"public"."moves"'])
    assert totals == sorted(totals) and totals[-1] > 0


def test_the_log_is_held_across_reopening_until_it_is_released(command, tmp_path):
    target, backups = tmp_path / "db", tmp_path / "backups"

    def change_and_reclaim():
        with splicepy.connect(target, autocommit=True) as db:
            db.execute("SET version_retention = 0; CREATE TABLE IF NOT EXISTS t (n int)")
            db.execute("INSERT INTO t VALUES (1)")
            db.execute("VACUUM")
            query = "SELECT name, held_until - held_since FROM splicepy.log_followers"
            return db.execute(query).fetchall()

    assert change_and_reclaim() == []
    assert command("backup", target, backups)[1].startswith("full backup")
    assert change_and_reclaim() == [(str(backups), timedelta(hours=72))]
    assert command("backup", target, backups)[1].startswith("incremental backup")
    assert "no longer kept" in command("backup", target, backups, "--release")[1]
    assert change_and_reclaim() == []
    in_the_gap = moment()
    status, output = command("backup", target, backups, "--hold", "0")
    assert status == 0 and output.startswith("full backup") and "has been reclaimed" in output
    status, output = command("restore", backups, tmp_path / "new", "--at", in_the_gap)
    assert status == 1 and "22023" in output and ", and " in output
    command("restore", backups, tmp_path / "new")
    assert checked_contents(tmp_path / "new") == checked_contents(target)
    assert change_and_reclaim() == []


@pytest.mark.parametrize(("hours", "full"), [(71, False), (73, True)])
def test_a_hold_lapses(hours, full, tmp_path):
    now = [1_700_000_000_000_000]
    manager = EmbeddedManager(RocksStore(tmp_path / "db"), lambda: now[0])
    try:
        back_up(manager, Control(0), tmp_path / "backups", False, 72)
        commit_rows(manager, {b"k": b"v"})
        now[0] += hours * 3_600_000_000
        manager.vacuum()
        report = back_up(manager, Control(0), tmp_path / "backups", False, 72)
        assert report.full == bool(report.notes) == full
    finally:
        manager.close()


def test_older_chains_can_be_restored_until_they_are_deleted(db, command, tmp_path):
    backups = tmp_path / "backups"
    db.backup(backups)
    db.execute("CREATE TABLE t (n int)")
    time, then = moment(), contents(db)
    db.execute("DROP TABLE t")
    db.backup(backups)
    assert command("backup", tmp_path / "db", backups, "--full")[1].startswith("full backup")
    command("restore", backups, tmp_path / "old", "--at", time)
    assert checked_contents(tmp_path / "old") == then
    for path in backups.glob("00000[12]-*"):
        path.unlink()
    assert not db.backup(backups).full
    status, output = command("check", backups)
    assert status == 0 and output.count("covers") == 1


def test_another_databases_directory_is_refused(db, command, tmp_path):
    backups = tmp_path / "backups"
    db.backup(backups)
    command("restore", backups, tmp_path / "restored")
    before = files(backups)
    for target in (":memory:", tmp_path / "restored"):
        for full in (False, True):
            with splicepy.connect(target) as other, fails_with("55000"):
                other.backup(backups, full)
    assert files(backups) == before


@pytest.mark.parametrize("commits", [0, 3])
def test_a_copy_that_has_diverged_is_refused(commits, command, tmp_path):
    splicepy.connect(tmp_path / "db").close()
    command("backup", tmp_path / "db", tmp_path / "backups")
    shutil.copytree(tmp_path / "db", tmp_path / "copy")
    with splicepy.connect(tmp_path / "db", autocommit=True) as db:
        db.execute("CREATE TABLE t (n int)")
        db.backup(tmp_path / "backups")
    with splicepy.connect(tmp_path / "copy", autocommit=True) as copy:
        for number in range(commits):
            copy.execute(f"CREATE TABLE t{number} (n int)")
        with fails_with("55000"):
            copy.backup(tmp_path / "backups")


def test_places_that_are_not_for_backups_are_refused(db, tmp_path):
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine" / "notes").write_text("keep")
    for path, sqlstate in [
        (tmp_path / "mine", "55000"),
        (tmp_path / "mine" / "notes", "55000"),
        (tmp_path / "mine" / "notes" / "below", "58030"),
        (tmp_path / "db", "22023"),
        (tmp_path / "db" / "backups", "22023"),
        ("", "22023"),
        ("a\0b", "22023"),
    ]:
        with fails_with(sqlstate):
            db.backup(path)
    with fails_with("22023"):
        db.backup(tmp_path / "backups", hold_hours=-1)
    assert files(tmp_path / "mine") == {tmp_path / "mine" / "notes": b"keep"}
    assert manager_of(db).feed.followers() == []


def test_a_time_outside_the_span_is_refused_with_the_span(db, command, tmp_path):
    early = moment()
    db.backup(tmp_path / "backups")
    covers = db.backup(tmp_path / "backups").covers
    for time in (early, moment(), "0001-01-01", "9999-12-31 23:59-12"):
        status, output = command("restore", tmp_path / "backups", tmp_path / "new", "--at", time)
        assert status == 1 and "22023" in output and covers in output
    assert "22007" in command("restore", tmp_path / "backups", tmp_path / "new", "--at", "noon")[1]
    assert not (tmp_path / "new").exists()
    for number, time in enumerate(covers.split(" to ")):
        assert command("restore", tmp_path / "backups", tmp_path / f"r{number}", "--at", time) == (
            0,
            f"restored {tmp_path / f'r{number}'} as of {time}\n",
        )


def test_planning_a_statement_holds_no_history(db):
    gc.disable()
    try:
        db.execute("SET version_retention = 0; CREATE TABLE t (n int)")
        db.execute("INSERT INTO t SELECT n + 1 FROM t UNION SELECT 1")
        db.execute("VACUUM")
        feed = manager_of(db).feed
        assert feed.snapshot_of(feed.now()[1].slot - 1) is None
    finally:
        gc.enable()
