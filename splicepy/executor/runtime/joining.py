"""Finding the rows that share a key. Rows start with their key, which is None if NULL."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from itertools import chain, groupby
from operator import itemgetter
from typing import Any

from splicepy.executor.run import Host
from splicepy.executor.runtime.spool import (
    DEEPEST_PARTITION,
    Partitions,
    SpillFile,
    chunks,
    fill,
    materialize,
)
from splicepy.values.types import Row


def hash_tables(
    host: Host, build: Iterable[Row], probe: Iterable[Row], depth: int = 0
) -> Iterator[tuple[Mapping[Any, Iterable[Row]], Iterable[Row]]]:
    """Tables of the (key, row) pairs of `build`, each with the probe rows that may match it."""
    source = chunks(build)
    held, is_full = fill(host, source)
    rows = chain(held, chain.from_iterable(source))
    del held
    if not is_full:
        yield _by_key(rows), probe
    elif depth < DEEPEST_PARTITION:
        builds, probes = Partitions(host, depth).add(rows), Partitions(host, depth).add(probe)
        for build_part, probe_part in zip(builds.files, probes.files, strict=True):
            yield from hash_tables(host, build_part, probe_part, depth + 1)
    else:  # A few keys hold all these rows, so each key's rows stay on disk.
        files: dict[Any, SpillFile] = {}
        for chunk in chunks(rows):
            for key, matches in _by_key(chunk).items():
                files.setdefault(key, SpillFile(host)).write(matches)
        yield files, probe


def kept_hash_tables(
    host: Host, build: Iterable[Row], probe: Iterable[Row], kept: list[Any]
) -> Iterator[tuple[Mapping[Any, Iterable[Row]], Iterable[Row]]]:
    """As `hash_tables`, but a table that fits in memory stays in `kept` for the next time."""
    if kept:
        yield kept[0], probe
        return
    for table, rows in hash_tables(host, build, probe):
        if rows is probe:
            kept.append(table)
        yield table, rows


def _by_key(pairs: Iterable[Row]) -> dict[Any, list[Row]]:
    table: dict[Any, list[Row]] = {}
    for key, row in pairs:
        if key in table:
            table[key].append(row)
        else:
            table[key] = [row]
    return table


def merge_matches(
    host: Host, left: Iterable[Row], right: Iterable[Row]
) -> Iterator[tuple[Row, Iterable[Row]]]:
    """Each left row with its matches. `right` has (key, row) pairs; both ascend by key."""
    groups = groupby((pair for pair in right if pair[0] is not None), itemgetter(0))
    group = next(groups, None)
    matches: Iterable[Row] | None = None
    for row in left:
        key = row[0]
        if key is not None:
            while group is not None and group[0] < key:
                group, matches = next(groups, None), None
        if group is None or key is None or group[0] != key:
            yield row, ()
            continue
        if matches is None:
            matches = materialize(host, map(itemgetter(1), group[1]))
        yield row, matches
