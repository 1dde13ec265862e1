"""Appends, their transactions, and what other readers of the Delta table see."""

import os
import shutil
import subprocess
import sys
import time
from contextlib import closing
from unittest.mock import Mock

import pyarrow as pa
import pytest
from deltalake import DeltaTable, write_deltalake

import splicepy
from splicepy.catalog.rows import encode_object
from splicepy.cli.main import main
from splicepy.external import appending, datasets
from splicepy.external.delta import Log
from splicepy.txn import Control
from tests.support import postgres
from tests.support.backups import manager_of
from tests.support.external import EVERYTHING, answers, error_of, plan_of, rows, sqlstate_of
from tests.support.shell import psql
from tests.support.wire import serving

COLUMNS = "(id int NOT NULL CHECK (id > 0), region text, amount numeric(8, 2) DEFAULT 1)"


@pytest.fixture
def target(tmp_path):
    return tmp_path / "db"


@pytest.fixture
def other(db, target):
    with closing(splicepy.connect(target, autocommit=True)) as connection:
        yield connection


@pytest.fixture
def folder(db, tmp_path):
    db.execute(f"CREATE DATASET d {COLUMNS} LOCATION '{tmp_path}/d' PARTITION BY (region)")
    return tmp_path / "d"


def ids(connection, table="d"):
    return sorted(id for (id,) in rows(connection, f"SELECT id FROM {table}"))


def published(folder):
    return sorted(DeltaTable(folder).to_pyarrow_table(engine="datafusion")["id"].to_pylist())


def test_every_type_comes_back_on_both_engines(db, location):
    db.execute(EVERYTHING)
    names = rows(db, "SELECT attname, format_type(atttypid, atttypmod) FROM pg_attribute"
                 " WHERE attrelid = 'source'::regclass AND attnum > 0")  # fmt: skip
    columns = ", ".join(f"{name} {type}" for name, type in names)
    db.execute(f"CREATE DATASET d ({columns}) {location('d')} PARTITION BY (id)")
    db.execute("INSERT INTO d TABLE source")
    expected = rows(db, "TABLE source ORDER BY id")
    assert repr(answers(db, "TABLE d ORDER BY id")) == repr(expected)
    db.execute(f"DROP DATASET d; CREATE DATASET again {location('d')}")
    assert repr(answers(db, "TABLE again ORDER BY id")) == repr(expected)
    totals = "SELECT sum(money), sum(free), max(code), min(day), max(zoned) FROM {} WHERE id > 0"
    assert answers(db, totals.format("again")) == rows(db, totals.format("source"))


def test_partition_values_stay_values(db, location):
    db.execute(
        f"CREATE DATASET d (id int, a text, b bool, c date) {location('d')} PARTITION BY (a, b, c)"
    )
    texts = ["../up", "a/b=c", "100% é+ü", " ", "x?y#z", "*[", "NULL", "%2F", "a::b", "\n"]
    db.execute("INSERT INTO d SELECT 1, unnest(%s::text[]), true, '1969-07-20'", [texts])
    db.execute("INSERT INTO d TABLE d")
    db.execute("CONSOLIDATE d")
    found = answers(
        db, "SELECT a, count(*) FROM d WHERE b AND c < '1970-01-01' GROUP BY 1 ORDER BY 1"
    )
    assert found == [(text, 2) for text in sorted(texts)]


