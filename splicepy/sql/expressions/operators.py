"""Operators, ranked as in PostgreSQL, and read by precedence climbing."""

from __future__ import annotations

from splicepy.sql.expressions.base import Reader
from splicepy.sql.expressions.calls import NORMAL_FORMS, read_normal_form
from splicepy.sql.expressions.intervals import cast_to
from splicepy.sql.expressions.membership import read_in, read_quantified
from splicepy.sql.expressions.operands import REFUSED, read_operand
from splicepy.sql.expressions.type_names import read_type
from splicepy.sql.limits import MAX_DEPTH, too_deep
from splicepy.sql.syntax.queries import (
    Between,
    Collate,
    Constant,
    Default,
    Expression,
    FunctionCall,
    Is,
    IsDistinct,
    Logical,
    Operator,
)

# From the loosest to the tightest. IS, COMPARISON and PATTERN do not chain: `a < b < c` is wrong.
OR, AND, NOT, IS, COMPARISON, PATTERN, OTHER, SUM, PRODUCT, POWER, ZONE, COLLATE, SIGN, CAST = (
    range(1, 15)
)
_PATTERN_WORDS = ("between", "in", "like", "ilike", "similar")
_RESTRICTED_RANKS = {
    "is": IS,
    **dict.fromkeys(("=", "<>", "<", ">", "<=", ">="), COMPARISON),
    "operator": OTHER,
    **dict.fromkeys("+-", SUM),
    **dict.fromkeys("*/%", PRODUCT),
    "^": POWER,
    "::": CAST,
}
_RANKS = {
    **_RESTRICTED_RANKS,
    "or": OR,
    "and": AND,
    "isnull": IS,
    "notnull": IS,
    **dict.fromkeys((*_PATTERN_WORDS, "not"), PATTERN),
    "at": ZONE,
    "collate": COLLATE,
}
_PATTERN_OPERATORS = {"like": "~~", "ilike": "~~*", "similar": "~"}
_QUANTIFIERS = ("any", "some", "all")
_BYTEWISE_COLLATIONS = ("C", "POSIX", "default", "ucs_basic", "C.utf8")

# What may follow an item of a select list, besides the end of the text.
AFTER_TARGET = frozenset(
    {",", ")", ";", "into", "from", "where", "group", "having", "window", "union", "intersect"}
    | {"except", "order", "limit", "offset", "fetch", "for", "on", "returning", "with"}
)


def read_expression(
    reader: Reader, floor: int = 0, *, restricted: bool = False, labelled: bool = False
) -> Expression:
    """Read an operand, and apply to it each following operator that ranks above `floor`.

    With `labelled`, a word such as AND that ends a select list's item is left as its label.
    """
    reader.nesting += 1
    if reader.nesting > MAX_DEPTH:
        raise too_deep()
    left = _prefixed(reader, restricted)
    height = 0
    while (rank := _rank(reader, restricted)) > floor and not (labelled and _at_label(reader)):
        height += 1
        if height > MAX_DEPTH:
            raise too_deep()
        if rank <= AND:
            left = _chain(reader, left, rank, labelled)
        elif rank == IS:
            left = _test(reader, left, restricted)
        elif rank == PATTERN:
            left = _pattern(reader, left)
        elif rank in (ZONE, COLLATE, CAST):
            left = _suffixed(reader, left)
        else:
            position = reader.token.position
            name = read_operator_name(reader)
            if reader.key in _QUANTIFIERS and not restricted:
                left = read_quantified(reader, left, name, position)
            else:
                left = Operator(name, (left, _right(reader, rank, restricted)), position)
    reader.nesting -= 1
    return left


def read_operator_name(reader: Reader) -> str:
    if not reader.take("operator"):
        return reader.require(lambda token: token.kind == "operator").value
    reader.expect("(")
    while reader.token.kind != "operator":
        position = reader.token.position
        if (schema := reader.name()) != "pg_catalog":
            reader.refuse(f'an operator of the schema "{schema}"', position)
        reader.expect(".")
    name = reader.advance().value
    reader.expect(")")
    return name


def read_collation(reader: Reader) -> str:
    """A collation's name. Those accepted all sort as text does anyway."""
    name = reader.object_name()
    if name.name not in _BYTEWISE_COLLATIONS or name.schema not in (None, "pg_catalog"):
        reader.refuse(f'the collation "{name.name}"', name.position)
    return name.name


def _rank(reader: Reader, restricted: bool) -> int:
    key = reader.key
    rank = (_RESTRICTED_RANKS if restricted else _RANKS).get(key)
    if rank is None:
        return OTHER if reader.token.kind == "operator" else 0
    if key == "not" and reader.peek().key not in _PATTERN_WORDS:
        return 0
    if key == "similar" and reader.peek().key != "to":  # As in substring(s SIMILAR p ESCAPE e).
        reader.valid_before = reader.index + 1
        return 0
    return rank


