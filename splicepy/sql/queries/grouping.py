"""GROUP BY, with ROLLUP, CUBE and GROUPING SETS expanded into the sets that they stand for."""

from __future__ import annotations

from itertools import chain, compress, product
from math import prod
from typing import TypeAlias

from splicepy.errors import SqlState
from splicepy.sql.expressions.base import Reader
from splicepy.sql.limits import MAX_CUBE_ELEMENTS, MAX_GROUPING_SETS
from splicepy.sql.syntax.queries import Expression, RowConstructor

Sets: TypeAlias = tuple[tuple[int, ...], ...]


def read_grouping(reader: Reader) -> tuple[tuple[Expression, ...], Sets]:
    """The keys and the sets, as a Select holds them."""
    grouping = _Grouping(reader)
    factors = reader.separated(grouping.item)
    if not grouping.has_sets:
        return tuple(grouping.keys), ()
    _check_count(prod(map(len, factors)))
    return tuple(grouping.keys), tuple(tuple(chain(*sets)) for sets in product(*factors))


def _check_count(count: int) -> None:
    if count > MAX_GROUPING_SETS:
        raise SqlState.STATEMENT_TOO_COMPLEX.error(
            f"too many grouping sets present (maximum {MAX_GROUPING_SETS})"
        )


class _Grouping:
    def __init__(self, reader: Reader) -> None:
        self.reader = reader
        self.keys: list[Expression] = []
        self.has_sets = False

    def item(self) -> Sets:
        reader = self.reader
        position = reader.token.position
        sets: list[tuple[int, ...]] = []
        if reader.take_words("( )"):
            sets.append(())
        elif reader.take_words("grouping sets"):
            reader.expect("(")
            while not sets or reader.take(","):
                sets += self.item()
                _check_count(len(sets))
            reader.expect(")")
        elif reader.at("rollup", "("):
            units = self._units()
            _check_count(len(units) + 1)
            sets += (tuple(chain(*units[:size])) for size in range(len(units), -1, -1))
        elif reader.at("cube", "("):
            units = self._units()
            if len(units) > MAX_CUBE_ELEMENTS:
                raise SqlState.TOO_MANY_COLUMNS.error(
                    f"CUBE is limited to {MAX_CUBE_ELEMENTS} elements", position=position
                )
            choices = product((True, False), repeat=len(units))
            sets += (tuple(chain(*compress(units, chosen))) for chosen in choices)
        else:
            return (self._add(reader.expression()),)
        self.has_sets = True
        return tuple(sets)

    def _units(self) -> Sets:
        self.reader.advance()
        return tuple(map(self._add, self.reader.enclosed(self.reader.expressions)))

    def _add(self, key: Expression) -> tuple[int, ...]:
        """GROUP BY (a, b) groups by a and by b; GROUP BY ROW(a, b) does not."""
        if isinstance(key, RowConstructor) and self.reader.text[key.position - 1] == "(":
            return tuple(chain(*map(self._add, key.items)))
        self.keys.append(key)
        return (len(self.keys) - 1,)
