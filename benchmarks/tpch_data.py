"""TPC-H's data, generated and loaded into splicepy."""

from __future__ import annotations

import subprocess
import sys
import sysconfig
from collections.abc import Callable
from pathlib import Path
from time import perf_counter
from typing import Any, TypeVar

import splicepy

T = TypeVar("T")
SCHEMA = Path(__file__).with_name("tpch_schema.sql").read_text()
# Beside the primary keys: the foreign keys and the dates.
POSTGRES_INDEXES = {
    "lineitem": ["l_partkey, l_suppkey", "l_suppkey", "l_shipdate"],
    "orders": ["o_custkey", "o_orderdate"],
    "partsupp": ["ps_suppkey"],
    "customer": ["c_nationkey"],
    "supplier": ["s_nationkey"],
}


def timed(work: Callable[[], T]) -> tuple[T, float]:
    started = perf_counter()
    return work(), perf_counter() - started


def generate(directory: Path, scale: str) -> list[Path]:
    """The CSV files, which are made unless the directory has them."""
    if not any(directory.glob("*.csv")):
        generator = Path(sysconfig.get_path("scripts"), "tpchgen-cli")
        subprocess.run([generator, "csv", "-s", scale, "--output-dir", directory], check=True)
    return sorted(directory.glob("*.csv"))


def load_splicepy(directory: Path, files: list[Path]) -> None:
    with splicepy.connect(directory) as connection:
        connection.execute(SCHEMA)
    for file in files:
        words: list[str | Path] = ["splicepy", "import", directory, file.stem, file]
        subprocess.run([sys.executable, "-m", *words], check=True, stdout=subprocess.DEVNULL)


def add_postgres_indexes(connection: Any) -> None:
    for table, keys in POSTGRES_INDEXES.items():
        for key in keys:
            connection.execute(f"CREATE INDEX ON {table} ({key})")


def read_queries(directory: Path) -> dict[str, str]:
    return {path.stem: path.read_text() for path in sorted(directory.glob("*.sql"))}
