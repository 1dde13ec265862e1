"""The workers' pool, on Dask. Submitting never blocks, and the client is never Dask's default."""

from __future__ import annotations

import asyncio
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import suppress
from hashlib import blake2b
from math import inf
from time import monotonic
from typing import Any, TypeVar, cast
from uuid import uuid4

from splicepy.cluster.address import Address
from splicepy.cluster.dask_setup import SecretSecurity, distributed, gather_from_workers
from splicepy.cluster.roster import Member

T = TypeVar("T")
_CLOSING_SECONDS = 2
_POLL_SECONDS = 0.5


def perform(database: str, function: Callable[..., T], *arguments: object) -> T:
    """The one function that Dask is asked to run."""
    worker: Any = distributed.get_worker()
    result: T = worker.sites.perform(worker, database, function, arguments)
    return result


class DaskClient:
    def __init__(
        self,
        address: Address,
        scheduler: str,
        members: Callable[[], list[Member]],
        patience_seconds: float,
    ) -> None:
        self.address, self.members, self._scheduler = address, members, scheduler
        self.client: Any = distributed.Client(  # type: ignore[no-untyped-call]
            scheduler,
            security=SecretSecurity(),
            timeout=patience_seconds,
            set_as_default=False,
        )
        self.loop: asyncio.AbstractEventLoop = cast(Any, self.client.loop).asyncio_loop

    def pool(self, priority: int) -> DaskPool:
        return DaskPool(self, priority)

    def is_lost(self) -> bool:
        has_workers = any(member.scheduler == self._scheduler for member in self.members())
        return not has_workers or self.client.status != "running"

    async def result_of(self, task: Any) -> Any:
        """Wait for the task, and take its result from its worker. This is safe to cancel.

        `await task` is not: Dask then shares one transfer among all who wait, so cancelling it
        fails other statements' tasks, and if it had yet to start, all of the client's later ones.
        """
        if (error := await task.exception()) is not None:
            raise error
        holders = await self.client.who_has([task])
        results, *_ = await gather_from_workers(holders, self.client.rpc)
        if task.key not in results:
            raise ConnectionError("no worker has the result")
        return results[task.key]

    def close(self) -> None:
        with suppress(OSError, RuntimeError):  # The scheduler has gone, or Python is exiting.
            self.client.close(timeout=_CLOSING_SECONDS)

    def abandon(self) -> None:
        threading.Thread(target=self.close, name="splicepy-dask-close", daemon=True).start()


class DaskPool:
    def __init__(self, connection: DaskClient, priority: int) -> None:
        self._connection, self._priority = connection, priority
        self.threads = max(sum(member.threads for member in connection.members()), 1)
        self._is_lost = False

    def is_lost(self) -> bool:
        self._is_lost = self._is_lost or self._connection.is_lost()
        return self._is_lost

    def keep(
        self, function: Callable[..., object], *arguments: object, near: str | None = None
    ) -> Any:
        return self._start(function, arguments, self._beside(near))

    def submit(
        self,
        function: Callable[..., T],
        *arguments: object,
        near: str | None = None,
        home: bytes | None = None,
    ) -> Future[T]:
        workers = self._beside(near)
        if home is None:
            return self._run(function, arguments, workers)
        # The highest hash wins, so a worker that comes or goes moves only its own share.
        ranked = sorted(
            workers or self._connection.members(),
            key=lambda member: blake2b(member.address.encode() + home).digest(),
        )
        return self._run(function, arguments, ranked[-1:], is_bound=True)

    def submit_to_each(self, function: Callable[..., T], *arguments: object) -> list[Future[T]]:
        members = self._connection.members()
        return [self._run(function, arguments, [member], is_bound=True) for member in members]

    def _beside(self, server: str | None) -> list[Member]:
        return [each for each in self._connection.members() if server and each.is_beside(server)]

    def _start(
        self,
        function: Callable[..., object],
        arguments: Sequence[object],
        workers: list[Member],
        is_bound: bool = False,
    ) -> Any:
        connection = self._connection
        try:
            return connection.client.submit(
                perform,
                connection.address.database,
                function,
                *arguments,
                key=f"{function.__name__}-{uuid4().hex}",
                priority=self._priority,
                workers=[each.address for each in workers] or None,
                allow_other_workers=bool(workers) and not is_bound,
            )
        except Exception:  # Dask has several ways to say that its scheduler has gone.
            if connection.client.status == "running":
                raise
            self._is_lost = True
            return None

    def _run(
        self,
        function: Callable[..., T],
        arguments: Sequence[object],
        workers: list[Member],
        is_bound: bool = False,
    ) -> Future[T]:
        task = None if self._is_lost else self._start(function, arguments, workers, is_bound)
        if task is not None:
            fetching = self._fetch(task, arguments, workers[0] if is_bound and workers else None)
            with suppress(RuntimeError):  # Another statement has closed the lost client's loop.
                return asyncio.run_coroutine_threadsafe(fetching, self._connection.loop)
        never: Future[T] = Future()
        never.cancel()
        return never

    async def _fetch(self, task: Any, held_arguments: Sequence[object], only: Member | None) -> Any:
        """Dask would wait for ever for a paused worker's result, or for `only` to come back."""
        fetching = asyncio.create_task(self._connection.result_of(task))
        patience, deadline = self._connection.address.timeout_seconds / 2, inf
        try:
            while not (await asyncio.wait([fetching], timeout=_POLL_SECONDS))[0]:
                deadline = min(deadline, monotonic() + patience) if task.done() else inf
                if monotonic() > deadline:
                    raise TimeoutError("a worker did not hand over its result")
                if only and only not in await asyncio.to_thread(self._connection.members):
                    raise TimeoutError("a worker has gone")
            return fetching.result()
        finally:
            fetching.cancel()
            task.release()
