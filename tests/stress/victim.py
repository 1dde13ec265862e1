"""The process that `crashes` kills. It reports on standard output what it starts and finishes.

Threads commit transfers all the while; the main thread repeats the work of one phase.
"""

import itertools
import os
import random
import sys
import threading
import traceback

import splicepy

WRITERS = 3
ACCOUNTS = 2000
KEPT_TRANSFERS = 20  # For each writer.
CARGO_ROWS = 3000
CARGO_TURNOVER = 100
SCHEMA = f"""
    CREATE TABLE accounts (id int PRIMARY KEY, balance int NOT NULL);
    CREATE TABLE transfers (writer int, number int, source int REFERENCES accounts,
        PRIMARY KEY (writer, number));
    CREATE INDEX ON transfers (source);
    CREATE TABLE cargo (id int PRIMARY KEY, generation int, tag text UNIQUE, filler text);
    INSERT INTO accounts SELECT n, 0 FROM generate_series(0, {ACCOUNTS - 1}) n;
    INSERT INTO cargo SELECT n, 0, n || '/0', repeat('x', 600)
        FROM generate_series(0, {CARGO_ROWS - 1}) n
"""


def report(*words):
    os.write(1, f"{' '.join(map(str, words))}\n".encode())  # One write, so lines never mix.


def transfer_of(writer, number):
    """The source, target and amount, which the parent can work out too."""
    chance = random.Random(f"{writer} {number}")
    return *chance.sample(range(ACCOUNTS), 2), chance.randint(1, 99)


def commit_transfers(directory, writer):
    connection = splicepy.connect(directory, autocommit=True)
    if writer == 0:
        connection.execute("SET synchronous_commit = off")  # Which only a power failure may lose.
    last = "SELECT coalesce(max(number), 0) FROM transfers WHERE writer = %s"
    [(number,)] = connection.execute(last, (writer,))

    def transfer(connection):
        source, target, amount = transfer_of(writer, number)
        connection.execute("INSERT INTO transfers VALUES (%s, %s, %s)", (writer, number, source))
        for change in ((-amount, source), (amount, target)):
            connection.execute("UPDATE accounts SET balance = balance + %s WHERE id = %s", change)
        stale = "DELETE FROM transfers WHERE writer = %s AND number = %s"
        connection.execute(stale, (writer, number - KEPT_TRANSFERS))

    while True:
        number += 1
        connection.run_transaction(transfer, attempts=1000)
        report("committed", writer, number)


def replace_cargo(connection, chance):
    """Move every row on a generation, in a transaction several times its buffer."""
    # Flushes of the smaller size are written as batches, and of the larger as sorted files.
    connection.execute(f"SET write_buffer = '{chance.choice(['100kB', '1500kB'])}'")
    connection.execute("BEGIN")
    [(generation,)] = connection.execute("SELECT max(generation) + 1 FROM cargo")
    first = generation * CARGO_TURNOVER
    connection.execute("DELETE FROM cargo WHERE id < %s", (first,))
    connection.execute("SAVEPOINT sound")
    connection.execute("UPDATE cargo SET generation = -1 WHERE id % 5 = 0")
    connection.execute("ROLLBACK TO sound")
    connection.execute(
        "INSERT INTO cargo SELECT n, 0, NULL, repeat('x', 600) FROM generate_series(%s, %s) n",
        (first + CARGO_ROWS - CARGO_TURNOVER, first + CARGO_ROWS - 1),
    )
    connection.execute(f"UPDATE cargo SET generation = {generation}, tag = id || '/{generation}'")
    if chance.random() < 0.25:
        connection.rollback()
    else:
        connection.commit()
        report("committed", "cargo", generation)


def work(connection, phase, chance, round_number):
    if phase == "reclaiming":
        connection.execute("SET version_retention = '1h'")
        replace_cargo(connection, chance)
    report("begin", phase)
    if phase == "small commits":
        connection.execute("SELECT pg_sleep(0.2)")
    elif phase == "large transaction":
        replace_cargo(connection, chance)
    elif phase == "reclaiming":
        connection.execute("SET version_retention = 0")
        if chance.random() < 0.5:
            connection.execute("SELECT pg_sleep(0.3)")  # The background thread starts on it.
        connection.execute("VACUUM")
    else:
        how = "CONCURRENTLY" if phase == "concurrent index build" else ""
        connection.execute(f"SET write_buffer = '{chance.choice(['30kB', '64MB'])}'")
        connection.execute(f"CREATE INDEX {how} built_{round_number} ON accounts (balance)")
        report("committed", "index", round_number)
        connection.execute(f"DROP INDEX IF EXISTS built_{round_number - 1}")
    report("end", phase)


def die(failure):
    traceback.print_exception(failure.exc_value)
    os._exit(1)


def main(directory, phase, seed):
    threading.excepthook = die
    report("begin", "opening")
    connection = splicepy.connect(directory, autocommit=True)
    report("end", "opening")
    for writer in range(WRITERS):
        threading.Thread(target=commit_transfers, args=(directory, writer), daemon=True).start()
    chance = random.Random(seed)
    for round_number in itertools.count(1):
        work(connection, "small commits" if phase == "opening" else phase, chance, round_number)


if __name__ == "__main__":
    main(*sys.argv[1:])
