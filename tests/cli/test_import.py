import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pexpect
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
        ("t", "db", ["42809", "directory"]),
        ("u", "a.csv", ["42P01", '"u"']),
    ],
)
def test_a_failure_imports_nothing(target, tmp_path, capsys, table, second, words):
    (tmp_path / "a.csv").write_text("id\n1\n")
    assert main(["import", target, table, str(tmp_path / "a.csv"), str(tmp_path / second)]) == 1
    message = capsys.readouterr().err
    assert all(word in message for word in words), message
    assert stored(target) == []


def test_a_mistyped_target_is_not_created(tmp_path, capsys):
    assert main(["import", str(tmp_path / "bd"), "t", "a.csv"]) == 1
    assert "3D000" in capsys.readouterr().err
    assert not (tmp_path / "bd").exists()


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
    path.write_text("id\n" + "\n".join(map(str, range(1_500_000))))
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
