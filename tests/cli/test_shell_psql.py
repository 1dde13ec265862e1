"""The shell's output against psql's, byte for byte."""

import random
import re

import pytest

from splicepy.cli.shell.diagnostics import error_text
from splicepy.errors import SqlState
from tests.support.postgres import empty_database
from tests.support.shell import psql, shell

QUERIES = r"""
SELECT 1 AS n, 'x' AS t, 2.50 AS d, true AS b, NULL AS nothing, DATE '2020-02-03' AS day;
SELECT 1 AS a WHERE false;
SELECT;
SELECT '' AS "{}", '{0}' AS " ";
SELECT NULL::int AS "one
two", 7 AS "a long name
b
c";
SELECT E'a\nbcd\n' AS t, 12345 AS n, E'\ttab\tbed' AS u;
SELECT '日本語' AS "名前", U&'e\0301' AS mark, '😀' AS face,
    E'\r\x01\x7f' AS c, U&'\0085\200D' AS d;
SELECT 'a,b' AS "x,y", 'say "hi"' AS q, '\.' AS dot, ' pad ' AS p, '\x00ff'::bytea AS bytes;
SELECT NULL::text AS lone;
SELECT ARRAY[[1, NULL], [3, 4]] AS a, ARRAY['x y', ''] AS t, ROW(1, 'a b', NULL) AS r, 7::oid AS o,
    '{"b": [1.50], "a": null}'::jsonb AS jb, jsonb_pretty('{"a": [1]}') AS pretty, ' 1'::json AS j;
SELECT 1e100::float8 AS f, 0.1::real AS r, INTERVAL '1 day 2 hours' AS i, 'ab'::char(4) AS c;
SELECT n, repeat('x', n / 500) AS grows FROM generate_series(1, 2500) AS g(n);
"""
CHANGES = """
CREATE TABLE t (id int PRIMARY KEY, name text);
INSERT INTO t VALUES (1, 'a'), (2, 'b') RETURNING *;
UPDATE t SET name = 'c' WHERE id = 3 RETURNING id;
INSERT INTO t SELECT n FROM generate_series(10, 1509) AS g(n) RETURNING id;
BEGIN; DELETE FROM t WHERE id = 1 RETURNING name; ROLLBACK;
CREATE TABLE u AS SELECT * FROM t;
SET search_path = public; SHOW search_path;
\\echo one 'two  three' 'it''s' "four" \\echo five
COPY t FROM stdin;
5\tit's; \\\\ data
\\.
COPY (SELECT * FROM t WHERE id < 6 ORDER BY 1) TO stdout;
\\copy (SELECT ') to x' AS a FROM t WHERE id = 5) to stdout csv header
CREATE FUNCTION twice(n int) RETURNS int LANGUAGE plpgsql AS $body$
BEGIN -- isn't the end;
    RETURN 2 * n;
END $body$; CREATE FUNCTION sign_of(n int) RETURNS text LANGUAGE sql
BEGIN ATOMIC SELECT 1; SELECT CASE WHEN n > 0 THEN ';' END; END;
SELECT twice(4), sign_of(1);
MERGE INTO t USING (SELECT 2 AS id) s ON s.id = t.id WHEN MATCHED THEN DELETE;
SELECT * FROM t
\\echo between
WHERE id = 5
"""
SCHEMA = r"""
CREATE SCHEMA other;
CREATE TABLE other."Parent" (a int, "B" text, PRIMARY KEY (a, "B"));
CREATE TABLE item (
    id serial PRIMARY KEY, code varchar(12) NOT NULL UNIQUE, n bigint GENERATED ALWAYS AS IDENTITY,
    amount int DEFAULT 5 CHECK (amount > 0), price numeric(8,2), at timestamp(3), b text,
    up int REFERENCES item ON DELETE SET NULL,
    FOREIGN KEY (amount, b) REFERENCES other."Parent" MATCH FULL ON UPDATE CASCADE);
CREATE INDEX by_price ON item (price DESC, at NULLS FIRST) INCLUDE (b) WHERE amount > 1;
CREATE UNIQUE INDEX by_lower ON item (lower(b));
CREATE TABLE bare ();
\d item
\d other.*
\d BY_PR?CE
\d item_pkey
\d bare
\d "item_code_key"
\d item_id_seq
\d item_n_seq
CREATE TYPE mood AS ENUM ('low', 'high');
CREATE FUNCTION noted() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NEW; END';
CREATE PROCEDURE tidy(days int DEFAULT 7, INOUT done text[] DEFAULT NULL) LANGUAGE sql AS $$
    SELECT ARRAY['x'] $$;
CREATE TABLE diary (
    n int UNIQUE DEFERRABLE INITIALLY DEFERRED, twice int GENERATED ALWAYS AS (n * 2) STORED,
    felt mood DEFAULT 'low', tags text[], extra jsonb);
CREATE TRIGGER first BEFORE INSERT OR UPDATE OF n ON diary FOR EACH ROW WHEN (NEW.n > 0)
    EXECUTE FUNCTION noted();
CREATE TRIGGER second AFTER DELETE ON diary EXECUTE FUNCTION noted();
ALTER TABLE diary DISABLE TRIGGER second;
\d diary
\df
\dT
"""


