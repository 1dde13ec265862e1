"""SQL values and types as JSON for stored definitions, exact whatever the session's settings."""

from __future__ import annotations

from decimal import Decimal
from typing import Any

import msgspec

from splicepy.values.nan import FLOAT_NAN, NUMERIC_NAN
from splicepy.values.types import BUILT_IN_TYPES, ShapedArray, SqlType, Value, array_of, type_by_oid


def dump_value(value: Value) -> Any:
    match value:
        case Decimal():
            return {"numeric": "nan" if value is NUMERIC_NAN else str(value)}
        case float():
            return {"float": value.hex()}
        case bytes():
            return {"bytes": value.hex()}
        case ShapedArray():
            return {"array": dump_value(tuple(value)), "bounds": dump_value(value.bounds)}
        case tuple():
            return [dump_value(part) for part in value]
    return value


def load_value(dumped: Any) -> Value:
    match dumped:
        case {"numeric": text}:
            return NUMERIC_NAN if text == "nan" else Decimal(text)
        case {"float": text}:
            return FLOAT_NAN if text == "nan" else float.fromhex(text)
        case {"bytes": text}:
            return bytes.fromhex(text)
        case {"array": elements, "bounds": bounds}:
            return ShapedArray(load_value(elements), load_value(bounds))
        case list():
            return tuple(map(load_value, dumped))
    return dumped


def dump_type(type: SqlType) -> Any:
    """A built-in type's oid and modifiers; all of an enum, a record or an array of them."""
    return [type.oid, *type.modifiers] if type.base in BUILT_IN_TYPES else msgspec.to_builtins(type)


def load_type(dumped: Any) -> SqlType:
    if isinstance(dumped, dict):
        return msgspec.convert(dumped, SqlType)
    base = type_by_oid(dumped[0])
    if len(dumped) == 1:
        return base
    simple = base.element or base
    modified = SqlType(simple.name, simple.oid, tuple(dumped[1:]))
    return array_of(modified) if base.element else modified
