"""Function calls. SQL's keyword forms become the plain calls that PostgreSQL makes of them."""

from __future__ import annotations

from collections.abc import Callable

from msgspec.structs import replace

from splicepy.errors import SqlState
from splicepy.sql.cursor import is_function_name, is_integer, is_label
from splicepy.sql.expressions.base import Reader
from splicepy.sql.expressions.intervals import INTERVAL_FIELDS, cast_to
from splicepy.sql.expressions.type_names import read_type
from splicepy.sql.expressions.windows import read_window
from splicepy.sql.identifiers import KEYWORDS
from splicepy.sql.syntax.queries import (
    Cast,
    Constant,
    Expression,
    FunctionCall,
    Grouping,
    Name,
    OrderItem,
    TypeName,
)

_Arguments = tuple[Expression, ...]

_CLOCKS = frozenset({"current_time", "current_timestamp", "localtime", "localtimestamp"})
_BARE = _CLOCKS | {
    "current_date",
    "current_catalog",
    "current_role",
    "current_schema",
    "current_user",
    "session_user",
    "user",
}
_REFUSED = frozenset(
    {"treat", "xmlconcat", "xmlelement", "xmlexists", "xmlforest"}
    | {"xmlparse", "xmlpi", "xmlroot", "xmlserialize", "xmltable"}
)
NORMAL_FORMS = ("nfc", "nfd", "nfkc", "nfkd")
_TRIMS = {"both": "btrim", "leading": "ltrim", "trailing": "rtrim"}


def read_call(reader: Reader, name: Name) -> FunctionCall:
    """The parentheses after a function's name."""
    arguments: list[Expression] = []
    names: dict[str, None] = {}
    order_by: tuple[OrderItem, ...] = ()
    variadic = False
    quantifier = None
    reader.expect("(")
    star = reader.take("*")
    if not star and reader.key != ")":
        quantifier = reader.take_any("all", "distinct")
        while not arguments or (not variadic and reader.take(",")):
            variadic = not quantifier and reader.take("variadic")
            _argument_name(reader, names)
            arguments.append(reader.expression())
        if reader.key == "order":
            order_by = reader.order_by()
    reader.expect(")")
    return FunctionCall(
        name.name,
        tuple(arguments),
        name.schema,
        star,
        quantifier == "distinct",
        order_by,
        position=name.position,
        argument_names=(*[None] * (len(arguments) - len(names)), *names) if names else (),
        variadic=variadic,
    )


def _argument_name(reader: Reader, names: dict[str, None]) -> None:
    token, fault = reader.token, None
    if _at_argument_name(reader):
        if token.value in names:
            fault = f'argument name "{token.value}" used more than once'
        names[token.value] = None
        reader.seek(reader.index + 2)
    elif names:
        fault = "positional argument cannot follow named argument"
    if fault:
        reader.defer(SqlState.SYNTAX_ERROR.error(fault, position=token.position))


def _at_argument_name(reader: Reader) -> bool:
    return reader.peek().key in ("=>", ":=") and is_function_name(reader.token)


def read_call_suffixes(reader: Reader, call: FunctionCall) -> FunctionCall:
    """What may follow an aggregate's or a window function's arguments."""
    if reader.key == "within":
        position = reader.advance().position
        reader.expect("group", "(")
        if reader.key != "order":
            raise reader.syntax_error()
        keys = reader.order_by()
        reader.expect(")")
        for clause, present in (
            ("multiple ORDER BY clauses", call.order_by),
            ("DISTINCT", call.distinct),
            ("VARIADIC", call.variadic),
        ):
            if present:
                message = f"cannot use {clause} with WITHIN GROUP"
                reader.defer(SqlState.SYNTAX_ERROR.error(message, position=position))
        call = replace(call, order_by=keys, within_group=True)
    if reader.take("filter"):
        reader.expect("(", "where")
        call = replace(call, filter=reader.expression())
        reader.expect(")")
    if reader.take("over"):
        call = replace(call, over=read_window(reader) if reader.key == "(" else reader.name())
    return call


