"""A database's cache in this process: where it is, what limits it, and the commands about it."""

from __future__ import annotations

import os
import shutil
import tempfile
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from hashlib import blake2b
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace

from splicepy.cache.limits import Limits, load_limits, save_limits
from splicepy.catalog.objects import Table
from splicepy.extras import has_extra, require_extra
from splicepy.planner.explain import describe_tiers
from splicepy.planner.physical.operators import TableAccess
from splicepy.session.settings import KILOBYTES, MILLISECONDS, amount, read_value, spell
from splicepy.txn import TransactionManager
from splicepy.values.types import Row

if TYPE_CHECKING:
    from splicepy.executor.columnar.service import Service
    from splicepy.executor.run import Host, Run

DIRECTORY_VARIABLE = "SPLICEPY_CACHE_DIR"
# Each setting's field of `Limits`, its units, and how many of the smallest make one of the field's.
LIMITS = {
    "cache_memory": ("memory_bytes", KILOBYTES, 1 / 1024),
    "cache_disk": ("disk_bytes", KILOBYTES, 1 / 1024),
    "cache_ttl": ("idle_milliseconds", MILLISECONDS, 1),
}


def with_limit(limits: Limits, name: str, text: str | None) -> Limits:
    """None means the default."""
    field, units, ratio = LIMITS[name]
    if text is None:
        return replace(limits, **{field: getattr(Limits(), field)})
    number = int(read_value(name, text, lambda value: str(amount(value, units))))
    return replace(limits, **{field: round(number / ratio)})


class CacheKeeper:
    """Nothing is loaded or started until a statement needs it."""

    # A worker sets these for every database.
    cluster_root: Path | None = None
    fixed_limits: Limits | None = None

    def __init__(self, manager: TransactionManager, directory: Path, is_temporary: bool) -> None:
        self._manager, self._is_lasting = manager, not is_temporary
        self._directory: Path | None = directory / "cache"
        if (address := manager.address) is not None:
            root = self.cluster_root or os.environ.get(DIRECTORY_VARIABLE)
            cluster = blake2b(repr(address.zookeeper).encode(), digest_size=6).hexdigest()
            self._directory = Path(root, f"{address.database}-{cluster}") if root else None
        self.limits = (
            self.fixed_limits or (self._directory and load_limits(self._directory)) or Limits()
        )
        self.started: Service | None = None
        self._lock = threading.RLock()
        self._closing = ExitStack()

    def service(self) -> Service:
        with self._lock:
            if self.started is None:
                require_extra("columnar", "the columnar engine")
                from splicepy.executor.columnar.service import Service

                self._manager.check()
                directory = self._directory or Path(tempfile.mkdtemp(prefix="splicepy-cache-"))
                if self._directory is None:
                    self._closing.callback(shutil.rmtree, directory, ignore_errors=True)
                self.started = Service(self._manager, directory, self.limits)
                self._closing.callback(
                    self.started.close, self._is_lasting and bool(self._directory)
                )
            return self.started

    @property
    def is_in_memory(self) -> bool:
        """Whether closing would lose anything that makes reads faster."""
        return self.started is not None and self.started.cache.tiers.memory.used_bytes > 0

    def settings(self) -> dict[str, str]:
        return {
            name: spell(round(getattr(self.limits, field) * ratio), units)
            for name, (field, units, ratio) in LIMITS.items()
        }

    def change(self, name: str, text: str | None) -> None:
        with self._lock:
            limits = with_limit(self.limits, name, text)
            if self._directory is not None:
                save_limits(self._directory, limits)
            self.limits = limits
            if self.started is not None:
                self.started.cache.set_limits(limits)

    def catch_up(self) -> None:
        """Let go of the commits that the cache has yet to read, so that they can be reclaimed."""
        if self.started is not None:
            self.started.cache.follow(self.started.cache.newest())

    def close(self) -> None:
        self._closing.close()


def cache_table(run: Run, table: Table, column_ids: Sequence[int]) -> None:
    host, service = run.host, run.host.columnar()
    from splicepy.cache.scanning import Reading
    from splicepy.executor.columnar.remote import Workers

    view = host.manager.read_view(host.control)
    readings = [Reading(table, tuple(column_ids))]
    if (pool := host.workers()) and (token := view.portable([])):
        readings = Workers(host, pool, token).keep(readings[0])
    for reading in readings:
        service.keep(view, host.control, reading)


def uncache_table(host: Host, table: Table) -> None:
    host.columnar().cache.forget(table.storage_id)
    if pool := host.workers():
        from splicepy.executor.columnar import remote

        remote.Workers(host, pool).on_each(remote.forget, table.storage_id)


def find_tiers(run: Run, access: TableAccess) -> str:
    """Where the columns' rows are now, for EXPLAIN."""
    from splicepy.cache.scanning import Reading

    host = run.host
    if host.workers():
        return "the workers' caches"
    scan = host.columnar().scan(run.view, host.control, Reading(access.table, access.column_ids))
    tally, is_whole = scan.survey()
    return describe_tiers(tally) + (
        "" if is_whole or not tally else ", and the rest from the store"
    )


def cache_rows(host: Host) -> Iterator[Row]:
    """Those of `splicepy.cache`."""
    if not has_extra("columnar"):
        return
    from splicepy.cache.arrays import KEYS, label_of
    from splicepy.executor.columnar import remote

    places = [("local", host.columnar().holdings())]
    if pool := host.workers():
        places += sorted(remote.Workers(host, pool).on_each(remote.holdings))
    tables = {table.storage_id: table for table in host.catalog.tables()}
    for place, holdings in places:
        for storage_id, label, figures in holdings:
            if table := tables.get(storage_id):
                names = {label_of(column): column.name for column in table.stored_columns}
                if label == KEYS or label in names:
                    yield place, table.name, names.get(label), *figures
