import gzip
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pexpect
import psycopg
import pytest

import splicepy
from splicepy.cli.main import main

COMMAND = [sys.executable, "-m", "splicepy", "import"]


@pytest.fixture
def target(tmp_path):
    with splicepy.connect(tmp_path / "db", autocommit=True) as connection:
        connection.execute("CREATE TABLE t (id int PRIMARY KEY, day date, price numeric)")
    return str(tmp_path / "db")


def stored(target):
    with splicepy.connect(target) as connection:
        return connection.execute("SELECT id, day::text, price::text FROM t").fetchall()


def test_options_reach_the_reader(target, tmp_path, capsys):
    path = tmp_path / "a.txt"
    path.write_text("Größen\nid\tday\tprice\n1\t01/02/2024\t1,5\n2\t-\t-\n", encoding="cp1252")
    options = "--delimiter tab --null - --encoding cp1252 --date-order dmy --decimal-comma"
    assert main(["import", target, "public.T", str(path), "--skip-lines=1", *options.split()]) == 0
    assert capsys.readouterr() == ("imported 2 rows into public.T\n", "")
    assert stored(target) == [(1, "2024-02-01", "1.5"), (2, None, None)]


@pytest.mark.parametrize(
    ("table", "second", "words"),
    [
        ("t", "a.csv", ["23505", "(id)=(1)", 'a.csv", line 2, column id']),
        ("t", "missing.csv", ["58P01", "missing.csv"]),
        ("t", "*.tsv", ["58P01", "*.tsv"]),
        ("nowhere.u", "a.csv", ["3F000", '"nowhere"']),
    ],
)
def test_a_failure_imports_nothing(target, tmp_path, capsys, table, second, words):
    (tmp_path / "a.csv").write_text("id\n1\n")
    assert main(["import", target, table, str(tmp_path / "a.csv"), str(tmp_path / second)]) == 1
    message = capsys.readouterr().err
    assert all(word in message for word in words), message
    assert stored(target) == []


def test_a_missing_database_and_table_are_created_and_shown(tmp_path, capsys):
    new = str(tmp_path / "new")
    assert main(["import", new, "t", str(tmp_path / "a.csv")]) == 1
    assert not (tmp_path / "new").exists()
    (tmp_path / "a.csv").write_text("ID,Day,Price\n1,2024-01-31,1.50\n")
    assert main(["import", new, "t", str(tmp_path / "a.csv"), "--key", "ID"]) == 0
    shown = " ".join(capsys.readouterr().out.split())
    columns = "id bigint, day date, price numeric, PRIMARY KEY (id)"
    assert shown.replace('"', "") == f"CREATE TABLE t ( {columns} ); imported 1 row into t"
    assert stored(new) == [(1, "2024-01-31", "1.50")]


def test_standard_input_with_bad_rows(target, tmp_path):
    words = ["-", "--compression", "gzip", "--max-bad", "1", "--bad-file", tmp_path / "bad.csv"]
    content = gzip.compress(b"id\n1\nx\n")
    done = subprocess.run([*COMMAND, target, "t", *words], input=content, capture_output=True)
    assert done.stdout.decode().startswith("imported 1 row into t\nrejected 1 row, kept in")
    assert "standard input,3,id,22P02" in (tmp_path / "bad.csv").read_text()
    assert stored(target) == [(1, None, None)]


def test_into_a_server(server_url, tmp_path):
    def run(name, content, *words):
        (tmp_path / name).write_text(content)
        assert main(["import", server_url, "t", str(tmp_path / name), *words]) == 0

    run("a.jsonl", '{"id": 1, "n": 5, "doc": {"a": 1}}\n{"id": 2, "n": 6}\n', "--key", "id")
    run("b.csv", "id,n\n2,7\n3,x\n4,8\n4,9\n", "--upsert", "--max-bad", "1")
    with psycopg.connect(server_url) as connection:
        rows = connection.execute("SELECT * FROM t ORDER BY id").fetchall()
    assert rows == [(1, 5, {"a": 1}), (2, 7, None), (4, 9, None)]
    assert main(["export", server_url, "SELECT id, n FROM t ORDER BY 1;", f"{tmp_path}/o.tsv"]) == 0
    assert (tmp_path / "o.tsv").read_text() == "id\tn\n1\t5\n2\t7\n4\t9\n"


def test_a_terminal_gets_a_progress_bar(target, tmp_path):
    (tmp_path / "a.csv").write_text("id\n1\n")
    arguments = [*COMMAND[1:], target, "t", str(tmp_path / "a.csv")]
    output = pexpect.spawn(sys.executable, arguments, encoding="utf-8").read()
    assert "B/s" in output
    assert "imported 1 row into t" in output


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except OSError:
        return False


@pytest.mark.skipif(sys.platform != "linux", reason="finds the workers in /proc")
@pytest.mark.parametrize("ending", ["ctrl-c", "killed", "worker killed"])
def test_a_stopped_import_leaves_no_rows_and_no_workers(target, tmp_path, ending):
    path = tmp_path / "a.csv"
    path.write_text("id\n" + "\n".join(map(str, range(3_000_000))))
    with subprocess.Popen(
        [*COMMAND, target, "t", str(path), "--jobs", "2"],
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        children = Path(f"/proc/{process.pid}/task/{process.pid}/children")
        while len(workers := children.read_text().split()) < 2:
            assert process.poll() is None
            time.sleep(0.01)
        while ending == "killed" and not any(Path(target).rglob("*.sst")):  # Rows are in the store.
            assert process.poll() is None
            time.sleep(0.01)
        if ending == "ctrl-c":
            os.killpg(process.pid, signal.SIGINT)
            expected = 130, "interrupted: nothing was imported\n"
        elif ending == "killed":
            process.kill()
            expected = -signal.SIGKILL, ""
        else:
            os.kill(int(workers[0]), signal.SIGKILL)
            expected = 1, "ERROR:  58030: an import worker ended unexpectedly\n"
        message = process.stderr.read()  # The workers share it, so this waits for them too.
        assert (process.wait(), message) == expected
    for _ in range(500):
        if not any(map(is_running, workers)):
            break
        time.sleep(0.01)
    assert not any(map(is_running, workers))
    assert stored(target) == []
