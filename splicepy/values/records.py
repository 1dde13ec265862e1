"""Making records and reading their fields, as functions with names in capitals."""

from __future__ import annotations

from collections.abc import Iterator
from operator import itemgetter

from splicepy.values.routines import ANY, Function, Template
from splicepy.values.types import SqlType, record_of


def field_function(record: SqlType, place: int) -> Function:
    """What "FIELD n" resolves to: it reads the field at `place`, counted from 0."""
    assert record.fields is not None
    name, result = f"FIELD {place}", record.fields[place][1]
    return Function(name, (record,), result, itemgetter(place), returns_null=True, can_fail=False)


def _constructor(types: tuple[SqlType, ...]) -> Function:
    result = record_of((f"f{place}", type) for place, type in enumerate(types, 1))
    return Function("ROW", types, result, lambda *fields: fields, strict=False, can_fail=False)


def routines() -> Iterator[Template]:
    yield Template("ROW", (), _constructor)
    yield Template("ROW", (ANY,), _constructor, variadic=True)
