"""Checking that values can be sorted or grouped, and making sort keys of them."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from splicepy.errors import SqlState
from splicepy.planner.expressions import Expr
from splicepy.planner.plans import SortKey
from splicepy.sql.syntax.queries import OrderItem
from splicepy.values.failures import no_equality
from splicepy.values.types import format_type, is_comparable


def require_equality(values: Iterable[Expr]) -> None:
    for value in values:
        if not is_comparable(value.type.base):
            raise no_equality(value.type.base)


def sort_keys(items: Sequence[OrderItem], values: Sequence[Expr]) -> tuple[SortKey, ...]:
    keys = []
    for item, value in zip(items, values, strict=True):
        if not is_comparable(value.type.base):
            raise SqlState.UNDEFINED_FUNCTION.error(
                f"could not identify an ordering operator for type {format_type(value.type.base)}"
            )
        keys.append(SortKey(value, item.descending, item.nulls_first))
    return tuple(keys)


def without_repeats(keys: Iterable[SortKey]) -> tuple[SortKey, ...]:
    """A value that has been sorted by once can break no more ties."""
    first: dict[Expr, SortKey] = {}
    for key in keys:
        first.setdefault(key.value, key)
    return tuple(first.values())
