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
from statistics import median
from typing import Any

import splicepy
from benchmarks.figures import percentiles, report
from benchmarks.peers import open_postgres, open_sqlite, through_psycopg
from benchmarks.tpcc.consistency import TOTALS, broken_conditions
from benchmarks.tpcc.population import SCHEMA, load, write_files
from benchmarks.tpcc.transactions import Client
from tests.support import wire
from tests.support.cluster import OwnCluster

TARGETS = {"PostgreSQL": 1.0, "sqlite3": 0.5}


def load_sqlite(connection: sqlite3.Connection, files: dict[str, Path]) -> None:
    sqlite3.register_adapter(Decimal, float)
    sqlite3.register_adapter(datetime, str)
    connection.executescript(SCHEMA)
    for table, file in files.items():
        width = len(connection.execute(f"SELECT * FROM {table}").description)
        cells = ", ".join(["nullif(?, '')"] * width)
        with file.open(newline="") as lines:
            connection.executemany(f"INSERT INTO {table} VALUES ({cells})", csv.reader(lines))
    connection.executescript("ANALYZE")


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
        points = (percentiles(sides[side]) for side in clients)
        print(f"{name:16}", *(f"{middle:8.2f}{tail:8.2f}" for middle, tail in points))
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
        theirs = open_postgres(stack)
        ours = stack.enter_context(closing(open_ours(stack, arguments.way, home)))
        lite = stack.enter_context(closing(open_sqlite(home / "sqlite")))
        load_sqlite(lite, files)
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
            name = f"TPC-C, {arguments.way}: rate / {side}'s"
            ratio = rates["splicepy"] / rates[side]
            report(name, ratio, at_least=target if arguments.way == "embedded" else None)
        broken = broken_conditions(ours)
        is_equal = ours.execute(TOTALS).fetchall() == theirs.execute(TOTALS).fetchall()
    print("broken conditions:", "; ".join(broken) or "none")
    print("the totals", "equal" if is_equal else "DIFFER from", "PostgreSQL's")
    return int(bool(broken) or not is_equal)


if __name__ == "__main__":
    sys.exit(main())
