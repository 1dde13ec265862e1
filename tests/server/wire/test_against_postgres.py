"""The same messages get the same answers from PostgreSQL, apart from errors' wording."""

import struct

import pytest

from tests.support import postgres
from tests.support.wire import (
    COPY_DONE,
    FLUSH,
    SYNC,
    RawClient,
    bind,
    close,
    describe,
    error_fields,
    execute,
    message,
    parse,
    query,
)

SETUP = """
CREATE SCHEMA twin;
CREATE TYPE twin.mood AS ENUM ('low', 'high');
CREATE TABLE twin.t (id int PRIMARY KEY, note varchar(9), price numeric(7, 2), at timestamp(3));
CREATE TABLE twin.late (id int REFERENCES twin.t DEFERRABLE INITIALLY DEFERRED);
CREATE TABLE twin.sums (a int, twice int GENERATED ALWAYS AS (2 * a) STORED, mood twin.mood);
CREATE VIEW twin.v AS SELECT id FROM twin.t;
CREATE PROCEDURE twin.twice(a int, INOUT b bigint) LANGUAGE plpgsql AS 'BEGIN b := 2 * a; END';
CREATE PROCEDURE twin.keep() LANGUAGE plpgsql AS 'BEGIN INSERT INTO t VALUES (1); COMMIT; END';
"""
COUNT = query("SELECT count(*) FROM t")
ROWS = query("SELECT * FROM t ORDER BY id")


def run(text, *values, **options):
    return parse(text) + bind(*values, **options) + describe("P") + execute()


def described(text, oids=()):
    return parse(text, oids=oids) + describe("S") + SYNC


def copy_in(options, *chunks):
    data = b"".join(message("d", chunk) for chunk in chunks)
    return query(f"COPY t (id, note) FROM STDIN {options}") + data + COPY_DONE


def binary_rows(*rows, ending=b"\xff\xff"):
    fields = (len(row).to_bytes(2) + b"".join(len(f).to_bytes(4) + f for f in row) for row in rows)
    return b"PGCOPY\n\xff\r\n\0" + bytes(8) + b"".join(fields) + ending


