"""Who is let in, from where, and how many; starting and stopping."""

import json
import socket
from contextlib import ExitStack
from functools import partial

import psycopg
import pytest

from splicepy import extras
from splicepy.cli.main import main
from tests.support.http import refusal, serving_http_here
from tests.support.wire import PATIENCE_SECONDS, eventually

pytestmark = pytest.mark.xdist_group("http")


def test_roles_and_passwords_are_the_wire_servers(service):
    service.rows(
        """CREATE USER ann PASSWORD 'sésame:1'; CREATE USER bare; CREATE ROLE idle PASSWORD 'x';
        CREATE USER lapsed PASSWORD 'x' VALID UNTIL '2001-01-01'; CREATE TABLE secrets ()"""
    )
    ann = (b"ann", "sésame:1".encode())
    assert service.rows("SELECT current_user", auth=ann) == [["ann"]]
    assert service.rows("SELECT current_user", auth=("bare", "")) == [["bare"]]
    assert refusal(service.post("TABLE secrets", auth=ann)) == (403, "42501")
    for name in ("role", "session_authorization"):
        assert refusal(service.post("", auth=ann, settings={name: "splicepy"})) == (403, "42501")
    for auth in (("ann", "sesame"), ("ann", ""), ("lapsed", "x")):
        assert refusal(service.post("", auth=auth)) == (401, "28P01")
    for auth in (("idle", "x"), ("nobody", "")):
        assert refusal(service.post("", auth=auth)) == (401, "28000")
    for header in ("Bearer YW5uOng=", "Basic ???", "Basic YW5u", ""):
        assert refusal(service.post("", {"Authorization": header})) == (401, "28000")
    assert 'password authentication failed for user "ann"' in service.wire.log()


def test_what_another_sites_page_could_send_is_refused(service):
    body = json.dumps({"sql": "CREATE TABLE forged ()"})

    def send(**headers):
        headers = {"Content-Type": headers.pop("type", "application/json"), **headers}
        return service.request("POST", "query", data=body, headers=headers)

    for type in (None, "text/plain; application/json", "application/x-www-form-urlencoded"):
        assert refusal(send(type=type)) == (415, "08P01")
    for origin in ("null", "http://other.example", f"http://127.0.0.1:{service.port + 1}"):
        assert refusal(send(Origin=origin)) == (403, "28000")
    for host in ("rebound.example", f"127.0.0.1.example:{service.port}", "localhost.example"):
        assert refusal(send(Host=host, Origin=f"http://{host}")) == (403, "28000")
    asking = {"Origin": "http://other.example", "Access-Control-Request-Method": "POST"}
    preflight = service.request("OPTIONS", "query", headers=asking)
    assert "Access-Control-Allow-Origin" not in preflight.headers
    assert refusal(service.post("TABLE forged")) == (400, "42P01")
    for host in ("localhost:8080", "[::1]:8080"):  # As through a tunnel.
        assert service.post("", {"Host": host, "Origin": f"http://{host}"}).ok


def test_tls_and_a_first_password_guard_everything_but_health(secure):
    assert secure.url.startswith("https://")
    unnamed = secure.post("")
    assert refusal(unnamed) == (401, "28000")
    assert unnamed.headers["WWW-Authenticate"].startswith("Basic ")
    for user in ("bare", "nobody"):
        assert refusal(secure.post("", auth=(user, ""))) == (401, "28P01")
    assert secure.post("", auth=("splicepy", "x")).ok
    assert secure.request("GET", "metrics").status_code == 401
    assert secure.request("GET", "health").ok
    with pytest.raises(ConnectionError), secure.asking("SELECT 1") as plain:
        plain.getresponse()


def test_sessions_are_counted_together_and_stopping_ends_them():
    endless = "SELECT repeat('x', 999) FROM generate_series(1, 2000000000)"
    with ExitStack() as stack, serving_http_here(connections=3) as small:
        url = f"postgresql://splicepy@127.0.0.1:{small.wire.port}/splicepy"
        watcher = stack.enter_context(psycopg.connect(url, autocommit=True))
        sleeper = stack.enter_context(small.asking("SELECT pg_sleep(600)"))
        stack.enter_context(stack.enter_context(small.asking(endless)).getresponse())  # Unread.
        eventually(lambda: watcher.execute("TABLE pg_stat_activity").rowcount == 3)
        assert refusal(small.post("")) == (503, "53300")
        small.wire.stop()
        response = sleeper.getresponse()
        assert (response.status, json.load(response)["error"]["sqlstate"]) == (503, "57P01")


@pytest.mark.parametrize(
    "limits", [{"authentication_seconds": 0.01}, {"authentication_seconds": 600, "newcomers": 1}]
)
def test_a_connection_that_sends_no_request_is_ended(limits):
    with serving_http_here(**limits) as small:
        connect = partial(socket.create_connection, ("127.0.0.1", small.port), PATIENCE_SECONDS)
        with connect() as older, connect():
            assert older.recv(1) == b""


def test_a_missing_extra_is_named(monkeypatch, capsys):
    monkeypatch.setattr(extras, "has_extra", lambda extra: False)
    assert main(["serve", ":memory:", "--http", "0"]) == 1
    assert '0A000: --http needs the "http" extra' in capsys.readouterr().err
