"""Run clients side by side on one database, while its schema changes and it reclaims versions."""

import io
import random
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, redirect_stdout

import splicepy
from splicepy.cli.main import main

LEVELS = ("read committed", "repeatable read", "serializable")
MODES = ("wait", "fail", "optimistic")
CONFLICTS = ("40001", "40P01")


def connect(directory, level="repeatable read", mode="wait"):
    connection = splicepy.connect(directory, autocommit=True)
    connection.execute(f"SET default_transaction_isolation = '{level}'")
    connection.execute(f"SET conflict_mode = {mode}")
    connection.execute("SET statement_timeout = '60s'")  # So that a hang is a failure.
    return connection


def vary_settings(connection, chance):
    """Choose, for the next transaction, among settings that must change no answer."""
    connection.execute(f"SET write_buffer = '{chance.choice(['1kB', '64MB'])}'")
    connection.execute(f"SET enable_seqscan = {chance.choice(['on', 'off', 'off'])}")
    connection.execute(f"SET synchronous_commit = {chance.choice(['on', 'off'])}")


@contextmanager
def tolerating(*sqlstates):
    try:
        yield
    except splicepy.Error as error:
        if error.sqlstate not in sqlstates:
            raise


def run_crowd(directory, seed, level, mode, clients, rounds, upkeep):
    """Call each `client(connection, chance)` `rounds` times in a thread of its own.

    Meanwhile, random lists of statements from `upkeep` run on one more connection.
    """
    done = threading.Event()

    def serve(number, client):
        chance = random.Random(f"{seed} {number}")
        with closing(connect(directory, level, mode)) as connection:
            for _ in range(rounds):
                vary_settings(connection, chance)
                client(connection, chance)

    def maintain():
        chance = random.Random(seed)
        with closing(connect(directory)) as connection:
            connection.execute("SET version_retention = 0")
            while not done.wait(0.01):
                vary_settings(connection, chance)
                connection.execute(f"SET conflict_mode = {chance.choice(MODES)}")
                for statement in chance.choice([*upkeep, ["VACUUM"]]):
                    with tolerating(*CONFLICTS):
                        connection.execute(statement)

    interval = sys.getswitchinterval()
    sys.setswitchinterval(0.0001)  # Threads then change places in the midst of statements.
    try:
        with ThreadPoolExecutor(len(clients) + 1) as pool:
            maintainer = pool.submit(maintain)
            try:
                for future in [pool.submit(serve, *each) for each in enumerate(clients)]:
                    future.result()
            finally:
                done.set()
            maintainer.result()
    finally:
        sys.setswitchinterval(interval)


def assert_check_is_clean(directory):
    with redirect_stdout(io.StringIO()) as output:
        status = main(["check", str(directory)])
    assert status == 0, output.getvalue()
