"""Approximate counts of distinct values that can be merged: Apache DataSketches' theta sketch.

Invariant: a sketch's bytes are a function of the set of values. It holds their 4,096 smallest
hashes in order, and the next smallest as its threshold, however it was put together.

Users store sketches, so what `_item` gives for a value is a stored format.
"""

from __future__ import annotations

import struct
from collections.abc import Callable, Iterable, Iterator
from decimal import Decimal
from functools import cache
from typing import Any, TypeAlias

from splicepy.errors import SqlState
from splicepy.extras import require_extra
from splicepy.values import gregorian
from splicepy.values import types as t
from splicepy.values.failures import no_equality
from splicepy.values.routines import ANY, AggregateFunction, Function, Template, identity
from splicepy.values.types import Row, SqlType, Value

Item: TypeAlias = int | str  # What the library hashes: 64 bits, or text that is not empty.
# Items and sketches not yet folded together. Plain data, so it can be measured, spilled and sent.
State: TypeAlias = tuple[set[Item], list[bytes]] | None

_SIZE_BITS = 12
KEPT_HASHES = 2**_SIZE_BITS
_MOST_ITEMS, _MOST_SKETCHES = 2 * KEPT_HASHES, 16  # That a state holds.
_NO_THRESHOLD = 2**63 - 1
_EMPTY = b"\x01\x03\x03\x00\x00\x1e\xcc\x93"
# After the header's length: format 3, compact, read-only and ordered, with the default seed.
_SIGNATURE = b"\x03\x03\x00\x00\x1a\xcc\x93"


@cache
def _library() -> Any:
    require_extra("sketches", "counting distinct values approximately")
    import datasketches

    return datasketches


def _whole_item(number: int) -> Item:
    return number if -(2**63) <= number < 2**63 else _decimal_item(Decimal(number))


def _decimal_item(number: Decimal) -> Item:
    if not number.is_finite():
        return str(number)
    if number.adjusted() < 19 or not number:
        whole, denominator = number.as_integer_ratio()
        if denominator == 1 and -(2**63) <= whole < 2**63:
            return whole
    plain = f"{number:f}"
    return plain.rstrip("0").rstrip(".") if "." in plain else plain


def _float_item(number: float) -> Item:
    if number.is_integer() and abs(number) <= 2**63:
        return _whole_item(int(number))
    return _decimal_item(Decimal(float.__repr__(number)))


def _date_item(day: int) -> Item:
    """That of the timestamp which it equals."""
    if gregorian.is_finite_date(day):
        return _whole_item(day * gregorian.DAY)
    return gregorian.TIMESTAMP_INFINITY if day > 0 else gregorian.TIMESTAMP_MINUS_INFINITY


def _text_item(text: str) -> Item:
    return text or "\0"  # The library skips empty text, and no text holds this character.


def _joined(parts: Iterable[Item | None]) -> str:
    return "".join("-" if part is None else f"{len(str(part))}:{part}" for part in parts)


def _array_item(element: Callable[[Value], Item]) -> Callable[[Row], Item]:
    def item(array: Row) -> Item:
        bounds = _joined(number for pair in t.array_bounds(array) for number in pair)
        return f"[{bounds}]{_joined(None if each is None else element(each) for each in array)}"

    return item


def _record_item(fields: list[Callable[[Value], Item]]) -> Callable[[Row], Item]:
    def item(record: Row) -> Item:
        pairs = zip(fields, record, strict=True)
        return f"({_joined(None if each is None else field(each) for field, each in pairs)})"

    return item


def _plain_item(value: int | str | bytes) -> Item:
    if isinstance(value, int):
        return _whole_item(int(value))
    return _text_item(value.hex() if isinstance(value, bytes) else value)


