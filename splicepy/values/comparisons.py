"""The six comparison operators of every type."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator
from functools import partial
from itertools import product

from msgspec.structs import replace

from splicepy.errors import SqlState
from splicepy.values import types as t
from splicepy.values.failures import no_equality, no_ordering
from splicepy.values.routines import ANYARRAY, ANYENUM, Function, Template
from splicepy.values.types import SqlType, Value, comparison_key

_Compare = Callable[[Value, Value], bool]
_OPERATORS: tuple[tuple[str, str, _Compare], ...] = (
    ("=", "==", operator.eq),
    ("<>", "!=", operator.ne),
    ("<", "<", operator.lt),
    ("<=", "<=", operator.le),
    (">", ">", operator.gt),
    (">=", ">=", operator.ge),
)
_ALONE = (t.BOOLEAN, t.NUMERIC, t.TEXT, t.CHAR, t.BYTEA, t.UUID, t.OID, t.XID, t.ACLITEM)
_TEMPORAL = (t.DATE, t.TIME, t.TIMETZ, t.TIMESTAMP, t.TIMESTAMPTZ, t.INTERVAL)


def _by_key(compare: _Compare, key: Callable[[Value], Value]) -> _Compare:
    return lambda left, right: compare(key(left), key(right))


def _comparison(
    symbol: str, python: str, compare: _Compare, operands: tuple[SqlType, ...]
) -> Function:
    key = comparison_key(operands[0])
    return Function(
        symbol,
        operands,
        t.BOOLEAN,
        _by_key(compare, key) if key else compare,
        can_fail=False,
        inline=None if key else f"{{0}} {python} {{1}}",
        comparison=symbol,
    )


def _check_comparable(symbol: str, left: SqlType, right: SqlType) -> None:
    if left.element and right.element:
        _check_comparable(symbol, left.element, right.element)
    elif left.fields is not None and right.fields is not None:
        pairs = zip(left.fields, right.fields, strict=False)
        for place, ((_, first), (_, second)) in enumerate(pairs, 1):
            if first.oid != second.oid:
                raise SqlState.DATATYPE_MISMATCH.error(
                    f"cannot compare dissimilar column types {t.format_type(first)} and "
                    f"{t.format_type(second)} at record column {place}"
                )
            _check_comparable(symbol, first, second)
        if len(left.fields) != len(right.fields):
            raise SqlState.DATATYPE_MISMATCH.error(
                "cannot compare record types with different numbers of columns"
            )
    elif not t.is_comparable(left):
        raise no_equality(left) if symbol in ("=", "<>") else no_ordering(left)


def _checked_comparison(
    symbol: str, python: str, compare: _Compare, operands: tuple[SqlType, ...]
) -> Function:
    _check_comparable(symbol, *operands)
    return _comparison(symbol, python, compare, operands)


def routines() -> Iterator[Function | Template]:
    for spelling in _OPERATORS:
        for operands in (
            *product(t.INTEGER_TYPES, repeat=2),
            *product((t.REAL, t.DOUBLE), repeat=2),
            *((t.NAME, t.NAME), (t.NAME, t.TEXT), (t.TEXT, t.NAME), (t.SINGLE_CHAR,) * 2),
            *((type, type) for type in (*_ALONE, *_TEMPORAL, *t.VECTOR_TYPES)),
        ):
            yield _comparison(*spelling, operands)
        if spelling[0] not in ("=", "<>"):  # By bytes, which is how all text compares here.
            for type in (t.TEXT, t.CHAR):
                yield replace(_comparison(*spelling, (type, type)), name=f"~{spelling[0]}~")
        # That jsonb's are Templates puts off importing its modules.
        for type in (ANYARRAY, ANYENUM, t.RECORD, t.JSONB):
            yield Template(spelling[0], (type, type), partial(_checked_comparison, *spelling))
