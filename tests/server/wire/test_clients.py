"""Real drivers and tools, used as their manuals show."""

import asyncio
import io
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal
from pathlib import Path

import asyncpg
import pandas
import psycopg
import psycopg2
import pytest
import sqlalchemy
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from tests.support import postgres
from tests.support.wire import serving

JDBC_DRIVER = "org.postgresql:postgresql:42.7.15"


def run(*command):
    ended = subprocess.run(list(map(str, command)), capture_output=True, text=True, timeout=300)
    assert ended.returncode == 0, ended.stdout + ended.stderr
    return ended.stdout


def test_psycopg(server):
    with server.connect() as connection, connection.cursor() as cursor:
        notices = []
        connection.add_notice_handler(lambda notice: notices.append(notice.message_primary))
        cursor.execute("DROP TABLE IF EXISTS items")
        assert notices == ['table "items" does not exist, skipping']
        cursor.execute("CREATE TABLE items (id int PRIMARY KEY, tags text[], price numeric(5, 2))")
        rows = [(n, ["a", None], Decimal("1.50")) for n in range(3000)]
        cursor.executemany("INSERT INTO items VALUES (%s, %s, %s)", rows[:20])
        with cursor.copy("COPY items FROM STDIN (FORMAT binary)") as copy:
            copy.set_types(["int4", "text[]", "numeric"])
            for row in rows[20:]:
                copy.write_row(row)
        assert list(cursor.stream("SELECT * FROM items ORDER BY id", binary=True)) == rows
        assert (cursor.description[2].precision, cursor.description[2].scale) == (5, 2)
        with pytest.raises(psycopg.errors.NotNullViolation) as caught:
            cursor.execute("INSERT INTO items VALUES (%s)", [None])
        assert (caught.value.diag.table_name, caught.value.diag.column_name) == ("items", "id")


def test_a_past_moment_may_be_a_parameter(server):
    with server.connect() as connection:
        connection.execute("CREATE TABLE ages (n int); INSERT INTO ages VALUES (1)")
        (then,) = connection.execute("SELECT clock_timestamp()").fetchone()
        connection.execute("UPDATE ages SET n = 2")
        past = connection.execute("SELECT n FROM ages AS OF SYSTEM TIME %s", [then])
        assert past.fetchall() == [(1,)]


def test_psycopg2(server):
    connection, copied = psycopg2.connect(server.url), io.StringIO()
    with connection, connection.cursor() as cursor, connection.cursor("named") as named:
        cursor.execute("CREATE TABLE blobs (id int, data bytea)")
        cursor.execute("INSERT INTO blobs VALUES (%s, %s)", (1, b"\0\xff"))
        cursor.copy_from(io.StringIO("2\t\\N\n"), "blobs")
        cursor.copy_expert("COPY (SELECT * FROM blobs ORDER BY id) TO STDOUT CSV", copied)
        named.execute("SELECT id FROM blobs ORDER BY id")
        assert (named.fetchone(), named.fetchall()) == ((1,), [(2,)])
    connection.close()
    assert copied.getvalue() == "1,\\x00ff\n2,\n"


def test_asyncpg_follows_changes_to_the_schema(server):
    async def use():
        async with asyncpg.create_pool(server.url, min_size=1, max_size=1) as pool:
            await pool.execute("CREATE TYPE size AS ENUM ('s'); CREATE TABLE shirts (size size)")
            insert, select = "INSERT INTO shirts VALUES ($1)", "SELECT * FROM shirts ORDER BY 1"
            await pool.execute(insert, "s")
            assert list(map(tuple, await pool.fetch(select))) == [("s",)]
            await pool.execute("ALTER TYPE size ADD VALUE 'm'; ALTER TABLE shirts ADD n int[]")
            await pool.execute(insert, "m")
            await pool.execute("UPDATE shirts SET n = $1 WHERE size = ANY($2)", [1], ["m"])
            assert list(map(tuple, await pool.fetch(select))) == [("s", None), ("m", [1])]

    asyncio.run(use())


def test_sqlalchemy_alembic_and_pandas(server):
    url = server.url.replace("postgresql:", "postgresql+psycopg:")
    engine = sqlalchemy.create_engine(url, connect_args={"options": "-c search_path=orm"})
    model, column = sqlalchemy.MetaData(), sqlalchemy.Column
    sqlalchemy.Table(
        "towns",
        model,
        column("id", sqlalchemy.Integer, primary_key=True),
        column("name", sqlalchemy.String(20), nullable=False, index=True),
        column("twin", sqlalchemy.ForeignKey("towns.id")),
    )
    with server.connect() as admin:
        admin.execute("CREATE SCHEMA orm")
    with engine.begin() as connection:
        model.create_all(connection)
        assert compare_metadata(MigrationContext.configure(connection), model) == []
        frame = pandas.DataFrame({"name": ["Ayr", "Ely"]})
        frame.to_sql("towns", connection, if_exists="append", index=False)
        assert pandas.read_sql_table("towns", connection)[["name"]].equals(frame)
    engine.dispose()


@pytest.mark.slow
def test_django(server):
    program = Path(__file__).with_name("django_session.py")
    assert run(sys.executable, program, server.port) == "[('ann', 1)]\n"


@pytest.mark.postgres
def test_pgbench_and_psql(server):
    if (programs := postgres.find_programs()) is None:
        pytest.skip(postgres.HOW_TO_INSTALL)
    run(programs / "pgbench", "--initialize", server.url)
    for mode in ("simple", "extended", "prepared"):
        run(programs / "pgbench", "-n", "-M", mode, "-c", 8, "-t", 20, server.url)
    totals = """SELECT count(*), sum(delta) = (SELECT sum(abalance) FROM pgbench_accounts),
        sum(delta) = (SELECT sum(bbalance) FROM pgbench_branches) FROM pgbench_history"""
    assert run(programs / "psql", "-XAtc", totals, server.url) == "480|t|t\n"


@pytest.mark.slow
def test_jdbc(server, tmp_path):
    if not (shutil.which("javac") and shutil.which("mvn")):
        pytest.skip("a JDK and Maven are not installed")
    goal = "org.apache.maven.plugins:maven-dependency-plugin:2.8:copy"
    run("mvn", "-B", "-C", goal, f"-Dartifact={JDBC_DRIVER}", f"-DoutputDirectory={tmp_path}")
    (jar,) = tmp_path.glob("*.jar")
    program = Path(__file__).with_name("JdbcSession.java")
    url = f"jdbc:postgresql://127.0.0.1:{server.port}/splicepy?user=splicepy"
    printed = run("java", "-XX:TieredStopAtLevel=1", "-cp", jar, program, url)
    assert printed == program.with_suffix(".out").read_text()


def test_on_hbase(hbase_url):
    def add_ten(_):
        with server.connect() as connection:
            for _ in range(10):
                connection.execute("UPDATE counts SET n = n + %s", [1])

    with serving(hbase_url) as server, server.connect() as connection:
        connection.execute("CREATE TABLE counts (n int)")
        with connection.cursor().copy("COPY counts FROM STDIN") as copy:
            copy.write_row([2])
        with ThreadPoolExecutor() as threads:
            list(threads.map(add_ten, range(4)))
        assert connection.execute("SELECT n FROM counts").fetchall() == [(42,)]
