"""Parquet's columns as SQL types, and its rows in COPY's text format.

That format loses nothing, and so these rows take the same way into a table as all others. A row's
number stands for its line.
"""

from __future__ import annotations

import struct
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import pairwise
from math import isfinite
from typing import IO, Any

import msgspec
import pyarrow as pa
from pyarrow import compute, parquet

from splicepy.errors import SqlState
from splicepy.importer.json_lines import array_text
from splicepy.importer.reading import Chunk
from splicepy.values import types as t
from splicepy.values.datetime_output import format_date, format_timestamp
from splicepy.values.floats import format_double
from splicepy.values.gregorian import DAY, UNIX_EPOCH
from splicepy.values.types import SqlType

_READ_BYTES = 1 << 20
_MOST_BATCH_ROWS = 8192
_ESCAPES = {"\\": "\\\\", "\t": "\\t", "\n": "\\n", "\r": "\\r"}
_UNITS = {"s": 1_000_000_000, "ms": 1_000_000, "us": 1000, "ns": 1}  # In nanoseconds.
_USUAL_NANOSECONDS = range(-62_135_596_800 * 10**9, 253_402_300_800 * 10**9)  # Since 1970.
_PLAIN = {
    pa.bool_(): t.BOOLEAN,
    **dict.fromkeys((pa.int8(), pa.uint8(), pa.int16()), t.SMALLINT),
    **dict.fromkeys((pa.uint16(), pa.int32()), t.INTEGER),
    **dict.fromkeys((pa.uint32(), pa.int64()), t.BIGINT),
    pa.uint64(): t.lookup_type("numeric", (20, 0)),
    **dict.fromkeys((pa.float16(), pa.float32()), t.REAL),
    pa.float64(): t.DOUBLE,
    **dict.fromkeys((pa.string(), pa.large_string(), pa.string_view()), t.TEXT),
    **dict.fromkeys((pa.binary(), pa.large_binary(), pa.binary_view()), t.BYTEA),
    **dict.fromkeys((pa.date32(), pa.date64()), t.DATE),
}
_json = msgspec.json.Encoder(decimal_format="number", enc_hook=str).encode


def open_parquet(file: IO[bytes], label: str, metadata: Any = None) -> Any:
    try:
        return parquet.ParquetFile(
            file,
            metadata=metadata,
            buffer_size=_READ_BYTES,
            pre_buffer=False,
            coerce_int96_timestamp_unit="us",
        )
    except pa.ArrowInvalid as error:
        message = f"{label} is not a whole Parquet file: {error}"
        raise SqlState.BAD_COPY_FILE_FORMAT.error(message) from None


def _is_list(type: Any) -> bool:
    return isinstance(type, pa.ListType | pa.LargeListType | pa.FixedSizeListType)


def sql_type(type: Any) -> SqlType | None:
    """None for a column that can hold only NULL. Nanoseconds are left to `has_nanoseconds`."""
    if isinstance(type, pa.BaseExtensionType):
        named = {"arrow.uuid": t.UUID, "arrow.json": t.JSON}
        return named.get(type.extension_name) or sql_type(type.storage_type)
    if pa.types.is_dictionary(type):
        return sql_type(type.value_type)
    if pa.types.is_decimal(type):
        return t.lookup_type("numeric", (type.precision, type.scale))
    if pa.types.is_timestamp(type):
        return t.TIMESTAMPTZ if type.tz else t.TIMESTAMP
    if _is_list(type) and not pa.types.is_nested(type.value_type):
        return t.array_of(sql_type(type.value_type) or t.TEXT)
    if pa.types.is_nested(type):
        return t.JSONB
    if pa.types.is_time(type) or pa.types.is_duration(type):
        return t.TIME if pa.types.is_time(type) else t.INTERVAL
    return t.BYTEA if pa.types.is_fixed_size_binary(type) else _PLAIN.get(type)


def has_nanoseconds(file: Any, name: str) -> bool:
    """Whether a column has a time that SQL's microseconds would round."""
    type = file.schema_arrow.field(name).type
    is_list = _is_list(type)
    if getattr(type.value_type if is_list else type, "unit", None) != "ns":
        return False
    for batch in file.iter_batches(columns=[name]):
        numbers = (batch.column(0).flatten() if is_list else batch.column(0)).view(pa.int64())
        rounded = compute.multiply(compute.divide(numbers, 1000), 1000)
        if compute.any(compute.not_equal(numbers, rounded)).as_py():
            return True
    return False


