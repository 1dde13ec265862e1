"""The column that each of a file's names stands for, and the columns' names in a new table."""

from __future__ import annotations

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Container, Iterable, Sequence
from itertools import count

from splicepy.catalog.objects import Table
from splicepy.errors import Error, SqlState
from splicepy.importer.cells import shown
from splicepy.sql.identifiers import MAX_NAME_BYTES

_SIGNS = str.maketrans({"%": " pct ", "#": " num ", "+": " plus "})  # They set names apart.


def _loosely(name: str) -> str:
    return re.sub(r"[\s_]+", "_", unicodedata.normalize("NFKC", name).casefold()).strip("_")


def _stem(name: str) -> str:
    """`Body Mass (g)` becomes body_mass_g."""
    if re.fullmatch(r"_*[a-z0-9][a-z0-9_]*", name):
        return name
    text = unicodedata.normalize("NFKC", name).lower().translate(_SIGNS)
    return "_".join(
        "".join(c if unicodedata.category(c)[0] in "LMN" else " " for c in text).split()
    )


def _bare(name: str) -> str:
    return _stem(name).replace("_", "").casefold()


def alike_names(names: Iterable[str]) -> set[str]:
    """Those that only their exact spelling tells from another."""
    stems = {name: _stem(name) for name in names if name.strip()}
    counts = Counter(stems.values())
    return {name for name, stem in stems.items() if counts[stem] > 1}


def column_names(names: Sequence[str], exact: Container[str] | None = None) -> list[str]:
    """Distinct names, which need no quotes unless they are among the `exact`."""
    chosen: dict[str, None] = {}
    exact = alike_names(names) if exact is None else exact
    for number, name in enumerate(names, 1):
        stem = name if name in exact else _stem(name) or f"column{number}"
        for attempt in count(1):
            suffix = f"_{attempt}" if attempt > 1 else ""
            short = stem.encode(errors="replace")[: MAX_NAME_BYTES - len(suffix)]
            if (made := short.decode(errors="ignore") + suffix) not in chosen:
                chosen[made] = None
                break
    return list(chosen)


def match_names(names: Sequence[str], table: Table) -> tuple[int | None, ...]:
    """For each name, its column's position; None for an empty name that no column is for."""
    exact = {column.name: position for position, column in enumerate(table.columns)}
    loose, bare = defaultdict[str, list[str]](list), defaultdict[str, list[str]](list)
    for name in exact:
        loose[_loosely(name)].append(name)
        bare[_bare(name)].append(name)
    targets: list[int | None] = []
    taken: set[str] = set()
    for place, (name, made) in enumerate(zip(names, column_names(names), strict=True)):
        similar = [name] if name in exact else loose[_loosely(name)] if name.strip() else []
        if made in exact and (not similar or name in names[:place]):
            similar = [made]
        similar = similar or (bare[_bare(name)] if _bare(name) else [])
        if not similar and not name.strip():
            targets.append(None)
            continue
        if not similar:
            raise unknown_name(name, table)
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
    """By id, the name that stands for each of the columns that one does. Others are passed over.

    No name stands for two columns, and an exact match comes first.
    """
    found: dict[int, str] = {}
    ways: list[tuple[Sequence[str], Callable[[str], str]]] = [
        (names, str),
        (column_names(names), str),
    ]
    ways += [(list(map(spell, names)), spell) for spell in (_loosely, _bare)]
    for spellings, spell in ways:
        taken = set(found.values())
        pairs = reversed(list(zip(spellings, names, strict=True)))
        free = {spelling: name for spelling, name in pairs if name not in taken}
        for column in (each for each in table.columns if each.id not in found):
            if (spelling := spell(column.name)) in free:
                found[column.id] = free.pop(spelling)
    return found


def unknown_name(name: str, table: Table) -> Error:
    return SqlState.UNDEFINED_COLUMN.error(
        f'column {shown(name)} of relation "{table.name}" does not exist',
        detail=f"The table's columns are {', '.join(column.name for column in table.columns)}.",
        table=table.name,
    )
