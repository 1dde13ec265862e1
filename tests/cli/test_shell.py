"""The shell with -c, -f and a pipe: order, stopping, exit status and messages."""

import re
import signal
import subprocess
import sys
import threading
import tracemalloc
from pathlib import Path

import pytest

import splicepy
from splicepy.cli.shell.tables import Grid, aligned_lines
from tests.support.shell import SPLICEPY, shell


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Run the shell in this process, on a database that has a table t."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments, stdin=b""):
        done = shell("db", *arguments, stdin=stdin)
        return done.returncode, done.stdout, done.stderr

    run("-c", "CREATE TABLE t (a int PRIMARY KEY, b text)")
    return run


def keys(run):
    return run("--csv", "-c", "SELECT a FROM t ORDER BY a")[1].split()[1:]


def test_steps_run_in_order(run):
    Path("two.sql").write_text("SELECT 2 AS n")
    steps = "-c", "SELECT 1 AS n", "-f", "two.sql", "-f", "-", "-c", "\\echo 4"
    assert run("--csv", *steps, stdin=b"SELECT 3 AS n;") == (0, "n\n1\nn\n2\nn\n3\n4\n", "")


def test_a_text_is_one_transaction_and_stops_the_steps(run):
    text = "INSERT INTO t VALUES (1); SELECT * FROM generate_series(1, 1500); SELECT 1 / 0"
    status, out, err = run("-c", text, "-c", "INSERT INTO t VALUES (2)")
    assert (status, err) == (1, "ERROR:  22012: division by zero\n")
    assert out.endswith("(1500 rows)\n\n")
    assert keys(run) == []


def test_a_script_stops_at_the_line_of_its_first_error(run):
    Path("in").mkdir()
    Path("in/outer.sql").write_text("\\ir inner.sql\nINSERT INTO t VALUES (9);")
    Path("in/inner.sql").write_text(
        "COPY t FROM stdin;\n1\tx\n2\t\\N\n\\.\n\nSELECT a,\n  nope FROM t;\nDELETE FROM t;"
    )
    assert run("-f", "in/outer.sql") == (
        1,
        "COPY 2\n",
        'in/inner.sql:7: ERROR:  42703: column "nope" does not exist\n'
        "LINE 2:   nope FROM t\n"
        "          ^\n",
    )
    assert keys(run) == ["1", "2"]


def test_a_script_may_go_on_after_errors_without_running_data_as_sql(run):
    script = b"""\\set ON_ERROR_STOP off
INSERT INTO t VALUES (1);
INSERT INTO t VALUES (1);
COPY t FROM stdin (nonsense);
DELETE FROM t;
\\.
DROP TABLE IF EXISTS u;
INSERT INTO t VALUES (2);
\\q
INSERT INTO t VALUES (3);"""
    status, _, err = run(stdin=script)
    assert status == 1
    assert "<stdin>:3: ERROR:  23505" in err
    assert "\nDETAIL:  Key (a)=(1) already exists.\n<stdin>:4: ERROR" in err
    assert '<stdin>:7: NOTICE:  table "u" does not exist, skipping' in err
    assert keys(run) == ["1", "2"]


@pytest.mark.parametrize(
    ("script", "message"),
    [
        (b"SELECT 'open;\n", ":1: ERROR:  42601: unterminated quoted string"),
        (b"\nINSERT INTO t VALUES (1,", ":2: ERROR:  42601: syntax error at end of input"),
        (b"/* open", "unterminated /* comment"),
        (b"\nSELECT 'caf\xe9';", ':2: ERROR:  22021: invalid byte sequence for encoding "UTF8"'),
        (b"COPY t FROM stdin;\n1\tx\n2\t\xff\n\\.\n", 'line 3 of "<stdin>"'),
        (b"COPY t FROM stdin;\n1\tcut sho", "ends inside the data of a COPY"),
        (b"COPY t FROM stdin;\n1\tx\nno\ty\n\\.\n", "22P02"),
        (b"COPY t TO PROGRAM 'x';", "0A000"),
        (b"SELECT '\0';", "22021"),
        (b"\\nope", "invalid command \\nope"),
        (b"\\i", "missing required argument"),
        (b"\\i 'open", "unterminated quoted string"),
        (b"\\i nowhere.sql", 'could not read file "nowhere.sql": No such file'),
        (b"\\i db", "Is a directory"),
        (b"\\x maybe", "takes on or off"),
        (b"\\set name 1", "0A000"),
        (b"\\d nope", 'did not find any relation named "nope"'),
        (b"\\dt a.b.c", "too many dotted names"),
        (b"\\restrict k\n\\i x", "backslash commands are restricted"),
        (b"\\restrict k\n\\unrestrict j", "wrong key"),
        (b"\\copy t to program 'x'", "0A000"),
        (b"\\copy t to 'db'", 'could not write file "db": Is a directory'),
        (b"\\copy (SELECT a FROM t)", "FROM or TO"),
    ],
)
def test_bad_input_is_named_and_changes_nothing(run, script, message):
    status, out, err = run(stdin=script)
    assert (status, out) == (1, "")
    assert message in err
    assert keys(run) == []


def test_a_script_that_includes_itself_is_stopped(run):
    Path("loop.sql").write_text("\\i loop.sql")
    status, _, err = run("-f", "loop.sql")
    assert (status, err.count("ERROR"), "54000" in err) == (1, 1, True)


