"""Overload resolution picks what PostgreSQL picks."""

import itertools
import re

import pytest

from splicepy.errors import Error
from splicepy.values import lookup
from splicepy.values import types as t
from splicepy.values.missing import FUNCTIONS
from splicepy.values.routines import AggregateFunction, Function, TableFunction, Volatility
from tests.values.harness import Settings, assert_none, combinations, differences, literal, spell
from tests.values.samples import SAMPLES

TYPES = [*SAMPLES, t.UNKNOWN]
# PostgreSQL also considers age(xid), trunc(macaddr), bit strings, ranges and geometric types.
INVOLVES_MISSING_TYPE = (
    r'"(age|trunc|get_bit|set_bit|bit_count|unnest)"\(NULL[,)]|NULL (@>|&&|\?\||@@) |(<@|&&) NULL$'
)
# What stands for syntax has no name in PostgreSQL, which also runs array_fill on NULLs.
# Ordered-set aggregates need WITHIN GROUP. Its privilege functions also take OIDs.
# It has no time buckets or sketches.
NOT_COMPARABLE = (
    r"[A-Z_]+|jsonb_subscript.*|current_time.*|localtime.*|array_fill|_pg_.*"
    r"|mode|percentile_.*|.*rank|cume_dist|has_.*_privilege|pg_has_role"
    r"|time_bucket|approx_count_distinct|.*sketch.*"
)
ROUTINES = {**lookup._scalars(), **lookup._aggregates(), **lookup._table_functions()}


def resolve(name, types):
    if lookup.is_aggregate(name):
        return lookup.resolve_aggregate(name, types)
    if lookup.is_table_function(name):
        return lookup.resolve_in_from(name, types)
    return (lookup.resolve_function if name.isidentifier() else lookup.resolve_operator)(
        name, types
    )


def calls(name):
    """Argument types to try: all pairs for operators, and near misses for functions."""
    for entry in ROUTINES[name]:
        arguments = tuple(type if type in TYPES else t.INTEGER for type in entry.arguments)
        for position, type in itertools.product(range(len(arguments)), TYPES):
            yield (*arguments[:position], type, *arguments[position + 1 :])
        yield from combinations([[type, t.UNKNOWN] for type in arguments], 8)
    if name in ("=", "+", "-", "*", "/", "%", "^", "||", "~~"):
        yield from itertools.product(TYPES, repeat=2)


def test_resolution(oracle):
    cases = {}
    for name, overloads in ROUTINES.items():
        if getattr(overloads[0], "volatility", None) == Volatility.WRITES:
            continue
        if re.fullmatch(NOT_COMPARABLE, name):
            continue
        for types in filter(None, calls(name)):
            query = spell(name, [literal(None, type) for type in types])
            try:
                routine = resolve(name, types)
            except Error as error:
                if error.sqlstate != "0A000":
                    cases[query] = (error.sqlstate, error.message)
            else:
                assert t.UNKNOWN not in routine.arguments
                assert resolve(name, routine.arguments) is routine
                cases[f"SELECT ({query} LIMIT 0)"] = (t.format_type(routine.result), None)
    found = differences(oracle, cases, Settings())
    assert_none([each for each in found if not re.search(INVOLVES_MISSING_TYPE, each[0])])


def test_each_routine_resolves_to_itself():
    for name, overloads in ROUTINES.items():
        for routine in overloads:
            if isinstance(routine, Function | AggregateFunction | TableFunction):
                assert resolve(name, routine.arguments) is routine


@pytest.mark.parametrize(
    ("name", "types", "sqlstate"),
    [
        ("to_tsvector", (t.UNKNOWN,), "0A000"),
        ("generate_series", (t.INTEGER, t.INTEGER), "0A000"),
        ("sum", (t.INTEGER,), "42803"),
        ("no_such_function", (), "42883"),
        ("+", (t.INTEGER, t.INTEGER), "42883"),
        ("concat", (), "42883"),
        ("concat", (t.TEXT,) * 101, "54023"),
    ],
)
def test_refused_calls(name, types, sqlstate):
    with pytest.raises(Error) as caught:
        lookup.resolve_function(name, types)
    assert caught.value.sqlstate == sqlstate


def test_no_function_is_both_present_and_missing():
    assert set(lookup.function_names()).isdisjoint(FUNCTIONS.split())
