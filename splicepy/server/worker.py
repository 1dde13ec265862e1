"""A region worker: a Dask worker that can open the cluster's databases, and may run the scheduler.

Invariant: ZooKeeper's one scheduler node says whom to join, and a worker is listed there only
while it has joined. Tasks only compute, so two schedulers for a moment do no harm.
"""

from __future__ import annotations

import asyncio
import logging
import signal
import socket
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from time import monotonic
from typing import Any, TypeVar
from urllib.parse import urlsplit
from uuid import uuid4

import dask.config
import msgspec
from msgspec.structs import replace

from splicepy.cluster.address import Address
from splicepy.cluster.dask_setup import SecretSecurity, distributed
from splicepy.cluster.roster import SCHEDULER_PATH, WORKERS_PATH, Member
from splicepy.cluster.zookeeper import ZooKeeper
from splicepy.errors import Error, SqlState
from splicepy.executor.fragments.pages import Site
from splicepy.session.database import Database
from splicepy.txn import Control
from splicepy.txn.cluster.opening import HBaseManager

T = TypeVar("T")
_POLL_SECONDS = 0.5
_CANCEL_POLL_SECONDS = 0.05
_PATIENCE_SECONDS = 5
_KEEP_OPEN_SECONDS = 60.0
_DASK_SETTINGS = {
    "distributed.scheduler.worker-ttl": "10s",  # Then a silent worker's tasks go to others.
    "distributed.scheduler.http.routes": [],
    "distributed.worker.http.routes": [],
    "distributed.worker.profile.enabled": False,
    # The limit is on kept results, which spill. Nothing would wake a worker that paused.
    "distributed.worker.memory.target": 0.99,
    "distributed.worker.memory.spill": False,
    "distributed.worker.memory.pause": False,
}
_KEPT_RESULTS_BYTES = 512 << 20
_log = logging.getLogger("splicepy.workers")


class _Sites:
    """The databases that tasks have asked for, and the tasks that are running."""

    def __init__(self, address: Address) -> None:
        self._address = address
        self._lock = threading.Lock()
        self._kept: dict[Database, float] = {}  # Each with when it was last asked for.
        self._running: dict[Control, tuple[Any, str]] = {}  # Each with its worker and its key.

    def perform(
        self, worker: Any, name: str, function: Callable[..., T], arguments: Sequence[object]
    ) -> T:
        url, control = str(replace(self._address, database=name)), Control(0)
        database = Database.acquire(url)
        try:
            with self._lock:
                if database not in self._kept:
                    Database.acquire(url)
                self._kept[database] = monotonic()
                self._running[control] = worker, worker.get_current_task()
            site = Site(
                worker.address,
                database.manager,
                control,
                database.directory,
                database.cache.service,
            )
            return function(site, *arguments)
        finally:
            with self._lock:
                self._running.pop(control, None)
            database.release()

    def stop_unwanted(self) -> None:
        """Dask only marks a running task that nobody waits for."""
        with self._lock:
            for control, (worker, key) in self._running.items():
                task = worker.state.tasks.get(key)
                if task is None or task.state == "cancelled" or not _is_running(worker):
                    control.cancelled = True

    def release_idle(self) -> None:
        with self._lock:
            idle = [
                database
                for database, used in self._kept.items()
                if monotonic() - used > _KEEP_OPEN_SECONDS and not database.cache.is_in_memory
            ]
            for database in idle:
                del self._kept[database]
        for database in idle:
            database.release()


class _Scheduler(distributed.Scheduler):
    def start_http_server(self, *arguments: Any, **options: Any) -> None:
        """Dask opens an HTTP port even with no dashboard, and it would ask for no secret."""


class _Worker(distributed.Worker):
    sites: _Sites

    def start_http_server(self, *arguments: Any, **options: Any) -> None:
        """As for the scheduler."""


def _is_running(server: Any) -> bool:
    return bool(server.status == distributed.Status.running)


