"""Results as Arrow tables. A column's type and values do not depend on the engine that ran."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import pyarrow as pa
from pyarrow import compute

from splicepy.cache.arrays import Array
from splicepy.errors import DatabaseError, SqlState
from splicepy.executor.columnar.answers import Answer, Field
from splicepy.executor.runtime.spool import chunks
from splicepy.planner.columnar.terms import Kind
from splicepy.storage.forms import WIDE_DIGITS
from splicepy.values import types as t
from splicepy.values.gregorian import DAY, UNIX_EPOCH
from splicepy.values.numerics import scale_of
from splicepy.values.routines import Environment
from splicepy.values.text import formatter
from splicepy.values.types import Row, SqlType, Value

_WIDEST_DIGITS = 76
PLAIN = {
    t.BOOLEAN: pa.bool_(),
    t.SMALLINT: pa.int16(),
    t.INTEGER: pa.int32(),
    t.BIGINT: pa.int64(),
    t.OID: pa.uint32(),
    t.REAL: pa.float32(),
    t.DOUBLE: pa.float64(),
    t.BYTEA: pa.binary(),
    **dict.fromkeys((*t.STRING_TYPES, t.NAME), pa.string()),
}
# Each with what is added to the engine's integer, and the least and greatest that it may be.
MOMENTS = {
    t.DATE: (pa.date32(), -UNIX_EPOCH // DAY, 1 - 2**31, 2**31 - 2 + UNIX_EPOCH // DAY),
    t.TIME: (pa.time64("us"), 0, 0, DAY - 1),
    t.TIMESTAMP: (pa.timestamp("us"), -UNIX_EPOCH, 1 - 2**63, 2**63 - 2 + UNIX_EPOCH),
    t.TIMESTAMPTZ: (pa.timestamp("us", "UTC"), -UNIX_EPOCH, 1 - 2**63, 2**63 - 2 + UNIX_EPOCH),
}


class Exporter:
    def __init__(
        self,
        names: Sequence[str],
        types: Sequence[SqlType],
        host: Environment,
        for_parquet: bool = False,
    ) -> None:
        """Parquet has no type for intervals, which then become text, but has one for JSON."""
        self._names, self._types, self._host = names, types, host
        self._for_parquet = for_parquet

    def of_rows(self, rows: Iterable[Row]) -> Any:
        def pieces(chunk: list[Row]) -> list[Callable[[], Array]]:
            columns = zip(self._types, zip(*chunk, strict=True), strict=True)
            return [partial(self.of_values, type, values) for type, values in columns]

        return self._table(map(pieces, chunks(rows)))

    def of_answer(self, answer: Answer, places: Sequence[int]) -> Any:
        """`places` says which of the answer's columns each of ours is."""
        fields = map(answer.fields, answer.batches.all())
        return self._table([partial(self._of_field, each[n]) for n in places] for each in fields)

    def _table(self, pieces: Iterator[list[Callable[[], Array]]]) -> Any:
        columns = [[self.of_values(type, ())] for type in self._types]
        for makers in pieces:
            for name, column, make in zip(self._names, columns, makers, strict=True):
                try:
                    column.append(make())
                except (pa.ArrowInvalid, OverflowError, ValueError):
                    raise beyond_arrow(name) from None
        joined = list(map(_joined, self._names, self._types, columns))
        return pa.Table.from_arrays(joined, list(self._names))

    def _of_field(self, field: Field) -> Array:
        type, term, array = field.type.base, field.term, field.array
        if term.kind is Kind.CHAR and field.shown is None:
            return compute.utf8_rpad(array, int(term.shown or 0))
        if type == t.NUMERIC and term.kind is Kind.NUMERIC and term.scale <= WIDE_DIGITS:
            with suppress(pa.ArrowInvalid):  # A total may have more digits than the type says.
                return _rescaled(field)
        elif term.kind not in (Kind.CHAR, Kind.OPAQUE):
            if type in MOMENTS:
                return as_moments(type, array)
            if type in PLAIN:
                return array.cast(PLAIN[type])
        return self.of_values(field.type, field.values())

    def of_values(self, type: SqlType, values: Sequence[Value]) -> Array:
        base = type.base
        if base in PLAIN:
            return pa.array(values, PLAIN[base])
        if base in MOMENTS:
            return as_moments(base, pa.array(values, pa.int64()))
        if base == t.NUMERIC:
            return _decimals(values)
        if base == t.UUID:
            return pa.array(values, pa.uuid())
        if base == t.INTERVAL and not self._for_parquet:
            spans = [span and (span[0], span[1], span[2] * 1000) for span in values]
            return pa.array(spans, pa.month_day_nano_interval())
        if base in (t.JSON, t.JSONB) and self._for_parquet:
            return pa.array(values, pa.json_())
        if type.element is not None:
            return self._lists(type.element, values)
        write = formatter(type)
        return pa.array([None if v is None else write(v, self._host) for v in values], pa.string())

    def _lists(self, element: SqlType, arrays: Sequence[Row | None]) -> Array:
        elements: list[Value] = []
        offsets = [0]
        for array in arrays:
            if len(t.array_bounds(array or ())) > 1:
                raise ValueError
            elements += array or ()
            offsets.append(len(elements))
        nulls = pa.array([array is None for array in arrays], pa.bool_())
        items = self.of_values(element, elements)
        return pa.ListArray.from_arrays(pa.array(offsets, pa.int32()), items, mask=nulls)


