"""Eight processes write to one directory, and its owner is killed or dismissed, again and again.

    python -m tests.stress.handovers --handovers 100

Each writer is told the truth about every commit, no sequence value is drawn twice, and
`splicepy check` is clean.
"""

import argparse
import itertools
import multiprocessing
import os
import random
import shutil
import signal
import tempfile
import time
from collections import Counter
from pathlib import Path

import splicepy
from tests.stress.crowd import assert_check_is_clean
from tests.support.processes import owns

WRITERS = 8
ACCOUNTS = 20
PROCESSES = multiprocessing.get_context("forkserver")
PROCESSES.set_forkserver_preload(["splicepy", "splicepy.txn.sharing.guest", __name__])
# With no key on a writer and a number, a commit that was applied twice would show.
SCHEMA = f"""
    CREATE TABLE accounts (id int PRIMARY KEY, balance int NOT NULL);
    CREATE TABLE entries (ticket bigint PRIMARY KEY, writer int, number int,
        account int REFERENCES accounts, filler text);
    CREATE INDEX ON entries (writer, number);
    CREATE SEQUENCE tickets;
    INSERT INTO accounts SELECT n, 0 FROM generate_series(1, {ACCOUNTS}) n;
    SET version_retention = 0
"""


def write(directory, writer, journal):
    """Commit numbered entries, each tried again only after an error that says it failed."""
    stopping, chance = [], random.Random(writer)
    signal.signal(signal.SIGTERM, lambda *_: stopping.append(True))
    reports = os.open(journal, os.O_WRONLY | os.O_APPEND)

    def report(word, value):
        os.write(reports, f"{word} {writer} {value}\n".encode())

    with splicepy.connect(directory) as connection:
        connection.execute("SET default_transaction_isolation = 'read committed'")
        connection.execute("SET write_buffer = '8kB'")
        connection.commit()
        for number in itertools.takewhile(lambda _: not stopping, itertools.count(1)):
            while True:
                try:
                    [(ticket,)] = connection.execute("SELECT nextval('tickets')")
                    report("drew", ticket)
                    account = chance.randint(1, ACCOUNTS)
                    filler = "x" * chance.choice([1, 1, 1, 10_000])  # Some are flushed early.
                    row = (ticket, writer, number, account, filler)
                    connection.execute("INSERT INTO entries VALUES (%s, %s, %s, %s, %s)", row)
                    credit = "UPDATE accounts SET balance = balance + 1 WHERE id = %s"
                    connection.execute(credit, (account,))
                    connection.commit()
                    break
                except splicepy.OperationalError as error:
                    if error.sqlstate != "40001":
                        raise
                    connection.rollback()
                    report("retried", number)
            report("committed", number)


class Crowd:
    def __init__(self, directory, journal):
        self.directory, self.journal = directory, journal
        self.running, self.killed = {}, set()
        self._names = itertools.count(1)

    def start_one(self):
        writer = next(self._names)
        arguments = self.directory, writer, self.journal
        self.running[writer] = PROCESSES.Process(target=write, args=arguments)
        self.running[writer].start()

    def reports(self):
        lines = self.journal.read_text().split("\n")[:-1]
        return [(word, int(who), int(value)) for word, who, value in map(str.split, lines)]

    def await_commits(self, writers):
        """Wait until each of these has committed once more."""
        deadline, waiting = time.monotonic() + 120, set(map(str, writers))
        with self.journal.open() as journal:
            journal.seek(0, os.SEEK_END)
            while waiting:
                assert time.monotonic() < deadline, f"writers {waiting} are stuck"
                assert all(each.is_alive() for each in self.running.values()), "one failed"
                time.sleep(0.02)
                waiting -= {line.split()[1] for line in journal if line.startswith("committed")}

    def owner(self):
        [writer] = [name for name, each in self.running.items() if owns(each.pid, self.directory)]
        return writer

    def end(self, writer, kill):
        process = self.running.pop(writer)
        os.kill(process.pid, signal.SIGKILL if kill else signal.SIGTERM)
        process.join(60)
        assert process.exitcode == (-signal.SIGKILL if kill else 0)
        if kill:
            self.killed.add(writer)


def examine(directory, reports, killed):
    tickets = [value for word, _, value in reports if word == "drew"]
    assert len(set(tickets)) == len(tickets), "a sequence repeated a value"
    acknowledged = {who: number for word, who, number in reports if word == "committed"}
    with splicepy.connect(directory) as connection:
        rows = connection.execute("SELECT writer, number, account FROM entries").fetchall()
        balances = dict(connection.execute("SELECT id, balance FROM accounts WHERE balance > 0"))
    assert Counter(account for _, _, account in rows) == balances, "a commit is partial"
    for writer in acknowledged.keys() | {row[0] for row in rows}:
        numbers = sorted(number for who, number, _ in rows if who == writer)
        assert numbers == list(range(1, len(numbers) + 1)), (writer, "lost or doubled")
        # One that was killed may have committed once more than it could report.
        assert 0 <= len(numbers) - acknowledged.get(writer, 0) <= (writer in killed), writer
    assert_check_is_clean(directory)


def run_handovers(place, handovers, seed):
    """Return how many of each kind of report the writers made."""
    chance, crowd = random.Random(seed), Crowd(place / "database", place / "journal")
    crowd.journal.touch()
    with splicepy.connect(crowd.directory) as connection:
        connection.execute(SCHEMA)
    try:
        for _ in range(WRITERS):
            crowd.start_one()
        for turn in range(handovers):
            crowd.await_commits(crowd.running)
            time.sleep(chance.random() * 0.2)
            crowd.end(crowd.owner(), kill=turn % 4 != 3)
            crowd.start_one()
        crowd.await_commits(crowd.running)
        for writer in list(crowd.running):
            crowd.end(writer, kill=False)
    finally:
        for process in crowd.running.values():
            process.kill()
            process.join()
    examine(crowd.directory, crowd.reports(), crowd.killed)
    return Counter(word for word, _, _ in crowd.reports())


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--handovers", type=int, default=100)
    parser.add_argument("--seed", type=int, default=1)
    arguments, started = parser.parse_args(), time.monotonic()
    place = Path(tempfile.mkdtemp(prefix="splicepy-handovers-"))
    print(f"seed {arguments.seed}; after a failure, the database stays in {place}", flush=True)
    counts = run_handovers(place, arguments.handovers, arguments.seed)
    shutil.rmtree(place)
    print(
        f"{arguments.handovers} hand-overs in {time.monotonic() - started:.0f} s: none of"
        f" {counts['committed']:,} acknowledged commits lost or doubled,"
        f" {counts['retried']:,} transactions retried, the check clean"
    )


if __name__ == "__main__":
    main()
