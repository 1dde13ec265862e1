"""Constraints, indexes, defaults and transactions during a load."""

import os
import random
import threading
from contextlib import closing
from itertools import permutations

import pytest

import splicepy
from splicepy.cli.main import main
from splicepy.errors import Error
from splicepy.txn import RestartStatement

FAULTS = {
    "1,9,1,1": ("23505", "column id", "(id)=(1)"),
    "11,1,1,1": ("23505", "column code", "(code)=(1)"),
    "12,12,-5,1": ("23514", "column size", "-5"),
    "13,13,1,7": ("23503", "column parent", "(parent)=(7)"),
    "14,14,,1": ("23502", "column size", "null"),
    "15,15,big,1": ("22P02", 'column size: "big"', "big"),
    "16,16": ("22P04", '"16,16"', "size"),
}


@pytest.mark.parametrize("chunk_size", [1, 1000])
def test_the_first_bad_row_is_reported_whatever_follows(loader, chunk_size):
    loader.sql(
        "CREATE TABLE p (id int PRIMARY KEY); INSERT INTO p VALUES (1);"
        "CREATE TABLE t (id int PRIMARY KEY, code int UNIQUE, size int NOT NULL CHECK (size > 0),"
        " parent int REFERENCES p)"
    )
    header = "id,code,size,parent\n"
    for first, second in permutations(FAULTS, 2):
        bad = f"{header}2,2,2,\n\n{first}\n{second}\n"
        error = loader.refusal(header + "1,1,1,1\n", bad, chunk_size=chunk_size)
        sqlstate, ending, value = FAULTS[first]
        assert error.sqlstate == sqlstate, (first, second)
        assert '2.csv", line 4' in error.context
        assert error.context.endswith(ending)
        assert value in str(error)


def test_a_row_may_refer_to_a_later_one(loader):
    loader.sql("CREATE TABLE t (id int PRIMARY KEY, boss int REFERENCES t)")
    assert loader.load("id,boss\n1,3\n2,1\n", "id\n3\n", chunk_size=1) == 3
    error = loader.refusal("id,boss\n4,5\n5,9\n6,8\n")
    assert error.sqlstate == "23503"
    assert error.context.endswith("line 3, column boss")


def test_omitted_columns_take_their_defaults(loader):
    loader.sql(
        "CREATE TABLE t (id smallserial, a int, b text DEFAULT 'x', c int,"
        " at timestamptz DEFAULT now())"
    )
    loader.load("a\n7\n8\n", "a,b\n9,\n")
    assert loader.sql("SELECT id, a, b, c, at <= now() FROM t") == [
        (1, 7, "x", None, True),
        (2, 8, "x", None, True),
        (3, 9, None, None, True),
    ]
    loader.sql("SELECT setval('t_id_seq', 32766)")
    error = loader.refusal("a\n1\n2\n")
    assert error.sqlstate == "2200H"
    assert error.context.endswith("line 3")


def test_indexes_and_statistics_cover_the_rows(loader):
    loader.sql("CREATE TABLE t (id int, name text); CREATE UNIQUE INDEX ON t (lower(name))")
    loader.sql("SET write_buffer = '8kB'")
    loader.load("id,name\n" + "".join(f"{n},N{n}\n" for n in range(2000)), chunk_size=999)
    (table,) = loader.session.catalog().tables()
    assert loader.session.host.statistics.of(table, view=None).rows == 2000  # No scan is needed.
    assert loader.sql("SELECT id FROM t WHERE lower(name) = 'n1234'") == [(1234,)]
    assert loader.refusal("name\nnew\nn7\n").context.endswith("line 3, column name")


def test_a_row_too_large_to_store_is_located(loader):
    loader.sql("CREATE TABLE t (name text PRIMARY KEY)")
    error = loader.refusal("name\na\n" + "b" * 40_000)
    assert error.sqlstate == "54000"
    assert error.context.endswith("line 3")


def test_copy_is_part_of_an_open_transaction(loader):
    loader.sql("BEGIN; CREATE TABLE t (id int); SAVEPOINT empty")
    assert loader.copy("COPY t FROM stdin", "1\n2\n").tag == "COPY 2"
    assert loader.sql("SELECT count(*) FROM t") == [(2,)]
    for data, sqlstate in (("3\nx\n", "22P02"), ("3\n", "25P02")):
        with pytest.raises(Error) as caught:
            loader.copy("COPY t FROM stdin", data)
        assert caught.value.sqlstate == sqlstate
    assert loader.sql("ROLLBACK TO empty; COMMIT; SELECT count(*) FROM t") == [(0,)]


