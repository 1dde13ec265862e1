"""Drawing from sequences. As in PostgreSQL, a rollback gives no value back."""

from __future__ import annotations

from splicepy.catalog.objects import Sequence
from splicepy.errors import SqlState
from splicepy.session.database import Database


def draw(database: Database, sequence: Sequence) -> int:
    counters, step = database.manager.counters, sequence.increment
    low, high = sequence.minimum, sequence.maximum
    if sequence.cycle:
        return counters.take_cycling(sequence.counter_id, sequence.start, step, low, high)
    value = counters.take(sequence.counter_id, 1, sequence.start, step)
    if low <= value <= high:
        return value
    end, limit = ("maximum", high) if step > 0 else ("minimum", low)
    message = f'nextval: reached {end} value of sequence "{sequence.name}" ({limit})'
    raise SqlState.SEQUENCE_LIMIT_EXCEEDED.error(message)


def restart(database: Database, sequence: Sequence, value: int, is_called: bool) -> None:
    if not sequence.minimum <= value <= sequence.maximum:
        raise SqlState.NUMERIC_VALUE_OUT_OF_RANGE.error(
            f'setval: value {value} is out of bounds for sequence "{sequence.name}"'
            f" ({sequence.minimum}..{sequence.maximum})"
        )
    database.manager.counters.set(sequence.counter_id, value + sequence.increment * is_called)
