"""Functions that ask what a role may do. The session knows the answers."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from splicepy.values.routines import Environment, Function, contextual
from splicepy.values.types import BOOLEAN, NAME, TEXT, SqlType, Value

# What each takes between the role, which may be left out, and the privileges.
_SUBJECTS: dict[str, tuple[SqlType, ...]] = {
    "has_any_column_privilege": (TEXT,),
    "has_column_privilege": (TEXT, TEXT),
    "has_database_privilege": (TEXT,),
    "has_function_privilege": (TEXT,),
    "has_schema_privilege": (TEXT,),
    "has_sequence_privilege": (TEXT,),
    "has_table_privilege": (TEXT,),
    "has_type_privilege": (TEXT,),
    "pg_has_role": (NAME,),
}


def _asking(function: str, *leading: None) -> Callable[..., Value]:
    def ask(environment: Environment, *arguments: str) -> Value:
        return environment.inquire(function, *leading, *arguments)

    return ask


def routines() -> Iterator[Function]:
    for name, subject in _SUBJECTS.items():
        yield contextual(name, (NAME, *subject, TEXT), BOOLEAN, _asking(name))
        yield contextual(name, (*subject, TEXT), BOOLEAN, _asking(name, None))
