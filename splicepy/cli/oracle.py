"""`splicepy oracle`: stand by to lead the transactions of a cluster's databases."""

from __future__ import annotations

import argparse
import logging
import signal
import threading
from contextlib import closing, suppress

from splicepy.cluster.address import host_and_port, parse_address
from splicepy.errors import DatabaseError
from splicepy.extras import require_extra

_REGISTER_SECONDS = 1.0


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("target", metavar="URL", help="any database of the cluster")
    parser.add_argument("--host", help="where to listen (default: the address facing ZooKeeper)")
    parser.add_argument("--port", type=int, default=0, help="(default: any free port)")


def run(arguments: argparse.Namespace) -> int:
    address = parse_address(arguments.target)
    require_extra("hbase", "splicepy oracle")
    from splicepy.cluster.secret import read_secret
    from splicepy.cluster.zookeeper import ZooKeeper
    from splicepy.txn.cluster.election import stand_by
    from splicepy.txn.cluster.host import Host

    logging.basicConfig(format="%(asctime)s %(name)s: %(message)s")
    logging.getLogger("splicepy").setLevel(logging.INFO)
    stopping, secret = threading.Event(), read_secret()
    with (
        closing(ZooKeeper(address)) as zookeeper,
        closing(Host(address, zookeeper, secret, arguments.host, arguments.port)) as host,
    ):
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: stopping.set())
        stand_by(zookeeper, host.candidate)
        print(f"ready on {host_and_port(host.candidate.host, host.candidate.port)}", flush=True)
        while not stopping.wait(_REGISTER_SECONDS):
            with suppress(DatabaseError):
                stand_by(zookeeper, host.candidate)
    return 0
