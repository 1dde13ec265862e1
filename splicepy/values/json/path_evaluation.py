"""What a jsonpath finds in a document.

Items come lazily and in order, because an error counts only if evaluation gets that far.
Invariant: the errors that a predicate turns into unknown, and that `silent` suppresses, are
exactly the DataErrors.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Iterator
from decimal import ROUND_CEILING, ROUND_FLOOR, Decimal
from functools import lru_cache
from math import isfinite
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from splicepy.errors import DatabaseError, DataError, SqlState
from splicepy.values import floats, numerics
from splicepy.values.failures import division_by_zero
from splicepy.values.json.documents import Tree, quote
from splicepy.values.json.path_syntax import LAST_LEVEL, Node, Path, parse_path, spell_regex
from splicepy.values.regex import regex_matcher

_REMEMBERED_LENGTH = 4096
_TYPES = {
    dict: "object",
    list: "array",
    str: "string",
    int: "number",
    Decimal: "number",
    bool: "boolean",
    type(None): "null",
}
_COMPARISONS = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}


class _Scope(Struct):
    root: Tree
    variables: dict[str, Tree] | None  # None makes every variable null, as the operators do.
    lax: bool
    lenient: bool  # What is missing is no error: in lax mode, and after `.**`.
    object_ids: dict[int, tuple[int, Tree]]  # By id(), which holding the object keeps unique.
    current: Tree = None
    last: int = -1


def _is_number(item: Tree) -> bool:
    return item.__class__ is int or item.__class__ is Decimal


def _remainder(left: Decimal, right: Decimal) -> Decimal:
    if not right:
        raise division_by_zero()
    return numerics.canonical(numerics.EXACT.remainder(left, right))


_ARITHMETIC = {
    "+": numerics.add,
    "-": numerics.subtract,
    "*": numerics.multiply,
    "/": numerics.divide,
    "%": _remainder,
}


def _unwrapped(items: Iterable[Tree]) -> Iterator[Tree]:
    for item in items:
        if item.__class__ is list:
            yield from item
        else:
            yield item


def _operand(node: Node, scope: _Scope) -> list[Tree]:
    items = _evaluate(node, scope)
    return list(_unwrapped(items) if scope.lax else items)


def _calculate(node: Node, scope: _Scope) -> Decimal:
    sides = _operand(node.operands[0], scope), _operand(node.operands[1], scope)
    for name, items in zip(("left", "right"), sides, strict=True):
        if len(items) != 1 or not _is_number(items[0]):
            raise SqlState.SINGLETON_JSON_ITEM_REQUIRED.error(
                f"{name} operand of jsonpath operator {node.kind} is not a single numeric value"
            )
    return _ARITHMETIC[node.kind](Decimal(sides[0][0]), Decimal(sides[1][0]))


def _signed(sign: str, items: list[Tree]) -> Iterator[Tree]:
    for item in items:
        if not _is_number(item):
            raise SqlState.JSON_NUMBER_NOT_FOUND.error(
                f"operand of unary jsonpath operator {sign} is not a numeric value"
            )
        yield Decimal(item).copy_negate() if sign == "-" and item else item


def _variable(name: str, scope: _Scope) -> Tree:
    if scope.variables is None:
        return None
    if name not in scope.variables:
        raise SqlState.UNDEFINED_OBJECT.error(f'could not find jsonpath variable "{name}"')
    return scope.variables[name]


def _evaluate(node: Node, scope: _Scope) -> Iterable[Tree]:
    items: Iterable[Tree]
    match node.kind:
        case "@":
            items = (scope.current,)
        case "literal":
            items = (node.value,)
        case "$":
            items = (scope.root,)
        case "variable":
            items = (_variable(node.value, scope),)
        case "last":
            items = (scope.last,)
        case "sign":
            items = _signed(node.value, _operand(node.operands[0], scope))
        case kind if kind in _ARITHMETIC:
            items = (_calculate(node, scope),)
        case _:
            items = (_test(node, scope),)
    for step in node.steps:
        if step.kind == ".**":
            scope = replace(scope, lenient=True)
        items = _STEPS[step.kind](step, items, scope)
    return items


def _member(step: Node, items: Iterable[Tree], scope: _Scope) -> Iterator[Tree]:
    key = step.value
    for item in _unwrapped(items) if scope.lax else items:
        if item.__class__ is dict and key in item:
            yield item[key]
        elif not scope.lenient:
            raise SqlState.JSON_MEMBER_NOT_FOUND.error(
                f"JSON object does not contain key {quote(key)}"
                if item.__class__ is dict
                else "jsonpath member accessor can only be applied to an object"
            )


def _every_member(step: Node, items: Iterable[Tree], scope: _Scope) -> Iterator[Tree]:
    for item in _unwrapped(items) if scope.lax else items:
        if item.__class__ is dict:
            yield from item.values()
        elif not scope.lenient:
            raise SqlState.JSON_OBJECT_NOT_FOUND.error(
                "jsonpath wildcard member accessor can only be applied to an object"
            )


def _arrays(items: Iterable[Tree], scope: _Scope, accessor: str) -> Iterator[list[Tree]]:
    for item in items:
        if item.__class__ is list:
            yield item
        elif scope.lax:
            yield [item]
        elif not scope.lenient:
            raise SqlState.JSON_ARRAY_NOT_FOUND.error(
                f"jsonpath {accessor} can only be applied to an array"
            )


def _every_element(step: Node, items: Iterable[Tree], scope: _Scope) -> Iterator[Tree]:
    for array in _arrays(items, scope, "wildcard array accessor"):
        yield from array


def _bad_subscript(reason: str) -> DatabaseError:
    return SqlState.INVALID_JSON_SUBSCRIPT.error(f"jsonpath array subscript is {reason}")


def _index(node: Node, scope: _Scope) -> int:
    items = list(_evaluate(node, scope))
    if len(items) != 1 or not _is_number(items[0]):
        raise _bad_subscript("not a single numeric value")
    if not -(2**31) - 1 < items[0] < 2**31:
        raise _bad_subscript("out of integer range")
    return int(items[0])


def _subscripts(step: Node, items: Iterable[Tree], scope: _Scope) -> Iterator[Tree]:
    for array in _arrays(items, scope, "array accessor"):
        inner = replace(scope, last=len(array) - 1)
        for span in step.operands:
            ends = [_index(end, inner) for end in span.operands]
            if not scope.lenient and not 0 <= ends[0] <= ends[-1] < len(array):
                raise _bad_subscript("out of bounds")
            yield from array[max(ends[0], 0) : max(ends[-1] + 1, 0)]


def _descendants(step: Node, items: Iterable[Tree], scope: _Scope) -> Iterator[Tree]:
    first, last = step.value
    leaves_only = first == last == LAST_LEVEL
    for top in items:
        pending = [(0, top)]
        while pending:
            level, item = pending.pop()
            children = item.values() if item.__class__ is dict else item
            is_container = isinstance(item, dict | list)
            if level >= first or (leaves_only and level and not is_container):
                yield item
            if is_container and level < last:
                pending += [(level + 1, child) for child in reversed(children)]


def _filter(step: Node, items: Iterable[Tree], scope: _Scope) -> Iterator[Tree]:
    (condition,) = step.operands
    inner = replace(scope)
    for item in _unwrapped(items) if scope.lax else items:
        inner.current = item
        if _test(condition, inner):
            yield item


def _double(item: Tree) -> Tree:
    invalid = SqlState.NON_NUMERIC_JSON_ITEM.error
    method = "jsonpath item method .double()"
    is_string = item.__class__ is str
    if not is_string and not _is_number(item):
        raise invalid(f"{method} can only be applied to a string or numeric value")
    try:
        number = floats.read_double(str(item))
    except DataError:
        number = float("nan")
    if isfinite(number):
        return numerics.canonical(Decimal(f"{number:.15g}")) if is_string else item
    raise invalid(
        f"string argument of {method} is not a valid representation of a double precision number"
        if is_string
        else f"numeric argument of {method} is out of range for type double precision"
    )


def _key_values(item: Tree, scope: _Scope) -> Iterator[Tree]:
    if item.__class__ is not dict:
        raise SqlState.JSON_OBJECT_NOT_FOUND.error(
            "jsonpath item method .keyvalue() can only be applied to an object"
        )
    number, _ = scope.object_ids.setdefault(id(item), (len(scope.object_ids), item))
    return ({"id": number, "key": key, "value": value} for key, value in item.items())


def _method(step: Node, items: Iterable[Tree], scope: _Scope) -> Iterator[Tree]:
    name = step.value
    if name == "type":
        yield from (_TYPES[item.__class__] for item in items)
        return
    if name == "size":
        yield from map(len, _arrays(items, scope, "item method .size()"))
        return
    for item in _unwrapped(items) if scope.lax else items:
        if name == "keyvalue":
            yield from _key_values(item, scope)
        elif name == "double":
            yield _double(item)
        elif not _is_number(item):
            raise SqlState.NON_NUMERIC_JSON_ITEM.error(
                f"jsonpath item method .{name}() can only be applied to a numeric value"
            )
        elif name == "abs":
            yield Decimal(item).copy_abs()
        else:
            rounding = ROUND_FLOOR if name == "floor" else ROUND_CEILING
            yield numerics.rounded(Decimal(item), 0, rounding)


_STEPS: dict[str, Callable[[Node, Iterable[Tree], _Scope], Iterator[Tree]]] = {
    "member": _member,
    ".*": _every_member,
    "[*]": _every_element,
    "subscripts": _subscripts,
    ".**": _descendants,
    "filter": _filter,
    "method": _method,
}


def _compare(symbol: str, left: Tree, right: Tree) -> bool | None:
    if left is None or right is None:
        return _COMPARISONS[symbol](0, 0) is True if left is right else symbol == "!="
    kind = _TYPES[left.__class__]
    if kind != _TYPES[right.__class__] or kind in ("array", "object"):
        return None
    return _COMPARISONS[symbol](left, right) is True


def _verdicts(node: Node, scope: _Scope) -> Iterator[bool | None]:
    """A comparison's result for each pair of its operands' items."""
    lefts = _operand(node.operands[0], scope)
    if node.kind == "like_regex":
        pattern, flags = node.value
        matches = regex_matcher(spell_regex(pattern, flags), "i" in flags)
        return (matches(text) if text.__class__ is str else None for text in lefts)
    if node.kind == "starts with":
        (prefix,) = _evaluate(node.operands[1], scope)
        return (
            text.startswith(prefix) if text.__class__ is prefix.__class__ is str else None
            for text in lefts
        )
    rights = _operand(node.operands[1], scope)
    return (_compare(node.kind, left, right) for left in lefts for right in rights)


def _finds(node: Node, scope: _Scope) -> bool:
    if not scope.lax:  # An error anywhere counts.
        return bool(list(_evaluate(node, scope)))
    if node.kind == "sign" and not node.steps:  # PostgreSQL skips what is no number here.
        return any(map(_is_number, _operand(node.operands[0], scope)))
    return any(True for _ in _evaluate(node, scope))


def _test(node: Node, scope: _Scope) -> bool | None:
    """A predicate's truth; None is unknown."""
    kind = node.kind
    if kind in ("&&", "||"):
        decisive = kind == "||"
        left = _test(node.operands[0], scope)
        if left is decisive:
            return left
        right = _test(node.operands[1], scope)
        return left if right is (not decisive) else right
    if kind in ("!", "is unknown"):
        truth = _test(node.operands[0], scope)
        return truth is None if kind != "!" else None if truth is None else not truth
    try:
        if kind == "exists":
            return _finds(node.operands[0], scope)
        verdicts = _verdicts(node, scope)
    except DataError:
        return None
    # One true pair decides in lax mode, and one that cannot be compared in strict mode.
    final = True if scope.lax else None
    result: bool | None = False
    for verdict in verdicts:
        if verdict is final:
            return verdict
        if verdict is not False:
            result = verdict
    return result


_remembered_path = lru_cache(maxsize=128)(parse_path)


def _begin(document: Tree, text: str, variables: Any) -> tuple[Node, _Scope]:
    path: Path = _remembered_path(text) if len(text) <= _REMEMBERED_LENGTH else parse_path(text)
    return path.body, _Scope(document, variables, path.lax, path.lax, {id(document): (0, document)})


def find(document: Tree, path: str, variables: Tree, silent: bool) -> list[Tree]:
    """The path's items; if `silent`, those before any error."""
    found = []
    try:
        for item in _evaluate(*_begin(document, path, variables)):
            found.append(item)
    except DataError:
        if not silent:
            raise
    return found


def exists(document: Tree, path: str, variables: Tree, silent: bool) -> bool | None:
    try:
        return _finds(*_begin(document, path, variables))
    except DataError:
        if not silent:
            raise
    return None
