"""Ways to break the protocol, one safeguard each. The simulation must notice every one."""

import inspect
import textwrap

from splicepy.storage import hbase
from splicepy.storage.contract import Put
from splicepy.txn.cluster import fencing, reclaiming, stamps
from splicepy.txn.cluster.clock import Clock
from splicepy.txn.cluster.fencing import FencedStore
from splicepy.txn.cluster.leader import Leader
from splicepy.txn.cluster.link import Link
from splicepy.txn.cluster.reclaiming import ClusterReclaimer
from splicepy.txn.cluster.remote import RemoteOracle
from splicepy.txn.cluster.term import Term
from splicepy.txn.reclaimer import stored_progress
from tests.cluster.simulation.fate import PLACES

BREACHES = {}  # By name: a function of `monkeypatch`, a first seed, and the weather that shows it.


def breach(first_seed=0, **weather):
    """The first seed only shortens the search."""

    def register(function):
        BREACHES[function.__name__] = function, first_seed, weather

    return register


def rates(**by_place):
    return dict.fromkeys(PLACES, 0) | by_place


def rewrite(patch, function, old, new):
    """Run a function with one piece of its source replaced."""
    source = textwrap.dedent(inspect.getsource(function))
    assert source.count(old) == 1, f"{function.__qualname__} no longer has {old!r}"
    scope = {}
    source = "from __future__ import annotations\n" + source.replace(old, new)
    exec(source, function.__globals__, scope)
    patch.setattr(function, "__code__", inspect.unwrap(scope[function.__name__]).__code__)


def skip(patch, owner, name):
    patch.setattr(owner, name, lambda *arguments: None)


@breach()
def a_refused_append_is_taken_for_a_failure(patch):
    def commit(self, slot, record, puts, sync):
        if not self._store.append(slot, record):
            raise fencing.deposed()
        self._last_slot = slot

    patch.setattr(FencedStore, "commit", commit)


@breach(pauses=rates(append=0.5), elections=3)
def a_filled_slot_is_not_compared(patch):
    rewrite(patch, fencing.append, "found == record", "True")


@breach(errors=rates(channel=0.05, append=0.5))
def a_lost_reply_is_taken_for_a_failure(patch):
    rewrite(patch, RemoteOracle._outcome, " or locks_lost()", " * 0 or locks_lost()")


@breach(pauses=rates(append=0.5), elections=3)
def fences_are_truncated(patch):
    rewrite(patch, FencedStore.truncate_log, "!= Kind.FENCE", "is not None")


@breach(211, pauses=rates(read=0.05, zookeeper=0.5), errors=rates(), elections=3)
def timestamps_are_reserved_whoever_has_claimed_them(patch):
    rewrite(patch, Clock._write, "self._version)", "self._nodes._nodes[self._path].version)")


@breach(elections=3)
def a_leader_does_not_confirm_that_it_leads(patch):
    skip(patch, FencedStore, "confirm")


@breach(elections=3)
def a_successor_does_not_wait_out_the_lease(patch):
    patch.setattr(fencing, "_DRIFT", 0)
    rewrite(patch, fencing.fence, "time.sleep(LEASE_SECONDS * _DRIFT)", "pass")


@breach(stopped_clocks=True, elections=3, errors=rates(channel=0.05))
def a_leader_that_is_behind_the_reader_answers(patch):
    rewrite(patch, Term.answer, "call.known_slot > self.oracle.snapshot.slot", "False")
    patch.delattr(Leader, "resolve")


@breach(23)
def the_log_is_truncated_before_stamping(patch):
    finish = Leader.finish_commits
    patch.setattr(
        Leader,
        "finish_commits",
        lambda self: inspect.currentframe().f_back.f_code.co_name == "_sweep" or finish(self),
    )


@breach(13, pauses=rates(read=0.2, channel=0.2))
def a_forgotten_flush_is_not_read_again(patch):
    rewrite(patch, stamps._StampReader._learn, "if flush not in commits:", "if False:")


@breach()
def another_versions_stamp_counts(patch):
    rewrite(patch, hbase._cell, " and stamp.timestamp == data.timestamp", "")


@breach(duplicates=0.5, flushes=0.1)
def a_pending_put_clears_the_stamp(patch):
    both = "[change(False, column, value), change(False, _STAMP, value * (column == _STAMP))]"
    rewrite(patch, hbase.HBaseStore._puts, "[change(False, column, value)]", both)
    rewrite(patch, hbase._cell, "stamp is not None", "stamp is not None and stamp.value")


@breach(duplicates=0.5, flushes=0.9)
def a_commit_writes_at_the_timestamp_of_an_earlier_flush(patch):
    commit = RemoteOracle.commit

    def reusing(self, request):
        # Only where no other transaction can have written in between: over its own versions.
        last = request.entries[-1] if request.entries else None
        if hasattr(last, "start"):
            for cells in [each for each in request.puts if each.table == last.table]:
                found = self.store.get_many(last.table, cells.keys, last.timestamp + 1)
                if all(cell and cell[0] == last.timestamp for cell in found):
                    self.store.put(Put(last.table, last.timestamp, cells.keys, cells.values))
                    request.puts.remove(cells)
        commit(self, request)

    patch.setattr(RemoteOracle, "commit", reusing)


@breach(flushes=0.9)
def an_aborted_version_is_deleted_with_those_beneath(patch):
    rewrite(patch, FencedStore.erase, " if cell is None", "")


@breach()
def readers_do_not_check_the_horizon(patch):
    rewrite(patch, Link.require_kept, "snapshot < self._horizon", "False")


@breach(20, errors=rates(write=0.05), crashes=0.002, elections=3)
def the_horizon_is_not_stored_before_deleting(patch):
    record = ClusterReclaimer._record

    def at_the_end(self, progress):
        if progress.horizon_slot == progress.reclaimed_slot:
            record(self, progress)
        self._progress = progress

    patch.setattr(ClusterReclaimer, "_record", at_the_end)


@breach(25, duplicates=0.9, flushes=1, errors=rates(), pauses=rates(), elections=0.2)
def tombstones_go_at_once(patch):
    patch.setattr(reclaiming, "TOMBSTONE_SECONDS", -1)
    patch.setattr(reclaiming, "_VISIT_MICROSECONDS", 0)


@breach()
def a_transaction_goes_on_without_its_locks(patch):
    ask_for = Link.ask_for

    def anywhere(self, hold, *arguments):
        hold.line = self._line or hold.line
        return ask_for(self, hold, *arguments)

    patch.setattr(Link, "ask_for", anywhere)


@breach(errors=rates(append=0.7))
def locks_go_before_the_append_is_settled(patch):
    rewrite(patch, FencedStore.append, "if not settled:", "if False:")


@breach(12, pauses=rates(read=0.2), errors=rates(), elections=3)
def the_reclaimer_reads_progress_for_itself(patch):
    start = ClusterReclaimer.__init__

    def reading(self, *arguments):
        start(self, *arguments)
        self._progress = stored_progress(self._store)

    patch.setattr(ClusterReclaimer, "__init__", reading)
