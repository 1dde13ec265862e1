"""Random schema changes succeed where PostgreSQL's do, and leave the same rows behind.

Only success is compared, since a statement with two faults may report either.
"""

import random
import re

import psycopg
import pytest

import splicepy
from splicepy.session import upkeep

STATEMENTS = 200  # For each seed.
SETUP = """
    CREATE SCHEMA s;
    SET search_path = public, s;
    SET synchronous_commit = off;
    CREATE FUNCTION skip() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END';
"""
TABLES, VIEWS = ["t1", "t2", "t3"], ["v1", "v2"]
# Each <word> stands for one of these, chosen anew; <TYPE> is the same throughout a statement.
CHOICES = {
    "t": TABLES,
    "v": VIEWS,
    "r": TABLES * 2 + VIEWS,
    "c": list("aabbccd"),
    "n": list("123456"),
    "e": ["e1", "e2"],
    "f": ["f1", "f2"],
    "k": ["k1", "k2", "k3", "k4", "k5"],
    "schema": ["s", "public"],
    "type": [
        *["int"] * 6,
        *("bigint", "smallint", "text", "varchar(3)", "char(2)", "float8", "bool", "int[]"),
        *("e1", "e2"),
    ],
    "key": ["UNIQUE", "PRIMARY KEY"],
    "default": ["'<n>'", "<n>", "<f>(<n>)", "'<n>'::<e>"],
    "value": ["<c> + 1", "<f>(<c>)", "<c> IS NULL", "<c>", "<c> = '<n>'"],
    "test": ["<c> <> '<n>'", "<c> IS NOT NULL", "<c> < 6", "<f>(<c>) > 1", "<c>::text <> '5'"],
    "option": [
        *("", "DEFAULT <default>", "NOT NULL DEFAULT '<n>'", "UNIQUE", "REFERENCES <t>"),
        *("GENERATED ALWAYS AS (<value>) STORED", "CHECK (<test>)"),
    ],
    "cascade": ["", "CASCADE"],
    "valid": ["", "NOT VALID"],
    "unique": ["", "UNIQUE"],
    "include": ["", "", "INCLUDE (<c>)"],
    "timing": ["", "", "DEFERRABLE", "DEFERRABLE INITIALLY DEFERRED"],
    "action": ["", "ON DELETE CASCADE ON UPDATE CASCADE", "ON DELETE SET NULL"],
}
WEIGHTED_TEMPLATES = """
    6 CREATE TABLE <t> (a int <key>, b <type>, c int DEFAULT <n>)
    2 CREATE TABLE <t> (a serial, b int GENERATED ALWAYS AS IDENTITY, c text)
    2 CREATE TABLE <t> (LIKE <t> INCLUDING ALL)
    2 CREATE TABLE <t> AS SELECT * FROM <r>
    2 DROP TABLE <t> <cascade>
    1 TRUNCATE <t> <cascade>
    9 INSERT INTO <r> (a, b, c) VALUES ('<n>', '<n>', '<n>')
    9 INSERT INTO <r> (a, c) VALUES ('<n>', '<n>')
    6 UPDATE <r> SET <c> = '<n>' WHERE <c> = '<n>'
    2 DELETE FROM <r> WHERE <c>::text = '<n>'
    6 ALTER TABLE <t> ADD <c> <type> <option>
    4 ALTER TABLE <t> DROP <c> <cascade>
    6 ALTER TABLE <t> ALTER <c> TYPE <type>
    6 ALTER TABLE <t> ALTER <c> TYPE <TYPE> USING <c>::text::<TYPE>
    4 ALTER TABLE <t> RENAME <c> TO <c>
    2 ALTER TABLE <t> RENAME TO <t>
    2 ALTER TABLE <r> SET SCHEMA <schema>
    2 ALTER TABLE <t> ALTER <c> SET NOT NULL, ALTER <c> DROP DEFAULT
    2 ALTER TABLE <t> ALTER <c> SET DEFAULT <default>, ALTER <c> DROP NOT NULL
    2 ALTER TABLE <t> ALTER <c> DROP IDENTITY IF EXISTS, ALTER <c> DROP EXPRESSION IF EXISTS
    4 ALTER TABLE <t> ADD CONSTRAINT <k> CHECK (<test>) <valid>
    6 ALTER TABLE <t> ADD CONSTRAINT <k> <key> (<c>) <include> <timing>
    6 ALTER TABLE <t> ADD CONSTRAINT <k> FOREIGN KEY (<c>) REFERENCES <t> (<c>) <action> <valid>
    2 ALTER TABLE <t> ADD <key> USING INDEX <k>
    4 ALTER TABLE <t> DROP CONSTRAINT <k> <cascade>
    2 ALTER TABLE <t> VALIDATE CONSTRAINT <k>
    2 ALTER TABLE <t> RENAME CONSTRAINT <k> TO <k>
    4 CREATE <unique> INDEX <k> ON <r> (<c>) <include>
    4 CREATE <unique> INDEX <k> ON <r> ((<value>)) WHERE <test>
    2 DROP INDEX <k> <cascade>
    1 REINDEX TABLE <t>
    4 CREATE OR REPLACE VIEW <v> AS SELECT <c> AS a, <value> AS b FROM <r> WHERE <test>
    2 CREATE VIEW <v> AS SELECT * FROM <r>
    2 CREATE VIEW <v> AS SELECT x.a, to_jsonb(y) AS b FROM <t> x LEFT JOIN <t> y ON x.a IS NULL
    2 CREATE VIEW <v> AS SELECT a, b FROM <t> GROUP BY a
    2 DROP VIEW <v> <cascade>
    2 CREATE MATERIALIZED VIEW <v> AS SELECT a, <value> AS c FROM <r>
    2 REFRESH MATERIALIZED VIEW <v>
    1 DROP MATERIALIZED VIEW <v> <cascade>
    4 CREATE TYPE <e> AS ENUM ('1', '2', '3', '4')
    2 ALTER TYPE <e> ADD VALUE '<n>' BEFORE '<n>'
    2 ALTER TYPE <e> RENAME VALUE '<n>' TO '<n>'
    1 ALTER TYPE <e> RENAME TO <e>
    1 DROP TYPE <e> <cascade>
    4 CREATE FUNCTION <f>(x int) RETURNS int IMMUTABLE RETURN x + 1
    1 ALTER FUNCTION <f> RENAME TO <f>
    1 DROP FUNCTION <f> <cascade>
    2 CREATE TRIGGER <k> BEFORE UPDATE ON <t> FOR EACH ROW WHEN (new.<c> = '<n>') <fire>
    1 DROP TRIGGER <k> ON <t>
""".replace("<fire>", "EXECUTE FUNCTION skip()")
TEMPLATES = [
    line.split(maxsplit=1)[1]
    for line in WEIGHTED_TEMPLATES.strip().splitlines()
    for _ in range(int(line.split()[0]))
]


