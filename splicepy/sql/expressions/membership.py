"""IN, ANY and ALL."""

from __future__ import annotations

from typing import Literal

from splicepy.sql.expressions.base import Reader
from splicepy.sql.syntax.queries import (
    Expression,
    InList,
    Logical,
    Quantified,
    QuantifiedArray,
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
    return QuantifiedArray(operand, operator, quantifier, array, position)