class RegionWorker:
    def __init__(
        self, address: Address, host: str | None, region_server: str | None, threads: int
    ) -> None:
        self._security = SecretSecurity()
        self._zookeeper = ZooKeeper(address)
        self._host = host or self._zookeeper.own_host()
        self._region_server, self._threads = region_server, threads
        self._sites = _Sites(address)
        self._scheduler: Any = None
        self._worker: Any = None
        self._path = ""  # Of its node in ZooKeeper.

    def serve(self, on_ready: Callable[[str], None]) -> None:
        """Work until SIGTERM or SIGINT. `on_ready` is given the worker's first address."""
        HBaseManager.may_lead = False
        try:
            self._check_host()
            with dask.config.set(_DASK_SETTINGS), suppress(asyncio.CancelledError):
                asyncio.run(self._serve(on_ready))
        finally:
            self._zookeeper.close()

    def _check_host(self) -> None:
        try:
            family = socket.getaddrinfo(self._host, 0)[0][0]
            socket.create_server((self._host, 0), family=family).close()
        except (OSError, UnicodeError) as error:
            raise SqlState.CANNOT_CONNECT.error(
                f'could not listen on "{self._host}": {error}'
            ) from None

    async def _serve(self, on_ready: Callable[[str], None]) -> None:
        serving = asyncio.current_task()
        assert serving is not None
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, serving.cancel)
        watching, is_ready = asyncio.create_task(self._watch_tasks()), False
        try:
            while True:
                try:
                    await self._follow_election()
                except (Error, OSError, RuntimeError) as error:
                    _log.warning("could not join the other workers: %s", error)
                else:
                    if not is_ready and self._worker is not None:
                        is_ready = True
                        on_ready(self._worker.address)
                await asyncio.to_thread(self._sites.release_idle)
                await asyncio.sleep(_POLL_SECONDS)
        finally:
            await _close(self._worker, executor_wait=False)
            await _close(self._scheduler)
            self._sites.stop_unwanted()
            watching.cancel()

    async def _watch_tasks(self) -> None:
        while True:
            self._sites.stop_unwanted()
            await asyncio.sleep(_CANCEL_POLL_SECONDS)

    async def _follow_election(self) -> None:
        zookeeper, ask = self._zookeeper, asyncio.to_thread
        elected = await ask(zookeeper.get, SCHEDULER_PATH)
        if elected is None:
            await self._stand_for_election()
            elected = await ask(zookeeper.get, SCHEDULER_PATH)
        if elected is None:
            return
        if not elected.is_ours:
            await _close(self._scheduler)
            self._scheduler = None
        elif not _is_running(self._scheduler):
            await ask(zookeeper.delete, SCHEDULER_PATH)
            return
        scheduler, worker = elected.data.decode(), self._worker
        if worker is not None and not (
            _is_running(worker) and worker.scheduler.address == scheduler
        ):
            await ask(zookeeper.delete, self._path)
            self._worker = None
            await _close(worker, executor_wait=False)
        if self._worker is None:
            await self._join(scheduler)
        if await ask(zookeeper.get, self._path) is None:  # It is new, or our session expired.
            names = {self._host, socket.gethostname(), await ask(socket.getfqdn, self._host)}
            member = Member(
                self._worker.address,
                scheduler,
                elected.is_ours,
                self._threads,
                self._region_server,
                tuple(sorted(name.lower() for name in names)),
            )
            await ask(zookeeper.create, self._path, msgspec.json.encode(member), ephemeral=True)

    async def _stand_for_election(self) -> None:
        if self._scheduler is None or not _is_running(self._scheduler):
            self._scheduler = await _Scheduler(
                host=self._host, port=0, protocol="tls", security=self._security, dashboard=False
            )
        address = self._scheduler.address.encode()
        await asyncio.to_thread(self._zookeeper.create, SCHEDULER_PATH, address, ephemeral=True)

    async def _join(self, scheduler: str) -> None:
        # Dask would keep calling a dead scheduler, while it is time to elect the next.
        place, context = urlsplit(scheduler), self._security.get_connection_args("worker")
        calling = asyncio.open_connection(place.hostname, place.port, ssl=context["ssl_context"])
        (await asyncio.wait_for(calling, _PATIENCE_SECONDS))[1].close()
        worker = _Worker(
            scheduler,
            host=self._host,
            protocol="tls",
            security=self._security,
            nthreads=self._threads,
            memory_limit=_KEPT_RESULTS_BYTES,
            death_timeout=_PATIENCE_SECONDS,
        )
        worker.sites = self._sites
        self._worker, self._path = await worker, f"{WORKERS_PATH}/{uuid4().hex}"


async def _close(server: Any, **options: bool) -> None:
    if server is not None:
        with suppress(TimeoutError):
            await asyncio.wait_for(server.close(**options), _PATIENCE_SECONDS)
