"""Drawing from sequences. As in PostgreSQL, a rollback gives no value back."""

from __future__ import annotations

from splicepy.catalog.objects import Sequence
from splicepy.errors import SqlState
from splicepy.session.database import Database


def draw(database: Database, sequence: Sequence) -> int:
    counters, counter, step = database.manager.counters, sequence.counter_id, sequence.increment
    low, high, shift = sequence.minimum, sequence.maximum, sequence.shift
    first = sequence.first_value - shift
    if sequence.cycle:
        return counters.take_cycling(counter, first, step, low - shift, high - shift) + shift
    taken = counters.take(counter, 1, first, step)
    if low <= taken + shift <= high:
        return taken + shift
    counters.replace(counter, taken + step, taken)  # A wider limit will go on from here.
    end, limit = ("maximum", high) if step > 0 else ("minimum", low)
    message = f'nextval: reached {end} value of sequence "{sequence.name}" ({limit})'
    raise SqlState.SEQUENCE_LIMIT_EXCEEDED.error(message)


def restart(database: Database, sequence: Sequence, value: int, is_called: bool) -> None:
    if not sequence.minimum <= value <= sequence.maximum:
        raise SqlState.NUMERIC_VALUE_OUT_OF_RANGE.error(
            f'setval: value {value} is out of bounds for sequence "{sequence.name}"'
            f" ({sequence.minimum}..{sequence.maximum})"
        )
    following = value + sequence.increment * is_called
    database.manager.counters.set(sequence.counter_id, following - sequence.shift)
