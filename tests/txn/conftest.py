import pytest

from splicepy.storage.rocks import RocksStore
from splicepy.txn.embedded import EmbeddedManager


class Clock:
    """Wall-clock microseconds that pass only when told to."""

    def __init__(self):
        self.now = 1_700_000_000_000_000

    def __call__(self):
        return self.now

    def advance(self, seconds):
        self.now += round(seconds * 1e6)


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
def store(tmp_path):
    return RocksStore(tmp_path / "db")


@pytest.fixture
def manager(store, clock):
    opened = EmbeddedManager(store, clock)
    yield opened
    opened.close()


@pytest.fixture
def reopen(manager, tmp_path, clock):
    """A function that closes the database, and returns it opened again with its store."""
    managers = [manager]

    def reopen():
        managers[-1].close()
        store = RocksStore(tmp_path / "db")
        managers.append(EmbeddedManager(store, clock))
        return managers[-1], store

    yield reopen
    managers[-1].close()
