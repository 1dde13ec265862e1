import pytest

from tests.support.errors import fails_with

ROWS = 3500
ALL = [(n,) for n in range(1, ROWS + 1)]


@pytest.fixture(autouse=True)
def numbers(db):
    db.execute("CREATE TABLE t (n int PRIMARY KEY)")
    db.execute(f"INSERT INTO t SELECT * FROM generate_series(1, {ROWS})")


def test_rows_are_computed_as_they_are_fetched(db):
    cursor = db.execute("SELECT * FROM generate_series(1, 1000000000000)")
    assert cursor.fetchmany(2500)[-1] == (2500,)
    assert cursor.rowcount == -1


def test_rowcount_is_known_once_all_are_fetched(db):
    cursor = db.execute("SELECT n FROM t")
    assert (list(cursor), cursor.rowcount) == (ALL, ROWS)
    assert db.execute("DELETE FROM t RETURNING n").rowcount == ROWS


@pytest.mark.parametrize("autocommit", [True, False])
@pytest.mark.parametrize("change", ["DELETE FROM t", "DROP TABLE t", "UPDATE t SET n = n + 9000"])
def test_a_result_ignores_what_happens_after_it_began(db, autocommit, change):
    db.autocommit = autocommit
    cursor = db.execute("SELECT n FROM t")
    db.execute(change)
    db.commit()
    assert cursor.fetchall() == ALL


@pytest.mark.parametrize("ending", ["COMMIT", "ROLLBACK", "ROLLBACK TO s"])
def test_a_result_outlives_the_writes_that_it_shows(db, ending):
    db.execute("SET work_mem = '64kB'; BEGIN; SAVEPOINT s; INSERT INTO t VALUES (9000)")
    cursor = db.execute("SELECT n FROM t")
    db.execute(ending)
    assert cursor.fetchall() == [*ALL, (9000,)]


def test_a_late_error_is_raised_by_every_fetch_and_fails_the_transaction(db):
    db.autocommit = False
    cursor = db.execute("SELECT 1 / (n - 3000) FROM t")
    with fails_with("22012"):
        cursor.fetchall()
    with fails_with("24000"):
        cursor.fetchall()
    with fails_with("25P02"):
        db.execute("SELECT 1")


def test_closing_the_connection_does_not_shorten_a_result_silently(db):
    cursor = db.execute("SELECT n FROM t")
    db.close()
    with fails_with("08003"):
        cursor.fetchall()


def test_now_is_fixed_for_a_whole_result(db):
    cursor = db.execute("SELECT now(), now() - interval '1 day' FROM t")
    db.execute("SELECT 1")
    assert len(set(cursor)) == 1
