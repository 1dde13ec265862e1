"""`splicepy devcluster`: run a whole cluster on loopback until interrupted."""

from __future__ import annotations

import argparse
import signal
import sys
import time
from contextlib import suppress

from splicepy.extras import require_extra

_MOST_PROCESSES = 64


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("directory", metavar="DIR", help="for data and logs; made if missing")
    default = "(default: the same as last time, or any free one)"
    parser.add_argument("--port", type=port, help=f"the Thrift gateway's {default}")
    parser.add_argument(
        "--zookeeper-port", type=port, metavar="PORT", help=f"ZooKeeper's {default}"
    )
    for kind in ("oracles", "workers"):
        summary = f"how many {kind} to run, from 0 to {_MOST_PROCESSES} (default 2)"
        parser.add_argument(f"--{kind}", type=count, default=2, metavar="N", help=summary)


def port(text: str) -> int:
    if not 0 < (number := int(text)) < 2**16:
        raise ValueError(text)
    return number


def count(text: str) -> int:
    if not 0 <= (number := int(text)) <= _MOST_PROCESSES:
        raise ValueError(text)
    return number


def run(arguments: argparse.Namespace) -> int:
    require_extra("hbase", "a development cluster")
    from splicepy.server.devcluster.cluster import DevCluster

    cluster = DevCluster(
        arguments.directory,
        port=arguments.port,
        zookeeper_port=arguments.zookeeper_port,
        oracles=arguments.oracles,
        workers=arguments.workers,
        report=lambda message: print(message, file=sys.stderr, flush=True),
    )
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)
    with suppress(KeyboardInterrupt), cluster:
        print(f"ready {cluster.url()}", flush=True)
        while True:
            time.sleep(1)
    return 0
