"""Scalar functions that build, describe and change json and jsonb values."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from functools import partial

from splicepy.errors import SqlState
from splicepy.values.json import documents, editing
from splicepy.values.json.documents import Tree, join_array, quote, shallow
from splicepy.values.json.encoding import encoder, key_writer
from splicepy.values.json.operators import TEXTS, as_list
from splicepy.values.routines import (
    ANY,
    ANYARRAY,
    ANYELEMENT,
    Environment,
    Function,
    Template,
    contextual,
    infallible,
)
from splicepy.values.types import (
    BOOLEAN,
    INTEGER,
    JSON,
    JSONB,
    RECORD,
    TEXT,
    Row,
    SqlType,
    Value,
    array_bounds,
)

_Types = tuple[SqlType, ...]
_invalid = SqlState.INVALID_PARAMETER_VALUE.error
_bad_array = SqlState.ARRAY_SUBSCRIPT_ERROR.error
_NULL_TREATMENTS = '"delete_key", "return_target", "use_json_null", or "raise_exception"'


def _conversion(name: str, target: SqlType, types: _Types) -> Function:
    writers = [encoder(types[0], target, pretty) for pretty in (False, True)]

    def convert(environment: Environment, value: Value, pretty: bool = False) -> str:
        return shallow(writers[pretty](value, environment))

    return contextual(name, types, target, convert)


def _build_array(target: SqlType, types: _Types) -> Function:
    writers = [encoder(type, target) for type in types]

    def build(environment: Environment, *values: Value) -> str:
        pairs = zip(writers, values, strict=True)
        return join_array([write(value, environment) for write, value in pairs])

    return contextual(f"{target.name}_build_array", types, target, build, strict=False)


def _object(target: SqlType, pairs: Iterable[tuple[str, str]]) -> str:
    if target is JSONB:
        return documents.join_object(dict(pairs))
    return shallow(f"{{{', '.join([f'{quote(key)} : {value}' for key, value in pairs])}}}")


def _build_object(target: SqlType, types: _Types) -> Function:
    name = f"{target.name}_build_object"
    writers = [
        encoder(type, target) if at % 2 else key_writer(type) for at, type in enumerate(types)
    ]

    def pair(environment: Environment, values: Row, at: int) -> tuple[str, str]:
        if values[at] is None:
            if target is JSONB:
                raise _invalid(f"argument {at + 1}: key must not be null")
            raise _invalid(f"argument {at + 1} cannot be null", hint="Object keys should be text.")
        return writers[at](values[at], environment), writers[at + 1](values[at + 1], environment)

    def build(environment: Environment, *values: Value) -> str:
        if len(values) % 2:
            raise _invalid(
                "argument list must have even number of elements",
                hint=f"The arguments of {name}() must consist of alternating keys and values.",
            )
        return _object(target, [pair(environment, values, at) for at in range(0, len(values), 2)])

    return contextual(name, types, target, build, strict=False)


def _from_keys_and_values(target: SqlType, keys: Row, values: Row) -> str:
    if len(array_bounds(as_list(keys))) != len(array_bounds(values)):
        raise _bad_array("wrong number of array subscripts")
    if len(keys) != len(values):
        raise _bad_array("mismatched array dimensions")
    if None in keys:
        raise SqlState.NULL_VALUE_NOT_ALLOWED.error("null value not allowed for object key")
    return _object(target, zip(keys, map(documents.write, values), strict=True))


def _from_pairs(target: SqlType, array: Row) -> str:
    bounds = array_bounds(array)
    if len(bounds) > 2:
        raise _bad_array("wrong number of array subscripts")
    if len(bounds) == 2 and bounds[1][1] != 2:
        raise _bad_array("array must have two columns")
    if len(array) % 2:
        raise _bad_array("array must have even number of elements")
    return _from_keys_and_values(target, array[::2], array[1::2])


def _array_length(value: str) -> int:
    kind = documents.kind(value)
    if kind != "array":
        raise _invalid(
            f"cannot get array length of a {'non-array' if kind == 'object' else 'scalar'}"
        )
    return len(documents.members(value))


def _json_without_nulls(value: str) -> str:
    """Compact, but with the numbers' spelling and any duplicate keys."""
    if value[0] == "[":
        return f"[{','.join(map(_json_without_nulls, documents.elements(value)))}]"
    if value[0] == "{":
        kept = [pair for pair in documents.pairs(value) if pair[1] != "null"]
        return (
            f"{{{','.join([f'{quote(key)}:{_json_without_nulls(part)}' for key, part in kept])}}}"
        )
    documents.check_escapes(value)
    return quote(documents.unquote(value)) if value[0] == '"' else value


