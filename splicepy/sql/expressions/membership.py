"""IN, ANY and ALL.

There are no arrays, but PostgreSQL prints `x IN (1, 2)` as `x = ANY (ARRAY[1, 2])`, so dumps of
views and checks hold that form. It is read back into the list that it came from.
"""

from __future__ import annotations

from splicepy.sql.expressions.base import Reader
from splicepy.sql.expressions.operands import REFUSED
from splicepy.sql.expressions.type_names import read_element_type
from splicepy.sql.syntax.queries import (
    Cast,
    Constant,
    Expression,
    InList,
    Logical,
    Quantified,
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
    if reader.at_enclosed_query():
        return Quantified(operand, operator, "all" if every else "any", reader.subquery(), position)
    if operator == ("<>" if every else "=") and _at_listed_array(reader):
        return InList(operand, _listed_array(reader), every, position)
    reader.refuse(f"{'ALL' if every else 'ANY'} over an array", position)
    reader.enclosed(reader.expression)
    return REFUSED


def _at_listed_array(reader: Reader) -> bool:
    """Whether `(ARRAY[a, b])` is next, or `((ARRAY[a, b])::type[])`."""
    if not (reader.at("(", "array", "[") or reader.at("(", "(", "array", "[")):
        return False
    tokens, is_cast = reader.tokens, reader.peek().key == "("
    first, last = reader.index + 3 + is_cast, reader.token.closer
    if is_cast:
        if [token.key for token in tokens[last - 2 : last]] != ["[", "]"]:
            return False
        inner = reader.peek().closer
        if inner >= last or tokens[inner + 1].key != "::":
            return False
        last = inner
    brackets = [token.key for token in tokens[first:last] if token.key in ("[", "]")]
    return brackets == ["]"] and tokens[last - 1].key == "]" and last - 1 > first


def _listed_array(reader: Reader) -> tuple[Expression, ...]:
    reader.expect("(")
    is_cast = reader.take("(")
    reader.expect("array", "[")
    items = reader.expressions()
    reader.expect("]", ")")
    if is_cast:
        reader.expect("::")
        element = read_element_type(reader)
        reader.expect("[", "]", ")")
    elif all(isinstance(item, Constant) and item.kind in ("string", "null") for item in items):
        element = TypeName("text")  # A list would take the operand's type; an array does not.
    else:
        return items
    return tuple(Cast(item, element, element.position) for item in items)
