"""Who follows the commit log from outside, and what tells this log from others.

Invariant: until its time runs out, a follower is a live snapshot, under this oracle and the next,
so neither the records after its slot nor the versions that they wrote are reclaimed.
"""

from __future__ import annotations

import os
import threading
from collections.abc import Callable
from typing import Protocol

from splicepy.txn.log import Snapshot
from splicepy.txn.oracle import Oracle
from splicepy.txn.records import Follower, Followers, Identity
from splicepy.txn.state import load_state, save_state

_FOLLOWERS = b"followers"
_IDENTITY = b"identity"


class Following(Protocol):
    def identity(self) -> bytes:
        """Return what tells this log from other databases'. It lasts once `persist` is called."""

    def persist(self) -> None:
        """Make the identity durable, and every commit so far."""

    def listing(self) -> list[Follower]: ...
    def follow(self, name: str, snapshot: Snapshot, seconds: float) -> None:
        """Keep what comes after the snapshot for so long, in place of what the name kept."""

    def release(self, name: str) -> bool:
        """Return whether there was such a follower."""


class FollowerRegister:
    def __init__(self, oracle: Oracle, clock: Callable[[], int]) -> None:
        self._store, self._clock = oracle.store, clock
        self._mutex = threading.Lock()
        self._identity = load_state(self._store, _IDENTITY, Identity(os.urandom(16)))
        self._followers: dict[str, tuple[Follower, Snapshot]] = {
            follower.name: (follower, snapshot)
            for follower in load_state(self._store, _FOLLOWERS, Followers([])).all
            if (snapshot := oracle.snapshot_of(follower.slot))
        }

    def identity(self) -> bytes:
        return self._identity.random

    def persist(self) -> None:
        save_state(self._store, _IDENTITY, self._identity)
        self._store.sync()

    def listing(self) -> list[Follower]:
        self.expire()
        return [follower for follower, _ in self._followers.copy().values()]

    def follow(self, name: str, snapshot: Snapshot, seconds: float) -> None:
        now = self._clock()
        follower = Follower(name, snapshot.slot, now, now + round(seconds * 1e6))
        with self._mutex:
            self._replace({**self._followers, name: (follower, snapshot)})

    def release(self, name: str) -> bool:
        with self._mutex:
            others = self._followers.copy()
            if found := others.pop(name, None):
                self._replace(others)
            return found is not None

    def expire(self) -> None:
        now = self._clock()
        with self._mutex:
            followers = self._followers.items()
            self._followers = {name: held for name, held in followers if held[0].until > now}

    def _replace(self, followers: dict[str, tuple[Follower, Snapshot]]) -> None:
        listed = Followers([follower for follower, _ in followers.values()])
        save_state(self._store, _FOLLOWERS, listed)
        self._store.sync()
        self._followers = followers
