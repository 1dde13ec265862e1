"""Cohorts, and what they inherit from materialized views."""

import subprocess
from datetime import date

import psycopg
import pytest

import splicepy
from splicepy.catalog.rows import encode_object
from splicepy.maintenance.restore import restore
from splicepy.session import upkeep
from tests.support import postgres
from tests.support.engines import explained
from tests.support.errors import fails_with
from tests.support.wire import serving

SETUP = """
    SET TIME ZONE 'Europe/Paris';
    CREATE TABLE play (at timestamptz PRIMARY KEY, viewer int, series text);
    INSERT INTO play VALUES ('2023-12-31 23:59', 9, 'a'), ('2024-01-01', 1, 'a'),
        ('2024-01-05', 1, 'b'), ('2024-01-06', 2, 'a'), ('2024-01-07', NULL, 'a'),
        ('2024-02-01', 3, 'a'), ('2024-02-02', 1, 'a');
    CREATE COHORT fans FOR PERIOD FROM '2024-01-01' TO '2024-02-01' AS
        SELECT viewer FROM play
        WHERE at >= period.start AND at < PERIOD."end" AND series <> 'period.end'
"""
FEBRUARY = "REFRESH COHORT fans FOR PERIOD FROM '2024-02-01 +01' TO 'infinity'"


@pytest.fixture
def db(db):
    db.execute(SETUP)
    return db


def members(connection, name="fans"):
    return [each for (each,) in connection.execute(f"SELECT * FROM {name} ORDER BY 1")]


def listed(connection):
    return connection.execute("SELECT * FROM splicepy.cohorts ORDER BY name").fetchall()


def test_it_is_a_set_for_joins_and_lookups(db):
    assert members(db) == [1, 2]
    assert db.execute("SELECT count(*) FROM play JOIN fans USING (viewer)").fetchone() == (4,)
    assert "Key Lookup on fans" in explained(db, "SELECT FROM fans WHERE viewer = 2", "COSTS off")
    bounds = "2023-12-31 23:00:00+00", "2024-01-31 23:00:00+00"
    assert listed(db) == [("public", "fans", "timestamptz", *bounds, ["viewer"], True)]


def test_refresh_keeps_the_period_in_any_zone_and_is_transactional(db, tmp_path):
    db.execute("INSERT INTO play VALUES ('2024-01-31 23:30', 4, 'a'); SET TIME ZONE 'Asia/Tokyo'")
    assert members(db) == [1, 2]
    db.execute("REFRESH COHORT fans")
    assert members(db) == [1, 2, 4]
    before = listed(db)
    db.execute(f"BEGIN; {FEBRUARY}")
    assert members(db) == [1, 3] and listed(db)[0][4] == "infinity"
    with splicepy.connect(tmp_path / "db") as other:
        assert (members(other), listed(other)) == ([1, 2, 4], before)
    db.execute("ROLLBACK; REFRESH MATERIALIZED VIEW CONCURRENTLY fans")
    assert (members(db), listed(db)) == ([1, 2, 4], before)


def test_compound_ids_and_computed_dates(db):
    db.execute(
        """CREATE COHORT pairs (who) FOR PERIOD FROM %s TO date '2024-01-01' + 5 AS
        SELECT viewer, series FROM play WHERE at::date BETWEEN period.start AND period.end - 1
        WITH NO DATA""",
        [date(2024, 1, 1)],
    )
    assert listed(db)[1][2:] == ("date", "2024-01-01", "2024-01-06", ["who", "series"], False)
    with fails_with("55000"):
        db.execute("TABLE pairs")
    db.execute("REFRESH COHORT pairs")
    assert db.execute("TABLE pairs ORDER BY 2").fetchall() == [(1, "a"), (1, "b")]


def test_it_follows_renames_and_depends_on_its_tables(db):
    db.execute("ALTER TABLE play RENAME at TO start; ALTER TABLE play RENAME viewer TO person")
    db.execute(f"ALTER TABLE play RENAME TO period; {FEBRUARY}")
    assert members(db) == [1, 3]
    with fails_with("2BP01"):
        db.execute("DROP TABLE period")
    db.execute("CREATE VIEW v AS TABLE fans")
    with fails_with("2BP01"):
        db.execute("DROP COHORT fans")
    assert db.execute("DROP COHORT IF EXISTS nobody, fans CASCADE").statusmessage == "DROP COHORT"
    assert listed(db) == []


