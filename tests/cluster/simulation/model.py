"""What clients must observe. A transaction commits when its record first fills a log slot."""

from collections import defaultdict

from msgspec import Struct

from splicepy.txn import records
from splicepy.txn.cluster.entries import ClusterRecord


class Violation(BaseException):
    """Not an `Exception`, which the code under test might handle."""


class WrongError(Violation):
    """A client got an error that it should not have, though no wrong answer."""


def require(condition, complaint):
    if not condition:
        raise Violation(complaint)


class Write(Struct, frozen=True):
    value: bytes | None
    replaces: bytes | None  # The committed value that it was based on. Values are never reused.


class Model:
    def __init__(self):
        self.acknowledged = 0  # The newest commit timestamp that a client was told of.
        self._history = defaultdict(list)  # By table and key: timestamps and values.
        self._proposed = {}
        self._committed = {}
        self._failed = set()
        self._slots = set()
        self._newest = 0
        self._taken = set()

    def rows(self, table, snapshot=float("inf"), own=None):
        values = {place: self._value(place, snapshot) for place in self._history}
        values |= {place: write.value for place, write in (own or {}).items()}
        return {key: value for (t, key), value in sorted(values.items()) if t == table and value}

    def propose(self, transaction, writes, reads):
        self._proposed[transaction] = writes, reads

    def appended(self, slot, stored):
        if slot in self._slots:
            return  # It had been truncated, and nobody will read it again.
        self._slots.add(slot)
        record = records.decode(stored, ClusterRecord)
        for transaction in record.transactions:
            require(record.timestamp > self._newest, "commit timestamps went back")
            require(transaction not in self._failed, "a commit reported as failed took effect")
            require(transaction not in self._committed, "a transaction committed twice")
            self._committed[transaction] = record.timestamp
            writes, reads = self._proposed[transaction]
            for place, value in reads.items():
                require(self._value(place) == value, f"a serializable read of {place} was stale")
            for place, write in writes.items():
                require(self._value(place) == write.replaces, f"an update of {place} was lost")
                self._history[place].append((record.timestamp, write.value))
        self._newest = max(self._newest, record.timestamp)

    def succeeded(self, transaction):
        require(transaction in self._committed, "an acknowledged commit is not in the log")
        self.acknowledged = max(self.acknowledged, self._committed[transaction])

    def failed(self, transaction):
        require(transaction not in self._committed, "a commit reported as failed had taken effect")
        self._failed.add(transaction)

    def took(self, values):
        require(self._taken.isdisjoint(values), "a counter gave a value twice")
        self._taken.update(values)

    def _value(self, place, snapshot=float("inf")):
        versions = reversed(self._history.get(place, ()))
        return next((value for at, value in versions if at <= snapshot), None)
