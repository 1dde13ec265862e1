"""Aggregates and generate_series agree with PostgreSQL, also when states are merged."""

import pickle
import random

import pytest

from splicepy.values import lookup
from splicepy.values import types as t
from splicepy.values.routines import AggregateFunction
from tests.values.harness import Settings, assert_none, differences, literal, outcome, read
from tests.values.samples import SAMPLES

SETTINGS = Settings("America/New_York")
AGGREGATES = [
    lookup.resolve_aggregate("count", (t.TEXT,)),
    *(
        aggregate
        for overloads in lookup._aggregates().values()
        for aggregate in overloads
        if isinstance(aggregate, AggregateFunction) and aggregate.direct is None
        if aggregate.arguments and SAMPLES.keys() >= set(aggregate.arguments)
        if aggregate.name != "sketch_union"  # PostgreSQL has none.
    ),
]


def fold(aggregate, rows):
    state = aggregate.initial
    for row in rows:
        values = [read(*pair, SETTINGS) for pair in zip(row, aggregate.arguments, strict=True)]
        pasted = aggregate.inline and eval(
            aggregate.inline.format("state", "value"), {"state": state, "value": values[0]}
        )
        state = aggregate.step(state, *values)
        assert not aggregate.inline or repr(pasted) == repr(state)
    return state


def result(aggregate, compute_state):
    finish = aggregate.finish or (lambda state: state)
    return outcome(lambda: finish(compute_state()), aggregate.result, SETTINGS)


def groups(aggregate):
    generator = random.Random(5)
    for size in (0, 1, 1, 2, 2, 2, 3, 3, 3, 4, 4, 7):
        yield [
            [generator.choice(SAMPLES[type]) for type in aggregate.arguments] for _ in range(size)
        ]


def test_aggregates(oracle):
    cases = {}
    for aggregate in AGGREGATES:
        columns = ", ".join("ab"[: len(aggregate.arguments)])
        for rows in groups(aggregate):
            padded = [*rows, [None] * len(aggregate.arguments)]
            values = "), (".join(
                ", ".join(map(literal, row, aggregate.arguments)) for row in padded
            )
            query = f"SELECT {aggregate.name}({columns}) FROM (VALUES ({values})) AS v ({columns})"
            cases[query] = result(aggregate, lambda a=aggregate, rows=rows: fold(a, rows))
            assert aggregate.can_fail or not cases[query][0][0].isdigit()
    assert_none(differences(oracle, cases, SETTINGS))


def merged(aggregate, first, second):
    states = pickle.loads(pickle.dumps([fold(aggregate, first), fold(aggregate, second)]))
    return aggregate.merge(*states)


def test_merging_equals_folding():
    for aggregate in AGGREGATES:
        rounds = aggregate.result in (t.REAL, t.DOUBLE)
        pairs = [["1", "3"], ["2.5", "0"], ["-4", "7"], ["8.5", "1"]]
        tame = [pair[: len(aggregate.arguments)] for pair in pairs]
        for rows in [tame] if rounds else groups(aggregate):
            _, whole = result(aggregate, lambda a=aggregate, rows=rows: fold(a, rows))
            for cut in range(len(rows) + 1):
                parts = (aggregate, rows[:cut], rows[cut:])
                _, joined = result(aggregate, lambda parts=parts: merged(*parts))
                assert float(joined) == pytest.approx(float(whole)) if rounds else joined == whole


SERIES = [
    (t.INTEGER, ["1", "4"]),
    (t.INTEGER, ["4", "1"]),
    (t.INTEGER, ["5", "-5", "-5"]),
    (t.INTEGER, ["1", "2", "0"]),
    (t.INTEGER, ["2147483646", "2147483647"]),
    (t.BIGINT, ["1", "9223372036854775807", "9223372036854775806"]),
    (t.NUMERIC, ["-1", "1", "0.50"]),
    (t.NUMERIC, ["1.5", "3"]),
    (t.NUMERIC, ["1", "NaN"]),
    (t.NUMERIC, ["1", "2", "inf"]),
    (t.TIMESTAMP, ["2024-01-31", "2024-05-01", "1 mon"]),
    (t.TIMESTAMP, ["2024-01-02", "2024-01-01", "-9 hours"]),
    (t.TIMESTAMP, ["2024-01-02", "2024-01-01", "1 mon -30 days"]),
    (t.TIMESTAMPTZ, ["2023-03-11 02:30", "2023-03-14", "1 day"]),
]


def test_generate_series(oracle):
    cases = {}
    for type, spellings in SERIES:
        step = t.INTERVAL if type in (t.TIMESTAMP, t.TIMESTAMPTZ) else type
        types = (type, type, step)[: len(spellings)]
        series = lookup.resolve_table_function("generate_series", types)
        values = [read(*pair, SETTINGS) for pair in zip(spellings, types, strict=True)]

        def listed(series=series, values=values):
            rows = series.call(*[SETTINGS] * series.needs_environment, *values)
            return (
                ",".join(outcome(lambda v=v: v, series.result, SETTINGS)[1] for v in rows) or None
            )

        arguments = ", ".join(map(literal, spellings, types))
        query = f"SELECT string_agg(g::text, ',') FROM generate_series({arguments}) AS g"
        cases[query] = outcome(listed, t.TEXT, SETTINGS)
    assert_none(differences(oracle, cases, SETTINGS))
