"""Point reads and writes, at uniformly random keys, on a table and on one ten times its size."""

from __future__ import annotations

import argparse
import tempfile
from contextlib import ExitStack, closing
from pathlib import Path

import splicepy
from benchmarks.accounts import SQLITE_SERIES, Accounts, Operation, take_turns
from benchmarks.figures import report
from benchmarks.peers import open_sqlite

CASES: dict[str, Operation] = {
    "primary-key SELECT": Accounts.point_select,
    "transaction of 4 UPDATEs": Accounts.update_four,
    "transaction of 4 INSERTs": Accounts.insert_four,
}
WARMING_READS = 150_000


def _growth(means: dict[str, float], side: str) -> float:
    return means[f"{side}, large"] / means[f"{side}, small"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000, help="in the smaller table")
    parser.add_argument("--rounds", type=int, default=31)
    arguments = parser.parse_args()
    with ExitStack() as stack:
        home, sides = Path(stack.enter_context(tempfile.TemporaryDirectory())), {}
        for size, rows in (("small", arguments.rows), ("large", 10 * arguments.rows)):
            ours = stack.enter_context(closing(splicepy.connect(home / size)))
            lite = stack.enter_context(closing(open_sqlite(home / f"{size}.sqlite")))
            sides[f"splicepy, {size}"] = Accounts(ours, rows)
            sides[f"sqlite3, {size}"] = Accounts(lite, rows, "?", SQLITE_SERIES)
        means = take_turns("first reads", Accounts.point_select, sides, 5)
        report("first reads: time on 10x the rows", _growth(means, "splicepy"))
        for side in sides.values():  # Until each has filled its block cache.
            for _ in range(WARMING_READS):
                side.point_select()
        for name, operation in CASES.items():
            means = take_turns(name, operation, sides, arguments.rounds)
            print(f"sqlite3, large / small: {_growth(means, 'sqlite3'):.2f}")
            report(f"{name}: time on 10x the rows", _growth(means, "splicepy"), at_most=1.5)


if __name__ == "__main__":
    main()
