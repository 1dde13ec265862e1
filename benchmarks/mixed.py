"""TPC-C with one client, alone and with reports running without a break in the same database.

There are two sets of reports: TPC-H's queries on its own tables, and a few of their kind on the
tables that TPC-C is changing. Quiet and busy spells alternate.
"""

from __future__ import annotations

import argparse
import tempfile
import threading
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from itertools import cycle
from pathlib import Path
from time import perf_counter
from typing import Any

import splicepy
from benchmarks import tpch_data
from benchmarks.figures import percentiles, report
from benchmarks.peers import running_postgres, through_psycopg
from benchmarks.tpcc.population import load, write_files
from benchmarks.tpcc.transactions import Client
from tests.support import wire

LIVE_REPORTS = [
    """SELECT ol_number, sum(ol_quantity), sum(ol_amount), avg(ol_amount), count(*)
    FROM order_line WHERE ol_delivery_d IS NOT NULL GROUP BY 1 ORDER BY 1""",
    """SELECT o_w_id, o_d_id, o_id, sum(ol_amount) AS revenue
    FROM orders JOIN order_line ON (ol_w_id, ol_d_id, ol_o_id) = (o_w_id, o_d_id, o_id)
    WHERE o_carrier_id IS NULL GROUP BY 1, 2, 3 ORDER BY revenue DESC LIMIT 10""",
    """SELECT s_w_id, sum(s_quantity * i_price) FROM stock JOIN item ON i_id = s_i_id
    WHERE s_quantity < 50 GROUP BY 1 ORDER BY 1""",
]
Connect = Callable[[], Any]


def load_tpch(connection: Any, files: list[Path]) -> None:
    """In a schema of their own, since two have the names of TPC-C's."""
    connection.execute(f"CREATE SCHEMA tpch; SET LOCAL search_path = tpch; {tpch_data.SCHEMA}")
    for file in files:
        connection.execute(f"COPY {file.stem} FROM '{file}' (FORMAT csv, HEADER)")
    connection.execute("ANALYZE")
    connection.commit()


@contextmanager
def reporting(analyst: Any, queries: Iterator[str], seconds: list[float]) -> Iterator[None]:
    stop = threading.Event()

    def ask() -> None:
        while not stop.is_set():
            seconds.append(tpch_data.timed(lambda: analyst.execute(next(queries)).fetchall())[1])

    with ThreadPoolExecutor() as threads:
        asking = threads.submit(ask)
        try:
            yield
        finally:
            stop.set()
    asking.result()


def play_for(client: Client, seconds: float) -> list[float]:
    taken, until = [], perf_counter() + seconds
    while perf_counter() < until:
        taken += [each for _, each in client.play(1)]
    return taken


def compare(
    client: Client, analyst: Any, queries: list[str], rounds: int, seconds: float
) -> tuple[float, float]:
    """The rate and the p99 beside reports, as shares of those without."""
    for query in queries * 2:
        analyst.execute(query).fetchall()
    quiet, busy, answered, coming = list[float](), list[float](), list[float](), cycle(queries)
    for _ in range(rounds):
        quiet += play_for(client, seconds)
        with reporting(analyst, coming, answered):
            busy += play_for(client, seconds)
    rates, tails = [], []
    for name, taken in (("alone", quiet), ("with reports", busy)):
        middle, tail = percentiles(each * 1000 for each in taken)
        rates.append(len(taken) / sum(taken))
        tails.append(tail)
        print(f"  {name:14}{rates[-1]:6.0f} a second, p50 {middle:.2f} ms, p99 {tail:.2f} ms")
    print(f"  {len(answered)} reports, {sum(answered) / len(answered) * 1000:.0f} ms each")
    return rates[1] / rates[0], tails[1] / tails[0]


def ways_in(home: Path) -> Generator[tuple[str, Connect, bool], None, None]:
    """A name, how to connect, and whether the data has yet to be loaded."""
    yield "embedded", partial(splicepy.connect, home / "splicepy"), True
    with wire.serving(home / "splicepy") as server:
        yield "wire", partial(through_psycopg, server.url), False
    with running_postgres(work_mem="64MB") as url:
        yield "PostgreSQL", partial(through_psycopg, url), True


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--queries", type=Path, help="a directory of TPC-H's queries")
    parser.add_argument("--scale", default="0.1", help="of TPC-H")
    parser.add_argument("--warehouses", type=int, default=4)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=3, help="of each spell")
    arguments = parser.parse_args()
    loads = {"live reports": ("public", LIVE_REPORTS)}
    if arguments.queries:
        loads["TPC-H"] = "tpch", list(tpch_data.read_queries(arguments.queries).values())
    with ExitStack() as stack:
        home = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        home.chmod(0o755)  # PostgreSQL reads the files as another user.
        tpch_files = tpch_data.generate(home, arguments.scale) if arguments.queries else []
        files = write_files(home, arguments.warehouses)
        for way, connect, is_empty in stack.enter_context(closing(ways_in(home))):
            with closing(connect()) as connection, closing(connect()) as analyst:
                if is_empty:
                    load(connection, files)
                    load_tpch(connection, tpch_files)
                if way == "PostgreSQL":  # The indexes that it has in `tpch`.
                    connection.execute("SET LOCAL search_path = tpch")
                    tpch_data.add_postgres_indexes(connection)
                    connection.commit()
                client, analyst.autocommit = Client(connection, arguments.warehouses), True
                for name, (schema, queries) in loads.items():
                    print(f"{way}, beside {name}")
                    analyst.execute(f"SET search_path = {schema}")
                    rate, tail = compare(
                        client, analyst, queries, arguments.rounds, arguments.seconds
                    )
                    least, most = (0.5, 3) if way != "PostgreSQL" else (None, None)
                    report(f"TPC-C beside {name}, {way}: rate / alone", rate, at_least=least)
                    report(f"TPC-C beside {name}, {way}: p99 / alone", tail, at_most=most)


if __name__ == "__main__":
    main()
