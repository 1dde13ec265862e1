"""Split and move the regions of a running development cluster, which Thrift1 cannot do.

Each call starts a JVM, and returns once the regions are online. Tables have their HBase names.
"""

import subprocess
from pathlib import Path

from splicepy.cluster.address import parse_address
from splicepy.server.devcluster.java import fetch_jars, java_command

_SOURCE = Path(__file__).with_name("RegionAdmin.java")


def split(url, table, keys):
    """Make each key the start of a region."""
    _run(url, table, "split", *(key.hex() for key in sorted(set(keys))))


def move(url, table, key, server):
    """Move the region that holds `key` to the region server at HOST:PORT."""
    _run(url, table, "move", key.hex(), server)


def spread(url, table):
    """Deal the table's regions out to the live region servers, in key order."""
    _run(url, table, "spread")


def _run(url, table, *arguments):
    java = java_command(fetch_jars(print), heap_megabytes=256)
    command = [*java, _SOURCE, parse_address(url).zookeeper, table, *arguments]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300)
    if done.returncode != 0:
        raise RuntimeError(f"could not {arguments[0]} {table!r}:\n{done.stderr}")
