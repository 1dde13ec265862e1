"""Files and other databases as tables. What is pushed down never changes an answer."""

import sqlite3
import threading
from contextlib import closing

import pyarrow as pa
import pytest
import sqlalchemy
from pyarrow import parquet

import splicepy
from tests.support.external import EVERYTHING, answers, error_of, plan_of, rows, sqlstate_of
from tests.support.s3 import SECRET, free_port

COLUMNS = "id int, name varchar(20), price numeric(8, 2), ratio double precision, day date"
VALUES = """
    (1, 'ann', 1.50, 0.1, '2024-01-01'), (2, 'Ann', 2.00, 2.5, '2024-06-30'),
    (3, 'ann ', NULL, -1, NULL), (4, 'émile', -3.25, NULL, '1969-12-31'),
    (5, NULL, 0, 0, '2024-06-30'), (6, 'x''; --', 9, 1e20, NULL)
"""
CONDITIONS = """
    id = 2 | id <> 2 | 3 < id | id <= 2::bigint | id = 9999999999 | id IN (1, 4, NULL)
    | id = ANY ('{2,3}') | id = NULL::int | id > 2.5 | name = 'ann' | name <> 'ann' | name > 'B'
    | name IN ('émile', '😀') | name = 'x''; --' | name IS NULL | price IS NOT NULL | price = 1.5
    | price >= 1.499 | price < 'NaN' | price > 1e30 | ratio > 0.1 | ratio = 0.1
    | ratio < 'Infinity' | day = '2024-06-30' | day < 'infinity'
    | day BETWEEN '1960-01-01' AND '2024-01-01' | id > 1 AND name = 'Ann' | id = 1 OR price = 2
    | id = (SELECT max(id) FROM local) | EXISTS (SELECT FROM local l WHERE l.id = t.id + 1)
"""


def assert_same_as_local(db):
    db.execute(f"CREATE TABLE local ({COLUMNS}); INSERT INTO local VALUES {VALUES}")
    for condition in CONDITIONS.split("|"):
        query = "SELECT id, name, price::numeric(8, 2), ratio, day FROM {} t WHERE {} ORDER BY id"
        queries = (query.format(t, condition) for t in ("f", "local"))
        assert answers(db, next(queries)) == rows(db, next(queries)), condition
    correlated = (
        "SELECT id, (SELECT name FROM {} t WHERE t.id = l.id LIMIT 1) FROM local l ORDER BY 1"
    )
    assert answers(db, correlated.format("f")) == rows(db, correlated.format("local"))


@pytest.fixture(params=[pytest.param("postgres", marks=pytest.mark.postgres), "mariadb", "sqlite"])
def database_url(request, tmp_path):
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path}/other.db"
    return request.getfixturevalue(f"{request.param}_url")


def test_databases(db, database_url):
    url = database_url.replace("mysql:", "mysql+pymysql:").replace("gresql:", "gresql+psycopg:")
    engine = sqlalchemy.create_engine(url, poolclass=sqlalchemy.NullPool)
    name = engine.dialect.identifier_preparer.quote_identifier('Odd "100%"')
    with engine.begin() as theirs:
        theirs.exec_driver_sql(f"CREATE TABLE {name} ({COLUMNS}, unused int)", ())
        theirs.exec_driver_sql(
            f"INSERT INTO {name} (id, name, price, ratio, day) VALUES {VALUES}", ()
        )
    db.execute(f"""CREATE FOREIGN TABLE f LOCATION '{database_url}' OPTIONS (table 'Odd "100%"')""")
    assert_same_as_local(db)
    plan = plan_of(db, "SELECT day FROM f WHERE id > 4 AND name > 'B'", "ANALYZE")
    assert "Pushed Filter: (f.id > 4)\n" in plan and "Rows Fetched: 2" in plan
    assert "unused" not in plan and "price" not in plan