def test_an_open_transaction_is_rolled_back_with_a_warning(run):
    status, _, err = run("-c", "BEGIN", "-c", "INSERT INTO t VALUES (1)")
    assert (status, err) == (0, "WARNING:  the open transaction was rolled back\n")
    assert keys(run) == []


def test_copy_from_a_file_and_from_standard_input(run):
    Path("it's.csv").write_bytes(b'\xef\xbb\xbfb,a\r\n"x\r\ny",1\r\n')
    assert run("-c", "\\copy t (b, a) from 'it''s.csv' csv header") == (0, "COPY 1\n", "")
    assert run("-c", "COPY t FROM STDIN CSV;", stdin=b"2,z") == (0, "COPY 1\n", "")
    assert run("--csv", "-c", "SELECT * FROM t ORDER BY a")[1] == 'a,b\n1,"x\r\ny"\n2,z\n'


def test_lists_follow_the_search_path_and_the_transaction(run):
    script = rb"""BEGIN; CREATE SCHEMA s; CREATE TABLE s.u (n serial);
        CREATE VIEW v AS SELECT a FROM t;
        \d
        \dt *.*
        \di
        \dv
        \ds s.
        \ds s.*
        CREATE MATERIALIZED VIEW s.m AS SELECT 1;
        \dm s.*
        \dn s
        CREATE ROLE staff; CREATE ROLE ann LOGIN CREATEROLE IN ROLE staff;
        \du *a*
        CREATE TYPE mood AS ENUM ('low', 'high');
        \dT+"""
    heading = "Schema,Name,Type,Owner"
    assert run("--csv", stdin=script)[1].split("\n") == [
        *(heading, "public,t,table,splicepy", "public,v,view,splicepy"),
        *(heading, "public,t,table,splicepy", "s,u,table,splicepy"),
        *(f"{heading},Table", "public,t_pkey,index,splicepy,t"),
        *(heading, "public,v,view,splicepy"),
        *(heading, "s,u_n_seq,sequence,splicepy"),
        *(heading, "s,m,materialized view,splicepy"),
        *("Name,Owner", "s,splicepy"),
        *("Role name,Attributes,Member of", "ann,Create role,{staff}", "staff,Cannot login,{}"),
        *("Schema,Name,Description,Elements", 'public,mood,,"low', 'high"', ""),
    ]


def test_describing_a_view_and_a_sequence(run):
    run("-c", "CREATE VIEW v AS SELECT a FROM t; CREATE TABLE u (n smallserial)")
    assert re.search(r"View definition:\n SELECT (t\.)?a\s+FROM t;\n\n$", run("-c", "\\d v")[1])
    assert run("-c", "\\d u_n_seq")[1].endswith(
        "|     1 |       1 |   32767 |         1 | no      |     1\nOwned by: public.u.n\n\n"
    )


def test_a_directory_in_use_is_shared_and_a_foreign_one_refused(db, tmp_path):
    db.execute("CREATE TABLE t AS SELECT 7 AS n")
    command = [*SPLICEPY, "shell", tmp_path / "db", "--csv", "-c", "TABLE t"]
    assert subprocess.run(command, capture_output=True, text=True).stdout == "n\n7\n"
    done = shell(tmp_path, "-c", "SELECT 1")
    assert (done.returncode, "not a splicepy database" in done.stderr) == (1, True)


def test_an_interrupt_ends_a_wait_for_a_lock(run):
    with splicepy.connect("db") as holder:
        holder.execute("INSERT INTO t VALUES (1)")
        finished = threading.Event()

        def interrupt_the_statement():
            while not finished.wait(0.2):
                if signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
                    signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
                    return

        threading.Thread(target=interrupt_the_statement).start()
        status, _, err = run("-c", "INSERT INTO t VALUES (1)")
        finished.set()
    assert (status, "57014" in err) == (130, True)


def start(*arguments):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    return subprocess.Popen([*SPLICEPY, "shell", ":memory:", *arguments], **pipes)


ENDLESS = "SELECT * FROM generate_series(1, 1000000000000)"


def test_csv_streams_and_stops_when_its_reader_leaves():
    with start("--csv", "-c", ENDLESS) as process:
        assert process.stdout.read(20) == b"generate_series\n1\n2\n"
        process.stdout.close()
        assert (process.wait(), process.stderr.read()) == (141, b"")


def test_an_interrupt_ends_printing_and_the_steps():
    with start("--csv", "-c", ENDLESS, "-c", "\\echo later") as process:
        process.stdout.read(20)
        process.send_signal(signal.SIGINT)
        out, err = process.communicate()
    assert (process.returncode, b"57014" in err, b"later" in out) == (130, True, False)


@pytest.mark.parametrize("redirection", ["<&-", ">&-"])
def test_a_closed_stream_is_named(redirection):
    command = ["sh", "-c", f'"$@" {redirection}', "sh", *SPLICEPY, "shell", ":memory:"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, done.stderr.endswith("put is closed\n")) == (1, True)


def test_scripts_do_not_import_the_prompt():
    code = (
        "import sys; from splicepy.cli.main import main; main(['shell', ':memory:', '-c', ''])\n"
        "sys.exit('prompt_toolkit' in sys.modules or 'pygments' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_aligned_rows_wait_on_disk():
    batches = ([[f"{n:1000}"] for n in range(500)] for _ in range(80))  # 40 MB.
    tracemalloc.start()
    try:
        count = sum(1 for _ in aligned_lines(Grid(["a"], batches), expanded=False))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert (count, peak < 15e6) == (40_004, True)
