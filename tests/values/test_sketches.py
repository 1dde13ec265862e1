"""Sketches depend only on the set of values, and are a stored format."""

import hashlib
import pickle
import random
from functools import reduce

import pytest

import splicepy
from splicepy.errors import Error
from splicepy.values import lookup, sketches
from splicepy.values import types as t
from splicepy.values.sketches import KEPT_HASHES
from tests.support.errors import fails_with
from tests.values.harness import Settings, read
from tests.values.samples import SAMPLES

SKETCH = lookup.resolve_aggregate("distinct_sketch", (t.BIGINT,))
UNION = lookup.resolve_aggregate("sketch_union", (t.BYTEA,))
COUNT = lookup.resolve_function("sketch_count", (t.BYTEA,)).call
GOLDEN = {
    "1": "15f97dcbbd86a105",
    "-1.5": "6805cacc79761202",
    "1e30": "3586da91c2413c59",
    "0.1::float4": "389da8f3d915fa75",
    "'NaN'::float8": "debe402e0fc19a4b",
    "true": "15f97dcbbd86a105",
    "''": "5443e83313d70104",
    "'é'": "c67ef0665b33013f",
    "'\\x00ff'::bytea": "53d7e5242ff22046",
    "'00000000-0000-0000-0000-000000000001'::uuid": "f8d96164f2f80f15",
    "date '2024-01-01'": "40003beec9162e4d",
    "timestamptz '2024-01-01 12:00Z'": "1be433da36ca6461",
    "time '12:00'": "f5f1b114b89e867c",
    "timetz '12:00+02'": "4df64d2a4a042767",
    "interval '1 mon'": "959545e507786d12",
    "'{\"a\": [1, null]}'::jsonb": "214fb747f6f6e57f",
    "ARRAY[1, NULL]": "1b09a5e305ca8332",
    "ROW(1, 'a'::text)": "41aa18cbb17fd71b",
}


@pytest.fixture(scope="module")
def value():
    with splicepy.connect(":memory:", autocommit=True) as connection:
        yield lambda query: connection.execute(f"SELECT {query}").fetchone()[0]


def state_of(aggregate, values):
    return reduce(aggregate.step, values, aggregate.initial)


def result_of(aggregate, values):
    return aggregate.finish(state_of(aggregate, values))


@pytest.mark.parametrize("size", [0, 1, 2, 500, KEPT_HASHES, KEPT_HASHES + 1, 7000, 30_000])
def test_a_sketch_is_a_function_of_the_set(size):
    generator = random.Random(size)
    values = generator.sample(range(10**12), size)
    whole = result_of(SKETCH, values)
    assert abs(COUNT(whole) - size) <= (0.05 * size if size > KEPT_HASHES else 0)
    for count in (1, 2, 40):
        mixed = values + values[: size // 2]
        generator.shuffle(mixed)
        parts = [mixed[start::count] for start in range(count)] + [[]]
        states = [state_of(SKETCH, part) for part in parts]
        sent = pickle.loads(pickle.dumps(states))
        assert SKETCH.finish(reduce(SKETCH.merge, sent)) == whole
        assert sent == states
        assert result_of(UNION, map(SKETCH.finish, states)) == whole


def test_the_hashing_of_values_never_changes(value):
    assert {each: value(f"distinct_sketch({each})")[8:].hex() for each in GOLDEN} == GOLDEN
    large = value("distinct_sketch(n) FROM generate_series(1, 20000) n")
    assert (hashlib.md5(large).hexdigest(), COUNT(large)) == (
        "00a20468bf6b2ad74985d0d7467090d4",
        19994,
    )


@pytest.mark.parametrize(
    "equals",
    [
        "1::int2|1|1::int8|1.0|1.00|1::float4|1::float8",
        "0|0.000|'-0'::float8",
        "0.1|0.10|0.1::float8",
        "1e30|1000000000000000000000000000000.0|1e30::float8",
        "'NaN'::numeric|'NaN'::float8",
        "'a'::text|'a'::varchar(3)|'a'::char(3)|'a'::name|'a'",
        "interval '1 day'|interval '24 hours'",
        "date '2024-01-01'|timestamp '2024-01-01'",
        """'{"a": 1.0}'::jsonb|'{"a":1}'::jsonb""",
        "ARRAY[1.0, NULL]|ARRAY[1, NULL]",
        "ROW(1.0, 'a'::char(2))|ROW(1, 'a'::text)",
    ],
)
def test_equal_values_count_once(value, equals):
    assert len({value(f"distinct_sketch({each})") for each in equals.split("|")}) == 1


def test_small_counts_are_exact_for_every_type():
    for type, spellings in SAMPLES.items():
        values = [read(each, type, Settings()) for each in spellings]
        exact = len(set(map(t.comparison_key(type) or (lambda each: each), values)))
        assert (
            result_of(lookup.resolve_aggregate("approx_count_distinct", (type,)), values) == exact
        )


def test_in_queries(value):
    rows = "FROM (VALUES ('', 'ab'), ('a', 'b'), ('a', 'b'), (NULL, 'ab'), ('ab', NULL)) v (a, b)"
    assert value(f"approx_count_distinct(a) {rows}") == 3
    assert value(f"approx_count_distinct((a, b)) {rows}") == 4
    assert value(f"approx_count_distinct(a) {rows} WHERE false") == 0
    assert value(f"sketch_count(sketch_union(NULL)) {rows}") == 0
    assert value("""array_agg(c) FROM (
        SELECT sketch_count(sketch_union(distinct_sketch(n / 2)) OVER w)
        FROM generate_series(0, 11) n GROUP BY n / 3
        WINDOW w AS (ORDER BY n / 3 ROWS 1 PRECEDING)) v (c)""") == [2, 3, 4, 3]
    with fails_with("42883"):
        value("approx_count_distinct('1'::json)")


def test_damaged_bytes_are_an_error_or_another_sketch():
    generator, refused = random.Random(3), 0
    for size in (0, 1, 3, 5000):
        good = result_of(SKETCH, range(size))
        for _ in range(300):
            data = bytearray(good)
            place = generator.randrange(min(len(data), 40))
            data[place : place + generator.choice((1, 1, 8, 10**5))] = generator.randbytes(
                generator.choice((0, 1, 1, 8))
            )
            try:
                count = COUNT(bytes(data))
            except Error as error:
                assert error.sqlstate == "22P03"
                refused += 1
            else:
                assert count >= 0 and result_of(UNION, [bytes(data)]) == data
    assert refused > 600
    with fails_with("22P03"):
        result_of(UNION, [b""])


def test_without_the_extra(monkeypatch):
    monkeypatch.setattr("splicepy.extras.has_extra", lambda extra: False)
    sketches._library.cache_clear()
    with fails_with("0A000"):
        result_of(SKETCH, [1])
