"""What only the store knows of an object: its size, or how far a sequence has come."""

from __future__ import annotations

from splicepy.catalog.objects import Sequence, Table
from splicepy.introspection.viewer import Viewer

_ROWS_MEASURED = 10_000


def _storage_bytes(viewer: Viewer, table: Table, storage_id: int) -> int:
    """The committed keys and values, uncompressed. A large table's are judged by its first rows."""
    host, rows, size = viewer.host, 0, 0
    known = host.overview.known_rows(table) or 0
    for keys, values in host.manager.read_view(host.control).scan(storage_id, b"", b""):
        rows, size = rows + len(keys), size + sum(map(len, keys)) + sum(map(len, values))
        if _ROWS_MEASURED <= rows < known:
            return size * known // rows
    return size


def relation_size(viewer: Viewer, oid: int, rows: bool = True, indexes: bool = False) -> int | None:
    """A primary key takes no room of its own, since it is the order of its table's rows."""
    model = viewer.model
    if model.place_of(oid) is None:
        return None
    if (table := model.get(Table, oid)) and table.storage_id:
        storages = [table.storage_id] * rows + [
            i.storage_id for i in table.stored_indexes
        ] * indexes
    elif rows and oid in model.indexes:
        table, index = model.indexes[oid]
        storages = [index.storage_id] * (index.storage_id not in (0, table.storage_id))
    else:
        return 0
    return sum(_storage_bytes(viewer, table, storage_id) for storage_id in storages)


def database_size(viewer: Viewer) -> int:
    tables = viewer.model.stored_tables
    return sum(relation_size(viewer, table.id, indexes=True) or 0 for table in tables)


def sequence_state(viewer: Viewer, sequence: Sequence) -> tuple[int, bool]:
    """Its last value and whether that was drawn: setval with these would change nothing."""
    following = viewer.host.manager.counters.peek(sequence.counter_id)
    if following is None:
        return sequence.first_value, False
    following += sequence.shift
    last, low, high = following - sequence.increment, sequence.minimum, sequence.maximum
    if following == sequence.start or (low <= following <= high and not low <= last <= high):
        return following, False
    return min(max(last, low), high), True
