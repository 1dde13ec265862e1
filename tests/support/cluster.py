"""Real clusters for tests: one that a whole run shares, and private ones to break.

The shared one belongs to a keeper process (this module, run as a program), which the first test to
need it starts. pytest's main process holds a lock for as long as it lives, and the keeper stops the
cluster when it gets that lock. So the cluster outlives any xdist worker, but never the run.
"""

import fcntl
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from msgspec.structs import replace

from splicepy.cluster.address import parse_address
from splicepy.cluster.secret import SECRET_FILE_VARIABLE, secret_file
from splicepy.server.devcluster import java
from splicepy.server.devcluster.cluster import DevCluster
from tests.support import hbase_admin

RUNNING_CLUSTER_VARIABLE = "SPLICEPY_TEST_CLUSTER"
HOW_TO_INSTALL = f"HBase cannot be run here. {java.HOW_TO_INSTALL}"

_CHECKOUT = Path(__file__).parents[2]


class _RegionControls:
    def split(self, table, keys):
        hbase_admin.split(self.url(), table, keys)

    def move(self, table, key, server):
        hbase_admin.move(self.url(), table, key, server)

    def spread(self, table):
        hbase_admin.spread(self.url(), table)


class OwnCluster(DevCluster, _RegionControls):
    """A cluster whose servers a test may kill, pause and restart."""


class SharedCluster(_RegionControls):
    """A cluster that other tests are using too."""

    def __init__(self, url):
        self._address = parse_address(url)

    def url(self, database="splicepy"):
        return str(replace(self._address, database=database))


@contextmanager
def _locked(path):
    with open(path, "a") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        try:
            yield
        finally:
            fcntl.flock(file, fcntl.LOCK_UN)  # Closing is not enough if a test has forked.


@contextmanager
def run_directory():
    """Yield a directory for the processes of one run. Leaving stops the shared cluster."""
    run = Path(tempfile.mkdtemp(prefix="splicepy-tests-"))
    try:
        with _locked(run / "running"):
            yield run
    finally:
        with suppress(FileNotFoundError), _locked(run / "keeping"):
            shutil.rmtree(run, ignore_errors=True)


def shared_cluster_url(run):
    """Start the run's cluster, unless that has been tried. Return None if nothing can run one."""
    outcome = run / "outcome"
    with _locked(run / "starting"):
        if not outcome.exists():
            in_docker = _docker_answers()
            if not in_docker and java.missing_program():
                return None
            with open(run / "keeper.log", "w") as log:
                keeper = subprocess.Popen(
                    [sys.executable, "-m", __name__, run, "docker" if in_docker else "local"],
                    cwd=_CHECKOUT,
                    stdin=subprocess.DEVNULL,
                    stdout=subprocess.PIPE,
                    stderr=log,
                    text=True,
                    start_new_session=True,
                )
            threading.Thread(target=keeper.wait, daemon=True).start()
            with keeper.stdout:
                outcome.write_text(keeper.stdout.readline().strip())
    if url := outcome.read_text():
        return url
    raise RuntimeError(f"the cluster did not start:\n{(run / 'keeper.log').read_text()}")


def _docker_answers():
    import docker

    try:
        with closing(docker.from_env(timeout=5)) as client:
            # The container shares its host's loopback interface, so the engine must be this host's.
            is_local = sys.platform == "linux" and client.api.base_url == "http+docker://localhost"
            return is_local and client.ping()
    except (docker.errors.DockerException, OSError):
        return False


@contextmanager
def _in_docker():
    from testcontainers.core.container import DockerContainer
    from testcontainers.core.wait_strategies import LogMessageWaitStrategy

    image = "splicepy-devcluster"
    build = ["docker", "build", "--tag", image, "--file", "docker/Dockerfile", "."]
    subprocess.run(build, check=True, stdout=sys.stderr)
    container = (
        DockerContainer(image, network_mode="host", init=True)
        .with_volume_mapping(str(secret_file()), "/run/secrets/splicepy")
        .with_env(SECRET_FILE_VARIABLE, "/run/secrets/splicepy")
        .waiting_for(LogMessageWaitStrategy("ready hbase://").with_startup_timeout(300))
    )
    with container:
        stdout, _ = container.get_logs()
        yield stdout.decode().split()[1]


@contextmanager
def _in_local_processes(directory):
    with DevCluster(directory, report=lambda message: print(message, file=sys.stderr)) as cluster:
        yield cluster.url()


def _keep(run, kind):
    def interrupt_when_the_run_ends():
        with _locked(run / "running"):
            os.kill(os.getpid(), signal.SIGTERM)

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with _locked(run / "keeping"), suppress(KeyboardInterrupt):
        threading.Thread(target=interrupt_when_the_run_ends, daemon=True).start()
        with _in_docker() if kind == "docker" else _in_local_processes(run / "cluster") as url:
            print(url, flush=True)
            while True:
                time.sleep(1)
    shutil.rmtree(run, ignore_errors=True)  # In case pytest was killed.


if __name__ == "__main__":
    _keep(Path(sys.argv[1]), sys.argv[2])
