"""Client processes, and their sessions: generators that yield between statements."""

import atexit
from contextlib import suppress

from splicepy.errors import DatabaseError
from splicepy.txn.cluster.link import Link
from splicepy.txn.cluster.manager import ClusterManager
from splicepy.txn.control import ConflictMode, Control, Isolation, LockMode, RestartStatement
from tests.cluster.simulation.fate import Interrupt, Process, any_held
from tests.cluster.simulation.model import Write, WrongError, require
from tests.cluster.simulation.network import Channel

CATALOG, PLAIN = 1, 2
NAME = b"name"  # The catalog's one row, which has the id of a table that is now and then replaced.
KEYS = [b"a", b"b", b"c", b"d", b"e"]
_COUNTER = 100
_TIMEOUT_SECONDS = 5
_EXPECTED = {"72000", "40001", "08006"}


class Client(Process):
    kind = "client"

    def __init__(self, world):
        super().__init__(world.fate)
        self.world, self.model = world, world.model
        self.host = self._channel = None
        self._interruptible = False
        self.link = Link("simulated", self._dial, self, _TIMEOUT_SECONDS)
        self.manager = ClusterManager(world.hbase.store(self), self.link)
        atexit.unregister(self.manager.close)
        self.sessions = []
        self.transactions = []

    @property
    def blocked(self):
        """Whether another of its threads would have to wait for one that is paused."""
        return self.dead or any_held(self.link._attaching, self.link.pinning)

    def crash(self):
        super().crash()
        if self._channel:
            self._channel.close()

    def takes_interrupt(self):
        taken = self._interruptible and self.fate.strikes(0.3)
        self.fate.seen["interrupt"] += taken
        return taken

    def advance(self, session):
        """Run a session's next statement, and return whether it has more."""
        before, self._interruptible = self._interruptible, True
        try:
            return next(session, False) is None
        except DatabaseError as error:
            self.expect(error)
        except Interrupt:
            pass
        finally:
            self._interruptible = before
        return False

    def expect(self, error):
        if error.sqlstate not in _EXPECTED and not (self.dead and error.sqlstate == "08003"):
            raise WrongError(f"{error.sqlstate} {error.message} {error.detail}")
        self.fate.seen[error.sqlstate] += 1

    def beat(self):
        with suppress(DatabaseError, Interrupt):
            self.manager.beat()

    def count(self):
        yield
        count = self.fate.chance.choice([1, 20, 100])
        first = self.manager.counters.take(_COUNTER, count)
        self.model.took(range(first, first + count))

    def read(self):
        control, chance = Control(0), self.fate.chance
        if chance.random() < 0.3:
            past = self.unix_microseconds() - chance.choice([1, 3, 100]) * 1_000_000
            view = self.manager.view_at(control, past)
        else:
            view = self.fresh(lambda: self.manager.read_view(control))
        for _ in range(chance.randint(1, 3)):
            yield
            self.check_all(view)

    def write(self, brief=False):
        return _Writer(self).run(brief)

    def fresh(self, take_view):
        acknowledged = self.model.acknowledged
        view = take_view()
        if not self.world.stopped_clocks:
            require(view.snapshot >= acknowledged, "a snapshot lacks an acknowledged commit")
        return view

    def check_all(self, view, own=None):
        named = self.get(view, CATALOG, NAME, own)
        for table in (PLAIN, int(named)) if named else (PLAIN,):
            reverse = self.fate.strikes(0.3)
            batches = view.scan(table, b"", b"", reverse)
            found = [row for batch in batches for row in zip(*batch, strict=True)]
            rows = sorted(self.model.rows(table, view.snapshot, own).items(), reverse=reverse)
            require(found == rows, f"a scan of {table} gave {found}, not {rows}")

    def get(self, view, table, key, own):
        found = view.get(table, key)
        value = self.model.rows(table, view.snapshot, own).get(key)
        require(found == value, f"a read of {table, key} gave {found}, not {value}")
        return found

    def _dial(self):
        self.host = self.world.find_host()
        self._channel = Channel(self, self.host)
        return self._channel


