"""The functions and operators that take a jsonpath. The language loads on first use."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import cache, partial
from types import ModuleType
from typing import Any

from splicepy.errors import SqlState
from splicepy.values.json.documents import Tree, join_array, tree, write
from splicepy.values.routines import Function
from splicepy.values.types import BOOLEAN, JSONB, JSONPATH, SqlType, Value

PATH_ARGUMENTS = (JSONB, JSONPATH, JSONB, BOOLEAN)
PATH_OPTIONS: dict[str, Any] = {
    "parameters": ("target", "path", "vars", "silent"),
    "defaults": ("{}", False),
}


@cache
def _language() -> ModuleType:
    from splicepy.values.json import path_evaluation

    return path_evaluation


def _variables(value: str | None) -> Tree:
    if value is not None and value[0] != "{":
        raise SqlState.INVALID_PARAMETER_VALUE.error(
            '"vars" argument is not an object',
            detail='Jsonpath parameters should be encoded as key-value pairs of "vars" object.',
        )
    return value and tree(value)


def _find(target: str, path: str, variables: str | None, silent: bool) -> list[Tree]:
    found: list[Tree] = _language().find(tree(target), path, _variables(variables), silent)
    return found


def query(target: str, path: str, variables: str, silent: bool) -> Iterator[str]:
    return map(write, _find(target, path, variables, silent))


def _query_first(target: str, path: str, variables: str, silent: bool) -> str | None:
    return next(query(target, path, variables, silent), None)


def _exists(target: str, path: str, variables: str | None, silent: bool) -> Value:
    return _language().exists(tree(target), path, _variables(variables), silent)


def _match(target: str, path: str, variables: str | None, silent: bool) -> bool | None:
    found = _find(target, path, variables, silent)
    if len(found) == 1 and (found[0] is None or isinstance(found[0], bool)):
        return found[0]
    if silent:
        return None
    raise SqlState.SINGLETON_JSON_ITEM_REQUIRED.error("single boolean result is expected")


def routines() -> Iterator[Function]:
    calls: tuple[tuple[str, SqlType, Callable[..., Value]], ...] = (
        ("exists", BOOLEAN, _exists),
        ("match", BOOLEAN, _match),
        ("query_array", JSONB, lambda *arguments: join_array(query(*arguments))),
        ("query_first", JSONB, _query_first),
    )
    for name, result, call in calls:
        yield Function(
            f"jsonb_path_{name}", PATH_ARGUMENTS, result, call, returns_null=True, **PATH_OPTIONS
        )
    for symbol, test in (("@?", _exists), ("@@", _match)):
        quietly = partial(test, variables=None, silent=True)
        yield Function(symbol, (JSONB, JSONPATH), BOOLEAN, quietly, returns_null=True)
