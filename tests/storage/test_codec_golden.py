"""The stored bytes, pinned. A change here makes existing databases unreadable."""

import math
from decimal import Decimal

import pytest

from splicepy.storage.codec import KEY_FORMAT, ROW_FORMAT, RowCodec
from splicepy.storage.layout import Field, KeyField, Layout
from splicepy.values import types
from splicepy.values.nan import FLOAT_NAN, NUMERIC_NAN

# A type, a value, its ascending key field, and its entry in a packed value.
GOLDEN = [
    (types.BOOLEAN, False, "10", "00"),
    (types.BOOLEAN, True, "11", "01 01"),
    (types.INTEGER, None, "ff", "c0"),
    (types.INTEGER, 0, "10", "00"),
    (types.SMALLINT, 127, "8f", "01 7f"),
    (types.SMALLINT, 223, "ef", "02 df00"),
    (types.INTEGER, 224, "f0 e0", "02 e000"),
    (types.INTEGER, 256, "f1 0100", "02 0001"),
    (types.INTEGER, -1, "0f ff", "01 ff"),
    (types.INTEGER, -256, "0f 00", "02 00ff"),
    (types.INTEGER, -257, "0e feff", "02 fffe"),
    (types.BIGINT, 2**63 - 1, "f7 7fffffffffffffff", "08 ffffffffffffff7f"),
    (types.BIGINT, -(2**63), "08 8000000000000000", "08 0000000000000080"),
    (types.DATE, 9000, "f1 2328", "02 2823"),
    (types.TIME, 1_000_000, "f2 0f4240", "03 40420f"),
    (types.TIMESTAMP, -2, "0f fe", "01 fe"),
    (types.TIMESTAMPTZ, 3, "13", "01 03"),
    (types.REAL, 1.5, "10 bff8000000000000", "04 0000c03f"),
    (types.DOUBLE, -0.1, "10 4046666666666665", "08 9a9999999999b9bf"),
    (types.DOUBLE, -0.0, "10 8000000000000000", "04 00000080"),
    (types.DOUBLE, math.inf, "10 fff0000000000000", "04 0000807f"),
    (types.DOUBLE, FLOAT_NAN, "10 fff8000000000000", "04 0000c07f"),
    (types.NUMERIC, Decimal("0.00"), "12", "01 02"),
    (types.NUMERIC, Decimal("12.50"), "13 12 19 64", "03 02 e204"),
    (types.NUMERIC, Decimal("-12.5"), "11 ed e6 9b", "02 01 83"),
    (types.NUMERIC, Decimal("0.003"), "13 0ffe 3c", "02 03 03"),
    (types.NUMERIC, Decimal(10**18), "13 23 14", "0f f0 00000000 01" + "00" * 9),
    (types.NUMERIC, Decimal("-7E-300"), "11 f1012a 73", "06 f1 2c010000 07"),
    (types.NUMERIC, Decimal("-Infinity"), "10", "01 fd"),
    (types.NUMERIC, Decimal("Infinity"), "14", "01 fe"),
    (types.NUMERIC, NUMERIC_NAN, "15", "01 ff"),
    (types.TEXT, "", "10 00", "00"),
    (types.VARCHAR, "né ", "10 6ec3a920 00", "04 6ec3a920"),
    (types.TEXT, "a" * 192, "10" + "61" * 192 + "00", "ff c001" + "61" * 192),
    (types.CHAR, "a  ", "10 61 00", "02 81 61"),
    (types.CHAR, " é", "10 20c3a9 00", "03 20c3a9"),
    (types.CHAR, " " * 65, "10 00", "02 bf80"),
    (types.BYTEA, b"\x00\x01\x02\xff", "10 0101 0102 02 ff 00", "04 000102ff"),
    (types.UUID, bytes(range(16)), "10" + bytes(range(16)).hex(), "10" + bytes(range(16)).hex()),
    (types.INTERVAL, (1, 2, 3), "30 13", "04 11 01 02 03"),
    (types.INTERVAL, (0, 0, -1), "0fff f4141dd75fff", "02 00 ff"),
]


def test_format_versions():
    assert (KEY_FORMAT, ROW_FORMAT) == (1, 1)


@pytest.mark.parametrize(("sql_type", "value", "key", "entry"), GOLDEN, ids=lambda x: str(x)[:24])
def test_values(sql_type, value, key, entry):
    field = Field(0, sql_type, 0)
    assert RowCodec(Layout((KeyField(field),), ())).key((value,)) == bytes.fromhex(key)
    codec = RowCodec(Layout((), (field,)))
    packed = bytes.fromhex("01 01" + entry)
    assert codec.encode((value,)) == (b"", packed)
    assert repr(codec.reader([0]).read(b"", packed)) == repr((value,))


@pytest.mark.parametrize(
    ("descending", "nulls_first", "text", "null"),
    [
        (False, False, "106100", "ff"),
        (False, True, "106100", "00"),
        (True, False, "ef9eff", "ff"),
        (True, True, "ef9eff", "00"),
    ],
)
def test_directions(descending, nulls_first, text, null):
    codec = RowCodec(Layout((KeyField(Field(1, types.TEXT, 0), descending, nulls_first),), ()))
    assert (codec.key(("a",)).hex(), codec.key((None,)).hex()) == (text, null)


def test_runs_of_null_and_absent_columns():
    ids = [*range(2, 36), 37, 38, 300]
    others = tuple(Field(id_, types.INTEGER, i + 1) for i, id_ in enumerate(ids))
    codec = RowCodec(Layout((KeyField(Field(1, types.INTEGER, 0)),), others))
    key, value = codec.encode((7, *[None] * 35, 5, None))
    assert key == bytes.fromhex("17")
    assert value == bytes.fromhex("01 ad02 e1 df c1 e0 c0 0105 fe8502 c0")


@pytest.mark.parametrize(
    ("sql_type", "exact", "lossy"),
    [
        (types.NUMERIC, Decimal("100"), Decimal("100.0")),
        (types.DOUBLE, 0.0, -0.0),
        (types.CHAR, "a", "a "),
        (types.INTERVAL, (0, 30, 0), (1, 0, 0)),
    ],
)
def test_a_key_column_is_repeated_only_when_the_key_loses_something(sql_type, exact, lossy):
    codec = RowCodec(Layout((KeyField(Field(1, sql_type, 0)),), ()))
    key, value = codec.encode((exact,))
    assert value == bytes.fromhex("01 02 e1")
    assert codec.key((lossy,)) == key
    assert repr(codec.reader([1]).read(*codec.encode((lossy,)))) == repr((lossy,))


def test_unique_prefix():
    key = (KeyField(Field(2, types.TEXT, 1)), KeyField(Field(0, types.BIGINT, 0)))
    codec = RowCodec(Layout(key, (), unique_prefix=1))
    assert codec.encode((9, "a")) == (bytes.fromhex("106100"), bytes.fromhex("01 01 0109"))
    assert codec.encode((9, None)) == (bytes.fromhex("ff 19"), bytes.fromhex("01 01 e0"))
    assert codec.prefix(("a", 9)) == bytes.fromhex("106100 19")
