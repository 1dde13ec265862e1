"""Short statements and range scans through DB-API, beside sqlite3, PostgreSQL and DuckDB."""

from __future__ import annotations

import argparse
import tempfile
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

import duckdb

import splicepy
from benchmarks.accounts import RANGE_ROWS, SQLITE_SERIES, Accounts, Operation, take_turns
from benchmarks.figures import report
from benchmarks.peers import open_postgres, open_sqlite

# A name, what runs it, and the most that splicepy may take beside sqlite3.
CASES: list[tuple[str, Operation, float | None]] = [
    ("primary-key SELECT", Accounts.point_select, 3),
    (f"range of {RANGE_ROWS} rows", Accounts.range_scan, None),
    ("transaction of 4 INSERTs", Accounts.insert_four, 2),
    ("4 INSERTs by executemany", Accounts.insert_at_once, 2),
    ("transaction of 4 UPDATEs", Accounts.update_four, 2),
    ("executemany INSERT, each row", Accounts.bulk_insert, None),
]


class DuckAccounts(Accounts):
    """DuckDB's cursors are connections of their own, and it begins no transaction unasked."""

    def new_cursor(self, connection: Any) -> Any:
        return connection

    def begin(self) -> None:
        self.connection.begin()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=100_000)
    parser.add_argument("--rounds", type=int, default=15)
    arguments = parser.parse_args()
    with ExitStack() as stack:
        home, rows = Path(stack.enter_context(tempfile.TemporaryDirectory())), arguments.rows
        ours = stack.enter_context(closing(splicepy.connect(home / "splicepy")))
        lite = stack.enter_context(closing(open_sqlite(home / "sqlite")))
        duck = stack.enter_context(duckdb.connect(home / "duck"))
        sides = {
            "splicepy": Accounts(ours, rows),
            "sqlite3": Accounts(lite, rows, "?", SQLITE_SERIES),
            "PostgreSQL": Accounts(open_postgres(stack), rows),
            "DuckDB": DuckAccounts(duck, rows, "?"),
        }
        for name, operation, target in CASES:
            means = take_turns(name, operation, sides, arguments.rounds)
            ratio = means["splicepy"] / means["sqlite3"]
            report(f"{name}: time / sqlite3's", ratio, at_most=target)


if __name__ == "__main__":
    main()
