"""One run: leaders and clients take steps at random, then the faults stop and all must be well."""

import gc
from contextlib import suppress

from msgspec import msgpack
from msgspec.structs import replace

from splicepy.errors import DatabaseError
from splicepy.txn.cluster.clock import Clock
from splicepy.txn.cluster.link import ChannelLost
from splicepy.txn.cluster.messages import Welcome, decode_call, encode
from splicepy.txn.cluster.reclaiming import TOMBSTONE_SECONDS
from splicepy.txn.cluster.term import Term
from splicepy.txn.cluster.timing import SILENCE_SECONDS
from splicepy.txn.control import ConflictMode, Control, Isolation, LockMode
from splicepy.txn.records import STATE_TABLE
from tests.cluster.simulation.clients import CATALOG, KEYS, NAME, PLAIN, Client
from tests.cluster.simulation.fate import (
    LONGEST_DELAY_SECONDS,
    Crashed,
    Fate,
    Interrupt,
    Process,
    Weather,
    any_held,
)
from tests.cluster.simulation.hbase import HBase
from tests.cluster.simulation.model import Model, Violation, Write, require
from tests.cluster.simulation.network import Nodes

_STEPS = 400
_DEEPEST = 3
_CLIENTS = _SESSIONS = _HOSTS = 3


def simulate(seed, **weather):
    """Return a count of what happened, or raise `Violation`. Keywords replace the seed's rates."""
    # Snapshots are let go when they are collected, so the seed must say when that is.
    gc.disable()
    gc.freeze()
    world = World(seed)
    try:
        world.run(replace(Weather.draw(world.fate.chance), **weather))
    except (Exception, Violation) as error:
        error.add_note(f"Seed {seed}, with {weather or 'its own weather'}.")
        raise
    finally:
        world.end()
        gc.unfreeze()
        gc.enable()
    return world.fate.seen


class Host(Process):
    kind = "leader"

    def __init__(self, world):
        super().__init__(world.fate)
        self._world = world
        store = world.hbase.store(self)
        store.create_table(STATE_TABLE)
        block = self.fate.chance.choice([8, 64, 1 << 22, 1 << 22])
        self._clock = Clock(Nodes(world.nodes, self), "clock", store, block)
        self.term = Term(store, self._clock, self)
        if self.term.reclaimer.retention_seconds:
            self.term.reclaimer.retain(0)

    def now(self):
        return self._origin if self._world.stopped_clocks else super().now()

    @property
    def blocked(self):
        """Whether another of its threads might have to wait for one that is paused."""
        term, oracle = self.term, self.term.oracle
        calls = [lock for each in term._attachments.values() for lock in each._open.values()]
        return self.dead or any_held(
            *(term._attaching, term.store._appending, self._clock._mutex),
            *(oracle._committing, oracle._pinning, oracle.counters._mutex, *calls),
        )

    def answer(self, request, channel):
        if self.blocked:
            return None
        call = decode_call(request)
        with suppress(Crashed):
            reply = self.term.answer(call)
            if reply.attached and not call.attachment and not reply.failure:
                channel.attachments.append(msgpack.decode(reply.result, type=Welcome).attachment)
            return None if self.dead else encode(reply)

    def stamp(self):
        if not self.term.oracle._stamping.locked():
            self.term.oracle.finish_commits()
            if self.fate.strikes(0.7):
                self.term.oracle.save_progress()

    def reclaim(self):
        reclaimer = self.term.reclaimer
        busy = any_held(reclaimer._sweeping, self.term.oracle._stamping)
        if not self._world.stopped_clocks and not busy:
            before = reclaimer._progress
            with reclaimer._sweeping:
                reclaimer._sweep(lambda: None)
            self.fate.seen["reclaimed"] += reclaimer._progress != before

    def watch(self):
        before = len(self.term.attachments())
        self.term.let_go_of_the_dead()
        self.fate.seen["presumed dead"] += before - len(self.term.attachments())

    def close(self):
        if not self.term.oracle._stamping.locked():
            self.term.close()
            self.fate.seen["leader closed"] += 1


