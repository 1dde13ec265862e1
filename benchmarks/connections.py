"""Many connections to `splicepy serve`, some of them busy: errors, and memory over time.

A busy client moves money between two accounts in a transaction, then reads one. Each idle one
is asked a question at the end. Old row versions are kept for one second, so that memory shows
the server and not its history.
"""

from __future__ import annotations

import argparse
import asyncio
import random
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from dataclasses import dataclass, field

import asyncpg
import psutil

ACCOUNTS = 10_000
SAMPLES = 20
TARGET_GROWTH = 0.1  # Of the peak in the last quarter of the run, over that in the first half.


@dataclass
class Tally:
    latencies: list[float] = field(default_factory=list)  # Since the last sample.
    errors: Counter[str] = field(default_factory=Counter)


async def keep_busy(connection: asyncpg.Connection, seed: int, until: float, tally: Tally) -> None:
    chance, add = random.Random(seed), "UPDATE accounts SET balance = balance + $2 WHERE id = $1"
    while (started := time.monotonic()) < until and not connection.is_closed():
        first, second = sorted(chance.sample(range(ACCOUNTS), 2))  # In order, so no deadlocks.
        try:
            async with connection.transaction():
                await connection.execute(add, first, -1)
                await connection.execute(add, second, 1)
            await connection.fetchval(f"SELECT balance FROM accounts WHERE id = {first}")
            tally.latencies.append(time.monotonic() - started)
        except (asyncpg.PostgresError, asyncpg.InterfaceError, OSError) as error:
            tally.errors[repr(error)] += 1


async def measure(url: str, server: psutil.Process, arguments: argparse.Namespace) -> bool:
    def mib() -> float:
        return float(server.memory_info().rss / 2**20)

    admin = await asyncpg.connect(url)
    await admin.execute(
        "SET version_retention = '1s'; CREATE TABLE accounts (id int PRIMARY KEY, balance int);"
        f"INSERT INTO accounts SELECT generate_series(0, {ACCOUNTS - 1}), 0"
    )
    before = mib()
    connections = [await asyncpg.connect(url) for _ in range(arguments.connections)]
    print(f"{len(connections)} connections take {mib() - before:.1f} MiB")
    tally, memory, step = Tally(), [], arguments.seconds / SAMPLES
    until = time.monotonic() + arguments.seconds
    busy = asyncio.gather(
        *(keep_busy(each, n, until, tally) for n, each in enumerate(connections[: arguments.busy]))
    )
    print("seconds  transfers/s  median ms  slowest ms  errors  threads  server MiB")
    for sample in range(1, SAMPLES + 1):
        await asyncio.sleep(step)
        done, tally.latencies = tally.latencies, []
        memory.append(mib())
        print(
            f"{sample * step:7.0f}  {len(done) / step:11.0f}"
            f"  {statistics.median(done or [0]) * 1000:9.1f}  {max(done, default=0) * 1000:10.0f}"
            f"  {tally.errors.total():6}  {server.num_threads():7}  {memory[-1]:10.1f}",
            flush=True,
        )
    await busy
    answers = [await connection.fetchval("SELECT 1") for connection in connections]
    is_sound = all(answers) and await admin.fetchval("SELECT sum(balance) FROM accounts") == 0
    await asyncio.gather(*(connection.close() for connection in (admin, *connections)))
    growth = max(memory[-SAMPLES // 4 :]) / max(memory[: SAMPLES // 2]) - 1
    for error, count in tally.errors.most_common():
        print(f"{count} times: {error}")
    print(f"errors: {tally.errors.total()}; the money adds up: {is_sound}")
    print(f"memory grew {growth:.1%} after the first half (target: under {TARGET_GROWTH:.0%})")
    return bool(is_sound) and not tally.errors and growth < TARGET_GROWTH


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("seconds", type=float, nargs="?", default=300)
    parser.add_argument("--connections", type=int, default=500)
    parser.add_argument("--busy", type=int, default=32)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="splicepy-") as directory:
        command = [sys.executable, "-m", "splicepy", "serve", directory, "--port", "0"]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
            try:
                assert server.stdout is not None
                url = server.stdout.readline().split()[1]
                return 0 if asyncio.run(measure(url, psutil.Process(server.pid), arguments)) else 1
            finally:
                server.terminate()


if __name__ == "__main__":
    sys.exit(main())
