"""Functions that ask what a role may do. The session knows the answers."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from itertools import product

from splicepy.values.routines import Environment, Function, contextual
from splicepy.values.types import BOOLEAN, NAME, OID, SMALLINT, TEXT, SqlType, Value

_ROLE, _OBJECT, _COLUMN = (NAME, OID), (TEXT, OID), (TEXT, SMALLINT)
_KINDS = ("any_column", "database", "function", "schema", "sequence", "table", "type")
# What each takes between the role, which may be left out, and the privileges.
_SUBJECTS: dict[str, tuple[tuple[SqlType, ...], ...]] = {
    **{f"has_{kind}_privilege": (_OBJECT,) for kind in _KINDS},
    "has_column_privilege": (_OBJECT, _COLUMN),
    "pg_has_role": (_ROLE,),
}


def _asking(*leading: str | None) -> Callable[..., Value]:
    def ask(environment: Environment, *arguments: Value) -> Value:
        return environment.introspect("has_privilege", *leading, *arguments)

    return ask


def routines() -> Iterator[Function]:
    for name, subject in _SUBJECTS.items():
        for types in product(_ROLE, *subject):
            yield contextual(name, (*types, TEXT), BOOLEAN, _asking(name), returns_null=True)
        for types in product(*subject):
            yield contextual(name, (*types, TEXT), BOOLEAN, _asking(name, None), returns_null=True)
