"""Finding the rows of a system relation by the values of some columns."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from operator import itemgetter

from splicepy.values.types import Row, Value


class IndexedRows(list[Row]):
    """Rows that never change, so each index is built once and serves whoever shares them."""

    def __init__(self, rows: Iterable[Row] = ()) -> None:
        super().__init__(rows)
        self._indexes: dict[tuple[int, ...], dict[Value, list[Row]]] = {}

    def matching(self, places: tuple[int, ...], key: Value) -> Sequence[Row]:
        """`key` is a value for one place, a tuple for more, and None to match nothing."""
        index = self._indexes.get(places)
        if index is None:
            index, key_of = {}, itemgetter(*places)
            for row in self:
                index.setdefault(key_of(row), []).append(row)
            index.pop(None, None)
            self._indexes[places] = index
        return index.get(key, ())


def indexed(rows: list[Row]) -> IndexedRows:
    return rows if isinstance(rows, IndexedRows) else IndexedRows(rows)