def _item(type: SqlType) -> Callable[[Value], Item]:
    """Gives one item for values that SQL calls equal, also across the types of numbers."""
    if type.element is not None:
        return _array_item(_item(type.element))
    if type.fields is not None:
        return _record_item([_item(field) for _, field in type.fields])
    if type.base in (*t.INTEGER_TYPES, t.TIMESTAMP, t.TIMESTAMPTZ):
        return identity
    if type.base == t.NUMERIC or type.labels is not None:
        return _decimal_item
    if type in (t.REAL, t.DOUBLE):
        return _float_item
    if type == t.DATE:
        return _date_item
    if key := t.comparison_key(type):
        return lambda value: _plain_item(key(value))
    return _text_item if type.base in t.STRING_TYPES else _plain_item


def _is_sketch(data: bytes) -> bool:
    """The library trusts what it reads, so only what `_sketch` could have made gets there."""
    import numpy

    words, extra = divmod(len(data), 8)
    if extra or data[1:8] != _SIGNATURE or not 1 <= data[0] <= 3 or words <= data[0]:
        return data == _EMPTY
    count, threshold = words - data[0], _NO_THRESHOLD
    if data[0] == 3:
        (threshold,) = struct.unpack_from("<q", data, 16)
    header = 1 if count == 1 else 2 if threshold == _NO_THRESHOLD else 3
    if header != data[0] or count > KEPT_HASHES or (header == 3 and count < KEPT_HASHES):
        return False
    if header > 1 and data[8:16] != struct.pack("<q", count):
        return False
    hashes = numpy.frombuffer(data, "<i8", offset=8 * header)
    return bool(hashes[0] > 0 and hashes[-1] < threshold and (hashes[:-1] < hashes[1:]).all())


def _checked(data: bytes) -> bytes:
    _library()
    if not _is_sketch(data):
        raise SqlState.INVALID_BINARY_REPRESENTATION.error(
            "value is not a sketch", hint="Sketches are made by distinct_sketch and sketch_union."
        )
    return data


def _sketch(state: State) -> bytes:
    library, (items, sketches) = _library(), state or ((), ())
    union = library.theta_union(_SIZE_BITS)  # Unlike a sketch, it trims its result to the size.
    if items:
        fresh = library.update_theta_sketch(_SIZE_BITS)
        update = fresh.update
        for item in items:
            update(item)
        union.update(fresh)
    for data in sketches:
        union.update(library.compact_theta_sketch.deserialize(data))
    return bytes(union.get_result(ordered=True).serialize())


def _estimate(data: bytes) -> int:
    estimate: float = _library().compact_theta_sketch.deserialize(data).get_estimate()
    return min(round(estimate), 2**63 - 1)


def _count(state: State) -> int:
    return _estimate(_sketch(state))


def _bounded(state: tuple[set[Item], list[bytes]]) -> State:
    is_full = len(state[0]) > _MOST_ITEMS or len(state[1]) > _MOST_SKETCHES
    return (set(), [_sketch(state)]) if is_full else state


def _merge(first: State, second: State) -> State:
    one, other = first or (set(), []), second or (set(), [])
    return _bounded((one[0] | other[0], one[1] + other[1]))


def _add_sketch(state: State, data: bytes) -> State:
    state = state or (set(), [])
    state[1].append(_checked(data))
    return _bounded(state)


def _of_values(name: str, result: SqlType, finish: Callable[[State], Value]) -> Template:
    def instantiate(types: tuple[SqlType, ...]) -> AggregateFunction:
        if not t.is_comparable(types[0]):
            raise no_equality(types[0])
        item = _item(types[0])

        def step(state: State, value: Value) -> State:
            if state is None:
                return {item(value)}, []
            items = state[0]
            items.add(item(value))
            return state if len(items) <= _MOST_ITEMS else _bounded(state)

        return AggregateFunction(name, types, result, None, step, _merge, finish)

    return Template(name, (ANY,), instantiate)


def routines() -> Iterator[AggregateFunction | Function | Template]:
    yield _of_values("approx_count_distinct", t.BIGINT, _count)
    yield _of_values("distinct_sketch", t.BYTEA, _sketch)
    yield AggregateFunction("sketch_union", (t.BYTEA,), t.BYTEA, None, _add_sketch, _merge, _sketch)
    yield Function("sketch_count", (t.BYTEA,), t.BIGINT, lambda data: _estimate(_checked(data)))