def read_keyword_call(reader: Reader) -> Expression | None:
    """A call that has a syntax of its own, or None if there is none here."""
    key, position = reader.key, reader.token.position
    if key not in KEYWORD_CALLS:
        return None
    enclosed = reader.peek().key == "("
    if key in _BARE and not (key == "current_schema" and enclosed):
        reader.advance()
        precision: _Arguments = ()
        if enclosed and key in _CLOCKS:
            digits = reader.enclosed(lambda: reader.require(is_integer))
            precision = (Constant("number", digits.value, digits.position),)
        return FunctionCall(key, precision, position=position)
    if key == "cast":
        reader.expect("cast", "(")
        operand = reader.expression()
        reader.expect("as")
        cast = cast_to(operand, read_type(reader), position)
        reader.expect(")")
        return cast
    if key == "grouping" and enclosed:
        reader.advance()
        return Grouping(reader.enclosed(reader.expressions), position)
    if (key in _REFUSED and enclosed) or reader.at("collation", "for"):
        reader.refuse(reader.advance().key.upper() + " FOR" * reader.take("for"), position)
        reader.skip_enclosed()
        return FunctionCall(key)
    if key not in _FORMS or not enclosed:
        return None
    reader.expect(key, "(")
    name = _TRIMS[reader.take_any(*_TRIMS) or "both"] if key == "trim" else key
    arguments = _FORMS[key](reader)
    reader.expect(")")
    return FunctionCall(name, arguments, position=position)


def _argument(reader: Reader) -> Expression:
    """One of SUBSTRING or OVERLAY, whose functions have no named arguments."""
    if _at_argument_name(reader):
        reader.refuse("a named argument of SUBSTRING or OVERLAY", reader.advance().position)
        reader.advance()
    return reader.expression()


def _further(reader: Reader, first: Expression) -> _Arguments:
    return (first, *reader.separated(lambda: _argument(reader))) if reader.take(",") else (first,)


def _extract(reader: Reader) -> _Arguments:
    token = reader.token
    is_field = is_label(token) and (token.key not in KEYWORDS or token.key in INTERVAL_FIELDS)
    field = reader.advance() if is_field else reader.string()
    reader.expect("from")
    return Constant("string", field.value), reader.expression()


def _position(reader: Reader) -> _Arguments:
    needle = reader.restricted_expression()
    reader.expect("in")
    return reader.restricted_expression(), needle


def _substring(reader: Reader) -> _Arguments:
    if reader.key == ")":
        return ()
    string = _argument(reader)
    if reader.take("from"):
        start = reader.expression()
        return (string, start, reader.expression()) if reader.take("for") else (string, start)
    if reader.take("for"):
        count = reader.expression()
        if reader.take("from"):
            return string, reader.expression(), count
        return string, Constant("number", "1"), Cast(count, TypeName("int4"))
    if reader.take("similar"):
        pattern = reader.expression()
        reader.expect("escape")
        return string, pattern, reader.expression()
    return _further(reader, string)


def _overlay(reader: Reader) -> _Arguments:
    if reader.key == ")":
        return ()
    string = _argument(reader)
    if not reader.take("placing"):
        return _further(reader, string)
    replacement = reader.expression()
    reader.expect("from")
    arguments = (string, replacement, reader.expression())
    return (*arguments, reader.expression()) if reader.take("for") else arguments


def _trim(reader: Reader) -> _Arguments:
    if reader.take("from"):
        return reader.expressions()
    first = reader.expression()
    if reader.take("from"):
        return (*reader.expressions(), first)
    return (first, *reader.expressions()) if reader.take(",") else (first,)


def _nullif(reader: Reader) -> _Arguments:
    first = reader.expression()
    reader.expect(",")
    return first, reader.expression()


def read_normal_form(reader: Reader) -> Constant:
    return Constant("string", reader.expect_any(*NORMAL_FORMS).upper())


def _normalize(reader: Reader) -> _Arguments:
    text = reader.expression()
    return (text, read_normal_form(reader)) if reader.take(",") else (text,)


_FORMS: dict[str, Callable[[Reader], _Arguments]] = {
    "extract": _extract,
    "position": _position,
    "substring": _substring,
    "overlay": _overlay,
    "trim": _trim,
    "nullif": _nullif,
    "normalize": _normalize,
    "coalesce": Reader.expressions,
    "greatest": Reader.expressions,
    "least": Reader.expressions,
}
KEYWORD_CALLS = frozenset({*_FORMS, *_BARE, *_REFUSED, "cast", "collation", "grouping"})