class World:
    def __init__(self, seed):
        self.fate = Fate(seed, self._meanwhile)
        self.model = Model()
        self.hbase = HBase(self.model.appended)
        self.nodes = {}
        self.stopped_clocks = False
        self._chance = self.fate.chance
        self._hosts, self._clients, self._everyone = [], [], []
        self._depth = self._steps = self._elections = 0

    def run(self, weather):
        self.fate.weather, self.stopped_clocks = weather, weather.stopped_clocks
        while self._steps < _STEPS:
            self._step()
        self.fate.weather = Weather.calm()
        self._recover()

    def end(self):
        for client in self._everyone:
            client.dead = True
            for transaction in client.transactions:
                transaction.active = False
            client.sessions.clear()

    def find_host(self):
        """As in ZooKeeper, where what a client has read may be out of date."""
        hosts = [host for host in self._hosts if not host.dead and not host.term.store.deposed]
        if hosts and self.fate.strikes(min(self.fate.weather.elections, 0.3)):
            return self._chance.choice(hosts)
        if hosts and hosts[-1] is self._hosts[-1]:
            return hosts[-1]
        if self._elections < 2 and (host := self._elect()):
            return host
        raise ChannelLost("Nobody leads.")

    def _step(self):
        self._steps += 1
        self.fate.advance(0.01)
        weights = {
            self._statement: 50,
            self._whole_transaction: 4,
            self._beat: 8,
            self.connect: 1 if len(self._clients) >= _CLIENTS else 10,
            lambda: self._at_host(Host.stamp): 6,
            lambda: self._at_host(Host.reclaim): 6,
            lambda: self._at_host(Host.watch): 3,
            lambda: self._at_host(Host.close): 0.2,
            self._elect: self.fate.weather.elections,
            self._compact: 3,
            self.fate.hasten: 3,
            self._wait: 2,
            self.rush: 1,
            gc.collect: 0.5,
        }
        self._try(self._chance.choices(list(weights), list(weights.values()))[0])

    def _try(self, step):
        with suppress(Crashed):
            step()

    def _meanwhile(self, process):
        if self._depth >= _DEEPEST or self._steps >= _STEPS:
            return
        self.fate.seen[f"{process.kind} pause"] += 1
        self._depth += 1
        roll = self._chance.random()
        if roll < 0.03 * self.fate.weather.elections:
            self._elect()
        if roll < 0.15:
            self.rush()
        elif roll < 0.4:  # A leader's own threads, which go on after it is deposed.
            self._at_host(self._chance.choice([Host.stamp, Host.reclaim]))
        else:
            for _ in range(self._chance.choice([1, 1, 3, 10])):
                self._step()
        self._depth -= 1

    def rush(self):
        """All that it takes for the log and the rows to move on beneath someone."""
        self._steps += 5
        for _ in range(2):
            self._try(self._whole_transaction)
        self.fate.advance(self._chance.choice([1, SILENCE_SECONDS + 1]))
        self._try(self._beat)
        for work in (Host.watch, Host.stamp, Host.reclaim):
            self._at_host(work, newest=True)
        if self.fate.strikes(0.7):
            self._compact()

    def _elect(self):
        self._elections += 1
        try:
            host = Host(self)
        except (DatabaseError, Crashed):
            self.fate.seen["candidate failed"] += 1
            return None
        finally:
            self._elections -= 1
        self.fate.seen["takeover"] += any(not each.term.store.deposed for each in self._hosts)
        self._hosts = [*self._hosts, host][-_HOSTS:]
        return host

    def _at_host(self, work, newest=False):
        if hosts := self._hosts:
            host = hosts[-1] if newest or self.fate.strikes(0.6) else self._chance.choice(hosts)
            if not host.blocked:
                with suppress(DatabaseError, Crashed):
                    work(host)

    def connect(self):
        with suppress(DatabaseError):
            client = Client(self)
            self._everyone.append(client)
            self._clients = [each for each in self._clients if not each.dead] + [client]
            if len(self._clients) > _CLIENTS:
                leaving = self._clients.pop(0)
                if not leaving.blocked and self.fate.strikes(0.5):
                    leaving.link.close()
                leaving.crash()

    def _any_client(self):
        self._clients = [each for each in self._clients if not each.dead]
        ready = [each for each in self._clients if not each.blocked]
        return self._chance.choice(ready) if ready else None

    def _statement(self):
        if client := self._any_client():
            place = self._chance.randrange(_SESSIONS)
            if place < len(client.sessions):
                session = client.sessions.pop(place)
            elif place == len(client.sessions) and self.fate.strikes(0.5):
                session = self._chance.choice([*[client.write] * 3, client.read, client.count])()
            elif client.sessions:
                session = client.sessions.pop(0)
            else:
                session = client.read()
            if client.advance(session):
                client.sessions.append(session)

    def _whole_transaction(self):
        if client := self._any_client():
            session = client.write(brief=True)
            while client.advance(session):
                pass

    def _beat(self):
        for client in self._clients:
            if not client.blocked and self.fate.strikes(0.8):
                client.beat()

    def _compact(self):
        self.hbase.compact()
        self.fate.seen["compaction"] += 1

    def _wait(self):
        self.fate.advance(self._chance.choice([1, 1, 3, 3, 40, 40, 600, TOMBSTONE_SECONDS + 60]))

    def _recover(self):
        survivors = [each for each in self._clients if not each.dead]
        for client in survivors:
            for session in client.sessions:
                while client.advance(session):
                    pass
            for transaction in client.transactions:
                with suppress(Interrupt):
                    transaction.rollback()
        self.fate.advance(LONGEST_DELAY_SECONDS)
        self.stopped_clocks = False
        newcomer = Client(self)
        self._everyone.append(newcomer)
        self.fate.advance(SILENCE_SECONDS + 1)
        for client in (*survivors, newcomer):
            client.manager.beat()
        self.find_host().watch()
        for client in (*survivors, newcomer):
            self._check_and_reclaim(client)
            leader = client.host
            try:
                self._overwrite(client)
            except DatabaseError:  # A failed candidate's claim tells once a block is used up.
                require(leader.term.store.deposed, "a commit failed with no fault")
                client.transactions[-1].rollback()
                self._overwrite(client)
        require(not newcomer.manager.locks(), "locks were left behind")
        self._elect()
        self._check_and_reclaim(newcomer)

    def _check_and_reclaim(self, client):
        client.check_all(client.fresh(lambda: client.manager.read_view(Control(0))))
        self.find_host().reclaim()
        self.hbase.compact()
        client.check_all(client.manager.read_view(Control(0)))

    def _overwrite(self, client):
        control = Control(0)
        control.conflict_mode = ConflictMode.FAIL
        transaction = client.manager.begin(control, Isolation.REPEATABLE_READ)
        client.transactions.append(transaction)
        view, writes = transaction.start_statement(), {}
        transaction.lock(CATALOG, NAME, LockMode.UPDATE)
        for key in KEYS:
            writes[PLAIN, key] = Write(b"%d" % transaction.id, view.get(PLAIN, key))
            transaction.lock(PLAIN, key, LockMode.UPDATE)
            transaction.put(PLAIN, key, b"%d" % transaction.id)
        self.model.propose(transaction.id, writes, {})
        transaction.commit()
        self.model.succeeded(transaction.id)
