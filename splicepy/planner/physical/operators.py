"""The nodes that stand for a Scan or a Join once its method has been chosen."""

from __future__ import annotations

from typing import ClassVar

from splicepy.catalog.objects import Index
from splicepy.planner.expressions import Expr, free_in
from splicepy.planner.plans import Join, Part, Scan


class Elements(Expr, frozen=True):
    """Among the values that a key may equal: all the elements of the one operand, an array."""


class KeyBound(Part, frozen=True):
    value: Expr
    inclusive: bool


class TableAccess(Scan, frozen=True):
    """Reads ranges of a table's key, or of an index, in key order."""

    expression_fields: ClassVar[tuple[str, ...]] = ("equal", "lower", "upper", "guards")
    index: Index | None = None
    covering: bool = False  # The index holds every column read.
    # For each leading key, the values that it may equal; no values means IS NULL.
    equal: tuple[tuple[Expr, ...], ...] = ()
    lower: KeyBound | None = None  # On the key after those, as is `upper`.
    upper: KeyBound | None = None
    reverse: bool = False
    guards: tuple[Expr, ...] = ()  # Tested once, before the ranges are computed.
    conditions: tuple[Expr, ...] = ()  # What the ranges stand for; only EXPLAIN reads this.

    @property
    def storage_id(self) -> int:
        return (self.index or self.table).storage_id

    @property
    def is_point(self) -> bool:
        """Whether each range is one whole key."""
        if self.index is None:
            return len(self.equal) == len(self.table.key) and all(self.equal)
        return self.index.unique and len(self.equal) == len(self.index.keys) and all(self.equal)

    @property
    def only_key(self) -> list[Expr] | None:
        """The values of the one whole key that it reads, if that is all that it reads."""
        is_single = all(len(each) == 1 and not isinstance(each[0], Elements) for each in self.equal)
        return [values[0] for values in self.equal] if self.is_point and is_single else None


class NestedLoop(Join, frozen=True):
    """Runs `right` for each left row if it is lateral, as an index lookup is; else only once."""


class KeyedJoin(Join, frozen=True):
    """Pairs rows whose keys are equal and not NULL, then applies `conditions`."""

    expression_fields = ("left_keys", "right_keys", "conditions")
    left_keys: tuple[Expr, ...] = ()
    right_keys: tuple[Expr, ...] = ()


class HashJoin(KeyedJoin, frozen=True):
    """Builds its table from `right`. It may spill, so it keeps no order."""

    @property
    def keeps_table(self) -> bool:
        """Whether it runs repeatedly, each time with the same table."""
        right = self.right
        varies = bool(right.free) or not free_in(self.right_keys) <= right.output_set
        return bool(self.left.free) and not varies and not right.is_volatile and self.kind != "full"


class MergeJoin(KeyedJoin, frozen=True):
    """Both inputs arrive in ascending order of their keys."""
