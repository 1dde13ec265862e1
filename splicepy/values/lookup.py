"""Choosing the operator, function or aggregate for a call, by PostgreSQL's overload rules.

Invariant: a routine's own name and arguments resolve to that very object.

Syntax that stored expressions must find again has names too: the operators "= ANY" and "< ALL" and
their like, and the functions "FIELD 0", "VARIADIC concat", and those in capitals of arrays.py and
records.py.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from splicepy.errors import DatabaseError, SqlState, unsupported
from splicepy.values import missing, registry
from splicepy.values.overloads import Types, best_signatures, concrete_arguments
from splicepy.values.registry import Entry, Routine
from splicepy.values.routines import AggregateFunction, Function, TableFunction, Template
from splicepy.values.types import JSON_TYPES, TEXT, UNKNOWN, VARCHAR, SqlType, Value, format_type

MAX_ARGUMENTS = 100


class Choice(Struct, frozen=True):
    """The routine for a call, and how the call's arguments reach it."""

    entry: Entry  # The built-in overload or the caller's candidate that won.
    routine: Routine  # The same, or what it makes if it is a Template.
    types: Types  # The concrete type of each of the routine's arguments.
    sources: tuple[int | None, ...]  # Which of the call's arguments each is; None for its default.

    def default(self, place: int) -> Value:
        return getattr(self.entry, "defaults", ())[place - len(self.sources)]


class _Fit(Struct, frozen=True):
    """An overload that takes as many arguments as a call has, and by the same names."""

    entry: Entry
    parameters: Types
    sources: tuple[int | None, ...]
    rank: tuple[bool, bool]  # Of those that take the same types, the least hides the others.

    def signature(self) -> Types:
        pairs = zip(self.sources, self.parameters, strict=True)
        by_source = {source: type for source, type in pairs if source is not None}
        return tuple(by_source[source] for source in range(len(by_source)))


def is_aggregate(name: str) -> bool:
    return registry.kind_of(name) is AggregateFunction


def is_table_function(name: str) -> bool:
    return registry.kind_of(name) is TableFunction


def _of_kind(kind: type) -> dict[str, list[Entry]]:
    known = registry.complete()
    return {name: each for name, each in known.overloads.items() if known.kinds[name] is kind}


def _scalars() -> dict[str, list[Entry]]:
    return _of_kind(Function)


def _aggregates() -> dict[str, list[Entry]]:
    return _of_kind(AggregateFunction)


def _table_functions() -> dict[str, list[Entry]]:
    return _of_kind(TableFunction)


def function_names() -> list[str]:
    """The names of all functions, aggregates and table functions, in order."""
    return sorted(filter(str.islower, (*_scalars(), *_aggregates(), *_table_functions())))


def _fit(entry: Entry, count: int, names: Sequence[str], is_built_in: bool) -> _Fit | None:
    parameters, positional = entry.arguments, count - len(names)
    is_variadic = isinstance(entry, Template) and entry.variadic
    if is_variadic and not names:
        parameters += parameters[-1:] * (count - len(parameters))
    if count > len(parameters):
        return None
    sources: list[int | None] = [*range(positional), *[None] * (len(parameters) - positional)]
    known: tuple[str, ...] = getattr(entry, "parameters", ())
    for source, name in enumerate(names, positional):
        if name not in known or sources[known.index(name)] is not None:
            return None
        sources[known.index(name)] = source
    if None in sources[: len(parameters) - len(getattr(entry, "defaults", ()))]:
        return None
    return _Fit(entry, parameters, tuple(sources), (not is_built_in, is_variadic))


def _best_fits(
    built_in: Sequence[Entry],
    given: Types,
    is_operator: bool,
    names: Sequence[str] = (),
    candidates: Sequence[Entry] = (),
) -> list[_Fit]:
    fits: dict[Types, list[_Fit]] = {}
    for entries in (built_in, candidates):
        for entry in entries:
            if fit := _fit(entry, len(given), names, entries is built_in):
                fits.setdefault(fit.signature(), []).append(fit)
    known = tuple(type for type in given if type != UNKNOWN)
    # An operator's untyped operand first takes the type of the other.
    exact = known * 2 if is_operator and (len(given), len(known)) == (2, 1) else given
    best = []
    for signature in [exact] if exact in fits else best_signatures(list(fits), given):
        least = min(fit.rank for fit in fits[signature])
        best += [fit for fit in fits[signature] if fit.rank == least]
    return best


def _best_built_in(name: str, given: Types, is_operator: bool) -> list[_Fit]:
    """Looks among the common routines alone, if no other could beat the one found there."""
    best = _best_fits(registry.common().overloads.get(name, ()), given, is_operator)
    if len(best) == 1:
        if is_operator:
            is_final = not any(type.element or type in JSON_TYPES for type in given)
        else:
            as_text = tuple(TEXT if type in (UNKNOWN, VARCHAR) else type for type in given)
            is_final = best[0].parameters == as_text or name in ("count", "concat")
        if is_final:
            return best
    return _best_fits(registry.complete().overloads.get(name, ()), given, is_operator)


def _unresolved(name: str, given: Types, is_operator: bool, ambiguous: bool) -> DatabaseError:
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


_resolved: dict[tuple[str, Types, bool], Routine] = {}
_instances: dict[tuple[Template, Types], Routine] = {}


