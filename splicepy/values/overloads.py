"""PostgreSQL's rules for the signature that fits a call best, and for polymorphic arguments."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from splicepy.errors import Error, SqlState
from splicepy.values import routines as r
from splicepy.values.casts import PREFERRED_TYPES, category, common_type, find_cast
from splicepy.values.types import RECORD, TEXT, UNKNOWN, SqlType, array_of

Types = tuple[SqlType, ...]

_EXACT = (r.ANYELEMENT, r.ANYARRAY, r.ANYNONARRAY, r.ANYENUM)
_COMPATIBLE = (r.ANYCOMPATIBLE, r.ANYCOMPATIBLEARRAY, r.ANYCOMPATIBLENONARRAY)
_ARRAYS = (r.ANYARRAY, r.ANYCOMPATIBLEARRAY)
_NONARRAYS = (r.ANYNONARRAY, r.ANYCOMPATIBLENONARRAY)
POLYMORPHIC_TYPES = frozenset((*_EXACT, *_COMPATIBLE))
_OPEN = POLYMORPHIC_TYPES | {r.ANY, RECORD}


def _element(family: Types, signature: Types, given: Types) -> SqlType | None:
    """The element type that a family stands for: UNKNOWN if nothing tells, None if none fits."""
    found = []
    for type, wanted in zip(given, signature, strict=True):
        if wanted in family and type != UNKNOWN:
            if (each := type.element if wanted in _ARRAYS else type) is None:
                return None
            found.append(each)
    element = found[0] if found else UNKNOWN
    if family is _COMPATIBLE and found:
        try:
            element = common_type(found, "argument")
        except Error:
            return None
    elif any(each.oid != element.oid for each in found):
        return None
    used = set(signature).intersection(family)
    if r.ANYENUM in used and element.labels is None:
        return None
    is_array = element.element is not None
    return None if is_array and not used.isdisjoint((*_NONARRAYS, *_ARRAYS)) else element


def _accepts(signature: Types, given: Types) -> bool:
    if len(signature) != len(given):
        return False
    for type, wanted in zip(given, signature, strict=True):
        if wanted == RECORD:
            if type.oid not in (RECORD.oid, UNKNOWN.oid):
                return False
        elif not (
            wanted == type or wanted in _OPEN or find_cast(type, wanted, r.Coercion.IMPLICIT)
        ):
            return False
    return POLYMORPHIC_TYPES.isdisjoint(signature) or all(
        _element(family, signature, given) for family in (_EXACT, _COMPATIBLE)
    )


def concrete_type(wanted: SqlType, signature: Types, given: Types) -> SqlType:
    """What `wanted`, an argument or the result, stands for in a call that `signature` accepts."""
    if wanted not in POLYMORPHIC_TYPES:
        return wanted
    element = _element(_EXACT if wanted in _EXACT else _COMPATIBLE, signature, given)
    assert element is not None
    if element == UNKNOWN:
        if wanted in _EXACT:
            raise SqlState.DATATYPE_MISMATCH.error(
                "could not determine polymorphic type because input has type unknown"
            )
        element = TEXT
    return array_of(element) if wanted in _ARRAYS else element


def concrete_arguments(signature: Types, given: Types) -> Types:
    settled = {wanted: concrete_type(wanted, signature, given) for wanted in set(signature)}
    record = next((type for type in given if type.oid == RECORD.oid), RECORD)
    untyped = {r.ANY: TEXT, RECORD: record}
    return tuple(
        settled[wanted] if wanted not in untyped else untyped[wanted] if type == UNKNOWN else type
        for type, wanted in zip(given, signature, strict=True)
    )


def _category(type: SqlType) -> str:
    return "pseudo" if type in _OPEN else category(type)


def _keep_best(
    candidates: list[Types], given: Types, fits: Callable[[SqlType, SqlType], bool]
) -> list[Types]:
    scores = [sum(map(fits, given, candidate)) for candidate in candidates]
    return [each for each, score in zip(candidates, scores, strict=True) if score == max(scores)]


def _is_same(type: SqlType, wanted: SqlType) -> bool:
    return type.oid == wanted.oid


def _is_same_or_preferred(type: SqlType, wanted: SqlType) -> bool:
    is_preferred = wanted in PREFERRED_TYPES and category(wanted) == category(type)
    return is_preferred or _is_same(type, wanted)


def _settle_unknowns(candidates: list[Types], given: Types) -> list[Types]:
    """Read each untyped argument as a string if any candidate does, or as their one category."""
    kept = candidates
    for position in (index for index, type in enumerate(given) if type == UNKNOWN):
        wanted = {candidate[position] for candidate in candidates}
        categories = set(map(_category, wanted))
        if "string" in categories:
            wanted = {type for type in wanted if _category(type) == "string"}
        elif len(categories) > 1:
            return candidates
        wanted = wanted & PREFERRED_TYPES or wanted
        kept = [candidate for candidate in kept if candidate[position] in wanted]
    return kept or candidates


def best_signatures(signatures: Sequence[Types], given: Types) -> list[Types]:
    """The signatures that fit best: none, one, or several if the call is ambiguous."""
    candidates = [signature for signature in signatures if _accepts(signature, given)]
    if len(candidates) <= 1:
        return candidates
    candidates = _keep_best(candidates, given, _is_same)
    candidates = _keep_best(candidates, given, _is_same_or_preferred)
    candidates = _settle_unknowns(candidates, given)
    known = set(given) - {UNKNOWN}
    if len(candidates) > 1 and len(known) == 1:
        assumed = (known.pop(),) * len(given)
        return [each for each in candidates if _accepts(each, assumed)] or candidates
    return candidates
