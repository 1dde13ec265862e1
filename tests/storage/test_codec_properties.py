"""Order, round trips, schema change and damage, over seeded random layouts and rows."""

import itertools
import math
import random
import struct
from decimal import Decimal

import pytest

from splicepy.errors import Error
from splicepy.storage.codec import RowCodec, prefix_end
from splicepy.storage.layout import Field, KeyField, Layout
from splicepy.values import types
from splicepy.values.nan import FLOAT_NAN, NUMERIC_NAN

DAY = 86_400_000_000
seeds = pytest.mark.parametrize("seed", range(8))


def integer(rng, bits=64):
    edge = rng.choice([0, 224, 1 << rng.randrange(bits), rng.getrandbits(rng.randrange(bits))])
    number = rng.choice([1, -1]) * edge + rng.randint(-1, 1)
    return max(-(1 << bits - 1), min(number, (1 << bits - 1) - 1))


def floating(rng):
    (anything,) = struct.unpack("d", rng.randbytes(8))
    number = rng.choice([0.0, 1.5, 5e-324, math.inf, math.nan, anything, anything])
    return FLOAT_NAN if math.isnan(number) else rng.choice([number, -number])


def numeric(rng):
    if rng.random() < 0.1:
        return rng.choice([NUMERIC_NAN, Decimal("Infinity"), Decimal("-Infinity")])
    length = rng.choice([1, 1, 2, 3, 4, 17, 18, 19, 40, 400])
    coefficient = rng.choice([1, -1]) * int("".join(rng.choices("00159", k=length)))
    return Decimal(f"{coefficient}E{-rng.choice([0, 0, 1, 2, 3, 9, 239, 240, -2])}")


def text(rng):
    return "".join(rng.choices("\0\1\2\t  abé\uffff😀", k=rng.choice([0, 1, 1, 2, 3, 150, 600])))


def binary(rng):
    return bytes(rng.choices(b"\0\1\2\xfd\xfe\xff", k=rng.choice([0, 1, 2, 3, 191, 192])))


def interval(rng):
    if rng.random() < 0.3:
        return integer(rng, 32), integer(rng, 32), integer(rng)
    return rng.randint(-1, 1), rng.choice([0, 1, 30, -30]), rng.choice([0, 1, -1, DAY, -DAY])


MAKERS = {
    types.BOOLEAN: lambda rng: rng.random() < 0.5,
    types.BIGINT: integer,
    types.DATE: lambda rng: integer(rng, 32),
    types.DOUBLE: floating,
    types.NUMERIC: numeric,
    types.TEXT: text,
    types.CHAR: text,
    types.BYTEA: binary,
    types.UUID: lambda rng: bytes(rng.choices(b"\0\1\xff", k=16)),
    types.INTERVAL: interval,
}
SORT_KEYS = {
    types.CHAR: lambda value: value.rstrip(" "),
    types.INTERVAL: lambda value: (value[0] * 30 + value[1]) * DAY + value[2],
}