ONE = (1).to_bytes(4)
AWKWARD = r"""(VALUES (1, E'a\tb\\\n\r'), (2, ''), (3, NULL), (4, 'é,"|'''), (5, '\N')) v (a, b)"""
SERIES = "SELECT generate_series(1, 2500)"
# Each step is answered by one ReadyForQuery.
DIALOGUES = {
    "empty": [query(""), query(" ; -- nothing"), run("") + SYNC, described("")],
    "several statements": [
        query("INSERT INTO t VALUES (1); SELECT 1; SELECT 1 / 0; SELECT 2"),
        query("INSERT INTO t VALUES (2); COMMIT; INSERT INTO t VALUES (3); SELECT nope"),
        query("INSERT INTO t VALUES (4); SELEC"),
        query("SELECT 1; VACUUM"),
        query("INSERT INTO t VALUES (5); BEGIN; INSERT INTO t VALUES (6)"),
        query("ROLLBACK"),
        ROWS,
    ],
    "failed block": [
        query("BEGIN; SAVEPOINT s"),
        parse("SELECT 1", "one") + SYNC,
        query("SELECT nope"),
        parse("SELECT 1") + SYNC,
        bind(statement="one") + SYNC,
        describe("S", "one") + SYNC,
        run("ROLLBACK TO s") + run("SELECT 1") + run("SELECT nope") + SYNC,
        run("COMMIT") + SYNC,
    ],
    "failed commit": [
        query("INSERT INTO late VALUES (1)"),
        run("INSERT INTO late VALUES (1)") + SYNC,
    ],
    "pipeline": [
        run("INSERT INTO t VALUES (1)") + run("INSERT INTO t VALUES (1)") + COUNT + SYNC,
        run("INSERT INTO t VALUES (2)") + FLUSH + run("SELECT count(*) FROM t") + SYNC,
        run("INSERT INTO t VALUES (3)") + run("COMMIT") + run("SELECT nope") + SYNC,
        run("INSERT INTO t VALUES (4)") + parse("SELEC") + SYNC,
        run("INSERT INTO t VALUES (5)") + run("VACUUM t") + SYNC,
        run("VACUUM t") + SYNC,
        run("BEGIN ISOLATION LEVEL SERIALIZABLE") + run("SHOW transaction_isolation") + SYNC,
        run("END") + SYNC,
        ROWS,
    ],
    "inferred types": [
        described("SELECT * FROM t WHERE id = ANY($1) AND note = $2 LIMIT $3 OFFSET $4"),
        described("INSERT INTO t VALUES ($1, $2, $3, $4) RETURNING -price"),
        described("INSERT INTO t (id, at) VALUES ($1, $2), ($3, $4)"),
        described("INSERT INTO t (id, at) SELECT $1, $2"),
        described("UPDATE t SET price = price * $2 WHERE at BETWEEN $1 AND $3"),
        described("SELECT $1, $2::int2 + $3, coalesce($4, 1.5), $5 || 'x', NOT $6"),
        described("SELECT $1::int, $1 + 1, CASE WHEN $2 THEN $3 ELSE 1 END, 1 IN ($4, $5)"),
        described("SELECT length($1), generate_series(1, $2), now() - $3::interval"),
        described("SELECT $1, $2", (20, 705)),
        described("SELECT 1", (23,)),
        described("SELECT $2"),
        described("SELECT $0"),
        described("DECLARE c CURSOR FOR SELECT $1::date"),
        described("EXPLAIN SELECT * FROM t WHERE id = $1"),
        described("SELECT 1; SELECT 2"),
        described("SHOW TimeZone"),
        described("SELECT"),
        described("SELECT 'a'::char(2), '1'::interval hour to second(2), '{}'::varchar(3)[]"),
    ],
    "bad arguments": [
        run("SELECT $1::int") + SYNC,
        run("SELECT $1::int", b"x") + SYNC,
        run("SELECT $1::int", b"12345", formats=[1]) + SYNC,
        run("SELECT $1::int", b"1", formats=[0, 0]) + SYNC,
        run("SELECT $1::int", b"1", formats=[2]) + SYNC,
        run("SELECT $1::text", b"\xff") + SYNC,
        run("SELECT $1::text", b"a\0", formats=[1]) + SYNC,
        run("SELECT 1, 2, 3", results=[1, 0]) + SYNC,
        run("SELECT $1::int, $2::int, $3::int", ONE, b"2", None, formats=[1, 0, 1]) + SYNC,
        run("SELECT 1, 2", results=[1, 0]) + SYNC,
        message("Q", b"SELECT '\xff'\0"),
    ],
    "names": [
        parse("SELECT $1::int", "s") + parse("SELECT 2", "s") + SYNC,
        query("EXECUTE s (3); PREPARE q (text) AS SELECT $1"),
        describe("S", "q") + bind(b"x", statement="q") + execute() + SYNC,
        run("EXECUTE s (4)") + SYNC,
        close("S", "s") + close("S", "s") + close("P", "none") + bind(statement="s") + SYNC,
        parse("SELECT 1") + SYNC,
        bind(portal="p") + bind(portal="p") + SYNC,
        query("DEALLOCATE ALL"),
        bind() + SYNC,
        describe("S", "q") + SYNC,
        execute("p") + SYNC,
    ],
    "row limits": [
        parse(SERIES) + bind() + execute("", 2) + execute("", 1200) + execute() + execute() + SYNC,
        parse("VALUES (1), (2)") + bind() + execute("", 2) + execute("", 2) + SYNC,
        parse(SERIES) + bind(portal="p") + execute("p", 1) + SYNC,
        execute("p", 1) + SYNC,
        parse("INSERT INTO t VALUES (1), (2) RETURNING id") + bind() + execute("", 1) + SYNC,
        parse("DELETE FROM t WHERE id = 1") + bind() + execute("", 1) + execute() + SYNC,
        query("BEGIN"),
        parse("SELECT id FROM t ORDER BY id") + bind(portal="p") + execute("p", 1) + SYNC,
        query("DELETE FROM t"),
        execute("p", 5) + SYNC,
        query("ROLLBACK; BEGIN"),
        execute("p") + SYNC,
    ],
    "portals and savepoints": [
        query("BEGIN"),
        parse(SERIES) + bind(portal="old") + execute("old", 1) + SYNC,
        query("SAVEPOINT s"),
        parse(SERIES) + bind(portal="new") + execute("new", 1) + SYNC,
        query("ROLLBACK TO s"),
        execute("old", 1) + execute("new", 1) + SYNC,
        query("ROLLBACK TO s; CLOSE ALL"),
        execute("old", 1) + SYNC,
    ],
    "closing a portal in SQL": [
        query("BEGIN"),
        parse(SERIES) + bind(portal="p") + execute("p", 1) + SYNC,
        query("CLOSE p"),
        execute("p", 1) + SYNC,
    ],
    "a cursor is a portal": [
        query(f"BEGIN; DECLARE c CURSOR FOR {SERIES}; DECLARE b BINARY CURSOR FOR SELECT 7"),
        describe("P", "c") + execute("c", 2) + run("FETCH 1 c", results=[1]) + SYNC,
        query("FETCH b"),
        execute("c") + SYNC,
        close("P", "c") + describe("P", "c") + SYNC,
    ],
    "changed schema": [
        query("CREATE TEMP TABLE own (a int)"),
        parse("SELECT * FROM own", "all") + parse("SELECT a FROM own", "a") + SYNC,
        query("ALTER TABLE own ADD b int"),
        bind(statement="a") + execute() + bind(statement="all") + execute() + SYNC,
        query("DROP TABLE own"),
        bind(statement="a") + SYNC,
    ],
    "settings": [
        query("SET TIME ZONE 'Asia/Tokyo'"),
        query("BEGIN; SET application_name = 'x'"),
        query("ROLLBACK"),
        run("SELECT set_config('DateStyle', 'ISO, DMY', false)") + SYNC,
        run("SET LOCAL application_name = 'y'") + SYNC,
    ],
    "routines": [
        query("DO 'BEGIN RAISE WARNING ''w'' USING ERRCODE = ''22012''; RAISE NOTICE ''n''; END'"),
        described("CALL twice($1, $2)"),
        run("CALL twice($1, $2)", b"4", None, results=[1]) + SYNC,
        run("CALL keep()") + SYNC,
        query("SELECT 1; CALL keep()"),
        COUNT,
    ],
    "copy in": [
        copy_in("", b"1\ta\\t", b"\xc3", b"\xa9\n2\t\\N\n\\", b".\n"),
        copy_in("(FORMAT csv, HEADER match, FORCE_NULL (note))", b'id,note\n3,""\n'),
        copy_in("(FORMAT csv, FORCE_NOT_NULL (note), ENCODING 'latin1')", b"4,\n5,\xe9"),
        copy_in("(FORMAT csv, HEADER match)", b"id,other\n"),
        copy_in("WHERE id > 20 AND note <> 'b'", b"20\ta\n21\ta\n22\tb\n23\t\\N\n"),
        copy_in("WHERE nope"),
        copy_in("", b"6\tx\n1\tx\n"),
        copy_in("", b"6\n"),
        copy_in("(FORMAT csv, FORCE_NULL (price))"),
        copy_in("(FORMAT csv, FORCE_QUOTE *)"),
        query("COPY t (id) FROM STDIN") + message("d", b"7\n") + message("f", "no"),
        run("COPY t (id) FROM STDIN") + SYNC + message("d", b"8\n") + COPY_DONE + SYNC,
        query("COPY t (id) FROM STDIN; SELECT 1 / 0") + message("d", b"9\n") + COPY_DONE,
        query("COPY sums (twice) FROM STDIN"),
        query("COPY sums FROM STDIN") + message("d", b"1\tlow\n") + COPY_DONE,
        query("COPY sums TO STDOUT; SELECT twice FROM sums"),
        ROWS,
    ],
    "binary copy in": [
        copy_in("BINARY", binary_rows([ONE, b"\\N\t\n"])),
        copy_in("BINARY", binary_rows([bytes(4), b""], ending=b"")),
        copy_in("BINARY", b"not binary at all"),
        copy_in("BINARY", binary_rows([ONE])),
        copy_in("BINARY", binary_rows([b"12345", b""])),
        copy_in("BINARY", binary_rows([b"1234", b"much too long"])),
        copy_in("BINARY", binary_rows([b"1234", b"cut"])[:-3]),
        copy_in("BINARY", binary_rows() + b"more"),
        copy_in("(FORMAT binary, DELIMITER ',')"),
        ROWS,
    ],
    "copy out": [
        *(
            query(f"COPY (SELECT * FROM {AWKWARD}) TO STDOUT {options}")
            for options in (
                "",
                "(DELIMITER '|', NULL '-', HEADER)",
                "CSV HEADER",
                "(FORMAT csv, QUOTE '''', ESCAPE '\\', FORCE_QUOTE (a), ENCODING 'latin1')",
                "(FORMAT csv, FORCE_QUOTE *, NULL 'x')",
                "(FORMAT binary)",
                "(QUOTE '\"')",
            )
        ),
        query(r"COPY (SELECT '\.') TO STDOUT CSV"),
        query("COPY t TO STDOUT (FORMAT binary)"),
        query(f"COPY ({SERIES}) TO STDOUT"),
        run("COPY (INSERT INTO t VALUES (1) RETURNING id) TO STDOUT") + SYNC,
        query("COPY t (note, id) TO STDOUT"),
        query("COPY v TO STDOUT"),
        query("COPY t TO 'relative'"),
    ],
}
VALUES = {
    "bool": ["t", "f"],
    "int2": ["-32768"],
    "int8": ["9223372036854775807"],
    "oid": ["4294967295"],
    "regtype": ["int4"],
    "numeric": [
        *("0", "0.000", "-1.5", "10000", "123456789.000012300", "0.00001", "1e40", "9999.9999"),
        *("NaN", "Infinity", "-Infinity"),
    ],
    "float4": ["0.1", "NaN", "-0"],
    "float8": ["1e-300", "-Infinity"],
    "text": ["", "żółć"],
    "char(3)": ["a"],
    '"char"': ["a", ""],
    "name": ["n"],
    "bytea": [r"\x00ff"],
    "date": ["4000-01-01 BC", "infinity"],
    "time": ["24:00"],
    "timestamp": ["1999-12-31 23:59:59.999999", "-infinity"],
    "timestamptz": ["1800-06-01 12:00+05:30"],
    "interval": ["1 year -2 days 00:00:03.5"],
    "uuid": ["12345678-1234-5678-1234-567812345678"],
    "json": ['{"a" : 1}'],
    "jsonb": ['{"a" : 1.0}'],
    "jsonpath": ["$.a[1]"],
    "int4[]": ["{}", "{1,NULL}", "[0:1][2:3]={{1,2},{3,4}}"],
    "numeric[]": ["{1.10,NaN}"],
    "int2vector": ["1 2"],
}


