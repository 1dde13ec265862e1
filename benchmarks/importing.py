"""Importing TPC-H's lineitem, with its primary key, beside PostgreSQL's COPY or HBase's own puts.

Memory is the peak of the resident sets of the command and its workers, added up.
"""

from __future__ import annotations

import argparse
import re
import subprocess
import sys
import sysconfig
import tempfile
import time
from contextlib import ExitStack, closing, suppress
from itertools import islice
from pathlib import Path
from urllib.parse import urlsplit

import psutil
import psycopg

import splicepy
from benchmarks.figures import report
from benchmarks.peers import running_postgres
from benchmarks.tpch_data import SCHEMA, timed
from tests.support.cluster import OwnCluster

TABLE = re.findall(r"CREATE TABLE lineitem [^;]*", SCHEMA)[0]
TOTALS = "SELECT count(*), sum(l_extendedprice), max(l_comment), min(l_shipdate) FROM lineitem"
PUTS_IN_A_BATCH = 5000


def generate(directory: Path, scale: str) -> Path:
    if not (file := directory / "lineitem.csv").exists():
        generator = Path(sysconfig.get_path("scripts"), "tpchgen-cli")
        words = ["csv", "-s", scale, "--tables", "lineitem", "--output-dir", directory]
        subprocess.run([generator, *words], check=True)
    file.chmod(0o644)
    directory.chmod(0o755)  # PostgreSQL reads it as another user.
    return file


def import_file(target: str, file: Path) -> tuple[float, int]:
    """The command's seconds, from its start to its end, and its peak bytes."""
    with closing(splicepy.connect(target, autocommit=True)) as connection:
        connection.execute(TABLE)
    words = [sys.executable, "-m", "splicepy", "import", target, "lineitem", file]
    started, peak = time.perf_counter(), 0
    command = psutil.Popen(words, stdout=subprocess.DEVNULL)
    while True:
        with suppress(psutil.Error):
            peak = max(peak, sum(each.memory_info().rss for each in [command, *command.children()]))
        with suppress(psutil.TimeoutExpired):
            assert command.wait(0.1) == 0
            return time.perf_counter() - started, peak


def print_rate(name: str, rows: int, seconds: float) -> None:
    print(f"{name:12}{seconds:8.1f} s{rows / seconds:12,.0f} rows a second", flush=True)


def beside_postgres(home: Path, file: Path) -> bool:
    with (
        running_postgres() as url,
        psycopg.connect(url, autocommit=True) as theirs,
    ):
        theirs.execute(TABLE)
        statement = f"COPY lineitem FROM '{file}' (FORMAT csv, HEADER)"
        _, their_seconds = timed(lambda: theirs.execute(statement))
        (expected,) = theirs.execute(TOTALS)
    print_rate("PostgreSQL", expected[0], their_seconds)
    seconds, peak = import_file(str(home / "database"), file)
    print_rate("splicepy", expected[0], seconds)
    report("import: PostgreSQL's time / ours", their_seconds / seconds, at_least=2)
    report("import: peak memory, GiB", peak / 2**30, at_most=1)
    with closing(splicepy.connect(home / "database")) as ours:
        return ours.execute(TOTALS).fetchall() == [expected]


def beside_puts(home: Path, file: Path) -> bool:
    import happybase

    with OwnCluster(home / "cluster") as cluster:
        address = urlsplit(url := cluster.url())
        seconds, peak = import_file(url, file)
        with closing(splicepy.connect(url)) as ours:
            ((rows,),) = ours.execute("SELECT count(*) FROM lineitem")
        print_rate("splicepy", rows, seconds)
        theirs = happybase.Connection(address.hostname, address.port)
        theirs.create_table("raw_puts", {"d": {}})

        def put_all() -> None:
            table = theirs.table("raw_puts")
            with file.open("rb") as lines, table.batch(batch_size=PUTS_IN_A_BATCH) as batch:
                for number, line in enumerate(islice(lines, 1, None)):
                    batch.put(number.to_bytes(8), {b"d:v": line})

        _, their_seconds = timed(put_all)
    print_rate("raw puts", rows, their_seconds)
    print(f"peak memory: {peak >> 20} MiB")
    report("import on HBase: time / raw puts'", seconds / their_seconds)
    with file.open("rb") as lines:
        return rows == sum(1 for _ in lines) - 1


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", default="1")
    parser.add_argument("--hbase", action="store_true", help="on a development cluster of its own")
    parser.add_argument("--keep", type=Path, help="a directory that keeps the file for another run")
    arguments = parser.parse_args()
    with ExitStack() as stack:
        home = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        file = generate(arguments.keep or home, arguments.scale)
        is_right = (beside_puts if arguments.hbase else beside_postgres)(home, file)
    print("the rows are", "right" if is_right else "WRONG")
    return int(not is_right)


if __name__ == "__main__":
    sys.exit(main())
