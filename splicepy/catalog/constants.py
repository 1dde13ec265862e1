"""SQL values as JSON, exactly and whatever the session's settings, for stored definitions."""

from __future__ import annotations

from decimal import Decimal
from typing import Any

from splicepy.values.nan import FLOAT_NAN, NUMERIC_NAN
from splicepy.values.types import Value


def dump_value(value: Value) -> Any:
    match value:
        case Decimal():
            return {"numeric": "nan" if value is NUMERIC_NAN else str(value)}
        case float():
            return {"float": value.hex()}
        case bytes():
            return {"bytes": value.hex()}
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
        case list():
            return tuple(map(load_value, dumped))
    return dumped
