"""The rows of the state table: single records that stand outside transactions."""

from __future__ import annotations

from msgspec import Struct

from splicepy.storage.contract import END_OF_TIME, Put, Store
from splicepy.txn import records
from splicepy.txn.records import STATE_TABLE, Record


def load_state(store: Store, key: bytes, default: Record) -> Record:
    cell = store.get(STATE_TABLE, key, END_OF_TIME)
    return default if cell is None else records.decode(cell[1], type(default))


def save_state(store: Store, key: bytes, record: Struct) -> None:
    store.put(Put(STATE_TABLE, 0, [key], [records.encode(record)]))
