from base64 import b64decode
from contextlib import closing

import psycopg
import pytest

import splicepy
from splicepy.access.passwords import stored_password, verifier
from splicepy.session.session import Session


@pytest.mark.parametrize(
    "password", ["pencil", "I\u00adX\u00a0\u2168 é", "bell\aé", "\u0627\u0031", "\u00ad", "😀"]
)
def test_a_verifier_is_what_libpq_makes(postgres_url, password):
    with psycopg.connect(postgres_url) as connection:
        made = connection.pgconn.encrypt_password(password.encode(), b"ann", b"scram-sha-256")
    salt = b64decode(made.decode().split("$")[1].split(":")[1])
    assert verifier(password, salt) == made.decode() == stored_password(made.decode())


def test_only_a_verifier_is_kept(tmp_path):
    session = Session(tmp_path, True)
    with closing(session):
        session.execute("CREATE USER ann PASSWORD 'hunter2'; CREATE USER bob PASSWORD 'hunter2'")
        ann, bob = (session.catalog().roles[name].verifier for name in ("ann", "bob"))
        assert ann.startswith("SCRAM-SHA-256$4096:")
        assert ann != bob
        assert "hunter2" not in str(list(session.database.statements.texts))
        session.execute("ALTER ROLE ann PASSWORD ''")
        assert session.catalog().roles["ann"].verifier is None
    files = [path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()]
    assert not any(b"hunter2" in content for content in files)


@pytest.mark.parametrize(
    "sql",
    [
        "CREATE USER ann PASSWORD hunter2",
        "CREATE USER ann PASSWORD 'hunter2",
        "CREATE USER ann PASSWORD = 'hunter2'",
        "CREATE /* new */ USER ann PASSWORD 'hunter2' LOGIN NOLOGIN",
        "CREATE USER ann PASSWORD 'md5" + "0" * 32 + "' /* hunter2 */",
        "DO $$ BEGIN ALTER ROLE nobody PASSWORD 'hunter2'; END $$",
        "DO $$ BEGIN EXECUTE 'ALTER ROLE nobody PASSWORD ''hunter2'''; END $$",
    ],
)
def test_an_error_neither_quotes_a_password_nor_points_at_its_line(sql):
    with closing(splicepy.connect(":memory:")) as connection:
        with pytest.raises(splicepy.Error) as caught:
            connection.execute(sql)
        assert "hunter2" not in f"{caught.value} {caught.value!r}"
        assert caught.value.position is None


def test_a_running_statement_does_not_show_its_password(tmp_path):
    with closing(splicepy.connect(tmp_path)) as one, closing(splicepy.connect(tmp_path)) as other:
        one.execute("CREATE USER ann PASSWORD 'hunter2'")
        shown = other.execute("SELECT statement FROM splicepy.transactions").fetchall()
        assert ("CREATE USER ann PASSWORD ...",) in shown
