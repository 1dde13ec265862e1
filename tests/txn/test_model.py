"""Seeded interleavings of transactions, checked at every read against dictionaries."""

import random

import pytest

from splicepy.errors import Error
from splicepy.txn import ConflictMode, Isolation, LockMode, RestartStatement
from tests.support.transactions import control, new_table, scanned, stored_versions

KEYS = [bytes([first]) + rest for first in (0, 1, 77, 255) for rest in (b"", b"\0", b"\0\1", b"z")]
KEYS += [b"m%02d" % number for number in range(30)]


def overlay(rows, writes):
    return {place: value for place, value in {**rows, **writes}.items() if value is not None}


class Client:
    """A transaction beside what it should see. Rows are keyed by table and key."""

    def __init__(self, world):
        self.world = world
        chance = self.chance = world.chance
        self.isolation = chance.choice(list(Isolation))
        self.control = control(
            conflict_mode=chance.choice([ConflictMode.FAIL] * 2 + [ConflictMode.OPTIMISTIC]),
            buffer_bytes=chance.choice([0, 1500, 6000, 1 << 20]),
            synchronous_commit=False,
        )
        self.transaction = world.manager.begin(self.control, self.isolation)
        self.writes, self.savepoints, self.views = {}, [], []
        self.base = None
        self.observed = {}  # Committed rows that tracked views have shown.
        self.replaced = {}  # How many commits there were when each written row was first checked.
        self.start_statement()

    def start_statement(self):
        if self.base is None or self.isolation is Isolation.READ_COMMITTED:
            self.base, self.base_commits = self.world.rows, self.world.commits
        self.before_statement = dict(self.writes), dict(self.replaced)
        self.statement_writes = set()
        self.keep(self.transaction.start_statement(), self.base)

    def keep(self, view, base):
        self.views = [*self.views[-3:], (view, overlay(base, self.writes), set(self.writes), base)]

    def open_view(self):
        if self.chance.random() < 0.5:
            self.keep(self.transaction.current(), self.base)
        else:
            view, rows = self.transaction.latest(), self.world.rows
            self.keep(view, rows)
            self.views[-1] = (*self.views[-1][:3], None)

    def read(self):
        if self.views:
            view, rows, own, base = self.chance.choice(self.views)
            for place in self.world.check(view, rows):
                if base is not None and place not in own:
                    self.observed[place] = base.get(place)

    def place(self):
        return self.chance.choice(self.world.tables), self.chance.choice(KEYS)

    def wrote(self, place, value):
        self.writes[place] = value
        self.replaced.setdefault(place, self.world.commits)
        self.statement_writes.add(place)

    def update(self):
        place = self.place()
        self.transaction.lock(*place, LockMode.UPDATE)
        assert place in self.writes or self.world.changed.get(place, 0) <= self.base_commits
        if self.chance.random() < 0.35:
            self.transaction.delete(*place)
            self.wrote(place, None)
        else:
            value = self.world.value()
            self.transaction.put(*place, value)
            self.wrote(place, value)

    def lock_latest(self):
        place = self.place()
        value = self.transaction.lock_latest(*place, self.chance.choice(list(LockMode)))
        assert value == overlay(self.world.rows, self.writes).get(place)

    def insert(self):
        place, value = self.place(), self.world.value()
        inserted = self.transaction.insert(*place, value)
        assert inserted == (place not in overlay(self.world.rows, self.writes))
        if inserted:
            assert place in self.writes or place not in self.base
            self.wrote(place, value)

    def insert_many(self):
        table, keys = self.place()[0], self.chance.choices(KEYS, k=3)
        values = [self.world.value() for _ in keys]
        taken = overlay(self.world.rows, self.writes)
        duplicates = [
            at for at, key in enumerate(keys) if (table, key) in taken or key in keys[:at]
        ]
        assert self.transaction.insert_many(table, keys, values) == [*duplicates, -1][0]
        if not duplicates:
            for key, value in zip(keys, values, strict=True):
                self.wrote((table, key), value)

    def own_write(self):
        place = self.chance.choice([*self.writes, self.place()])
        assert self.transaction.own_write(*place) == (place in self.statement_writes)

    def undo_statement(self):
        self.transaction.undo_statement()
        self.writes, self.replaced = self.before_statement
        self.views = []
        self.start_statement()

    def savepoint(self):
        mark = self.transaction.savepoint()
        self.savepoints.append((mark, dict(self.writes), dict(self.replaced)))
        self.start_statement()

    def release(self):
        del self.savepoints[-1:]

    def rollback_to(self):
        if self.savepoints:
            del self.savepoints[self.chance.randrange(len(self.savepoints)) + 1 :]
            mark, writes, replaced = self.savepoints[-1]
            self.transaction.rollback_to(mark)
            self.writes, self.replaced, self.views = dict(writes), dict(replaced), []
            self.start_statement()

    def commit(self):
        world = self.world
        assert self.transaction.has_writes == bool(self.writes)
        self.transaction.commit()
        if self.writes:
            if self.isolation is Isolation.SERIALIZABLE:
                assert self.observed == {place: world.rows.get(place) for place in self.observed}
            assert all(world.changed.get(place, 0) <= at for place, at in self.replaced.items())
            world.commits += 1
            world.rows = overlay(world.rows, self.writes)
            world.changed.update(dict.fromkeys(self.writes, world.commits))
            world.history.append((world.clock(), world.rows))
            world.clock.advance(1)

    def step(self):
        weights = {
            self.read: 10,
            self.update: 9,
            self.insert: 4,
            self.insert_many: 2,
            self.start_statement: 5,
            self.open_view: 3,
            self.lock_latest: 1,
            self.own_write: 2,
            self.undo_statement: 1,
            self.savepoint: 2,
            self.release: 0.5,
            self.rollback_to: 1.5,
            self.commit: 2,
            self.transaction.rollback: 0.3,
        }
        try:
            self.chance.choices(list(weights), list(weights.values()))[0]()
        except RestartStatement:
            assert self.isolation is Isolation.READ_COMMITTED
            self.recover()
        except Error as error:
            assert error.sqlstate == "40001", error
            if self.transaction.active:
                self.recover()

    def recover(self):
        try:
            self.undo_statement()
        except Error as error:  # It has lost a row that it claimed earlier.
            assert (error.sqlstate, self.control.conflict_mode) == ("40001", "optimistic")
            self.transaction.rollback()


