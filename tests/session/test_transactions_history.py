"""Reading the past with AS OF SYSTEM TIME, and giving back the space that it takes."""

import gc
from contextlib import suppress

import pytest

from tests.support import connections
from tests.support.connections import rows
from tests.support.errors import fails_with
from tests.support.transactions import eventually

connect = connections.connect
THEN = [(1, 15), (2, 30)]


@pytest.fixture
def db(connect):
    connection = connect()
    connection.execute("CREATE TABLE offers (id int PRIMARY KEY, cut int)")
    connection.execute("INSERT INTO offers VALUES (1, 15), (2, 30)")
    connection.execute("CREATE VIEW deep AS SELECT id FROM offers WHERE cut > 20")
    return connection


def this_moment(connection):
    [(moment,)] = rows(connection, "SELECT clock_timestamp()::text")
    return f"AS OF SYSTEM TIME '{moment}'"


@pytest.mark.parametrize("seqscan", ["on", "off"])
@pytest.mark.parametrize("form", ["as of", "open snapshot"])
@pytest.mark.parametrize(
    "changes",
    [
        ["UPDATE offers SET cut = 0", "INSERT INTO offers VALUES (3, 30)"],
        ["DELETE FROM offers WHERE id = 2", "CREATE INDEX ON offers (cut)"],
        ["DELETE FROM offers WHERE id = 2", "CREATE INDEX CONCURRENTLY ON offers (cut)"],
        ["TRUNCATE offers"],
        ["DROP TABLE offers CASCADE"],
        ["DROP TABLE offers CASCADE", "CREATE TABLE offers (cut text)"],
        ["ALTER TABLE offers ADD COLUMN n int DEFAULT 1, DROP COLUMN cut CASCADE", "ANALYZE"],
        ["ALTER TABLE offers ADD COLUMN n serial", "UPDATE offers SET cut = n"],
        ["CREATE OR REPLACE VIEW deep AS SELECT 99 AS id"],
    ],
    ids=" ".join,
)
def test_the_past_keeps_its_rows_and_its_definitions(db, connect, changes, form, seqscan):
    reader = connect()
    reader.execute(f"SET enable_seqscan = {seqscan}")
    then = this_moment(db) if form == "as of" else ""
    if not then:
        db.execute("SET version_retention = 0")
        reader.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
    for change in [*changes, "VACUUM"]:
        db.execute(change)
    assert rows(reader, f"SELECT * FROM offers {then} ORDER BY id") == THEN
    assert rows(reader, f"SELECT id FROM offers {then} WHERE cut = 30") == [(2,)]
    assert rows(reader, f"SELECT * FROM deep {then}") == [(2,)]


def test_the_past_is_read_through_an_index_that_has_been_dropped(db):
    db.execute("CREATE INDEX by_cut ON offers (cut); SET enable_seqscan = off")
    query = f"SELECT id FROM offers {this_moment(db)} WHERE cut = 30"
    db.execute("DROP INDEX by_cut; UPDATE offers SET cut = 30")
    db.execute("VACUUM")
    assert "by_cut" in str(rows(db, f"EXPLAIN {query}"))
    assert rows(db, query) == [(2,)]


def test_the_past_can_repair_the_present(db):
    then = this_moment(db)
    db.execute("UPDATE offers SET cut = 0; DELETE FROM offers WHERE id = 1")
    with db.transaction():
        db.execute(
            f"UPDATE offers SET cut = old.cut FROM offers old {then} WHERE old.id = offers.id"
        )
        db.execute(f"INSERT INTO offers SELECT * FROM offers {then} EXCEPT SELECT * FROM offers")
    assert rows(db, "SELECT * FROM offers ORDER BY id") == THEN


def test_the_moment_may_be_a_parameter_and_is_never_cached(db):
    query, moments = "SELECT sum(cut) FROM offers AS OF SYSTEM TIME %s", []
    for _ in range(3):
        moments += rows(db, "SELECT clock_timestamp()")[0]
        db.execute("UPDATE offers SET cut = cut + 1")
        assert rows(db, "SELECT sum(cut) FROM offers AS OF SYSTEM TIME now()") == rows(
            db, "SELECT sum(cut) FROM offers"
        )
    assert [rows(db, query, moment) for moment in moments] == [[(45,)], [(47,)], [(49,)]]


