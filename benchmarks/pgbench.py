"""pgbench on `splicepy serve` and on PostgreSQL, both durable and at READ COMMITTED.

The sides take turns. A rate is the median of its rounds, and the latencies are of all of them.
"""

from __future__ import annotations

import argparse
import re
import subprocess
import tempfile
from itertools import product
from pathlib import Path
from statistics import median

from benchmarks.figures import percentiles, report
from tests.support import postgres, wire

TARGET = 0.5  # With the simple protocol.


def pgbench(*words: object) -> str:
    programs = postgres.find_programs()
    assert programs is not None
    command = [programs / "pgbench", *map(str, words)]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def one_round(url: str, *options: object) -> tuple[float, list[float]]:
    """Transactions a second, and the milliseconds of a tenth of them."""
    with tempfile.TemporaryDirectory() as logs:
        logging = "--log", "--sampling-rate=0.1", f"--log-prefix={logs}/latency"
        summary = pgbench("--no-vacuum", *logging, *options, url)
        lines = [line for log in Path(logs).iterdir() for line in log.read_text().splitlines()]
    rate = float(re.findall(r"tps = ([\d.]+)", summary)[0])
    return rate, [int(line.split()[2]) / 1000 for line in lines]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=int, default=10)
    parser.add_argument("--clients", type=int, default=8)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=int, default=5)
    arguments = parser.parse_args()
    with (
        tempfile.TemporaryDirectory() as home,
        wire.serving(Path(home, "splicepy")) as ours,
        postgres.running_server(durable=True, shared_buffers="2GB") as theirs,
    ):
        urls = {"splicepy": ours.url, "PostgreSQL": theirs}
        for url in urls.values():
            pgbench("--initialize", "--scale", arguments.scale, url)
        for script, protocol in product(["select-only", "tpcb-like"], ["simple", "prepared"]):
            options = "-b", script, "-M", protocol, "-c", arguments.clients, "-T", arguments.seconds
            rounds = [
                [one_round(url, *options) for url in urls.values()] for _ in range(arguments.rounds)
            ]
            print(f"{script}, {protocol} protocol")
            rates = []
            for side, results in zip(urls, zip(*rounds, strict=True), strict=True):
                rates.append(median(rate for rate, _ in results))
                middle, tail = percentiles(each for _, taken in results for each in taken)
                spread = f"p50 {middle:.2f} ms, p99 {tail:.2f} ms"
                print(f"  {side:12}{rates[-1]:8.0f} a second, {spread}")
            name = f"pgbench {script}, {protocol}: rate / PostgreSQL's"
            report(name, rates[0] / rates[1], at_least=TARGET if protocol == "simple" else None)


if __name__ == "__main__":
    main()
