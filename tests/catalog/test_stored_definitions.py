"""The catalog's stored bytes are pinned, since later releases must read them."""

from decimal import Decimal
from pathlib import Path

from splicepy.catalog.rows import decode_object, encode_object

GOLDEN = Path(__file__).with_name("definitions.jsonl")
DEFINITIONS = """
    CREATE SCHEMA s;
    SET search_path = s;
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


def test_definitions_encode_to_the_golden_bytes_and_back(db):
    db.execute(DEFINITIONS)
    objects = [item for _, item in sorted(db._session.catalog().objects.items())]
    rows = [b"\x01" + line for line in GOLDEN.read_bytes().splitlines()]
    assert [encode_object(item) for item in objects] == rows
    assert [decode_object(row) for row in rows] == objects


def test_stored_forms_run(db):
    db.execute(DEFINITIONS)
    db.execute("INSERT INTO s.a (price) VALUES (2); INSERT INTO s.b (a) VALUES (1), (1)")
    assert db.execute("TABLE s.outer_view").fetchall() == [(1, 4, 0), (0, Decimal("1.50"), 0)]
    assert db.execute("SELECT code, weight, raw FROM s.a, s.b").fetchone() == ("xy", 0.5, b"\0\xff")