def test_the_past_has_no_uncommitted_writes(db):
    with db.transaction():
        db.execute("DELETE FROM offers")
        assert rows(db, "SELECT * FROM offers AS OF SYSTEM TIME now() ORDER BY id") == THEN


@pytest.mark.parametrize(
    ("statement", "sqlstate"),
    [
        ("SELECT * FROM offers AS OF SYSTEM TIME now() + interval '1 minute'", "22023"),
        ("SELECT * FROM offers AS OF SYSTEM TIME NULL", "22023"),
        ("SELECT * FROM offers AS OF SYSTEM TIME clock_timestamp()", "22023"),
        ("SELECT * FROM offers AS OF SYSTEM TIME 'teatime'", "22007"),
        ("SELECT * FROM offers AS OF SYSTEM TIME '1900-01-01'", "42P01"),
        ("SELECT * FROM offers AS OF SYSTEM TIME now() FOR UPDATE", "0A000"),
        ("CREATE VIEW past AS SELECT * FROM offers AS OF SYSTEM TIME now()", "0A000"),
        ("SET version_retention = '-1s'", "22023"),
    ],
)
def test_refusals(db, statement, sqlstate):
    with fails_with(sqlstate):
        db.execute(statement)


def test_past_retention_the_answer_is_an_error_even_after_reopening(db, connect):
    query = f"SELECT * FROM offers {this_moment(db)}"
    db.execute("DELETE FROM offers; SET version_retention = 0")
    db.execute("VACUUM")
    db.execute("SET version_retention = '2h'")
    with fails_with("72000"):
        db.execute(query)
    db.close()
    db = connect()
    assert rows(db, "SHOW version_retention") == [("2h",)]
    with fails_with("72000"):
        db.execute(query)


@pytest.mark.parametrize(
    "statement", ["SELECT cut / 0 FROM offers", "UPDATE offers SET cut = cut / 0"]
)
def test_a_finished_statement_does_not_keep_the_past(db, statement):
    query = f"SELECT * FROM offers {this_moment(db)}"
    gc.disable()  # As in a program that has gone idle.
    try:
        with fails_with("22012") as kept:
            db.execute(statement)
        db.execute("DELETE FROM offers WHERE cut > 0; SET version_retention = 0")
        db.execute("VACUUM")
    finally:
        gc.enable()
    assert kept.value.__traceback__
    with fails_with("72000"):
        db.execute(query)


def test_an_open_result_keeps_the_past_that_it_reads(db, connect):
    db.execute("INSERT INTO offers SELECT n, 0 FROM generate_series(3, 5000) n")
    result = connect().execute(f"SELECT id FROM offers {this_moment(db)}")
    db.execute("DROP TABLE offers CASCADE; SET version_retention = 0")
    db.execute("VACUUM")
    assert len(result.fetchall()) == 5000


def disk_bytes(directory):
    total = 0
    for path in directory.rglob("*"):
        with suppress(FileNotFoundError):
            total += path.stat().st_size if path.suffix in (".sst", ".log") else 0
    return total


@pytest.mark.parametrize("by_vacuum", [True, False])
@pytest.mark.parametrize(
    "ending", ["DELETE FROM bulk", "TRUNCATE bulk", "DROP TABLE bulk", "ROLLBACK"]
)
def test_space_comes_back(db, tmp_path, ending, by_vacuum):
    db.execute("CREATE TABLE bulk (id int PRIMARY KEY, noise text); SET write_buffer = '3MB'")
    db.execute("BEGIN")
    db.execute(
        "INSERT INTO bulk SELECT n, concat(random(), random(), random(), random())"
        " FROM generate_series(1, 20000) n"
    )
    full = disk_bytes(tmp_path)
    assert full > 500_000
    db.execute(ending)
    db.execute("COMMIT; SET version_retention = 0")
    if by_vacuum:
        db.execute("VACUUM")
        assert disk_bytes(tmp_path) < full / 10
    eventually(lambda: disk_bytes(tmp_path) < full / 10)
    assert rows(db, "SELECT * FROM offers ORDER BY id") == THEN


def test_the_versions_of_a_hot_row_are_given_back_without_vacuum(db, tmp_path):
    db.execute("SET synchronous_commit = off")
    for _ in range(6000):
        db.execute("UPDATE offers SET cut = cut + 1 WHERE id = 1")
    db.execute("SET version_retention = 0")
    eventually(lambda: disk_bytes(tmp_path) < 20_000)
    assert rows(db, "SELECT cut FROM offers WHERE id = 1") == [(6015,)]
