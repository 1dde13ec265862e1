"""IN, ANY and ALL.

PostgreSQL prints `x IN (1, 2)` as `x = ANY (ARRAY[1, 2])`, so dumps of views and checks hold
that form. It is read back into the list that it came from.
"""

from __future__ import annotations

from typing import Literal

from msgspec.structs import replace

from splicepy.sql.expressions.base import Reader
from splicepy.sql.syntax.queries import (
    ArrayConstructor,
    Cast,
    Constant,
    Expression,
    InList,
    Logical,
    Quantified,
    QuantifiedArray,
    TypeName,
)


def read_in(reader: Reader, operand: Expression, negated: bool, position: int) -> Expression:
    if not reader.at_enclosed_query():
        return InList(operand, reader.enclosed(reader.expressions), negated, position)
    test = Quantified(operand, "=", "any", reader.subquery(), position)
    return Logical("not", (test,), position) if negated else test


def read_quantified(
    reader: Reader, operand: Expression, operator: str, position: int
) -> Expression:
    every = reader.advance().key == "all"
    quantifier: Literal["any", "all"] = "all" if every else "any"
    if reader.at_enclosed_query():
        return Quantified(operand, operator, quantifier, reader.subquery(), position)
    array = reader.enclosed(reader.expression)
    if operator == ("<>" if every else "=") and (items := _listed_constants(array)):
        return InList(operand, items, every, position)
    return QuantifiedArray(operand, operator, quantifier, array, position)


def _listed_constants(array: Expression) -> tuple[Expression, ...]:
    """The items of `ARRAY[a, b]` or `ARRAY[a, b]::type[]`, if all are scalar constants."""
    element = None
    if isinstance(array, Cast) and array.type.array:
        element = replace(array.type, array=False)
        array = array.operand
    if not isinstance(array, ArrayConstructor) or not all(map(_is_scalar, array.items)):
        return ()
    if element is None:
        if not all(
            isinstance(item, Constant) and item.kind in ("string", "null") for item in array.items
        ):
            return array.items
        element = TypeName("text")  # A list would take the operand's type; an array does not.
    return tuple(Cast(item, element, element.position) for item in array.items)


def _is_scalar(item: Expression) -> bool:
    while isinstance(item, Cast) and not item.type.array and not item.type.name.startswith("_"):
        item = item.operand
    return isinstance(item, Constant)
