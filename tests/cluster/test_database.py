"""A database on real HBase, used by several processes and by the commands."""

import os
import socket
import subprocess
import sys
from contextlib import closing, suppress

import happybase
import pytest

import splicepy
from splicepy.cli.main import main
from splicepy.cluster.address import parse_address
from splicepy.cluster.secret import SECRET_FILE_VARIABLE, create_secret
from splicepy.cluster.zookeeper import ZooKeeper
from splicepy.storage.contract import Put
from splicepy.storage.hbase import HBaseStore
from splicepy.txn.cluster import election
from tests.stress.crowd import assert_check_is_clean
from tests.stress.histories import forbidden, run_history
from tests.support.errors import fails_with
from tests.support.transactions import stored_versions

SCHEMA = """
    CREATE TABLE maker (id serial PRIMARY KEY, name text UNIQUE);
    CREATE TABLE part (maker int REFERENCES maker, weight numeric(6, 2), note text);
    CREATE INDEX ON part (weight);
    CREATE VIEW heavy AS SELECT name, count(*) FROM maker JOIN part ON maker = id
        WHERE weight > 10 GROUP BY name;
    INSERT INTO maker (name) SELECT 'maker ' || n FROM generate_series(1, 20) n;
    INSERT INTO part SELECT 1 + n % 20, n / 7.0, 'note ' || n FROM generate_series(1, 9000) n;
    DELETE FROM part WHERE maker = 3
"""


@pytest.fixture
def cluster_db(hbase_url):
    with splicepy.connect(hbase_url, autocommit=True) as connection:
        yield connection


def shell(url, statement, **variables):
    command = [sys.executable, "-m", "splicepy", "shell", url, "--csv", "-c", statement]
    return subprocess.run(command, capture_output=True, text=True, env=os.environ | variables)


def contents(target):
    with splicepy.connect(target) as connection:
        names = ("maker", "part", "heavy")
        return [sorted(connection.execute(f"SELECT * FROM {name}").fetchall()) for name in names]


def test_processes_see_one_anothers_commits_and_ddl_at_once(cluster_db, hbase_url):
    cluster_db.execute("CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1)")
    assert cluster_db.execute("SELECT * FROM t").fetchall() == [(1,)]
    change = "ALTER TABLE t ADD v text DEFAULT 'old'; INSERT INTO t SELECT id + 1, 'new' FROM t"
    assert shell(hbase_url, change).stderr == ""
    assert cluster_db.execute("SELECT * FROM t").fetchall() == [(1, "old"), (2, "new")]


def test_a_backup_goes_onto_the_cluster_and_comes_back(db, tmp_path, hbase_url):
    db.execute(SCHEMA)
    assert main(["backup", str(tmp_path / "db"), str(tmp_path / "out")]) == 0
    assert main(["restore", str(tmp_path / "out"), hbase_url]) == 0
    assert_check_is_clean(hbase_url)
    assert contents(hbase_url) == contents(tmp_path / "db")
    assert main(["backup", hbase_url, str(tmp_path / "back")]) == 0
    with splicepy.connect(hbase_url, autocommit=True) as connection:
        assert connection.execute(
            "INSERT INTO maker (name) VALUES ('') RETURNING id"
        ).fetchone() == (21,)
        connection.execute("INSERT INTO part VALUES (21, 99); DELETE FROM part WHERE maker = 4")
        connection.execute("CREATE TABLE later (id int)")
    assert main(["backup", hbase_url, str(tmp_path / "back")]) == 0
    assert len(list((tmp_path / "back").glob("*-incremental.gz"))) == 1
    assert main(["restore", str(tmp_path / "back"), str(tmp_path / "again")]) == 0
    assert_check_is_clean(tmp_path / "again")
    assert contents(tmp_path / "again") == contents(hbase_url)


def test_a_database_in_use_is_not_restored_over(db, cluster_db, tmp_path, hbase_url, capsys):
    assert main(["backup", str(tmp_path / "db"), str(tmp_path / "out")]) == 0
    cluster_db.execute("CREATE TABLE mine AS SELECT 1")
    assert main(["restore", str(tmp_path / "out"), hbase_url]) == 1
    assert "55000" in capsys.readouterr().err
    assert cluster_db.execute("SELECT * FROM mine").fetchall() == [(1,)]


def test_checking_a_misspelt_database_does_not_make_it(hbase_url, capsys):
    assert main(["check", hbase_url]) == 1
    assert "3D000" in capsys.readouterr().err
    with closing(HBaseStore(parse_address(hbase_url))) as store:
        assert not store.exists()


