"""Run concurrent transfers and list appends, and judge what every transaction saw.

    python -m tests.stress.histories --seconds 600 --seed 1

The seed fixes each client's choices. The interleaving of their threads is left to chance.
"""

import argparse
import itertools
import sys
import tempfile
import time
from collections import Counter
from contextlib import closing

import splicepy
from tests.stress.anomalies import FORBIDDEN, Attempt, find_anomalies
from tests.stress.crowd import (
    CONFLICTS,
    LEVELS,
    MODES,
    assert_check_is_clean,
    connect,
    run_crowd,
    tolerating,
)
from tests.stress.races import run_races

CLIENTS = 4
ACCOUNTS = 12
SHELF_KEYS = 3
LIVE_KEYS = 6
ATTEMPTS_PER_KEY = 12  # The keys in use move on at this pace, so that inserts never stop.
SCHEMA = f"""
    CREATE TABLE lists (id int PRIMARY KEY, shelf int, size int, elements text);
    CREATE TABLE accounts (id int PRIMARY KEY, balance int);
    INSERT INTO accounts SELECT n, 0 FROM generate_series(0, {ACCOUNTS - 1}) n
"""
INDEX = "CREATE INDEX ON lists (shelf, size)"
UPKEEP = [
    ["CREATE INDEX CONCURRENTLY IF NOT EXISTS by_balance ON accounts (balance)"],
    ["CREATE INDEX IF NOT EXISTS by_balance ON accounts (balance)"],
    ["DROP INDEX IF EXISTS by_balance"],
    ["CREATE UNIQUE INDEX CONCURRENTLY IF NOT EXISTS by_shelf ON lists (shelf, elements)"],
    ["DROP INDEX IF EXISTS by_shelf"],
    ["ALTER TABLE lists ADD COLUMN IF NOT EXISTS note int DEFAULT 7"],
    ["ALTER TABLE lists DROP COLUMN IF EXISTS note"],
    # A volatile default has the table rewritten.
    ["ALTER TABLE accounts ADD COLUMN IF NOT EXISTS luck float8 DEFAULT random()"],
    ["ALTER TABLE accounts DROP COLUMN IF EXISTS luck"],
]