def _without_nulls(node: Tree) -> Tree:
    if isinstance(node, dict):
        return {key: _without_nulls(part) for key, part in node.items() if part is not None}
    return list(map(_without_nulls, node)) if isinstance(node, list) else node


def _pretty(node: Tree, margin: str = "\n") -> str:
    inner = margin + "    "
    if isinstance(node, dict):
        parts = [f"{inner}{quote(key)}: {_pretty(part, inner)}" for key, part in node.items()]
        return f"{{{','.join(parts)}{margin}}}"
    if isinstance(node, list):
        return f"[{','.join([inner + _pretty(part, inner) for part in node])}{margin}]"
    return documents.write(node)


def _set(value: str, path: Row, new: str, create: bool) -> str:
    return editing.set_path(value, as_list(path), new, create)


def _insert(value: str, path: Row, new: str, after: bool) -> str:
    return editing.insert_path(value, as_list(path), new, after)


def _set_lax(
    value: str | None, path: Row | None, new: str | None, create: bool | None, treatment: str | None
) -> str | None:
    if value is None or path is None or create is None:
        return None
    if treatment == "use_json_null" or (treatment is not None and new is not None):
        return _set(value, path, new or "null", create)
    if treatment == "delete_key":
        return editing.without_path(value, as_list(path))
    if treatment == "return_target":
        return value
    if treatment == "raise_exception":
        raise SqlState.NULL_VALUE_NOT_ALLOWED.error(
            "JSON value must not be null",
            detail='Exception was raised because null_value_treatment is "raise_exception".',
        )
    raise _invalid(f"null_value_treatment must be {_NULL_TREATMENTS}")


def _editors() -> Iterator[Function]:
    types, names = (JSONB, TEXTS, JSONB, BOOLEAN), ("jsonb_in", "path", "replacement")
    setting = (*names, "create_if_missing")
    yield Function("jsonb_set", types, JSONB, _set, parameters=setting, defaults=(True,))
    inserting = (*names, "insert_after")
    yield Function("jsonb_insert", types, JSONB, _insert, parameters=inserting, defaults=(False,))
    yield Function(
        "jsonb_set_lax",
        (*types, TEXT),
        JSONB,
        _set_lax,
        strict=False,
        returns_null=True,
        parameters=(*setting, "null_value_treatment"),
        defaults=(True, "use_json_null"),
    )


def _on_tree(name: str, result: SqlType, call: Callable[[Tree], str]) -> Function:
    return infallible(name, (JSONB,), result, lambda value: call(documents.tree(value)))


def routines() -> Iterator[Function | Template]:
    for type in (JSON, JSONB):
        prefix = type.name
        yield Template(f"to_{prefix}", (ANYELEMENT,), partial(_conversion, f"to_{prefix}", type))
        for name, build in (("array", _build_array), ("object", _build_object)):
            yield build(type, ())
            yield Template(f"{prefix}_build_{name}", (ANY,), partial(build, type), variadic=True)
        yield Function(f"{prefix}_object", (TEXTS,), type, partial(_from_pairs, type))
        yield Function(f"{prefix}_object", (TEXTS,) * 2, type, partial(_from_keys_and_values, type))
        yield infallible(f"{prefix}_typeof", (type,), TEXT, documents.kind)
        yield Function(f"{prefix}_array_length", (type,), INTEGER, _array_length)
    for name, source in (("row_to_json", RECORD), ("array_to_json", ANYARRAY)):
        for arguments in ((source,), (source, BOOLEAN)):
            yield Template(name, arguments, partial(_conversion, name, JSON))
    yield Function(
        "json_strip_nulls", (JSON,), JSON, lambda value: _json_without_nulls(value.strip())
    )
    yield _on_tree("jsonb_strip_nulls", JSONB, lambda node: documents.write(_without_nulls(node)))
    yield _on_tree("jsonb_pretty", TEXT, _pretty)
    yield from _editors()
