"""The proof behind the list of functions: for each, DuckDB gives the row engine's value or fails.

For every combination of values and constants: python -m tests.columnar.test_functions
"""

import random
import sys
from itertools import product

import pytest

from splicepy.errors import Error
from splicepy.planner.columnar import moments, numbers, strings
from splicepy.session.session import Session
from splicepy.values.casts import find_cast
from splicepy.values.lookup import resolve_function, resolve_operator
from splicepy.values.routines import Coercion
from splicepy.values.types import INTEGER, INTERVAL, NUMERIC, TEXT, is_built_in_name, lookup_type
from tests.support.engines import watch_engine
from tests.support.random_calls import EXTREMES, WORDS

SIGNATURES = dict([*numbers.writers(), *strings.writers(), *moments.writers()])
DECLARATIONS = {
    "numeric": ["numeric", "numeric(12,3)", "numeric(30,10)"],
    "bpchar": ["char(4)"],
    "varchar": ["varchar(8)"],
}
MORE = {
    "numeric": "2.5|-0.5|-1.005|0.9995|999999999.999|-7.25|32767.5|-0.33333333333333333333",
    "float8": "1.5|2.5|-0.5|1e-200|32767.5|9007199254740993|2147483647.4",
    "text": "A_b|ÉA|e\u0301x|\u00a0x |a\nb",
    "date": "1999-12-31|2020-12-31|2018-11-04|2011-12-30|9999-12-31|-infinity",
    "timestamp": "1999-12-31 23:59:59.5|2024-03-31 03:00|2024-10-27 03:00|2018-11-04 00:30",
    "timestamptz": "2024-03-31 01:00Z|2024-10-27 01:00Z|2018-11-04 12:00Z|1985-12-31 18:29Z",
}
ZONES = ["UTC", "Europe/Berlin", "America/Sao_Paulo", "Asia/Kathmandu", "Pacific/Apia", "-3.5"]
FIELDS = [f"'{field}'" for field in WORDS["field"]]
PATTERNS = [
    *WORDS["like"],
    "'%B_'",
    "'a'",
    r"'\%\_\\'",
    "'_'",
    "'%a%b%c'",
    "'ab  '",
    "'%é%'",
    "'7 %'",
]
# The operands that must be constants, by function and type.
CONSTANTS = {
    **{(name, TEXT): FIELDS for name in ("extract", "date_part")},
    ("date_trunc", TEXT): WORDS["unit"],
    ("time_bucket", INTERVAL): [
        f"interval '{width}'" for width in ("15 min", "6 hours", "1 day", "1 week", "5 mon", "0")
    ],
    ("time_bucket", TEXT): WORDS["zone"],
    ("timezone", TEXT): WORDS["zone"],
    **{(name, INTERVAL): [f"{each}::interval" for each in EXTREMES["interval"]] for name in "+-"},
    **{
        (name, INTEGER): WORDS["small"]
        for name in ("round", "trunc", "substr", "substring", "left", "right", "split_part")
    },
}


def exists(name, types):
    """The list is written by rule, and names some that SQL lacks."""
    if len(types) == 1 and is_built_in_name(name):
        return types[0].name == name or find_cast(types[0], lookup_type(name), Coercion.EXPLICIT)
    try:
        found = (resolve_function if name[0].isalpha() else resolve_operator)(name, types)
    except Error:
        return False
    return found.arguments == types


def operand_choices(name, place, type):
    """Constants, or else the declarations of a column."""
    if "~~" in name and place == 1:
        return PATTERNS
    if (name, place) in (("split_part", 1), ("date_trunc", 2)):
        return WORDS["zone"] if place == 2 else ["','", "'ab'", "''"]
    return CONSTANTS.get((name, type)) or [
        (each,) for each in DECLARATIONS.get(type.name, [type.name])
    ]


def expressions(name, types):
    """Each an expression over the columns c0, c1 and so on, with their declarations."""
    for chosen in product(*(operand_choices(name, *each) for each in enumerate(types))):
        declared = [each[0] for each in chosen if isinstance(each, tuple)]
        columns = (f"c{place}" for place in range(len(declared)))
        operands = [next(columns) if isinstance(each, tuple) else each for each in chosen]
        if len(types) == 1 and is_built_in_name(name):
            targets = ["numeric(5,2)", "numeric(25,0)"] if types == (NUMERIC,) else []
            for target in targets if name == "numeric" and targets else [name]:
                yield f"{operands[0]}::{target}", declared
        elif name[0].isalpha():
            yield f'"{name}"({", ".join(operands)})', declared
        else:
            yield " ".join([*operands[:-1], name, operands[-1]]), declared


