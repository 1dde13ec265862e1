"""What operators apply to: constants, columns, calls, CASE, rows and subqueries."""

from __future__ import annotations

from msgspec.structs import replace

from splicepy.errors import SqlState
from splicepy.sql.cursor import integer_value, is_function_name, is_name
from splicepy.sql.expressions import calls, type_names
from splicepy.sql.expressions.base import Reader
from splicepy.sql.expressions.intervals import apply_interval_fields
from splicepy.sql.keywords import RESERVED
from splicepy.sql.syntax.queries import (
    Case,
    Cast,
    ColumnName,
    Constant,
    Exists,
    Expression,
    Name,
    Parameter,
    RowConstructor,
    ScalarSubquery,
    Star,
)

REFUSED = Constant("null", "")  # Holds the place of something whose error has been deferred.


def read_operand(reader: Reader) -> Expression:
    token = reader.token
    kind, position = token.kind, token.position
    if kind == "number" or kind == "string":
        return Constant(kind, reader.advance().value, position)
    if kind == "word":
        return _keyword_operand(reader) or _named(reader)
    if kind == "quoted":
        return _named(reader)
    if token.key == "(":
        return _parenthesised(reader)
    if kind == "bits":
        reader.refuse("a bit string", reader.advance().position)
        return REFUSED
    reader.require(lambda token: token.kind == "parameter")
    if len(token.value.lstrip("0")) > 9:
        message = f"there is no parameter ${token.value}"
        reader.defer(SqlState.UNDEFINED_PARAMETER.error(message, position=position))
    refuse_selectors(reader)
    return Parameter(integer_value(token), position)


def read_windowless_call(reader: Reader) -> Expression | Name:
    """A call, or else a plain name, as FROM and an index's key may hold."""
    if call := calls.read_keyword_call(reader):
        return call
    first = reader.token
    if not is_name(first):
        reader.require(is_function_name)
        return calls.read_call(reader, Name(first.value, None, first.position))
    name = reader.object_name()
    if reader.key == "(" and (name.schema or is_function_name(first)):
        return calls.read_call(reader, name)
    return name


def refuse_selectors(reader: Reader) -> None:
    """Pass over subscripts and field selections, which need types that do not exist here."""
    while reader.key in ("[", "."):
        if reader.key == ".":
            reader.refuse("selecting a field of a row", reader.advance().position)
            if not reader.take("*"):
                reader.label()
            continue
        reader.refuse("a subscript", reader.advance().position)
        if reader.key != ":":
            reader.expression()
        if reader.take(":") and reader.key != "]":
            reader.expression()
        reader.expect("]")


def _keyword_operand(reader: Reader) -> Expression | None:
    key, position = reader.key, reader.token.position
    if key in calls.KEYWORD_CALLS:
        return calls.read_keyword_call(reader)
    if key in type_names.TYPE_KEYWORDS or key == "double":
        return _keyword_literal(reader) if type_names.at_keyword_literal(reader) else None
    if key in RESERVED:
        reader.expect_any("null", "true", "false", "case", "array")
        if key == "case":
            return _case(reader, position)
        if key == "array":
            reader.refuse("ARRAY", position)
            if reader.key == "(":
                reader.subquery()
            else:
                _array_elements(reader)
            return REFUSED
        return (
            Constant("null", "", position) if key == "null" else Constant("boolean", key, position)
        )
    if key == "exists" and reader.peek().key == "(":
        reader.advance()
        return Exists(reader.subquery())
    if key == "row" and reader.peek().key == "(":
        reader.expect("row", "(")
        items = () if reader.key == ")" else reader.expressions()
        reader.expect(")")
        return _row(reader, items, position)
    return None


def _named(reader: Reader) -> Expression:
    """A column, a call, or a literal after its type's name."""
    first = reader.advance()
    parts, position = [first.value], first.position
    while reader.key == "." and is_name(first):
        reader.advance()
        if reader.take("*"):
            _check_qualifier(reader, [*parts, "*"], position)
            return Star(tuple(parts), position)
        parts.append(reader.label())
    is_applied = reader.key == "(" or reader.token.kind == "string"
    if is_applied and (len(parts) > 1 or is_function_name(first)):
        return _call_or_literal(reader, reader.qualify(parts, position))
    if not is_name(first):
        raise reader.syntax_error()
    _check_qualifier(reader, parts, position)
    refuse_selectors(reader)
    return ColumnName(parts[-1], tuple(parts[:-1]), position)


def _check_qualifier(reader: Reader, parts: list[str], position: int) -> None:
    if len(parts) == 4:
        reader.refuse(f'the database-qualified name "{".".join(parts)}"', position)
    elif len(parts) > 4:
        reader.qualify(parts, position)


def _call_or_literal(reader: Reader, name: Name) -> Expression:
    modifiers: tuple[int, ...] = ()
    if reader.key == "(":
        call = calls.read_call(reader, name)
        if reader.token.kind != "string" or not call.arguments or call.distinct or call.order_by:
            condition = calls.read_filter_and_window(reader)
            return replace(call, filter=condition) if condition else call
        modifiers = type_names.as_modifiers(reader, call.arguments, name.position)
    string = reader.string()
    constant = Constant("string", string.value, string.position)
    return Cast(constant, type_names.named_type(reader, name, modifiers), name.position)


def _keyword_literal(reader: Reader) -> Cast:
    type_name = type_names.read_element_type(reader, of_literal=True)
    string = reader.string()
    constant = Constant("string", string.value, string.position)
    if type_name.name == "interval" and not type_name.modifiers:
        constant = apply_interval_fields(reader, constant)
    return Cast(constant, type_name, type_name.position)


def _parenthesised(reader: Reader) -> Expression:
    position = reader.token.position
    inner: Expression
    if reader.at_enclosed_query():
        inner = ScalarSubquery(reader.subquery(), position)
    else:
        reader.advance()
        items = reader.expressions()
        reader.expect(")")
        if len(items) > 1:
            return _row(reader, items, position)
        inner = items[0]
    refuse_selectors(reader)
    return inner


def _row(reader: Reader, items: tuple[Expression, ...], position: int) -> RowConstructor:
    if reader.key == "overlaps":
        reader.refuse("OVERLAPS", reader.advance().position)
        reader.take("row")
        reader.enclosed(reader.expressions)
    return RowConstructor(items, position)


def _case(reader: Reader, position: int) -> Case:
    operand = None if reader.key == "when" else reader.expression()
    branches: list[tuple[Expression, Expression]] = []
    while not branches or reader.key == "when":
        reader.expect("when")
        condition = reader.expression()
        reader.expect("then")
        branches.append((condition, reader.expression()))
    otherwise = reader.expression() if reader.take("else") else None
    reader.expect("end")
    return Case(operand, tuple(branches), otherwise, position)


def _array_elements(reader: Reader) -> None:
    reader.expect("[")
    if reader.key == "[":
        reader.separated(lambda: _array_elements(reader))
    elif reader.key != "]":
        reader.expressions()
    reader.expect("]")
