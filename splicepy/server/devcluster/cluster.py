"""Start, watch and stop the servers of a development cluster.

HBase and ZooKeeper are always stopped by SIGKILL. That is quick however many regions are open, and
loses nothing, as both log a write before acknowledging it: every later start is a recovery.
"""

from __future__ import annotations

import os
import socket
import sys
import threading
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Self

from kazoo.client import KazooClient
from kazoo.exceptions import KazooException, NoNodeError
from kazoo.handlers.threading import KazooTimeoutError
from msgspec import Struct

from splicepy.cluster.address import Address
from splicepy.cluster.secret import read_secret
from splicepy.errors import SqlState
from splicepy.extras import require_extra
from splicepy.server.devcluster.directory import HOST, ClusterDirectory
from splicepy.server.devcluster.java import fetch_jars, java_command, require_programs
from splicepy.server.devcluster.process import Process

REGION_SERVERS = ("regionserver-0", "regionserver-1")

_HBASE = ("master", *REGION_SERVERS, "gateway")
_START_SECONDS = 300
_STOP_SECONDS = 3
_ZOOKEEPER_SECONDS = 5
_POLL_SECONDS = 0.1


class _Server(Struct, frozen=True):
    command: list[str]
    ready: bytes  # A pattern that its log matches once it serves.
    working_directory: Path | None = None


