"""Shorthand for tests that drive the transaction layer with byte keys and values."""

import itertools
import time
from concurrent.futures import ThreadPoolExecutor

from splicepy.txn import Control, Isolation, LockMode

TABLE = 3  # One of the tables that exist from creation.

_sessions = itertools.count(1)


def control(**settings):
    made = Control(next(_sessions))
    for name, value in settings.items():
        setattr(made, name, value)
    return made


def begin(manager, isolation=Isolation.REPEATABLE_READ, **settings):
    """Return a transaction whose first statement has started."""
    transaction = manager.begin(control(**settings), isolation)
    transaction.start_statement()
    return transaction


def new_table(manager):
    transaction = begin(manager)
    table = transaction.create_storage()
    transaction.commit()
    return table


def update(transaction, key, value, table=TABLE):
    """Lock a row and write it; None deletes it."""
    transaction.lock(table, key, LockMode.UPDATE)
    if value is None:
        transaction.delete(table, key)
    else:
        transaction.put(table, key, value)


def commit_rows(manager, rows, table=TABLE, **settings):
    transaction = begin(manager, **settings)
    for key, value in rows.items():
        update(transaction, key, value, table)
    transaction.commit()


def scanned(view, table=TABLE, start=b"", stop=b"", reverse=False):
    pairs = []
    for keys, values in view.scan(table, start, stop, reverse):
        assert keys
        pairs += zip(keys, values, strict=True)
    return pairs


def committed_rows(manager, table=TABLE):
    return dict(scanned(manager.read_view(control()), table))


def stored_versions(store, table=TABLE):
    """Return every data cell's key and value, newest first within a key."""
    versions = []
    start = b""
    while start is not None:
        cells = store.scan(table, start, b"", 1 << 62, 1000, False)
        for key in cells.keys:
            below = 1 << 62
            while cell := store.get(table, key, below):
                below = cell[0]
                versions.append((key, cell[1]))
        start = cells.resume
    return versions


def eventually(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.002)


def blocked(manager, transaction, call, *arguments):
    """Start a call in a thread, and return its future once the transaction is waiting."""
    pool = ThreadPoolExecutor(1)
    future = pool.submit(call, *arguments)
    pool.shutdown(wait=False)
    eventually(lambda: future.done() or transaction.id in waiting(manager))
    assert not future.done(), future.result()
    return future


def waiting(manager):
    return {each.transaction_id: each.waits_for for each in manager.activity() if each.waits_for}
