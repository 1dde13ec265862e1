"""The operators of json and jsonb, and the functions that are other names for them."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from splicepy.errors import SqlState
from splicepy.values.json import documents, editing
from splicepy.values.json.documents import Tree, as_text, members, tree
from splicepy.values.json.editing import Keys
from splicepy.values.routines import ANY, Function, Template, infallible
from splicepy.values.types import (
    BOOLEAN,
    INTEGER,
    JSON,
    JSONB,
    STRING_TYPES,
    TEXT,
    Row,
    SqlType,
    Value,
    array_bounds,
    array_of,
    format_type,
)

TEXTS = array_of(TEXT)


def as_list(array: Row) -> Row:
    if len(array_bounds(array)) > 1:
        raise SqlState.ARRAY_SUBSCRIPT_ERROR.error("wrong number of array subscripts")
    return array


def _field(value: str, key: str) -> str | None:
    found = members(value)
    return str(found[key], "utf-8") if found.__class__ is dict and key in found else None


def _field_text(value: str, key: str) -> str | None:
    found = members(value)
    return as_text(str(found[key], "utf-8")) if found.__class__ is dict and key in found else None


def _element(value: str, index: int) -> str | None:
    found = members(value)
    if found.__class__ is list and -len(found) <= index < len(found):
        return str(found[index], "utf-8")
    return None


def _jsonb_element(value: str, index: int) -> str | None:
    if value[0] not in "[{":  # To this operator a scalar is an array of one.
        return value if index in (0, -1) else None
    return _element(value, index)


def _at_path(value: str, path: Keys) -> str | None:
    documents.check_escapes(value)
    found: str | None = value.strip()
    for key in path:
        if found is None or key is None:
            return None
        if found[0] == "[":
            index = editing.array_index(key)
            found = None if index is None else _element(found, index)
        else:
            found = _field(found, key)
    return found


def _then_text(extract: Callable[[str, Value], str | None]) -> Callable[[str, Value], str | None]:
    return lambda value, place: (found := extract(value, place)) and as_text(found)


def _holds(whole: Tree, part: Tree) -> bool:
    if part.__class__ is dict:
        if whole.__class__ is not dict:
            return False
        for key, wanted in part.items():
            if key not in whole or not _holds(whole[key], wanted):
                return False
        return True
    if part.__class__ is list:
        return whole.__class__ is list and _holds_elements(whole, part)
    # In Python, True equals 1.
    return bool(whole == part) and (whole.__class__ is bool) == (part.__class__ is bool)


def _holds_elements(whole: list[Tree], part: list[Tree]) -> bool:
    scalars = {
        (each.__class__ is bool, each) for each in whole if not isinstance(each, dict | list)
    }
    for wanted in part:
        if isinstance(wanted, dict | list):
            for candidate in whole:  # A generator would spend more of the stack on each level.
                if _holds(candidate, wanted):
                    break
            else:
                return False
        elif (wanted.__class__ is bool, wanted) not in scalars:
            return False
    return True


def _contains(whole: str, part: str) -> bool:
    wanted = tree(part)
    return _holds(tree(whole), [wanted] if whole[0] == "[" and part[0] not in "[{" else wanted)


def _has_key(value: str, key: str) -> bool:
    found = tree(value)
    return key in found if isinstance(found, dict | list) else found == key


def _strings(value: str) -> set[str]:
    """The keys, or the strings, at the top of a value."""
    found = tree(value)
    candidates = found if isinstance(found, dict | list) else (found,)
    return {each for each in candidates if each.__class__ is str}


def _has_any(value: str, keys: Keys) -> bool:
    return not _strings(value).isdisjoint(keys)


def _has_all(value: str, keys: Keys) -> bool:
    return _strings(value).issuperset(key for key in keys if key is not None)


def _variadic_path(
    name: str, type: SqlType, result: SqlType, call: Callable[..., Value]
) -> Template:
    def instantiate(types: tuple[SqlType, ...]) -> Function:
        return Function(
            name, types, result, lambda value, *path: call(value, path), returns_null=True
        )

    return Template(name, (type, TEXT), instantiate, variadic=True)


def _extraction(type: SqlType) -> Iterator[Function | Template]:
    element = _jsonb_element if type is JSONB else _element
    path_text = _then_text(_at_path)
    for symbol, name, place, result, call in (
        ("->", "object_field", TEXT, type, _field),
        ("->>", "object_field_text", TEXT, TEXT, _field_text),
        ("->", "array_element", INTEGER, type, element),
        ("->>", "array_element_text", INTEGER, TEXT, _then_text(element)),
        ("#>", None, TEXTS, type, _at_path),
        ("#>>", None, TEXTS, TEXT, path_text),
    ):
        for each in (symbol, f"{type.name}_{name}") if name else (symbol,):
            # A json value may hold escapes that stand for no text.
            yield Function(
                each, (type, place), result, call, returns_null=True, can_fail=type is JSON
            )
    yield _variadic_path(f"{type.name}_extract_path", type, type, _at_path)
    yield _variadic_path(f"{type.name}_extract_path_text", type, TEXT, path_text)


def _subscript_types(types: tuple[SqlType, ...]) -> tuple[SqlType, ...]:
    for type in types:
        if type.name not in ("int2", "int4", "name") and type not in STRING_TYPES:
            raise SqlState.DATATYPE_MISMATCH.error(
                f"subscript type {format_type(type)} is not supported",
                hint="jsonb subscript must be coercible to either integer or text.",
            )
    return tuple(INTEGER if type.name.startswith("int") else TEXT for type in types)


def _fetch(types: tuple[SqlType, ...]) -> Function:
    def fetch(value: str, *subscripts: str | int) -> str | None:
        return _at_path(value, list(map(str, subscripts)))

    arguments = (JSONB, *_subscript_types(types[1:]))
    return Function("jsonb_subscript", arguments, JSONB, fetch, returns_null=True, can_fail=False)


def _assign(types: tuple[SqlType, ...]) -> Function:
    arguments = (JSONB, JSONB, *_subscript_types(types[2:]))
    call = editing.assign_subscripts
    return Function("jsonb_subscript_assign", arguments, JSONB, call, strict=False)


def routines() -> Iterator[Function | Template]:
    yield from _extraction(JSON)
    yield from _extraction(JSONB)
    tests: tuple[tuple[str, str, SqlType, Callable[..., bool]], ...] = (
        ("@>", "jsonb_contains", JSONB, _contains),
        ("<@", "jsonb_contained", JSONB, lambda part, whole: _contains(whole, part)),
        ("?", "jsonb_exists", TEXT, _has_key),
        ("?|", "jsonb_exists_any", TEXTS, _has_any),
        ("?&", "jsonb_exists_all", TEXTS, _has_all),
    )
    for *names, operand, test in tests:
        yield from (infallible(name, (JSONB, operand), BOOLEAN, test) for name in names)
    edits: tuple[tuple[str, str, SqlType, Callable[..., str]], ...] = (
        ("||", "jsonb_concat", JSONB, editing.concatenate),
        ("-", "jsonb_delete", TEXT, lambda value, key: editing.without_keys(value, (key,))),
        ("-", "jsonb_delete", INTEGER, editing.without_element),
        ("#-", "jsonb_delete_path", TEXTS, lambda v, path: editing.without_path(v, as_list(path))),
    )
    for *names, operand, edit in edits:
        yield from (Function(name, (JSONB, operand), JSONB, edit) for name in names)
    yield Function(
        "-", (JSONB, TEXTS), JSONB, lambda v, keys: editing.without_keys(v, as_list(keys))
    )
    # value[subscript]..., and the new value in SET value[subscript]... = second argument.
    yield Template("jsonb_subscript", (JSONB, ANY), _fetch, variadic=True)
    yield Template("jsonb_subscript_assign", (JSONB, JSONB, ANY), _assign, variadic=True)
