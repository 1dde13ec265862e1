"""Choosing the operator, function or aggregate for a call, by PostgreSQL's overload rules.

Invariant: a routine's own name and arguments resolve to that very object.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache
from importlib import import_module

from splicepy.errors import DatabaseError, SqlState, unsupported
from splicepy.values import missing
from splicepy.values.casts import PREFERRED_TYPES, category, find_cast
from splicepy.values.routines import (
    ANY,
    AggregateFunction,
    Coercion,
    Function,
    TableFunction,
    Template,
)
from splicepy.values.types import TEXT, UNKNOWN, SqlType, format_type

_Types = tuple[SqlType, ...]
_Routine = Function | AggregateFunction | TableFunction
_Entry = _Routine | Template | missing.MissingOverload

MAX_ARGUMENTS = 100
_SCALAR_MODULES = """
    binary comparisons concatenation datetime_fields datetimes float_math floats integers intervals
    missing numeric_math numerics patterns strings system
"""


def _load(modules: str) -> dict[str, list[_Entry]]:
    """By name, what each module's `routines` gives."""
    entries: dict[str, list[_Entry]] = {}
    for module in modules.split():
        for entry in import_module(f"splicepy.values.{module}").routines():
            entries.setdefault(entry.name, []).append(entry)
    return entries


@cache
def _scalars() -> dict[str, list[_Entry]]:
    return _load(_SCALAR_MODULES)


@cache
def _aggregates() -> dict[str, list[_Entry]]:
    return _load("aggregates variance")


@cache
def _table_functions() -> dict[str, list[_Entry]]:
    return _load("series")


def _overloads(name: str) -> list[_Entry]:
    return _scalars().get(name) or _aggregates().get(name) or _table_functions().get(name, [])


def is_aggregate(name: str) -> bool:
    return name in _aggregates()


def is_table_function(name: str) -> bool:
    return name in _table_functions()


def function_names() -> list[str]:
    """The names of all functions, aggregates and table functions, in order."""
    return sorted(filter(str.isidentifier, (*_scalars(), *_aggregates(), *_table_functions())))


def _signature(entry: _Entry, count: int) -> _Types:
    if isinstance(entry, Template) and entry.variadic:
        return entry.arguments + entry.arguments[-1:] * (count - len(entry.arguments))
    return entry.arguments


def _accepts(signature: _Types, given: _Types) -> bool:
    return len(signature) == len(given) and all(
        wanted in (type, ANY) or find_cast(type, wanted, Coercion.IMPLICIT)
        for type, wanted in zip(given, signature, strict=True)
    )


def _keep_best(
    candidates: list[_Types], given: _Types, fits: Callable[[SqlType, SqlType], bool]
) -> list[_Types]:
    scores = [sum(map(fits, given, candidate)) for candidate in candidates]
    return [each for each, score in zip(candidates, scores, strict=True) if score == max(scores)]


def _is_same_or_preferred(type: SqlType, wanted: SqlType) -> bool:
    return type == wanted or (wanted in PREFERRED_TYPES and category(wanted) == category(type))


def _settle_unknowns(candidates: list[_Types], given: _Types) -> list[_Types]:
    """Read each untyped argument as a string if any candidate does, or as their one category."""
    kept = candidates
    for position in (index for index, type in enumerate(given) if type == UNKNOWN):
        wanted = {candidate[position] for candidate in candidates}
        categories = set(map(category, wanted))
        if "string" in categories:
            wanted = {type for type in wanted if category(type) == "string"}
        elif len(categories) > 1:
            return candidates
        wanted = wanted & PREFERRED_TYPES or wanted
        kept = [candidate for candidate in kept if candidate[position] in wanted]
    return kept or candidates


def _best(signatures: Sequence[_Types], given: _Types) -> list[_Types]:
    """The signatures that fit best: none, one, or several if the call is ambiguous."""
    candidates = [signature for signature in signatures if _accepts(signature, given)]
    candidates = _keep_best(candidates, given, SqlType.__eq__)
    candidates = _keep_best(candidates, given, _is_same_or_preferred)
    candidates = _settle_unknowns(candidates, given)
    known = set(given) - {UNKNOWN}
    if len(candidates) > 1 and len(known) == 1:
        assumed = (known.pop(),) * len(given)
        return [each for each in candidates if _accepts(each, assumed)] or candidates
    return candidates


