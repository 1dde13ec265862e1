"""A throwaway PostgreSQL server on loopback, to serve as the oracle."""

import os
import shutil
import socket
import subprocess
import tempfile
import uuid
from contextlib import contextmanager
from pathlib import Path

import psycopg

HOW_TO_INSTALL = (
    "PostgreSQL 15 is not installed (apt-get install postgresql-15, or brew install postgresql@15)"
)


def find_programs():
    """The directory of PostgreSQL 15's server programs, or None."""
    candidates = ["/usr/lib/postgresql/15/bin", "/opt/homebrew/opt/postgresql@15/bin", None]
    for initdb in filter(None, (shutil.which("initdb", path=path) for path in candidates)):
        version = subprocess.run([initdb, "--version"], capture_output=True, text=True).stdout
        if ") 15." in version:
            return Path(initdb).resolve().parent
    return None


@contextmanager
def running_server(*, durable=False, kept_in=None, **settings):
    """Start a server with the C collation, and yield its URL. `kept_in` keeps its data."""
    programs = find_programs()
    if programs is None:
        raise RuntimeError(HOW_TO_INSTALL)
    user = "nobody" if os.geteuid() == 0 else None  # PostgreSQL refuses to run as root.
    with tempfile.TemporaryDirectory(prefix="splicepy-oracle-") as home:
        data = Path(kept_in or f"{home}/data").resolve()
        data.mkdir(mode=0o700, exist_ok=True)
        if user:
            shutil.chown(home, user)
            shutil.chown(data, user)

        def run(program, *arguments):
            command = [programs / program, "-D", data, *arguments]
            subprocess.run(command, user=user, cwd=home, check=True, stdout=subprocess.DEVNULL)

        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        options = f"-h 127.0.0.1 -p {port} -k {home} -c timezone=UTC -c jit=off"
        options += "" if durable else " -c fsync=off"
        options += "".join(f" -c {name}={value}" for name, value in settings.items())
        if not any(data.iterdir()):
            run("initdb", "-U", "oracle", "-A", "trust", "-E", "UTF8", "--locale=C", "--no-sync")
        run("pg_ctl", "-w", "-l", f"{home}/log", "-o", options, "start")
        try:
            yield f"postgresql://oracle@127.0.0.1:{port}/postgres"
        finally:
            run("pg_ctl", "-m", "fast" if kept_in else "immediate", "stop")


@contextmanager
def empty_database(server_url):
    """Create a database on the server, and yield its URL."""
    name = f"test_{uuid.uuid4().hex}"
    with psycopg.connect(server_url, autocommit=True) as admin:
        admin.execute(f"CREATE DATABASE {name}")
        try:
            yield f"{server_url.rpartition('/')[0]}/{name}"
        finally:
            admin.execute(f"DROP DATABASE {name} WITH (FORCE)")
