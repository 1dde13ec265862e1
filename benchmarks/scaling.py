"""TPC-H at several scales: the rate of an uncached scan, and how time and memory grow.

Each scale runs twice, each time in a process of its own: with room for all that the queries read,
and with small budgets.
"""

from __future__ import annotations

import argparse
import multiprocessing
import resource
import shutil
import tempfile
from collections import deque
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from functools import partial
from itertools import islice
from pathlib import Path
from statistics import geometric_mean, median
from typing import Any

from rocksdict import AccessType, Options, Rdict

import splicepy
from benchmarks.figures import report
from benchmarks.tpch_data import generate, load_splicepy, read_queries, timed

BUDGETS = {
    "ample": {"cache_memory": "4GB", "work_mem": "256MB"},
    "small": {"cache_memory": "128MB", "work_mem": "64MB"},
}
SCAN = """
    SELECT sum(l_extendedprice * l_discount) FROM lineitem
    WHERE l_shipdate >= '1994-01-01' AND l_quantity < 24
"""
PEER_CELLS = 3_000_000


def fetch(connection: Any, query: str) -> list[Any]:
    return list(connection.execute(query).fetchall())


def raw_rate(directory: Path) -> float:
    """Undecoded cells a second that RocksDB hands to Python: the ceiling on this machine."""
    options, access = Options(raw_mode=True), AccessType.read_only(False)
    store = Rdict(str(directory / "store"), options, access_type=access)
    cells = islice(store.items(), PEER_CELLS)
    return PEER_CELLS / timed(lambda: deque(cells, 0))[1]


def scan_rate(directory: Path) -> str:
    with closing(splicepy.connect(directory, autocommit=True)) as ours:
        ((rows,),), rates = fetch(ours, "SELECT count(*) FROM lineitem"), []
        for _ in range(3):
            ours.execute("UNCACHE TABLE lineitem")
            rates.append((rows / timed(partial(fetch, ours, SCAN))[1], raw_rate(directory)))
    rate, peer = map(median, zip(*rates, strict=True))
    report("uncached scan: million rows a second", rate / 1e6, at_least=1)
    return f"RocksDB alone gives {peer / 1e6:.2f} million cells a second"


def run_queries(directory: Path, queries: dict[str, str], settings: dict[str, str]) -> str:
    shutil.rmtree(directory / "cache", ignore_errors=True)
    with closing(splicepy.connect(directory, autocommit=True)) as ours:
        for name, value in settings.items():
            ours.execute(f"SET {name} = '{value}'")
        for table in fetch(ours, "SELECT tablename FROM pg_tables WHERE schemaname = 'public'"):
            ours.execute(f"CACHE TABLE {table[0]}")
        times, most_cached = [], 0
        for query in queries.values():
            times.append(min(timed(partial(fetch, ours, query))[1] for _ in range(2)))
            ((cached,),) = fetch(ours, "SELECT sum(memory_bytes) FROM splicepy.cache")
            most_cached = max(most_cached, cached)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10
    return (
        f"total {sum(times):.2f} s, geometric mean {geometric_mean(times) * 1000:.0f} ms,"
        f" cache {int(most_cached) >> 20} MiB, process {peak} MiB at most"
    )


def apart(function: Any, *arguments: object) -> str:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return str(process.submit(function, *arguments).result())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--queries", type=Path, required=True)
    parser.add_argument("--scales", nargs="+", default=["0.3", "1", "3"])
    parser.add_argument("--keep", type=Path, help="a directory that keeps the data for another run")
    arguments = parser.parse_args()
    queries = read_queries(arguments.queries)
    with tempfile.TemporaryDirectory() as scratch:
        for scale in arguments.scales:
            (home := Path(arguments.keep or scratch, scale)).mkdir(parents=True, exist_ok=True)
            if not (directory := home / "database").exists():
                load_splicepy(directory, generate(home, scale))
            if scale == "1":
                print(apart(scan_rate, directory), flush=True)
            for name, settings in BUDGETS.items():
                figures = apart(run_queries, directory, queries, settings)
                print(f"scale {scale}, {name} budgets: {figures}", flush=True)


if __name__ == "__main__":
    main()
