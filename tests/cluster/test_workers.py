"""Fragments on a real cluster's workers, also while regions move and processes die."""

import logging
import os
import re
import signal
import socket
import ssl
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from threading import Event
from urllib.parse import urlsplit

import psutil
import pytest

import splicepy
from splicepy.cluster.secret import read_secret, tls_context
from splicepy.executor import analyze
from splicepy.executor.runtime.sampling import Sample
from tests.support.engines import by_rows
from tests.support.external import answers
from tests.support.fragment_queries import QUERIES, SCHEMA, answer, explained, key_of, spread_out
from tests.support.loader import Loader

pytestmark = [pytest.mark.hbase, pytest.mark.slow, pytest.mark.xdist_group("workers")]
WORKERS = "worker-0", "worker-1"
ENDLESS = "SELECT count(*) FROM sale a, sale b, sale c WHERE a.id + b.id + c.id < 0"


@pytest.fixture(scope="module")
def expected():
    with closing(splicepy.connect(":memory:", autocommit=True)) as connection:
        connection.execute(SCHEMA)
        return {name: answer(connection, query) for name, (query, _) in QUERIES.items()}


@pytest.fixture(scope="module")
def sale_table(own_cluster):
    with closing(splicepy.connect(own_cluster.url(), autocommit=True)) as connection:
        connection.execute(SCHEMA)
        yield spread_out(own_cluster, connection, "sale", [700, 1500, 2300])


@contextmanager
def cutting(cluster):
    with closing(splicepy.connect(cluster.url(), autocommit=True)) as connection:
        connection.execute("SET engine = row; SET fragment_cost = 0; SET broadcast_rows = 100")
        yield connection


@pytest.fixture
def cut(own_cluster, sale_table, caplog):
    caplog.set_level(logging.INFO, "splicepy.workers")  # Says why work fell to the caller.
    for name in set(WORKERS) - set(own_cluster.running()):
        own_cluster.restart(name)
    with cutting(own_cluster) as connection:
        eventually(lambda: {row[0] for row in workers(connection)} == addresses(own_cluster))
        eventually(lambda: "caller" not in explained(connection, "SELECT count(*) FROM shop"))
        yield connection


def eventually(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.2)


def workers(connection):
    return answer(connection, "SELECT address, region_server, scheduler FROM splicepy.workers")


def ports(cluster, name):
    sockets = psutil.Process(cluster.pid(name)).net_connections()
    return {each.laddr.port for each in sockets if each.status == psutil.CONN_LISTEN}


def addresses(cluster):
    """Those of the live workers that ZooKeeper lists."""
    live = set().union(*(ports(cluster, name) for name in WORKERS))
    with cutting(cluster) as connection:
        found = {row[0] for row in workers(connection) if urlsplit(row[0]).port in live}
    return found if len(found) == len(WORKERS) else None


def worker_named(cluster, connection, runs_scheduler):
    (port,) = (urlsplit(row[0]).port for row in workers(connection) if row[2] is runs_scheduler)
    return next(name for name in WORKERS if port in ports(cluster, name))


@contextmanager
def during_queries(cluster, connection, expected):
    """The body runs while one result is half read and another session keeps asking."""
    connection.execute("SET work_mem = '64kB'")
    cursor, is_over = connection.execute("SELECT id, note FROM sale ORDER BY id"), Event()

    def keep_asking():
        with cutting(cluster) as other:
            while not is_over.is_set():
                for name in ("partitioned", "aggregate", "broadcast"):
                    assert answer(other, QUERIES[name][0]) == expected[name]

    with ThreadPoolExecutor(1) as thread:
        asking = thread.submit(keep_asking)
        try:
            time.sleep(0.3)
            yield
            assert [row[0] for row in cursor.fetchall()] == list(range(1, 3001))
        finally:
            is_over.set()
        asking.result()


@pytest.mark.parametrize("name", QUERIES)
def test_each_kind_of_fragment(name, cut, expected):
    query, node = QUERIES[name]
    assert answer(cut, query) == expected[name]
    plan = explained(cut, query)
    assert node in plan and " on tls://" in plan and "in the caller" not in plan
    cut.execute("SET engine = columnar")
    assert answer(cut, query) == expected[name]


def test_a_fragment_runs_beside_its_region(cut):
    beside = {server: address for address, server, _ in workers(cut)}
    regions = "SELECT server FROM splicepy.regions WHERE relation = 'sale' ORDER BY stop_key"
    servers = [server for (server,) in answer(cut, regions)]
    assert len(set(servers)) == 2
    for number, first_id in enumerate([1, 700, 1500, 2300], 1):
        plan = explained(
            cut,
            f"SELECT count(*) FROM sale WHERE id - 0 > 0 AND id >= {first_id}"
            f" AND id < {first_id + 600}",
        )
        assert f"Region {number} on {beside[servers[number - 1]]}" in plan


