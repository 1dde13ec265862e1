"""Short statements on one table, as DB-API code that every side runs alike."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Mapping
from itertools import count
from random import Random
from statistics import fmean, median
from time import perf_counter
from typing import Any

from benchmarks.figures import percentiles

TABLE = "CREATE TABLE account (id integer PRIMARY KEY, owner text NOT NULL, balance integer)"
_FILL = "INSERT INTO account SELECT n, 'owner number ' || n, n % 1000 FROM {}"
SERIES = "generate_series(0, {}) AS numbers(n)"
SQLITE_SERIES = (
    "(WITH s(n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM s WHERE n < {}) SELECT n FROM s)"
)
RANGE_ROWS, BULK_ROWS = 100, 2000
_TURN_SECONDS = 0.06


class Accounts:
    """One database. Each operation gives its seconds, which leave out making its arguments."""

    def __init__(
        self, connection: Any, rows: int, placeholder: str = "%s", series: str = SERIES
    ) -> None:
        self.connection, self.cursor, self.rows = connection, self.new_cursor(connection), rows
        self._select = f"SELECT owner, balance FROM account WHERE id = {placeholder}"
        self._range = f"SELECT * FROM account WHERE id >= {placeholder} AND id < {placeholder}"
        self._insert = f"INSERT INTO account VALUES ({', '.join([placeholder] * 3)})"
        self._update = f"UPDATE account SET balance = balance + 1 WHERE id = {placeholder}"
        self._ids, self._random = count(rows), Random(1)
        for statement in (TABLE, _FILL.format(series.format(rows - 1)), "ANALYZE"):
            self.cursor.execute(statement)
            connection.commit()

    def new_cursor(self, connection: Any) -> Any:
        return connection.cursor()

    def begin(self) -> None:
        """A DB-API driver does this by itself."""

    def point_select(self) -> float:
        return self._read(self._select, self._random.randrange(self.rows))

    def range_scan(self) -> float:
        first = self._random.randrange(self.rows - RANGE_ROWS)
        return self._read(self._range, first, first + RANGE_ROWS)

    def insert_four(self) -> float:
        return self._write_each(self._insert, self._new_rows(4))

    def update_four(self) -> float:
        keys = [(self._random.randrange(self.rows),) for _ in range(4)]
        return self._write_each(self._update, keys)

    def insert_at_once(self, how_many: int = 4) -> float:
        rows, started = self._new_rows(how_many), perf_counter()
        self.begin()
        self.cursor.executemany(self._insert, rows)
        self.connection.commit()
        return perf_counter() - started

    def bulk_insert(self) -> float:
        """For each row."""
        return self.insert_at_once(BULK_ROWS) / BULK_ROWS

    def _new_rows(self, how_many: int) -> list[Any]:
        numbers = (next(self._ids) for _ in range(how_many))
        return [(number, f"owner number {number}", number % 1000) for number in numbers]

    def _read(self, statement: str, *parameters: int) -> float:
        cursor, started = self.cursor, perf_counter()
        cursor.execute(statement, parameters)
        cursor.fetchall()
        return perf_counter() - started

    def _write_each(self, statement: str, rows: list[Any]) -> float:
        cursor, started = self.cursor, perf_counter()
        self.begin()
        for row in rows:
            cursor.execute(statement, row)
        self.connection.commit()
        return perf_counter() - started


Operation = Callable[[Accounts], float]


def take_turns(
    name: str, operation: Operation, sides: Mapping[str, Accounts], rounds: int
) -> dict[str, float]:
    """Print each side's times, and give the median of its rounds' means, in microseconds."""
    turns: dict[str, list[list[float]]] = defaultdict(list)
    for _ in range(rounds):
        for label, side in sides.items():
            taken, until = [], perf_counter() + _TURN_SECONDS
            while perf_counter() < until:
                taken.append(operation(side) * 1e6)
            side.connection.commit()
            turns[label].append(taken)
    means = {label: median(map(fmean, each)) for label, each in turns.items()}
    print(f"{name + ', µs':40}{'mean':>9}{'p50':>9}{'p99':>9}")
    for label, each in turns.items():
        middle, tail = percentiles(one for turn in each for one in turn)
        print(f"  {label:38}{means[label]:9.1f}{middle:9.1f}{tail:9.1f}")
    return means
