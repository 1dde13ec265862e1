"""After every random change, each aggregate equals what PostgreSQL computes from the tables."""

import os
import signal
import subprocess
import sys
from random import Random

import pytest

import splicepy
from splicepy.session.upkeep import check
from tests.support import aggregates
from tests.support.aggregates import DEFINITIONS, QUERIES

SEEDS = [int(each) for each in os.environ.get("AGGREGATE_SEEDS", "1").split(",")]

# It dies in the refresh's transaction, just before or just after the commit.
KILLED_REFRESH = """
import os, signal, sys, splicepy
from splicepy.session import background
from splicepy.txn import Transaction
background.CHORES.clear()
target, name, moment = sys.argv[1:]
commit = Transaction.commit
def die(self):
    if self.control.statement.startswith("REFRESH"):
        if moment == "after":
            commit(self)
        os.kill(os.getpid(), signal.SIGKILL)
    commit(self)
db = splicepy.connect(target, autocommit=True)
db.execute("SET write_buffer = '1kB'")
Transaction.commit = die
db.execute("REFRESH CONTINUOUS AGGREGATE " + name)
"""


def change_both(ours, oracle, random, count=1):
    for _ in range(count):
        statement = aggregates.random_change(random)
        print(statement)
        for connection in (ours, oracle):
            connection.execute(statement)


def run_changes(ours, oracle, random, steps):
    change_both(ours, oracle, random, 12)
    for _ in range(steps):
        if in_block := random.random() < 0.25:
            for connection in (ours, oracle):
                connection.execute("BEGIN")
        change_both(ours, oracle, random, 3 if in_block else 1)
        aggregates.compare(ours, oracle)
        if in_block:
            ending = random.choice(["COMMIT", "ROLLBACK"])
            for connection in (ours, oracle):
                connection.execute(ending)
        for name in random.sample(list(DEFINITIONS), 3):
            ours.execute(f"REFRESH CONTINUOUS AGGREGATE {name}")


def assert_read_from_results(ours):
    """Else the comparisons would only show that a view equals a view."""
    for name, query in [*((name, f"TABLE {name}") for name in DEFINITIONS), *QUERIES]:
        plan = ours.execute(f"EXPLAIN {query}").fetchall()
        assert "Continuous Aggregate: " in str(plan), (name, plan)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("engine", ["row", "columnar"])
def test_embedded(no_background, db, oracle, seed, engine):
    aggregates.create(db, oracle)
    db.execute(f"SET engine = {engine}")
    run_changes(db, oracle, Random(f"{seed} {engine}"), 20 if engine == "row" else 2)
    assert_read_from_results(db)


def test_with_the_background_refreshing(db, oracle):
    aggregates.create(db, oracle)
    run_changes(db, oracle, Random(2), 8)


def kill_a_refresh(target, name, moment):
    words = [sys.executable, "-c", KILLED_REFRESH, str(target), name, moment]
    assert subprocess.run(words, timeout=120, check=False).returncode == -signal.SIGKILL


def test_kills_during_refresh(no_background, tmp_path, oracle):
    target, random = tmp_path / "db", Random(3)
    with splicepy.connect(target, autocommit=True) as ours:
        aggregates.create(ours, oracle)
        change_both(ours, oracle, random, 15)
    for name, moment in [("daily", "before"), ("busiest", "after"), ("snowflake", "before")]:
        kill_a_refresh(target, name, moment)
        with splicepy.connect(target, autocommit=True) as ours:
            ours.execute("SET TIME ZONE 'UTC'")
            aggregates.compare(ours, oracle)
            change_both(ours, oracle, random, 5)
            aggregates.compare(ours, oracle)
            assert_read_from_results(ours)
    assert check(target).faults == []


def test_on_hbase(no_background, hbase_url, oracle):
    with splicepy.connect(hbase_url, autocommit=True) as ours:
        aggregates.create(ours, oracle)
        run_changes(ours, oracle, random := Random(4), 5)
        change_both(ours, oracle, random, 5)
        kill_a_refresh(hbase_url, "monthly", "before")
        aggregates.compare(ours, oracle)
        assert_read_from_results(ours)
