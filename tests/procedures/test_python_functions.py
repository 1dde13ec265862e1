from datetime import UTC, date, datetime
from decimal import Decimal
from itertools import count

import pytest

from tests.support import connections
from tests.support.connections import rows
from tests.support.errors import fails_with

connect = connections.connect


def test_annotations_give_the_types(db):
    def describe(n: int, day: date | None, tags: list[str], doc: dict) -> dict:
        return {"n": n + 1, "day": day and day.isoformat(), "tags": tags[::-1], **doc}

    db.create_function("describe", describe)
    assert rows(db, """SELECT describe(1, '2024-02-29', ARRAY['a', 'b'], '{"k": 1}')""") == [
        ({"n": 2, "day": "2024-02-29", "tags": ["b", "a"], "k": 1},)
    ]
    assert rows(db, "SELECT describe(%s, NULL, '{}', '{}') ->> 'day'", 5) == [(None,)]
    with fails_with("42883"):
        db.execute("SELECT describe(true, NULL, '{}', '{}')")


@pytest.mark.parametrize(
    ("value", "returns", "expected"),
    [
        (2, "numeric(4,1)", Decimal("2.0")),
        ("7", "int", 7),
        (None, "int", None),
        ([1, None], "bigint[]", [1, None]),
        ([1, "a"], "jsonb", [1, "a"]),
        (date(2024, 1, 2), "timestamptz", datetime(2024, 1, 2, tzinfo=UTC)),
    ],
)
def test_the_result_gets_the_declared_type(db, value, returns, expected):
    db.create_function("given", lambda: value, [], returns)
    ((given,),) = rows(db, "SELECT given()")
    assert (given, str(given)) == (expected, str(expected))


@pytest.mark.parametrize(("value", "sqlstate"), [(2**40, "22003"), ("x", "22P02"), ({1}, "42804")])
def test_a_result_that_does_not_fit_is_an_error(db, value, sqlstate):
    db.create_function("given", lambda: value, [], "int")
    with fails_with(sqlstate):
        db.execute("SELECT given()")


def test_overloading_replacing_and_removing(db):
    db.create_function("f", lambda n: n + 1, ["int"], "int")
    db.create_function("f", str.upper, ["text"], "text")
    assert rows(db, "SELECT f(1), f('a')") == [(2, "A")]
    db.create_function("f", lambda n: n + 2, ["int"], "int")
    assert rows(db, "SELECT f(1), f('a')") == [(3, "A")]
    db.create_function("f", None)
    with fails_with("42883"):
        db.execute("SELECT f(1), f('a')")


def test_it_is_called_once_for_each_row_and_never_for_planning(db):
    numbers = count(1)
    db.create_function("tick", lambda: next(numbers), [], "int")
    db.execute("CREATE TABLE t (a int PRIMARY KEY); INSERT INTO t VALUES (1), (2), (9)")
    db.execute("EXPLAIN SELECT * FROM t WHERE a = tick()")
    assert rows(db, "SELECT * FROM t WHERE a = tick()") == [(1,), (2,)]
    assert next(numbers) == 4


def test_it_belongs_to_one_connection_and_cannot_be_stored(connect):
    one, other = connect(), connect()
    one.create_function("mine", lambda n: n, ["int"], "int", deterministic=True)
    one.execute("CREATE TABLE t (a int); INSERT INTO t VALUES (mine(1))")
    assert rows(one, "SELECT mine(a) FROM t") == [(1,)]
    with fails_with("42883"):
        other.execute("SELECT mine(a) FROM t")
    for storing in ("VIEW v AS SELECT mine(1)", "INDEX ON t (mine(a))"):
        with fails_with("0A000"):
            one.execute(f"CREATE {storing}")


def test_an_exception_fails_the_statement_and_is_its_cause(db):
    db.create_function("inverse", lambda n: 10 // n, ["int"], "int")
    db.execute("CREATE TABLE t (a int)")
    with fails_with("38000") as caught:
        db.execute("INSERT INTO t SELECT inverse(g) FROM generate_series(-3000, 1) g")
    assert isinstance(caught.value.__cause__, ZeroDivisionError)
    assert rows(db, "SELECT count(*) FROM t") == [(0,)]


def test_it_cannot_use_its_own_connection(db):
    def careful() -> str:
        with fails_with("38001"):
            db.rollback()
        return "refused"

    db.create_function("careful", careful)
    db.execute("CREATE TABLE t (a text); INSERT INTO t VALUES ('first'), (careful())")
    assert rows(db, "SELECT * FROM t") == [("first",), ("refused",)]


@pytest.mark.parametrize(
    ("arguments", "sqlstate"),
    [
        (("f", lambda n: n), "42P18"),
        (("f", abs, ["no_such_type"], "int"), "42704"),
        (("f", abs, "int", "int"), "42P13"),
        (("f", 3, [], "int"), "42P13"),
        (("public.f", abs, ["int"], "int"), "42602"),
    ],
)
def test_bad_registrations(db, arguments, sqlstate):
    with fails_with(sqlstate):
        db.create_function(*arguments)
