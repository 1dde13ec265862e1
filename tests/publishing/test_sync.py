"""Keeping a table equal to a foreign one."""

import pytest

from tests.support.external import rows, sqlstate_of
from tests.support.publishing import bag, only, state


def sync(db):
    return db.execute("SYNC s NOW").rowcount


@pytest.fixture
def source(db, remote):
    remote.run(
        "CREATE TABLE {} (code int, name varchar(20), facts text)",
        "INSERT INTO {} VALUES (1, 'ann', '[1]'), (2, 'bo', NULL), (3, NULL, '[3]')",
    )
    db.execute(f"""
        CREATE FOREIGN TABLE f LOCATION '{remote.url}' OPTIONS (table '{remote.table}');
        CREATE TABLE t (id int PRIMARY KEY, name varchar(4) UNIQUE, facts json, own int DEFAULT 0);
        SYNC t AS s FROM f (code AS id, name, facts)
    """)
    assert sync(db) == 3
    return remote


def test_only_rows_that_differ_are_written(db, source):
    db.execute("UPDATE t SET own = 7")
    assert sync(db) == 0
    source.run("UPDATE {} SET name = 'Ann' WHERE code = 1", "UPDATE {} SET code = 4 WHERE code = 2")
    assert sync(db) == 3
    assert rows(db, "SELECT * FROM t ORDER BY id") == [
        (1, "Ann", [1], 7),
        (3, None, [3], 7),
        (4, "bo", None, 0),
    ]
    columns = "relation, source, rows_written, rows_deleted, error, lag > '0'"
    assert state(db, columns, "syncs", "s") == ("t", "f", 2, 1, None, True)


@only("sqlite")
def test_a_bad_source_changes_nothing(db, source):
    before = bag(db, "SELECT id, name FROM t")
    source.run("DELETE FROM {} WHERE code = 3")
    for row, expected in [
        ("1, 'ann'", "23505"),
        ("NULL, 'cy'", "23502"),
        ("9, 'too long'", "22001"),
    ]:
        source.run(f"INSERT INTO {{}} VALUES ({row}, '0')")
        assert sqlstate_of(db, "SYNC s NOW") == expected
        source.run("DELETE FROM {} WHERE facts = '0'")
    source.run("ALTER TABLE {} RENAME TO away")
    assert sqlstate_of(db, "SYNC s NOW").startswith("HV")
    assert "could not read" in state(db, "error", "syncs", "s")[0]
    assert bag(db, "SELECT id, name FROM t") == before
    source.run("ALTER TABLE away RENAME TO {}")
    assert sync(db) == 1
    assert state(db, "error", "syncs", "s") == (None,)


@only("sqlite")
def test_a_unique_value_may_move_between_rows(db, source):
    source.run("UPDATE {} SET name = CASE code WHEN 2 THEN 'cy' END WHERE code = 2")
    source.run("INSERT INTO {} VALUES (0, 'bo', NULL)", "DELETE FROM {} WHERE code = 1")
    source.run("UPDATE {} SET name = 'ann' WHERE code = 3")
    assert sync(db) == 4
    assert bag(db, "SELECT id, name FROM t") == bag(db, "SELECT code, name FROM f")


@only("sqlite")
def test_it_runs_as_the_owner_of_the_table(db, source):
    db.execute("""
        CREATE ROLE ann; ALTER TABLE t OWNER TO ann; DELETE FROM t;
        ALTER TABLE t ADD writer text DEFAULT current_user
    """)
    assert sqlstate_of(db, "SYNC s NOW") == "42501"
    db.execute("GRANT SELECT ON f TO ann")
    sync(db)
    assert rows(db, "SELECT DISTINCT writer, current_user FROM t") == [("ann", "splicepy")]


def test_columns_match_by_name_and_a_view_may_be_the_source(db, tmp_path):
    (tmp_path / "f.csv").write_text("Key,mood\n1,up\n")
    db.execute(f"""
        CREATE SCHEMA "a b"; CREATE TYPE "a b".mood AS ENUM ('up');
        CREATE FOREIGN TABLE f LOCATION '{tmp_path}/f.csv';
        CREATE VIEW s AS SELECT key AS "i""d", mood, 0 AS twice, now() AS at FROM f;
        CREATE TABLE "a b".t (
            "i""d" int PRIMARY KEY GENERATED ALWAYS AS IDENTITY, mood "a b".mood,
            twice int GENERATED ALWAYS AS ("i""d" * 2) STORED
        );
        CREATE TABLE keys ("i""d" int PRIMARY KEY); CREATE TABLE loose (mood text);
        SYNC "a b".t AS s FROM s
    """)
    assert [sync(db), sync(db)] == [1, 0]
    assert rows(db, 'TABLE "a b".t') == [(1, "up", 2)]
    for statement, expected in {
        "SYNC loose AS r FROM s": "55000",
        "SYNC keys AS r FROM f": "42P17",
        "SYNC keys AS r FROM loose": "42809",
        'SYNC keys AS r FROM s (at AS "i""d")': "42846",
        'SYNC "a b".t AS r FROM s': "55006",
        "DROP VIEW s": "2BP01",
    }.items():
        assert sqlstate_of(db, statement) == expected, statement
    db.execute("UNSYNC s; SYNC keys AS s FROM s")
    assert [sync(db), sync(db)] == [1, 0]
