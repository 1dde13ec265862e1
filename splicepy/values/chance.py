"""Random numbers, and the choice of rows for TABLESAMPLE.

After `setseed`, a session draws the same numbers as PostgreSQL would.
"""

from __future__ import annotations

import random
import zlib
from collections.abc import Iterator
from weakref import WeakKeyDictionary

from splicepy.errors import SqlState
from splicepy.values.nan import FLOAT_NAN
from splicepy.values.routines import Environment, Function, Volatility, contextual
from splicepy.values.types import BOOLEAN, DOUBLE, REAL, TEXT, VOID

_MASK = 2**64 - 1
# The host program's generator is left alone: it may be seeded, and SQL must not advance it.
_unseeded = random.SystemRandom().random
_seeded: WeakKeyDictionary[Environment, Iterator[float]] = WeakKeyDictionary()


def _rotated(word: int, bits: int) -> int:
    return (word << bits | word >> 64 - bits) & _MASK


def _mixed(seed: int, round: int) -> int:
    """An output of the generator SplitMix64."""
    word = (seed + round * 0x9E3779B97F4A7C15) & _MASK
    word = (word ^ word >> 30) * 0xBF58476D1CE4E5B9 & _MASK
    word = (word ^ word >> 27) * 0x94D049BB133111EB & _MASK
    return word ^ word >> 31


def _draws(seed: int) -> Iterator[float]:
    """The generator xoroshiro128**."""
    first, second = _mixed(seed, 1), _mixed(seed, 2)
    while True:
        yield ((_rotated(first * 5 & _MASK, 7) * 9 & _MASK) >> 12) / 2**52
        second ^= first
        first, second = _rotated(first, 24) ^ second ^ (second << 16 & _MASK), _rotated(second, 37)


def _set_seed(environment: Environment, seed: float) -> str:
    if seed is FLOAT_NAN or not -1 <= seed <= 1:
        message = f"setseed parameter {seed:g} is out of allowed range [-1,1]"
        raise SqlState.INVALID_PARAMETER_VALUE.error(message)
    _seeded[environment] = _draws(int(seed * (2**52 - 1)))
    return ""


def _random(environment: Environment) -> float:
    draws = _seeded.get(environment) if _seeded else None
    return _unseeded() if draws is None else next(draws)


def _is_sampled(percent: float | None, draw: float) -> bool:
    if percent is None or percent is FLOAT_NAN or not 0 <= percent <= 100:
        message = "sample percentage must be between 0 and 100"
        raise SqlState.INVALID_TABLESAMPLE_ARGUMENT.error(message)
    return draw * 100 < percent


def _is_sampled_again(percent: float | None, seed: float | None, key: str) -> bool:
    if seed is None:
        message = "TABLESAMPLE REPEATABLE parameter cannot be null"
        raise SqlState.INVALID_TABLESAMPLE_REPEAT.error(message)
    return _is_sampled(percent, (_mixed(zlib.crc32(f"{seed} {key}".encode()), 1) >> 12) / 2**52)


def routines() -> Iterator[Function]:
    yield contextual("random", (), DOUBLE, _random, Volatility.VOLATILE, can_fail=False)
    yield contextual("setseed", (DOUBLE,), VOID, _set_seed, Volatility.WRITES)
    yield Function("SAMPLE", (REAL, DOUBLE), BOOLEAN, _is_sampled, strict=False)
    yield Function("SAMPLE", (REAL, DOUBLE, TEXT), BOOLEAN, _is_sampled_again, strict=False)