def _at_label(reader: Reader) -> bool:
    if reader.token.kind != "word" or reader.key in ("isnull", "notnull"):
        return False
    following = reader.peek()
    return following.key in AFTER_TARGET or following.kind == "end"


def _right(reader: Reader, rank: int, restricted: bool = False) -> Expression:
    operand = read_expression(reader, rank, restricted=restricted)
    if IS <= rank <= PATTERN and _rank(reader, restricted) == rank:
        raise reader.syntax_error()
    return operand


def _prefixed(reader: Reader, restricted: bool) -> Expression:
    token = reader.token
    key, position = token.key, token.position
    if not key:
        return read_operand(reader)
    if key == "-" or key == "+":
        reader.advance()
        operand = read_expression(reader, SIGN, restricted=restricted)
        if key == "-" and isinstance(operand, Constant) and operand.kind == "number":
            digits = operand.text
            return Constant(
                "number", digits[1:] if digits[0] == "-" else f"-{digits}", operand.position
            )
        return Operator(key, (operand,), position)
    if (token.kind == "operator" and key not in _RANKS) or reader.at("operator", "("):
        name = read_operator_name(reader)
        return Operator(name, (read_expression(reader, OTHER, restricted=restricted),), position)
    if not restricted:
        if reader.take("not"):
            return Logical("not", (read_expression(reader, NOT),), position)
        if reader.take("default"):
            return Default(position)
        if reader.take("unique"):
            reader.subquery()
            reader.refuse("the UNIQUE predicate", position)
            return REFUSED
    return read_operand(reader)


def _chain(reader: Reader, first: Expression, rank: int, labelled: bool) -> Logical:
    key, position = reader.key, reader.token.position
    operands = [first]
    while reader.key == key and not (labelled and _at_label(reader)):
        reader.advance()
        operands.append(read_expression(reader, rank))
    flat: list[Expression] = []
    for operand in operands:
        if isinstance(operand, Logical) and operand.operator == key:
            flat += operand.operands
        else:
            flat.append(operand)
    return Logical("and" if rank == AND else "or", tuple(flat), position)


def _test(reader: Reader, operand: Expression, restricted: bool) -> Expression:
    token = reader.advance()
    if token.key != "is":
        return Is(operand, "null", token.key == "notnull")
    negated = reader.take("not")
    if reader.take("distinct"):
        reader.expect("from")
        return IsDistinct(operand, _right(reader, IS, restricted), negated, token.position)
    if not restricted:
        for test in ("null", "true", "false", "unknown"):
            if reader.take(test):
                return Is(operand, test, negated)
        if reader.key in (*NORMAL_FORMS, "normalized"):
            form = () if reader.key == "normalized" else (read_normal_form(reader),)
            reader.expect("normalized")
            call = FunctionCall("is_normalized", (operand, *form), position=token.position)
            return Logical("not", (call,), token.position) if negated else call
    reader.expect("document")
    reader.refuse("IS DOCUMENT", token.position)
    return REFUSED


def _pattern(reader: Reader, operand: Expression) -> Expression:
    position = reader.token.position
    negated = reader.take("not")
    word = reader.advance().key
    if word == "in":
        return read_in(reader, operand, negated, position)
    if word == "between":
        symmetric = reader.take_any("symmetric", "asymmetric") == "symmetric"
        low = reader.restricted_expression()
        reader.expect("and")
        return Between(operand, low, _right(reader, PATTERN), negated, symmetric, position)
    name = "!" * negated + _PATTERN_OPERATORS[word]
    if word == "similar":
        reader.expect("to")
    elif reader.key in _QUANTIFIERS:
        return read_quantified(reader, operand, name, position)
    pattern = _right(reader, PATTERN)
    escape = (_right(reader, PATTERN),) if reader.take("escape") else ()
    if word == "similar" or escape:
        translator = "similar_to_escape" if word == "similar" else "like_escape"
        pattern = FunctionCall(translator, (pattern, *escape), position=position)
    return Operator(name, (operand, pattern), position)


def _suffixed(reader: Reader, operand: Expression) -> Expression:
    token = reader.advance()
    if token.key == "::":
        return cast_to(operand, read_type(reader), token.position)
    if token.key == "collate":
        read_collation(reader)
        return Collate(operand, token.position)
    reader.expect("time", "zone")
    zone = read_expression(reader, ZONE)
    return FunctionCall("timezone", (zone, operand), position=token.position)
