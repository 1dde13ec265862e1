import os
import signal
import socket
import subprocess
import sys
import threading
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress

import happybase
import psutil
import pytest

from splicepy.cluster.address import parse_address
from splicepy.server.devcluster import java
from splicepy.server.devcluster.cluster import REGION_SERVERS, DevCluster
from splicepy.server.devcluster.directory import ClusterDirectory
from tests.support.errors import fails_with

HBASE_ONLY = ("--oracles", "0", "--workers", "0")


def gateway(url):
    address = parse_address(url)
    return closing(happybase.Connection(address.host, address.port, timeout=120_000))


def new_table(connection):
    connection.create_table(name := f"t{uuid.uuid4().hex}", {"f": {}})
    return connection.table(name)


def servers_of(table):
    return [f"{region['server_name'].decode()}:{region['port']}" for region in table.regions()]


def eventually(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def is_gone(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() == psutil.STATUS_ZOMBIE
    return True


@contextmanager
def command(directory, *options):
    words = [sys.executable, "-m", "splicepy", "devcluster", directory, *options]
    with subprocess.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as run:
        try:
            yield run
        finally:
            run.kill()


@pytest.fixture
def programs(tmp_path, monkeypatch, cluster_secret):
    """Put shell scripts in the place of Java and Maven, to make them fail."""
    directory = tmp_path / "bin"
    directory.mkdir()
    monkeypatch.setenv("PATH", f"{directory}{os.pathsep}{os.defpath}")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))

    def install(**scripts):
        for name, script in scripts.items():
            (directory / name).write_text(f"#!/bin/sh\n{script}\n")
            (directory / name).chmod(0o755)

    install(java="echo no heap; exit 3", mvn="mkdir -p target/dependency")
    return install


@pytest.mark.parametrize("missing", ["java", "mvn"])
def test_a_missing_program_is_named(tmp_path, programs, monkeypatch, missing):
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    (tmp_path / "bin" / missing).unlink()
    with fails_with("58P01") as caught:
        DevCluster(tmp_path / "cluster").start()
    assert f'"{missing}"' in caught.value.message
    assert not (tmp_path / "cluster").exists()


def test_a_failed_fetch_leaves_nothing_for_the_next(tmp_path, programs):
    programs(mvn="mkdir -p target/dependency; touch target/dependency/half.jar; exit 1")
    with fails_with("58000") as caught:
        java.fetch_jars(print)
    assert "maven.log" in caught.value.hint

    programs(mvn="echo fetched; mkdir -p target/dependency; touch target/dependency/whole.jar")
    with ThreadPoolExecutor() as threads:
        (jars,) = set(threads.map(java.fetch_jars, [print] * 4))
    assert os.listdir(jars) == ["whole.jar"]
    assert sorted(os.listdir(jars.parent)) == ["jars", "lock", "maven.log"]
    assert (jars.parent / "maven.log").read_text() == "fetched\n"


def test_a_death_at_start_up_names_the_log_and_frees_the_directory(tmp_path, programs):
    log = tmp_path / "cluster" / "logs" / "zookeeper.log"
    for attempts in (1, 2):
        with fails_with("58000") as caught:
            DevCluster(tmp_path / "cluster").start()
        assert "zookeeper exited with status 3" in caught.value.message
        assert str(log) in caught.value.hint
        assert log.read_text() == "no heap\n" * attempts


def test_other_files_are_left_alone(tmp_path, programs):
    before = sorted(tmp_path.rglob("*"))
    with fails_with("55000"):
        DevCluster(tmp_path).start()
    with fails_with("58030"):
        DevCluster(tmp_path / "bin" / "java").start()
    assert sorted(tmp_path.rglob("*")) == before


def test_a_directory_in_use_is_refused(tmp_path, programs):
    with closing(ClusterDirectory(tmp_path / "cluster")), fails_with("55006"):
        DevCluster(tmp_path / "cluster").start()


def test_ports_are_kept_while_they_are_free(tmp_path):
    with closing(ClusterDirectory(tmp_path)) as directory:
        first = directory.choose_ports({"a": None, "b": None})
        assert directory.choose_ports({"a": None, "b": None}) == first
        with socket.create_server(("127.0.0.1", first["a"])):
            second = directory.choose_ports({"a": None, "b": None})
            assert second["a"] != first["a"]
            assert second["b"] == first["b"]
            with fails_with("55006") as caught:
                directory.choose_ports({"a": first["a"]})
            assert str(first["a"]) in caught.value.message
        with fails_with("55006"):
            directory.choose_ports({"a": first["a"], "b": first["a"]})


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_signal_during_start_up_leaves_no_process(tmp_path, programs, number):
    programs(java="sleep 100 & echo hanging; wait")
    log = tmp_path / "cluster" / "logs" / "zookeeper.log"
    with command(tmp_path / "cluster") as run:
        eventually(lambda: log.exists() and log.read_text())
        descendants = psutil.Process(run.pid).children(recursive=True)
        assert len(descendants) == 3  # The guard, the script and its child.
        run.send_signal(number)
        stdout, stderr = run.communicate()
    assert (stdout, run.returncode) == ("", -number if number == signal.SIGKILL else 0)
    assert "Traceback" not in stderr
    eventually(lambda: all(map(is_gone, descendants)))


