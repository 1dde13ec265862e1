"""Clients that wait, stall, vanish or talk nonsense, and what the others notice of that."""

import signal
import socket
import struct
from contextlib import ExitStack

import psutil
import psycopg
import pytest

import splicepy
from splicepy.server.wire.server import Limits, Server
from tests.support.wire import (
    SYNC,
    RawClient,
    bind,
    error_fields,
    eventually,
    execute,
    message,
    parse,
    query,
    serving,
    serving_here,
    startup,
)

ENDLESS = "SELECT count(*) FROM generate_series(1, 1e15::bigint)"
FLOOD = "SELECT repeat('x', 1000), generate_series(1, 1e15::bigint)"
STUCK = {
    "sleeping": query("SELECT pg_sleep(1000)"),
    "computing": query(ENDLESS),
    "waiting for a lock": query("UPDATE seats SET n = 1 WHERE id = 1"),
    "not reading": query(FLOOD),
    "not sending rows": query("COPY seats FROM STDIN"),
}


@pytest.fixture
def admin(server):
    """It holds the lock on seat 1."""
    with server.connect() as connection, server.connect(autocommit=False) as holder:
        connection.execute("CREATE TABLE IF NOT EXISTS seats (id int PRIMARY KEY, n int)")
        connection.execute("INSERT INTO seats VALUES (1, 0), (2, 0) ON CONFLICT DO NOTHING")
        holder.execute("UPDATE seats SET n = 0 WHERE id = 1")
        connection.execute("SET lock_timeout = '60s'")
        yield connection


def key_of(client):
    return dict(client.greeting)["K"]


def pid_of(client):
    return int.from_bytes(key_of(client)[:4])


def start(client, statement, admin):
    client.send(statement)
    active = "SELECT FROM pg_stat_activity WHERE pid = %s AND state = 'active'"
    eventually(lambda: admin.execute(active, [pid_of(client)]).rowcount)


def cancel(server, key):
    with RawClient(server.url, log_in=False) as client:
        assert client.exchange(message("", (80877102).to_bytes(4), key)) == []


def sqlstates(answers):
    return [error_fields(body)["C"] for kind, body in answers if kind == "E"]


@pytest.mark.parametrize("state", STUCK)
def test_a_stuck_client_delays_nobody_and_its_locks_go_with_it(server, admin, state):
    with RawClient(server.url) as client:
        client.exchange(query("BEGIN; UPDATE seats SET n = -1 WHERE id = 2"))
        start(client, STUCK[state], admin)
        client.send(query("COMMIT") if "rows" not in state else b"d")  # Unread, before the end.
        with server.connect() as newcomer:
            assert newcomer.execute("SELECT n FROM seats WHERE id = 2").fetchone() == (0,)
    assert admin.execute("SELECT n FROM seats WHERE id = 2 FOR UPDATE").fetchone() == (0,)


@pytest.mark.parametrize("state", STUCK)
def test_cancel_needs_the_key_and_ends_only_the_statement(server, admin, state):
    with RawClient(server.url) as client:
        start(client, STUCK[state], admin)
        cancel(server, key_of(client)[:4] + bytes(4))
        start(client, b"", admin)
        cancel(server, key_of(client))
        assert sqlstates(client.exchange()) == ["57014"]
        cancel(server, key_of(client))
        assert sqlstates(client.exchange(query("SELECT pg_sleep(0.01)"))) == []


def test_terminating_a_backend(server, admin):
    with RawClient(server.url) as idle, RawClient(server.url) as busy:
        start(busy, query(ENDLESS), admin)
        for client in (idle, busy):
            admin.execute("SELECT pg_terminate_backend(%s)", [pid_of(client)])
            assert client.last_words() == "57P01"


def test_a_statement_timeout_covers_sending_the_rows(server):
    with RawClient(server.url) as client:
        client.exchange(query("SET statement_timeout = 100"))
        assert sqlstates(client.exchange(query(FLOOD))) == ["57014"]


def test_an_unread_result_takes_no_memory(server, admin):
    process = psutil.Process(server.process.pid)
    before = process.memory_info().rss
    with RawClient(server.url) as client:
        client.send(query(FLOOD))
        for _ in range(100):
            client.input.read(1 << 20)
            admin.execute("SELECT pg_sleep(0.002)")
        assert process.memory_info().rss - before < 50 << 20


@pytest.mark.parametrize(
    "first",
    [query("SELECT 1"), query("SELECT 1 / 0"), parse("SELECT 1") + bind() + execute() + SYNC],
    ids=["simple", "failing", "extended"],
)
def test_an_answer_is_not_held_back_by_the_next_statement(server, admin, first):
    with RawClient(server.url) as client:
        assert client.exchange(first, STUCK["waiting for a lock"])[-1] == ("Z", b"I")


def test_an_unsynced_pipeline_is_never_committed(server, admin):
    with RawClient(server.url) as client:
        insert = parse("INSERT INTO seats VALUES (3, 0)") + bind() + execute()
        assert client.exchange(insert, until="C")[-1] == ("C", b"INSERT 0 1\0")
    admin.execute("INSERT INTO seats VALUES (3, 1); DELETE FROM seats WHERE id = 3")


@pytest.mark.parametrize(
    "nonsense",
    [
        b"?" + bytes(4),
        b"Q" + (3).to_bytes(4),
        b"Q" + (256 * 2**20 + 1).to_bytes(4),
        b"Q\xff\xff\xff\xff",
        b"S" + (10_001).to_bytes(4),
        message("Q", b"no terminator"),
        message("B", "", "", b"\0\0\0\1\0\0\0\x09short"),
        message("D", b"X", ""),
        query("COPY seats FROM STDIN") + query("SELECT 1"),
    ],
)
def test_a_malformed_message_ends_only_its_connection(server, admin, nonsense):
    with RawClient(server.url) as client:
        client.exchange(query("BEGIN; UPDATE seats SET n = -1 WHERE id = 2"))
        assert client.last_words(nonsense) == "08P01"
    assert admin.execute("SELECT n FROM seats WHERE id = 2 FOR UPDATE NOWAIT").fetchone() == (0,)