def random_statement(chance):
    text = chance.choice(TEMPLATES).replace("<TYPE>", chance.choice(CHOICES["type"]))
    while place := re.search(r"<(\w+)>", text):
        text = text.replace(place[0], chance.choice(CHOICES[place[1]]), 1)
    return text


def outcome(connection, statement):
    try:
        cursor = connection.execute(statement)
    except (psycopg.Error, splicepy.Error) as error:
        assert error.sqlstate != "XX000", statement
        return "failed"
    return sorted(cursor.fetchall()) if cursor.description else max(cursor.rowcount, 0)


@pytest.mark.parametrize("seed", range(4))
def test_random_schema_changes(db, oracle, tmp_path, seed):
    chance, history = random.Random(seed), []
    for connection in (db, oracle):
        connection.execute(SETUP)
    for _ in range(STATEMENTS):
        statement = random_statement(chance)
        expected = outcome(oracle, statement)
        assert outcome(db, statement) == expected, ";\n".join([*history, statement])
        if expected != "failed":
            history.append(statement)
            for name in TABLES + VIEWS:
                query = f"SELECT to_jsonb(x)::text FROM {name} x"
                assert outcome(db, query) == outcome(oracle, query), ";\n".join([*history, query])
    assert upkeep.check(tmp_path / "db").faults == []
