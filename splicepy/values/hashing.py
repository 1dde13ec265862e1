"""hashtext, which programs use to make the keys of advisory locks from names.

It is Bob Jenkins's lookup3, with the results that PostgreSQL has on a little-endian machine.
"""

from __future__ import annotations

import struct
from collections.abc import Iterator

from splicepy.values.routines import Function, infallible
from splicepy.values.types import BIGINT, INTEGER, TEXT

_MASK = 2**32 - 1
_BLOCK = struct.Struct("<3I")


def _rotated(word: int, bits: int) -> int:
    return (word << bits | word >> 32 - bits) & _MASK


def _added(state: list[int], words: tuple[int, ...]) -> list[int]:
    return [(old + new) & _MASK for old, new in zip(state, words, strict=True)]


def _mixed(state: list[int]) -> list[int]:
    a, b, c = state
    for bits in (4, 6, 8, 16, 19, 4):
        a, b, c = b, (c + b) & _MASK, (a - c) & _MASK ^ _rotated(c, bits)
    return [a, b, c]


def _hash(text: str, seed: int, size: int) -> int:
    data = text.encode()
    state = [(0x9E3779B9 + len(data) + 3923095) & _MASK] * 3
    if seed:
        state = _mixed(_added(state, (seed >> 32, seed, 0)))
    whole = len(data) - len(data) % _BLOCK.size
    for words in _BLOCK.iter_unpack(data[:whole]):
        state = _mixed(_added(state, words))
    rest = data[whole:].ljust(_BLOCK.size - 1, b"\0")
    a, b, c = _added(state, _BLOCK.unpack(rest[:8] + b"\0" + rest[8:]))
    for bits in (14, 11, 25, 16, 4, 14, 24):
        a, b, c = b, ((c ^ b) - _rotated(b, bits)) & _MASK, a
    return int.from_bytes(struct.pack("<2I", b, a)[:size], "little", signed=True)


def routines() -> Iterator[Function]:
    yield infallible("hashtext", (TEXT,), INTEGER, lambda text: _hash(text, 0, 4))
    yield infallible("hashtextextended", (TEXT, BIGINT), BIGINT, lambda t, seed: _hash(t, seed, 8))