def as_text(array: Any, target: SqlType) -> Any:
    """Strings that SQL reads as the array's values. A list is JSON, unless `target` is an array."""
    type = array.type
    if isinstance(type, pa.BaseExtensionType):
        if type.extension_name != "arrow.uuid":
            return as_text(array.storage, target)
        return pa.array([each and str(each) for each in array.to_pylist()], pa.string())
    if pa.types.is_dictionary(type):
        return as_text(array.dictionary_decode(), target)
    if _is_list(type) and target.element is not None:
        elements = as_text(array.flatten(), target.element).to_pylist()
        ends = compute.cumulative_sum(array.value_lengths().fill_null(0)).to_pylist()
        extents = zip(array.is_valid().to_pylist(), pairwise([0, *ends]), strict=True)
        texts = [
            array_text(elements[low:high]) if valid else None for valid, (low, high) in extents
        ]
    elif pa.types.is_nested(type):
        texts = [
            None if each is None else _json(_finite(each)).decode() for each in _documents(array)
        ]
    elif type == pa.binary(12) and target.base == t.INTERVAL:  # Parquet's own.
        spans = (struct.unpack("<3I", each) if each else None for each in array.to_pylist())
        texts = ["{} months {} days {} milliseconds".format(*n) if n else None for n in spans]
    elif pa.types.is_duration(type):
        counts, unit = array.view(pa.int64()).to_pylist(), _UNITS[type.unit]
        texts = [None if each is None else duration_text(each * unit) for each in counts]
    elif sql_type(type) == t.BYTEA and target.base not in (*t.STRING_TYPES, *t.JSON_TYPES):
        start = "" if target == t.UUID else "\\x"
        texts = [None if each is None else start + each.hex() for each in array.to_pylist()]
    elif pa.types.is_date(type) or pa.types.is_timestamp(type):
        return _moments_as_text(array.cast(pa.date32()) if type == pa.date64() else array)
    elif pa.types.is_floating(type) and target in t.INTEGER_TYPES:  # pandas has them for NULL.
        numbers = array.to_pylist()
        texts = [n if n is None else str(int(n) if n.is_integer() else n) for n in numbers]
    elif sql_type(type) == t.BYTEA:
        return array.cast(pa.binary()).view(pa.string())  # What is not UTF-8 is found cell by cell.
    else:
        return (array.cast(pa.float32()) if type == pa.float16() else array).cast(pa.string())
    return pa.array(texts, pa.string())


def _documents(array: Any) -> list[Any]:
    try:
        with suppress(KeyError, TypeError):  # Else its maps stay lists of pairs.
            return list(array.to_pylist(maps_as_pydicts="strict"))
        return list(array.to_pylist())
    except (OverflowError, ValueError) as error:
        message = f"a nested value of type {array.type} cannot be written as JSON: {error}"
        raise SqlState.DATA_EXCEPTION.error(message) from None


def _finite(value: object) -> object:
    """JSON has no NaN or infinity, and so they become strings."""
    if isinstance(value, dict):
        return {key if isinstance(key, str) else str(key): _finite(v) for key, v in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_finite, value))
    return format_double(value) if isinstance(value, float) and not isfinite(value) else value


def _moments_as_text(array: Any) -> Any:
    """Arrow spells only the years 1 to 9999 as SQL does."""
    is_date, zone = array.type == pa.date32(), "Z" if getattr(array.type, "tz", None) else ""
    numbers = array.view(pa.int32() if is_date else pa.int64())
    unit = DAY * 1000 if is_date else _UNITS[array.type.unit]
    low, high = (each or 0 for each in compute.min_max(numbers).as_py().values())
    if low * unit in _USUAL_NANOSECONDS and high * unit in _USUAL_NANOSECONDS:
        naive = array if is_date else array.view(pa.timestamp(array.type.unit))
        return compute.binary_join_element_wise(naive.cast(pa.string()), zone, "")

    def spelt(number: int) -> str:
        if abs(number) >= 2 ** (numbers.type.bit_width - 1) - 1:
            return "infinity" if number > 0 else "-infinity"
        moment = number * unit // 1000 + UNIX_EPOCH
        return format_date(moment // DAY) if is_date else f"{format_timestamp(moment)} {zone}"

    return pa.array([None if n is None else spelt(n) for n in numbers.to_pylist()], pa.string())


def duration_text(nanoseconds: int) -> str:
    seconds, fraction = divmod(abs(nanoseconds), _UNITS["s"])
    clock = f"{seconds // 3600}:{seconds // 60 % 60:02}:{seconds % 60:02}.{fraction:09}"
    return "-" * (nanoseconds < 0) + clock


def text_chunks(file: Any, types: Sequence[SqlType], size: int) -> Iterator[Chunk]:
    """`types` are those of the columns that the file's are for."""
    groups = map(file.metadata.row_group, range(file.num_row_groups))
    row_bytes = max((each.total_byte_size // max(each.num_rows, 1) for each in groups), default=0)
    rows, line = max(min(size // (2 * row_bytes + 1), _MOST_BATCH_ROWS), 1), 1
    for batch in file.iter_batches(rows, use_threads=False):
        cells = [_escaped(as_text(*pair)) for pair in zip(batch.columns, types, strict=True)]
        joined = compute.binary_join_element_wise(*cells, "\t").cast(pa.binary()).to_pylist()
        text = b"\n".join([*joined, b""]).decode(errors="surrogateescape")
        yield Chunk(text, line, len(joined))
        line += len(joined)


def _escaped(texts: Any) -> Any:
    content = texts.buffers()[2]
    present = b"" if content is None else content.to_pybytes()
    for character, escape in _ESCAPES.items():
        if character.encode() in present:
            texts = compute.replace_substring(texts, character, escape)
    return texts.fill_null("\\N")
