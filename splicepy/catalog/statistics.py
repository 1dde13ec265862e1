"""What ANALYZE learns about a table. It only steers plans, so it may be stale or absent."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from splicepy.catalog.constants import dump_value, load_value
from splicepy.values.types import SqlType, Value, comparison_key

STATISTICS_STORAGE = 2
_FORMAT = b"\x01"
_BUCKETS = 64
_COMMON_VALUES = 32
_LONGEST_KEPT = 100  # Longer strings are cut, so that statistics stay small.


class ColumnStatistics(Struct, frozen=True):
    """Values are held as their comparison keys."""

    type_oid: int  # A column that is rolled back gives its id to the next one.
    null_fraction: float
    distinct: float
    common_values: tuple[Value, ...]
    common_fractions: tuple[float, ...]
    bounds: tuple[Value, ...]  # Cut the non-NULL values into buckets of equal size.


class TableStatistics(Struct, frozen=True):
    rows: int
    columns: dict[int, ColumnStatistics]
    changes: int = 0  # Rows written since these were gathered.


UNKNOWN_TABLE = TableStatistics(1000, {})


def summarize(column_type: SqlType, sample: Sequence[Value], rows: int) -> ColumnStatistics:
    """Describe a column of `rows` values from a uniform sample of them."""
    key = comparison_key(column_type) or (lambda value: value)
    values = sorted(key(value) for value in sample if value is not None)
    if not values:
        return ColumnStatistics(column_type.oid, 1.0, 1.0, (), (), ())
    counts = Counter(values)
    seen, total = len(values), rows * len(values) / len(sample)
    once = sum(count == 1 for count in counts.values())
    # Haas and Stokes's estimator: values seen only once hint at others not seen at all.
    distinct = seen * len(counts) / (seen - once + once * seen / total)
    threshold = 0 if len(counts) <= _COMMON_VALUES else max(2, 2 * seen / len(counts))
    common = [pair for pair in counts.most_common(_COMMON_VALUES) if pair[1] > threshold]
    steps = min(_BUCKETS, seen)
    return ColumnStatistics(
        type_oid=column_type.oid,
        null_fraction=1 - seen / len(sample),
        distinct=distinct,
        common_values=tuple(_cut(value) for value, _ in common),
        common_fractions=tuple(count / len(sample) for _, count in common),
        bounds=tuple(_cut(values[(seen - 1) * step // steps]) for step in range(steps + 1)),
    )


def _cut(value: Value) -> Value:
    return value[:_LONGEST_KEPT] if isinstance(value, str | bytes) else value


def statistics_key(storage_id: int) -> bytes:
    return storage_id.to_bytes(8, "big")


def encode_statistics(statistics: TableStatistics) -> bytes:
    columns = {
        column_id: replace(
            column, common_values=dump_value(column.common_values), bounds=dump_value(column.bounds)
        )
        for column_id, column in statistics.columns.items()
    }
    return _FORMAT + msgspec.json.encode(replace(statistics, columns=columns))


def decode_statistics(row: bytes) -> TableStatistics:
    stored = msgspec.json.decode(row[1:], type=TableStatistics)
    columns = {
        column_id: replace(
            column,
            common_values=load_value(list(column.common_values)),
            bounds=load_value(list(column.bounds)),
        )
        for column_id, column in stored.columns.items()
    }
    return replace(stored, columns=columns)
