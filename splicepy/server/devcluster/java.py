"""HBase's jars, fetched once for each user, and the command that runs a class from them.

Invariant: the cache's `jars` directory is whole or absent.
"""

from __future__ import annotations

import fcntl
import hashlib
import os
import shutil
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from splicepy.errors import SqlState
from splicepy.server.devcluster.process import Process

HOW_TO_INSTALL = (
    "Install Java 17 and Maven, as in: apt-get install openjdk-17-jdk-headless maven,"
    " or brew install openjdk@17 maven."
)

_POM = Path(__file__).with_name("pom.xml")
_OPENED = (
    *("java.io", "java.nio", "java.lang", "java.lang.reflect", "java.util", "java.util.concurrent"),
    *("jdk.internal.misc", "jdk.internal.ref", "sun.net.dns", "sun.net.util", "sun.nio.ch"),
)
_OPTIONS = (
    # Five JVMs share a few cores, so a second compiler and collector threads cost too much.
    "-XX:TieredStopAtLevel=1",
    "-XX:+UseSerialGC",
    "-XX:-UsePerfData",  # A killed JVM would leave its file behind.
    "-XX:+ExitOnOutOfMemoryError",
    # Without its native library, Hadoop runs chmod for each file that it makes.
    *(["-Djdk.lang.Process.launchMechanism=vfork"] if sys.platform == "linux" else []),
    "-Djava.net.preferIPv4Stack=true",
    "-Dorg.apache.hbase.thirdparty.io.netty.tryReflectionSetAccessible=true",
    "--add-exports=java.security.jgss/sun.security.krb5=ALL-UNNAMED",
    *(f"--add-opens=java.base/{package}=ALL-UNNAMED" for package in _OPENED),
)


def missing_program() -> str | None:
    """Maven is needed only until the jars are cached."""
    needed = ["java"] if (_cache() / "jars").is_dir() else ["java", "mvn"]
    return next((program for program in needed if shutil.which(program) is None), None)


def require_programs() -> None:
    if program := missing_program():
        message = f'could not find the program "{program}" on the PATH'
        raise SqlState.UNDEFINED_FILE.error(message, hint=HOW_TO_INSTALL)


def java_command(jars: Path, heap_megabytes: int) -> list[str]:
    """Add a class and its arguments. Configuration is read from `conf` in the working directory."""
    return ["java", *_OPTIONS, f"-Xmx{heap_megabytes}m", "-cp", f"conf{os.pathsep}{jars}/*"]


def fetch_jars(report: Callable[[str], object]) -> Path:
    require_programs()
    cache = _cache()
    jars = cache / "jars"
    if jars.is_dir():
        return jars
    report(f"fetching HBase with Maven into {cache} (115 MB, once)")
    cache.mkdir(parents=True, exist_ok=True)
    with open(cache / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not jars.is_dir():
            for abandoned in cache.glob("draft-*"):
                shutil.rmtree(abandoned, ignore_errors=True)
            draft = Path(tempfile.mkdtemp(prefix="draft-", dir=cache))
            _run_maven(draft, cache / "maven.log")
            (draft / "target" / "dependency").rename(jars)
            shutil.rmtree(draft)
    return jars


def _run_maven(project: Path, log: Path) -> None:
    shutil.copy(_POM, project)
    command = ["mvn", "--batch-mode", "--strict-checksums", "dependency:copy-dependencies"]
    maven = Process(command, log, working_directory=project)
    try:
        status = maven.wait()
    finally:
        maven.kill()
    if status != 0:
        raise SqlState.SYSTEM_ERROR.error(
            "could not fetch HBase with Maven", hint=f'Its output is in "{log}".'
        )


def _cache() -> Path:
    home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").absolute()
    return home / "splicepy" / f"hbase-{hashlib.sha256(_POM.read_bytes()).hexdigest()[:16]}"
