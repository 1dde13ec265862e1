"""Keep zeros written ahead of the end of RocksDB's write-ahead log.

Syncing an append must also commit the file's new size, which on most file systems is a second
trip to the disk. Syncing an overwrite is not. RocksDB writes its log at its own offset, and in
recovery takes trailing zeros for padding.

Invariant: zeros go only past the end of the file, while nothing else writes to it.
"""

from __future__ import annotations

from contextlib import suppress
from pathlib import Path

_BLOCK_BYTES = 32_768  # The log's own unit, so that padding never ends inside a record's header.
_STEP_BYTES = 8 * _BLOCK_BYTES
_RECORD_HEADER_BYTES = 7


class WalPadding:
    def __init__(self, store: Path) -> None:
        self._store = store
        # Roughly what may be written before more is needed. A run of a few commits gets none.
        self._room = 4096

    def consume(self, size: int) -> None:
        self._room -= size + _RECORD_HEADER_BYTES

    def extend(self) -> None:
        """Call before a sync, which then makes the zeros durable too."""
        if self._room >= 0:
            return
        # After a large write, padding would only be written over before it saved anything.
        is_worthwhile, self._room = self._room > -_BLOCK_BYTES, 4096
        if is_worthwhile:
            with suppress(OSError):  # A full disk is for the next real write to report.
                newest = max(self._store.glob("*.log"), key=lambda path: int(path.stem))
                with newest.open("r+b", buffering=0) as log:
                    size = log.seek(0, 2)
                    self._room = log.write(bytes(_STEP_BYTES - size % _BLOCK_BYTES))
