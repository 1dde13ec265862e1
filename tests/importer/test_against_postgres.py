"""The same data through PostgreSQL's COPY gives the same rows, or the same SQLSTATE."""

import random

import psycopg
import pytest

from splicepy.errors import Error

SPELLINGS = """0 -0 -0.00 007 1.5 1.50 1.505 -1.50 1. .5 - . +1 1e2 1_0 1-2 ٣ NaN 99.99 99.995
    100.00 32767 32768 -32768 -32769 2147483648 9223372036854775807 9223372036854775808
    0.05 1.5x 1.5.0"""
NUMBERS = [*SPELLINGS.split(), "9" * 150, " 1 ", ""]
NUMBERS += ["1e308", "1e-320", "1e999", "1.5E+10", "1e", "1.2.3", "99999999999999999.9", "1e+"]
STRINGS = ["", '""', "a", "abc", "abcd", "abc  ", "é€", "é€😀x", " a"]
MOMENTS = ["2024-02-29", "2023-02-29", "2024-03-04 10:30:00.55+02", "Jan 8 1999", "infinity"]
MOMENTS += ["1900-02-29", "2000-02-29", "0001-01-01", "0000-01-01", "9999-12-31", "2024-13-01"]
CLOCKS = """23:59:59 24:00:00 23:59:60 01:02:03.1234565 01:02:03.Z 01:02:03Z 01:02:03-03:30
    01:02:03+15 01:02:03+16 01:02:03.000001+0530 01:61:00"""
MOMENTS += [f"1999-12-31T{clock}" for clock in CLOCKS.split()]


def compare(loader, oracle, statement, data, load=None):
    query = "DELETE FROM t RETURNING a::text, concat(b, '|'), b IS NULL"
    try:
        with oracle.cursor().copy(statement) as copy:
            copy.write(data)
        expected = oracle.execute(query).fetchall()
    except psycopg.Error as error:
        expected = error.sqlstate
    try:
        load() if load else loader.copy(statement, data)
        found = loader.sql(query)
    except Error as error:
        found = error.sqlstate
    assert found == expected, (statement, data)


def create(loader, oracle, type="text"):
    for run in (loader.sql, oracle.execute):
        run(f"SET TIME ZONE 'UTC'; DROP TABLE IF EXISTS t; CREATE TABLE t (a text, b {type})")


@pytest.mark.parametrize(
    ("types", "cells"),
    [
        ("int2 int4 int8 float8 numeric", NUMBERS),
        ("numeric(4,2) numeric(2,2) numeric(2,3) numeric(3) numeric(3,-1)", NUMBERS),
        ("text varchar(3) char(3)", STRINGS),
        ("date timestamp timestamp(0) timestamptz", MOMENTS),
    ],
)
def test_imported_values(loader, oracle, types, cells):
    for type in types.split():
        create(loader, oracle, type)
        for cell in cells:
            data = f"a,b\nx,{cell}\n"
            statement = "COPY t FROM stdin (FORMAT csv, HEADER)"
            compare(loader, oracle, statement, data, lambda data=data: loader.load(data))


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
@pytest.mark.parametrize(
    ("options", "delimiter", "pieces"),
    [
        ("(FORMAT csv)", ",", ["a", " ", '"', '""', '"x,\ny"', '"é"', "\\"]),
        ("CSV HEADER NULL 'a' DELIMITER ';'", ";", ["a", '"a"', '"', ",", "\n"]),
        ("(FORMAT csv, QUOTE '''', ESCAPE '\\')", ",", ["a", "'", "\\", "'\\''", "'\\\\'", '"']),
        ("", "\t", ["a", r"\N", r"\\", r"\t", r"\n", r"\101", r"\x4", r"\xg", r"\303\251", '"']),
        ("(DELIMITER '|', NULL '', HEADER)", "|", ["é", r"\|", r"\N", r"\0", r"\377", r"\é"]),
    ],
)
def test_random_records(loader, oracle, options, delimiter, pieces, ending):
    create(loader, oracle)
    chance = random.Random(2)

    def record():
        fields = ("".join(chance.choices(pieces, k=chance.randrange(3))) for _ in range(2))
        return delimiter.join(fields) + "\n"

    statement = f"COPY t FROM stdin {options}"
    for _ in range(100):
        data = (record() + record()).replace("\n", ending)
        compare(loader, oracle, statement, data)


@pytest.mark.parametrize(
    ("statement", "data"),
    [
        ("COPY t (b) FROM stdin", "x\n\n\\N\n"),
        ("COPY t (b, a) FROM stdin CSV", ',""\n"",'),
        ("COPY t FROM stdin", ""),
        ("COPY t FROM stdin", "a\tb\n\n"),
        ("COPY t FROM stdin", "a\tb\\\nc\n"),
        ("COPY t (b) FROM stdin", "a\nb\rc\n"),
        ("COPY t (b) FROM stdin CSV", "a\nb\r\n"),
        ("COPY t (b) FROM stdin", "a\\.b\n"),
        ("COPY t (c) FROM stdin", ""),
        ("COPY t (a, a) FROM stdin", ""),
        ("COPY missing FROM stdin", ""),
        ("COPY t FROM stdin (FORMAT json)", ""),
        ("COPY t FROM stdin (QUOTE '\"')", ""),
        ("COPY t FROM stdin (DELIMITER 'ab')", ""),
        ("COPY t FROM stdin (DELIMITER 'n')", ""),
        ("COPY t FROM stdin (NULL 'a', NULL 'b')", ""),
        ("COPY t FROM stdin (FORMAT csv, NULL 'a,b')", ""),
        ("COPY t FROM stdin (HEADER false)", "a\tb\n"),
    ],
)
def test_statements(loader, oracle, statement, data):
    create(loader, oracle)
    compare(loader, oracle, statement, data)
