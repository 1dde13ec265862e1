"""Judge the histories of three client processes while the cluster's servers are killed and paused.

    python -m tests.stress.failovers --seed 1 --repeat 3

Each client has a conflict mode of its own. The time until commits resume is printed for each fault.
"""

import argparse
import multiprocessing
import random
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from pathlib import Path

from splicepy.cluster.address import parse_address
from splicepy.cluster.zookeeper import ZooKeeper
from splicepy.txn.cluster import election
from tests.stress.anomalies import Attempt
from tests.stress.crowd import (
    CONFLICTS,
    MODES,
    assert_check_is_clean,
    connect,
    tolerating,
    vary_settings,
)
from tests.stress.histories import INDEX, SCHEMA, Workload, forbidden
from tests.support.cluster import OwnCluster

CLIENTS = 3
SECONDS_PER_KEY = 0.4  # The keys in use move on by the clock, which all the clients share.
LOST_CONTACT = ("08006", "40003")
PATIENCE_SECONDS = 120


def run_client(url, seed, number, level, started, progress):
    """Return the attempts. The time of each commit that wrote goes to a file in `progress`."""
    chance, workload = random.Random(f"{seed} {number}"), Workload(rewrites_lists=True)
    with closing(connect(url, level, MODES[number])) as connection:
        while not (progress / "stop").exists():
            attempt = Attempt(number, f"c{number}t{len(workload.attempts)}")
            with tolerating(*CONFLICTS, *LOST_CONTACT, "23505", "72000"):
                vary_settings(connection, chance)
                # Some reads go to the workers, so that a worker's death has something to break.
                connection.execute(f"SET fragment_cost = {chance.choice([0, *[10**9] * 5])}")
                first_key = int((time.time() - started) / SECONDS_PER_KEY)
                workload.use_lists(connection, chance, attempt, first_key)
            connection.rollback()
            if attempt.committed and attempt.appends:
                with open(progress / str(number), "a") as commits:
                    print(time.time(), file=commits)
    return workload.attempts


class Faults:
    """Each breaks something, waits until every client commits again, and mends it."""

    def __init__(self, cluster, url, progress, clients):
        self._cluster, self._address = cluster, parse_address(url)
        self._progress, self._clients = progress, clients
        self.outages = []  # Each fault's name, and the seconds until commits resumed.

    def kill_leader(self):
        leader = self._leader()
        self._survive("leader killed", self._cluster.kill, leader)
        self._cluster.restart(leader)

    def pause_leader(self):
        leader = self._leader()
        self._survive("leader paused", self._cluster.pause, leader)
        self._survive("former leader resumed", self._cluster.resume, leader)

    def kill_region_servers(self):
        for server in ("regionserver-0", "regionserver-1"):  # One of them has the log.
            self._survive("region server killed", self._cluster.kill, server)
            self._cluster.restart(server)

    def kill_worker(self):
        self._survive("worker killed", self._cluster.kill, "worker-0")
        self._cluster.restart("worker-0")

    def await_commits(self, since, each=5):
        """Return when the first commit after `since` came, once every client has made several."""
        while True:
            files = [self._progress / str(number) for number in range(CLIENTS)]
            times = [list(map(float, f.read_text().split())) if f.exists() else [] for f in files]
            later = [[moment for moment in own if moment > since] for own in times]
            if all(len(own) >= each for own in later):
                return min(own[0] for own in later)
            for client in self._clients:
                assert not client.done(), client.result()
            assert time.time() < since + PATIENCE_SECONDS, "commits did not resume"
            time.sleep(0.1)

    def _survive(self, name, fault, server):
        began = time.time()
        fault(server)
        # A commit that was acknowledged just before the fault may be noted just after it.
        self.outages.append((name, self.await_commits(time.time() + 0.5) - began))

    def _leader(self):
        with closing(ZooKeeper(self._address)) as zookeeper:
            leader = election.leader(zookeeper, self._address.database)
        oracles = ("oracle-0", "oracle-1")
        return next(name for name in oracles if self._cluster.pid(name) == leader.process)


FAULTS = (Faults.kill_leader, Faults.pause_leader, Faults.kill_region_servers, Faults.kill_worker)


def run_failovers(cluster, progress, seed, level, faults=FAULTS):
    """Return the forbidden anomalies, the number of commits, and the outages."""
    url, spawn = cluster.url(f"history_{seed}"), multiprocessing.get_context("spawn")
    with closing(connect(url)) as connection:
        connection.execute(SCHEMA)
        connection.execute(INDEX)
        connection.execute("SET version_retention = 0")  # So that reclaiming runs throughout.
    with ProcessPoolExecutor(CLIENTS, spawn) as pool:
        started = time.time()
        clients = [
            pool.submit(run_client, url, seed, number, level, started, progress)
            for number in range(CLIENTS)
        ]
        try:
            injector = Faults(cluster, url, progress, clients)
            injector.await_commits(started, each=20)
            for fault in faults:
                fault(injector)
        finally:
            (progress / "stop").touch()
        workload = Workload(rewrites_lists=True)
        workload.attempts = [attempt for client in clients for attempt in client.result()]
    with closing(connect(url)) as connection:
        anomalies = forbidden(workload.anomalies(connection), level)
    assert_check_is_clean(url)
    return anomalies, sum(each.committed for each in workload.attempts), injector.outages


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--repeat", type=int, default=2)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory, OwnCluster(Path(directory) / "c") as cluster:
        for seed in range(arguments.seed, arguments.seed + arguments.repeat):
            level = ("repeatable read", "serializable")[seed % 2]
            (progress := Path(directory) / str(seed)).mkdir()
            faults = random.Random(seed).sample(FAULTS, len(FAULTS))
            anomalies, commits, outages = run_failovers(cluster, progress, seed, level, faults)
            print(f"seed {seed}, {level}: {commits} commits; commits resumed after")
            for name, seconds in outages:
                print(f"  {seconds:5.1f} s  {name}", flush=True)
            if anomalies:
                raise SystemExit(f"forbidden: {anomalies}")
    print("no forbidden anomaly")


if __name__ == "__main__":
    main()
