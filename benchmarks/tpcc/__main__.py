"""TPC-C with one client, beside PostgreSQL through psycopg and beside sqlite3.

All sides are durable, at snapshot isolation or above, and play the same transactions in turns. It
exits with 1 if splicepy breaks a consistency condition, or ends with other totals than PostgreSQL.
"""

from __future__ import annotations

import argparse
import csv
import sqlite3
import sys
import tempfile
from collections import defaultdict
from contextlib import ExitStack, closing
from datetime import datetime
from decimal import Decimal
from pathlib import Path
from statistics import median, quantiles
from typing import Any

import psycopg

import splicepy
from benchmarks.tpcc.consistency import TOTALS, broken_conditions
from benchmarks.tpcc.population import write_files
from benchmarks.tpcc.transactions import Client
from tests.support import postgres, wire
from tests.support.cluster import OwnCluster

SCHEMA = Path(__file__).with_name("schema.sql").read_text()
TARGETS = {"PostgreSQL": 1.0, "sqlite3": 0.5}


def load(connection: Any, files: dict[str, Path]) -> None:
    connection.execute(SCHEMA)
    for table, file in files.items():
        connection.execute(f"COPY {table} FROM '{file}' (FORMAT csv)")
    connection.execute("ANALYZE")
    connection.commit()


def open_sqlite(path: Path, files: dict[str, Path]) -> sqlite3.Connection:
    sqlite3.register_adapter(Decimal, float)
    sqlite3.register_adapter(datetime, str)
    connection = sqlite3.connect(path)
    connection.executescript(f"PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; {SCHEMA}")
    for table, file in files.items():
        width = len(connection.execute(f"SELECT * FROM {table}").description)
        cells = ", ".join(["nullif(?, '')"] * width)
        with file.open(newline="") as lines:
            connection.executemany(f"INSERT INTO {table} VALUES ({cells})", csv.reader(lines))
    connection.executescript("ANALYZE")
    return connection


def through_psycopg(url: str) -> psycopg.Connection[Any]:
    connection = psycopg.connect(url)
    connection.isolation_level = psycopg.IsolationLevel.REPEATABLE_READ
    return connection


def open_ours(stack: ExitStack, way: str, home: Path) -> Any:
    if way == "wire":
        return through_psycopg(stack.enter_context(wire.serving(home / "splicepy")).url)
    if way == "hbase":
        return splicepy.connect(stack.enter_context(OwnCluster(home / "cluster")).url())
    return splicepy.connect(home / "splicepy")


def measure(clients: dict[str, Client], rounds: int, decks: int) -> dict[str, float]:
    """Print the latencies, and give each side's median rate. The first round only warms up."""
    rates: dict[str, list[float]] = defaultdict(list)
    latencies: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for number in range(rounds + 1):
        for side, client in clients.items():
            played = list(client.play(decks))
            if number:
                rates[side].append(len(played) / sum(seconds for _, seconds in played))
                for name, seconds in played:
                    latencies[name][side].append(seconds * 1000)
    print(f"{'p50 and p99, ms':16}", *(f"{side:>16}" for side in clients))
    for name, sides in sorted(latencies.items()):
        points = (quantiles(sides[side], n=100, method="inclusive") for side in clients)
        print(f"{name:16}", *(f"{each[49]:8.2f}{each[98]:8.2f}" for each in points))
    return {side: median(each) for side, each in rates.items()}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--way", choices=["embedded", "wire", "hbase"], default="embedded")
    parser.add_argument("--warehouses", type=int, default=4)
    parser.add_argument("--rounds", type=int, default=11)
    parser.add_argument("--decks", type=int, default=20, help="of 23 transactions, in each round")
    parser.add_argument("--keep", type=Path, help="a directory that keeps the files")
    arguments = parser.parse_args()
    with ExitStack() as stack:
        home = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        home.chmod(0o755)  # PostgreSQL reads the files as another user.
        files = write_files((arguments.keep or home).resolve(), warehouses := arguments.warehouses)
        server = postgres.running_server(durable=True, shared_buffers="2GB", max_wal_size="16GB")
        theirs = stack.enter_context(closing(through_psycopg(stack.enter_context(server))))
        ours = stack.enter_context(closing(open_ours(stack, arguments.way, home)))
        lite = stack.enter_context(closing(open_sqlite(home / "sqlite", files)))
        for connection in (theirs, ours):
            load(connection, files)
        clients = {
            "splicepy": Client(ours, warehouses),
            "PostgreSQL": Client(theirs, warehouses),
            "sqlite3": Client(lite, warehouses, "?"),
        }
        rates = measure(clients, arguments.rounds, arguments.decks)
        for side, rate in rates.items():
            bar = "█" * round(40 * rate / max(rates.values()))
            print(f"{side:12}{rate:8.0f} a second  {bar}")
        for side, target in TARGETS.items():
            wanted = f" (target: at least {target})" if arguments.way == "embedded" else ""
            print(f"our rate / {side}'s: {rates['splicepy'] / rates[side]:.2f}{wanted}", flush=True)
        broken = broken_conditions(ours)
        is_equal = ours.execute(TOTALS).fetchall() == theirs.execute(TOTALS).fetchall()
    print("broken conditions:", "; ".join(broken) or "none")
    print("the totals", "equal" if is_equal else "DIFFER from", "PostgreSQL's")
    return int(bool(broken) or not is_equal)


if __name__ == "__main__":
    sys.exit(main())
