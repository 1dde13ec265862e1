"""Snapshots, locks, the commit log and the reclaiming of old versions, over byte keys and values.

A `manager` is an open database: `embedded`, or on a `cluster`. A `transaction` keeps its writes in
a `buffer` until `publishing`, its locks in `claims` and its `reads`; it hands out `view`s, which
pick versions by `visibility`. Both call an `authority`, which is the `oracle` or a stand-in for
it. The oracle owns what transactions share: `locks`, the commit `log`, the `ledger` of writes made
before commit, and `counters`. The `reclaimer` follows the log, and removes `garbage`. `records`
defines what this package stores. The `feed` lets the layers above read the log, as `followers`.
"""

from splicepy.txn.control import (
    ConflictMode,
    Control,
    Isolation,
    LockMode,
    LockWait,
    RestartStatement,
)
from splicepy.txn.locks import Lock as LockStatus
from splicepy.txn.manager import Activity, TransactionManager
from splicepy.txn.queued import QueuedForLock
from splicepy.txn.transaction import Transaction
from splicepy.txn.view import View

__all__ = [
    "Activity",
    "ConflictMode",
    "Control",
    "Isolation",
    "LockMode",
    "LockStatus",
    "LockWait",
    "QueuedForLock",
    "RestartStatement",
    "Transaction",
    "TransactionManager",
    "View",
]
