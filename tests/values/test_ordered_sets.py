"""Aggregates called WITHIN GROUP, and functions that split text into rows."""

import functools
import itertools
import pickle

from splicepy.values import lookup
from splicepy.values import types as t
from tests.values.calls import SETTINGS
from tests.values.harness import assert_none, differences, literal, outcome, read

GROUPS = [[], ["3"], ["1", "2"], ["1", "2", "2", "5", "5", "9"], ["-7", "0", "10", "10", "11"]]


def case(name, direct, type, group):
    aggregate = lookup.resolve_aggregate(name, (*(each for _, each in direct), type))
    values = [read(text, type, SETTINGS) for text in group]
    halves = [functools.reduce(aggregate.step, part, None) for part in (values[:2], values[2:])]
    state = aggregate.merge(*pickle.loads(pickle.dumps(halves)))
    given = [tuple] * aggregate.hypothetical + [read(*pair, SETTINGS) for pair in direct]
    query = (
        f"SELECT {name}({', '.join(literal(*pair) for pair in direct)}) WITHIN GROUP (ORDER BY v)"
        f" FROM unnest('{{{','.join(group)}}}'::{type.name}[]) AS v"
    )
    return query, outcome(lambda: aggregate.finish(state, *given), aggregate.result, SETTINGS)


def test_ordered_sets(oracle):
    fractions = [(text, t.DOUBLE) for text in (None, "0", "0.25", "0.5", "0.9", "1", "1.5", "NaN")]
    fractions += [(text, t.array_of(t.DOUBLE)) for text in ("{}", "{{0.7,NULL},{0,1}}", "{2}")]
    cases = []
    for type, group in itertools.product((t.DOUBLE, t.INTERVAL), GROUPS):
        cases.append(case("mode", [], type, group))
        for name in ("percentile_cont", "percentile_disc"):
            cases += [case(name, [fraction], type, group) for fraction in fractions]
        for name in ("rank", "dense_rank", "percent_rank", "cume_dist"):
            cases += [case(name, [(own, type)], type, group) for own in ("0", "5", "10", "99")]
    assert_none(differences(oracle, dict(cases), SETTINGS))


def test_text_as_rows(oracle):
    for name, *arguments in (
        ("regexp_matches", "a1b22c", r"([a-z])(\d+)?", "g"),
        ("regexp_matches", "a1b22c", r"\d+"),
        ("regexp_split_to_table", " a  b ", r"\s+"),
        ("string_to_table", "a,,b", ",", ""),
        ("string_to_table", "ab", None),
    ):
        function = lookup.resolve_table_function(name, (t.TEXT,) * len(arguments))
        rows = [list(row) if isinstance(row, tuple) else row for row in function.call(*arguments)]
        query = f"SELECT {name}({', '.join(literal(each, t.TEXT) for each in arguments)})"
        assert rows == [row for (row,) in oracle.execute(query)]