def test_a_read_only_transaction_loads_nothing(loader):
    loader.sql("CREATE TABLE t (id int)")
    loader.sql("SET default_transaction_read_only = on")
    assert loader.refusal("id\n1\n").sqlstate == "25006"


@pytest.mark.parametrize("options", ["ENCODING 'sjis'", "FORCE_NULL (id)", "FORMAT binary, HEADER"])
def test_other_copy_options_are_not_supported(loader, options):
    loader.sql("CREATE TABLE t (id int)")
    with pytest.raises(Error) as caught:
        loader.copy(f"COPY t FROM stdin ({options})", "1\n")
    assert caught.value.sqlstate == "0A000"


def test_a_restarted_import_reads_its_pipe_again(loader, tmp_path):
    loader.sql("CREATE TABLE t (id int PRIMARY KEY)")
    pipe = tmp_path / "pipe"
    os.mkfifo(pipe)
    feeder = threading.Thread(target=pipe.write_text, args=["id\n1\n2\n"])
    feeder.start()
    (table,) = loader.session.catalog().tables()
    batches = []

    def restart_once(done, total):
        batches.append(done)
        if len(batches) == 1:
            raise RestartStatement(table.storage_id)

    assert loader.load_files(pipe, chunk_size=1, progress=restart_once) == 2
    feeder.join()
    assert loader.sql("SELECT * FROM t") == [(1,), (2,)]


@pytest.mark.parametrize("order", ["sorted", "shuffled"])
def test_sorted_runs_uphold_keys_and_hide_until_commit(loader, tmp_path, order):
    loader.sql("CREATE TABLE t (id int PRIMARY KEY, code int UNIQUE, n int); CREATE INDEX ON t (n)")
    loader.sql("INSERT INTO t VALUES (-1, -1, 0), (700, -2, 0); SET write_buffer = '8kB'")
    numbers = list(range(2000))
    if order == "shuffled":
        random.Random(1).shuffle(numbers)
    content = "id,code,n\n" + "".join(f"{n},{n},{n % 7}\n" for n in numbers)
    error = loader.refusal(content, chunk_size=500)
    assert error.context.endswith(f"line {numbers.index(700) + 2}, column id")
    with closing(splicepy.connect(tmp_path / "db", autocommit=True)) as other:
        loader.sql("BEGIN; DELETE FROM t WHERE id = 700; SAVEPOINT before")
        with pytest.raises(Error, match=r"\(code\)=\(5\)"):
            loader.load(content + "2000,5,0\n", chunk_size=500)
        loader.sql("ROLLBACK TO before")
        assert loader.load(content, chunk_size=500) == 2000
        assert ("keys",) in loader.sql("SELECT split_part(target, ' ', 1) FROM splicepy.locks")
        assert other.execute("SELECT count(*) FROM t").fetchall() == [(2,)]
        other.execute("SET lock_timeout = '30ms'; INSERT INTO t VALUES (-5, -5, 0)")
        with pytest.raises(Error) as caught:
            other.execute("INSERT INTO t VALUES (1234, -9, 0)")
        assert caught.value.sqlstate == "55P03"
        loader.sql("UPDATE t SET n = 9 WHERE id = 700; COMMIT")
        assert other.execute("SELECT count(*) FROM t WHERE n = 3").fetchall() == [(286,)]
        assert other.execute("SELECT id FROM t WHERE n = 9").fetchall() == [(700,)]
    assert main(["check", str(tmp_path / "db")]) == 0


def test_a_run_waits_for_a_rival_that_holds_one_of_its_keys(loader, tmp_path):
    loader.sql("CREATE TABLE t (id int PRIMARY KEY); SET write_buffer = '8kB'")
    loader.sql("SET lock_timeout = '30ms'")
    with closing(splicepy.connect(tmp_path / "db")) as other:
        other.execute("INSERT INTO t VALUES (1001)")
        odd, even = ("id\n" + "\n".join(map(str, range(start, 4000, 2))) for start in (1, 0))
        assert loader.refusal(odd, chunk_size=500).sqlstate == "55P03"
        assert loader.load(even, chunk_size=500) == 2000
        other.commit()
    assert loader.sql("SELECT count(*) FROM t") == [(2001,)]
