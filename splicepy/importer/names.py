"""The column that each of a file's names stands for, and the columns' names in a new table."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Sequence
from itertools import count

from splicepy.catalog.objects import Table
from splicepy.errors import Error, SqlState
from splicepy.importer.cells import shown
from splicepy.sql.identifiers import MAX_NAME_BYTES


def _loosely(name: str) -> str:
    return re.sub(r"[\s_]+", "_", unicodedata.normalize("NFKC", name).casefold()).strip("_")


def column_names(names: Sequence[str]) -> list[str]:
    """Distinct names that mostly need no quotes: `Body Mass (g)` becomes body_mass_g."""
    chosen: dict[str, None] = {}
    for number, name in enumerate(names, 1):
        letters = (
            each if unicodedata.category(each)[0] in "LMN" else " "
            for each in unicodedata.normalize("NFKC", name).lower()
        )
        stem = "_".join("".join(letters).split()) or f"column{number}"
        if re.fullmatch(r"[a-z0-9_]*[a-z0-9][a-z0-9_]*", name):
            stem = name
        for attempt in count(1):
            suffix = f"_{attempt}" if attempt > 1 else ""
            short = stem.encode()[: MAX_NAME_BYTES - len(suffix)].decode(errors="ignore")
            if short + suffix not in chosen:
                chosen[short + suffix] = None
                break
    return list(chosen)


def match_names(names: Sequence[str], table: Table) -> tuple[int | None, ...]:
    """For each name, its column's position; None for an empty name that no column is for."""
    exact = {column.name: position for position, column in enumerate(table.columns)}
    loose: dict[str, list[str]] = {}
    for name in exact:
        loose.setdefault(_loosely(name), []).append(name)
    targets: list[int | None] = []
    taken: set[str] = set()
    derived = column_names(names)
    is_derived = all(made in exact or not n.strip() for n, made in zip(names, derived, strict=True))
    is_derived &= all(name not in exact or name in derived for name in names)
    for name, made in zip(names, derived, strict=True):
        similar = [name] if name in exact else loose.get(_loosely(name), [])
        if made in exact and (not similar or (is_derived and len(similar) == 1)):
            similar = [made]
        if not similar and not name.strip():
            targets.append(None)
            continue
        if not similar:
            raise _unknown(name, table, alone=len(names) == 1)
        if len(similar) > 1:
            raise SqlState.AMBIGUOUS_COLUMN.error(
                f"header name {shown(name)} could mean {' or '.join(map(shown, similar))}",
                hint="Spell it exactly as the table does.",
            )
        if similar[0] in taken:
            message = f'header name {shown(name)} repeats column "{similar[0]}"'
            raise SqlState.DUPLICATE_COLUMN.error(message, column=similar[0])
        taken.add(similar[0])
        targets.append(exact[similar[0]])
    if not taken:
        raise SqlState.BAD_COPY_FILE_FORMAT.error("the header names no column")
    return tuple(targets)


def find_names(names: Sequence[str], table: Table) -> dict[int, str]:
    """By id, the name that stands for each of the columns that one does. Others are passed over."""
    known = dict(zip(column_names(names), names, strict=True)) | {name: name for name in names}
    loose = {_loosely(name): name for name in reversed(names)}
    found = {c.id: known.get(c.name, loose.get(_loosely(c.name))) for c in table.columns}
    return {column_id: name for column_id, name in found.items() if name is not None}


def _unknown(name: str, table: Table, alone: bool) -> Error:
    hint = "The file must name its columns as the table does, or else set --header no."
    return SqlState.UNDEFINED_COLUMN.error(
        f'column {shown(name)} of relation "{table.name}" does not exist',
        detail=f"The table's columns are {', '.join(column.name for column in table.columns)}.",
        hint=f"{hint} If this is several names, set --delimiter." if alone else hint,
        table=table.name,
    )
