"""Which columns make up a stored row's key, and which its packed value."""

from __future__ import annotations

from msgspec import Struct

from splicepy.values.types import SqlType, Value


class Field(Struct, frozen=True):
    column_id: int  # Never reused within a table; 0 is the hidden row id.
    type: SqlType
    position: int  # Where the value stands in the tuples given to `encode`.
    missing: Value = None  # What rows written before the column existed hold.


class KeyField(Struct, frozen=True):
    field: Field
    descending: bool = False
    nulls_first: bool = False


class Layout(Struct, frozen=True):
    """The stored shape of a table's rows, or of an index's entries."""

    key: tuple[KeyField, ...]
    others: tuple[Field, ...]
    # For a unique index: the key ends after this many fields unless one of them is NULL, so
    # that equal values collide. The fields cut from the key are packed in the value instead.
    unique_prefix: int | None = None