class World:
    def __init__(self, manager, clock, seed):
        self.manager, self.clock, self.chance = manager, clock, random.Random(seed)
        self.tables = [new_table(manager), new_table(manager)]
        self.rows, self.changed, self.commits = {}, {}, 0
        self.history, self.views = [], []

    def value(self):
        return self.chance.randbytes(4)

    def check(self, view, rows):
        """Read something through a view, and return the places that the read covered."""
        chance = self.chance
        table = chance.choice(self.tables)
        if chance.random() < 0.6:
            keys = chance.choices(KEYS, k=3)
            expected = [rows.get((table, key)) for key in keys]
            assert [view.get(table, key) for key in keys] == expected
            assert view.get_many(table, keys) == expected
        else:
            start, stop = chance.choices([b""] * 20 + KEYS, k=2)
            reverse = chance.random() < 0.5
            keys = [key for key in KEYS if start <= key and (not stop or key < stop)]
            expected = [(key, rows[table, key]) for key in keys if (table, key) in rows]
            assert scanned(view, table, start, stop, reverse) == sorted(expected, reverse=reverse)
        return [(table, key) for key in keys]

    def read(self):
        chance = self.chance
        if chance.random() < 0.7 or not self.history:
            opened = self.manager.read_view(control()), self.rows
        else:
            time, rows = chance.choice(self.history[-12:])
            try:
                opened = self.manager.view_at(control(), time), rows
            except Error as error:
                assert error.sqlstate == "72000"
                assert time < self.clock() - self.manager.retention_seconds * 1e6
                return
        self.views = [*self.views[-2:], opened]
        for view, rows in self.views:
            self.check(view, rows)


@pytest.mark.parametrize("seed", range(12))
def test_every_read_agrees_with_the_model(manager, reopen, clock, seed):
    world = World(manager, clock, seed)
    manager.retention_seconds = world.chance.choice([0, 4])
    for _ in range(2):
        clients = [Client(world) for _ in range(1 + seed % 3)]
        for step in range(900):
            index = world.chance.randrange(len(clients))
            clients[index].step()
            if not clients[index].transaction.active:
                clients[index] = Client(world)
            if step % 15 == 0:
                world.read()
            if step % 150 == 0:
                world.manager.vacuum()
        world.manager, store = reopen()
        world.views = []
    assert world.commits > 5
    world.manager.retention_seconds = 0
    world.manager.vacuum()
    for table in world.tables:
        live = sorted((key, value) for (at, key), value in world.rows.items() if at == table)
        assert stored_versions(store, table) == live
