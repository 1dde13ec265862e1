"""Who leads a database, and who stands by to, as ZooKeeper has it.

oracles/NAME                 a host that will lead when asked; ephemeral
databases/DATABASE/leader    the host that leads; ephemeral
databases/DATABASE/clock     the first timestamp that is not yet reserved
databases/DATABASE/alive/ID  a process that may have temporary objects; ephemeral
"""

from __future__ import annotations

import os
import random

import msgspec
from msgspec import Struct

from splicepy.cluster.zookeeper import ZooKeeper

_STANDBYS = "oracles"


class Candidate(Struct, frozen=True):
    host: str
    port: int
    process: int  # For operators.

    @classmethod
    def at(cls, host: str, port: int) -> Candidate:
        return cls(host, port, os.getpid())


def clock_path(database: str) -> str:
    return f"databases/{database}/clock"


def presence_path(database: str, process_id: int) -> str:
    return f"databases/{database}/alive/{process_id}"


def leader(zookeeper: ZooKeeper, database: str) -> Candidate | None:
    return _read(zookeeper, _leader_path(database))


def win(zookeeper: ZooKeeper, database: str, candidate: Candidate) -> bool:
    """Return whether this session has the node, taking it if nobody has."""
    path = _leader_path(database)
    if node := zookeeper.get(path):
        return node.is_ours
    return zookeeper.create(path, msgspec.json.encode(candidate), ephemeral=True)


def concede(zookeeper: ZooKeeper, database: str) -> None:
    node = zookeeper.get(_leader_path(database))
    if node is not None and node.is_ours:
        zookeeper.delete(_leader_path(database))


def stand_by(zookeeper: ZooKeeper, candidate: Candidate) -> None:
    """Call this again now and then, since the node goes if the session is lost."""
    path = f"{_STANDBYS}/{candidate.host}-{candidate.port}"
    if zookeeper.get(path) is None:
        zookeeper.create(path, msgspec.json.encode(candidate), ephemeral=True)


def any_standby(zookeeper: ZooKeeper) -> Candidate | None:
    """Chosen at random, which spreads the databases, and gets past one that has just died."""
    names = zookeeper.children(_STANDBYS)
    found = list(filter(None, (_read(zookeeper, f"{_STANDBYS}/{name}") for name in names)))
    return random.SystemRandom().choice(found) if found else None


def _leader_path(database: str) -> str:
    return f"databases/{database}/leader"


def _read(zookeeper: ZooKeeper, path: str) -> Candidate | None:
    node = zookeeper.get(path)
    return None if node is None else msgspec.json.decode(node.data, type=Candidate)
