"""The codec's limits, refusals and corner cases."""

import decimal
from decimal import Decimal

import pytest

from splicepy.errors import Error
from splicepy.storage.codec import MAX_KEY_BYTES, MAX_ROW_BYTES, RowCodec, prefix_end
from splicepy.storage.layout import Field, KeyField, Layout
from splicepy.values import types


def keyed_by(sql_type):
    return RowCodec(Layout((KeyField(Field(0, sql_type, 0)),), ()))


def packing(sql_type):
    return RowCodec(Layout((), (Field(0, sql_type, 0),)))


def sqlstate(function, *arguments):
    with pytest.raises(Error) as caught:
        function(*arguments)
    return caught.value.sqlstate


@pytest.mark.parametrize(
    ("prefix", "end"),
    [(b"", b""), (b"\xff\xff", b""), (b"a", b"b"), (b"a\xfe\xff", b"a\xff"), (b"\0", b"\1")],
)
def test_prefix_end(prefix, end):
    assert prefix_end(prefix) == end


def test_key_limit_spares_lookups():
    codec, longest = keyed_by(types.TEXT), "x" * (MAX_KEY_BYTES - 2)
    assert len(codec.key((longest,))) == MAX_KEY_BYTES == 32_767
    assert sqlstate(codec.key, (longest + "x",)) == "54000"
    assert sqlstate(codec.encode, (longest + "x",)) == "54000"
    assert len(codec.prefix((longest + "x",))) == MAX_KEY_BYTES + 1


def test_row_limit():
    codec, longest = packing(types.BYTEA), bytes(MAX_ROW_BYTES - 7)
    key, value = codec.encode((longest,))
    assert len(value) == MAX_ROW_BYTES == 10 * 2**20
    assert codec.reader([0]).read(key, value) == (longest,)
    assert sqlstate(codec.encode, (longest + b"x",)) == "54000"
    assert sqlstate(codec.encode_many, [(longest * 2,)]) == "54000"


@pytest.mark.parametrize("make_codec", [keyed_by, packing])
@pytest.mark.parametrize(
    ("sql_type", "row", "code"),
    [
        (types.INTEGER, (), "XX000"),
        (types.INTEGER, ("1",), "XX000"),
        (types.INTEGER, (1.0,), "XX000"),
        (types.INTEGER, (True,), "XX000"),
        (types.BOOLEAN, (1,), "XX000"),
        (types.DOUBLE, (1,), "XX000"),
        (types.NUMERIC, (1,), "XX000"),
        (types.TEXT, (b"a",), "XX000"),
        (types.BYTEA, ("a",), "XX000"),
        (types.UUID, (b"short",), "XX000"),
        (types.INTERVAL, ((1, 2),), "XX000"),
        (types.INTERVAL, ((2**31, 0, 0),), "22008"),
        (types.BIGINT, (2**63,), "22003"),
        (types.NUMERIC, (Decimal("1E+99999999"),), "22003"),
        (types.TEXT, ("a\ud800",), "22021"),
    ],
)
def test_bad_values_are_refused(make_codec, sql_type, row, code):
    assert sqlstate(make_codec(sql_type).encode, row) == code


def test_misuse_is_refused():
    codec = keyed_by(types.INTEGER)
    assert sqlstate(codec.prefix, (1, 2)) == "XX000"
    assert sqlstate(codec.reader, [5]) == "XX000"
    assert sqlstate(codec.encode_many, [None]) == "XX000"
    assert sqlstate(codec.reader([0]).read_many, [b"\x10"], []) == "XX000"
    assert sqlstate(packing, types.VOID) == "0A000"
    with pytest.raises(TypeError):
        codec.reader([0]).read_many([None], [b""])


@pytest.mark.parametrize(
    ("sql_type", "value"),
    [
        (types.INTEGER, ""),
        (types.INTEGER, "02 01 00"),
        (types.INTEGER, "01 01 00 00"),
        (types.INTEGER, "01 01 c1"),
        (types.INTEGER, "01 01 09 000000000000000000"),
        (types.TEXT, "01 01 ff ffffffffff"),
        (types.TEXT, "01 01 01 80"),
        (types.BOOLEAN, "01 01 01 02"),
        (types.NUMERIC, "01 01 00"),
        (types.NUMERIC, "01 01 06 f0 00000000 64"),
    ],
)
def test_damaged_values(sql_type, value):
    assert sqlstate(packing(sql_type).reader([0]).read, b"", bytes.fromhex(value)) == "XX001"


def test_related_types_share_a_key_encoding():
    assert keyed_by(types.SMALLINT).prefix((2**40,)) == keyed_by(types.BIGINT).key((2**40,))
    assert keyed_by(types.REAL).prefix((0.1,)) == keyed_by(types.DOUBLE).key((0.1,))
    assert keyed_by(types.VARCHAR).prefix(("a ",)) == keyed_by(types.TEXT).key(("a ",))


@pytest.mark.parametrize("make_codec", [keyed_by, packing])
def test_decimals_ignore_the_thread_context(make_codec):
    codec = make_codec(types.NUMERIC)
    texts = ["123456.789", "-1.2345E-20", "9" * 131_072 + "." + "9" * 16_383, "1E+30"]
    rows = [(Decimal(text),) for text in texts if make_codec is packing or len(text) < 99]
    with decimal.localcontext(prec=2, Emax=3, Emin=-3, capitals=0, traps=[decimal.Rounded]):
        read = codec.reader([0]).read_many(*codec.encode_many(rows))
    assert repr(read) == repr(rows)


def test_decimals_that_share_a_cache_slot_stay_apart():
    codec = packing(types.NUMERIC)
    rows = [(Decimal(f"{n}E-{scale}"),) for n in range(-3000, 3000) for scale in range(3)] * 2
    assert repr(codec.reader([0]).read_many(*codec.encode_many(rows))) == repr(rows)


def test_numeric_has_no_negative_zero():
    codec = packing(types.NUMERIC)
    assert codec.encode((Decimal("-0.0"),)) == codec.encode((Decimal("0.0"),))


@pytest.mark.parametrize("unique_prefix", [None, 1])
def test_an_index_may_name_a_column_twice(unique_prefix):
    price, number = Field(2, types.NUMERIC, 1), Field(1, types.INTEGER, 0)
    key = (KeyField(price, descending=True), KeyField(price), KeyField(number))
    codec = RowCodec(Layout(key, (number,), unique_prefix))
    rows = [(1, Decimal("2.50")), (2, Decimal("3")), (3, None)]
    assert repr(codec.reader([1, 2]).read_many(*codec.encode_many(rows))) == repr(rows)