def _rescaled(field: Field) -> Array:
    """At the greatest scale that any of its values has."""
    digits = field.array.cast(pa.decimal128(WIDE_DIGITS, 0))
    digits.validate(full=True)
    scale = 0
    if digits.null_count < len(digits):
        scale = int(field.term.shown) if field.shown is None else _greatest_scale(field)
    numbers = digits.view(pa.decimal128(WIDE_DIGITS, field.term.scale))
    return numbers.cast(pa.decimal128(WIDE_DIGITS, scale))


def _greatest_scale(field: Field) -> int:
    return int(compute.max(compute.filter(field.shown, field.array.is_valid())).as_py())


def as_moments(type: SqlType, array: Array) -> Array:
    arrow_type, shift, least, greatest = MOMENTS[type]
    low, high = compute.min_max(array).as_py().values()
    if low is not None and (low < least or high > greatest):
        raise ValueError
    integers = compute.add(array.cast(pa.int64()), shift)
    return integers.cast(pa.int32() if type == t.DATE else pa.int64()).view(arrow_type)


def decimal_type(whole_digits: int, scale: int) -> Any:
    if whole_digits + scale <= WIDE_DIGITS:
        return pa.decimal128(WIDE_DIGITS, scale)
    return pa.decimal256(_WIDEST_DIGITS, scale)


def _decimals(values: Sequence[Value]) -> Array:
    present = [value for value in values if value is not None]
    if not all(value.is_finite() for value in present):
        raise ValueError
    scale = max(map(scale_of, present), default=0)
    whole_digits = max((value.adjusted() + 1 for value in present if value), default=0)
    if max(whole_digits, 0) + scale > _WIDEST_DIGITS:
        raise ValueError
    return pa.array(values, decimal_type(max(whole_digits, 0), scale))


def _joined(name: str, type: SqlType, pieces: list[Array]) -> Array:
    """One column, whose pieces may have needed different scales."""
    element = type.element or type
    if element.base != t.NUMERIC:
        return pa.chunked_array(pieces[1:], pieces[0].type)
    numbers = [piece.values if type.element else piece for piece in pieces]
    precision, scale = element.modifiers or (0, -1)
    if 0 <= scale <= precision <= _WIDEST_DIGITS:
        common = (pa.decimal128 if precision <= WIDE_DIGITS else pa.decimal256)(precision, scale)
    else:
        extremes = (v for each in numbers for v in compute.min_max(each).as_py().values() if v)
        whole_digits = max((max(value.adjusted() + 1, 0) for value in extremes), default=0)
        common = decimal_type(whole_digits, max(each.type.scale for each in numbers))
    common = pa.list_(common) if type.element else common
    try:
        return pa.chunked_array([piece.cast(common) for piece in pieces[1:]], common)
    except pa.ArrowInvalid:
        raise beyond_arrow(name) from None


def beyond_arrow(name: str) -> DatabaseError:
    return SqlState.DATA_EXCEPTION.error(
        f'column "{name}" has a value that Arrow cannot hold',
        detail="Infinite dates, the time 24:00, arrays of several dimensions, and numerics that are"
        f" not finite or have over {_WIDEST_DIGITS} digits cannot be given.",
        hint="Cast the column to text, or to double precision.",
    )
