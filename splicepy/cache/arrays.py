"""Stored rows as Arrow arrays, in the forms of `storage.forms`."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import lru_cache
from hashlib import blake2b
from typing import Any, TypeAlias

import pyarrow as pa

from splicepy.catalog.layouts import table_layout
from splicepy.catalog.objects import Column, Table
from splicepy.storage.codec import ColumnWriter, RowCodec, find_keys
from splicepy.storage.forms import Form, form_of

Array: TypeAlias = Any
Batch: TypeAlias = Any

_HUGE = pa.opaque(pa.binary(16), "hugeint", "DuckDB")  # It is slow to make one of a decimal.
ARROW_TYPES = {
    Form.BOOLEAN: pa.bool_(),
    Form.INT16: pa.int16(),
    Form.INT32: pa.int32(),
    Form.INT64: pa.int64(),
    Form.FLOAT: pa.float64(),
    Form.SCALED: pa.int64(),
    Form.WIDE: _HUGE,
    Form.TAGGED: _HUGE,
    Form.TEXT: pa.string(),
    Form.UNPADDED: pa.string(),
    Form.BYTES: pa.binary(),
    Form.PACKED: pa.binary(),
}
CODED = pa.dictionary(pa.int32(), pa.string())
_SAMPLE_ROWS = 2048
KEYS = "keys"  # Stands for the rows' keys, where the others stand for columns.


def label_of(column: Column) -> str:
    """Names all that decides a column's array. Its id is not enough: a rollback frees that."""
    meaning = repr((column.type.oid, column.type.modifiers, column.missing))
    return f"{column.id}-{blake2b(meaning.encode(), digest_size=8).hexdigest()}"


class Transposer:
    """Gathers rows, and gives their keys and some of their columns."""

    def __init__(self, table: Table, columns: Sequence[Column]) -> None:
        self._columns = columns
        self.rows = ColumnWriter(RowCodec(table_layout(table)), [each.id for each in columns])

    def finish(self) -> tuple[Array, list[Array | None]]:
        """A column is None if its form cannot hold one of its values."""
        types = [pa.binary(), *(ARROW_TYPES[form_of(each.type)] for each in self._columns)]
        # Arrow owns the memory, so that DuckDB's threads can let go of it without the GIL.
        keys, *arrays = (
            buffers and pa.Array.from_buffers(type, len(self.rows), buffers)
            for type, buffers in zip(types, self.rows.finish(pa.allocate_buffer), strict=True)
        )
        return keys, arrays


def compacted(array: Array | None) -> Array | None:
    """Text with few distinct values as codes, which take less room and which DuckDB tests once."""
    if array is None or not pa.types.is_string(array.type) or len(array) < _SAMPLE_ROWS:
        return array
    is_repetitive = len(array.slice(0, _SAMPLE_ROWS).unique()) * 8 < _SAMPLE_ROWS
    return array.dictionary_encode() if is_repetitive else array


def as_type(array: Array, type: Any) -> Array:
    """With or without codes: all of a scan's batches must agree."""
    if array.type == type:
        return array
    return array.dictionary_encode() if type == CODED else array.dictionary_decode()


def places_of(keys: Array, wanted: Iterable[bytes]) -> list[int]:
    """As `find_keys` gives them."""
    assert keys.offset == 0
    _, offsets, content = keys.buffers()
    return find_keys(offsets, content, len(keys), wanted)


def first_from(keys: Array, key: bytes) -> int:
    (place,) = places_of(keys, [key])
    return place if place >= 0 else ~place


def all_but(count: int, places: Iterable[int]) -> Array:
    """Booleans that are false at these places."""
    buffer = pa.allocate_buffer(count // 8 + 1)
    bits = memoryview(buffer).cast("B")
    bits[:] = b"\xff" * len(bits)
    for place in places:
        bits[place >> 3] &= ~(1 << (place & 7))
    return pa.Array.from_buffers(pa.bool_(), count, [None, buffer])


@lru_cache(maxsize=64)
def all_true(count: int) -> Array:
    return all_but(count, ())
