"""Enumerated types.

Invariant: a label keeps its position for the life of its type, and a value is that position. So
adding or renaming a label changes no stored row and no index.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from decimal import Decimal

from msgspec.structs import replace

from splicepy.errors import DatabaseError, SqlState
from splicepy.values import numerics
from splicepy.values.routines import ANYENUM, Environment, Function, Template, Volatility
from splicepy.values.types import MAX_NAME_BYTES, Row, SqlType, Value, array_of, format_type

MAX_SPLITS = 1000  # How often the gap between two neighbouring labels can be halved.
_HALF = Decimal("0.5")


def _check_label(label: str) -> str:
    if len(label.encode()) > MAX_NAME_BYTES:
        raise SqlState.INVALID_NAME.error(
            f'invalid enum label "{label}"',
            detail=f"Labels must be {MAX_NAME_BYTES} bytes or less.",
        )
    return label


def _positions(type: SqlType) -> dict[str, Decimal]:
    assert type.labels is not None
    return dict(type.labels)


def _with_positions(type: SqlType, positions: dict[str, Decimal]) -> SqlType:
    return replace(type, labels=tuple(sorted(positions.items(), key=lambda label: label[1])))


def _exists(label: str) -> DatabaseError:
    return SqlState.DUPLICATE_OBJECT.error(f'enum label "{label}" already exists')


def _position_of(positions: dict[str, Decimal], label: str) -> Decimal:
    if label not in positions:
        raise SqlState.INVALID_PARAMETER_VALUE.error(f'"{label}" is not an existing enum label')
    return positions[label]


def enum_type(name: str, oid: int, labels: Iterable[str]) -> SqlType:
    positions: dict[str, Decimal] = {}
    for label in labels:
        if _check_label(label) in positions:
            raise SqlState.UNIQUE_VIOLATION.error(f'enum label "{label}" is given more than once')
        positions[label] = Decimal(len(positions) + 1)
    return _with_positions(SqlType(name, oid), positions)


def add_label(
    type: SqlType, label: str, neighbour: str | None = None, before: bool = False
) -> SqlType:
    """The type with `label` after `neighbour`, or before it; with no neighbour, at the end."""
    positions = _positions(type)
    if _check_label(label) in positions:
        raise _exists(label)
    taken = positions.values()
    if neighbour is None:
        beside = max(taken, default=numerics.ZERO)
    else:
        beside = _position_of(positions, neighbour)
    beyond = [each for each in taken if (each < beside if before else each > beside)]
    if beyond:
        total = numerics.EXACT.add(beside, beyond[-1] if before else beyond[0])
        position = numerics.canonical(numerics.EXACT.multiply(total, _HALF))
        if -int(position.as_tuple().exponent) > MAX_SPLITS:
            raise SqlState.PROGRAM_LIMIT_EXCEEDED.error(
                f"cannot add more than {MAX_SPLITS} enum labels at one place"
            )
    else:
        position = Decimal(int(beside) + (-1 if before else 1))
    return _with_positions(type, {**positions, label: position})


def rename_label(type: SqlType, old: str, new: str) -> SqlType:
    positions = _positions(type)
    position = _position_of(positions, old)
    if _check_label(new) in positions:
        raise _exists(new)
    del positions[old]
    return _with_positions(type, {**positions, new: position})


def parser(type: SqlType) -> Callable[[str, Environment], Value]:
    positions = _positions(type)

    def parse(text: str, environment: Environment) -> Decimal:
        if text not in positions:
            raise SqlState.INVALID_TEXT_REPRESENTATION.error(
                f'invalid input value for enum {format_type(type)}: "{text}"'
            )
        return positions[text]

    return parse


def formatter(type: SqlType) -> Callable[[Value, Environment], str]:
    labels = {position: label for label, position in _positions(type).items()}

    def write(value: Decimal, environment: Environment) -> str:
        if value not in labels:
            raise SqlState.UNSAFE_NEW_ENUM_VALUE_USAGE.error(
                f"a value of enum {format_type(type)} is newer than this use of the type"
            )
        return labels[value]

    return write


def _end(name: str, place: int) -> Template:
    def instantiate(types: tuple[SqlType, ...]) -> Function:
        values = list(_positions(types[0]).values())

        def end(ignored: Value) -> Decimal:
            if not values:
                raise SqlState.OBJECT_NOT_IN_PREREQUISITE_STATE.error(
                    f"enum {format_type(types[0])} contains no values"
                )
            return values[place]

        return Function(name, types, types[0], end, strict=False, volatility=Volatility.STABLE)

    return Template(name, (ANYENUM,), instantiate)


def _range(types: tuple[SqlType, ...]) -> Function:
    values = tuple(_positions(types[0]).values())

    def between(first: Value, last: Value) -> Row:
        return tuple(
            v for v in values if (first is None or first <= v) and (last is None or v <= last)
        )

    call: Callable[..., Row] = between if len(types) == 2 else lambda ignored: values
    result = array_of(types[0])
    return Function("enum_range", types, result, call, strict=False, volatility=Volatility.STABLE)


def routines() -> Iterator[Template]:
    yield _end("enum_first", 0)
    yield _end("enum_last", -1)
    yield Template("enum_range", (ANYENUM,), _range)
    yield Template("enum_range", (ANYENUM, ANYENUM), _range)
