"""`splicepy shell DIR -c 'SELECT 1'`, beside scripts that ask sqlite3 and DuckDB the same."""

from __future__ import annotations

import subprocess
import sys
import sysconfig
import tempfile
from functools import partial
from pathlib import Path
from statistics import median

from benchmarks.figures import report
from benchmarks.tpch_data import timed

ROUNDS = 15
SCRIPT = "import sys, {0}; print({0}.connect(sys.argv[1]).execute('SELECT 1').fetchall())"


def main() -> None:
    shell = Path(sysconfig.get_path("scripts"), "splicepy")
    with tempfile.TemporaryDirectory() as home:
        commands: dict[str, list[str | Path]] = {
            "splicepy": [shell, "shell", Path(home, "splicepy"), "-c", "SELECT 1"]
        }
        for peer in ("sqlite3", "duckdb"):
            commands[peer] = [sys.executable, "-c", SCRIPT.format(peer), Path(home, peer)]
        run = partial(subprocess.run, check=True, stdout=subprocess.DEVNULL)
        rounds = [[timed(partial(run, c))[1] for c in commands.values()] for _ in range(ROUNDS)]
    seconds = dict(zip(commands, zip(*rounds, strict=True), strict=True))
    for name, each in seconds.items():
        print(f"{name:10}median {median(each):.2f} s, slowest {max(each):.2f} s")
    report("shell -c 'SELECT 1': seconds", median(seconds["splicepy"]), at_most=0.5)


if __name__ == "__main__":
    main()
