"""The catalog's stored bytes are pinned, since later releases must read them."""

from decimal import Decimal
from pathlib import Path

import pytest

from splicepy.catalog.rows import CATALOG_STORAGE, decode_object, encode_object, object_key
from tests.support.backups import manager_of
from tests.support.transactions import commit_rows

GOLDEN = Path(__file__).with_name("definitions.jsonl")
RELEASED = Path(__file__).with_name("released.jsonl")  # DEFINITIONS, as first stored.
DEFINITIONS = """
    CREATE SCHEMA s;
    CREATE TABLE s.a (
        id serial PRIMARY KEY,
        code char(2) UNIQUE DEFAULT 'xyz'::char(2),
        price numeric(5, 2) CHECK (price BETWEEN 0 AND 9.5 OR price IS NULL)
    );
    CREATE TABLE s.b (
        n bigint GENERATED ALWAYS AS IDENTITY,
        a int REFERENCES s.a ON DELETE CASCADE
    );
    ALTER TABLE s.b ADD COLUMN weight float8 DEFAULT 0.5, ADD COLUMN raw bytea DEFAULT '\\x00ff';
    CREATE INDEX ON s.a (lower(code) DESC) INCLUDE (price) WHERE id NOT IN (7, 8);
    CREATE VIEW s.v AS
        WITH w AS (SELECT a, sum(DISTINCT n) FILTER (WHERE n > 0) AS total FROM s.b GROUP BY a)
        SELECT DISTINCT greatest(id, 0) AS id, coalesce(nullif(total + 1, 0), price) AS amount
        FROM s.a LEFT JOIN w ON w.a = id
        WHERE NOT EXISTS (SELECT FROM generate_series(5, 6) g WHERE g = id)
        UNION ALL VALUES (0, 1.50) ORDER BY 1 DESC LIMIT 5;
    CREATE VIEW s.outer_view AS SELECT * FROM s.v, (SELECT count(*) FROM splicepy.locks) c;
    COMMENT ON TABLE s.a IS 'things';
"""
LATER_DEFINITIONS = """
    CREATE TYPE mood AS ENUM ('sad', 'glad');
    ALTER TYPE mood ADD VALUE 'fair' BEFORE 'glad';
    CREATE FUNCTION twice(n int, times int DEFAULT 2) RETURNS int IMMUTABLE STRICT RETURN n * times;
    CREATE TABLE c (
        id int PRIMARY KEY DEFERRABLE INITIALLY DEFERRED,
        moods mood[] DEFAULT '{fair}',
        double int GENERATED ALWAYS AS (twice(id)) STORED,
        UNIQUE NULLS NOT DISTINCT (double) INCLUDE (moods)
    );
    ALTER TABLE c ADD CHECK (id > 0) NOT VALID,
        ADD FOREIGN KEY (id) REFERENCES s.a DEFERRABLE NOT VALID;
    CREATE FUNCTION keep() RETURNS trigger LANGUAGE plpgsql SECURITY DEFINER SET work_mem = '1MB'
        AS 'BEGIN RETURN NEW; END';
    CREATE TRIGGER keep BEFORE UPDATE OF id ON c FOR EACH ROW WHEN (old.id < new.id)
        EXECUTE FUNCTION keep('x');
    CREATE TRIGGER seen AFTER INSERT ON c REFERENCING NEW TABLE fresh EXECUTE FUNCTION keep();
    ALTER TABLE c ENABLE REPLICA TRIGGER seen;
    CREATE PROCEDURE tally(row_of c, OUT n bigint) BEGIN ATOMIC SELECT count(id) FROM c; END;
    CREATE MATERIALIZED VIEW m AS
        WITH RECURSIVE r(n) AS (SELECT 1 UNION SELECT n + 1 FROM r WHERE n < 2)
        SELECT n, rank() OVER (ORDER BY n DESC), unnest(moods)::text AS mood FROM r, c
        GROUP BY ROLLUP (n), moods WITH NO DATA;
    CREATE VIEW small AS SELECT id FROM c WHERE id < 5 WITH LOCAL CHECK OPTION;
    CREATE SEQUENCE tickets CACHE 3;
    ALTER SEQUENCE tickets RESTART 7;
    SELECT nextval('tickets');
    ALTER SEQUENCE tickets INCREMENT 10;
    COMMENT ON CONSTRAINT c_pkey ON c IS 'the key';
"""


def stored_rows(path):
    return [b"\x01" + line for line in path.read_bytes().splitlines()]


def test_definitions_encode_to_the_golden_bytes_and_back(db):
    db.execute(DEFINITIONS + LATER_DEFINITIONS)
    objects = [item for _, item in sorted(db._session.catalog().objects.items())]
    assert [encode_object(item) for item in objects] == stored_rows(GOLDEN)
    assert [decode_object(row) for row in stored_rows(GOLDEN)] == objects


@pytest.mark.parametrize("is_released", [False, True])
def test_stored_forms_run(db, is_released):
    db.execute(DEFINITIONS)
    if is_released:
        rows = {object_key(decode_object(row).id): row for row in stored_rows(RELEASED)}
        assert set(rows) == set(map(object_key, db._session.catalog().objects))
        commit_rows(manager_of(db), rows, CATALOG_STORAGE)
    db.execute("INSERT INTO s.a (price) VALUES (2); INSERT INTO s.b (a) VALUES (1), (1)")
    assert db.execute("TABLE s.outer_view").fetchall() == [(1, 4, 0), (0, Decimal("1.50"), 0)]
    assert db.execute("SELECT code, weight, raw FROM s.a, s.b").fetchone() == ("xy", 0.5, b"\0\xff")
    db.execute("ALTER TABLE s.a RENAME code TO label; ALTER TABLE s.a ALTER label TYPE text")
    assert db.execute("SELECT id FROM s.a WHERE lower(label) = 'xy'").fetchall() == [(1,)]


def test_later_stored_forms_run(db):
    db.execute(DEFINITIONS + LATER_DEFINITIONS)
    db.execute("INSERT INTO s.a DEFAULT VALUES; INSERT INTO small VALUES (1)")
    db.execute("REFRESH MATERIALIZED VIEW m")
    rows = db.execute("SELECT m.*, double FROM m, c ORDER BY rank").fetchall()
    assert rows == [(None, 1, "fair", 2), (2, 2, "fair", 2), (1, 3, "fair", 2)]
    assert db.execute("SELECT nextval('tickets')").fetchone() == (17,)
