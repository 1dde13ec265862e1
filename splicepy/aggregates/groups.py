"""Applying added and removed rows to an aggregate's stored groups.

The state's storage has a row for each group, with its slots, and one for each distinct value of
an argument in a group, with how often it occurs. Those sort by value, so that the next smallest
is one seek away.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from hashlib import sha256
from typing import Any, TypeAlias

import msgspec
from msgspec import Struct

from splicepy.aggregates.changes import Term
from splicepy.aggregates.definition import Definition, with_grouping
from splicepy.aggregates.deltas import signed_rows
from splicepy.aggregates.slots import Count, Fold, Sum, finished, fold
from splicepy.catalog.constants import dump_value, load_value
from splicepy.catalog.layouts import table_layout
from splicepy.errors import SqlState
from splicepy.executor.runtime.spool import chunks
from splicepy.planner import plans as p
from splicepy.planner.expressions import Expr, Var, call, constant, free_in, in_order
from splicepy.storage.codec import RowCodec, prefix_end
from splicepy.storage.layout import Field, KeyField, Layout
from splicepy.txn import View
from splicepy.txn.records import TOMBSTONE
from splicepy.values import types as t
from splicepy.values.lookup import resolve_aggregate, resolve_function
from splicepy.values.routines import AggregateFunction
from splicepy.values.types import Row, Value

Query: TypeAlias = Callable[[p.Output], Iterable[Row]]
Put: TypeAlias = Callable[[bytes, bytes], None]

_GROUP, _VALUE = b"g", b"v"
_ORDERED_BYTES = 256  # Of a longer value's key, the rest is a digest.


class _Group(Struct):
    keys: Row
    rows: int
    states: list[Value]
    gained: dict[int, Any] = {}  # By slot: its function's state over the values that are new.
    lost: dict[int, set[bytes]] = {}  # By argument: the keys of the values that are gone.


class Groups:
    """One application of changes. It never reads what it has written."""

    def __init__(self, definition: Definition, stored: View | None, query: Query, put: Put) -> None:
        """With nothing `stored`, there are no groups to begin with."""
        self._definition, self._stored, self._query, self._put = definition, stored, query, put
        self._storage, self._keys = definition.state_storage, definition.grouping.keys
        self._codec = RowCodec(table_layout(definition.results))
        self._lasting = set(map(self._codec.prefix, definition.lasting_groups))
        self._empty = [slot.empty() for slot in definition.slots]
        self._arguments = list(dict.fromkeys(s.argument for s in definition.slots if s.by_value))
        self._groups: dict[bytes, _Group] = {}

    def apply(self, terms: Sequence[Term]) -> dict[bytes, bytes]:
        """Give the result of each group that was touched, as it is stored."""
        if self._stored is None:
            self._find(self._definition.lasting_groups)
        if terms:
            self._add_totals(terms)
            for number in range(len(self._arguments)):
                self._add_values(terms, number)
        return self._results()

    def _grouped(
        self, terms: Sequence[Term], by: Sequence[Expr], calls: Sequence[p.AggregateCall]
    ) -> Iterator[tuple[bytes, _Group, Row]]:
        """Each row has the values of `by`, and then the calls' results."""
        values = [*self._keys, *by]
        if len(terms) == 1:
            source = p.projected(terms[0][1], {_SIGN: constant(terms[0][0], t.INTEGER)})
        else:
            read = free_in([*values, *(each for one in calls for each in one.arguments)])
            source = signed_rows(terms, in_order(read - {_SIGN}), _SIGN)
        source, keys = p.as_columns(source, values)
        results = tuple(Var("", type=each.function.result) for each in calls)
        grouping = p.Aggregate(source, tuple(dict.fromkeys(keys)), results, tuple(calls))
        width = len(self._keys)
        for rows in chunks(self._query(p.Output(grouping, (*keys, *results)))):
            for key, row in zip(self._find([row[:width] for row in rows]), rows, strict=True):
                yield key, self._groups[key], row[width:]

    def _find(self, rows: Sequence[Row]) -> list[bytes]:
        keys = list(map(self._codec.prefix, rows))
        unmet = {key: row for key, row in zip(keys, rows, strict=True) if key not in self._groups}
        found = self._read([_GROUP + key for key in unmet])
        for (key, row), stored in zip(unmet.items(), found, strict=True):
            values, count, *states = stored or (row, 0, *self._empty)
            self._groups[key] = _Group(values, count, states)
        return keys

    def _read(self, keys: list[bytes]) -> Sequence[Row | None]:
        if self._stored is None or not keys:
            return [None] * len(keys)
        return [_decode(row) if row else None for row in self._stored.get_many(self._storage, keys)]

    def _add_totals(self, terms: Sequence[Term]) -> None:
        slots = [(n, slot) for n, slot in enumerate(self._definition.slots) if not slot.by_value]
        calls, by = [_call(resolve_aggregate("count", ()))], list[Expr]([_SIGN])
        for _, slot in slots:
            calls.append(_call(resolve_aggregate("count", (slot.argument.type,)), slot.argument))
            if isinstance(slot, Sum):
                calls.append(_call(slot.function, slot.argument))
                if slot.mixes_scales:
                    by.append(call(resolve_function("scale", (t.NUMERIC,)), slot.argument))
        for _, group, row in self._grouped(terms, by, calls):
            sign, figures, states = row[0], iter(row[len(by) :]), group.states
            group.rows += sign * next(figures)
            for place, slot in slots:
                count = next(figures)
                if not isinstance(slot, Sum):
                    states[place] += sign * count
                elif (total := next(figures)) is not None and count:
                    states[place] = slot.added(states[place], sign, count, total)

    def _add_values(self, terms: Sequence[Term], number: int) -> None:
        argument, slots = self._arguments[number], self._definition.slots
        places = [n for n, slot in enumerate(slots) if slot.by_value and slot.argument == argument]
        folds = {n: slot.function for n in places if isinstance(slot := slots[n], Fold)}
        key_of = _value_keys(argument.type)
        net = _call(resolve_aggregate("sum", (t.INTEGER,)), _SIGN)
        found = self._grouped(terms, [argument], [net])
        changed = (
            (_values_prefix(number, key) + key_of(value), key, value, change)
            for key, _, (value, change) in found
            if change and value is not None
        )
        for some in chunks(changed):
            entries = self._read([each[0] for each in some])
            for (entry_key, key, given, change), entry in zip(some, entries, strict=True):
                value, before = entry or (given, 0)
                group, after = self._groups[key], _not_negative(before + change)
                self._put(entry_key, _encode((value, after)) if after else TOMBSTONE)
                if before and after:
                    continue
                if not after:
                    group.lost.setdefault(number, set()).add(entry_key)
                for place in places:
                    slot, state, sign = slots[place], group.states[place], 1 if after else -1
                    if isinstance(slot, Count):
                        group.states[place] += sign
                    elif isinstance(slot, Sum):
                        amount = fold(slot.function, [value])
                        group.states[place] = slot.added(state, sign, 1, amount)
                    elif after:
                        function = folds[place]
                        gained = group.gained.get(place, function.initial)
                        group.gained[place] = function.step(gained, value)

    def _settle(self, key: bytes, group: _Group) -> None:
        for place, slot in enumerate(self._definition.slots):
            if isinstance(slot, Fold):
                number = self._arguments.index(slot.argument)
                if lost := group.lost.get(number):
                    left = self._survivors(slot.name, _values_prefix(number, key), lost)
                    group.states[place] = fold(slot.function, left)
                if place in group.gained:
                    gained = finished(slot.function, group.gained.pop(place))
                    group.states[place] = slot.joined([group.states[place], gained])

    def _survivors(self, function: str, prefix: bytes, lost: set[bytes]) -> Iterator[Value]:
        """The stored values that are left; for min or max, only those that could be it."""
        assert self._stored is not None
        batches = self._stored.scan(self._storage, prefix, prefix_end(prefix), function == "max")
        first = None
        for key, entry in (each for batch in batches for each in zip(*batch, strict=True)):
            if key not in lost:
                ordered = key[: len(prefix) + _ORDERED_BYTES]
                if function in ("min", "max") and ordered != (first := first or ordered):
                    return
                yield _decode(entry)[0]

    def _results(self) -> dict[bytes, bytes]:
        definition, rows = self._definition, []
        for key, group in self._groups.items():
            if not _not_negative(group.rows) and key not in self._lasting:
                self._put(_GROUP + key, TOMBSTONE)
                continue
            self._settle(key, group)
            self._put(_GROUP + key, _encode((group.keys, group.rows, *group.states)))
            results = (finish(group.states[place]) for place, finish in definition.finishes)
            rows.append((*group.keys, *results))
        packed = dict.fromkeys(self._groups, TOMBSTONE)
        self._groups.clear()
        if rows:
            groups = p.Supplied(definition.grouping.outputs, rows, len(rows))
            shown = p.Output(
                with_grouping(definition.output.source, groups), definition.output.values
            )
            packed.update(map(self._codec.encode, self._query(shown)))
        return packed