def test_an_error_keeps_its_code(cut):
    with pytest.raises(splicepy.DataError) as caught:
        cut.execute("SELECT sum(1 / (id - 2000)) FROM sale")
    assert caught.value.sqlstate == "22012"


def test_a_time_out_frees_the_workers(cut, expected):
    cut.execute("SET broadcast_rows = 5000; SET statement_timeout = '1s'")
    with pytest.raises(splicepy.OperationalError, match="statement timeout"):
        cut.execute(ENDLESS)
    cut.execute("SET statement_timeout = '30s'")
    assert "in the caller" not in explained(cut, QUERIES["aggregate"][0])


def test_a_role_with_priority_overtakes_waiting_tasks(own_cluster, cut):
    def started_at(site):
        started = time.time()
        time.sleep(0.2)
        return started

    cut.execute("CREATE ROLE urgent LOGIN; ALTER ROLE urgent SET fragment_priority = 10")
    with closing(splicepy.connect(own_cluster.url(), user="urgent")) as urgent:
        usual, preferred = (each._session.host.workers() for each in (cut, urgent))
        waiting = [usual.submit(started_at) for _ in range(10 * usual.threads)]
        waiting[0].result()
        overtook = preferred.submit(started_at).result()
        assert sum(task.result() > overtook for task in waiting) > 2 * usual.threads


def test_cancelling_tasks_as_they_finish_harms_no_others(cut):
    def zeros(site, count):
        return bytes(count)

    pool, size = cut._session.host.workers(), 1 << 18
    for _ in range(5):
        tasks = [pool.submit(zeros, size) for _ in range(40)]
        for kept, dropped in zip(tasks[::2], tasks[1::2], strict=True):
            kept.add_done_callback(lambda _, dropped=dropped: dropped.cancel())
        assert [len(task.result(60)) for task in tasks[::2]] == [size] * 20
    assert "in the caller" not in explained(cut, QUERIES["aggregate"][0])


def test_analyze_counts_and_samples_on_the_workers(cut, monkeypatch):
    monkeypatch.setattr(analyze, "_ROWS_BEFORE_WORKERS", 100)
    absorbed, absorb = [], Sample.absorb
    monkeypatch.setattr(Sample, "absorb", lambda *both: (absorbed.append(1), absorb(*both)))
    cut.execute("ANALYZE sale")
    assert len(absorbed) >= 4
    assert "rows=3000" in cut.execute("EXPLAIN SELECT * FROM sale").fetchone()[0]


def test_import(cut, tmp_path):
    path = tmp_path / "numbers.csv"
    path.write_text("n\n" + "".join(f"{n}\n" for n in range(3000)))
    loader = Loader(cut._session, tmp_path)
    cut.execute("SET write_buffer = '16kB'")  # So that it goes in sorted runs.
    assert loader.load_files(path, jobs=None, chunk_size=128, key=("n",)) == 3000
    assert loader.refusal(path.read_text(), chunk_size=128).sqlstate == "23505"
    assert answer(cut, "SELECT count(*), sum(n) FROM t") == [(3000, 2999 * 1500)]


def test_the_host_program_keeps_its_own_dask_and_logging(own_cluster, cut):
    program = """
import logging, sys, splicepy
connection = splicepy.connect(sys.argv[1], autocommit=True)
connection.execute("SELECT count(*) FROM sale").fetchall()
assert "dask" not in sys.modules
connection.execute("SET fragment_cost = 0")
assert "tls://" in str(connection.execute("EXPLAIN ANALYZE SELECT count(*) FROM sale").fetchall())
import dask, distributed
assert dask.config.get("scheduler", None) is None and not distributed.client._global_clients
assert not logging.getLogger("tornado").handlers and not logging.getLogger().handlers
"""
    done = subprocess.run([sys.executable, "-c", program, own_cluster.url()], capture_output=True)
    assert (done.returncode, done.stderr) == (0, b"")


def greeting(port, context):
    """What a Dask server says first; nothing if it refuses the peer."""
    with (
        socket.create_connection(("127.0.0.1", port), 20) as peer,
        suppress(ConnectionError, ssl.SSLError),
    ):
        if context is not None:
            with context.wrap_socket(peer) as secured:
                return secured.recv(100)
        peer.sendall(b"GET / HTTP/1.0\r\n\r\n")
        return peer.recv(100).partition(b"\x15\x03")[0]  # Those bytes start a TLS alert.
    return b""


