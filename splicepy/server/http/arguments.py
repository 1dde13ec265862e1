"""A request's parameters, read as the types that the statement infers for them.

Each goes from its JSON text to its type's input function, so no number passes through a float.
"""

from __future__ import annotations

import re
from collections.abc import Sequence

import msgspec
from msgspec import Raw

from splicepy.errors import Error, SqlState
from splicepy.session.preparing import Typed
from splicepy.values.binary_forms import decode_text
from splicepy.values.json.documents import unquote
from splicepy.values.routines import Environment
from splicepy.values.text import parser
from splicepy.values.types import JSON, JSONB, SqlType, Value, format_type

_elements = msgspec.json.Decoder(list[Raw]).decode


def read_arguments(
    types: Sequence[SqlType], given: Sequence[Raw], environment: Environment
) -> Typed:
    if len(given) != len(types):
        message = f"the statement takes {len(types)} parameters, but {len(given)} were given"
        raise SqlState.SYNTAX_ERROR.error(message)
    values: list[Value] = []
    try:
        for type, raw in zip(types, given, strict=True):
            text = _input_text(raw, type)
            values.append(None if text is None else parser(type)(text, environment))
    except Error as error:
        error.context = f"parameter ${len(values) + 1}"
        raise
    return Typed(tuple(types), values)


def _input_text(raw: Raw, type: SqlType) -> str | None:
    text = decode_text(bytes(raw))
    if text == "null":
        return None
    if type in (JSON, JSONB):
        return text
    if text[0] == '"':
        return unquote(text)
    if text[0] == "[" and type.element is not None:
        return _array_text(raw, type.element)
    if text[0] in "[{":
        raise SqlState.DATATYPE_MISMATCH.error(
            f"a JSON array or object cannot be read as type {format_type(type)}",
            hint="Cast the parameter to an array type or to jsonb.",
        )
    return text


def _array_text(raw: Raw, element: SqlType) -> str:
    def spelled(item: Raw) -> str:
        if memoryview(item)[0] == ord("[") and element not in (JSON, JSONB):
            return _array_text(item, element)
        text = _input_text(item, element)
        return "NULL" if text is None else '"' + re.sub(r'["\\]', r"\\\g<0>", text) + '"'

    return "{" + ",".join(map(spelled, _elements(raw))) + "}"
