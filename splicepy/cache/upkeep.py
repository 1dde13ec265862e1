"""The cache's own thread: it follows the log, fills and refreshes copies, and writes files."""

from __future__ import annotations

import logging
import threading
from collections.abc import Iterator
from contextlib import suppress
from time import monotonic, time

from splicepy.cache.cache import Cache
from splicepy.cache.scanning import Reading, Scan
from splicepy.errors import Error
from splicepy.txn import Control

_TICK_SECONDS = 1.0
_MANIFEST_SECONDS = 60.0
_REST_SECONDS = 0.005  # Between steps, so that statements get the GIL.
_MOST_WAITING = 256


class Upkeep:
    def __init__(self, cache: Cache) -> None:
        self.cache = cache
        self._control = Control(0)
        self._waiting: dict[tuple[object, ...], Reading] = {}
        self._wake = threading.Event()
        self._thread = threading.Thread(target=self._run, name="splicepy-cache", daemon=True)
        with suppress(RuntimeError):  # Python is exiting, and the cache works without it.
            self._thread.start()

    def fill_soon(self, reading: Reading) -> None:
        """Copy what is missing of a range, and what has a grown patch."""
        if len(self._waiting) < _MOST_WAITING:
            key = reading.table.storage_id, reading.column_ids, reading.start, reading.stop
            self._waiting[key] = reading
            self._wake.set()

    def close(self, save: bool) -> None:
        self._control.cancelled = True
        self._wake.set()
        # Garbage collection may close a database from any thread, this one included.
        is_apart = threading.current_thread() is not self._thread
        if is_apart and self._thread.is_alive():
            self._thread.join()
        self.cache.close(save and is_apart)

    def _run(self) -> None:
        next_tick, next_manifest = monotonic() + _TICK_SECONDS, monotonic() + _MANIFEST_SECONDS
        steps: Iterator[None] | None = None
        has_warned = False
        while True:
            self._wake.wait(_REST_SECONDS if steps else _TICK_SECONDS)
            self._wake.clear()
            if self._control.cancelled:
                return
            try:
                if (now := monotonic()) >= next_tick and self.cache.tables:
                    next_tick = now + _TICK_SECONDS
                    self.cache.tidy()
                    self.cache.save_manifest(even_if_only_older=now >= next_manifest)
                    if now >= next_manifest:
                        next_manifest = now + _MANIFEST_SECONDS
                steps = steps or self._steps()
                if next(steps, True):
                    steps = None
            except Error as error:
                steps = None
                if not self._control.cancelled:
                    logging.getLogger("splicepy").info("the cache's upkeep failed: %s", error)
            except Exception:  # Such as a lack of memory or descriptors, which may pass.
                level = logging.INFO if has_warned else logging.WARNING
                logging.getLogger("splicepy").log(level, "the cache's upkeep failed", exc_info=True)
                steps, has_warned = None, True

    def _steps(self) -> Iterator[None]:
        cache = self.cache
        for chunk in cache.unsaved():
            yield from self._fills()
            cache.tiers.save(chunk)
            if chunk.file is not None:
                yield
        yield from self._fills()

    def _fills(self) -> Iterator[None]:
        while self._waiting:
            key = next(iter(self._waiting.copy()))
            try:
                view = self.cache.manager.read_view(self._control)
                scan = Scan(self.cache, view, self._control, self._waiting[key], time())
                yield from scan.fill(lambda segment: segment.needs_refresh)
            finally:
                del self._waiting[key]