def test_a_truncated_message_is_not_run(server, admin):
    with RawClient(server.url) as client:
        client.send(query("DELETE FROM seats WHERE id = 2 AND false")[:-11])
        client.socket.shutdown(socket.SHUT_WR)
        assert client.receive() is None
    assert admin.execute("SELECT FROM seats WHERE id = 2").rowcount == 1


@pytest.mark.parametrize(
    ("opening", "sqlstate"),
    [
        (b"GET / HTTP/1.1\r\n\r\n", "08P01"),
        (message("", (3 << 16).to_bytes(4), b"user\0splicepy"), "08P01"),
        (startup(2 << 16, user="splicepy"), "0A000"),
        (startup(database="splicepy"), "28000"),
        (startup(user="splicepy", replication="true"), "0A000"),
        (startup(user="splicepy", nope="1"), "42704"),
        (startup(user="splicepy", options="-x"), "42601"),
        (startup(user="splicepy", options="-c work_mem=lots"), "22023"),
    ],
)
def test_a_bad_opening_is_refused(server, opening, sqlstate):
    with RawClient(server.url, log_in=False) as client:
        assert client.last_words(opening) == sqlstate


def test_a_newer_protocol_is_talked_down(server):
    with RawClient(server.url, log_in=False) as client:
        client.send(message("", (80877104).to_bytes(4)))
        assert client.input.read(1) == b"N"
        answers = client.exchange(startup(3 << 16 | 2, user="splicepy", **{"_pq_.new": "1"}))
        assert answers[0] == ("v", struct.pack("!ii", 3 << 16, 1) + b"_pq_.new\0")
        assert sqlstates(client.exchange(message("F", bytes(10)))) == ["0A000"]
        assert client.exchange(SYNC) == [("Z", b"I")]


def test_startup_options_are_what_reset_returns_to(server):
    with server.connect(options=r"-c search_path=a,\ b --lock-timeout=2s -cmy.own=1") as connection:
        connection.execute("SET lock_timeout = 1; RESET ALL")
        names = ("search_path", "lock_timeout", "my.own", "transaction_isolation")
        shown = [connection.execute(f"SHOW {name}").fetchone()[0] for name in names]
        assert shown == ["a, b", "2s", "1", "read committed"]


def test_idling_too_long_ends_a_connection(server):
    for statement, sqlstate in (
        ("SET idle_session_timeout = 10", "57P05"),
        ("SET idle_in_transaction_session_timeout = 10; BEGIN", "25P03"),
    ):
        with RawClient(server.url) as client:
            assert client.last_words(query(statement)) == sqlstate


def test_limits_on_connections_and_on_the_time_to_log_in():
    with (
        serving(":memory:", "--max-connections", 2, "--authentication-timeout", 2) as server,
        RawClient(server.url, log_in=False) as silent,
        server.connect() as first,
    ):
        with RawClient(server.url) as second:
            with pytest.raises(psycopg.OperationalError, match="too many clients"):
                server.connect()
            assert second.exchange(message("X")) == []
        server.connect().close()
        assert silent.last_words() == "57014"
        first.execute("SELECT 1")


def test_clients_that_never_log_in_cannot_keep_others_out():
    with serving_here(Server(":memory:", ["127.0.0.1"], 0, Limits(newcomers=1))) as url:
        silent = RawClient(url, log_in=False)
        with silent, RawClient(url) as later:
            assert later.greeting[-1] == ("Z", b"I")
            assert silent.last_words() == "53300"


def test_a_server_may_share_its_directory_with_the_owner(db, tmp_path):
    db.execute("CREATE TABLE t (a int); INSERT INTO t VALUES (1)")
    with serving(tmp_path / "db") as server, RawClient(server.url) as client:
        again = bind(statement="s") + execute() + SYNC
        assert client.exchange(parse("SELECT * FROM t", "s"), again)[2] == ("D", b"\0\1\0\0\0\x011")
        db.execute("ALTER TABLE t RENAME a TO b")
        assert sqlstates(client.exchange(again)) == ["0A000"]


def test_idle_connections_take_no_threads(server):
    process = psutil.Process(server.process.pid)
    with ExitStack() as stack:
        clients = [stack.enter_context(RawClient(server.url)) for _ in range(300)]
        for client in clients:
            client.send(query("SELECT 1"))
        assert all(client.exchange()[-2] == ("C", b"SELECT 1\0") for client in clients)
        assert process.num_threads() < 100


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_shutdown_tells_the_clients_and_keeps_only_what_was_committed(tmp_path, number):
    with serving(tmp_path) as server, ExitStack() as stack:
        idle, busy, stalled = (stack.enter_context(RawClient(server.url)) for _ in range(3))
        admin = stack.enter_context(server.connect())
        admin.execute("CREATE TABLE t (n int); INSERT INTO t VALUES (1)")
        idle.exchange(query("BEGIN; INSERT INTO t VALUES (2)"))
        start(busy, query(f"INSERT INTO t VALUES (3); {ENDLESS}"), admin)
        start(stalled, query(FLOOD), admin)
        server.process.send_signal(number)
        assert idle.last_words() == busy.last_words() == "57P01"
        assert server.process.wait(20) == 0
    with splicepy.connect(tmp_path) as reopened:
        assert reopened.execute("SELECT n FROM t").fetchall() == [(1,)]
