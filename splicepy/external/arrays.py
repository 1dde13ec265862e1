"""Columns as Arrow arrays that other programs can read, and those as each engine needs them.

Invariant: an array has its SQL type's `portable_type`, or else is of strings in SQL's own spelling.
Either loses nothing.
"""

from __future__ import annotations

import datetime
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, TypeAlias

import pyarrow as pa
from pyarrow import compute

from splicepy.cache.arrays import ARROW_TYPES, Array, Transposer
from splicepy.catalog.layouts import table_layout
from splicepy.catalog.objects import Column, Table
from splicepy.executor.columnar.export import MOMENTS, PLAIN, as_moments
from splicepy.importer import plain
from splicepy.importer.cells import CellReader, Clock
from splicepy.storage.codec import RowCodec, vector_values
from splicepy.storage.forms import TAG_BITS, WIDE_DIGITS, Form, form_of
from splicepy.values import types as t
from splicepy.values.nan import FLOAT_NAN
from splicepy.values.text import formatter
from splicepy.values.types import SqlType, Value

Cells: TypeAlias = Any  # An array, or a list of the row engine's values.
CLOCK = Clock(datetime.UTC, "MDY", 0)  # So that no session's settings change what is stored.
_DIGITS = pa.decimal128(WIDE_DIGITS, 0)
_LONGEST_TAGGED = 17  # So many digits and their tag fit 64 bits.
_NOT_IN_DELTA = (t.OID, t.NAME, t.TIME)


def portable_type(type: SqlType) -> Any:
    base = type.base
    if base == t.NUMERIC and form_of(type) is not Form.TAGGED:
        return pa.decimal128(*type.modifiers)
    if base in _NOT_IN_DELTA:
        return pa.string()
    return MOMENTS[base][0] if base in MOMENTS else PLAIN.get(base, pa.string())


def _is_spelt(array: Array, type: SqlType) -> bool:
    return bool(array.type == pa.string()) and type.base not in t.STRING_TYPES


def read_texts(rows: list[list[str | None]], place: int, type: SqlType) -> list[Value]:
    return vector_values(type, plain.read_cells(rows, place, CellReader(type, CLOCK, None)))


def from_values(values: Sequence[Value], type: SqlType) -> Array:
    """Of strings, too, if a value is beyond the portable type, as infinity and NaN may be."""
    arrow_type = portable_type(type)
    with suppress(ValueError, TypeError):
        if type.base in MOMENTS and arrow_type != pa.string():
            return as_moments(type.base, pa.array(values, pa.int64()))
        if pa.types.is_decimal(arrow_type) and not all(v.is_finite() for v in filter(None, values)):
            raise ValueError
        if arrow_type != pa.string() or type.base in t.STRING_TYPES:
            return pa.array(values, arrow_type)
    write, environment = formatter(type), CLOCK.environment
    return pa.array([None if v is None else write(v, environment) for v in values], pa.string())


def to_values(cells: Cells, type: SqlType) -> list[Value]:
    if isinstance(cells, list):
        return cells
    if _is_spelt(cells, type):
        return read_texts([[text] for text in cells.to_pylist()], 0, type)
    values: list[Value] = (_own_moments(cells, type) if type.base in MOMENTS else cells).to_pylist()
    if pa.types.is_floating(cells.type):
        return [value if value == value else FLOAT_NAN for value in values]
    return values


def _own_moments(array: Array, type: SqlType) -> Array:
    integers = array.view(pa.int32() if type == t.DATE else pa.int64())
    return compute.subtract_checked(integers, pa.scalar(MOMENTS[type.base][1], integers.type))


def to_form(cells: Cells, type: SqlType) -> Array | None:
    """As the columnar engine holds it; None if that cannot."""
    form = form_of(type)
    if not isinstance(cells, list):
        with suppress(pa.ArrowInvalid):
            if form is Form.TAGGED:
                return _tagged(cells)
            if not _is_spelt(cells, type) and form is not Form.PACKED:
                return _converted(cells, type, form)
    table = Table(0, 0, "", 0, (Column(1, "", type),))
    values, transposer = to_values(cells, type), Transposer(table, table.columns)
    columns = values, [0] * len(values)
    transposer.rows.add(*RowCodec(table_layout(table)).encode_columns(columns, len(values)))
    return transposer.finish()[1][0]


def _converted(array: Array, type: SqlType, form: Form) -> Array:
    if type.base in MOMENTS:
        return _own_moments(array, type)
    if form is Form.SCALED:
        return array.view(_DIGITS).cast(pa.int64())
    if form is Form.WIDE:
        return pa.ExtensionArray.from_storage(ARROW_TYPES[form], array.view(pa.binary(16)))
    return (
        compute.utf8_rtrim(array, " ") if form is Form.UNPADDED else array.cast(ARROW_TYPES[form])
    )


def _tagged(texts: Array) -> Array:
    """Raises ArrowInvalid unless all are short and plain."""
    lengths, points = compute.binary_length(texts), compute.find_substring(texts, ".")
    is_plain = compute.match_substring_regex(texts, r"^-?[0-9]+(\.[0-9]+)?$")
    if (compute.max(lengths).as_py() or 0) > _LONGEST_TAGGED or is_plain.false_count:
        raise pa.ArrowInvalid
    after = compute.subtract(compute.subtract(lengths, points), 1)
    scales = compute.if_else(compute.less(points, 0), 0, after)
    digits = compute.replace_substring(texts, ".", "").cast(pa.int64())
    tagged = compute.add(compute.multiply(digits, 1 << TAG_BITS), scales).cast(_DIGITS)
    return pa.ExtensionArray.from_storage(ARROW_TYPES[Form.TAGGED], tagged.view(pa.binary(16)))


def from_stored(table: Table, keys: list[bytes], values: list[bytes]) -> list[Array]:
    """The columns of encoded rows."""
    transposer, codec = Transposer(table, table.columns), RowCodec(table_layout(table))
    transposer.rows.add(keys, values)
    arrays = []
    for column, held in zip(table.columns, transposer.finish()[1], strict=True):
        array = None if held is None else _from_form(held, column.type)
        if array is None:
            rows = codec.reader([column.id]).read_many(keys, values)
            array = from_values([value for (value,) in rows], column.type)
        arrays.append(array)
    return arrays


def _from_form(array: Array, type: SqlType) -> Array | None:
    form, arrow_type = form_of(type), portable_type(type)
    if form is Form.UNPADDED:
        return compute.utf8_rpad(array, type.modifiers[0])
    if arrow_type == pa.string():
        return array if form is Form.TEXT and type.base in t.STRING_TYPES else None
    if type.base in MOMENTS:
        with suppress(ValueError):
            return as_moments(type.base, array)
        return None
    if form is Form.SCALED:
        return array.cast(_DIGITS).view(arrow_type)
    return array.storage.view(arrow_type) if form is Form.WIDE else array.cast(arrow_type)