def test_bad_statements(db):
    db.execute("CREATE MATERIALIZED VIEW plain AS SELECT 1 AS n")
    db.execute("""CREATE COHORT local FOR PERIOD FROM '2024-01-01' TO '2025-01-01' AS
        SELECT viewer FROM play WHERE at > '2024-01-06'; SET TIME ZONE 'UTC'""")
    create = "CREATE COHORT c FOR PERIOD FROM {} AS SELECT {} FROM play".format
    year = "'2024-01-01' TO '2025-01-01'"
    for statement, sqlstate in {
        create("'2024-01-01' TO '2024-01-01'", "viewer"): "22023",
        create("NULL TO '2024-01-01'", "viewer"): "22004",
        create("1 TO 2", "viewer"): "42804",
        create("'soon' TO 'later'", "viewer"): "22007",
        create("generate_series(now(), now() - interval '1 day', '1 day') TO now()", "1"): "21000",
        create(year, ""): "42P16",
        create(year, "viewer, viewer"): "42P16",
        create(year, "to_json(viewer)"): "42883",
        create(year, "period.middle"): "42P01",
        f"CREATE COHORT fans FOR PERIOD FROM {year} AS SELECT 1": "42P07",
        f"REFRESH COHORT local FOR PERIOD FROM {year}": "55000",
        "REFRESH COHORT plain": "42809",
        "DROP COHORT plain": "42809",
        "DROP COHORT nobody": "42P01",
        "INSERT INTO fans VALUES (7)": "42809",
        "TRUNCATE fans": "42809",
        "ALTER TABLE fans DROP CONSTRAINT fans_pkey": "42809",
        "ALTER TABLE plain ADD PRIMARY KEY (n)": "42809",
        "DROP INDEX fans_pkey": "2BP01",
        "CREATE TABLE child (viewer int REFERENCES fans)": "42809",
    }.items():
        with fails_with(sqlstate):
            db.execute(statement)


def test_privileges(db):
    db.execute("CREATE ROLE ann; CREATE ROLE bob; GRANT CREATE ON SCHEMA public TO ann")
    db.execute("SET ROLE ann")
    for statement in (
        "TABLE fans",
        FEBRUARY,
        "DROP COHORT fans",
        "CREATE COHORT c FOR PERIOD FROM now() TO 'infinity' AS SELECT viewer FROM play",
        "CREATE COHORT c FOR PERIOD FROM (SELECT min(at) FROM play) TO 'infinity' AS SELECT 1",
        "SET ROLE bob; CREATE COHORT c FOR PERIOD FROM now() TO 'infinity' AS SELECT 1",
    ):
        with fails_with("42501"):
            db.execute(statement)
    db.execute("RESET ROLE; GRANT SELECT ON fans TO ann; ALTER MATERIALIZED VIEW fans OWNER TO bob")
    with fails_with("42501"):  # Its owner may not read the table.
        db.execute(FEBRUARY)
    db.execute("SET ROLE ann")
    assert members(db) == [1, 2] and len(listed(db)) == 1


def test_the_stored_form_of_a_period(db):
    stored = encode_object(db._session.catalog().find("public", "fans", ()))
    bounds = b'"start":"2023-12-31 23:00:00+00","end":"2024-01-31 23:00:00+00"'
    assert b'"period":{"type":"timestamptz",' + bounds + b"}" in stored
    assert b"'2023-12-31 23:00:00+00'::timestamptz /* period.start */" in stored


def test_check_and_backup(db, tmp_path):
    upkeep.backup(tmp_path / "db", tmp_path / "backup")
    restore(tmp_path / "backup", tmp_path / "copy")
    assert upkeep.check(tmp_path / "copy").faults == []
    with splicepy.connect(tmp_path / "copy") as copy:
        assert (members(copy), listed(copy)) == ([1, 2], listed(db))


@pytest.mark.postgres
def test_a_dump_restores_it(tmp_path):
    if (programs := postgres.find_programs()) is None:
        pytest.skip(postgres.HOW_TO_INSTALL)
    with (
        serving(tmp_path / "one") as one,
        serving(tmp_path / "two") as two,
        psycopg.connect(one.url, autocommit=True) as old,
        psycopg.connect(two.url, autocommit=True) as new,
    ):
        old.execute(SETUP)
        old.execute(
            "CREATE COHORT dated FOR PERIOD FROM %s TO %s AS SELECT period.start",
            [date(2024, 1, 1), "infinity"],
        )
        old.execute("ALTER INDEX fans_pkey RENAME TO fan_ids")
        dump = subprocess.check_output([programs / "pg_dump", one.url], timeout=120)
        restore = [programs / "psql", "-Xq", "-v", "ON_ERROR_STOP=1", two.url]
        subprocess.run(restore, input=dump, check=True, timeout=120)
        assert (members(new), listed(new)) == ([1, 2], listed(old))
        new.execute(f"REINDEX INDEX fan_ids; {FEBRUARY}")
        assert members(new) == [1, 3]