@pytest.mark.parametrize(
    ("statement", "sqlstate"),
    [
        ("UPDATE d SET id = 2", "42809"),
        ("DELETE FROM d", "42809"),
        ("DELETE FROM v", "42809"),
        ("TRUNCATE d", "42809"),
        ("MERGE INTO d USING v ON false WHEN MATCHED THEN DELETE", "42809"),
        ("SELECT * FROM d FOR UPDATE", "42809"),
        ("CREATE INDEX ON d (id)", "42809"),
        ("ALTER TABLE d DROP id", "42809"),
        ("ALTER TABLE d RENAME id TO n", "42809"),
        ("DROP TABLE d", "42809"),
        ("DROP DATASET d", "2BP01"),
        ("INSERT INTO d VALUES (2, 'a'), (NULL, 'a')", "23502"),
        ("INSERT INTO d VALUES (0, 'a')", "23514"),
        ("INSERT INTO d VALUES (2, NULL)", "23502"),
        ("INSERT INTO d VALUES (2, 'a'), (3, '')", "23514"),
        ("INSERT INTO d VALUES (2, repeat('x', 300))", "23514"),
        ("INSERT INTO d VALUES (2, 'a', 'NaN')", "22000"),
        ("INSERT INTO d SELECT n, n::text FROM generate_series(1, 9) n", "54000"),
        ("CREATE DATASET e (id int PRIMARY KEY) LOCATION '{}/e'", "0A000"),
        ("CREATE DATASET e (a int, b float8) LOCATION '{}/e' PARTITION BY (b)", "42P16"),
        ("CREATE DATASET e (a int) LOCATION '{}/e' OPTIONS (compression 'zip')", "22023"),
        ("CREATE DATASET e (a int) LOCATION '{}/d/inner'", "55006"),
        ("CREATE DATASET e (a int) LOCATION '{}/a%20b'", "22023"),
        ("CREATE DATASET e LOCATION '{}/e'", "42P16"),
    ],
)
def test_refusals_change_nothing(db, folder, monkeypatch, statement, sqlstate):
    monkeypatch.setattr(appending, "MAX_PARTITIONS", 5)
    db.execute("INSERT INTO d VALUES (1, 'a'); CREATE VIEW v AS TABLE d")
    assert sqlstate_of(db, statement.format(folder.parent)) == sqlstate
    assert ids(db) == published(folder) == [1]
    assert len(list(folder.rglob("part-*"))) == 1


def test_a_location_that_cannot_be_used_is_refused_at_once(db, bucket, monkeypatch):
    create = f"CREATE DATASET d (n int) LOCATION '{{}}/d' OPTIONS ({bucket.options})"
    missing = error_of(db, create.format(f"{bucket.url}x"))
    assert missing.sqlstate == "58P01" and missing.message.endswith("there is no such bucket")
    monkeypatch.setattr("fsspec.core.url_to_fs", Mock(side_effect=ImportError("Install s3fs")))
    assert sqlstate_of(db, create.format(bucket.url)) == "0A000"


def test_an_append_is_part_of_its_transaction(db, other, folder):
    db.execute("CREATE TABLE t (id int)")
    db.execute("BEGIN; INSERT INTO d VALUES (1, 'a'); INSERT INTO t VALUES (1); SAVEPOINT one")
    db.execute("WITH added AS (INSERT INTO d VALUES (2, 'b') RETURNING id) SELECT * FROM added")
    assert (ids(db), ids(other), published(folder)) == ([1, 2], [], [])
    db.execute("ROLLBACK TO one; COMMIT")
    db.execute("BEGIN; INSERT INTO d VALUES (3, 'a'); ROLLBACK")
    assert ids(other) == ids(other, "t") == published(folder) == [1]
    assert len(list(folder.rglob("part-*"))) == 1


def test_a_snapshot_keeps_its_rows_through_appends_and_consolidation(db, other, folder):
    db.execute("INSERT INTO d VALUES (1, 'a')")
    db.cursor().executemany("INSERT INTO d VALUES (%s, 'a')", [[2], [3]])
    ((then,),) = rows(db, "SELECT clock_timestamp()::text")
    other.execute("BEGIN ISOLATION LEVEL REPEATABLE READ")
    assert ids(other) == [1, 2, 3]
    db.execute("INSERT INTO d VALUES (4, 'a'), (5, 'b')")
    db.execute("CONSOLIDATE DATASET d")
    other.execute("INSERT INTO d VALUES (6, 'b')")
    assert ids(other) == [1, 2, 3, 6]
    other.execute("COMMIT")
    assert ids(db) == published(folder) == [1, 2, 3, 4, 5, 6]
    assert "Files: 3 of 3" in plan_of(db, "TABLE d")
    assert ids(db, f"d AS OF SYSTEM TIME '{then}'") == [1, 2, 3]