def _unresolved(name: str, given: _Types, is_operator: bool, ambiguous: bool) -> DatabaseError:
    kind = "operator" if is_operator else "function"
    types = [format_type(type) for type in given]
    verdict = "is not unique" if ambiguous else "does not exist"
    if is_operator:
        message = f"operator {verdict}: {' '.join([*types[:-1], name, types[-1]])}"
    else:
        message = f"function {name}({', '.join(types)}) {verdict}"
    advice = "You might need to add explicit type casts."
    if ambiguous:
        hint = f"Could not choose a best candidate {kind}. {advice}"
        return SqlState.AMBIGUOUS_FUNCTION.error(message, hint=hint)
    hint = f"No {kind} matches the given name and argument types. {advice}"
    return SqlState.UNDEFINED_FUNCTION.error(message, hint=hint)


_resolved: dict[tuple[str, _Types, bool], _Routine] = {}


def _resolve(name: str, given: _Types, is_operator: bool = False) -> _Routine:
    key = (name, given, is_operator)
    return _resolved.get(key) or _resolved.setdefault(key, _choose(name, given, is_operator))


def _choose(name: str, given: _Types, is_operator: bool) -> _Routine:
    if len(given) > MAX_ARGUMENTS:
        raise SqlState.TOO_MANY_ARGUMENTS.error(
            f"cannot pass more than {MAX_ARGUMENTS} arguments to a function"
        )
    given = tuple(type.base for type in given)
    overloads = _overloads(name) if name.isidentifier() != is_operator else []
    if not overloads and name in missing.FUNCTIONS.split():
        raise unsupported(f"function {name}")
    entries = {_signature(entry, len(given)): entry for entry in overloads}
    known = tuple(type for type in given if type != UNKNOWN)
    # An operator's untyped operand first takes the type of the other.
    exact = known * 2 if is_operator and (len(given), len(known)) == (2, 1) else given
    best = [exact] if exact in entries else _best(list(entries), given)
    if len(best) != 1:
        raise _unresolved(name, given, is_operator, ambiguous=bool(best))
    entry = entries[best[0]]
    if isinstance(entry, missing.MissingOverload):
        raise unsupported(f"function {name}({', '.join(map(format_type, entry.arguments))})")
    if not isinstance(entry, Template):
        return entry
    concrete = tuple(
        wanted if wanted != ANY else TEXT if type == UNKNOWN else type
        for type, wanted in zip(given, best[0], strict=True)
    )
    return _resolved.setdefault((name, concrete, is_operator), entry.instantiate(concrete))


def resolve_operator(name: str, operands: tuple[SqlType, ...]) -> Function:
    """The prefix or infix operator. The caller casts each operand to its `arguments`."""
    routine = _resolve(name, operands, is_operator=True)
    assert isinstance(routine, Function)
    return routine


def resolve_function(name: str, arguments: tuple[SqlType, ...]) -> Function:
    routine = _resolve(name, arguments)
    if isinstance(routine, AggregateFunction):
        raise SqlState.GROUPING_ERROR.error("aggregate functions are not allowed here")
    if isinstance(routine, TableFunction):
        raise unsupported(f"calling the set-returning function {name} here")
    return routine


def resolve_aggregate(name: str, arguments: tuple[SqlType, ...]) -> AggregateFunction:
    routine = _resolve(name, arguments)
    if not isinstance(routine, AggregateFunction):
        raise SqlState.WRONG_OBJECT_TYPE.error(f"{name} is not an aggregate function")
    return routine


def resolve_table_function(name: str, arguments: tuple[SqlType, ...]) -> TableFunction:
    routine = _resolve(name, arguments)
    if not isinstance(routine, TableFunction):
        raise SqlState.WRONG_OBJECT_TYPE.error(f"{name} is not a set-returning function")
    return routine
