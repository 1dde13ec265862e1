"""Files on real HDFS, which neither delays a write's effect nor renames onto a file."""

import subprocess
import sys

import pytest

from splicepy import extras
from splicepy.importer.files import Place
from tests.support import hdfs
from tests.support.external import answers, plan_of, rows, sqlstate_of

pytestmark = hdfs.MARKS


def names_in(url):
    system, path = Place(url).reach()
    return sorted(each.rpartition("/")[2] for each in system.ls(path, detail=False))


def export(url, last, value="n"):
    query = f"SELECT {value} AS n FROM generate_series(1, {last}) n"
    kind = "parquet" if url.endswith(".parquet") else "csv, HEADER"
    return f"COPY ({query}) TO '{url}' (FORMAT {kind})"


@pytest.mark.parametrize("name", ["n.csv", "n.csv.gz", "n.csv.zst", "n.parquet"])
def test_a_file_is_replaced_only_by_a_whole_one(db, hdfs_folder, name):
    url = f"{hdfs_folder}/{name}"
    db.execute(export(url, 3))
    db.execute(f"CREATE FOREIGN TABLE f LOCATION '{hdfs_folder}'")
    assert answers(db, "SELECT sum(n) FROM f") == [(6,)]
    assert sqlstate_of(db, export(url, 9000, "1 / (8000 - n)")) == "22012"
    assert answers(db, "SELECT sum(n) FROM f") == [(6,)]
    db.execute(export(url, 3, "n + 1"))  # Of the same size, so that only its time tells.
    assert answers(db, "SELECT sum(n) FROM f") == [(9,)]
    assert names_in(hdfs_folder) == [name]


def test_a_folder_is_not_replaced(db, hdfs_folder):
    db.execute(export(f"{hdfs_folder}/n.csv", 3))
    assert sqlstate_of(db, export(hdfs_folder, 3)) == "42809"
    assert names_in(hdfs_folder) == ["n.csv"]


def test_a_pattern_is_imported_and_its_bad_rows_are_kept(db, hdfs_folder):
    for last in (3, 4):
        db.execute(export(f"{hdfs_folder}/{last}.csv", last))
    db.execute("CREATE TABLE t (n int CHECK (n < 4))")
    bad = f"MAX_BAD 1, BAD_FILE '{hdfs_folder}/bad.txt'"
    db.execute(f"COPY t FROM '{hdfs_folder}/*.csv' (FORMAT csv, HEADER, {bad})")
    assert rows(db, "SELECT count(*), sum(n) FROM t") == [(6, 12)]
    system, path = Place(f"{hdfs_folder}/bad.txt").reach()
    assert b"/4.csv,5," in system.cat_file(path)


def test_a_dataset_is_consolidated_pruned_and_cached(db, hdfs_folder):
    db.execute(f"CREATE DATASET d (n int, p int) LOCATION '{hdfs_folder}' PARTITION BY (p)")
    for _ in range(2):
        db.execute("INSERT INTO d SELECT n, n % 3 FROM generate_series(1, 9) n")
    db.execute("CONSOLIDATE d")
    query = "SELECT sum(n) FROM d WHERE p = 1"
    assert answers(db, query) == [(24,)]
    plan = plan_of(db, query, "ANALYZE")
    assert "Files: 1 of 3" in plan and "Tier: memory=" in plan


@pytest.mark.parametrize("is_dataset", [False, True])
def test_a_forked_child_is_refused_and_ends(db, tmp_path, hdfs_folder, is_dataset):
    program = """
import os, signal, sys, splicepy
def read():
    with splicepy.connect(sys.argv[1]) as db:
        print(db.execute("SELECT count(n) FROM f").fetchone()[0], flush=True)
read()
if child := os.fork():
    signal.signal(signal.SIGALRM, lambda *_: os.kill(child, signal.SIGKILL))
    signal.alarm(60)
    print(os.wait()[1])
    read()
else:
    try:
        read()
    except splicepy.Error as error:
        print(error.sqlstate)
"""
    if is_dataset:
        db.execute(f"CREATE DATASET f (n int) LOCATION '{tmp_path}/f'")
        db.execute("INSERT INTO f SELECT generate_series(1, 3)")
    else:
        db.execute(export(f"{hdfs_folder}/n.parquet", 3))
        db.execute(f"CREATE FOREIGN TABLE f LOCATION '{hdfs_folder}'")
    command = [sys.executable, "-W", "ignore", "-c", program, tmp_path / "db"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.stdout.split(), done.stderr) == (["3", "55006", "0", "3"], "")


def test_without_the_extra_the_error_names_it(db, hdfs_folder, monkeypatch):
    monkeypatch.setattr(extras, "has_extra", lambda extra: extra != "hdfs")
    with pytest.raises(db.NotSupportedError, match='the "hdfs" extra'):
        db.execute(export(f"{hdfs_folder}/n.csv", 3))
