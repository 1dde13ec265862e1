"""`splicepy worker`: run fragments of queries and imports for every database of a cluster."""

from __future__ import annotations

import argparse
import logging
import os
import sys
from pathlib import Path

from splicepy.cache.limits import Limits
from splicepy.cluster.address import parse_address
from splicepy.errors import SqlState
from splicepy.extras import require_extra
from splicepy.session.caching import DIRECTORY_VARIABLE, LIMITS, CacheKeeper, with_limit

_MOST_THREADS = 256
_NICENESS = 10  # Region servers, oracles and clients on this machine come first.


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("url", metavar="URL", help="any database's hbase:// URL")
    parser.add_argument(
        "--region-server",
        metavar="HOST:PORT",
        help="the server whose regions it prefers (default: those on this machine)",
    )
    parser.add_argument(
        "--host", help="the address to listen on (default: the one that reaches ZooKeeper)"
    )
    parser.add_argument("--threads", type=int, default=2, help="tasks at a time (default: 2)")
    parser.add_argument(
        "--cache-dir",
        type=Path,
        default=os.environ.get(DIRECTORY_VARIABLE) or "~/.cache/splicepy/columns",
        metavar="DIR",
        help="where the cache's files go (default: %(default)s)",
    )
    parser.add_argument("--cache-memory", metavar="SIZE", help="for each database (default: 1GB)")
    parser.add_argument("--cache-disk", metavar="SIZE", help="for each database (default: 16GB)")
    parser.add_argument(
        "--cache-ttl", metavar="TIME", help="how long an unread copy is kept (default: 1d)"
    )


def run(arguments: argparse.Namespace) -> int:
    address, server = parse_address(arguments.url), arguments.region_server
    if not 1 <= arguments.threads <= _MOST_THREADS:
        raise SqlState.INVALID_PARAMETER_VALUE.error(f"--threads must be 1 to {_MOST_THREADS}")
    if server is not None and not (":" in server and server.rpartition(":")[2].isdecimal()):
        raise SqlState.INVALID_PARAMETER_VALUE.error("--region-server must be HOST:PORT")
    limits = Limits()
    for name in LIMITS:
        limits = with_limit(limits, name, getattr(arguments, name))
    CacheKeeper.cluster_root, CacheKeeper.fixed_limits = arguments.cache_dir.expanduser(), limits
    require_extra("workers", "a worker")
    from splicepy.server.worker import RegionWorker

    os.nice(_NICENESS)  # Before any thread starts, since each takes its creator's priority.
    sys.setswitchinterval(0.001)  # Dask's messages, a cancel among them, wait for busy threads.
    logging.basicConfig(level=logging.WARNING, format="%(asctime)s %(name)s: %(message)s")
    worker = RegionWorker(address, arguments.host, server, arguments.threads)
    worker.serve(lambda listening: print(f"ready {listening}", flush=True))
    return 0
