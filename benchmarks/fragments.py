"""An aggregate over 8 regions, in the caller, on the workers, and from their caches.

Received bytes are the kernel's count for all of this process's TCP connections, so it needs Linux.
It exits with 1 unless they are under 1% of the bytes scanned.
"""

from __future__ import annotations

import argparse
import re
import socket
import struct
import sys
import tempfile
from contextlib import ExitStack, closing, suppress
from time import perf_counter
from typing import Any

import psutil

import splicepy
from benchmarks.figures import report
from benchmarks.tpch_data import timed
from tests.support.cluster import OwnCluster, SharedCluster
from tests.support.fragment_queries import explained, spread_out

REGIONS = 8
TABLE = "fragments_benchmark"
QUERY = f"SELECT shop, count(*), sum(amount), avg(amount) FROM {TABLE} GROUP BY shop ORDER BY shop"
BYTES_RECEIVED_OFFSET = 128  # In struct tcp_info.


def received_by_socket() -> dict[object, int]:
    counts: dict[object, int] = {}
    for connection in psutil.Process().net_connections("tcp"):
        with (
            suppress(OSError),
            socket.fromfd(connection.fd, connection.family, connection.type) as each,
        ):
            info = each.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, 256)
            (count,) = struct.unpack_from("Q", info, BYTES_RECEIVED_OFFSET)
            counts[connection.laddr, connection.raddr] = count
    return counts


def measure(connection: Any, engine: str, fragment_cost: int) -> tuple[list[Any], float, int]:
    """The rows, and the seconds and bytes received of the fastest of three runs."""
    connection.execute(f"SET engine = {engine}; SET fragment_cost = {fragment_cost}")
    rows, runs = connection.execute(QUERY).fetchall(), []
    for _ in range(3):
        before, started = received_by_socket(), perf_counter()
        connection.execute(QUERY).fetchall()
        seconds, after = perf_counter() - started, received_by_socket()
        runs.append((seconds, sum(count - before.get(each, 0) for each, count in after.items())))
    return rows, *min(runs)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("url", nargs="?", help="a database on a development cluster with workers")
    parser.add_argument("--rows", type=int, default=500_000)
    arguments = parser.parse_args()
    with ExitStack() as stack:
        cluster: Any = SharedCluster(arguments.url) if arguments.url else None
        if cluster is None:
            directory = stack.enter_context(tempfile.TemporaryDirectory())
            cluster = stack.enter_context(OwnCluster(directory))
        url, count = arguments.url or cluster.url(), arguments.rows
        connection = stack.enter_context(closing(splicepy.connect(url, autocommit=True)))
        connection.execute(
            f"CREATE TABLE {TABLE} (id int PRIMARY KEY, shop int, amount numeric, note text)"
        )
        stack.callback(connection.execute, f"DROP TABLE {TABLE}")
        spread_out(cluster, connection, TABLE, [count * n // REGIONS for n in range(1, REGIONS)])
        connection.execute(
            f"INSERT INTO {TABLE} SELECT n, n % 10, n % 1000 / 4.0, md5(n::text)"
            f" FROM generate_series(1, {count}) n"
        )
        alone, alone_seconds, alone_bytes = measure(connection, "row", 2**31 - 1)
        shared, seconds, received = measure(connection, "row", 0)
        plan = explained(connection, QUERY)
        cached, cached_seconds, cached_bytes = measure(connection, "auto", 0)
        cached_plan = explained(connection, QUERY)
        connection.execute(f"UNCACHE TABLE {TABLE}")
        _, cold_seconds = timed(lambda: connection.execute(QUERY).fetchall())
    scanned = int(re.findall(r"Total: scanned=(\d+)", plan)[0])
    print(plan, cached_plan, sep="\n\n")
    print(f"\n{count} rows in {REGIONS} regions, {scanned} bytes scanned")
    print(f"in the caller: {alone_seconds:.2f} s, {alone_bytes} bytes received")
    print(f"on the workers: {seconds:.2f} s, {received} bytes received")
    print(f"received / scanned: {received / scanned:.2%} (target under 1%)")
    print(f"filling their caches: {cold_seconds:.2f} s")
    print(f"from their caches: {cached_seconds:.3f} s, {cached_bytes} bytes received")
    speedup = min(seconds, cold_seconds) / cached_seconds
    report("scan on HBase: time uncached / cached", speedup, at_least=30)
    return int(not alone == shared == cached or received >= scanned / 100)


if __name__ == "__main__":
    sys.exit(main())
