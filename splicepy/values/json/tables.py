"""Functions that give the parts of a json or jsonb value as rows."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

from splicepy.errors import SqlState
from splicepy.values.json import documents, path_functions
from splicepy.values.json.decoding import record_decoder
from splicepy.values.json.documents import as_text, kind
from splicepy.values.routines import (
    ANYELEMENT,
    Environment,
    Function,
    TableFunction,
    Template,
    contextual,
)
from splicepy.values.types import JSON, JSONB, RECORD, TEXT, Row, SqlType, record_of

_invalid = SqlState.INVALID_PARAMETER_VALUE.error


def _each(name: str, type: SqlType, value: str) -> Iterator[tuple[str, str]]:
    if (found := kind(value)) != "object":
        if type == JSONB:
            raise _invalid(f"cannot call {name} on a non-object")
        what = "an array as an object" if found == "array" else "a scalar"
        raise _invalid(f"cannot deconstruct {what}")
    return iter(documents.children(value).items() if type == JSONB else documents.pairs(value))


def _each_text(name: str, type: SqlType, value: str) -> Iterator[Row]:
    return ((key, as_text(part)) for key, part in _each(name, type, value))


def _elements(name: str, type: SqlType, value: str) -> Iterator[str]:
    if (found := kind(value)) == "array":
        return iter(documents.elements(value))
    if type == JSONB:
        raise _invalid(
            f"cannot extract elements from {'an object' if found == 'object' else 'a scalar'}"
        )
    raise _invalid(f"cannot call {name} on a {'non-array' if found == 'object' else 'scalar'}")


def _elements_text(name: str, type: SqlType, value: str) -> Iterator[str | None]:
    return map(as_text, _elements(name, type, value))


def _keys(name: str, type: SqlType, value: str) -> Iterator[str]:
    if (found := kind(value)) != "object":
        raise _invalid(f"cannot call {name} on {'an array' if found == 'array' else 'a scalar'}")
    return (key for key, _ in _each(name, type, value))


def _objects(name: str, type: SqlType, value: str) -> Iterator[str]:
    if (found := kind(value)) != "array":
        what = "a non-array" if type == JSONB else "an object" if found == "object" else "a scalar"
        raise _invalid(f"cannot call {name} on {what}")
    for element in documents.elements(value):
        if element[0] != "{":
            raise _invalid(f"argument of {name} must be an array of objects")
        yield element


def _records(name: str, arguments: tuple[SqlType, ...], result: SqlType) -> TableFunction:
    """One of the four functions that make records. A base record may come before the JSON."""
    decode = record_decoder(result)

    def records(environment: Environment, *values: Row | str | None) -> Iterator[Row]:
        *bases, value = values
        base = bases[0] if bases else None
        if not name.endswith("set"):
            yield decode(str(value or "{}"), base, environment)
        elif isinstance(value, str):
            for element in _objects(name, arguments[-1], value):
                yield decode(element, base, environment)

    return TableFunction(
        name,
        arguments,
        result,
        records,
        needs_environment=True,
        strict=False,
        with_columns=partial(_records, name, arguments) if result.fields is None else None,
    )


def _populating(name: str, arguments: tuple[SqlType, ...]) -> Function | TableFunction:
    if arguments[0].oid != RECORD.oid:
        raise SqlState.DATATYPE_MISMATCH.error(f"first argument of {name} must be a row type")
    rows = _records(name, arguments, arguments[0])
    if name.endswith("set") or rows.with_columns:
        return rows
    return contextual(name, arguments, rows.result, lambda *a: next(rows.call(*a)), strict=False)


def routines() -> Iterator[TableFunction | Template]:
    for type in (JSON, JSONB):
        for suffix, result, call, column in (
            ("each", record_of((("key", TEXT), ("value", type))), _each, None),
            ("each_text", record_of((("key", TEXT), ("value", TEXT))), _each_text, None),
            ("array_elements", type, _elements, "value"),
            ("array_elements_text", TEXT, _elements_text, "value"),
            ("object_keys", TEXT, _keys, None),
        ):
            name = f"{type.name}_{suffix}"
            yield TableFunction(name, (type,), result, partial(call, name, type), column=column)
        for suffix in ("record", "recordset"):
            yield _records(f"{type.name}_to_{suffix}", (type,), RECORD)
            name = f"{type.name}_populate_{suffix}"
            yield Template(name, (ANYELEMENT, type), partial(_populating, name))
    yield TableFunction(
        "jsonb_path_query",
        path_functions.PATH_ARGUMENTS,
        JSONB,
        path_functions.query,
        **path_functions.PATH_OPTIONS,
    )
