"""`splicepy serve`: let PostgreSQL's clients use a database, and those of HTTP too."""

from __future__ import annotations

import argparse
import ctypes
import gc
import logging
import os
import platform
import resource
import signal
import sys
from contextlib import ExitStack
from pathlib import Path

from splicepy.errors import SqlState
from splicepy.extras import require_extra
from splicepy.server.wire.server import Limits, Server
from splicepy.server.wire.tls import Certificate

_DEFAULTS = Limits()
_OTHER_FILES = 1024  # For the store, and for statements that spill.
_M_ARENA_MAX = -8  # From glibc's malloc.h.
_invalid = SqlState.INVALID_PARAMETER_VALUE.error


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("target", metavar="TARGET", help="a directory (made if missing), :memory: or hbase:// URL")
    add("--port", type=int, default=5432, metavar="N", help="0 takes a free one (default: 5432)")
    add("--http", type=int, metavar="PORT", help="also serve queries and a console over HTTP")
    add("--host", action="append", help="an address to listen on (default: 127.0.0.1); repeatable")
    add("--tls-cert", type=Path, metavar="FILE", help="offer TLS with this PEM certificate chain")
    add("--tls-key", type=Path, metavar="FILE", help="its key (default: in the same file)")
    add("--require-tls", action="store_true", help="refuse connections without TLS")
    add(
        "--max-connections",
        type=int,
        default=_DEFAULTS.connections,
        metavar="N",
        help="sessions at a time (default: %(default)s)",
    )
    add(
        "--authentication-timeout",
        type=float,
        default=_DEFAULTS.authentication_seconds,
        metavar="SECONDS",
        help="the time that a client has to log in (default: %(default)g)",
    )


def run(arguments: argparse.Namespace) -> int:
    if not 0 <= arguments.port <= 65535:
        raise _invalid("--port must be 0 to 65535")
    if arguments.http is not None:
        if not 0 <= arguments.http <= 65535:
            raise _invalid("--http must be 0 to 65535")
        require_extra("http", "--http")
    if not (arguments.max_connections > 0 and arguments.authentication_timeout > 0):
        raise _invalid("--max-connections and --authentication-timeout must be above 0")
    if arguments.tls_cert is None and (arguments.tls_key or arguments.require_tls):
        raise _invalid("--tls-key and --require-tls need --tls-cert")
    certificate = arguments.tls_cert and Certificate(arguments.tls_cert, arguments.tls_key)
    limits = Limits(
        arguments.max_connections, authentication_seconds=arguments.authentication_timeout
    )
    services = 1 if arguments.http is None else 2
    _allow_files(limits.connections + services * limits.newcomers + _OTHER_FILES)
    _share_one_heap()
    logging.basicConfig(level=logging.WARNING, format="%(asctime)s %(message)s")
    hosts = arguments.host or ["127.0.0.1"]
    server = Server(
        arguments.target, hosts, arguments.port, limits, certificate, arguments.require_tls
    )
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: server.stop())
    sys.setswitchinterval(0.0005)  # After each system call, the loop waits this for a busy thread.
    host = f"[{hosts[0]}]" if ":" in hosts[0] else hosts[0]
    urls = [f"postgresql://splicepy@{host}:{server.port}/splicepy"]
    with ExitStack() as stack:
        if arguments.http is not None:
            from splicepy.server.http.service import serving_http

            port = stack.enter_context(serving_http(server, hosts, arguments.http))
            urls.append(f"{'https' if certificate else 'http'}://{host}:{port}/")
        gc.freeze()
        print("\n".join(f"ready {url}" for url in urls), flush=True)
        server.run()
    return 0


def _allow_files(wanted: int) -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if soft != resource.RLIM_INFINITY and soft < wanted:
        allowed = wanted if hard == resource.RLIM_INFINITY else min(wanted, hard)
        resource.setrlimit(resource.RLIMIT_NOFILE, (allowed, hard))


def _share_one_heap() -> None:
    """glibc gives threads heaps of their own, and each would keep the write buffers freed in it.

    Threads that share the interpreter's lock seldom allocate at once, so they lose little.
    """
    if platform.libc_ver()[0] == "glibc" and "MALLOC_ARENA_MAX" not in os.environ:
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)
