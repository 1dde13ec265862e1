"""The files of a development cluster: its lock, ports, configuration, logs and pid files.

Invariant: one cluster runs in a directory at a time. Its servers inherit the lock, so it is free
only when the last of them has gone.
"""

from __future__ import annotations

import fcntl
import random
import shutil
import socket
import time
from collections.abc import Mapping
from pathlib import Path

import msgspec

from splicepy.errors import SqlState

HOST = "127.0.0.1"

_LOCK = "devcluster.lock"  # Also marks the directory as ours.
_LOCK_WAIT_SECONDS = 2  # For the servers of a cluster that was killed a moment ago.
# Below the ports of outgoing connections, which could take one before its server binds it.
_PORTS = range(10_000, 32_768)
_ZOOKEEPER_SETTINGS = f"""\
dataDir=./data/zookeeper
clientPortAddress={HOST}
tickTime=1000
maxSessionTimeout=60000
maxClientCnxns=0
autopurge.purgeInterval=1
admin.enableServer=false
"""


class ClusterDirectory:
    def __init__(self, path: Path) -> None:
        self.path = path
        path.mkdir(parents=True, exist_ok=True)
        names = {entry.name for entry in path.iterdir()} - {"lost+found"}
        if names and _LOCK not in names:
            raise SqlState.OBJECT_NOT_IN_PREREQUISITE_STATE.error(
                f'directory "{path}" is not empty, and does not hold a development cluster',
                hint="Name a new or empty directory.",
            )
        self.lock = open(path / _LOCK, "a")  # noqa: SIM115
        try:
            self._take_lock()
        except BaseException:
            self.lock.close()
            raise

    def close(self) -> None:
        self.lock.close()

    def log(self, server: str) -> Path:
        return self.path / "logs" / f"{server}.log"

    def pid_file(self, server: str) -> Path:
        return self.path / "pids" / f"{server}.pid"

    def choose_ports(self, wanted: Mapping[str, int | None]) -> dict[str, int]:
        """Give each server the port that it wants, or else its last one, or else any free one."""
        ports: dict[str, int] = {}
        for server, port in wanted.items():
            if port is not None:
                problem = "Another server needs it" if port in ports.values() else _problem(port)
                if problem:
                    raise SqlState.OBJECT_IN_USE.error(
                        f"{server} cannot listen on {HOST}:{port}", detail=f"{problem}."
                    )
                ports[server] = port
        file = self.path / "ports.json"
        try:
            last = msgspec.json.decode(file.read_bytes(), type=dict[str, int])
        except (FileNotFoundError, msgspec.DecodeError):
            last = {}
        for server in wanted.keys() - ports.keys():
            port = last.get(server)
            while port is None or port in ports.values() or _problem(port):
                port = random.SystemRandom().choice(_PORTS)
            ports[server] = port
        file.write_bytes(msgspec.json.encode(ports, order="sorted"))
        return ports

    def configure(self, zookeeper_port: int) -> None:
        for name in ("conf", "logs", "pids"):
            (self.path / name).mkdir(exist_ok=True)
        for stale in self.path.glob("pids/*.pid"):
            stale.unlink()
        for name in ("hbase-site.xml", "log4j.properties"):
            shutil.copyfile(Path(__file__).with_name(name), self.path / "conf" / name)
        settings = f"{_ZOOKEEPER_SETTINGS}clientPort={zookeeper_port}\n"
        (self.path / "conf" / "zoo.cfg").write_text(settings)

    def _take_lock(self) -> None:
        deadline = time.monotonic() + _LOCK_WAIT_SECONDS
        while time.monotonic() < deadline:
            try:
                return fcntl.flock(self.lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                time.sleep(0.05)
        raise SqlState.OBJECT_IN_USE.error(f'a cluster is already running in "{self.path}"')


def _problem(port: int) -> str | None:
    """Say why nothing can listen on the port, or return None if it is free."""
    with socket.socket() as probe:
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            probe.bind((HOST, port))
        except (OSError, OverflowError) as error:
            return str(error.args[-1])
    return None