class Workload:
    def __init__(self, rewrites_lists):
        self.attempts = []
        self.transfers = []  # Those that committed: source, target and amount.
        self.wrong_totals = {}
        self._rewrites_lists = rewrites_lists
        self._numbers = itertools.count()

    def client(self, session):
        def act(connection, chance):
            number = next(self._numbers)
            first_key = number // ATTEMPTS_PER_KEY
            with tolerating(*CONFLICTS, "23505"):
                if chance.random() < 0.7:
                    attempt = Attempt(session, f"t{number}")
                    self.use_lists(connection, chance, attempt, first_key)
                else:
                    chance.choice([self.transfer, self.transfer, self.audit])(connection, chance)
            connection.rollback()

        return act

    def use_lists(self, connection, chance, attempt, first_key):
        self.attempts.append(attempt)
        connection.execute("BEGIN")
        saved = None
        for step in range(chance.randint(2, 6)):
            key, draw = first_key + chance.randrange(LIVE_KEYS), chance.random()
            if draw < 0.3:
                self.append(connection, chance, attempt, key, f"{attempt.name}.{step}")
            elif draw < 0.6:
                attempt.note_read(key, read_list(connection, key))
            elif draw < 0.8:
                read_shelf(connection, attempt, key // SHELF_KEYS)
            elif saved is None:
                connection.execute("SAVEPOINT here")
                saved = len(attempt.appends)
            else:
                connection.execute("ROLLBACK TO here")
                attempt.undone += attempt.appends[saved:]
                del attempt.appends[saved:]
        if chance.random() < 0.9:
            try:
                connection.commit()
            except splicepy.Error as error:
                attempt.in_doubt = error.sqlstate == "40003"
                raise
            attempt.committed = True

    def append(self, connection, chance, attempt, key, element):
        attempt.undone.append((key, element))  # Until the statement succeeds.
        if self._rewrites_lists and chance.random() < 0.3:
            seen = read_list(connection, key)
            attempt.note_read(key, seen)
            update = "UPDATE lists SET size = size + 1, elements = %s WHERE id = %s"
            text = " ".join([*seen, element])
        else:
            update = "UPDATE lists SET size = size + 1, elements = elements || %s WHERE id = %s"
            text = f" {element}"
        if not connection.execute(update, (text, key)).rowcount:
            insert = "INSERT INTO lists (id, shelf, size, elements) VALUES (%s, %s, 1, %s)"
            connection.execute(insert, (key, key // SHELF_KEYS, element))
        attempt.appends.append(attempt.undone.pop())

    def transfer(self, connection, chance):
        (source, target), amount = chance.sample(range(ACCOUNTS), 2), chance.randint(1, 9)
        with connection.transaction():
            for account, change in ((source, -amount), (target, amount)):
                if chance.random() < 0.5:
                    update = "UPDATE accounts SET balance = balance + %s WHERE id = %s"
                else:
                    locking = "SELECT balance FROM accounts WHERE id = %s FOR UPDATE"
                    change += connection.execute(locking, (account,)).fetchone()[0]
                    update = "UPDATE accounts SET balance = %s WHERE id = %s"
                connection.execute(update, (change, account))
        self.transfers.append((source, target, amount))

    def audit(self, connection, chance):
        split = chance.randint(-9, 9)
        low = f"SELECT balance FROM accounts WHERE balance < {split}"
        high = f"SELECT balance FROM accounts WHERE balance >= {split}"
        with connection.transaction():
            at_once = connection.execute(f"{low} UNION ALL {high}").fetchall()
            in_turn = connection.execute(low).fetchall() + connection.execute(high).fetchall()
        for kind, rows in (("garbage read", at_once), ("G-single", in_turn)):
            if len(rows) != ACCOUNTS or sum(balance for (balance,) in rows):
                self.wrong_totals[kind] = f"an audit saw the balances {rows}"

    def anomalies(self, connection):
        lists = connection.execute("SELECT id, elements FROM lists")
        found = find_anomalies(self.attempts, {key: text.split() for key, text in lists})
        expected = dict.fromkeys(range(ACCOUNTS), 0)
        for source, target, amount in self.transfers:
            expected[source] -= amount
            expected[target] += amount
        balances = dict(connection.execute("SELECT id, balance FROM accounts"))
        if balances != expected:
            found["lost update"] = f"the balances are {balances}, not {expected}"
        return self.wrong_totals | found


def read_list(connection, key):
    row = connection.execute("SELECT elements FROM lists WHERE id = %s", (key,)).fetchone()
    return row[0].split() if row else []


def read_shelf(connection, attempt, shelf):
    """Read by a predicate, which also observes the lists that do not exist yet."""
    query = "SELECT id, elements FROM lists WHERE shelf = %s"
    rows = connection.execute(query, (shelf,)).fetchall()
    for key in range(shelf * SHELF_KEYS, (shelf + 1) * SHELF_KEYS):
        attempt.note_read(key, [e for found, text in rows if found == key for e in text.split()])


def run_history(directory, seed, level, mode, rounds):
    """Return every anomaly found, allowed or not, and the number of commits."""
    # Writing back what an earlier statement read may lose updates under READ COMMITTED.
    workload = Workload(rewrites_lists=level != "read committed")
    with closing(connect(directory)) as connection:
        connection.execute(SCHEMA)
        connection.execute(INDEX)
        clients = list(map(workload.client, range(CLIENTS)))
        run_crowd(directory, seed, level, mode, clients, rounds, UPKEEP)
        commits = len(workload.transfers) + sum(each.committed for each in workload.attempts)
        return workload.anomalies(connection), commits


def forbidden(anomalies, level):
    return {kind: example for kind, example in anomalies.items() if kind in FORBIDDEN[level]}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seconds", type=float, default=60)
    parser.add_argument("--seed", type=int, default=1)
    arguments = parser.parse_args()
    deadline, totals = time.monotonic() + arguments.seconds, Counter()
    cases = list(itertools.product(LEVELS, MODES))
    for seed in itertools.count(arguments.seed):
        level, mode = cases[seed % len(cases)]
        print(f"seed {seed}, {level}, {mode}: ", end="", flush=True)
        with tempfile.TemporaryDirectory() as directory:
            anomalies, commits = run_history(f"{directory}/lists", seed, level, mode, rounds=300)
            print(f"{commits} commits, anomalies: {', '.join(anomalies) or 'none'}")
            if wrong := forbidden(anomalies, level):
                sys.exit(f"forbidden: {wrong}")
            assert_check_is_clean(f"{directory}/lists")
            run_races(f"{directory}/races", seed, level, mode, rounds=150)
        totals.update(histories=1, commits=commits)
        if time.monotonic() > deadline:
            break
    print(f"{totals['histories']} histories, {totals['commits']} commits, no forbidden anomaly")


if __name__ == "__main__":
    main()
