"""Snapshots, locks, the commit log and the reclaiming of old versions, over byte keys and values.

`manager` opens a database. A `transaction` keeps its writes in a `buffer` until `publishing`,
its locks in `claims` and its `reads`; it hands out `view`s, which pick versions by `visibility`.
The `oracle` owns what transactions share: `locks`, the commit `log`, the `ledger` of writes made
before commit, and `counters`. The `reclaimer` follows the log, and removes `garbage`. `records`
defines everything that this package stores. The `feed` lets the layers above follow the log.
"""

from splicepy.txn.control import (
    ConflictMode,
    Control,
    Isolation,
    LockMode,
    LockWait,
    RestartStatement,
)
from splicepy.txn.counters import Counters
from splicepy.txn.manager import Activity, LockStatus, TransactionManager
from splicepy.txn.transaction import Transaction
from splicepy.txn.view import View

__all__ = [
    "Activity",
    "ConflictMode",
    "Control",
    "Counters",
    "Isolation",
    "LockMode",
    "LockStatus",
    "LockWait",
    "RestartStatement",
    "Transaction",
    "TransactionManager",
    "View",
]
