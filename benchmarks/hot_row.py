"""Reading a row after very many updates of it, and how much disk its old versions keep.

Reads are timed three times over: with every version retained, once the background has reclaimed
them, and while it reclaims behind further updates. Nothing here runs VACUUM. "At first" is a
twin database that is never updated, timed in turn with the other so that both meet the same noise.
"""

from __future__ import annotations

import argparse
import statistics
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import splicepy
from splicepy.dbapi.connection import Connection

TARGET_SLOWDOWN = 2.0
TARGET_SHARE_LEFT = 0.1  # Of the growth on disk.
PATIENCE_SECONDS = 120
READS = {
    "by key": "SELECT hits FROM counters WHERE id = 5",
    "by a scan": "SELECT sum(hits) FROM counters",
}


def read_microseconds(connection: Connection, query: str) -> float:
    started = time.thread_time()
    for _ in range(100):
        connection.execute(query).fetchall()
    return (time.thread_time() - started) * 1e6 / 100


def disk_mib(directory: str) -> float:
    total = 0
    for path in Path(directory).rglob("*"):
        with suppress(FileNotFoundError):  # Compaction has just removed it.
            total += path.stat().st_size
    return total / (1 << 20)


def update(connection: Connection, times: int) -> None:
    for _ in range(times):
        connection.execute("UPDATE counters SET hits = hits + 1 WHERE id = 5")


def report(name: str, figures: str, target: str, met: bool) -> bool:
    print(f"{name:<34}{figures:<38}{target} {'met' if met else 'MISSED'}", flush=True)
    return met


def compare_reads(connection: Connection, twin: Connection, state: str) -> bool:
    met = True
    for name, query in READS.items():
        rounds = [
            [read_microseconds(each, query) for each in (twin, connection)] for _ in range(20)
        ]
        first, now = map(statistics.median, zip(*rounds, strict=True))
        figures = f"{first:.1f} -> {now:.1f} us, {now / first:.2f}x"
        target = f"<= {TARGET_SLOWDOWN:g}x"
        met &= report(f"read {name}, {state}", figures, target, now <= first * TARGET_SLOWDOWN)
    return met


def await_space(directory: str, at_first: float) -> bool:
    peak, started = disk_mib(directory), time.monotonic()
    goal = at_first + (peak - at_first) * TARGET_SHARE_LEFT
    while (now := disk_mib(directory)) > goal and time.monotonic() < started + PATIENCE_SECONDS:
        time.sleep(0.5)
    figures = f"{at_first:.1f} -> {peak:.1f} -> {now:.1f} MiB in {time.monotonic() - started:.0f} s"
    return report("disk use", figures, f"<= {goal:.1f} MiB", now <= goal)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--updates", type=int, default=1_000_000)
    updates = parser.parse_args().updates
    with (
        tempfile.TemporaryDirectory() as directory,
        splicepy.connect(directory, autocommit=True) as connection,
        splicepy.connect(":memory:", autocommit=True) as twin,
    ):
        connection.execute("SET synchronous_commit = off")  # Syncs would only add waiting.
        for each in (connection, twin):
            each.execute("CREATE TABLE counters (id int PRIMARY KEY, hits bigint)")
            each.execute("INSERT INTO counters SELECT n, 0 FROM generate_series(1, 10) n")
        disk = disk_mib(directory)
        print(f"{updates:,} updates of one row in ten, each its own transaction")
        update(connection, updates)
        met = compare_reads(connection, twin, "retained")
        connection.execute("SET version_retention = '1s'")
        met &= await_space(directory, disk)
        met &= compare_reads(connection, twin, "reclaimed")
        update(connection, updates // 4)
        met &= compare_reads(connection, twin, "reclaiming")
    return int(not met)


if __name__ == "__main__":
    sys.exit(main())
