"""Short statements on HBase, beside raw happybase calls on the same cluster.

The two sides take turns, round by round, and each figure is the median of its rounds.
"""

from __future__ import annotations

import argparse
import random
import statistics
import tempfile
import uuid
from collections.abc import Callable
from contextlib import ExitStack, closing
from itertools import count
from pathlib import Path
from time import perf_counter

import happybase
import psutil
from msgspec.structs import replace

import splicepy
from benchmarks.figures import report
from splicepy.cluster.address import Address, parse_address
from splicepy.cluster.zookeeper import ZooKeeper
from splicepy.server.devcluster.cluster import DevCluster
from splicepy.txn.cluster import election

ROWS = 5000
READ_TARGET, COMMIT_TARGET = 3, 6  # Times the raw call.


def seconds_each(call: Callable[[], object], times: int) -> float:
    started = perf_counter()
    for _ in range(times):
        call()
    return (perf_counter() - started) / times


def processor_seconds(process: int) -> float:
    return sum(psutil.Process(process).cpu_times()[:2])


def compare(address: Address, rounds: int, times: int) -> None:
    chance, ids = random.Random(1), count(ROWS)
    hbase = happybase.Connection(address.host, address.port)
    family = {"block_cache_enabled": True, "bloom_filter_type": "ROW"}
    hbase.create_table(address.database, {"v": family})
    raw = hbase.table(address.database)
    with raw.batch() as batch:
        for number in range(ROWS):
            batch.put(number.to_bytes(4), {b"v:d": b"owner number %d" % number})
    with closing(splicepy.connect(str(address), autocommit=True)) as connection:
        run = connection.cursor().execute
        run("CREATE TABLE account (id int PRIMARY KEY, owner text, balance int)")
        rows = "SELECT n, 'owner number ' || n, 0 FROM generate_series(0, %s) n"
        run(f"INSERT INTO account {rows}", (ROWS - 1,))
        select = "SELECT owner, balance FROM account WHERE id = %s"
        update = "UPDATE account SET balance = balance + 1 WHERE id = %s"
        insert = "INSERT INTO account VALUES (%s, 'a new owner', 0)"

        def raw_put() -> None:
            raw.put(next(ids).to_bytes(4), {b"v:d": b"a new owner"})

        cases: dict[str, tuple[Callable[[], object], Callable[[], object], float]] = {
            "point SELECT / get": (
                lambda: run(select, (chance.randrange(ROWS),)).fetchone(),
                lambda: raw.row(chance.randrange(ROWS).to_bytes(4)),
                READ_TARGET,
            ),
            "one-row INSERT / put": (lambda: run(insert, (next(ids),)), raw_put, COMMIT_TARGET),
            "one-row UPDATE / put": (
                lambda: run(update, (chance.randrange(ROWS),)),
                raw_put,
                COMMIT_TARGET,
            ),
        }
        with closing(ZooKeeper(address)) as zookeeper:
            leader = election.leader(zookeeper, address.database)
        assert leader is not None
        print(f"{'':22}{'splicepy':>12}{'happybase':>12}{'ratio':>8}{'oracle CPU':>13}")
        for name, (*sides, target) in cases.items():
            before = processor_seconds(leader.process)
            timed = [[seconds_each(side, times) for side in sides] for _ in range(rounds + 2)]
            oracle = (processor_seconds(leader.process) - before) / len(timed) / times * 1e6
            del timed[:2]  # The JVMs were still compiling.
            ours, theirs = (statistics.median(side) * 1e6 for side in zip(*timed, strict=True))
            ratio = statistics.median(one / other for one, other in timed)
            print(f"{name:22}{ours:9.0f} µs{theirs:9.0f} µs{ratio:7.2f}x{oracle:10.0f} µs")
            report(f"HBase, {name}", ratio, at_most=target)
    hbase.delete_table(address.database, disable=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("url", nargs="?", help="a cluster on this machine (default: start one)")
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--times", type=int, default=500)
    arguments = parser.parse_args()
    with ExitStack() as stack:
        url = arguments.url
        if url is None:
            directory = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            url = stack.enter_context(DevCluster(directory, workers=0)).url()
        address = replace(parse_address(url), database=f"bench_{uuid.uuid4().hex}")
        compare(address, arguments.rounds, arguments.times)


if __name__ == "__main__":
    main()