def test_every_type_from_postgres(db, oracle, postgres_url):
    for side in (db, oracle):
        side.execute(EVERYTHING)
        side.execute("UPDATE source SET day = 'infinity', money = 'NaN' WHERE id = 3")
    db.execute(f"CREATE FOREIGN TABLE f LOCATION '{postgres_url}' OPTIONS (table 'source')")
    query = "SELECT (t.*)::text FROM {} t ORDER BY id"
    theirs = [
        (text.replace('"ab  "', "ab").replace('"    "', '""'),)
        for (text,) in rows(db, query.format("source"))
    ]
    assert answers(db, query.format("f")) == theirs


@pytest.mark.parametrize("form", ["csv", "jsonl", "parquet", "dataset"])
def test_files(db, tmp_path, form):
    if form == "dataset":
        db.execute(f"CREATE DATASET f ({COLUMNS}) LOCATION '{tmp_path}/f' PARTITION BY (id)")
        db.execute(f"INSERT INTO f VALUES {VALUES}")
    else:
        db.execute(
            f"CREATE TABLE source ({COLUMNS}, unused int); INSERT INTO source VALUES {VALUES}"
        )
        (tmp_path / "f").mkdir()
        for part in range(3):
            query = f"SELECT * FROM source WHERE (id - 1) / 2 = {part}"
            header = ", HEADER" * (form == "csv")
            db.execute(f"COPY ({query}) TO '{tmp_path}/f/{part}.{form}' (FORMAT {form}{header})")
        db.execute(f"CREATE FOREIGN TABLE f ({COLUMNS}) LOCATION '{tmp_path}/f'")
    assert_same_as_local(db)


@pytest.mark.parametrize("engine", ["row", "columnar"])
def test_one_schema_over_postgres_a_dataset_and_a_table(db, oracle, postgres_url, location, engine):
    oracle.execute(
        "CREATE TABLE customer AS SELECT n AS id, 'c' || n AS name, n % 10 AS tier"
        " FROM generate_series(1, 100) n"
    )
    db.execute(f"""
        CREATE FOREIGN TABLE customer (id int, name text, tier int) LOCATION '{postgres_url}';
        CREATE DATASET sale (customer int, product int, amount numeric(8, 2), day date)
            {location("sale")} PARTITION BY (day);
        INSERT INTO sale SELECT n % 100 + 1, n % 3, 0.5, date '2024-01-01' + n % 7
            FROM generate_series(0, 2099) n;
        CREATE TABLE product (id int PRIMARY KEY, label text);
        INSERT INTO product VALUES (0, 'tea'), (1, 'mug'), (2, 'pot');
        CREATE VIEW sales AS SELECT * FROM sale
            JOIN (SELECT id AS customer, name, tier FROM customer) c USING (customer)
            JOIN product ON product.id = sale.product;
        SET engine = {engine}
    """)
    query = """
        SELECT label, sum(amount)::text FROM sales WHERE day >= '2024-01-06' AND tier = 3
        GROUP BY 1 ORDER BY 1
    """
    assert rows(db, query) == [("mug", "10.00"), ("pot", "10.00"), ("tea", "10.00")]
    for plan in (plan_of(db, query), analyzed := plan_of(db, query, "ANALYZE")):
        assert "Partitions: 2 of 7" in plan and "Pushed Filter: (customer.tier = 3)" in plan
        assert 'WHERE "tier" = ' in plan and '"name"' not in plan
        assert ("Engine: columnar" in plan) == (engine == "columnar")
    assert "Rows Fetched: 10\n" in analyzed + "\n" and "Tier: memory=600" in analyzed