def test_other_programs_append_and_their_tables_attach(db, folder, tmp_path):
    theirs = pa.table({"id": pa.array([7], pa.int32()), "region": ["x y"], "amount": [None]})
    write_deltalake(
        folder, theirs.cast(pa.schema(DeltaTable(folder).schema().to_arrow())), mode="append"
    )
    db.execute("INSERT INTO d VALUES (1, 'x y')")
    assert ids(db, "d WHERE region = 'x y'") == published(folder) == [1, 7]
    write_deltalake(tmp_path / "e", pa.table({"id": [8], "Day": ["mon"]}), partition_by="Day")
    assert sqlstate_of(db, f"CREATE DATASET e (id int) LOCATION '{tmp_path}/e'") == "42P16"
    db.execute(f"CREATE DATASET e LOCATION '{tmp_path}/e'; INSERT INTO e VALUES (9, 'tue')")
    assert rows(db, "SELECT id FROM e WHERE \"Day\" > 'mon'") == [(9,)]


def test_import_appends_with_a_generated_partition(db, target, tmp_path):
    db.execute(
        "CREATE DATASET t (at timestamp, day date GENERATED ALWAYS AS (at::date) STORED)"
        f" LOCATION '{tmp_path}/t' PARTITION BY (day) OPTIONS (compression 'gzip')"
    )
    (path := tmp_path / "a.csv").write_text("at\n2024-01-01 10:00\nsoon\n2024-01-02 10:00\n")
    assert main(["import", str(target), "t", str(path)]) == 1
    assert main(["import", str(target), "t", str(path), "--max-bad", "1"]) == 0
    (file,) = (tmp_path / "t" / "day=2024-01-02").iterdir()
    assert pa.parquet.read_metadata(file).row_group(0).column(0).compression == "GZIP"
    assert rows(db, "SELECT count(*) FROM t") == [(2,)]
    assert main(["check", str(target)]) == 0


@pytest.mark.parametrize("check", ["", "CHECK (id < 5)"])
def test_absorbing(db, other, folder, tmp_path, check):
    db.execute(
        f"CREATE DATASET master (amount numeric(8, 2), region text, id int {check})"
        f" LOCATION '{tmp_path}/master'; CREATE DATASET odd (id int) LOCATION '{tmp_path}/odd';"
        " INSERT INTO master (id) VALUES (1); INSERT INTO d VALUES (2, 'a'), (3, 'b')"
    )
    assert sqlstate_of(db, "ALTER DATASET master ABSORB odd") == "42804"
    assert sqlstate_of(db, "ALTER DATASET d ABSORB master") == "23502"
    db.execute("BEGIN; ALTER DATASET master ABSORB d")
    assert (ids(db, "master"), ids(other, "master"), ids(other)) == ([1, 2, 3], [1], [2, 3])
    db.execute("COMMIT")
    assert sqlstate_of(other, "TABLE d") == "42P01"
    assert (published(tmp_path / "master"), published(folder)) == ([1, 2, 3], [2, 3])


def test_a_commit_outlives_a_failure_to_publish(db, folder, monkeypatch):
    def fail(*arguments):
        raise splicepy.errors.SqlState.IO_ERROR.error("the log is away")

    with monkeypatch.context() as patched:
        patched.setattr(Log, "commit", fail)
        db.execute("INSERT INTO d VALUES (1, 'a')")
        assert (ids(db), published(folder)) == ([1], [])
    assert ids(db) == published(folder) == ids(db) == [1]


def test_two_consolidations_do_not_double_the_rows(db, folder, tmp_path, monkeypatch):
    db.execute("INSERT INTO d VALUES (1, 'a')")
    db.execute("INSERT INTO d VALUES (2, 'a')")
    commit = Log.commit

    def after_a_rival(*arguments, **named):
        DeltaTable(folder).optimize.compact()
        commit(*arguments, **named)

    monkeypatch.setattr(Log, "commit", after_a_rival)
    assert sqlstate_of(db, "CONSOLIDATE d") == "40001"
    assert ids(db) == published(folder) == [1, 2]