def agree(postgres_url, script, *options, target=":memory:"):
    expected = psql(postgres_url, *options, *(["-q"] if options else []), stdin=script)
    assert expected.returncode == 0, expected.stderr
    actual = shell(target, *options, stdin=script)
    assert (actual.stderr, actual.returncode) == ("", 0)
    assert actual.stdout.split("\n") == expected.stdout.split("\n")


def random_queries():
    draw = random.Random(5)

    def text(least):
        return "".join(draw.choices("ab ,\n\t\r日é\u0301\x02+|", k=draw.randint(least, 7)))

    for _ in range(60):
        makers = draw.choices(
            [lambda: f"'{text(0)}'", lambda: str(draw.randint(-9, 999)), lambda: "NULL::int"],
            k=draw.randint(1, 4),
        )
        names = ", ".join(f'"{text(0)}{place}"' for place in range(len(makers)))
        rows = ", ".join(f"({', '.join(make() for make in makers)})" for _ in range(3))
        yield f"SELECT * FROM (VALUES {rows}) AS v({names});\n"


@pytest.mark.parametrize("options", [(), ("--csv",)], ids=["aligned", "csv"])
def test_results(postgres_url, options):
    queries = QUERIES + "".join(random_queries())
    agree(postgres_url, f"{queries}\\x\n{queries}\\x off\n{CHANGES}", *options)


def test_describing(postgres_url):
    agree(postgres_url, SCHEMA)


def test_on_a_server(postgres_server, server_url):
    with empty_database(postgres_server) as url:
        agree(url, QUERIES + SCHEMA + CHANGES, target=server_url)


def test_lists_with_owners(postgres_url):
    psql(postgres_url, stdin=f"{SCHEMA}CREATE MATERIALIZED VIEW m AS SELECT 1;")
    agree(postgres_url, "\\d\n\\dt other.*\n\\di\n\\dm\n\\dn\n\\du oracle", target=postgres_url)


def test_a_text_prints_each_result_up_to_its_error(postgres_url):
    text = "CREATE TABLE t (a int); SELECT generate_series FROM generate_series(1, 1200); TABLE u"
    assert shell(":memory:", "-c", text).stdout == psql(postgres_url, "-c", text).stdout


def test_carriage_returns_in_literals_are_kept(postgres_url):
    agree(postgres_url, "\ufeffSELECT 'a\r\nb' AS t,\r\n\r\n 1 AS n; -- c\r\n\\echo done\r\n")


def test_the_caret_is_where_psql_puts_it(postgres_url):
    statements = [
        f"SELECT{gap}'{letter * before}', nope, '{letter * after}'\nFROM (SELECT 1) AS s"
        for gap, letter in ((" ", "a"), ("\r\n\t", "日"))
        for before in (0, 18, 19, 20, 38, 39, 40, 41, 90)
        for after in (0, 2, 3, 19, 41, 90)
    ]
    script = "\\set ON_ERROR_STOP off\n" + "".join(f"{each}\n;" for each in statements)
    expected = re.findall(r"^LINE.*\n.*", psql(postgres_url, stdin=script).stderr, re.MULTILINE)
    errors = [SqlState.UNDEFINED_COLUMN.error("", position=s.index("nope") + 1) for s in statements]
    actual = [error_text(*pair).partition("\n")[2] for pair in zip(errors, statements, strict=True)]
    assert actual == expected
