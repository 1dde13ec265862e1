"""Which commit an aggregate's stored groups are as of. It is written in the same transaction."""

from __future__ import annotations

import msgspec
from msgspec import Struct

from splicepy.aggregates.definition import Definition
from splicepy.txn import TransactionManager, View

PROGRESS_KEY = b"progress"


class Progress(Struct, frozen=True):
    shape: str
    log: bytes  # Its identity: in a restored database the slot means something else.
    slot: int
    timestamp: int
    unix_microseconds: int


class ProgressReader:
    def __init__(self, manager: TransactionManager) -> None:
        self._feed = manager.feed
        self._log = b""  # Asking may take a round trip.

    def of(self, definition: Definition, view: View) -> Progress | None:
        """None if nothing is stored that can be built on."""
        stored = view.get(definition.state_storage, PROGRESS_KEY)
        if stored is None:
            return None
        progress = msgspec.json.decode(stored, type=Progress)
        if progress.log != self._log:
            self._log = self._feed.identity
        is_valid = (progress.shape, progress.log) == (definition.shape, self._log)
        return progress if is_valid else None
