"""The parts of a text, as rows."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

from splicepy.values.regex_functions import all_captures, split
from splicepy.values.routines import TableFunction
from splicepy.values.strings import split_fields
from splicepy.values.types import TEXT, array_of


def _fields(text: str | None, *options: str | None) -> Iterator[str | None]:
    return iter(split_fields(text, *options) or ())


def routines() -> Iterator[TableFunction]:
    name = "regexp_split_to_table"
    for arguments in ((TEXT, TEXT), (TEXT, TEXT, TEXT)):
        yield TableFunction("regexp_matches", arguments, array_of(TEXT), all_captures)
        yield TableFunction(name, arguments, TEXT, partial(split, name))
        yield TableFunction("string_to_table", arguments, TEXT, _fields, strict=False)
