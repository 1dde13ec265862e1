"""`shell` and `import` with a postgresql:// URL, against PostgreSQL and our own server."""

import os
import signal
import socket
import subprocess
from pathlib import Path

import pexpect
import psycopg
import pytest

from splicepy.cli.main import main
from tests.support.shell import SPLICEPY, shell
from tests.support.transactions import eventually

SCRIPT = r"""\set ON_ERROR_STOP off
CREATE TABLE t (a int PRIMARY KEY, b text);
DROP TABLE IF EXISTS u;
COPY t FROM stdin;
1	x
2	\N
\.
COPY t FROM stdin (nonsense);
DELETE FROM t;
\.
INSERT INTO t SELECT n FROM generate_series(3, 2002) n RETURNING a;
\copy (SELECT a, b FROM t WHERE a < 3 ORDER BY 1) TO 'out.bin' (FORMAT binary)
BEGIN;
TRUNCATE t;
\copy t FROM 'out.bin' (FORMAT binary)
COPY t TO stdout CSV HEADER;
SELECT a,
  nope FROM t;
SELECT 1;
"""
TABLE = """
    CREATE TABLE t (id int PRIMARY KEY, day date, price numeric(5,2) CHECK (price > 0),
        note varchar(8) DEFAULT 'none', up int REFERENCES t, tags text[], at timestamptz)
"""
ROWS = "SELECT id, day, price, note, up, tags, at AT TIME ZONE 'UTC' FROM t ORDER BY id"
IMPORTS = {
    "options": (
        ['ID; Day;price;note\n1;01/02/2024;1,5;"a\\\tb\n"\n\n2;;;""\n', "up,id\n4,3\n,4\n"],
        "--date-order dmy --decimal-comma",
    ),
    "a later file's row": (["id,up\n1,2\n", "up,id\n1,2\n"], ""),
    "types": (['id,tags,at\n1,"{a,""b c""}",2024-01-02 03:04\n'], ""),
    "warning": (['id,note\n1,a "b" c\n'], ""),
    "ambiguous date": (["id,day\n1,01/02/2024\n"], ""),
    "bad cell": (["id\n1\n", 'id,note,price\n2,"a\nb",1\n3,c,"1,5"\n'], ""),
    "too long": (["id,note\n1,abcdefghi\n"], ""),
    "duplicate before a bad cell": (['id,note\n1,"a\nb"\n\n2,b\n1,c\nx,d\n'], ""),
    "duplicate in the second file": (["id\n1\n2\n", "id\n3\n2\n"], ""),
    "bad cell before the parent": (["id,up\n1,3\nx,\n3,\n"], ""),
    "unknown column": (["id,nope\n1,2\n"], ""),
    "short row": (["id,note\n1\n"], ""),
    "no rows": (["id\n"], ""),
}


@pytest.fixture(autouse=True)
def in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("PGPASSWORD", raising=False)
    monkeypatch.setenv("PGPASSFILE", str(tmp_path / "pgpass"))


def test_a_script_gives_what_it_gives_on_a_directory(server_url):
    remote, local = shell(server_url, stdin=SCRIPT), shell(":memory:", stdin=SCRIPT)
    assert remote.stdout.endswith("0 2000\nCOPY 2\nBEGIN\nTRUNCATE TABLE\nCOPY 2\na,b\n1,x\n2,\n")
    assert (remote.returncode, remote.stdout) == (1, local.stdout)
    for done in (remote, local):
        lines = [line for line in done.stderr.split("\n") if not line.startswith(("LINE 1", " "))]
        assert lines[0] == '<stdin>:3: NOTICE:  table "u" does not exist, skipping'
        assert lines[1].startswith("<stdin>:8: ERROR:  42601")
        assert lines[2].startswith('<stdin>:18: ERROR:  42703: column "nope" does not exist')
        assert "25P02" in lines[-3]
        assert lines[-2] == "WARNING:  the open transaction was rolled back"


def test_a_copy_that_is_cut_short_or_misplaced_loads_nothing(server_url):
    shell(server_url, "-c", "CREATE TABLE t (a int)")
    assert "ends inside the data" in shell(server_url, stdin="COPY t FROM stdin;\n1\n").stderr
    for copy in ("COPY t FROM stdin", "COPY t TO stdout"):
        go_on = "-c", "\\set ON_ERROR_STOP off", "--csv"
        done = shell(server_url, *go_on, "-c", f"SET work_mem = '9MB'; {copy}", "-c", "TABLE t")
        assert ("0A000" in done.stderr, done.stdout) == (True, "a\n")


def start(url, statement):
    pipes = dict.fromkeys(("stdout", "stderr"), subprocess.PIPE)
    return subprocess.Popen([*SPLICEPY, "shell", url, "--csv", "-c", statement], **pipes)