@pytest.fixture(scope="module")
def urls(server, postgres_server):
    with postgres.empty_database(postgres_server) as oracle_url:
        for url in (server.url, oracle_url):
            with RawClient(url) as client:
                assert "E" not in dict(client.exchange(query(SETUP)))
        yield server.url, oracle_url


@pytest.fixture
def clients(urls):
    with RawClient(urls[0]) as ours, RawClient(urls[1]) as theirs:
        for client in (ours, theirs):
            client.exchange(query("SET search_path = twin; DELETE FROM t; DELETE FROM sums"))
        yield ours, theirs


def comparable(kind, body):
    if kind in "EN":
        fields = error_fields(body)
        return kind, fields["S"], fields["C"], fields.get("P")
    if kind != "T":
        return kind, body
    columns, rest = [], body[2:]
    while rest:
        name, rest = rest.split(b"\0", 1)
        table, *others = struct.unpack_from("!IhIhih", rest)
        columns.append((name, bool(table), *others))
        rest = rest[18:]
    return kind, columns


def answers(client, step):
    return [comparable(*answer) for answer in client.exchange(step)]


@pytest.mark.parametrize("name", DIALOGUES)
def test_dialogue(clients, name):
    ours, theirs = ([(step, answers(c, step)) for step in DIALOGUES[name]] for c in clients)
    assert [pair for pair in ours if pair not in theirs] == [p for p in theirs if p not in ours]
    assert ours == theirs


def test_binary_forms_both_ways(clients):
    ours, theirs = clients
    for type_name, texts in VALUES.items():
        for text in texts:
            sending = run(f"SELECT $1::{type_name}", text.encode(), results=[1]) + SYNC
            sent = answers(theirs, sending)
            assert answers(ours, sending) == sent, (type_name, text)
            receiving = run(f"SELECT $1::{type_name}", sent[3][1][6:], formats=[1]) + SYNC
            assert answers(ours, receiving) == answers(theirs, receiving), (type_name, text)


def test_records_and_enums_in_binary(clients):
    step = run("SELECT ROW(1, NULL::text, ARRAY[1.5]), $1::mood", b"low", formats=[1], results=[1])
    ours, theirs = (dict(client.exchange(step + SYNC)) for client in clients)
    assert ours["D"] == theirs["D"]
