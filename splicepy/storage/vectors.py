"""A column of values that are mostly not Python objects, for encoding many rows at once."""

from __future__ import annotations

from typing import TypeAlias

from msgspec import Struct

from splicepy.values.types import Value


class Vector(Struct, frozen=True):
    """A row's state says whether its value is NULL (0), in the buffers (1) or in `boxed` (2).

    In the buffers, an integer or a float is its number. A numeric is its digits, with its scale as
    the size. A string is where it starts in `text`, with its length in bytes as the size.
    """

    states: bytes
    numbers: bytes  # Of 64 bits each.
    sizes: bytes  # Of 32 bits each.
    text: bytes  # UTF-8.
    boxed: list[Value]  # May be empty if no row needs it.
    padded_length: int = 0  # Strings count as if filled up with spaces to so many characters.

    @property
    def has_null(self) -> bool:
        return 0 in self.states


Values: TypeAlias = Vector | list[Value]
