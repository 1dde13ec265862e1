"""Changed copies of jsonb values. Only the containers along a path are taken apart."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Literal

from splicepy.errors import DatabaseError, SqlState
from splicepy.values.json import documents
from splicepy.values.json.documents import children, join, quote

Keys = Sequence[str | None]
# "assign" is what a subscript does: it also makes the missing parents, and pads arrays.
_Action = Literal["delete", "replace", "create", "before", "after", "assign"]

_invalid = SqlState.INVALID_PARAMETER_VALUE.error
_integer = re.compile(r"\s*([+-]?)0*(\d{1,10})", re.ASCII).fullmatch


def array_index(key: str) -> int | None:
    """The integer that a path's element spells, if it does."""
    match = _integer(key)
    return index if match and -(2**31) <= (index := int(match[1] + match[2])) < 2**31 else None


def _container(value: str, complaint: str) -> str:
    if value[0] not in "[{":
        raise _invalid(complaint)
    return value


def concatenate(left: str, right: str) -> str:
    if left[0] == right[0] == "{":
        return join(children(left) | children(right))
    parts = [side[1:-1] if side[0] == "[" else side for side in (left, right)]
    return documents.join_array(filter(None, parts))


def without_keys(value: str, keys: Keys) -> str:
    parts = children(_container(value, "cannot delete from scalar"))
    unwanted = {key for key in keys if key is not None}
    if isinstance(parts, dict):
        return join({key: part for key, part in parts.items() if key not in unwanted})
    strings = set(map(quote, unwanted))
    return join([part for part in parts if part not in strings])


def without_element(value: str, index: int) -> str:
    parts = children(_container(value, "cannot delete from scalar"))
    if isinstance(parts, dict):
        raise _invalid("cannot delete from object using integer index")
    if -len(parts) <= index < len(parts):
        del parts[index]
    return join(parts)


def _nulls(count: int) -> list[str]:
    if count * len("null, ") > documents.MAX_LENGTH:
        raise documents.too_long()
    return ["null"] * count


def _wrapped(path: Keys, value: str) -> str:
    """The smallest document that has `value` at `path`."""
    for key in reversed(path):
        assert key is not None
        index = array_index(key)
        value = join({key: value} if index is None else [*_nulls(index), value])
        if len(value) > documents.MAX_LENGTH:
            raise documents.too_long()
    return value


def _occupied(detail: str | None, hint: str | None = None) -> DatabaseError:
    return _invalid("cannot replace existing key", detail=detail, hint=hint)


def _edit(value: str, path: Keys, level: int, action: _Action, new: str) -> str:
    key = path[level]
    place = f"path element at position {level + 1}"
    if key is None:
        raise SqlState.NULL_VALUE_NOT_ALLOWED.error(f"{place} is null")
    parts = children(value)
    if parts is None:
        if action == "assign":
            raise _occupied("The path assumes key is a composite object, but it is a scalar value.")
        return value
    is_last = level == len(path) - 1
    adds = action == "assign" or (is_last and action not in ("delete", "replace"))
    slot: str | int = key
    if isinstance(parts, dict):
        if key not in parts:
            return join(parts | {key: _wrapped(path[level + 1 :], new)}) if adds else value
        if is_last and action in ("before", "after"):
            raise _occupied(None, "Try using the function jsonb_set to replace key value.")
    else:
        index = array_index(key)
        if index is None:
            raise SqlState.INVALID_TEXT_REPRESENTATION.error(f'{place} is not an integer: "{key}"')
        if index < -len(parts):
            if action == "assign":
                raise _invalid(f"{place} is out of range: {index}")
            return join([new, *parts]) if adds else value
        if index >= len(parts):
            gap = _nulls(index - len(parts)) if action == "assign" else []
            return join([*parts, *gap, _wrapped(path[level + 1 :], new)]) if adds else value
        slot = index % len(parts)
        if is_last and action in ("before", "after"):
            parts.insert(slot + (action == "after"), new)
            return join(parts)
    if not is_last:
        parts[slot] = _edit(parts[slot], path, level + 1, action, new)
    elif action == "delete":
        del parts[slot]
    else:
        parts[slot] = new
    return join(parts)


def without_path(value: str, path: Keys) -> str:
    is_empty = len(_container(value, "cannot delete path in scalar")) == 2
    return value if is_empty or not path else _edit(value, path, 0, "delete", "")


def set_path(value: str, path: Keys, new: str, create: bool) -> str:
    is_empty = len(_container(value, "cannot set path in scalar")) == 2
    if not path or (is_empty and not create):
        return value
    return _edit(value, path, 0, "create" if create else "replace", new)


def insert_path(value: str, path: Keys, new: str, after: bool) -> str:
    _container(value, "cannot set path in scalar")
    return _edit(value, path, 0, "after" if after else "before", new) if path else value


def assign_subscripts(value: str | None, new: str | None, *subscripts: str | int | None) -> str:
    """The value after `SET value[subscript]... = new`."""
    if None in subscripts:
        raise SqlState.NULL_VALUE_NOT_ALLOWED.error(
            "jsonb subscript in assignment must not be null"
        )
    if value is None:
        value = "[]" if isinstance(subscripts[0], int) else "{}"
    return _edit(value, list(map(str, subscripts)), 0, "assign", new or "null")
