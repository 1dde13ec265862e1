"""Counters that stand outside transactions: timestamps, object ids, row ids and sequences.

Invariant: the stored value of a counter is at or beyond every value handed out, so a crash may
skip values but never repeats one.
"""

from __future__ import annotations

import threading
from collections.abc import Iterator

from splicepy.storage.contract import END_OF_TIME, Put, Store
from splicepy.txn import records
from splicepy.txn.records import COUNTERS_TABLE, CounterState, SetHistory, number_key

# Blocks double, so a quiet counter skips few values in a crash and a busy one seldom syncs.
_FIRST_BLOCK = 32
_LARGEST_BLOCK = 65_536
_HISTORY = b"set"  # Follows a counter's id in the key of its SetHistory.


class _Block:
    """Reserved values: from `next_value` by `step`, up to the stored `stop`."""

    __slots__ = ("next_value", "size", "step", "stop")

    def __init__(self, next_value: int, stop: int, step: int, size: int) -> None:
        self.next_value = next_value
        self.stop = stop
        self.step = step
        self.size = size


class Counters:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._mutex = threading.RLock()
        self._blocks: dict[int, _Block] = {}

    def take(self, counter_id: int, count: int = 1, first: int = 1, step: int = 1) -> int:
        """Return the next value, `first` for a new counter, and advance by `count` steps."""
        self._store.check()
        with self._mutex:
            block = self._blocks.get(counter_id)
            if (
                block is None
                or block.step != step
                or (block.stop - block.next_value) // step < count
            ):
                block = self._reserve(counter_id, count, first, step)
            value = block.next_value
            block.next_value = value + count * step
            return value

    def take_cycling(self, counter_id: int, first: int, step: int, low: int, high: int) -> int:
        """Take one value, starting over at one of the bounds once past the other."""
        with self._mutex:
            value = self.take(counter_id, 1, first, step)
            if not low <= value <= high:
                value = low if step > 0 else high
                self.set(counter_id, value + step)
            return value

    def set(self, counter_id: int, next_value: int) -> None:
        with self._mutex:
            if (former := self.peek(counter_id)) is not None:
                self._note_setting(counter_id, former)
            self._blocks.pop(counter_id, None)
            self._save({counter_id: next_value})

    def replace(self, counter_id: int, expected: int, next_value: int) -> bool:
        """Set a counter, unless it has moved on from the next value that was expected."""
        with self._mutex:
            if is_unmoved := self.peek(counter_id) == expected:
                self.set(counter_id, next_value)
            return is_unmoved

    def readings(self) -> Iterator[tuple[int, int, SetHistory]]:
        """Yield the id, the next value and the history of every counter that has been used."""
        start: bytes | None = b""
        while start is not None:
            cells = self._store.scan(COUNTERS_TABLE, start, b"", END_OF_TIME, 1024, False)
            for counter_id in [int.from_bytes(key) for key in cells.keys if len(key) == 8]:
                if (value := self.peek(counter_id)) is not None:
                    yield counter_id, value, self._history(counter_id)
            start = cells.resume

    def peek(self, counter_id: int) -> int | None:
        """Return the value that `take` would, or None for a new counter."""
        self._store.check()
        with self._mutex:
            if block := self._blocks.get(counter_id):
                return block.next_value
            cell = self._store.get(COUNTERS_TABLE, number_key(counter_id), END_OF_TIME)
            return None if cell is None else int(records.decode(cell[1], CounterState).next_value)

    def return_unused(self) -> None:
        """Give back what is left of every block, so that closing leaves no gaps."""
        with self._mutex:
            blocks, self._blocks = self._blocks, {}
            if blocks:
                self._save({counter_id: block.next_value for counter_id, block in blocks.items()})

    def _history(self, counter_id: int) -> SetHistory:
        cell = self._store.get(COUNTERS_TABLE, number_key(counter_id) + _HISTORY, END_OF_TIME)
        return SetHistory() if cell is None else records.decode(cell[1], SetHistory)

    def _note_setting(self, counter_id: int, former: int) -> None:
        """Remember how far the counter had come, for a restore to a time before it was set."""
        history = self._history(counter_id)
        seen = [former, *map(int, history.extremes)]
        stored = records.encode(SetHistory(history.times + 1, (str(min(seen)), str(max(seen)))))
        self._store.put(Put(COUNTERS_TABLE, 0, [number_key(counter_id) + _HISTORY], [stored]))

    def _reserve(self, counter_id: int, count: int, first: int, step: int) -> _Block:
        value = self.peek(counter_id)
        if value is None:
            value = first
        # Forgotten first: if the save is interrupted, the old block may no longer be reserved.
        spent = self._blocks.pop(counter_id, None)
        size = min(spent.size * 2, _LARGEST_BLOCK) if spent else _FIRST_BLOCK
        block = _Block(value, value + (count + size) * step, step, size)
        self._save({counter_id: block.stop})
        self._blocks[counter_id] = block
        return block

    def _save(self, next_values: dict[int, int]) -> None:
        keys = [number_key(counter_id) for counter_id in next_values]
        states = [records.encode(CounterState(str(value))) for value in next_values.values()]
        self._store.put(Put(COUNTERS_TABLE, 0, keys, states))
        self._store.sync()
