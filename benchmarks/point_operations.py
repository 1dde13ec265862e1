"""Short statements through DB-API, beside sqlite3 with equal durability.

The two sides take turns, round by round, and each figure is the median of its rounds.
"""

from __future__ import annotations

import argparse
import random
import sqlite3
import statistics
import tempfile
from collections.abc import Callable
from contextlib import closing
from itertools import count
from pathlib import Path
from time import perf_counter
from typing import Any

import splicepy

TABLE = "CREATE TABLE account (id integer PRIMARY KEY, owner text NOT NULL, balance integer)"


class Side:
    """One database. Both run this same code, in their drivers' default transaction modes."""

    def __init__(self, connection: Any, placeholder: str, rows: int) -> None:
        self.connection, self.cursor, self.rows = connection, connection.cursor(), rows
        self.select = f"SELECT owner, balance FROM account WHERE id = {placeholder}"
        self.insert = f"INSERT INTO account VALUES ({', '.join([placeholder] * 3)})"
        self.update = f"UPDATE account SET balance = balance + 1 WHERE id = {placeholder}"
        self.ids, self.random = count(), random.Random(1)
        self.cursor.execute(TABLE)
        self.bulk_insert(rows)

    def new_row(self) -> tuple[int, str, int]:
        number = next(self.ids)
        return number, f"owner number {number}", number % 1000

    def point_select(self, times: int) -> float:
        keys = [(self.random.randrange(self.rows),) for _ in range(times)]
        cursor, select, started = self.cursor, self.select, perf_counter()
        for key in keys:
            cursor.execute(select, key)
            cursor.fetchone()
        self.connection.commit()
        return perf_counter() - started

    def insert_four(self, times: int) -> float:
        return self._transactions(self.insert, [self.new_row() for _ in range(4 * times)])

    def insert_four_at_once(self, times: int) -> float:
        batches = [[self.new_row() for _ in range(4)] for _ in range(times)]
        started = perf_counter()
        for rows in batches:
            self.cursor.executemany(self.insert, rows)
            self.connection.commit()
        return perf_counter() - started

    def update_four(self, times: int) -> float:
        keys = [(self.random.randrange(self.rows),) for _ in range(4 * times)]
        return self._transactions(self.update, keys)

    def _transactions(self, statement: str, parameters: list[Any]) -> float:
        cursor, started = self.cursor, perf_counter()
        for first in range(0, len(parameters), 4):
            for row in parameters[first : first + 4]:
                cursor.execute(statement, row)
            self.connection.commit()
        return perf_counter() - started

    def bulk_insert(self, times: int) -> float:
        rows, started = [self.new_row() for _ in range(times)], perf_counter()
        self.cursor.executemany(self.insert, rows)
        self.connection.commit()
        return perf_counter() - started


# A name, what runs it, how often in a round, and the most that splicepy may take beside sqlite3.
CASES: list[tuple[str, Callable[[Side, int], float], int, float | None]] = [
    ("primary-key SELECT", Side.point_select, 5000, 3.0),
    ("durable transaction of 4 INSERTs", Side.insert_four, 200, 2.0),
    ("the same, by executemany", Side.insert_four_at_once, 200, 2.0),
    ("durable transaction of 4 UPDATEs", Side.update_four, 200, 2.0),
    ("executemany INSERT, per row", Side.bulk_insert, 10_000, None),
]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=100_000)
    parser.add_argument("--rounds", type=int, default=21)
    arguments = parser.parse_args()
    with (
        tempfile.TemporaryDirectory() as directory,
        closing(sqlite3.connect(Path(directory, "sqlite"))) as lite,
        closing(splicepy.connect(Path(directory, "splicepy"))) as ours,
    ):
        lite.execute("PRAGMA journal_mode = WAL")
        lite.execute("PRAGMA synchronous = FULL")
        sides = Side(lite, "?", arguments.rows), Side(ours, "%s", arguments.rows)
        print(f"{'':34}{'sqlite3':>10}{'splicepy':>11}{'ratio':>8}  target")
        for name, run, times, target in CASES:
            rounds = [[run(side, times) for side in sides] for _ in range(arguments.rounds)]
            theirs, own = (
                statistics.median(side) * 1e6 / times for side in zip(*rounds, strict=True)
            )
            verdict = (
                f"{target:g}x {'met' if own / theirs <= target else 'MISSED'}" if target else ""
            )
            print(f"{name:34}{theirs:7.1f} µs{own:8.1f} µs{own / theirs:7.2f}x  {verdict}")


if __name__ == "__main__":
    main()
