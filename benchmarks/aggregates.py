"""Reading daily continuous aggregates beside PostgreSQL's computing them, and catching up with new
rows over a large table beside one a tenth of its size. Each figure is a median.
"""

from __future__ import annotations

import argparse
import subprocess
import sys
import tempfile
from collections import defaultdict
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

import duckdb
import psycopg

import splicepy
from benchmarks.figures import report
from benchmarks.tpch_data import timed
from splicepy.session import background
from tests.support import postgres

TABLE = (
    "CREATE TABLE play (id int PRIMARY KEY, at timestamptz, series int, viewer int, seconds int)"
)
DAY = "time_bucket('1 day', at, 'America/Chicago')"
QUERIES = {
    "totals": f"SELECT {DAY}, series, count(*), sum(seconds) FROM play GROUP BY 1, 2",
    "uniques": f"SELECT {DAY}, count(DISTINCT viewer), max(seconds) FROM play GROUP BY 1",
}
# A year of plays. The new ones fall all over it, as late rows would.
PLAYS = """SELECT n AS id, timestamptz '2024-01-01 00:00+00' + {moment} * interval '1 second' AS at,
    n % 10 AS series, n * 7919 % 2003 AS viewer, n % 600 AS seconds
    FROM generate_series({first}::bigint, {last}) AS numbers(n)"""
SECONDS_IN_A_YEAR = 365 * 86_400
NEW_ROWS, ROUNDS = 1000, 9


def write_plays(file: Path, count: int) -> Path:
    moment = f"(n * {SECONDS_IN_A_YEAR} // {count})"
    duckdb.sql(PLAYS.format(moment=moment, first=1, last=count)).write_csv(str(file))
    return file


def load(directory: Path, file: Path) -> splicepy.Connection:
    with splicepy.connect(directory) as connection:
        connection.execute(TABLE)
    words = [sys.executable, "-m", "splicepy", "import", directory, "play", file]
    subprocess.run(words, check=True, stdout=subprocess.DEVNULL)
    connection = splicepy.connect(directory, autocommit=True)
    for name, query in QUERIES.items():
        _, seconds = timed(
            partial(connection.execute, f"CREATE CONTINUOUS AGGREGATE {name} AS {query}")
        )
        print(f"creating {name} over {directory.name} rows: {seconds:.1f} s", flush=True)
    return connection


def fetch(connection: Any, query: str) -> list[tuple[Any, ...]]:
    return list(connection.execute(query).fetchall())


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10_000_000)
    count = parser.parse_args().rows
    background.CHORES.clear()  # So that each catching up is ours to time.
    times: dict[tuple[str, str], list[float]] = defaultdict(list)

    def measure(name: str, step: str, connection: Any, query: str) -> Any:
        run = partial(
            connection.execute if query.startswith("REFRESH") else partial(fetch, connection), query
        )
        found, seconds = timed(run)
        times[name, step].append(seconds)
        return found

    with ExitStack() as stack:
        home = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        home.chmod(0o755)  # PostgreSQL reads the file as another user.
        files = {size: write_plays(home / f"{size}.csv", size) for size in (count // 10, count)}
        small, large = (
            stack.enter_context(closing(load(home / str(size), file)))
            for size, file in files.items()
        )
        url = stack.enter_context(postgres.running_server(shared_buffers="2GB", work_mem="256MB"))
        theirs = stack.enter_context(psycopg.connect(url, autocommit=True))
        theirs.execute(f"{TABLE}; COPY play FROM '{files[count]}' (FORMAT csv, HEADER)")
        theirs.execute("VACUUM ANALYZE play")
        is_right = True
        for number in range(ROUNDS):
            first, moment = count + 1 + number * NEW_ROWS, f"(n * 104729 % {SECONDS_IN_A_YEAR})"
            plays = PLAYS.format(moment=moment, first=first, last=first + NEW_ROWS - 1)
            for connection in (small, large, theirs):
                connection.execute(f"INSERT INTO play {plays}")
            for name, query in QUERIES.items():
                behind = measure(name, "read behind", large, f"TABLE {name}")
                for step, connection in (("catch up, small", small), ("catch up", large)):
                    measure(name, step, connection, f"REFRESH CONTINUOUS AGGREGATE {name}")
                current = measure(name, "read", large, f"TABLE {name}")
                if number % 4 == 0:
                    computed = query.replace("time_bucket('1 day'", "date_trunc('day'")
                    expected = measure(name, "PostgreSQL", theirs, computed)
                    is_right &= sorted(behind) == sorted(current) == sorted(expected)
    for name in QUERIES:
        took = {step: median(each) for (of, step), each in times.items() if of == name}
        print(
            name,
            *(f"{step}: {seconds * 1000:.1f} ms" for step, seconds in took.items()),
            sep="\n  ",
        )
        for step in ("read", "read behind"):
            speedup = took["PostgreSQL"] / took[step]
            report(f"aggregate {name}, {step}: PostgreSQL's time / ours", speedup, at_least=50)
        growth = took["catch up"] / took["catch up, small"]
        report(f"aggregate {name}: catching up on 10x the rows", growth, at_most=2)
    print("the answers are", "equal" if is_right else "DIFFERENT")
    return int(not is_right)


if __name__ == "__main__":
    sys.exit(main())