def test_consolidation_removes_only_old_leftovers_of_its_own(db, folder):
    db.execute("INSERT INTO d VALUES (1, 'a b')")
    (live,) = folder.rglob("part-*")
    old, fresh = (live.with_name(f"part-{digit * 32}.parquet") for digit in "01")
    for path in (live, old, fresh, notes := folder / "notes.txt"):
        path.touch()
        if path != fresh:
            os.utime(path, (0, time.time() - 8 * 86400))
    db.execute("CONSOLIDATE d")
    assert [path.exists() for path in (live, old, fresh, notes)] == [True, False, True, True]


KILLED_AT = """
import os, sys, splicepy
from splicepy.external import appending, datasets, delta
target, statement, step, when = sys.argv[1:]
owner, name = eval(step.rpartition(".")[0]), step.rpartition(".")[2]
original = getattr(owner, name)
def dying(*arguments, **named):
    if when == "after":
        original(*arguments, **named)
    os.kill(os.getpid(), 9)
setattr(owner, name, dying)
splicepy.connect(target, autocommit=True).execute(statement)
"""
APPEND = "INSERT INTO d VALUES (3, 'a'), (4, 'b'); INSERT INTO t VALUES (3), (4)"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("statement", "step", "when", "expected"),
    [
        (APPEND, "appending.FileWriter._write", "after", []),
        (APPEND, "datasets.Append.prepare_commit", "after", []),
        (APPEND, "delta.Log.commit", "before", [3, 4]),
        (APPEND, "delta.Log.commit", "after", [3, 4]),
        ("CONSOLIDATE d", "delta.Log.commit", "before", []),
        ("CONSOLIDATE d", "delta.Log.commit", "after", []),
    ],
)
def test_a_kill_leaves_all_or_nothing(db, folder, target, statement, step, when, expected):
    db.execute("CREATE TABLE t (id int); INSERT INTO d VALUES (1, 'a')")
    db.execute("INSERT INTO d VALUES (2, 'a')")
    db.close()
    words = [sys.executable, "-c", KILLED_AT, target, statement, step, when]
    assert subprocess.run(words).returncode == -9
    assert published(folder) in ([1, 2], [1, 2, *expected])
    with closing(splicepy.connect(target, autocommit=True)) as reopened:
        assert ids(reopened, "t") == expected
        assert ids(reopened) == published(folder) == [1, 2, *expected]
        reopened.execute("CONSOLIDATE d")
        assert ids(reopened) == published(folder) == [1, 2, *expected]


def test_the_stored_form_is_pinned_and_survives_a_restore(db, folder, tmp_path, monkeypatch):
    """Later releases must read it."""
    db.execute("CREATE FOREIGN TABLE f (n int) LOCATION 'sqlite:////none.db'")
    with monkeypatch.context() as patched:
        patched.setattr(datasets, "publish", lambda *arguments: None)
        db.execute("INSERT INTO d VALUES (1, 'a')")
    dataset, foreign = db._session.catalog().tables()
    assert (
        encode_object(dataset)
        .decode()
        .endswith(f'"external":{{"kind":"dataset","location":"{folder}","partition_by":[2]}}}}')
    )
    assert encode_object(foreign).endswith(
        b'"external":{"kind":"foreign","location":"sqlite:////none.db",'
        b'"options":[["table","f"]],"is_database":true}}'
    )
    view = manager_of(db).read_view(Control(0))
    stored = [
        pair
        for batch in view.scan(dataset.storage_id, b"", b"")
        for pair in zip(*batch, strict=True)
    ]
    (file,) = folder.rglob("part-*")
    listed = f'"path":"region=a/{file.name}","size":{file.stat().st_size},"rows":1'
    assert [(key[:16], value.decode()) for key, value in stored] == [
        (b"append splicepy-", f'[{{{listed},"partition":{{"region":"a"}}}}]'),
        (b"head", "0"),
    ]
    db.backup(tmp_path / "backup")
    assert ids(db) == published(folder) == [1]
    assert main(["restore", str(tmp_path / "backup"), str(tmp_path / "restored")]) == 0
    with closing(splicepy.connect(tmp_path / "restored", autocommit=True)) as restored:
        assert ids(restored) == published(folder) == [1]


