import pytest

from tests.support.errors import fails_with


def show(db, name):
    return db.execute(f"SHOW {name}").fetchone()[0]


def test_settings_are_transactional(db):
    db.execute("BEGIN; SET work_mem = '2048kB'; SET LOCAL lock_timeout = 1500")
    assert (show(db, "work_mem"), show(db, "lock_timeout")) == ("2MB", "1500ms")
    db.execute("SAVEPOINT s; SET work_mem = '3MB'; ROLLBACK TO s; COMMIT")
    assert (show(db, "work_mem"), show(db, "lock_timeout")) == ("2MB", "0")
    db.execute("BEGIN; SELECT set_config('work_mem', '5MB', false); ROLLBACK")
    assert db.execute("SELECT current_setting('work_mem')").fetchone() == ("2MB",)
    db.execute("RESET ALL")
    assert show(db, "work_mem") == "256MB"


def test_a_dotted_name_is_the_users_own(db):
    assert db.execute("SELECT current_setting('app.tenant', true)").fetchone() == (None,)
    db.execute("SET app.tenant = 'north'")
    assert show(db, "app.tenant") == "north"


def test_search_path_decides_the_current_schema(db):
    db.execute('CREATE SCHEMA "A b"; SET search_path = missing, "A b"')
    assert db.execute("SELECT current_schema()").fetchone() == ("A b",)
    db.execute("SELECT pg_catalog.set_config('search_path', '', false)")
    with fails_with("3F000"):
        db.execute("CREATE TABLE t (n int)")


@pytest.mark.parametrize(
    ("statement", "sqlstate"),
    [
        ("SET no_such_setting = 1", "42704"),
        ("SHOW no_such_setting", "42704"),
        ("SET work_mem = 'lots'", "22023"),
        ("SET work_mem = 1", "22023"),
        ("SET statement_timeout = -1", "22023"),
        ("SET conflict_mode = 'hope'", "22023"),
        ("SET TIME ZONE 'Mars/Olympus'", "22023"),
        ("SET server_version = '16'", "55P02"),
        ("SET standard_conforming_strings = off", "0A000"),
        ("SET datestyle = German", "0A000"),
    ],
)
def test_refusals(db, statement, sqlstate):
    with fails_with(sqlstate):
        db.execute(statement)