class Bench:
    """Values are compared as the engine holds them, which Python's types may not be able to."""

    def __init__(self, directory, most_rows):
        self._session, self._most_rows = Session(directory, autocommit=True), most_rows
        self._tables, self.random = {}, random.Random(0)
        self.close = self._session.close

    def rows(self, statement, *parameters):
        return self._session.execute(statement, parameters)[0].rows

    def _values(self, declaration):
        kind = declaration if declaration in EXTREMES else declaration.partition("(")[0]
        more = [f"'{text}'" for text in MORE[kind].split("|")] if kind in MORE else []
        for value in [*EXTREMES[kind], *more, "NULL"]:
            try:
                self.rows(f"SELECT {value}::{declaration}")
                yield value
            except Error:
                pass

    def _table(self, declared):
        """Without the numerics that no array can hold: one keeps DuckDB from all the rows."""
        if (key := tuple(declared)) not in self._tables:
            rows = list(product(*map(self._values, declared)))
            rows = self.random.sample(rows, min(len(rows), self._most_rows))
            name = f"t{len(self._tables)}"
            columns = ", ".join(f"c{place} {each}" for place, each in enumerate(declared))
            self.rows(f"CREATE TABLE {name} (id int, {columns})")
            listed = (f"({n}, {', '.join(row)})" for n, row in enumerate(rows))
            self.rows(f"INSERT INTO {name} VALUES {', '.join(listed)}")
            for place, each in enumerate(declared):
                if each.startswith("numeric"):
                    self.rows(f"DELETE FROM {name} WHERE c{place} >= 'Infinity'")
            self._tables[key] = name
        return self._tables[key]

    def compare(self, expression, declared):
        """Give how many rows DuckDB answered for."""
        table, answered = self._table(declared), 0
        query = f"SELECT id, {expression} FROM {table} WHERE id = ANY ($1)"
        self.rows("SET engine = row")
        expected = {}
        for (number,) in self.rows(f"SELECT id FROM {table}"):
            try:
                expected[number] = repr(self.rows(query, [number])[0])
            except Error as error:
                expected[number] = error.sqlstate
        self.rows("SET engine = columnar")
        failing = [number for number, outcome in expected.items() if len(outcome) == 5]
        pending = [[number for number in expected if number not in failing], *zip(failing)]
        query += " ORDER BY 1"  # The sort is DuckDB's only if the expression below it is.
        if self.rows(f"EXPLAIN (COSTS off) {query}", [0])[0] != ("Columnar",):
            return 0
        while pending:
            if not (numbers := list(pending.pop())):
                continue
            with watch_engine() as outcomes:
                try:
                    actual = self.rows(query, numbers)
                except Error:
                    actual = None
            if outcomes == ["columnar"]:
                wanted = {number: expected[number] for number in numbers}
                assert {row[0]: repr(row) for row in actual} == wanted, (
                    expression,
                    declared,
                    set(map(repr, actual)) ^ set(wanted.values()),
                )
                answered += len(numbers)
                continue
            assert "Binder" not in outcomes[0] and "Parser" not in outcomes[0], outcomes
            if len(numbers) > 1:
                pending += [numbers[::2], numbers[1::2]]
        return answered

    def prove(self, name, types, most_expressions):
        cases = list(expressions(name, types))
        is_zoned = "timestamptz" in [name, *(each.name for each in types)]
        cases = list(product(ZONES if is_zoned else ["UTC"], cases))
        self.random.shuffle(cases)
        answered = 0
        for number, (zone, case) in enumerate(cases):
            if answered and number >= most_expressions:
                break
            self.rows(f"SET TIME ZONE '{zone}'")
            answered += self.compare(*case)
        return answered


LISTED = [signature for signature in SIGNATURES if exists(*signature)]


@pytest.mark.parametrize("family", [numbers, strings, moments], ids=lambda each: each.__name__)
def test_listed_functions_give_the_row_engines_values(family, tmp_path):
    bench = Bench(tmp_path, most_rows=14)
    try:
        for signature in filter(dict(family.writers()).__contains__, LISTED):
            assert bench.prove(*signature, most_expressions=2), f"{signature} never ran in DuckDB"
    finally:
        bench.close()


def main():
    bench = Bench(":memory:", most_rows=400)
    total = 0
    for name, types in LISTED:
        try:
            total += (answered := bench.prove(name, types, most_expressions=sys.maxsize))
        except AssertionError as difference:
            print(name, *(each.name for each in types), difference, flush=True)
            continue
        if not answered:
            print(name, *(each.name for each in types), "never ran in DuckDB", flush=True)
    print(f"{len(LISTED)} functions, {total} values from DuckDB")
    bench.close()


if __name__ == "__main__":
    main()