def test_remote_files_are_cached_by_partition_and_column(tmp_path, bucket):
    with closing(splicepy.connect(tmp_path / "db", autocommit=True)) as db:

        def write(year, value):
            query = f"SELECT {value} AS a, 'x' AS b FROM generate_series(1, 10)"
            db.execute(f"COPY ({query}) TO '{bucket.url}/f/year={year}/0.parquet'")

        def tier(query):
            return plan_of(db, query, "ANALYZE").partition("Tier: ")[2].splitlines()[0]

        write(2023, 1)
        write(2024, 2)
        db.execute(f"CREATE FOREIGN TABLE f LOCATION '{bucket.url}/f' OPTIONS ({bucket.options})")
        assert tier("SELECT a FROM f WHERE year = 2024") == "files=10"
        assert tier("SELECT a FROM f") == "memory=10, files=10"
        assert tier("SELECT b FROM f WHERE year = 2024") == "files=10"
        held = "SELECT column_name, rows FROM splicepy.cache WHERE relation = 'f' ORDER BY 1"
        assert rows(db, held) == [("a", 20), ("b", 10)]
        write(2023, 5)
        assert answers(db, "SELECT sum(a) FROM f") == [(70,)]
    with closing(splicepy.connect(tmp_path / "db", autocommit=True)) as db:
        assert tier("SELECT a FROM f") == "disk=20"


def test_row_groups_are_skipped_by_their_statistics(db, tmp_path):
    parquet.write_table(pa.table({"n": range(1000)}), tmp_path / "a.parquet", row_group_size=100)
    db.execute(f"CREATE FOREIGN TABLE f (n int, later text) LOCATION '{tmp_path}/*.parquet'")
    assert "Row Groups Skipped: 9" in plan_of(db, "SELECT * FROM f WHERE n = 250", "ANALYZE")
    assert answers(db, "SELECT * FROM f WHERE n = 250") == [(250, None)]


def test_a_changed_or_bad_file_is_noticed(db, tmp_path):
    (path := tmp_path / "a.txt").write_text("N;Price\n1;1,5\n")
    db.execute(f"CREATE FOREIGN TABLE f (n int NOT NULL, price numeric) LOCATION '{path}'")
    assert answers(db, "SELECT sum(price)::text FROM f") == [("1.5",)]
    for content, sqlstate, words in [
        ("n;price\n1;2\nx;1\n", "22P02", "line 3, column n"),
        ("n;price\n;1\n", "23502", '"n"'),
        ("n\n1\n", "42703", '"price"'),
    ]:
        path.write_text(content)
        for engine in ("row", "columnar"):
            error = error_of(db, f"SET engine = {engine}; SELECT sum(n), sum(price) FROM f")
            assert error.sqlstate == sqlstate and words in str(error)
    path.unlink()
    assert sqlstate_of(db, "TABLE f") == "58P01"
    for statement in ("INSERT INTO f VALUES (1)", "DELETE FROM f", "COPY f FROM '/dev/null'"):
        assert sqlstate_of(db, statement) == "42809"


def test_credentials_do_not_show(db, tmp_path, bucket):
    with closing(sqlite3.connect(tmp_path / "other.db")) as theirs:
        theirs.execute("CREATE TABLE open (n int)")
    away = f"127.0.0.1:{free_port()}/shop"
    db.execute(f"""
        CREATE FOREIGN TABLE a (n int) LOCATION 'postgresql://tester:{SECRET}@{away}';
        CREATE FOREIGN TABLE b (n int) LOCATION 'mysql://{away}?password={SECRET}';
        CREATE FOREIGN TABLE c (n int) LOCATION 'postgresql://{away}' OPTIONS (password '{SECRET}');
        CREATE FOREIGN TABLE d (n int) LOCATION 'postgresql://u:p%40{SECRET}@{away}';
        CREATE FOREIGN TABLE e (n int) LOCATION '{bucket.url}/none' OPTIONS ({bucket.options});
        CREATE DATASET g (n int) LOCATION '{bucket.url}/g' OPTIONS ({bucket.options});
        CREATE FOREIGN TABLE open LOCATION 'sqlite:///{tmp_path}/other.db';
        CREATE ROLE clerk; GRANT SELECT ON a, b, c, d, e, g TO clerk;
        GRANT CREATE ON SCHEMA public TO clerk
    """)
    seen = [repr(db._session.host.notices), plan_of(db, "TABLE g")]
    mistyped = error_of(db, f"CREATE FOREIGN TABLE h LOCATION 'x://a' OPTIONS (k 'v' '{SECRET}')")
    seen += [str(mistyped), str(mistyped.position)]
    unclear = f"CREATE FOREIGN TABLE h LOCATION 'postgresql://u:p@{SECRET}/@{away}'"
    seen.append(str(error_of(db, unclear)))
    assert "login unclear" in seen[-1]
    db.execute("SET ROLE clerk")
    for name in "abcde":
        seen += [str(error_of(db, f"{how} TABLE {name}")) for how in ("", "EXPLAIN")]
    for view in ("splicepy.external_tables", "pg_foreign_table", "pg_class", "pg_stat_activity"):
        seen.append(repr(rows(db, f"TABLE {view}")))
    assert SECRET not in "".join(seen) and away in seen[-4]
    options = repr(rows(db, "TABLE information_schema.foreign_table_options"))
    assert SECRET not in options and away in options
    for statement in (
        "TABLE open",
        "CONSOLIDATE g",
        "ALTER FOREIGN TABLE a SET LOCATION 'postgresql://127.0.0.1:1/mine'",
        f"CREATE FOREIGN TABLE mine LOCATION 'sqlite:///{tmp_path}/other.db'",
        f"CREATE FOREIGN TABLE mine LOCATION '{tmp_path}/a.csv'",
        f"CREATE DATASET mine (n int) LOCATION '{tmp_path}/mine'",
    ):
        assert sqlstate_of(db, statement) == "42501"