def test_every_port_asks_for_the_secret(own_cluster, cut):
    stranger = tls_context(os.urandom(32), False)
    stranger.verify_mode = ssl.CERT_NONE  # So that it is the server that refuses.
    listening = [port for name in WORKERS for port in ports(own_cluster, name)]
    assert len(listening) == len(WORKERS) + 1
    for port in listening:
        assert greeting(port, tls_context(read_secret(), False))
        assert greeting(port, stranger) == greeting(port, None) == b""


def test_split_and_move(own_cluster, cut, expected, sale_table):
    with during_queries(own_cluster, cut, expected):
        own_cluster.split(sale_table, [key_of(2000)])
        own_cluster.move(sale_table, key_of(2500), own_cluster.region_server("regionserver-0"))


@pytest.mark.parametrize("runs_scheduler", [False, True])
def test_a_worker_is_killed(runs_scheduler, own_cluster, cut, expected):
    victim = worker_named(own_cluster, cut, runs_scheduler)
    with during_queries(own_cluster, cut, expected):
        own_cluster.kill(victim)
    eventually(lambda: " on tls://" in explained(cut, "SELECT count(*) FROM shop"))


def test_workers_stop_cleanly_and_the_caller_goes_on(own_cluster, cut, expected):
    with during_queries(own_cluster, cut, expected):
        for name, number in zip(WORKERS, (signal.SIGTERM, signal.SIGINT), strict=True):
            os.kill(own_cluster.pid(name), number)
        eventually(lambda: not set(WORKERS) & set(own_cluster.running()))
    assert workers(cut) == []


def test_each_worker_caches_its_own_regions(cut, own_cluster):
    query = "SELECT shop_id, count(*), sum(amount) FROM sale GROUP BY 1 ORDER BY 1"
    held = "SELECT place, rows FROM splicepy.cache WHERE column_name = 'shop_id' AND rows > 0"
    expected = answer(cut, query)
    cut.execute("UNCACHE TABLE sale")  # A region that has moved leaves its copy behind.
    cut.execute("SET engine = columnar; CACHE TABLE sale")
    assert {place for place, _ in answer(cut, held)} == addresses(own_cluster)
    assert sum(rows for _, rows in answer(cut, held)) == 3000
    plan = explained(cut, query)
    assert plan.count("Tier on tls://") == 2 and "store=" not in plan and "caller" not in plan
    assert answer(cut, query) == expected

    move = "UPDATE sale SET shop_id = shop_id + %s WHERE id IN (5, 2999)"
    cut.execute("BEGIN")
    cut.execute(move, [100])
    assert answer(cut, query) == by_rows(cut, query) != expected  # The caller's own cache.
    cut.execute("COMMIT")
    try:
        plan = explained(cut, query)
        assert sum(map(int, re.findall(r"patched=(\d+)", plan))) == 2, plan  # On either worker.
        assert answer(cut, query) == by_rows(cut, query)
    finally:
        cut.execute(move, [-100])

    own_cluster.kill(worker_named(own_cluster, cut, runs_scheduler=False))
    assert answer(cut, query) == expected
    cut.execute("UNCACHE TABLE sale")
    assert answer(cut, held) == []


def test_remote_files_stay_with_their_workers(cut, own_cluster, bucket):
    cut.execute(
        f"CREATE DATASET visit (n int, page int) LOCATION '{bucket.url}/visit'"
        f" OPTIONS ({bucket.options}) PARTITION BY (page)"
    )
    cut.execute("INSERT INTO visit SELECT n, n FROM generate_series(1, 30) n")

    def tiers():
        """By worker, the files that each tier gave. Each has one row."""
        lines = re.findall(r"Tier on (\S+): (.*)", explained(cut, "SELECT sum(n) FROM visit"))
        found = {at: dict(re.findall(r"(\w+)=(\d+)", text)) for at, text in lines}
        return {at: {tier: int(n) for tier, n in each.items()} for at, each in found.items()}

    shares = {worker: each["files"] for worker, each in tiers().items()}
    assert shares.keys() == addresses(own_cluster) and sum(shares.values()) == 30
    assert tiers() == {worker: {"memory": share} for worker, share in shares.items()}
    own_cluster.kill(worker_named(own_cluster, cut, runs_scheduler=False))
    eventually(lambda: len(workers(cut)) == 1)
    ((survivor, moved),) = tiers().items()
    assert moved == {"memory": shares[survivor], "files": 30 - shares[survivor]}
    assert answers(cut, "SELECT sum(n) FROM visit WHERE page > 28") == [(59,)]


# Last, since it leaves all regions on one server.
def test_a_region_server_is_killed(own_cluster, cut, expected):
    with during_queries(own_cluster, cut, expected):
        own_cluster.kill("regionserver-1")
