"""Time short statements and a scan in a directory's owner, and in a guest of an idle owner.

python -m benchmarks.guests
"""

import statistics
import tempfile
import time

import splicepy
from tests.support.processes import Peer

ROWS = 100_000


def median_microseconds(work, times):
    taken = []
    for number in range(times):
        started = time.perf_counter()
        work(number)
        taken.append(time.perf_counter() - started)
    return statistics.median(taken) * 1e6


def measure(directory):
    with splicepy.connect(directory, autocommit=True) as db:
        db.execute("SET engine = row")  # A scan of the cache would make no round trip.
        db.execute("CREATE TABLE t (id int PRIMARY KEY, name text)")
        db.execute("INSERT INTO t SELECT n, 'row' FROM generate_series(1, %s) n", [ROWS])

        def read(number):
            db.execute("SELECT name FROM t WHERE id = %s", [number + 1]).fetchone()

        def scan(number):
            db.execute("SELECT count(name) FROM t").fetchone()

        def commit(number):
            for key in range(4 * number, 4 * number + 4):
                db.execute("INSERT INTO t VALUES (%s, 'new')", [2 * ROWS + key])
            db.commit()

        figures = [median_microseconds(read, 10_000), median_microseconds(scan, 11)]
        db.autocommit = False
        return [*figures, median_microseconds(commit, 1000)]


def main():
    with tempfile.TemporaryDirectory() as directory:
        owner = measure(directory)
    with tempfile.TemporaryDirectory() as directory, Peer(directory):
        guest = measure(directory)
    names = "Point SELECT", f"Scan of {ROWS:,} rows", "Four INSERTs and a commit"
    for name, own, remote in zip(names, owner, guest, strict=True):
        print(f"{name:28} owner {own:9,.0f} µs   guest {remote:9,.0f} µs")


if __name__ == "__main__":
    main()
