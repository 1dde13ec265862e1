"""The stored forms of arrays, records, enums and jsonb."""

import random
from decimal import Decimal
from itertools import product

import pytest

from splicepy.errors import Error
from splicepy.storage.codec import RowCodec
from splicepy.storage.layout import Field, KeyField, Layout
from splicepy.values import types as t
from splicepy.values.enums import enum_type
from splicepy.values.nan import NUMERIC_NAN

INTEGERS = t.array_of(t.INTEGER)
MOOD = enum_type("mood", 20000, ["sad", "glad"])
RECORD = t.record_of([("a", t.TEXT), ("b", INTEGERS)])
SAMPLES = {
    t.INTEGER: [-300, 0, 1],
    t.NUMERIC: [Decimal("1.0"), Decimal("1.00"), NUMERIC_NAN],
    t.TEXT: ["", "\x01", "a", "a" * 200],
    t.CHAR: ["a", "a ", "b"],
    t.JSONB: ["1.0", "1", "[]", "null", '{"a": [1]}', '"a"'],
    MOOD: [Decimal(-1), Decimal("1.5"), Decimal(2)],
}
SHAPES = [((1, 0),), ((1, 1),), ((1, 2),), ((0, 2),), ((1, 1), (1, 2)), ((-5, 2), (1, 1))]


def codec_of(type, descending=False, nulls_first=False):
    key = KeyField(Field(1, type, 0), descending, nulls_first), KeyField(Field(2, t.INTEGER, 1))
    return RowCodec(Layout(key, ()))


@pytest.mark.parametrize(
    ("type", "value", "key", "packed"),
    [
        (INTEGERS, (), "10 02 10 00", "01 00"),
        (INTEGERS, (5, None), "10 0315 03ff 02 11 12 11 00", "04 00 0105 c0"),
        (
            INTEGERS,
            t.ShapedArray((5,), ((0, 1),)),
            "10 0315 02 11 11 10 00",
            "08 01 0000000001 0105",
        ),
        (RECORD, ("a", None), "10 10 61 0101 ff 00", "03 0161 c0"),
        (MOOD, Decimal(2), "13 11 28", "02 00 02"),
        (t.OID, 2**32 - 1, "f3 ffffffff", "05 ffffffff00"),
        (t.NAME, "a", "10 61 00", "01 61"),
    ],
)
def test_golden(type, value, key, packed):
    codec = RowCodec(Layout((KeyField(Field(1, type, 0)),), (Field(0, type, 0),)))
    stored = codec.encode((value,))
    assert stored[0] == bytes.fromhex(key)
    assert stored[1][2:].startswith(bytes.fromhex(packed))
    assert codec.reader([0, 1]).read(*stored) == (value, value)


def value_of(type, generator):
    if generator.random() < 0.15:
        return None
    if type.fields:
        return tuple(value_of(each, generator) for _, each in type.fields)
    if not type.element:
        return generator.choice(SAMPLES[type])
    bounds = generator.choice(SHAPES)
    count = bounds[0][1] * (bounds[1][1] if bounds[1:] else 1)
    return t.make_array([value_of(type.element, generator) for _ in range(count)], bounds)


@pytest.mark.parametrize(
    "type", [t.JSONB, RECORD, *map(t.array_of, [*SAMPLES, RECORD])], ids=t.format_type
)
def test_keys_order_as_values_do_and_rows_read_back(type):
    generator, order = random.Random(3), t.comparison_key(type)
    values = [value_of(type, generator) for _ in range(60)]
    for descending, nulls_first in product((False, True), repeat=2):
        codec = codec_of(type, descending, nulls_first)
        keys = {}
        for value in values:
            key, packed = codec.encode((value, 7))
            assert repr(codec.reader([1, 2]).read(key, packed)) == repr((value, 7))
            assert codec.reader([2]).read(key, packed) == (7,)
            if value is not None:
                assert (codec.key((None, 7)) < key) == nulls_first
                assert keys.setdefault(order(value), key) == key
        assert len(set(keys.values())) == len(keys)
        assert sorted(keys, key=keys.get) == sorted(keys, reverse=descending)


def test_damaged_values_give_a_value_or_an_error():
    codec = codec_of(t.array_of(RECORD))
    key, packed = codec.encode((t.ShapedArray([("a", (1, None)), None], ((0, 2),)), 7))
    states = set()
    for place, byte in product(range(len(packed)), (0, 1, 7, 0xC0, 0xC1, 0xFF)):
        try:
            codec.reader([1]).read(key, packed[:place] + bytes([byte]) + packed[place + 1 :])
        except Error as error:
            states.add(error.sqlstate)
    assert states == {"XX001"}