@pytest.mark.slow
def test_acknowledged_writes_survive_killing_everything(tmp_path, hbase_jars):
    acknowledged = []

    def write(table):
        with suppress(Exception):  # The gateway dies under it.
            while True:
                table.put(key := b"%06d" % len(acknowledged), {b"f:q": key})
                acknowledged.append(key)

    with command(tmp_path, *HBASE_ONLY) as run:
        line = run.stdout.readline()
        word, url = line.split()
        assert word == "ready"
        descendants = psutil.Process(run.pid).children(recursive=True)
        with gateway(url) as connection:
            table = new_table(connection)
            (writer := threading.Thread(target=write, args=[table])).start()
            eventually(lambda: len(acknowledged) > 200)
            run.kill()
            writer.join()
    eventually(lambda: all(map(is_gone, descendants)))

    with command(tmp_path, *HBASE_ONLY) as run:
        assert run.stdout.readline() == line
        with gateway(url) as connection:
            stored = [row[b"f:q"] for _, row in connection.table(table.name).scan()]
        assert stored[: len(acknowledged)] == acknowledged

        os.kill(int((tmp_path / "pids" / "gateway.pid").read_text()), signal.SIGKILL)
        assert any(each.startswith("gateway was killed by signal 9") for each in run.stderr)
        descendants = psutil.Process(run.pid).children(recursive=True)
        assert [each.name() for each in descendants].count("java") == 4
        run.send_signal(signal.SIGINT)
        assert (run.stdout.read(), run.wait()) == ("", 0)
    assert all(map(is_gone, descendants))
    assert os.listdir(tmp_path / "pids") == []


@pytest.mark.slow
def test_a_long_key_and_the_largest_row_fit(hbase_cluster):
    key, row = b"k" * 32_000, {b"f:q": b"v" * (10 << 20)}
    with gateway(hbase_cluster.url()) as connection:
        table = new_table(connection)
        table.put(key, row)
        assert table.row(key) == row
        connection.delete_table(table.name, disable=True)


@pytest.mark.slow
def test_every_server_listens_on_loopback_only(own_cluster):
    assert len(own_cluster.running()) == 9
    for name in own_cluster.running():
        server = psutil.Process(own_cluster.pid(name))
        sockets = [s for p in (server, *server.children(True)) for s in p.net_connections()]
        hosts = {each.laddr.ip for each in sockets if each.status == psutil.CONN_LISTEN}
        assert hosts == {"127.0.0.1"}, name


@pytest.mark.slow
def test_regions_are_split_moved_and_recovered(own_cluster):
    keys = [b"%02d" % number for number in range(40)]
    both = sorted(map(own_cluster.region_server, REGION_SERVERS))
    with gateway(own_cluster.url()) as connection:
        table = new_table(connection)
        for key in keys:
            table.put(key, {b"f:q": b"old"})
        own_cluster.split(table.name, [b"30", b"10", b"20"])
        assert [region["start_key"] for region in table.regions()] == [b"", b"10", b"20", b"30"]
        own_cluster.spread(table.name)
        assert servers_of(table) == both * 2

        for key in keys:
            table.put(key, {b"f:q": b"new"})
        own_cluster.kill("regionserver-0")
        assert list(table.scan()) == [(key, {b"f:q": b"new"}) for key in keys]
        own_cluster.restart("regionserver-0")
        restarted, other = map(own_cluster.region_server, REGION_SERVERS)
        own_cluster.move(table.name, b"", restarted)
        assert servers_of(table) == [restarted, other, other, other]


@pytest.mark.slow
def test_a_server_is_paused_resumed_and_restarted(own_cluster):
    gateway_process = psutil.Process(own_cluster.pid("gateway"))
    own_cluster.pause("gateway")
    eventually(lambda: gateway_process.status() == psutil.STATUS_STOPPED)
    own_cluster.resume("gateway")
    eventually(lambda: gateway_process.status() != psutil.STATUS_STOPPED)

    worker = psutil.Process(own_cluster.pid("worker-1"))
    family = [worker, *worker.children(recursive=True)]
    own_cluster.restart("worker-1")
    assert own_cluster.pid("worker-1") != worker.pid
    eventually(lambda: all(map(is_gone, family)))
