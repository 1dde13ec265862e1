"""Kill a working database with SIGKILL, again and again, and examine what is left each time.

    python -m tests.stress.crashes --kills 200

No acknowledged commit may be lost, no partial one may show, and `splicepy check` must be clean.
"""

import argparse
import itertools
import random
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import closing
from pathlib import Path

import splicepy
from tests.stress import victim
from tests.stress.crowd import assert_check_is_clean
from tests.support.processes import copy_database

PHASES = (
    "small commits",
    "large transaction",
    "index build",
    "concurrent index build",
    "reclaiming",
    "opening",
)
ROOT = Path(__file__).parents[2]


class Examiner:
    """Knows what has been committed, and holds the database to it."""

    def __init__(self):
        self.known = Counter()  # The last number committed, by writer, and for "cargo".
        self.balances = dict.fromkeys(range(victim.ACCOUNTS), 0)
        self.acknowledged = 0

    def examine(self, directory, lines):
        commits = [line.split()[1:] for line in lines if line.startswith("committed")]
        self.acknowledged += len(commits)
        acknowledged = self.known | Counter({who: int(number) for who, number in commits})
        with closing(splicepy.connect(directory, autocommit=True)) as connection:
            assert_check_is_clean(directory)
            self.examine_transfers(connection, acknowledged)
            self.examine_cargo(connection, acknowledged["cargo"])
            self.examine_indexes(connection, acknowledged["index"])

    def examine_transfers(self, connection, acknowledged):
        for writer in range(victim.WRITERS):
            query = "SELECT number FROM transfers WHERE writer = %s ORDER BY number"
            numbers = [number for (number,) in connection.execute(query, (writer,))]
            last, name = max(numbers, default=0), str(writer)
            # One more may have committed just before it could be reported.
            assert last - acknowledged[name] in (0, 1), (writer, last, acknowledged)
            assert numbers == list(range(1, last + 1)[-victim.KEPT_TRANSFERS :])
            for number in range(self.known[name] + 1, last + 1):
                source, target, amount = victim.transfer_of(writer, number)
                self.balances[source] -= amount
                self.balances[target] += amount
            self.known[name] = last
        assert dict(connection.execute("SELECT id, balance FROM accounts")) == self.balances

    def examine_cargo(self, connection, acknowledged):
        rows = connection.execute("SELECT id, generation, tag FROM cargo ORDER BY id").fetchall()
        generation = self.known["cargo"] = rows[0][1]
        assert generation - acknowledged in (0, 1), (generation, acknowledged)
        first = generation * victim.CARGO_TURNOVER
        ids = range(first, first + victim.CARGO_ROWS)
        assert rows == [(n, generation, f"{n}/{generation}") for n in ids]

    def examine_indexes(self, connection, acknowledged):
        connection.execute("SET enable_seqscan = off")
        query = "SELECT id, balance FROM accounts WHERE balance > -1000000"
        connection.execute(f"DROP INDEX IF EXISTS built_{max(acknowledged - 1, 0)}")
        # Whichever of the others the planner is willing to read must be whole.
        assert dict(connection.execute(query)) == self.balances
        connection.execute(f"DROP INDEX IF EXISTS built_{acknowledged + 1}")
        if acknowledged:
            assert f"built_{acknowledged}" in str(connection.execute(f"EXPLAIN {query}").fetchall())
            assert dict(connection.execute(query)) == self.balances
            connection.execute(f"DROP INDEX built_{acknowledged}")


def run_until_killed(directory, phase, seed, delay):
    """Kill the victim `delay` seconds after it first begins the phase; return what it reported."""
    command = [sys.executable, "-m", victim.__name__, str(directory), phase, str(seed)]
    with subprocess.Popen(command, cwd=ROOT, stdout=subprocess.PIPE, text=True) as child:
        try:
            lines = list(itertools.takewhile(f"begin {phase}\n".__ne__, child.stdout))
            time.sleep(delay)
        finally:
            child.kill()
        lines += [f"begin {phase}\n", *child.stdout]
    assert child.returncode == -signal.SIGKILL, "the victim failed by itself"
    return lines


def run_crashes(directory, kills, seed):
    """Return how many kills landed in each phase, and how many commits were acknowledged."""
    chance, examiner, landed = random.Random(seed), Examiner(), Counter()
    with splicepy.connect(directory) as connection:
        connection.execute(victim.SCHEMA)
    # Each grows and shrinks, until kills fall all over its phase on a machine of any speed.
    windows = dict.fromkeys(PHASES, 0.4) | {"opening": 0.03}
    for phase in itertools.islice(itertools.cycle(PHASES), kills):
        lines = run_until_killed(
            directory, phase, chance.random(), chance.random() * windows[phase]
        )
        windows[phase] *= 0.85 if f"end {phase}\n" in lines else 1.1
        edge, where = [line for line in lines if line.startswith(("begin", "end"))][-1].split(
            " ", 1
        )
        landed[where.strip() if edge == "begin" else "between phases"] += 1
        if phase == "reclaiming":
            # Examined as a copy, so that the next victim, killed as it opens, has to recover it.
            with tempfile.TemporaryDirectory() as copy:
                examiner.examine(copy_database(directory, f"{copy}/database"), lines)
        else:
            examiner.examine(directory, lines)
    return landed, examiner.acknowledged


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--seed", type=int, default=1)
    arguments, started = parser.parse_args(), time.monotonic()
    directory = tempfile.mkdtemp(prefix="splicepy-crashes-")
    print(f"seed {arguments.seed}; after a failure, the database stays in {directory}", flush=True)
    landed, commits = run_crashes(directory, arguments.kills, arguments.seed)
    shutil.rmtree(directory)
    for phase, count in landed.most_common():
        print(f"{count:5} {phase}")
    print(
        f"{arguments.kills} kills in {time.monotonic() - started:.0f} s: none of {commits:,}"
        " acknowledged commits lost, no partial commit, every check clean"
    )


if __name__ == "__main__":
    main()
