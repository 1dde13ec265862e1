"""Reclaiming on HBase, where a put that timed out may still land 20 minutes later.

Invariant: a tombstone outlasts any such put, which would otherwise bring its row back.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

from splicepy.storage.contract import END_OF_TIME, Put
from splicepy.txn import records
from splicepy.txn.cluster.entries import Grave
from splicepy.txn.cluster.leader import Leader
from splicepy.txn.followers import FollowerRegister
from splicepy.txn.reclaimer import Reclaimer
from splicepy.txn.records import GRAVES_TABLE, number_key

TOMBSTONE_SECONDS = 30 * 60
_GRAVES_PER_READ = 64
_VISIT_MICROSECONDS = 60_000_000


class ClusterReclaimer(Reclaimer):
    tick_seconds = 1.0

    def __init__(
        self, leader: Leader, clock: Callable[[], int], followers: FollowerRegister
    ) -> None:
        super().__init__(leader, clock, followers)
        self._progress = leader.progress  # A later horizon would be one that no client is told of.
        self._next_visit = 0

    def _sweep(self, pause: Callable[[], None]) -> None:
        super()._sweep(pause)
        now = self._clock()
        if now < self._next_visit:
            return
        start: bytes | None = b""
        due = number_key(now - TOMBSTONE_SECONDS * 1_000_000)
        while start is not None:
            cells = self._store.scan(GRAVES_TABLE, start, due, END_OF_TIME, _GRAVES_PER_READ, False)
            for grave in (records.decode(stored, Grave) for stored in cells.values):
                self._store.delete(grave.table, grave.keys, grave.timestamps)
                pause()
            self._store.delete(GRAVES_TABLE, cells.keys, cells.timestamps)
            start = cells.resume
        self._next_visit = now + _VISIT_MICROSECONDS

    def _delete_older(
        self, table: int, keys: Sequence[bytes], timestamps: Sequence[int], values: Sequence[bytes]
    ) -> None:
        self._store.delete(table, keys, [kept - 1 for kept in timestamps])
        if dead := [place for place, value in enumerate(values) if not value]:
            grave = Grave(table, [keys[p] for p in dead], [timestamps[p] for p in dead])
            name = (self._clock(), table, grave.timestamps[0])
            key = b"".join(map(number_key, name)) + grave.keys[0][:64]
            self._store.put(Put(GRAVES_TABLE, 1, [key], [records.encode(grave)]))
