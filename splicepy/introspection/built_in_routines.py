"""The built-in functions and operators, in the form that stored routines have."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cache

from splicepy.catalog.objects import Routine, RoutineArgument
from splicepy.errors import Error
from splicepy.introspection import oids
from splicepy.introspection.types import BUILT_IN, CSTRING, INTERNAL
from splicepy.values import registry
from splicepy.values import routines as r
from splicepy.values.enums import enum_type
from splicepy.values.types import (
    BYTEA,
    INTEGER,
    OID,
    RECORD,
    SMALLINT,
    TEXT,
    SqlType,
    array_of,
    record_of,
)

AGGREGATE = "aggregate_dummy"  # The body that marks an aggregate, as in PostgreSQL.

_ARRAY, _ENUM = array_of(SMALLINT), enum_type("example", 1, ())
# A template tells its result only when given real types. These stand in for the open ones.
_EXAMPLES = {
    **dict.fromkeys((r.ANYELEMENT, r.ANYNONARRAY), SMALLINT),
    **dict.fromkeys((r.ANYCOMPATIBLE, r.ANYCOMPATIBLENONARRAY), SMALLINT),
    **dict.fromkeys((r.ANYARRAY, r.ANYCOMPATIBLEARRAY), _ARRAY),
    r.ANYENUM: _ENUM,
    r.ANY: TEXT,
    RECORD: record_of([("f1", TEXT)]),
}
_SHARED_FUNCTIONS = {"array_": r.ANYARRAY, "enum_": r.ANYENUM, "record_": RECORD}


def _open_result(template: r.Template, result: SqlType) -> SqlType:
    if not any(_EXAMPLES.get(each) in (SMALLINT, _ARRAY, _ENUM) for each in template.arguments):
        return result
    is_compatible = any(each.name.startswith("anycompatible") for each in template.arguments)
    element = r.ANYCOMPATIBLE if is_compatible else r.ANYELEMENT
    array = r.ANYCOMPATIBLEARRAY if is_compatible else r.ANYARRAY
    return {SMALLINT: element, _ARRAY: array, _ENUM: r.ANYENUM, array_of(_ENUM): array}.get(
        result, result
    )


def _described(oid: int, entry: registry.Routine | r.Template) -> Routine:
    names = dict(enumerate(getattr(entry, "parameters", ())))
    arguments = [RoutineArgument(names.get(n), type) for n, type in enumerate(entry.arguments)]
    if isinstance(entry, r.Template):
        routine = entry.instantiate(tuple(_EXAMPLES.get(each, each) for each in entry.arguments))
        result = _open_result(entry, routine.result)
        if entry.variadic:
            last = arguments.pop()
            spread = last.type if last.type in _EXAMPLES else array_of(last.type)
            arguments.append(RoutineArgument(last.name, spread, "variadic"))
    else:
        routine, result = entry, entry.result
    arguments += [RoutineArgument(name, type, "out") for name, type in result.fields or ()]
    volatility = getattr(routine, "volatility", r.Volatility.IMMUTABLE)
    is_aggregate = isinstance(routine, r.AggregateFunction)
    return Routine(
        oid,
        oids.INFORMATION_SCHEMA if entry.name.startswith("_pg_") else oids.PG_CATALOG,
        entry.name,
        tuple(arguments),
        RECORD if result.fields else result,
        "internal",
        AGGREGATE if is_aggregate else entry.name,
        returns_set=isinstance(routine, r.TableFunction),
        volatility="volatile" if volatility > 1 else "stable" if volatility else "immutable",
        strict=routine.strict and not is_aggregate,
    )


def _registered(operators: bool) -> Iterator[registry.Routine | r.Template]:
    for name, entries in sorted(registry.complete().overloads.items()):
        is_function = name.isidentifier() and name.islower()
        if not name[0].isalpha() and not is_function if operators else is_function:
            yield from (e for e in entries if isinstance(e, registry.Routine | r.Template))


def _numbered(first: int, operators: bool) -> Iterator[Routine]:
    for oid, entry in enumerate(_registered(operators), first):
        try:
            yield _described(oid, entry)
        except Error:
            continue  # It refuses the example types, so its result is unknown.


def _transfer_functions() -> Iterator[tuple[str, tuple[SqlType, ...], SqlType]]:
    """Those that pg_type names. Drivers tell arrays and enums by them; SQL cannot call them."""
    own = {entry.functions: entry.built_in for entry in BUILT_IN.values() if entry.built_in}
    for start, type in {**own, **_SHARED_FUNCTIONS}.items():
        told = {r.ANYARRAY: (OID, INTEGER), RECORD: (OID, INTEGER), r.ANYENUM: (OID,)}.get(type, ())
        yield f"{start}in", (CSTRING, *told), type
        yield f"{start}out", (type,), CSTRING
        yield f"{start}recv", (INTERNAL, *told), type
        yield f"{start}send", (type,), BYTEA


@cache
def transfer_functions() -> dict[str, Routine]:
    found = {}
    for oid, (name, types, result) in enumerate(_transfer_functions(), oids.FIRST_ROUTINE):
        arguments = tuple(RoutineArgument(None, type) for type in types)
        found[name] = Routine(oid, oids.PG_CATALOG, name, arguments, result, "internal", name)
    return found


@cache
def functions() -> dict[int, Routine]:
    transfers = transfer_functions().values()
    others = _numbered(oids.FIRST_ROUTINE + len(transfers), operators=False)
    return {routine.id: routine for routine in (*transfers, *others)}


@cache
def functions_named() -> dict[str, list[Routine]]:
    named: dict[str, list[Routine]] = {}
    for routine in functions().values():
        named.setdefault(routine.name, []).append(routine)
    return named


@cache
def operators() -> list[Routine]:
    return list(_numbered(oids.FIRST_OPERATOR, operators=True))
