import gc
import shutil
import subprocess
import sys
import threading
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from uuid import UUID

import pytest

import splicepy
from tests.support.errors import fails_with


def test_work_is_kept_only_if_committed(tmp_path):
    with splicepy.connect(tmp_path) as connection:
        connection.execute("CREATE TABLE t (n int)")
        connection.execute("INSERT INTO t VALUES (1)")
    assert connection.closed
    with pytest.raises(KeyError), splicepy.connect(tmp_path) as connection:
        connection.execute("INSERT INTO t VALUES (2)")
        raise KeyError
    connection = splicepy.connect(tmp_path)
    connection.execute("INSERT INTO t VALUES (3)")
    connection.close()
    with splicepy.connect(tmp_path) as connection:
        assert connection.execute("SELECT n FROM t").fetchall() == [(1,)]


def test_an_error_fails_the_transaction_until_it_ends(db):
    db.execute("CREATE TABLE t (n int PRIMARY KEY)")
    db.autocommit = False
    db.execute("INSERT INTO t VALUES (1)")
    with fails_with("23505") as caught:
        db.execute("INSERT INTO t VALUES (1)")
    assert isinstance(caught.value, splicepy.IntegrityError)
    assert (caught.value.constraint, caught.value.detail) == (
        "t_pkey",
        "Key (n)=(1) already exists.",
    )
    with fails_with("25P02"):
        db.execute("SELECT 1")
    with fails_with("25001"):
        db.autocommit = True
    db.commit()
    assert db.execute("SELECT count(*) FROM t").fetchone() == (0,)


def test_memory_databases_are_separate_and_removed():
    with splicepy.connect(":memory:") as one, splicepy.connect(":memory:") as other:
        one.execute("CREATE TABLE t (n int)")
        one.commit()
        directory = one._session.database.directory
        with fails_with("42P01"):
            other.execute("SELECT * FROM t")
    assert not directory.exists()


