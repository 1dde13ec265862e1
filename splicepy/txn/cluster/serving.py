"""An oracle that other processes call: a cluster's leader, or a directory's owner.

Invariant: the log record of another process's commit names the transaction, so whoever holds the
log next can say whether it committed.
"""

from __future__ import annotations

from collections.abc import Sequence

from splicepy.errors import DatabaseError, SqlState
from splicepy.txn import log, records
from splicepy.txn.cluster.entries import ClusterRecord
from splicepy.txn.oracle import Oracle


class ServingOracle(Oracle):
    def resolve(self, flushes: Sequence[int], snapshot: int) -> dict[int, int]:
        """Return when each of these flushes was committed, if it is known to have been."""
        known = self.ledger.commit_timestamps
        return {flush: commit for flush in flushes if (commit := known.get(flush))}

    def changes_since(self, timestamp: int) -> dict[int, int]:
        return {table: at for table, at in self._last_changes.copy().items() if at > timestamp}

    def flush_timestamp(self) -> int:
        return self._next_timestamp() + 1

    def commit_of(self, transaction: int, after_slot: int) -> int:
        """Return when a transaction that has ended committed, or 0 if it did not."""
        pin = self.snapshot_of(after_slot)
        if pin is None:
            raise outcome_unknown("The commit log no longer reaches back to it.")
        for stored in log.read_slots(self.store, pin.slot, self.snapshot.slot):
            record = records.decode(stored, ClusterRecord)
            if transaction in record.transactions:
                return record.timestamp
        return 0

    def keep_up(self) -> None:
        """Do some of what earlier commits left for later, if too much is left."""


def outcome_unknown(reason: str) -> DatabaseError:
    return SqlState.STATEMENT_COMPLETION_UNKNOWN.error(
        "it is not known whether the transaction committed",
        detail=reason,
        hint="Look for its effects before running it again.",
    )
