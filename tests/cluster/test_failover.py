"""Real servers are killed and paused under running transactions."""

import signal
import subprocess
import sys
from contextlib import closing, contextmanager

import pytest

import splicepy
from tests.stress.failovers import run_failovers
from tests.support.errors import fails_with

# xdist keeps these together, so that they share one cluster.
pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("failover")]


@contextmanager
def paused(cluster, server):
    cluster.pause(server)
    try:
        yield
    finally:
        cluster.resume(server)


def test_histories_stay_clean_while_servers_die_and_pause(own_cluster, tmp_path):
    anomalies, commits, outages = run_failovers(own_cluster, tmp_path, 1, "serializable")
    assert anomalies == {}
    assert commits > 100
    assert len(outages) == 6


def test_a_change_of_leader_fails_writers_and_spares_readers(own_cluster):
    url = own_cluster.url("change")
    with closing(splicepy.connect(url)) as writer, closing(splicepy.connect(url)) as reader:
        writer.execute("CREATE TABLE seat (id serial PRIMARY KEY, taken boolean)")
        writer.execute("INSERT INTO seat (taken) VALUES (false)")
        writer.commit()
        assert reader.execute("SELECT taken FROM seat").fetchall() == [(False,)]
        writer.execute("UPDATE seat SET taken = true")
        for oracle in ("oracle-0", "oracle-1"):
            own_cluster.kill(oracle)
        try:  # With none standing by, this process comes to lead.
            with fails_with("40001"):
                writer.commit()
            writer.execute("INSERT INTO seat (taken) VALUES (false)")
            writer.commit()
            assert reader.execute("SELECT taken FROM seat").fetchall() == [(False,)]
            assert writer.execute("SELECT count(*), bool_or(taken) FROM seat").fetchone() == (
                2,
                False,
            )
        finally:
            for oracle in ("oracle-0", "oracle-1"):
                own_cluster.restart(oracle)


def test_a_killed_client_leaves_no_lock_and_no_row(own_cluster):
    url = own_cluster.url("killed")
    program = """if True:
        import splicepy, sys
        connection = splicepy.connect(sys.argv[1])
        connection.execute("SET write_buffer = '1kB'")
        connection.execute("INSERT INTO t SELECT generate_series(1, 100)")
        print(flush=True)
        input()
    """
    with closing(splicepy.connect(url, autocommit=True)) as connection:
        connection.execute("CREATE TABLE t (id int PRIMARY KEY)")
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        with subprocess.Popen([sys.executable, "-c", program, url], **pipes) as client:
            assert client.stdout.readline()
            assert connection.execute("SELECT count(*) FROM splicepy.locks").fetchone()[0] >= 100
            client.send_signal(signal.SIGKILL)
        connection.execute("INSERT INTO t VALUES (7)")
        assert connection.execute("SELECT id FROM t").fetchall() == [(7,)]


@pytest.mark.parametrize(("server", "name"), [("gateway", "HBase"), ("zookeeper", "ZooKeeper")])
def test_connecting_to_a_silent_server_names_it(own_cluster, server, name):
    with (
        paused(own_cluster, server),
        pytest.raises(splicepy.OperationalError, match=name) as caught,
    ):
        splicepy.connect(own_cluster.url("silent") + "&timeout=2")
    assert caught.value.sqlstate in ("08001", "08006")


def test_a_statement_names_a_lost_hbase_and_the_connection_recovers(own_cluster):
    with closing(splicepy.connect(own_cluster.url("lost"), autocommit=True)) as patient:
        patient.execute("CREATE TABLE t AS SELECT 1 AS n")
        with closing(splicepy.connect(own_cluster.url("lost") + "&timeout=5", True)) as hasty:
            with (
                paused(own_cluster, "gateway"),
                pytest.raises(splicepy.Error, match="HBase") as lost,
            ):
                hasty.execute("SELECT n FROM t")
            assert lost.value.sqlstate == "08006"
        own_cluster.kill("gateway")
        own_cluster.restart("gateway")
        assert patient.execute("SELECT n FROM t").fetchall() == [(1,)]
