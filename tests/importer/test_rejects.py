"""Bad rows that are set aside, and rows that update others."""

import csv
import random

import psycopg
import pytest

from splicepy.errors import Error

SCHEMA = """
    CREATE TABLE p (id int PRIMARY KEY); INSERT INTO p VALUES (1);
    CREATE TABLE t (
        id int PRIMARY KEY, code int UNIQUE, size int NOT NULL CHECK (size > 0),
        parent int REFERENCES p, note text DEFAULT 'new'
    );
    INSERT INTO t VALUES (1, 1, 1, 1, 'old')
"""
TRIGGER = """
    CREATE FUNCTION keep() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NEW; END';
    CREATE TRIGGER keep BEFORE INSERT ON t FOR EACH ROW EXECUTE FUNCTION keep()
"""
HEADER = "id,code,size,parent\n"
BAD = {
    3: ("1,9,1,1", "id", "23505"),
    4: ("11,1,1,1", "code", "23505"),
    5: ("12,12,-5,1", "size", "23514"),
    6: ("13,13,1,7", "parent", "23503"),
    7: ("14,14,,1", "size", "23502"),
    8: ('15,15,"big\nger",1', "size", "22P02"),
    10: ("16,16", "size", "22P04"),
    11: ("2,17,1,", "id", "23505"),
}
# The last two take keys that only rejected rows had.
CONTENT = (
    HEADER + "2,2,2,\n" + "".join(f"{row}\n" for row, *_ in BAD.values()) + "13,9,1,\n11,13,1,"
)


@pytest.mark.parametrize("extra", ["", TRIGGER, "SET write_buffer = '1kB'"], ids=range(3))
@pytest.mark.parametrize("chunk_size", [1, 25, 1000])
def test_rejected_rows_are_kept_with_their_place_and_reason(loader, tmp_path, chunk_size, extra):
    loader.sql(f"{SCHEMA}; {extra}")
    options = {"bad_file": str(tmp_path / "bad.csv"), "chunk_size": chunk_size}
    error = loader.refusal(CONTENT, max_bad=len(BAD) - 1, **options)
    assert "line 11" in error.context and "than the 7 allowed" in error.detail
    assert loader.load(CONTENT, max_bad=len(BAD), **options) == 3
    assert loader.sql("SELECT id, code FROM t") == [(1, 1), (2, 2), (11, 13), (13, 9)]
    with open(tmp_path / "bad.csv", newline="") as file:
        kept = list(csv.DictReader(file))
    assert {int(r["line"]): (r["record"], r["column"], r["sqlstate"]) for r in kept} == BAD
    assert all(row["file"].endswith("1.csv") and row["reason"] for row in kept)


def test_without_a_file_each_is_warned_of(loader):
    loader.sql(SCHEMA)
    assert (
        loader.copy("COPY t FROM stdin (max_bad 5)", "2\t2\tx\t1\ta\n3\t3\t3\t1\tb\n").row_count
        == 1
    )
    assert "COPY t, line 1, column size" in loader.notices()


def test_an_open_quote_is_not_one_bad_row(loader):
    loader.sql(SCHEMA)
    assert loader.refusal(HEADER + '2,2,"2,\n3,3,3,\n', max_bad=9).sqlstate == "22P04"


def test_the_bad_file_never_replaces_an_input(loader, tmp_path):
    loader.sql(SCHEMA)
    assert loader.refusal(HEADER, bad_file=str(tmp_path / "1.csv")).sqlstate == "22023"
    assert (tmp_path / "1.csv").read_text() == HEADER


def test_an_upsert_changes_only_the_files_columns(loader):
    loader.sql(SCHEMA)
    assert loader.load("id,code\n1,5\n", upsert=True) == 1
    assert loader.load("code,size,id\n5,7,9\n6,2,2\n", upsert=True, key=("Code",)) == 2
    assert loader.sql("SELECT * FROM t") == [(2, 6, 2, None, "new"), (9, 5, 7, 1, "old")]
    assert loader.refusal("size\n1\n", upsert=True).sqlstate == "42703"
    assert loader.refusal("size\n1\n", upsert=True, key=("size",)).sqlstate == "42P10"


@pytest.mark.parametrize("extra", ["", TRIGGER], ids=["plain", "trigger"])
@pytest.mark.parametrize("seed", range(6))
def test_an_upsert_equals_its_rows_one_by_one(loader, oracle, seed, extra):
    chance = random.Random(seed)
    rows = [
        (
            chance.randrange(25),
            chance.randrange(40),
            chance.randrange(12),
            chance.choice([1] * 9 + [2]),
        )
        for _ in range(80)
    ]
    loader.sql(f"{SCHEMA}; {extra}")
    oracle.execute(SCHEMA)
    assigned = "code = excluded.code, size = excluded.size, parent = excluded.parent"
    refused = []
    for line, row in enumerate(rows, 2):
        try:
            oracle.execute(f"INSERT INTO t VALUES {row} ON CONFLICT (id) DO UPDATE SET {assigned}")
        except psycopg.IntegrityError:
            refused.append(line)
    content = HEADER + "".join(",".join(map(str, row)) + "\n" for row in rows)
    # Beside a trigger, a missing parent counts only when the statement ends.
    with pytest.raises(Error, match="line" if extra else f"line {refused[0]}\\b"):
        loader.load(content, upsert=True)
    loader.load(content, upsert=True, max_bad=80, chunk_size=chance.choice([30, 300, 3000]))
    assert loader.imported.rejected == len(refused)
    assert loader.sql("TABLE t") == oracle.execute("TABLE t ORDER BY id").fetchall()
