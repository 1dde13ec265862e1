"""kill -9 of the wire server, whose loop queues commits and lock waits in a way of its own."""

import subprocess
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import count
from random import Random

import psycopg
import pytest

import splicepy
from tests.stress.crowd import assert_check_is_clean
from tests.support.wire import eventually

ACCOUNTS, CLIENTS, KILLS = 5, 6, 4
SCHEMA = f"""
    CREATE TABLE account (id int PRIMARY KEY, balance int);
    CREATE TABLE transfer (id int PRIMARY KEY, source int, target int);
    INSERT INTO account SELECT n, 0 FROM generate_series(0, {ACCOUNTS - 1}) n
"""
# On a slow disk the loop would leave every commit to a thread.
SERVER = """
import math, sys
from splicepy.cli.main import main
from splicepy.server.wire import queries
assert queries._LONGEST_SYNC_ON_THE_LOOP_SECONDS
queries._LONGEST_SYNC_ON_THE_LOOP_SECONDS = math.inf
main(["serve", sys.argv[1], "--port", "0"])
"""


def transfer_until_cut_off(url, chance, ids, acknowledged):
    with (
        pytest.raises(psycopg.Error) as ending,
        closing(psycopg.connect(url, autocommit=True)) as client,
    ):
        for number in ids:
            source, target = sorted(chance.sample(range(ACCOUNTS), 2))  # So none deadlock.
            statements = (
                "BEGIN ISOLATION LEVEL READ COMMITTED",
                f"UPDATE account SET balance = balance - 1 WHERE id = {source}",
                f"INSERT INTO transfer VALUES ({number}, {source}, {target})",
                f"UPDATE account SET balance = balance + 1 WHERE id = {target}",
                "COMMIT",
            )
            for text in chance.choice([statements, ["; ".join(statements)]]):
                client.execute(text)
            acknowledged.add(number)
    assert ending.value.sqlstate is None  # The server had refused nothing.


def transfer_until_killed(directory, chance, ids, acknowledged):
    command, enough = [sys.executable, "-c", SERVER, directory], len(acknowledged) + 50
    with (
        ThreadPoolExecutor(CLIENTS) as threads,
        subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server,
    ):
        try:
            url = server.stdout.readline().split()[1]
            clients = [
                threads.submit(transfer_until_cut_off, url, Random(seed), ids, acknowledged)
                for seed in chance.sample(range(1000), CLIENTS)
            ]
            eventually(lambda: len(acknowledged) >= enough)
            time.sleep(chance.random() / 5)
        finally:
            server.kill()
    for client in clients:
        client.result()


@pytest.mark.slow
def test_kills_lose_nothing_acknowledged_and_show_nothing_partial(tmp_path):
    chance, ids, acknowledged = Random(1), count(), set()
    with closing(splicepy.connect(tmp_path, autocommit=True)) as db:
        db.execute(SCHEMA)
    for _ in range(KILLS):
        transfer_until_killed(tmp_path, chance, ids, acknowledged)
        with closing(splicepy.connect(tmp_path)) as db:
            transfers = db.execute("SELECT id, source, target FROM transfer").fetchall()
            balances = Counter(dict(db.execute("SELECT id, balance FROM account").fetchall()))
        assert acknowledged <= {number for number, _, _ in transfers}
        moved = Counter(target for _, _, target in transfers)
        moved.subtract(source for _, source, _ in transfers)
        assert balances == moved
    assert_check_is_clean(tmp_path)