def _resolve(name: str, given: Types, is_operator: bool = False) -> Routine:
    key = (name, given, is_operator)
    return _resolved.get(key) or _resolved.setdefault(key, _find(name, given, is_operator))


def _bases(name: str, given: Types) -> Types:
    if len(given) > MAX_ARGUMENTS and name not in ("ARRAY", "ROW"):
        raise SqlState.TOO_MANY_ARGUMENTS.error(
            f"cannot pass more than {MAX_ARGUMENTS} arguments to a function"
        )
    return tuple(type.base for type in given)


def _find(name: str, given: Types, is_operator: bool) -> Routine:
    given = _bases(name, given)
    routine: Routine | None = _spelled_out(name, given, is_operator)
    if routine is None:
        best = (
            _best_built_in(name, given, is_operator) if name.isidentifier() != is_operator else []
        )
        choice = _settle(name, given, is_operator, best)
        if None not in choice.sources:
            return choice.routine
        routine = _with_defaults(choice, len(given))
    return _resolved.setdefault((name, routine.arguments, is_operator), routine)


def _settle(
    name: str, given: Types, is_operator: bool, best: list[_Fit], intern: bool = True
) -> Choice:
    if not best and name in missing.FUNCTIONS.split() and not registry.kind_of(name):
        raise unsupported(f"function {name}")
    if len(best) != 1:
        raise _unresolved(name, given, is_operator, ambiguous=bool(best))
    entry, sources = best[0].entry, best[0].sources
    arranged = tuple(UNKNOWN if source is None else given[source] for source in sources)
    types = concrete_arguments(best[0].parameters, arranged)
    if not isinstance(entry, Template):
        return Choice(entry, entry, types, sources)
    routine = _instances.get((entry, types)) or entry.instantiate(types)
    if intern:
        routine = _instances.setdefault((entry, types), routine)
    return Choice(entry, routine, types, sources)


def _with_defaults(choice: Choice, count: int) -> Routine:
    """The routine as one of just its first `count` arguments."""
    routine = choice.routine
    assert not isinstance(routine, AggregateFunction)
    omitted = tuple(map(choice.default, range(count, len(choice.sources))))
    changes: dict[str, Any] = {"inline": None} if isinstance(routine, Function) else {}
    return replace(
        routine,
        arguments=routine.arguments[:count],
        call=lambda *arguments: routine.call(*arguments, *omitted),
        parameters=routine.parameters[:count],
        defaults=(),
        **changes,
    )


def _spelled_out(name: str, given: Types, is_operator: bool) -> Function | None:
    """The routine for a name of two words; None for any other name."""
    if " " not in name:
        return None
    from splicepy.values import records, spreading

    first, _, second = name.partition(" ")
    last = given[-1] if given else UNKNOWN
    if is_operator and second in ("ANY", "ALL"):
        if last != UNKNOWN and last.element is None:
            raise SqlState.WRONG_OBJECT_TYPE.error(
                "op ANY/ALL (array) requires array on right side"
            )
        operator = resolve_operator(first, (given[0], last.element or UNKNOWN))
        return spreading.quantified(name, operator, every=second == "ALL")
    if first == "FIELD" and second in map(str, range(len(last.fields or ()))):
        return records.field_function(last, int(second))
    if first == "VARIADIC" and given:
        return spreading.variadic(name, *_variadic_overload(second, given))
    return None


def _variadic_overload(name: str, given: Types) -> tuple[int, Callable[[int], Function]]:
    """How many arguments precede the array, and the function for each length of it."""
    *fixed, array = given
    if array != UNKNOWN and array.element is None:
        raise SqlState.DATATYPE_MISMATCH.error("VARIADIC argument must be an array")
    overloads = [
        entry
        for entry in registry.complete().overloads.get(name, ())
        if isinstance(entry, Template) and entry.variadic and len(entry.arguments) == len(given)
    ]
    spread = (*fixed, array.element or UNKNOWN)
    choice = _settle(
        name, given if not overloads else spread, False, _best_fits(overloads, spread, False)
    )

    def for_count(count: int) -> Function:
        assert isinstance(choice.entry, Template)
        function = choice.entry.instantiate(choice.types[:-1] + choice.types[-1:] * count)
        assert isinstance(function, Function)
        return function

    return len(fixed), for_count


def choose(
    name: str,
    arguments: Types,
    names: Sequence[str] = (),
    candidates: Sequence[Entry] = (),
    built_in: bool = True,
) -> Choice:
    """The best of the built-in routines and `candidates`, for a call whose last arguments may have
    `names`. A built-in routine hides a candidate that takes the same types.
    """
    given = _bases(name, arguments)
    overloads = registry.complete().overloads.get(name, []) if built_in else []
    best = _best_fits(overloads, given, False, names, candidates)
    return _settle(name, given, False, best, intern=bool(best) and best[0].entry in overloads)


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


def resolve_in_from(name: str, arguments: tuple[SqlType, ...]) -> Function | TableFunction:
    """For a name of table functions, of which some overloads may give just one value."""
    routine = _resolve(name, arguments)
    assert not isinstance(routine, AggregateFunction)
    return routine


def resolve_table_function(name: str, arguments: tuple[SqlType, ...]) -> TableFunction:
    routine = _resolve(name, arguments)
    if not isinstance(routine, TableFunction):
        raise SqlState.WRONG_OBJECT_TYPE.error(f"{name} is not a set-returning function")
    return routine