class _Writer:
    def __init__(self, client):
        self._client, self._fate, self._chance = client, client.fate, client.fate.chance
        control = Control(0)
        optimistic = self._fate.strikes(0.15)
        control.conflict_mode = ConflictMode.OPTIMISTIC if optimistic else ConflictMode.FAIL
        if self._fate.strikes(self._fate.weather.flushes):
            control.buffer_bytes = self._chance.choice([1, 300])
        self._transaction = client.manager.begin(control, self._chance.choice(list(Isolation)))
        client.transactions.append(self._transaction)
        self._writes, self._reads = {}, {}
        self._savepoint = None

    def run(self, brief):
        transaction = self._transaction
        try:
            for _ in range(1 if brief else self._chance.randint(1, 4)):
                self._statement()
                yield
            self._commit()
        finally:
            if not self._client.dead:
                transaction.rollback()

    def _statement(self):
        transaction, before = self._transaction, self._writes.copy()
        try:
            if self._fate.strikes(0.2):
                self._savepoint = transaction.savepoint(), before
            self._act(self._start(), before)
            transaction.await_locks()
            if not self._savepoint or self._fate.strikes(0.8):
                return
        except RestartStatement:
            transaction.undo_statement()
            self._writes = before
            return
        except DatabaseError as error:
            if error.sqlstate == "55000":  # A table has gone, which its locks should have kept.
                self._client.link.require_locks(transaction.id)
            if not self._savepoint:
                raise
            self._client.expect(error)
        transaction.rollback_to(self._savepoint[0])
        self._writes = self._savepoint[1].copy()
        self._fate.seen["rollback to savepoint"] += 1

    def _start(self):
        transaction = self._transaction
        if transaction._snapshot is None or transaction.isolation is Isolation.READ_COMMITTED:
            return self._client.fresh(transaction.start_statement)
        return transaction.start_statement()

    def _act(self, view, own):
        transaction, chance = self._transaction, self._chance
        table, roll = PLAIN, chance.random()
        if roll < 0.1:
            self._client.check_all(view, own)
        elif roll < 0.4 and transaction.control.conflict_mode is ConflictMode.FAIL:
            named = self._get(view, CATALOG, NAME, own)
            if not named or roll < 0.2:
                transaction.lock(CATALOG, NAME, LockMode.UPDATE)
                table = transaction.create_storage()
                if named:
                    transaction.drop_storage(int(named))
                self._put(CATALOG, NAME, b"%d" % table, named)
                self._fate.seen["table created"] += 1
            else:
                transaction.lock(CATALOG, NAME, LockMode.KEY_SHARE)
                table = int(named)
        self._get(view, table, chance.choice(KEYS), own)
        for key in chance.sample(KEYS, chance.choice([1, 1, 2, 3])):
            old, new = self._get(view, table, key, own), chance.randbytes(4).hex().encode()
            if old is None:
                if transaction.insert(table, key, new):
                    self._note(table, key, new, None)
            else:
                lock = chance.choice([transaction.lock, transaction.lock_soon])
                lock(table, key, LockMode.UPDATE)
                self._put(table, key, chance.choice([new, new, None]), old)

    def _get(self, view, table, key, own):
        value = self._client.get(view, table, key, own)
        if self._transaction.isolation is Isolation.SERIALIZABLE and (table, key) not in own:
            self._reads[table, key] = value
        return value

    def _put(self, table, key, value, old):
        self._transaction.put(table, key, value or b"")
        self._note(table, key, value, old)

    def _note(self, table, key, value, old):
        earlier = self._writes.get((table, key))
        self._writes[table, key] = Write(value, earlier.replaces if earlier else old)

    def _commit(self):
        transaction, model, seen = self._transaction, self._client.model, self._fate.seen
        model.propose(transaction.id, self._writes, self._reads)
        flushed = any(transaction._buffer.flushes.values())
        try:
            transaction.commit()
        except (DatabaseError, Interrupt) as error:
            outcome = transaction._request and transaction._request.outcome
            if isinstance(error, Interrupt) and transaction.committed:
                model.succeeded(transaction.id)
            elif getattr(outcome or error, "sqlstate", None) == "40003":
                seen["40003"] += 1
            elif isinstance(error, DatabaseError) or not transaction.active:
                model.failed(transaction.id)
                raise
        else:
            if self._writes:
                model.succeeded(transaction.id)
                seen["large commit" if flushed else "small commit"] += 1
