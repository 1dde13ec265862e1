"""Which workers a cluster has. ZooKeeper says, so finding that there are none never loads Dask."""

from __future__ import annotations

import logging
import threading
from time import monotonic
from typing import TYPE_CHECKING

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from splicepy.cluster.address import Address
from splicepy.cluster.zookeeper import ZooKeeper
from splicepy.errors import Error
from splicepy.extras import has_extra

if TYPE_CHECKING:
    from splicepy.cluster.dask_client import DaskClient
    from splicepy.cluster.pool import Pool

SCHEDULER_PATH, WORKERS_PATH = "dask/scheduler", "dask/workers"
_FRESH_SECONDS = 1.0
_PATIENCE_SECONDS = 5.0  # Short, since a statement can do without workers.
_RETRY_SECONDS = 10.0
_log = logging.getLogger("splicepy.workers")


class Member(Struct, frozen=True):
    """What a worker writes to ZooKeeper once it has joined a scheduler."""

    address: str
    scheduler: str
    runs_scheduler: bool
    threads: int
    region_server: str | None
    host_names: tuple[str, ...]

    def is_beside(self, server: str) -> bool:
        if self.region_server is not None:
            return self.region_server.lower() == server.lower()
        return server.lower().rpartition(":")[0] in self.host_names


class Roster:
    def __init__(self, address: Address) -> None:
        self._address = address
        self._lock = threading.RLock()
        self._zookeeper: ZooKeeper | None = None
        self._members: list[Member] = []
        self._stale_at = 0.0
        self._client: DaskClient | None = None
        self._refused_until: dict[str, float] = {}

    def members(self) -> list[Member]:
        """The workers of the present scheduler; none if ZooKeeper does not answer."""
        with self._lock:
            if monotonic() >= self._stale_at:
                try:
                    self._members, lifetime = self._read(), _FRESH_SECONDS
                except Error:
                    self._members, lifetime = [], _RETRY_SECONDS
                self._stale_at = monotonic() + lifetime
            return self._members

    def rows(self) -> list[tuple[str, str | None, int, bool]]:
        with self._lock:
            return [(m.address, m.region_server, m.threads, m.runs_scheduler) for m in self._read()]

    def pool(self, priority: int) -> Pool | None:
        with self._lock:
            members = self.members()
            if self._client is not None and self._client.is_lost():
                self._client.abandon()
                self._client = None
            if members and self._client is None:
                self._client = self._connect(members[0].scheduler)
            return None if self._client is None else self._client.pool(priority)

    def close(self) -> None:
        with self._lock:
            self._members, self._stale_at = [], float("inf")
            if self._client is not None:
                self._client.close()
            if self._zookeeper is not None:
                self._zookeeper.close()

    def _read(self) -> list[Member]:
        if self._zookeeper is None:
            patience = min(self._address.timeout_seconds, _PATIENCE_SECONDS)
            self._zookeeper = ZooKeeper(replace(self._address, timeout_seconds=patience))
        zookeeper = self._zookeeper
        scheduler = zookeeper.get(SCHEDULER_PATH)
        if scheduler is None:
            return []
        nodes = (zookeeper.get(f"{WORKERS_PATH}/{n}") for n in zookeeper.children(WORKERS_PATH))
        members = (msgspec.json.decode(node.data, type=Member) for node in nodes if node)
        return [each for each in members if each.scheduler == scheduler.data.decode()]

    def _connect(self, scheduler: str) -> DaskClient | None:
        if monotonic() < self._refused_until.get(scheduler, 0) or not has_extra("workers"):
            return None
        from splicepy.cluster.dask_client import DaskClient

        try:
            return DaskClient(self._address, scheduler, self.members, _PATIENCE_SECONDS)
        except OSError as error:
            _log.warning("working without the workers at %s: %s", scheduler, error)
            self._refused_until = {scheduler: monotonic() + _RETRY_SECONDS}
            return None
