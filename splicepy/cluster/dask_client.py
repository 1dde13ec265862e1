"""The workers' pool, on Dask. Submitting never blocks, and the client is never Dask's default."""

from __future__ import annotations

import asyncio
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import suppress
from typing import Any, TypeVar, cast
from uuid import uuid4

from splicepy.cluster.address import Address
from splicepy.cluster.dask_setup import SecretSecurity, distributed
from splicepy.cluster.roster import Member

T = TypeVar("T")
_CLOSING_SECONDS = 2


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
            direct_to_workers=True,
        )
        self.loop: asyncio.AbstractEventLoop = cast(Any, self.client.loop).asyncio_loop

    def pool(self, priority: int) -> DaskPool:
        return DaskPool(self, priority)

    def is_lost(self) -> bool:
        has_workers = any(member.scheduler == self._scheduler for member in self.members())
        return not has_workers or self.client.status != "running"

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
        connection = self._connection
        beside = [each.address for each in connection.members() if near and each.is_beside(near)]
        try:
            return connection.client.submit(
                perform,
                connection.address.database,
                function,
                *arguments,
                key=f"{function.__name__}-{uuid4().hex}",
                priority=self._priority,
                workers=beside or None,
                allow_other_workers=bool(beside),
            )
        except Exception:  # Dask has several ways to say that its scheduler has gone.
            if connection.client.status == "running":
                raise
            self._is_lost = True
            return None

    def submit(
        self, function: Callable[..., T], *arguments: object, near: str | None = None
    ) -> Future[T]:
        task = None if self._is_lost else self.keep(function, *arguments, near=near)
        if task is not None:
            with suppress(RuntimeError):  # Another statement has closed the lost client's loop.
                return asyncio.run_coroutine_threadsafe(
                    self._fetch(task, arguments), self._connection.loop
                )
        never: Future[T] = Future()
        never.cancel()
        return never

    async def _fetch(self, task: Any, held_arguments: Sequence[object]) -> Any:
        """Dask would wait for ever for a result that a paused worker holds."""
        fetching, was_computed = asyncio.ensure_future(task), False
        try:
            while not fetching.done():
                await asyncio.wait([fetching], timeout=self._connection.address.timeout_seconds / 2)
                if was_computed and not fetching.done():
                    raise TimeoutError("a worker did not hand over its result")
                was_computed = task.done()
            return fetching.result()
        finally:
            fetching.cancel()
            task.release()
