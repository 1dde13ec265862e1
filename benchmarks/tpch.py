"""TPC-H beside PostgreSQL on the same data: import time, size on disk, answers and query times.

It exits with 1 if an answer differs, a query takes too long, or the data outgrows its CSV files.
"""

from __future__ import annotations

import argparse
import subprocess
import sys
import sysconfig
import tempfile
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from statistics import geometric_mean
from time import perf_counter
from typing import Any, TypeVar

import psycopg

import splicepy
from tests.support import postgres

T = TypeVar("T")
SCHEMA = Path(__file__).with_name("tpch_schema.sql").read_text()
LONGEST_QUERY_SECONDS = 60
# PostgreSQL runs some correlated subqueries once for each row, and needs these to end in time.
POSTGRES_INDEXES = (
    "CREATE INDEX ON lineitem (l_partkey, l_suppkey); CREATE INDEX ON orders (o_custkey)"
)


def timed(work: Callable[[], T]) -> tuple[T, float]:
    started = perf_counter()
    return work(), perf_counter() - started


def load_splicepy(directory: Path, files: list[Path]) -> None:
    with splicepy.connect(directory) as connection:
        connection.execute(SCHEMA)
    for file in files:
        command: list[str | Path] = [
            sys.executable,
            "-m",
            "splicepy",
            "import",
            directory,
            file.stem,
            file,
        ]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)


def load_postgres(connection: psycopg.Connection[Any], files: list[Path]) -> None:
    connection.execute(SCHEMA)
    for file in files:
        with connection.cursor().copy(f"COPY {file.stem} FROM STDIN (FORMAT csv, HEADER)") as copy:
            copy.write(file.read_bytes())
    connection.execute("ANALYZE")


def answer(connection: Any, query: str) -> tuple[list[Any], list[str]]:
    """Names, types and values; by repr, so that a numeric's scale counts too."""
    cursor = connection.execute(query)
    return [(c.name, c.type_code) for c in cursor.description], list(map(repr, cursor.fetchall()))


def compare_queries(ours: Any, theirs: Any, queries: list[Path]) -> bool:
    passed, ratios = True, []
    print(f"\n{'query':8}{'PostgreSQL':>12}{'splicepy':>11}{'ratio':>9}  answer")
    for path in queries:
        query = path.read_text()
        expected, their_time = timed(lambda: answer(theirs, query))  # noqa: B023
        actual, our_time = timed(lambda: answer(ours, query))  # noqa: B023
        ratios.append(our_time / their_time)
        passed &= actual == expected and our_time <= LONGEST_QUERY_SECONDS
        verdict = "same" if actual == expected else "DIFFERENT"
        print(f"{path.stem:8}{their_time:10.3f} s{our_time:9.3f} s{ratios[-1]:8.1f}x  {verdict}")
    print(f"geometric mean of the ratios: {geometric_mean(ratios):.1f}x")
    return passed


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", default="0.1")
    parser.add_argument("--queries", type=Path, help="a directory of .sql files, one query each")
    arguments = parser.parse_args()
    with (
        tempfile.TemporaryDirectory() as scratch,
        postgres.running_server(durable=True) as url,
        psycopg.connect(url, autocommit=True) as theirs,
    ):
        generator = Path(sysconfig.get_path("scripts"), "tpchgen-cli")
        subprocess.run(
            [generator, "csv", "-s", arguments.scale, "--output-dir", scratch], check=True
        )
        files, directory = sorted(Path(scratch).glob("*.csv")), Path(scratch, "database")
        _, their_time = timed(lambda: load_postgres(theirs, files))
        _, our_time = timed(lambda: load_splicepy(directory, files))
        print(
            f"import: PostgreSQL {their_time:.1f} s, splicepy {our_time:.1f} s,"
            f" {our_time / their_time:.1f}x"
        )
        csv_bytes = sum(file.stat().st_size for file in files)
        our_bytes = sum(file.stat().st_size for file in directory.rglob("*") if file.is_file())
        print(
            f"size: CSV {csv_bytes / 1e6:.1f} MB, splicepy {our_bytes / 1e6:.1f} MB,"
            f" {our_bytes / csv_bytes:.2f}x (target 1x)"
        )
        passed = our_bytes <= csv_bytes
        if arguments.queries:
            theirs.execute(POSTGRES_INDEXES)
            with closing(splicepy.connect(directory, autocommit=True)) as ours:
                passed &= compare_queries(ours, theirs, sorted(arguments.queries.glob("*.sql")))
    return int(not passed)


if __name__ == "__main__":
    sys.exit(main())
