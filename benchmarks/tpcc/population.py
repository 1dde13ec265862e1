"""The initial rows (clause 4.3), as CSV files, and the random values that transactions share."""

from __future__ import annotations

import csv
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from random import Random
from typing import Any

SCHEMA = Path(__file__).with_name("schema.sql").read_text()
TABLES = (
    *("warehouse", "district", "customer", "history", "orders", "new_order", "order_line"),
    *("item", "stock"),
)
ITEMS, DISTRICTS, CUSTOMERS = 100_000, 10, 3000
_FIRST_UNDELIVERED = 2101
_SYLLABLES = ("BAR", "OUGHT", "ABLE", "PRI", "PRES", "ESE", "ANTI", "CALLY", "ATION", "EING")
_LOADED_AT = "2024-01-01 00:00:00"
LOADING_CONSTANT, RUNNING_CONSTANT = 57, 157  # For last names; 65 to 119 apart (2.1.6.1).


class Chance(Random):
    def non_uniform(self, spread: int, low: int, high: int, constant: int) -> int:
        skewed = self.randint(0, spread) | self.randint(low, high)
        return (skewed + constant) % (high - low + 1) + low

    def last_name(self, constant: int) -> str:
        return name_of(self.non_uniform(255, 0, 999, constant))

    def text(self, shortest: int, longest: int) -> str:
        length = self.randint(shortest, longest)
        return self.randbytes(length // 2 + 1).hex()[:length]

    def decimal(self, low: int, high: int, places: int = 2) -> str:
        return f"{self.randint(low, high) / 10**places:.{places}f}"

    def address(self) -> tuple[str, ...]:
        streets_and_city = (self.text(10, 20) for _ in range(3))
        return *streets_and_city, self.text(2, 2), f"{self.randint(0, 9999):04}11111"

    def brand(self) -> str:
        text = self.text(26, 50)
        place = self.randint(0, len(text) - 8)
        return text if self.random() >= 0.1 else f"{text[:place]}ORIGINAL{text[place + 8 :]}"


def name_of(number: int) -> str:
    return "".join(_SYLLABLES[int(digit)] for digit in f"{number:03}")


def write_files(directory: Path, warehouses: int) -> dict[str, Path]:
    """They have no header. Those that the directory has already are kept."""
    files = {table: directory / f"{table}-{warehouses}.csv" for table in TABLES}
    if not all(file.exists() for file in files.values()):
        with ExitStack() as stack:
            opened = (stack.enter_context(file.open("w", newline="")) for file in files.values())
            writers = dict(zip(files, map(csv.writer, opened), strict=True))
            for table, *row in _rows(Chance(1), warehouses):
                writers[str(table)].writerow(row)
    return files


def load(connection: Any, files: dict[str, Path]) -> None:
    connection.execute(SCHEMA)
    for table, file in files.items():
        connection.execute(f"COPY {table} FROM '{file}' (FORMAT csv)")
    connection.execute("ANALYZE")
    connection.commit()


def _rows(chance: Chance, warehouses: int) -> Iterator[tuple[object, ...]]:
    for item in range(1, ITEMS + 1):
        name, price = chance.text(14, 24), chance.decimal(100, 10_000)
        yield "item", item, chance.randint(1, 10_000), name, price, chance.brand()
    for warehouse in range(1, warehouses + 1):
        yield "warehouse", warehouse, *_office(chance), "300000.00"
        for item in range(1, ITEMS + 1):
            infos = (chance.randbytes(12).hex() for _ in range(DISTRICTS))
            yield "stock", warehouse, item, chance.randint(10, 100), *infos, 0, 0, 0, chance.brand()
        for district in range(1, DISTRICTS + 1):
            yield "district", warehouse, district, *_office(chance), "30000.00", CUSTOMERS + 1
            yield from _customers(chance, warehouse, district)
            yield from _orders(chance, warehouse, district)


def _office(chance: Chance) -> tuple[str, ...]:
    return chance.text(6, 10), *chance.address(), chance.decimal(0, 2000, 4)


def _customers(chance: Chance, *place: int) -> Iterator[tuple[object, ...]]:
    for customer in range(1, CUSTOMERS + 1):
        last = name_of(customer - 1) if customer <= 1000 else chance.last_name(LOADING_CONSTANT)
        contact = chance.text(8, 16), "OE", last, *chance.address(), f"{chance.getrandbits(53):016}"
        terms = "BC" if chance.random() < 0.1 else "GC", "50000.00", chance.decimal(0, 5000, 4)
        account = "-10.00", "10.00", 1, 0, chance.text(300, 500)
        yield "customer", *place, customer, *contact, _LOADED_AT, *terms, *account
        yield "history", *place, customer, *place, _LOADED_AT, "10.00", chance.text(12, 24)


def _orders(chance: Chance, *place: int) -> Iterator[tuple[object, ...]]:
    for order, customer in enumerate(chance.sample(range(1, CUSTOMERS + 1), CUSTOMERS), 1):
        is_new, lines = order >= _FIRST_UNDELIVERED, chance.randint(5, 15)
        carrier, delivered = (None, None) if is_new else (chance.randint(1, 10), _LOADED_AT)
        yield "orders", *place, order, customer, _LOADED_AT, carrier, lines, 1
        if is_new:
            yield "new_order", *place, order
        for line in range(1, lines + 1):
            supply = chance.randint(1, ITEMS), place[0], delivered, 5
            amount = chance.decimal(1, 999_999) if is_new else "0.00"
            yield "order_line", *place, order, line, *supply, amount, chance.text(24, 24)