class DevCluster:
    """ZooKeeper, HBase, oracles and workers. Use it in a `with` statement.

    The servers are named zookeeper, master, regionserver-N, gateway, oracle-N and worker-N.
    Worker N is beside region server N modulo 2. `report` is given progress, and unasked-for deaths.
    """

    def __init__(
        self,
        directory: str | os.PathLike[str],
        *,
        port: int | None = None,
        zookeeper_port: int | None = None,
        oracles: int = 2,
        workers: int = 2,
        report: Callable[[str], object] = lambda message: None,
    ) -> None:
        self.directory = Path(directory).absolute()
        self._wanted_ports = dict.fromkeys(_HBASE) | {"gateway": port, "zookeeper": zookeeper_port}
        self._oracles = [f"oracle-{number}" for number in range(oracles)]
        self._workers = [f"worker-{number}" for number in range(workers)]
        self._report = report
        self._files: ClusterDirectory | None = None
        self._ports: dict[str, int] = {}
        self._servers: dict[str, _Server] = {}
        self._running: dict[str, Process] = {}
        self._mutex = threading.RLock()  # Between the caller and the thread that watches.
        self._stopped = threading.Event()

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop()

    def start(self) -> None:
        """Return once every server is ready. On any failure, none is left running."""
        try:
            self._start()
        except BaseException as error:
            self.stop()
            if isinstance(error, OSError):
                raise SqlState.IO_ERROR.error(f"could not start the cluster: {error}") from None
            raise

    def stop(self) -> None:
        self._stopped.set()
        with self._mutex:
            try:
                ours = [each for name, each in self._running.items() if name not in self._ports]
                for process in ours:
                    process.terminate()
                deadline = time.monotonic() + _STOP_SECONDS
                for process in ours:
                    process.wait(deadline - time.monotonic())
            finally:
                for name in reversed(list(self._running)):
                    self._remove(name)
                if self._files is not None:
                    self._files.close()
                    self._files = None

    def url(self, database: str = "splicepy") -> str:
        return str(Address(HOST, self._ports["gateway"], database, self._zookeeper()))

    def region_server(self, name: str) -> str:
        """The HOST:PORT by which HBase knows that region server."""
        return f"localhost:{self._ports[name]}"

    def running(self) -> list[str]:
        with self._mutex:
            return [name for name, process in self._running.items() if process.ending() is None]

    def pid(self, name: str) -> int:
        return self._running[name].pid

    def pause(self, name: str) -> None:
        self._running[name].pause()

    def resume(self, name: str) -> None:
        self._running[name].resume()

    def kill(self, name: str) -> None:
        """Send SIGKILL to the server and its descendants, unless it is dead already."""
        if name not in self._servers:
            raise SqlState.UNDEFINED_OBJECT.error(f'the cluster has no server "{name}"')
        with self._mutex:
            if name in self._running:
                self._remove(name)
                self._announce_deaths([name])

    def restart(self, name: str) -> None:
        """Kill the server if it is running, start it again, and wait until it is ready."""
        with self._mutex:
            self.kill(name)
            self._await_ready(self._launch([name]))
            if name == "zookeeper":
                self._announce_deaths(set(_HBASE) - set(self._running))

    def _start(self) -> None:
        if self._workers:
            require_extra("workers", "a cluster with workers")
        require_programs()
        read_secret()
        self._files = ClusterDirectory(self.directory)
        jars = fetch_jars(self._report)
        self._ports = self._files.choose_ports(self._wanted_ports)
        self._files.configure(self._ports["zookeeper"])
        self._servers = self._java_servers(jars) | self._python_servers()

        self._report(f"starting ZooKeeper and HBase, with logs in {self.directory / 'logs'}")
        self._await_ready(self._launch(["zookeeper"]))
        self._announce_deaths(_HBASE)
        self._await_ready(self._launch(_HBASE))
        if names := self._oracles + self._workers:
            self._report(f"starting {', '.join(names)}")
            self._await_ready(self._launch(names))
        self._stopped = threading.Event()
        threading.Thread(target=self._watch, args=[self._stopped], daemon=True).start()

    def _java_servers(self, jars: Path) -> dict[str, _Server]:
        def server(name: str, heap_megabytes: int, ready: bytes, *main: str) -> _Server:
            ports = (
                f"-Dsplicepy.port={self._ports[name]}",
                f"-Dsplicepy.zookeeper.port={self._ports['zookeeper']}",
            )
            command = [*java_command(jars, heap_megabytes), *ports, *main]
            return _Server(command, ready, self.directory)

        hbase = "org.apache.hadoop.hbase"
        zookeeper = "org.apache.zookeeper.server.ZooKeeperServerMain", "conf/zoo.cfg"
        master = f"{hbase}.master.HMaster", "start"
        region_server = f"{hbase}.regionserver.HRegionServer", "start"
        gateway = f"{hbase}.thrift.ThriftServer", "-b", HOST, "-p", str(self._ports["gateway"])
        return {
            "zookeeper": server("zookeeper", 256, b"ContainerManager: Using", *zookeeper),
            "master": server("master", 512, b"Master has completed initialization", *master),
            **{name: server(name, 1024, b"Serving as", *region_server) for name in REGION_SERVERS},
            "gateway": server("gateway", 1024, b"Thrift server on", *gateway),
        }

    def _python_servers(self) -> dict[str, _Server]:
        def server(command: str, *options: str) -> _Server:
            words = [sys.executable, "-m", "splicepy", command, self.url(), *options]
            return _Server(words, b"^ready")

        servers = {name: server("oracle") for name in self._oracles}
        for number, name in enumerate(self._workers):
            beside = self.region_server(REGION_SERVERS[number % len(REGION_SERVERS)])
            cache = self.directory / "cache" / name
            servers[name] = server("worker", "--region-server", beside, "--cache-dir", str(cache))
        return servers

    def _zookeeper(self) -> str:
        return f"{HOST}:{self._ports['zookeeper']}"

    def _launch(self, names: Iterable[str]) -> dict[str, Process]:
        assert self._files is not None
        launched = {}
        for name in names:
            server, lock = self._servers[name], self._files.lock.fileno()
            process = Process(
                server.command, self._files.log(name), server.working_directory, [lock]
            )
            launched[name] = self._running[name] = process
            self._files.pid_file(name).write_text(f"{process.pid}\n")
        return launched

    def _await_ready(self, launched: dict[str, Process]) -> None:
        waiting = list(launched)
        deadline = time.monotonic() + _START_SECONDS
        while waiting:
            time.sleep(_POLL_SECONDS)
            # Until the watcher runs, an earlier server's death would leave these waiting for it.
            for name, process in self._running.items():
                problem = process.ending()
                if name in waiting and time.monotonic() > deadline:
                    problem = problem or f"was not ready after {_START_SECONDS} s"
                if problem and (name in launched or name == "zookeeper"):
                    raise SqlState.SYSTEM_ERROR.error(
                        f"could not start the cluster: {name} {problem}",
                        hint=f'Its output is in "{process.log}".',
                    )
            waiting = [name for name in waiting if not self._is_ready(name)]

    def _is_ready(self, name: str) -> bool:
        if not self._running[name].has_logged(self._servers[name].ready):
            return False
        if name != "gateway":
            return True
        with socket.socket() as probe:  # It logs its address just before it listens there.
            return probe.connect_ex((HOST, self._ports[name])) == 0

    def _remove(self, name: str) -> None:
        assert self._files is not None
        self._running[name].kill()
        del self._running[name]
        self._files.pid_file(name).unlink(missing_ok=True)

    def _watch(self, stopped: threading.Event) -> None:
        while not stopped.wait(_POLL_SECONDS):
            with self._mutex:
                for name, process in list(self._running.items()):
                    if ending := process.ending():
                        self.kill(name)
                        self._report(f"{name} {ending}; its output is in {process.log}")

    def _announce_deaths(self, names: Iterable[str]) -> None:
        """Remove dead HBase servers' nodes from ZooKeeper, as HBase's own start script does.

        Recovery then begins at once, though sessions are long enough to survive heavy load. If
        ZooKeeper does not answer, the nodes go when their sessions expire.
        """
        dead = set(names)
        alive = tuple(f"localhost,{self._ports[n]}," for n in REGION_SERVERS if n not in dead)
        if dead.isdisjoint(["master", *REGION_SERVERS]) or "zookeeper" not in self._running:
            return
        client = KazooClient(self._zookeeper())
        try:
            with suppress(KazooException, KazooTimeoutError):
                client.start(_ZOOKEEPER_SECONDS)
                servers = client.get_children_async("/hbase/rs").get(timeout=_ZOOKEEPER_SECONDS)
                nodes = [f"/hbase/rs/{each}" for each in servers if not each.startswith(alive)]
                for node in nodes + ["/hbase/master"] * ("master" in dead):
                    with suppress(NoNodeError):
                        client.delete_async(node).get(timeout=_ZOOKEEPER_SECONDS)
        finally:
            client.stop()
            client.close()
