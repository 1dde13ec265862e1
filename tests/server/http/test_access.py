"""Who is let in, from where, and how many; starting and stopping."""

import json
import socket
from contextlib import ExitStack

import pytest

from splicepy import extras
from splicepy.cli.main import main
from tests.support.certificates import self_signed
from tests.support.http import refusal, serving_http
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


def test_tls_and_a_first_password_guard_everything_but_health(tmp_path):
    pem = str(self_signed(tmp_path / "server.pem"))
    with serving_http("--tls-cert", pem, "--require-tls") as secure:
        assert secure.url.startswith("https://")
        secure.rows("CREATE USER bare; ALTER USER splicepy PASSWORD 'x'", verify=pem)
        unnamed = secure.post("", verify=pem)
        assert refusal(unnamed) == (401, "28000")
        assert unnamed.headers["WWW-Authenticate"].startswith("Basic ")
        for user in ("bare", "nobody"):
            assert refusal(secure.post("", auth=(user, ""), verify=pem)) == (401, "28P01")
        assert secure.post("", auth=("splicepy", "x"), verify=pem).ok
        assert secure.request("GET", "metrics", verify=pem).status_code == 401
        assert secure.request("GET", "health", verify=pem).ok
        with secure.asking("SELECT 1") as plain, pytest.raises(ConnectionError):
            plain.getresponse()


def test_limits_are_shared_and_stopping_tells_each_client():
    options = ("--max-connections", 3, "--authentication-timeout", 1)
    with ExitStack() as stack, serving_http(*options) as small:
        silent = socket.create_connection(("127.0.0.1", small.port), PATIENCE_SECONDS)
        stack.enter_context(silent).sendall(b"POST /query HTTP/1.1\r\n")
        watcher = stack.enter_context(small.wire.connect())
        sleeper = stack.enter_context(small.asking("SELECT pg_sleep(600)"))
        stalled = stack.enter_context(
            small.asking("SELECT generate_series(1, 1e9), repeat('x', 999)")
        )
        stack.enter_context(stalled.getresponse())
        eventually(lambda: watcher.execute("TABLE pg_stat_activity").rowcount == 3)
        assert refusal(small.post("")) == (503, "53300")
        assert silent.recv(1) == b""
        small.wire.process.terminate()
        response = sleeper.getresponse()
        assert (response.status, json.load(response)["error"]["sqlstate"]) == (503, "57P01")
        small.wire.process.wait(PATIENCE_SECONDS)


def test_a_missing_extra_is_named(monkeypatch, capsys):
    monkeypatch.setattr(extras, "has_extra", lambda extra: False)
    assert main(["serve", ":memory:", "--http", "0"]) == 1
    assert '0A000: --http needs the "http" extra' in capsys.readouterr().err
