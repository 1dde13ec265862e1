"""`splicepy demo`: load, index, query, and watch two transactions conflict.

Every statement shown is run, and what follows it is its real output.
"""

from __future__ import annotations

import argparse
import csv
import random
from contextlib import ExitStack, closing
from datetime import date, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory
from textwrap import dedent
from time import perf_counter

from splicepy.cli.shell.backend import Backend, Reply
from splicepy.cli.shell.diagnostics import error_text
from splicepy.cli.shell.local_backend import LocalBackend
from splicepy.cli.shell.runner import write_lines
from splicepy.cli.shell.tables import Grid, aligned_lines
from splicepy.errors import Error, SqlState
from splicepy.importer.files import Place, find_files
from splicepy.importer.load import Job
from splicepy.importer.options import ImportOptions
from splicepy.importer.reading import file_source
from splicepy.session.loading import import_files
from splicepy.session.session import Session

ORDERS = 100_000
_CUSTOMERS = 20_000
_SEED = 1
_PRODUCTS = """
    INSERT INTO products VALUES
        (1, 'kettle', 'kitchen', 34.50, 10), (2, 'skillet', 'kitchen', 48.00, 25),
        (3, 'spade', 'garden', 27.25, 40), (4, 'hose', 'garden', 19.90, 15),
        (5, 'lamp', 'office', 62.00, 30), (6, 'stapler', 'office', 8.75, 80)"""
_PRODUCT_COUNT = 6
_LOOKUP = "SELECT id, placed, quantity FROM orders WHERE customer = 4242"
_STOCK = "SELECT stock FROM products WHERE name = 'kettle'"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "directory",
        metavar="DIR",
        nargs="?",
        help="a new or empty directory to keep the database in (default: a temporary one)",
    )


def run(arguments: argparse.Namespace) -> int:
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(TemporaryDirectory(prefix="splicepy-demo-")))
        kept = arguments.directory is not None
        target = arguments.directory if kept else str(scratch / "shop")
        _require_empty(target)
        shop, ann, bob = (
            _Client(stack.enter_context(closing(LocalBackend(target))), name)
            for name in ("shop", "ann", "bob")
        )
        _load(shop, target, scratch / "orders.csv")
        _index(shop)
        _query(shop)
        _conflict(ann, bob)
        if kept:
            print(f"The database is kept. Open it with: splicepy shell {target}")
    return 0


def _require_empty(target: str) -> None:
    path = Path(target)
    try:
        is_used = bool(target) and path.is_dir() and any(path.iterdir())
    except OSError as error:
        raise SqlState.IO_ERROR.error(f'could not read "{target}": {error.strerror}') from None
    if is_used:
        raise SqlState.OBJECT_IN_USE.error(
            f'the directory "{target}" is not empty',
            hint="Name a new directory, or none to use a temporary one.",
        )


class _Client:
    def __init__(self, backend: Backend, name: str) -> None:
        self._backend, self._name = backend, name

    def run(self, statement: str, timed: bool = False) -> list[list[str]]:
        """Show a statement and its output, and return its rows."""
        statement = dedent(statement).strip()
        rows: list[list[str]] = []

        def show(reply: Reply) -> None:
            if reply.names is None:
                print(reply.tag())
                return
            rows.extend(row for batch in reply.batches for row in batch)
            write_lines(aligned_lines(Grid(reply.names, [rows], reply.numeric), expanded=False))

        mark = self._backend.transaction_mark
        continued = statement.replace("\n", f"\n{self._name}-{mark}> ")
        print(f"{self._name}={mark}> {continued};", flush=True)
        self._backend.busy_seconds = 0.0
        self._backend.execute(statement, show)
        if timed:
            print(f"Time: {self._backend.busy_seconds * 1000:.1f} ms\n")
        return rows


def _heading(text: str) -> None:
    print(f"\n== {text} ==\n")


def _load(shop: _Client, target: str, path: Path) -> None:
    _heading("1. Create two tables, and import a CSV file")
    shop.run("""
        CREATE TABLE products (
            id int PRIMARY KEY, name text NOT NULL UNIQUE, category text NOT NULL,
            price numeric(8,2) NOT NULL, stock int NOT NULL CHECK (stock >= 0))""")
    shop.run(_PRODUCTS)
    shop.run("""
        CREATE TABLE orders (
            id bigint PRIMARY KEY, customer int NOT NULL, product int REFERENCES products,
            placed date NOT NULL, quantity int NOT NULL)""")
    _write_orders(path)
    print(f"\n$ splicepy import DIR orders {path.name}", flush=True)
    started = perf_counter()
    sources = [file_source(file, ImportOptions()) for file in find_files(Place(str(path)))[0]]
    with closing(Session(target, autocommit=True)) as session:
        count = import_files(session, "orders", Job(sources=sources, tell=session.host.notice)).rows
    print(f"Imported {count:,} generated rows in {perf_counter() - started:.1f} s.")


def _write_orders(path: Path) -> None:
    draw = random.Random(_SEED).randint
    days = [date(2024, 1, 1) + timedelta(day) for day in range(731)]
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(("id", "customer", "product", "placed", "quantity"))
        writer.writerows(
            (n, draw(1, _CUSTOMERS), draw(1, _PRODUCT_COUNT), days[draw(0, 730)], draw(1, 5))
            for n in range(1, ORDERS + 1)
        )


def _index(shop: _Client) -> None:
    _heading("2. Find one customer's orders, without an index and with one")
    shop.run(f"EXPLAIN {_LOOKUP}")
    shop.run(_LOOKUP, timed=True)
    shop.run("CREATE INDEX orders_by_customer ON orders (customer)")
    shop.run(f"EXPLAIN {_LOOKUP}")
    shop.run(_LOOKUP, timed=True)


def _query(shop: _Client) -> None:
    _heading("3. Join and aggregate every order")
    shop.run(
        """
        SELECT p.category, extract(year FROM o.placed) AS year,
               count(*) AS orders, sum(o.quantity * p.price) AS revenue
        FROM orders o JOIN products p ON p.id = o.product
        GROUP BY 1, 2 ORDER BY 1, 2""",
        timed=True,
    )


def _conflict(ann: _Client, bob: _Client) -> None:
    _heading("4. Two transactions read the same stock, and each sells from it")
    seen_by_ann, seen_by_bob = _read_stock(ann), _read_stock(bob)
    _sell(ann, seen_by_ann, 3)
    try:
        _sell(bob, seen_by_bob, 2)
    except Error as error:
        if error.sqlstate != SqlState.SERIALIZATION_FAILURE:
            raise
        print(error_text(error))
        bob.run("ROLLBACK")
        _heading("5. That write would have undone the first sale, so the loser tries again")
        _sell(bob, _read_stock(bob), 2)
    ann.run(_STOCK)


def _read_stock(client: _Client) -> int:
    client.run("BEGIN ISOLATION LEVEL REPEATABLE READ")
    return int(client.run(_STOCK)[0][0])


def _sell(client: _Client, stock: int, quantity: int) -> None:
    client.run(f"UPDATE products SET stock = {stock} - {quantity} WHERE name = 'kettle'")
    client.run("COMMIT")
