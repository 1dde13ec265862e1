"""Who is let in, and what they may then reach."""

import asyncio
import socket
import subprocess
import sys

import asyncpg
import psycopg
import pytest
from psycopg import errors

import splicepy
from splicepy.server.wire import server as wire
from tests.support.certificates import self_signed
from tests.support.errors import fails_with
from tests.support.wire import (
    TLS_REQUEST,
    RawClient,
    message,
    query,
    serving,
    serving_here,
    startup,
)

ROLES = """
CREATE USER ann PASSWORD 'sésame'; CREATE USER bare; CREATE ROLE idle PASSWORD 'x';
CREATE USER lapsed PASSWORD 'x' VALID UNTIL '2001-01-01';
CREATE TABLE secrets (word text); INSERT INTO secrets VALUES ('hush')
"""


@pytest.fixture(scope="module")
def certificate(tmp_path_factory):
    return self_signed(tmp_path_factory.mktemp("tls") / "server.pem")


@pytest.fixture(scope="module")
def guarded(certificate):
    with serving(":memory:", "--tls-cert", certificate) as running:
        with running.connect() as admin:
            admin.execute(ROLES)
        yield running


def refusal(server, **options):
    with pytest.raises(psycopg.OperationalError) as caught:
        server.connect(**options)
    return str(caught.value)


@pytest.mark.parametrize("sslmode", ["disable", "require"])
def test_only_the_right_password_opens(guarded, sslmode):
    with guarded.connect(user="ann", password="sésame", sslmode=sslmode) as ann:
        assert ann.execute("SELECT current_user").fetchone() == ("ann",)
        assert ann.info.parameter_status("is_superuser") == "off"
    wrong = refusal(guarded, user="ann", password="sesame", sslmode=sslmode)
    assert 'password authentication failed for user "ann"' in wrong
    assert "no password supplied" in refusal(guarded, user="ann", sslmode=sslmode)


def test_roles_that_may_not_log_in(guarded):
    assert "authentication failed" in refusal(guarded, user="lapsed", password="x")
    assert "not permitted to log in" in refusal(guarded, user="idle", password="x")
    assert 'role "nobody" does not exist' in refusal(guarded, user="nobody")
    assert 'database "other" does not exist' in refusal(guarded, dbname="other")


def test_once_the_superuser_has_a_password_everyone_needs_one(guarded):
    with guarded.connect(user="bare"), guarded.connect() as admin:
        admin.execute("ALTER USER splicepy PASSWORD 'top'")
        try:
            guarded.connect(password="top").close()
            for user in ("splicepy", "bare", "nobody"):
                failure = refusal(guarded, user=user, password="guess")
                assert f'password authentication failed for user "{user}"' in failure
        finally:
            admin.execute("ALTER USER splicepy PASSWORD NULL")


def test_a_missing_privilege_is_refused(guarded, tmp_path):
    file = tmp_path / "words"
    with guarded.connect(user="bare") as bare, guarded.connect() as admin:

        def refused(*statements):
            for statement in statements:
                with pytest.raises(errors.InsufficientPrivilege):
                    bare.execute(statement)

        admin.execute("SELECT * FROM secrets", prepare=True)
        refused("SELECT * FROM secrets", "COPY secrets TO STDOUT", "COPY secrets FROM STDIN")
        admin.execute("GRANT SELECT, INSERT ON secrets TO bare")
        refused(f"COPY secrets TO '{file}'", f"COPY secrets FROM '{file}'")
        assert not file.exists()
        admin.execute("GRANT pg_read_server_files, pg_write_server_files TO bare")
        assert bare.execute(f"COPY secrets TO '{file}' CSV HEADER").rowcount == 1
        assert file.read_text() == "word\nhush\n"
        assert bare.execute(f"COPY secrets FROM '{file}' CSV HEADER").rowcount == 1
        with pytest.raises(errors.UndefinedFile):
            bare.execute(f"COPY secrets FROM '{file}.missing'")
    assert "permission denied" in refusal(guarded, user="bare", options="-c role=splicepy")


def test_tls_is_verified_and_bound_to_the_password(guarded, certificate):
    options = {"sslmode": "verify-full", "sslrootcert": certificate, "channel_binding": "require"}
    with guarded.connect(user="ann", password="sésame", **options) as ann:
        large = "é" * 500_000
        assert ann.execute("SELECT %s::text", [large]).fetchone() == (large,)


def test_asyncpg_logs_in_over_tls(guarded):
    async def ask():
        connection = await asyncpg.connect(
            guarded.url, user="ann", password="sésame", ssl="require"
        )
        try:
            return await connection.fetchval("SELECT session_user")
        finally:
            await connection.close()

    assert asyncio.run(ask()) == "ann"


def test_a_plain_connection_is_refused_where_tls_is_required(certificate):
    with serving(":memory:", "--tls-cert", certificate, "--require-tls") as strict:
        assert "requires TLS" in refusal(strict, sslmode="disable")
        with strict.connect(sslmode="require") as connection:
            assert connection.pgconn.ssl_in_use


def test_no_step_of_logging_in_can_be_skipped(guarded):
    hello = startup(user="ann", database="splicepy")
    first = b"n,,n=,r=abc"
    opening = message("p", "SCRAM-SHA-256", len(first).to_bytes(4), first)
    replayed = message("p", b"c=biws,r=abc,p=" + b"A" * 43 + b"=")
    for messages in (
        [hello, query("SELECT 1")],
        [hello, message("p", "sésame")],
        [hello, opening, replayed],
        [hello, b"p" + (10_001).to_bytes(4)],
        [TLS_REQUEST, hello],
    ):
        with RawClient(guarded.url, log_in=False) as client:
            assert client.last_words(*messages) == "08P01"


def test_it_listens_beyond_loopback_only_with_a_password(tmp_path, monkeypatch):
    asked = []

    def listen_on_loopback(family, host, port, option, listen=wire.listen):
        asked.append(host)
        return listen(socket.AF_INET, "127.0.0.1", 0, option)

    monkeypatch.setattr(wire, "listen", listen_on_loopback)
    with splicepy.connect(tmp_path, autocommit=True) as admin:
        admin.execute("CREATE USER ann PASSWORD 'x'")
        with fails_with("28000"):
            wire.Server(str(tmp_path), ["127.0.0.1", "0.0.0.0"], 0, wire.Limits())
        assert not asked
        admin.execute("ALTER USER splicepy PASSWORD 'top'")
        server = wire.Server(str(tmp_path), ["0.0.0.0"], 0, wire.Limits())
        admin.execute("ALTER USER splicepy PASSWORD NULL")
    with serving_here(server) as url, pytest.raises(psycopg.OperationalError, match="no password"):
        psycopg.connect(url)


def test_bad_options_are_explained(server, tmp_path):
    for options, explanation in (
        (["--require-tls"], "need --tls-cert"),
        (["--tls-cert", tmp_path / "missing"], "could not load certificate"),
        (["--port", server.port], "could not listen on 127.0.0.1"),
    ):
        command = [sys.executable, "-m", "splicepy", "serve", ":memory:", "--port", 0, *options]
        ended = subprocess.run(list(map(str, command)), capture_output=True, text=True, timeout=60)
        assert ended.returncode == 1
        assert explanation in ended.stderr
