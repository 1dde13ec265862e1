"""The JSON types' input functions and casts, jsonb's sort key, and Python's view of them.

Invariant: `jsonb_key` is stored in indexes, so the bytes it gives for a value never change.
"""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator
from decimal import Decimal

from splicepy.errors import SqlState
from splicepy.values import types as t
from splicepy.values.json import documents
from splicepy.values.json.documents import Tree
from splicepy.values.routines import Coercion, Function, identity, infallible
from splicepy.values.types import SqlType, Value

_EMPTY_DOCUMENT_ARRAY = b"\x00"  # PostgreSQL sorts [] below everything, but only at the top.
_NULL, _STRING, _NEGATIVE, _ZERO, _POSITIVE, _FALSE, _TRUE, _ARRAY, _OBJECT = range(1, 10)
_COMPLEMENT = bytes(reversed(range(256)))


def read_json(text: str) -> str:
    documents.check_syntax(text)
    return text


def read_jsonb(text: str) -> str:
    documents.check_escapes(text)
    return documents.write(documents.parse(documents.shallow(text)))


def read_jsonpath(text: str) -> str:
    from splicepy.values.json import path_syntax  # It loads lark.

    return path_syntax.write_path(path_syntax.parse_path(text))


def _append_key(key: bytearray, node: Tree) -> None:
    if isinstance(node, str):
        key += b"%c%b\0" % (_STRING, node.encode())
    elif isinstance(node, dict):
        key += b"%c%b" % (_OBJECT, len(node).to_bytes(4))
        for name, member in node.items():
            key += name.encode() + b"\0"
            _append_key(key, member)
    elif isinstance(node, list):
        key += b"%c%b" % (_ARRAY, len(node).to_bytes(4))
        for member in node:
            _append_key(key, member)
    elif node is None or isinstance(node, bool):
        key.append(_NULL if node is None else _TRUE if node else _FALSE)
    elif not node:
        key.append(_ZERO)
    else:
        number = Decimal(node)
        digits = f"{number:f}".replace(".", "").lstrip("-").strip("0")
        size = (number.adjusted() + 2**23).to_bytes(3) + digits.encode() + b"\0"
        key.append(_POSITIVE if node > 0 else _NEGATIVE)
        key += size if node > 0 else size.translate(_COMPLEMENT)


def jsonb_key(value: str) -> bytes:
    """Bytes that sort, and are equal, as PostgreSQL's jsonb values do."""
    if value == "[]":
        return _EMPTY_DOCUMENT_ARRAY
    key = bytearray()
    _append_key(key, documents.tree(value))
    return bytes(key)


def _scalar_cast(target: SqlType, wanted: str, convert: Callable[[str], Value]) -> Function:
    def cast(value: str) -> Value:
        found = documents.kind(value)
        if found != wanted:
            found = "numeric" if found == "number" else found
            raise SqlState.INVALID_PARAMETER_VALUE.error(
                f"cannot cast jsonb {found} to type {t.format_type(target)}"
            )
        return convert(value)

    return Function(target.name, (t.JSONB,), target, cast)


def _through_numeric(target: SqlType) -> Callable[[str], Value]:
    def convert(value: str) -> Value:
        from splicepy.values.casts import find_cast  # Which imports this module.

        cast = find_cast(t.NUMERIC, target, Coercion.EXPLICIT)
        assert cast
        return cast.call(Decimal(value))

    return convert


def casts() -> Iterator[tuple[Function, Coercion]]:
    yield Function("jsonb", (t.JSON,), t.JSONB, read_jsonb), Coercion.ASSIGNMENT
    yield infallible("json", (t.JSONB,), t.JSON, identity, "{0}"), Coercion.ASSIGNMENT
    yield _scalar_cast(t.BOOLEAN, "boolean", "true".__eq__), Coercion.EXPLICIT
    yield _scalar_cast(t.NUMERIC, "number", Decimal), Coercion.EXPLICIT
    for target in (*t.INTEGER_TYPES, t.REAL, t.DOUBLE):
        yield _scalar_cast(target, "number", _through_numeric(target)), Coercion.EXPLICIT


def to_python(value: str) -> object:
    """A json or jsonb value as `json.loads` reads it."""
    try:
        return json.loads(value)
    except ValueError:  # int() limits the digits that it reads from text.
        return json.loads(value, parse_int=lambda token: int(Decimal(token)))


def from_python(value: object) -> str:
    """What `json.dumps` makes of an object, as jsonb."""
    try:
        return read_jsonb(json.dumps(value))
    except RecursionError:
        raise documents.too_deep() from None
    except (TypeError, ValueError) as error:
        raise SqlState.INVALID_PARAMETER_VALUE.error(f"cannot convert to JSON: {error}") from None
