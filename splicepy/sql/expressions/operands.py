"""What operators apply to: constants, columns, calls, CASE, rows and subqueries."""

from __future__ import annotations

from splicepy.errors import SqlState
from splicepy.sql.cursor import integer_value, is_function_name, is_name
from splicepy.sql.expressions import calls, type_names
from splicepy.sql.expressions.base import Reader
from splicepy.sql.expressions.intervals import cast_to, with_interval_fields
from splicepy.sql.keywords import RESERVED
from splicepy.sql.limits import MAX_DEPTH, too_deep
from splicepy.sql.syntax.queries import (
    ArrayConstructor,
    ArraySubquery,
    Case,
    Cast,
    ColumnName,
    Constant,
    Exists,
    Expression,
    FieldSelection,
    FunctionCall,
    Name,
    Parameter,
    RowConstructor,
    ScalarSubquery,
    Slice,
    Star,
    Subscript,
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
    return _selected(reader, Parameter(integer_value(token), position))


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


def read_index_key(reader: Reader) -> Expression:
    if reader.key == "(":
        return reader.enclosed(reader.expression)
    key = read_windowless_call(reader)
    if not isinstance(key, Name):
        return key
    if key.schema:  # Only a function's name may be qualified here.
        raise reader.syntax_error()
    return ColumnName(key.name, (), key.position)


def read_subscripts(reader: Reader) -> tuple[Expression | Slice, ...]:
    subscripts: list[Expression | Slice] = []
    while reader.take("["):
        lower = None if reader.key == ":" else reader.expression()
        if reader.take(":") or lower is None:
            subscripts.append(Slice(lower, None if reader.key == "]" else reader.expression()))
        else:
            subscripts.append(lower)
        reader.expect("]")
    return tuple(subscripts)


def _selected(reader: Reader, operand: Expression) -> Expression:
    """Apply the subscripts and field selections that follow."""
    height = 0
    while reader.key == "[" or reader.key == ".":
        height += 1
        if height > MAX_DEPTH:
            raise too_deep()
        position = reader.token.position
        if isinstance(operand, FieldSelection) and operand.field is None:
            reader.defer(SqlState.SYNTAX_ERROR.error('improper use of "*"', position=position))
        if reader.take("."):
            field = None if reader.take("*") else reader.label()
            operand = FieldSelection(operand, field, position)
        else:
            operand = Subscript(operand, read_subscripts(reader), position)
    return operand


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
            if reader.key == "(":
                return ArraySubquery(reader.subquery(), position)
            return _array(reader, position)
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
            return Star(tuple(parts[-2:]), position)
        parts.append(reader.label())
    is_applied = reader.key == "(" or reader.token.kind == "string"
    if is_applied and (len(parts) > 1 or is_function_name(first)):
        return _call_or_literal(reader, reader.qualify(parts, position))
    if not is_name(first):
        raise reader.syntax_error()
    _check_qualifier(reader, parts, position)
    return _selected(reader, ColumnName(parts[-1], tuple(parts[-3:-1]), position))


def _check_qualifier(reader: Reader, parts: list[str], position: int) -> None:
    if len(parts) > 3:
        reader.qualify(parts[:-1], position)


def _call_or_literal(reader: Reader, name: Name) -> Expression:
    modifiers: tuple[int, ...] = ()
    if reader.key == "(":
        call = calls.read_call(reader, name)
        is_plain = not (call.distinct or call.order_by or call.variadic or call.argument_names)
        if reader.token.kind != "string" or not call.arguments or not is_plain:
            return calls.read_call_suffixes(reader, call)
        modifiers = type_names.as_modifiers(reader, call.arguments, name.position)
    string = reader.string()
    constant = Constant("string", string.value, string.position)
    return Cast(constant, type_names.named_type(name, modifiers), name.position)


def _keyword_literal(reader: Reader) -> Cast:
    type_name = type_names.read_element_type(reader, of_literal=True)
    string = reader.string()
    constant = Constant("string", string.value, string.position)
    if type_name.name == "interval" and not type_name.modifiers:
        type_name = with_interval_fields(reader, type_name)
    return cast_to(constant, type_name, type_name.position)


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
    return _selected(reader, inner)


def _row(reader: Reader, items: tuple[Expression, ...], position: int) -> Expression:
    if reader.key != "overlaps":
        return RowConstructor(items, position)
    keyword = reader.advance()
    other_position = reader.token.position
    reader.take("row")
    others = reader.enclosed(reader.expressions)
    for side, period, place in (("left", items, position), ("right", others, other_position)):
        if len(period) != 2:
            message = f"wrong number of parameters on {side} side of OVERLAPS expression"
            raise SqlState.SYNTAX_ERROR.error(message, position=place)
    return FunctionCall("overlaps", (*items, *others), position=keyword.position)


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


def _array(reader: Reader, position: int) -> ArrayConstructor:
    reader.expect("[")
    reader.nesting += 1
    if reader.nesting > MAX_DEPTH:
        raise too_deep()
    items: tuple[Expression, ...] = ()
    if reader.key == "[":
        items = reader.separated(lambda: _array(reader, reader.token.position))
    elif reader.key != "]":
        items = reader.expressions()
    reader.nesting -= 1
    reader.expect("]")
    return ArrayConstructor(items, position)
