"""Run the benchmarks one after another, each in its own process, and chart their figures.

It exits with 1 if one fails or finds a wrong answer. A missed target only shows in the chart.
"""

from __future__ import annotations

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.figures import LOG_VARIABLE, chart, read_figures
from splicepy.server.devcluster.java import missing_program

ON_ONE_MACHINE = [
    "startup",
    "point_operations",
    "growth",
    "tpcc",
    "tpcc --way wire --rounds 5",
    "pgbench",
    "mixed",
    "tpch --scale 1",
    "importing",
    "aggregates",
]
ON_HBASE = [
    "tpcc --way hbase --warehouses 1 --rounds 5 --decks 4",
    "cluster",
    "fragments",
    "importing --hbase --scale 0.1",
]
READING_QUERIES = ("mixed", "tpch")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "names", nargs="*", help="only these benchmarks, or `hbase` for those on it"
    )
    parser.add_argument("--queries", type=Path, help="a directory of TPC-H's queries")
    arguments = parser.parse_args()
    names = set(arguments.names)
    if unknown := names - {"hbase", *(each.split()[0] for each in ON_ONE_MACHINE + ON_HBASE)}:
        parser.error(f"no such benchmark: {', '.join(sorted(unknown))}")
    notes, failed = [], False
    if arguments.queries is None:
        notes.append("TPC-H's queries were not run. Name their directory with TPCH_QUERIES=DIR.")
    with tempfile.NamedTemporaryFile() as log:
        for command in ON_ONE_MACHINE + ON_HBASE:
            name, *options = command.split()
            if names and name not in names and not (command in ON_HBASE and "hbase" in names):
                continue
            if command in ON_HBASE and (missing := missing_program()):
                notes.append(f"Skipped, for want of {missing}: {command}")
                continue
            if arguments.queries and name in READING_QUERIES:
                options += ["--queries", str(arguments.queries)]
            print(f"\n== {command}", flush=True)
            words = [sys.executable, "-m", f"benchmarks.{name}", *options]
            if subprocess.run(words, env={**os.environ, LOG_VARIABLE: log.name}).returncode:
                notes.append(f"FAILED: {command}")
                failed = True
        print("", *chart(read_figures(Path(log.name))), *notes, sep="\n")
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