def make_rows(rng, layout, count):
    fields = sorted(all_fields(layout), key=lambda field: field.position)
    pools = [[None, *(MAKERS[field.type](rng) for _ in range(count // 3))] for field in fields]
    return [tuple(map(rng.choice, pools)) for _ in range(count)]


def all_fields(layout):
    return [*(key_field.field for key_field in layout.key), *layout.others]


def make_layout(rng, *, unique=False):
    count = rng.randint(1, 9)
    ids = rng.sample(range(rng.choice([10, 300])), count)
    fields = [Field(id_, rng.choice(list(MAKERS)), i, "missing") for i, id_ in enumerate(ids)]
    rng.shuffle(fields)
    key = tuple(KeyField(f, rng.random() < 0.5, rng.random() < 0.5) for f in fields[:3])
    return Layout(key, tuple(fields[3:]), rng.randint(1, len(key)) if unique else None)


def sign(left, right):
    return (left > right) - (left < right)


def compare_as_sql(key_fields, left_row, right_row):
    for key_field in key_fields:
        field = key_field.field
        left, right = left_row[field.position], right_row[field.position]
        if left is None or right is None:
            order = sign(left is None, right is None) * (-1 if key_field.nulls_first else 1)
        else:
            sort_key = SORT_KEYS.get(field.type, lambda value: value)
            order = sign(sort_key(left), sort_key(right)) * (-1 if key_field.descending else 1)
        if order:
            return order
    return 0


def check_order(layout, rows):
    codec = RowCodec(layout)
    ordered = sorted(((codec.key(row), row) for row in rows), key=lambda pair: pair[0])
    for (low, low_row), (high, high_row) in itertools.pairwise(ordered):
        assert sign(low, high) == compare_as_sql(layout.key, low_row, high_row)
        assert low == high or not high.startswith(low)


@pytest.mark.parametrize("sql_type", MAKERS, ids=lambda sql_type: sql_type.name)
@pytest.mark.parametrize("descending", [False, True])
@pytest.mark.parametrize("nulls_first", [False, True])
def test_each_type_sorts_as_sql_and_reads_back(sql_type, descending, nulls_first):
    layout = Layout((KeyField(Field(1, sql_type, 0), descending, nulls_first),), ())
    rows = [(None,), *make_rows(random.Random(1), layout, 1500)]
    check_order(layout, rows)
    codec = RowCodec(layout)
    read = codec.reader([1]).read_many(*codec.encode_many(rows))
    assert list(map(repr, read)) == list(map(repr, rows))
    assert read == rows  # Only the engine's own NaNs equal themselves.


@seeds
def test_compound_keys_sort_as_sql(seed):
    rng = random.Random(seed)
    for _ in range(30):
        layout = make_layout(rng)
        check_order(layout, make_rows(rng, layout, 40))


@seeds
def test_a_prefix_bounds_exactly_the_equal_rows(seed):
    rng = random.Random(seed)
    for _ in range(20):
        layout = make_layout(rng)
        codec, rows = RowCodec(layout), make_rows(rng, layout, 15)
        leading = layout.key[: rng.randint(1, len(layout.key))]
        for sought, row in itertools.product(rows, rows):
            start = codec.prefix(tuple(sought[part.field.position] for part in leading))
            stop, key = prefix_end(start), codec.key(row)
            equal = compare_as_sql(leading, sought, row) == 0
            assert key.startswith(start) == equal
            assert (start <= key and (not stop or key < stop)) == equal


@seeds
def test_any_choice_of_columns_reads_back(seed):
    rng = random.Random(seed)
    for _ in range(100):
        layout = make_layout(rng, unique=rng.random() < 0.5)
        codec, rows = RowCodec(layout), make_rows(rng, layout, 12)
        chosen = rng.choices(all_fields(layout), k=rng.randrange(7))
        reader = codec.reader([field.column_id for field in chosen])
        expected = [tuple(row[field.position] for field in chosen) for row in rows]
        assert repr(reader.read_many(*codec.encode_many(rows))) == repr(expected)
        assert repr([reader.read(*codec.encode(row)) for row in rows]) == repr(expected)


@seeds
def test_old_rows_read_under_a_changed_layout(seed):
    rng = random.Random(seed)
    for _ in range(100):
        old = make_layout(rng)
        kept = [field for field in old.others if rng.random() < 0.6]
        unused = sorted(set(range(320)) - {field.column_id for field in all_fields(old)})
        added = [Field(id_, types.TEXT, 0, f"default {id_}") for id_ in rng.sample(unused, 3)]
        new = RowCodec(Layout(old.key, (*kept, *added)))
        reader = new.reader([field.column_id for field in new.layout.others])
        for row in make_rows(rng, old, 6):
            expected = (*(row[f.position] for f in kept), *(f.missing for f in added))
            assert repr(reader.read(*RowCodec(old).encode(row))) == repr(expected)


def stored_rows(rng):
    for _ in range(40):
        layout = make_layout(rng, unique=rng.random() < 0.5)
        codec = RowCodec(layout)
        reader = codec.reader([field.column_id for field in all_fields(layout)])
        for row in make_rows(rng, layout, 4):
            yield reader, *codec.encode(row)


def outcome(reader, key, value):
    try:
        return repr(reader.read(key, value))
    except Error as error:
        return error.sqlstate


@seeds
def test_a_cut_never_changes_an_answer(seed):
    for reader, key, value in stored_rows(random.Random(seed)):
        allowed = {outcome(reader, key, value), "XX001"}
        assert {outcome(reader, key[:end], value) for end in range(len(key))[:60]} <= allowed
        assert {outcome(reader, key, value[:end]) for end in range(len(value))[:60]} <= allowed


@seeds
def test_changed_bytes_give_a_row_or_report_damage(seed):
    rng = random.Random(seed)
    reported = 0
    for reader, *stored in stored_rows(rng):
        for _ in range(40):
            parts = list(map(bytearray, stored))
            part = rng.choice(parts)
            at = rng.randrange(min(len(part), 30))
            part[at : at + rng.randrange(3)] = rng.randbytes(rng.randrange(3))
            result = outcome(reader, *map(bytes, parts))
            assert result == "XX001" or result.startswith("(")
            reported += result == "XX001"
    assert reported > 1000
