"""The functions that take and release advisory locks, which the session keeps."""

from __future__ import annotations

import struct
from collections.abc import Callable, Iterator
from itertools import product
from typing import Protocol

from splicepy.values.routines import Function, Volatility, contextual
from splicepy.values.types import BIGINT, BOOLEAN, INTEGER, VOID, SqlType, Value

# One bigint and two integers never name the same lock, so their keys differ in length.
_KEYS = {1: struct.Struct(">q"), 2: struct.Struct(">iix")}


class _Locks(Protocol):
    def lock(self, key: bytes, shared: bool, for_session: bool, wait: bool) -> bool: ...
    def unlock(self, key: bytes, shared: bool) -> bool: ...
    def unlock_all(self) -> None: ...


class _Holder(Protocol):
    @property
    def advisory(self) -> _Locks: ...


def key_numbers(key: bytes) -> tuple[int, ...]:
    """The arguments that a lock's key was made from."""
    return next(form.unpack(key) for form in _KEYS.values() if form.size == len(key))


def _locking(shared: bool, for_session: bool, wait: bool) -> Callable[..., Value]:
    def lock(holder: _Holder, *numbers: int) -> Value:
        taken = holder.advisory.lock(_KEYS[len(numbers)].pack(*numbers), shared, for_session, wait)
        return "" if wait else taken

    return lock


def _unlocking(shared: bool) -> Callable[..., Value]:
    def unlock(holder: _Holder, *numbers: int) -> bool:
        return holder.advisory.unlock(_KEYS[len(numbers)].pack(*numbers), shared)

    return unlock


def _unlock_all(holder: _Holder) -> str:
    holder.advisory.unlock_all()
    return ""


def routines() -> Iterator[Function]:
    writes, both = Volatility.WRITES, (False, True)
    signatures: list[tuple[SqlType, ...]] = [(BIGINT,), (INTEGER, INTEGER)]
    for arguments, shared in product(signatures, both):
        ending = "_shared" if shared else ""
        for for_session, wait in product(both, both):
            name = f"pg{'' if wait else '_try'}_advisory{'' if for_session else '_xact'}_lock"
            call = _locking(shared, for_session, wait)
            yield contextual(name + ending, arguments, VOID if wait else BOOLEAN, call, writes)
        yield contextual(
            f"pg_advisory_unlock{ending}", arguments, BOOLEAN, _unlocking(shared), writes
        )
    yield contextual("pg_advisory_unlock_all", (), VOID, _unlock_all, writes)
