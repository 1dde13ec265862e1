"""PL/pgSQL bodies: their trees, and the same verdict as PostgreSQL's."""

import psycopg
import pytest

from splicepy.errors import DatabaseError
from splicepy.sql.plpgsql import parse_body
from splicepy.sql.syntax import procedural as p
from splicepy.sql.syntax import queries as q

EVERYTHING = """#variable_conflict use_column
<<top>> DECLARE
  n CONSTANT int NOT NULL := 1; x int; y x%TYPE; a int[] DEFAULT '{}';
  c pg_class%ROWTYPE; r record; s text; z ALIAS FOR x;
BEGIN
  x := count(*) FROM pg_class; a[x + 1] = 2; c.relname := 'x';
  IF x > 1 THEN NULL; ELSIF (CASE WHEN x = 1 THEN true END) THEN x := 2; ELSE RETURN; END IF;
  CASE x WHEN 1, 2 THEN NULL; ELSE NULL; END CASE;
  CASE WHEN x IN (1, 2) THEN NULL; END CASE;
  <<l>> FOR i IN REVERSE 10..n BY 2 LOOP CONTINUE l WHEN i = 4; EXIT top; END LOOP l;
  FOR x, y IN SELECT 1, (SELECT 2) LOOP EXIT; END LOOP;
  FOR r IN EXECUTE 'SELECT $1' USING x, y LOOP RETURN NEXT 1; END LOOP;
  FOREACH a SLICE 1 IN ARRAY ARRAY[[1]] LOOP END LOOP;
  WHILE x < 3 LOOP RETURN QUERY SELECT 1; RETURN QUERY EXECUTE s USING 1; END LOOP;
  SELECT 1, 2 INTO STRICT x, top.y FROM t WHERE a IN (SELECT 1);
  INSERT INTO t VALUES (1) RETURNING * INTO r;
  EXECUTE s || 'x' USING 1 INTO x; PERFORM f(1) FROM t; ASSERT x > 0, 'no';
  GET DIAGNOSTICS x = ROW_COUNT; CALL f(); COMMIT;
  RAISE NOTICE '% is 100%%', x USING HINT = 'h', ERRCODE = '22012';
EXCEPTION WHEN unique_violation OR SQLSTATE '22012' THEN
  GET STACKED DIAGNOSTICS s := MESSAGE_TEXT; RAISE;
WHEN OTHERS THEN RAISE division_by_zero;
END top;"""
WRONG = [
    "",
    "BEGIN",
    "BEGIN ; END",
    "BEGIN NULL END",
    "BEGIN END; BEGIN END",
    "BEGIN END x",
    "BEGIN EXIT; END",
    "BEGIN LOOP EXIT x; END LOOP; END",
    "<<b>> BEGIN CONTINUE b; END",
    "BEGIN IF THEN END IF; END",
    "BEGIN IF true THEN END; END",
    "BEGIN SELEC 1; END",
    "BEGIN PERFORM (1; END",
    "BEGIN PERFORM 'a; END",
    "BEGIN RAISE '% %', 1; END",
    "BEGIN RAISE 'a', 1; END",
    "BEGIN RAISE SQLSTATE '1'; END",
    "BEGIN FOR i IN 1.. LOOP END LOOP; END",
    "DECLARE x int; x int; BEGIN END",
    "DECLARE x int NOT NULL; BEGIN END",
    "DECLARE x int; BEGIN x := 1 +; END",
    "DECLARE x int; BEGIN x := 1 UNION SELECT 2; END",
    "DECLARE x int; BEGIN SELECT 1 INTO x INTO x; END",
    "DECLARE x int; BEGIN GET STACKED DIAGNOSTICS x = ROW_COUNT; END",
]


def verdict(body):
    try:
        parse_body(body)
    except DatabaseError as error:
        return error.sqlstate
    return None


def test_postgres_gives_the_same_verdicts(oracle):
    for body in [EVERYTHING, *WRONG]:
        theirs = None
        try:
            oracle.execute(
                f"CREATE OR REPLACE FUNCTION f() RETURNS SETOF int LANGUAGE plpgsql AS $${body}$$"
            )
        except psycopg.Error as error:
            theirs = error.sqlstate
        assert (theirs is None) == (body is EVERYTHING), body
        assert verdict(body) == theirs, body


def test_trees():
    body = parse_body(EVERYTHING)
    assert body.variable_conflict == "use_column"
    assert [each.name for each in body.block.declarations] == list("nxyacrsz")
    counted, element, *_, raised = steps = body.block.body
    assert isinstance(counted.value, q.ScalarSubquery)
    assert (element.line, element.target.path, element.value.text) == (6, ("a",), "2")
    assert EVERYTHING[element.value.position - 1] == "2"
    assert (raised.line, raised.level, raised.message) == (19, "notice", ("", " is 100%"))
    selected, inserted, *_ = (step for step in steps if isinstance(step, p.RunSql))
    assert selected.text == "SELECT 1, 2" + " " * 22 + "FROM t WHERE a IN (SELECT 1)"
    assert [target.path for target in selected.into.targets] == [("x",), ("top", "y")]
    assert selected.into.strict
    assert inserted.text == "INSERT INTO t VALUES (1) RETURNING *"


@pytest.mark.parametrize(
    ("body", "sqlstate"),
    [
        ("DECLARE c refcursor; i int; BEGIN FETCH ALL FROM c INTO i; END", "0A000"),
        ("BEGIN " * 5_000 + "END; " * 5_000, "54001"),
    ],
    ids=["cursor", "depth"],
)
def test_refusals(body, sqlstate):
    assert verdict(body) == sqlstate