def test_a_slow_source_can_be_cancelled_and_its_options_changed(db, oracle, postgres_url):
    oracle.execute(
        "CREATE VIEW slow AS SELECT 1 AS n FROM pg_sleep(5); CREATE VIEW quick AS SELECT 2 n"
    )
    db.execute(f"CREATE FOREIGN TABLE slow LOCATION '{postgres_url}'")
    threading.Timer(0.3, db.cancel).start()
    assert sqlstate_of(db, "TABLE slow") == "57014"
    db.execute("ALTER FOREIGN TABLE slow OPTIONS (SET table 'quick')")
    db.execute("ALTER FOREIGN TABLE slow RENAME TO f")
    assert rows(db, "TABLE f") == [(2,)]
    db.execute("DROP FOREIGN TABLE f")


def test_odd_values_are_not_filtered_out_at_the_source(db, oracle, postgres_url, tmp_path):
    oracle.execute(
        "CREATE TYPE pair AS (a int, b int); CREATE DOMAIN couple AS pair; CREATE DOMAIN n AS int;"
        " CREATE TABLE p (c couple, n n); INSERT INTO p VALUES ('(1,)', 5)"
    )
    with closing(sqlite3.connect(tmp_path / "other.db")) as theirs:
        theirs.executescript("CREATE TABLE s (t text); INSERT INTO s VALUES (x'61'), ('a'), ('b')")
    db.execute(f"CREATE FOREIGN TABLE p LOCATION '{postgres_url}'")
    db.execute(f"CREATE FOREIGN TABLE s LOCATION 'sqlite:///{tmp_path}/other.db'")
    assert rows(db, "SELECT * FROM p WHERE c IS NOT NULL AND n = 5") == [("(1,)", 5)]
    assert rows(db, "SELECT * FROM s WHERE t = 'a'") == [("a",), ("a",)]


def test_information_schema_lists_those_that_a_role_may_use(db, tmp_path):
    db.execute(f"""
        CREATE FOREIGN TABLE a (n int) LOCATION '{tmp_path}/a=1.csv' OPTIONS (delimiter '=');
        CREATE FOREIGN TABLE b (n int) LOCATION 'sqlite:///{tmp_path}/other.db';
        CREATE ROLE clerk; GRANT SELECT ON a TO clerk
    """)
    tables = "SELECT foreign_table_name, foreign_server_name FROM information_schema.foreign_tables"
    assert sorted(rows(db, tables)) == [("a", "files"), ("b", "database")]
    db.execute("SET ROLE clerk")
    assert rows(db, tables) == [("a", "files")]
    options = "SELECT option_name, option_value FROM information_schema.foreign_table_options"
    assert dict(rows(db, options)).items() >= {
        ("location", f"{tmp_path}/a=1.csv"),
        ("delimiter", "="),
    }