def test_an_interrupt_cancels_a_wait_at_the_server(server_url):
    with psycopg.connect(server_url) as holder, psycopg.connect(server_url, autocommit=True) as spy:
        holder.execute(
            "CREATE TABLE t (a int PRIMARY KEY); COMMIT; BEGIN; INSERT INTO t VALUES (1)"
        )
        with start(server_url, "INSERT INTO t VALUES (1)") as process:
            eventually(lambda: spy.execute("SELECT FROM pg_locks WHERE NOT granted").rowcount)
            process.send_signal(signal.SIGINT)
            assert (process.wait(30), b"57014" in process.stderr.read()) == (130, True)


def test_rows_stream_until_their_reader_leaves(server_url):
    with start(server_url, "SELECT generate_series(1, 1000000000000) AS n") as process:
        assert process.stdout.read(6) == b"n\n1\n2\n"
        process.stdout.close()
        assert (process.wait(30), process.stderr.read()) == (141, b"")


def test_a_lost_connection_ends_the_run(postgres_url):
    script = "\\set ON_ERROR_STOP off\nSELECT pg_terminate_backend(pg_backend_pid());\n\\echo on"
    done = shell(postgres_url, stdin=script)
    assert (done.returncode, done.stdout, "57P01" in done.stderr) == (1, "", True)


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://u:s3cret@127.0.0.1:{}/db",
        "postgresql://u:x@s3cret@127.0.0.1:{}/db",
        "postgresql://u:s3cret/x@127.0.0.1:{}/db",
        "postgresql://u:s3cret%zz@127.0.0.1:{}/db",
        "postgres://u:s3cret@[::1:{}/db",
        "postgres://127.0.0.1:{}/db?password=s3cret&nope=1",
    ],
)
def test_a_failure_to_connect_shows_no_password(url):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        done = shell(url.format(deaf.getsockname()[1]), "-c", "SELECT 1")
    assert (done.returncode, "08001" in done.stderr, "s3cret" in done.stderr) == (1, True, False)


def test_a_password_comes_from_the_environment_or_the_terminal(own_server, tmp_path, monkeypatch):
    with psycopg.connect(own_server, autocommit=True) as admin:
        admin.execute("CREATE ROLE ann LOGIN PASSWORD 's3cret'")
        try:
            url, who = own_server.replace("//splicepy@", "//ann@"), "SELECT current_user"
            assert "PGPASSWORD" in shell(url, "-c", who).stderr
            words = [*SPLICEPY[1:], "shell", url, "--csv", "-c", who]
            child = pexpect.spawn(SPLICEPY[0], words, env=os.environ, encoding="utf-8")
            child.expect("Password: ")
            child.sendline("s3cret")
            assert child.read().split() == ["current_user", "ann"]
            monkeypatch.setenv("PGPASSWORD", "wr0ng")
            message = shell(url, "-c", who).stderr
            assert "28P01" in message and "wr0ng" not in message
            monkeypatch.setenv("PGPASSWORD", "s3cret")
            assert "ann" in shell(url, "-c", who).stdout
        finally:
            admin.execute("DROP ROLE ann")


def test_imports_give_what_they_give_on_a_directory(server_url, capsys):
    def outcome(target, paths, options):
        shell(target, "-c", "TRUNCATE t")
        status = main(["import", target, "T", *paths, *options.split()])
        return status, *capsys.readouterr(), shell(target, "-c", ROWS).stdout

    for target in (server_url, "db"):
        assert shell(target, "-c", TABLE).stderr == ""
    for name, (contents, options) in IMPORTS.items():
        paths = [f"{number}.csv" for number in range(len(contents))]
        for path, content in zip(paths, contents, strict=True):
            Path(path).write_text(content)
        assert outcome(server_url, paths, options) == outcome("db", paths, options), name


@pytest.mark.parametrize(
    ("table", "content", "words"),
    [
        ("t", "id,price\n1,1\n\n2,-1\n", ["23514", 'file "a.csv", line 4, column price']),
        ("t", "id,tags\n1,{}\n\n2,{\n", ["22P02", 'file "a.csv", line 4, column tags']),
        ("t", "id,up\n1,2\n", ["23503", "(up)=(2)"]),
        ("nowhere.u", "id\n1\n", ["3F000", '"nowhere"']),
    ],
)
def test_what_the_server_refuses_imports_nothing(server_url, capsys, table, content, words):
    shell(server_url, "-c", TABLE)
    Path("a.csv").write_text(content)
    assert main(["import", server_url, table, "a.csv"]) == 1
    message = capsys.readouterr().err
    assert all(word in message for word in words), message
    assert "(0 rows)" in shell(server_url, "-c", "TABLE t").stdout
