"""TPC-H beside PostgreSQL and DuckDB on the same data: import, size on disk, answers and times.

The queries are timed warm, after 0.1% of lineitem has been updated. It exits with 1 if an answer
differs from PostgreSQL's, a query takes too long, or the data outgrows its CSV files.
"""

from __future__ import annotations

import argparse
import re
import sys
import tempfile
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from statistics import geometric_mean, median
from typing import Any

import duckdb
import psycopg

import splicepy
from benchmarks.figures import report
from benchmarks.tpch_data import (
    SCHEMA,
    add_postgres_indexes,
    generate,
    load_splicepy,
    read_queries,
    timed,
)
from tests.support import postgres

LONGEST_QUERY_SECONDS = 60
UPDATE = """
    UPDATE lineitem SET l_quantity = l_quantity % 50 + 1, l_discount = 0.1 - l_discount
    WHERE (l_orderkey * 7 + l_linenumber) % 1000 = 0
"""
POSTGRES_SETTINGS = {"shared_buffers": "2GB", "work_mem": "256MB", "random_page_cost": "1.1"}


def load_postgres(connection: psycopg.Connection[Any], files: list[Path]) -> None:
    connection.execute(SCHEMA)
    for file in files:
        with connection.cursor().copy(f"COPY {file.stem} FROM STDIN (FORMAT csv, HEADER)") as copy:
            copy.write(file.read_bytes())
    connection.execute("ANALYZE")


def load_duckdb(connection: Any, files: list[Path]) -> None:
    """Without the keys, which its queries do not use."""
    connection.execute(re.sub(r",\s*PRIMARY KEY \(.*\)| PRIMARY KEY", "", SCHEMA))
    for file in files:
        connection.read_csv(str(file)).insert_into(file.stem)


def load(directory: Path, files: list[Path], theirs: psycopg.Connection[Any], duck: Any) -> bool:
    _, their_time = timed(lambda: load_postgres(theirs, files))
    _, our_time = timed(lambda: load_splicepy(directory, files))
    ratio = our_time / their_time
    print(f"import: PostgreSQL {their_time:.1f} s, splicepy {our_time:.1f} s, {ratio:.1f}x")
    csv_bytes = sum(file.stat().st_size for file in files)
    our_bytes = sum(file.stat().st_size for file in directory.rglob("*") if file.is_file())
    print(f"size: CSV {csv_bytes / 1e6:.1f} MB, splicepy {our_bytes / 1e6:.1f} MB")
    report("TPC-H: bytes on disk / CSV's", our_bytes / csv_bytes, at_most=1)
    add_postgres_indexes(theirs)
    load_duckdb(duck, files)
    return our_bytes <= csv_bytes


def answer(connection: Any, query: str) -> tuple[list[Any], list[Any]]:
    cursor = connection.execute(query)
    return [column[:2] for column in cursor.description], cursor.fetchall()


def compare_queries(
    ours: Any, theirs: Any, duck: Any, queries: dict[str, str], rounds: int, has_targets: bool
) -> bool:
    ours.execute("; ".join(f"CACHE TABLE {name}" for name in re.findall(r"TABLE (\w+)", SCHEMA)))
    theirs.execute(UPDATE)
    theirs.execute("VACUUM ANALYZE")
    duck.execute(UPDATE)
    print(f"updated {ours.execute(UPDATE).rowcount} rows of lineitem")
    print(f"\n{'query':8}{'PostgreSQL':>12}{'DuckDB':>10}{'splicepy':>10}  answer (times in ms)")
    passed, times = True, []
    for name, query in queries.items():
        sides = [partial(answer, side, query) for side in (theirs, duck, ours)]
        expected, _, actual = (side() for side in sides)
        runs = [[timed(side)[1] for side in sides] for _ in range(rounds)]
        times.append([median(each) * 1000 for each in zip(*runs, strict=True)])
        is_same = repr(actual) == repr(expected)  # So that a numeric's scale counts too.
        passed &= is_same and times[-1][2] <= LONGEST_QUERY_SECONDS * 1000
        print(f"{name:8}{'{:12.0f}{:10.0f}{:10.0f}'.format(*times[-1])}", end="  ")
        print("same" if is_same else "DIFFERENT", flush=True)
    their_mean, duck_mean, our_mean = map(geometric_mean, zip(*times, strict=True))
    print(f"{'mean':8}{their_mean:12.0f}{duck_mean:10.0f}{our_mean:10.0f}  (geometric)")
    least, most = (5, 2.5) if has_targets else (None, None)
    report("TPC-H: PostgreSQL's time / ours", their_mean / our_mean, at_least=least)
    report("TPC-H: time / DuckDB's", our_mean / duck_mean, at_most=most)
    patched = "SELECT max(changed_rows) FROM splicepy.cache WHERE relation = 'lineitem'"
    print(f"rows still patched in: {ours.execute(patched).fetchone()[0]}")
    return passed


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", default="0.1")
    parser.add_argument("--queries", type=Path, help="a directory of .sql files, one query each")
    parser.add_argument("--engine", default="auto", choices=["auto", "row"])
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--keep", type=Path, help="a directory that keeps the data for another run")
    arguments = parser.parse_args()
    with ExitStack() as stack:
        home = arguments.keep or Path(stack.enter_context(tempfile.TemporaryDirectory()))
        home.mkdir(exist_ok=True)
        kept_in = arguments.keep and home / "postgres"
        server = postgres.running_server(durable=True, kept_in=kept_in, **POSTGRES_SETTINGS)
        theirs = stack.enter_context(psycopg.connect(stack.enter_context(server), autocommit=True))
        duck = stack.enter_context(duckdb.connect(home / "tpch.duckdb"))
        files, directory = generate(home, arguments.scale), home / "database"
        passed = directory.exists() or load(directory, files, theirs, duck)
        if arguments.queries:
            ours = stack.enter_context(closing(splicepy.connect(directory, autocommit=True)))
            ours.execute(f"SET engine = {arguments.engine}; SET cache_memory = '2GB'")
            queries = read_queries(arguments.queries)
            passed &= compare_queries(
                ours, theirs, duck, queries, arguments.rounds, arguments.scale == "1"
            )
    return int(not passed)


if __name__ == "__main__":
    sys.exit(main())