def test_a_foreign_directory_is_refused_untouched(tmp_path):
    (tmp_path / "letter.txt").write_text("dear reader")
    with fails_with("55000"):
        splicepy.connect(tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["letter.txt"]


@pytest.mark.parametrize(("target", "sqlstate"), [("", "08001"), ("mysql://localhost/x", "0A000")])
def test_targets_that_are_no_directory(target, sqlstate):
    with fails_with(sqlstate):
        splicepy.connect(target)


def test_a_directory_removed_while_open_is_not_shared(tmp_path):
    with splicepy.connect(tmp_path / "db"):
        shutil.rmtree(tmp_path / "db")
        with fails_with("55006"):
            splicepy.connect(tmp_path / "db")
    with splicepy.connect(tmp_path / "db") as connection:
        assert connection.execute("SELECT 1").fetchone() == (1,)


def test_a_dropped_connection_frees_its_locks(db, tmp_path):
    db.execute("CREATE TABLE t (n int PRIMARY KEY); INSERT INTO t VALUES (1)")
    splicepy.connect(tmp_path / "db").execute("DELETE FROM t")
    gc.collect()
    assert db.execute("SELECT n FROM t FOR UPDATE NOWAIT").fetchall() == [(1,)]


def test_a_program_may_exit_without_closing(tmp_path):
    program = """
import sys, splicepy
kept = splicepy.connect(sys.argv[1])
kept.execute("CREATE TABLE t AS SELECT generate_series AS n FROM generate_series(1, 5000)")
kept.commit()
kept.execute("DELETE FROM t")
cursor = splicepy.connect(sys.argv[1]).execute("SELECT * FROM t")
"""
    done = subprocess.run([sys.executable, "-c", program, tmp_path], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    with splicepy.connect(tmp_path) as connection:
        assert connection.execute("SELECT count(*) FROM t").fetchone() == (5000,)


def test_threads_may_share_a_connection_or_have_their_own(db, tmp_path):
    db.execute("CREATE TABLE t (n int); INSERT INTO t VALUES (0)")

    def add(connection):
        for _ in range(50):
            connection.execute("UPDATE t SET n = n + 1")

    own = [splicepy.connect(tmp_path / "db", autocommit=True) for _ in range(2)]
    threads = [threading.Thread(target=add, args=(each,)) for each in (db, db, *own)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert db.execute("SELECT n FROM t").fetchone() == (200,)


@pytest.mark.parametrize(
    "value",
    [
        None,
        True,
        -(2**31),
        2**40,
        1.5,
        Decimal("1.50"),
        "it's %s $1 \\ \"é\"'); DROP TABLE t; --",
        b"\x00\xff",
        date(1999, 12, 31),
        time(1, 2, 3, 4),
        datetime(2024, 2, 29, 23, 59, 59, 999999),
        datetime(2024, 2, 29, tzinfo=UTC),
        timedelta(days=3, microseconds=7),
        UUID(int=5),
    ],
    ids=repr,
)
def test_values_come_back_as_they_went(db, value):
    (result,) = db.execute("SELECT %(v)s", {"v": value}).fetchone()
    assert (result, type(result), str(result)) == (value, type(value), str(value))


@pytest.mark.parametrize(
    ("statement", "parameters", "sqlstate"),
    [
        ("SELECT %s, %s", (1,), "42601"),
        ("SELECT %s", {"a": 1}, "42601"),
        ("SELECT %(a)s", (1,), "42601"),
        ("SELECT %(a)s", {"b": 1}, "42P02"),
        ("SELECT %s", "a", "42804"),
        ("SELECT %s", (object(),), "42804"),
        ("SELECT %s", ("a\0",), "22021"),
        ("SELECT %s + 1", ("one",), "22P02"),
        ("SELECT %s; SELECT 2", (1,), "42601"),
        ("SELECT $1", None, "42P02"),
        (b"SELECT 1", None, "42804"),
    ],
)
def test_bad_parameters(db, statement, parameters, sqlstate):
    with fails_with(sqlstate):
        db.execute(statement, parameters)


def test_error_positions_refer_to_the_text_as_sent(db):
    for text, parameters in ("SELECT 1; SELECT nope", None), ("SELECT %(long)s, nope", {"long": 1}):
        with fails_with("42703") as caught:
            db.execute(text, parameters)
        assert caught.value.position == text.index("nope") + 1


def test_description_rowcount_and_status(db):
    db.execute("CREATE TABLE t (a varchar(9), b numeric(5, 2))")
    cursor = db.execute("INSERT INTO t VALUES ('x', 1), ('y', 2) RETURNING *")
    assert (cursor.rowcount, cursor.statusmessage) == (2, "INSERT 0 2")
    assert cursor.description == [
        ("a", 1043, 9, None, None, None, None),
        ("b", 1700, None, None, 5, 2, None),
    ]
    assert cursor.description[1].type_code == splicepy.NUMBER != cursor.description[0].type_code


def test_executemany_takes_mixed_types_and_nulls(db):
    db.execute("CREATE TABLE t (id serial, a bigint, b numeric, c date)")
    kinds = [
        (1, None, "2020-01-02"),
        (None, 1.5, None),
        (2**40, 2, date(2020, 1, 2)),
        ("7", "8", None),
    ]
    cursor = db.cursor()
    cursor.executemany("INSERT INTO t (a, b, c) VALUES (%s, %s, %s)", iter(kinds * 1500))
    assert cursor.rowcount == 6000
    totals = db.execute("SELECT max(id), sum(a), sum(b), count(c) FROM t").fetchone()
    assert totals == (6000, (2**40 + 8) * 1500, Decimal("11.5") * 1500, 3000)
    cursor.executemany(
        "UPDATE t SET a = %(a)s WHERE id <= %(id)s", [{"a": 0, "id": n} for n in (1, 2)]
    )
    assert cursor.rowcount == 3


def test_executemany_is_all_or_nothing(db):
    db.execute("CREATE TABLE t (id int PRIMARY KEY, parent int REFERENCES t)")
    insert = "INSERT INTO t VALUES (%s, %s)"
    with fails_with("23505"):
        db.cursor().executemany(insert, [(n % 4500, None) for n in range(5000)])
    with fails_with("23503"):
        db.cursor().executemany(insert, [(1, 2), (2, None)])

    def breaking():
        yield (1, None)
        raise KeyError("the program's own")

    with pytest.raises(KeyError):
        db.cursor().executemany(insert, breaking())
    assert db.execute("SELECT count(*) FROM t").fetchone() == (0,)


def test_executemany_is_one_transaction_although_its_rows_use_the_connection(db):
    db.execute("CREATE TABLE t (n int CHECK (n <> 4500))")
    with fails_with("23514"):
        rows = db.execute("SELECT generate_series(1, 5000)")
        db.cursor().executemany("INSERT INTO t VALUES (%s)", rows)
    assert db.execute("SELECT count(*) FROM t").fetchone() == (0,)

    def swallowing_an_error():
        yield (1,)
        with fails_with("22012"):
            db.execute("SELECT 1 / 0")

    with fails_with("25P02"):
        db.cursor().executemany("INSERT INTO t SELECT %s", swallowing_an_error())
    assert db.execute("SELECT count(*) FROM t").fetchone() == (0,)
