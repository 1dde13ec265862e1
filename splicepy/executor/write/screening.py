"""Finding the rows that a table would refuse, before any of them is written.

Invariant: what is checked is also locked, so the answer still holds at the write. A constraint that
can be judged only at the end of the statement or the transaction is left to the write.
"""

from __future__ import annotations

from collections.abc import Iterator

from splicepy.errors import DataError, Error, IntegrityError
from splicepy.executor.run import Run
from splicepy.executor.write.deferred import is_deferred
from splicepy.executor.write.links import Link
from splicepy.executor.write.references import hold, parent_exists
from splicepy.executor.write.row_format import EncodedRows, Entries, IndexFormat
from splicepy.executor.write.writer import TableWriter
from splicepy.values.types import Row


def obstacles(
    run: Run, writer: TableWriter, rows: EncodedRows, in_bulk: bool = False
) -> dict[int, Error]:
    """By place. A row that is refused takes no key from a later one."""
    refused: dict[int, Error] = {}
    for link, needed in zip(writer.format.links, rows.references, strict=True):
        keys = filter(None, dict.fromkeys(needed)) if _is_immediate(run, link) else ()
        missing = {key for key in keys if not parent_exists(run, link, key)}
        for place in (place for place, key in enumerate(needed) if key in missing):
            row = writer.format.read(rows.table.keys[place], rows.table.values[place])
            refused.setdefault(place, link.missing_parent(run.host, link.child_values(row)))
    contested = []
    for index, entries in _unique_entries(writer, rows):
        taken = run.transaction.taken_keys(
            (index or writer.table).storage_id, entries.keys, in_bulk
        )
        if taken or len(set(entries.keys)) < len(entries.keys):
            pairs = zip(entries.keys, entries.values, strict=True)
            contested.append((index, taken, dict(zip(entries.places, pairs, strict=True))))
    for place in range(rows.count) if contested else ():
        wanted = [(index, taken, own[place]) for index, taken, own in contested if place in own]
        if clash := next(((i, entry) for i, taken, entry in wanted if entry[0] in taken), None):
            refused[place] = writer.duplicate(run, clash[0], *clash[1])
        elif place not in refused:
            for _, taken, (key, _) in wanted:
                taken.add(key)
    return refused


def obstacle_to_update(run: Run, writer: TableWriter, old: Row, new: Row) -> Error | None:
    host, format = run.host, writer.format
    try:
        new = format.generate(host, new) if format.generate else new
        before, after = (format.encode(host, [row], is_valid=row is old) for row in (old, new))
    except (DataError, IntegrityError) as error:
        return error
    pairs = zip(_unique_entries(writer, before), _unique_entries(writer, after), strict=True)
    for (index, was), (_, now) in pairs:
        storage = (index or writer.table).storage_id
        if now.keys != was.keys and run.transaction.taken_keys(storage, now.keys):
            return writer.duplicate(run, index, now.keys[0], now.values[0])
    for link, (had,), (key,) in zip(format.links, before.references, after.references, strict=True):
        if key and key != had and _is_immediate(run, link) and not parent_exists(run, link, key):
            return link.missing_parent(host, link.child_values(new))
    return None


def _unique_entries(
    writer: TableWriter, rows: EncodedRows
) -> Iterator[tuple[IndexFormat | None, Entries]]:
    if not writer.has_row_ids:
        yield None, rows.table
    pairs = zip(writer.format.indexes, rows.indexes, strict=True)
    yield from ((index, entries) for index, entries in pairs if index.index.unique)


def _is_immediate(run: Run, link: Link) -> bool:
    """If so, this also holds the parent's definition."""
    if link.key.child_disabled or run.host.is_replica or link.parent.id == link.child.id:
        return False
    hold(run, link.parent)
    return not is_deferred(run.host, link.child.id, link.key)