def test_vacuum_removes_old_versions_aborted_loads_and_dropped_tables(cluster_db, hbase_url):
    cluster_db.execute("CREATE TABLE t (id int PRIMARY KEY, n int); CREATE TABLE gone (id int)")
    cluster_db.execute("INSERT INTO t VALUES (1, 0), (2, 0); DROP TABLE gone")
    for _ in range(3):
        cluster_db.execute("UPDATE t SET n = n + 1")
    cluster_db.execute("DELETE FROM t WHERE id = 2")
    cluster_db.execute("SET write_buffer = '1kB'")
    cluster_db.execute("BEGIN; INSERT INTO t SELECT generate_series(10, 200); ROLLBACK")
    cluster_db.execute("SET version_retention = 0")
    cluster_db.execute("VACUUM")
    with closing(HBaseStore(parse_address(hbase_url))) as store:
        (table,) = store.tables()
        # The tombstone stays, in case a late put would bring its row back.
        assert [bool(value) for _, value in stored_versions(store, table)] == [True, False]
    assert cluster_db.execute("SELECT * FROM t").fetchall() == [(1, 3)]


def test_stamps_pass_over_a_dropped_table_but_not_a_disabled_one(hbase_url):
    address, stamps = parse_address(hbase_url), Put(20000, 1, [b"k"], [b"stamp"])
    with closing(HBaseStore(address)) as store:
        store.create_table(stamps.table)
        with closing(happybase.Connection(address.host, address.port)) as hbase:
            hbase.disable_table(store.name_of(stamps.table))
        hasty = HBaseStore(parse_address(f"{hbase_url}&timeout=1"))
        with closing(hasty), pytest.raises(splicepy.OperationalError, match="HBase"):
            hasty.stamp(stamps)
        store.drop_table(stamps.table)
        store.stamp(stamps)
        store.delete(stamps.table, stamps.keys, [1])
        with fails_with("55000"):
            store.put(stamps)
        with fails_with("55000"):
            store.get(stamps.table, b"k", 2)
        assert store.tables() == []


def test_a_key_too_long_for_hbase_is_refused(cluster_db):
    cluster_db.execute("CREATE TABLE t (k text PRIMARY KEY)")
    cluster_db.execute("INSERT INTO t VALUES (repeat('k', 32600))")
    with fails_with("54000"):
        cluster_db.execute("INSERT INTO t VALUES (repeat('k', 32700))")
    assert cluster_db.execute("SELECT length(k) FROM t").fetchall() == [(32600,)]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("level", "mode"),
    [("read committed", "wait"), ("repeatable read", "fail"), ("serializable", "optimistic")],
)
def test_histories_stay_clean_while_the_schema_changes(hbase_url, level, mode):
    anomalies, commits = run_history(hbase_url, 1, level, mode, rounds=50)
    assert forbidden(anomalies, level) == {}
    assert commits > 10
    assert_check_is_clean(hbase_url)


def test_the_oracle_refuses_another_secret_and_plain_text(cluster_db, hbase_url, tmp_path):
    create_secret(tmp_path / "other")
    refused = shell(hbase_url, "SELECT 1", **{SECRET_FILE_VARIABLE: str(tmp_path / "other")})
    assert "different secret" in refused.stderr
    address = parse_address(hbase_url)
    with closing(ZooKeeper(address)) as zookeeper:
        leader = election.leader(zookeeper, address.database)
    with socket.create_connection((leader.host, leader.port), timeout=30) as plain:
        plain.sendall(b"\0\0\0\4call")
        with suppress(ConnectionResetError):
            assert plain.recv(100)[:1] in (b"", b"\x15")  # Nothing, or TLS's alert.
    assert cluster_db.execute("SELECT 1").fetchall() == [(1,)]


def test_a_closed_port_is_named(hbase_url):
    address = parse_address(hbase_url)
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        nowhere = f"127.0.0.1:{unused.getsockname()[1]}"
        for url, name in (
            (f"hbase://{nowhere}/d?zookeeper={address.zookeeper}", "HBase"),
            (f"hbase://{address.gateway}/d?zookeeper={nowhere}&timeout=1", "ZooKeeper"),
        ):
            with pytest.raises(splicepy.OperationalError, match=f"{name}.* at {nowhere}") as caught:
                splicepy.connect(url)
            assert caught.value.sqlstate == "08001"


@pytest.mark.parametrize(
    "url",
    [
        "hbase://localhost/db",
        "hbase://localhost/?zookeeper=localhost",
        "hbase://localhost/a.b?zookeeper=localhost",
        "hbase://localhost:port/db?zookeeper=localhost",
        "hbase:///db?zookeeper=localhost",
        "hbase://localhost/db?zookeeper=",
        "hbase://localhost/db?zookeeper=localhost&timeout=nan",
        "hbase://localhost/db?zookeeper=localhost&tmeout=5",
    ],
)
def test_a_malformed_url_is_refused(url):
    with pytest.raises(splicepy.OperationalError, match="invalid cluster URL"):
        parse_address(url)


def test_a_url_has_default_ports():
    address = parse_address("hbase://[::1]/db?zookeeper=one,two:5&timeout=2")
    assert str(address) == "hbase://[::1]:9090/db?zookeeper=one:2181,two:5&timeout=2"
