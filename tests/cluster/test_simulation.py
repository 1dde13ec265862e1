"""The commit protocol survives simulated faults, and the simulation notices when it would not."""

from collections import Counter

import pytest

from splicepy.errors import InternalError
from splicepy.txn.cluster import fencing
from splicepy.txn.reclaimer import stored_progress
from tests.cluster.simulation.breaches import BREACHES
from tests.cluster.simulation.fate import Process
from tests.cluster.simulation.model import Violation
from tests.cluster.simulation.world import World, simulate
from tests.support.errors import fails_with

pytestmark = pytest.mark.slow
MOST_SEEDS = 1000


def test_no_seed_breaks_a_promise():
    seen = sum(map(simulate, range(40)), Counter())
    faults = ["channel unanswered", "write late", "append late", "append denied", "write twice"]
    events = ["leader pause", "leader crash", "takeover", "presumed dead", "reclaimed"]
    assert all(seen[kind] for kind in faults + events)
    assert seen["small commit"] > 100 and seen["large commit"] > 100


def test_a_seed_replays():
    assert simulate(7) == simulate(7)


@pytest.mark.parametrize("name", BREACHES)
def test_each_safeguard_is_needed(name, monkeypatch):
    remove_safeguard, first_seed, weather = BREACHES[name]
    remove_safeguard(monkeypatch)
    with pytest.raises((Violation, InternalError)):
        for seed in range(first_seed, first_seed + MOST_SEEDS):
            simulate(seed, **weather)


@pytest.fixture
def world():
    """One leader and one client, and no faults."""
    world = World(0)
    world.connect()
    yield world
    world.end()


def test_a_fence_in_a_truncated_slot_does_not_count(world, monkeypatch):
    candidate = Process(world.fate)
    store, append, filled = world.hbase.store(candidate), fencing.append, []

    def after_a_pause(into, slot, record):
        if into is not store:
            return append(into, slot, record)
        while not filled and stored_progress(store).reclaimed_slot <= slot:
            world.rush()
        world.hbase.compact()
        filled.append(append(into, slot, record))
        return filled[-1]

    monkeypatch.setattr(fencing, "append", after_a_pause)
    assert fencing.fence(store, candidate) == store.last_slot()
    assert filled == [True, True]


def test_a_leader_that_has_stepped_down_deletes_nothing(world):
    store = world.find_host().term.store
    store.close()
    with fails_with("08006"):
        store.delete(2, [b"a"], [10])
    with fails_with("08006"):
        store.drop_table(20_000)