def test_alike_names_and_ancient_values(db, tmp_path):
    db.execute(
        "CREATE DATASET d (_id int, id int, day date, at timestamp(0))"
        f" LOCATION '{tmp_path}/a b #c?' PARTITION BY (id, day)"
    )
    for number in (7, 8):
        db.execute(f"INSERT INTO d VALUES ({number}, 1, '0001-01-01', '0044-03-15 BC')")
    for day in ("10000-01-01", "0001-12-31 BC"):
        assert sqlstate_of(db, f"INSERT INTO d VALUES (1, 1, '{day}')") == "23514"
    db.execute("CONSOLIDATE d")
    db.execute(
        "MERGE INTO d USING (VALUES (8), (9)) new (n) ON n = _id"
        " WHEN NOT MATCHED THEN INSERT VALUES (n, 2, '2024-01-01')"
    )
    found = answers(db, "SELECT _id, id, extract(year FROM at)::int FROM d ORDER BY 1")
    assert found == [(7, 1, -44), (8, 1, -44), (9, 2, None)]
    assert (tmp_path / "a b #c?" / "_delta_log").is_dir()


def test_a_table_that_another_program_reshapes_is_not_harmed(db, tmp_path):
    write_deltalake(path := tmp_path / "d", pa.table({"id": [1], "p": ["a"]}))
    db.execute(f"CREATE DATASET d LOCATION '{path}'")
    wider = pa.table({"id": [2], "p": ["b"], "extra": ["kept"]})
    write_deltalake(path, wider, mode="append", schema_mode="merge")
    db.execute("INSERT INTO d VALUES (3, 'c')")
    assert ids(db) == [1, 2, 3] and sqlstate_of(db, "CONSOLIDATE d") == "55000"
    write_deltalake(path, wider, mode="overwrite", schema_mode="overwrite", partition_by="p")
    assert sqlstate_of(db, "INSERT INTO d VALUES (4, 'd')") == sqlstate_of(db, "TABLE d") == "55000"
    write_deltalake(tmp_path / "e", pa.table({"id": [1], "list": [[1]]}))
    assert sqlstate_of(db, f"CREATE DATASET e LOCATION '{tmp_path}/e'") == "0A000"


def test_a_snapshot_keeps_what_it_saw_of_another_programs_rows(db, other, tmp_path):
    db.execute(f"CREATE DATASET d (id bigint) LOCATION '{tmp_path}/d'; INSERT INTO d VALUES (1)")
    write_deltalake(tmp_path / "d", pa.table({"id": [2]}), mode="append")
    other.execute("BEGIN ISOLATION LEVEL REPEATABLE READ")
    assert ids(other) == [1, 2]
    db.execute("INSERT INTO d VALUES (3)")
    assert (ids(other), ids(db)) == ([1, 2], [1, 2, 3])


@pytest.mark.parametrize("is_gone", [False, True])
def test_any_drop_publishes_first_if_it_can(db, folder, monkeypatch, is_gone):
    with monkeypatch.context() as patched:
        patched.setattr(datasets, "publish", lambda *arguments: None)
        db.execute("INSERT INTO d VALUES (1, 'a')")
    if is_gone:
        shutil.rmtree(folder)
        assert sqlstate_of(db, "INSERT INTO d VALUES (2, 'a')") == "58P01"
    db.execute("DROP SCHEMA public CASCADE")
    assert "not in a Delta log" in db.notices[-1][1] if is_gone else published(folder) == [1]


@pytest.mark.postgres
def test_pg_dump_and_psql_see_them(db, folder, target, postgres_server):
    db.execute("INSERT INTO d VALUES (1, 'a')")
    db.execute(f"CREATE FOREIGN TABLE f LOCATION '{folder}/region=a'")
    db.close()
    with serving(target) as server:
        dump = subprocess.check_output(
            [postgres.find_programs() / "pg_dump", server.url], text=True
        )
        described = psql(server.url, "-c", r"\d f").stdout
    assert "1\ta\t1.00" in dump and "CREATE FOREIGN TABLE public.f" in dump
    assert "Server: files" in described
