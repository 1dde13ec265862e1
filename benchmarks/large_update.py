"""Peak memory of one UPDATE of every row of a large table, committed and rolled back.

Each step runs in a process of its own, so that its peak is its own. That includes erasing what
a rollback leaves behind.
"""

from __future__ import annotations

import argparse
import multiprocessing
import resource
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor

import splicepy

TARGET_MIB = 1024


def load(directory: str, rows: int) -> None:
    with splicepy.connect(directory) as connection:
        connection.execute("CREATE TABLE stock (id bigint PRIMARY KEY, quantity int, label text)")
        connection.execute(
            "INSERT INTO stock SELECT n, 0, 'item number ' || n FROM generate_series(1, %s) n",
            (rows,),
        )


def update(directory: str, rows: int, commit: bool) -> None:
    with splicepy.connect(directory, autocommit=True) as connection:
        [(before,)] = connection.execute("SELECT sum(quantity) FROM stock")
        connection.execute("BEGIN")
        connection.execute("UPDATE stock SET quantity = quantity + 1")
        connection.execute("COMMIT" if commit else "ROLLBACK")
        if not commit:
            connection.execute("VACUUM")
        [(after,)] = connection.execute("SELECT sum(quantity) FROM stock")
    if after - before != rows * commit:
        raise SystemExit(f"the total went from {before} to {after}")


def measure(step: Callable[..., None], *arguments: object) -> tuple[float, float]:
    """Seconds taken, and this process's peak resident MiB."""
    started = time.perf_counter()
    step(*arguments)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return time.perf_counter() - started, peak / (1 << (20 if sys.platform == "darwin" else 10))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10_000_000)
    rows = parser.parse_args().rows
    steps: dict[str, tuple[Callable[..., None], tuple[object, ...]]] = {
        "INSERT, COMMIT": (load, ()),
        "UPDATE, COMMIT": (update, (True,)),
        "UPDATE, ROLLBACK, VACUUM": (update, (False,)),
    }
    print(f"{f'{rows:,} rows':<26}{'seconds':>9}{'peak MiB':>10}  target")
    missed = False
    context = multiprocessing.get_context("spawn")
    with (
        tempfile.TemporaryDirectory() as directory,
        ProcessPoolExecutor(1, context, max_tasks_per_child=1) as pool,
    ):
        for name, (step, extra) in steps.items():
            seconds, peak = pool.submit(measure, step, directory, rows, *extra).result()
            missed |= peak >= TARGET_MIB
            verdict = "met" if peak < TARGET_MIB else "MISSED"
            print(f"{name:<26}{seconds:>9.1f}{peak:>10.0f}  < {TARGET_MIB} {verdict}", flush=True)
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