_SIGN = Var("sign", type=t.INTEGER)


def _call(function: AggregateFunction, *arguments: Expr) -> p.AggregateCall:
    return p.AggregateCall(function, arguments)


def _values_prefix(number: int, group_key: bytes) -> bytes:
    return _VALUE + number.to_bytes(2) + group_key


def _value_keys(type: t.SqlType) -> Callable[[Value], bytes]:
    prefix = RowCodec(Layout((KeyField(Field(1, type, 0)),), ())).prefix
    whole = t.comparison_key(type) or (lambda value: value)
    is_plain = type.base in (*t.STRING_TYPES, t.BYTEA)

    def key_of(value: Value) -> bytes:
        if is_plain and len(whole(value)) > _ORDERED_BYTES:  # It may be too long for any key.
            # Its last character keeps spaces before the cut from counting as padding.
            key = prefix((whole(value)[:_ORDERED_BYTES] + whole(value)[-1:],))
            return key[:_ORDERED_BYTES] + sha256(repr(whole(value)).encode()).digest()
        key = prefix((value,))
        return key if len(key) <= _ORDERED_BYTES else key[:_ORDERED_BYTES] + sha256(key).digest()

    return key_of


def _encode(row: Row) -> bytes:
    return msgspec.json.encode(dump_value(row))


def _decode(stored: bytes) -> Row:
    row: Row = load_value(msgspec.json.decode(stored))
    return row


def _not_negative(count: int) -> int:
    if count < 0:
        raise SqlState.DATA_CORRUPTED.error("a continuous aggregate lacks a row that it had")
    return count
