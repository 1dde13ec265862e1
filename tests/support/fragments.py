"""Fragments without a cluster: several regions on the embedded store, and workers in process.

As a plugin (`pytest -p tests.support.fragments tests/test_scripts.py`) it puts every test there.
"""

import pickle
from concurrent.futures import Future
from itertools import pairwise

import pytest

from splicepy.executor.fragments.pages import Site
from splicepy.session import host
from splicepy.session.settings import Settings
from splicepy.storage.contract import Region
from splicepy.txn import Control, TransactionManager


class Kept:
    def __init__(self, future):
        self.future = future


class InlinePool:
    """Runs each task at once, on pickled copies. `fault` sees each task's number and may raise."""

    threads = 1

    def __init__(self, session_host, fault, tasks):
        self._site = Site(
            "inline",
            session_host.manager,
            Control(0),
            session_host.spill_directory,
            session_host.columnar,
        )
        self._fault, self._tasks = fault, tasks

    def submit(self, function, *arguments, near=None, home=None):
        future = Future()
        self._tasks.append(function.__name__)
        try:
            self._fault(len(self._tasks))
            given = [each.future.result() if isinstance(each, Kept) else each for each in arguments]
            future.set_result(_copy(function(self._site, *_copy(given))))
        except Exception as error:
            future.set_exception(error)
        return future

    def submit_to_each(self, function, *arguments):
        return [self.submit(function, *arguments)]

    def keep(self, function, *arguments, near=None):
        return Kept(self.submit(function, *arguments))

    def is_lost(self):
        return False


def _copy(value):
    return pickle.loads(pickle.dumps(value))


def use_regions(monkeypatch, count=4):
    """Divide each table evenly. Every other bound is a key, and the rest fall between keys."""

    def regions(manager, storage_id):
        batches = manager.read_view(Control(0)).scan(storage_id, b"", b"")
        keys = [key for batch, _ in batches for key in batch]
        cuts = {keys[len(keys) * n // count] + b"\0" * (n % 2) for n in range(1, count) if keys}
        return [Region(*bounds) for bounds in pairwise([b"", *sorted(cuts), b""])]

    monkeypatch.setattr(TransactionManager, "regions", regions)


def use_inline_workers(monkeypatch, fault=lambda number: None):
    """Returns the list that gets the name of each task."""
    tasks = []
    monkeypatch.setattr(host.SessionHost, "workers", lambda self: InlinePool(self, fault, tasks))
    return tasks


def cut_everything(monkeypatch, **settings):
    use_regions(monkeypatch)
    use_inline_workers(monkeypatch)
    monkeypatch.setattr(host, "_DEFAULTS", Settings({"fragment_cost": "0", **settings}))


@pytest.fixture(autouse=True)
def _everything_in_fragments(monkeypatch):
    cut_everything(monkeypatch)
