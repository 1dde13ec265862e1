"""Where a database on a cluster is: hbase://THRIFT_HOST:PORT/DATABASE?zookeeper=HOST:PORT."""

from __future__ import annotations

import re
from urllib.parse import parse_qsl, urlsplit

from msgspec import Struct

from splicepy.errors import DatabaseError, SqlState

SCHEME = "hbase://"
DEFAULT_TIMEOUT_SECONDS = 30.0

_THRIFT_PORT, _ZOOKEEPER_PORT = 9090, 2181
_LONGEST_TIMEOUT_SECONDS = 3600
_DATABASE = re.compile(r"[A-Za-z0-9_-]{1,63}")


class Address(Struct, frozen=True):
    host: str  # The Thrift gateway's.
    port: int
    database: str
    zookeeper: str  # HOST:PORT of each server, with commas between.
    timeout_seconds: float = DEFAULT_TIMEOUT_SECONDS  # For any one call to any server.

    @property
    def gateway(self) -> str:
        return host_and_port(self.host, self.port)

    def __str__(self) -> str:
        url = f"{SCHEME}{self.gateway}/{self.database}?zookeeper={self.zookeeper}"
        if self.timeout_seconds == DEFAULT_TIMEOUT_SECONDS:
            return url
        return f"{url}&timeout={self.timeout_seconds:g}"


def is_cluster_url(target: object) -> bool:
    return isinstance(target, str) and target.startswith(SCHEME)


def host_and_port(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def parse_address(url: str) -> Address:
    try:
        if not is_cluster_url(url):
            raise ValueError(f"it does not start with {SCHEME}")
        parts = urlsplit(url)
        options = dict(parse_qsl(parts.query, keep_blank_values=True))
        if "zookeeper" not in options:
            raise ValueError("it names no ZooKeeper")
        servers = [_server(each, _ZOOKEEPER_PORT) for each in options.pop("zookeeper").split(",")]
        timeout = float(options.pop("timeout", DEFAULT_TIMEOUT_SECONDS))
        if options:
            raise ValueError(f'there is no option "{min(options)}"')
        if not 0 < timeout <= _LONGEST_TIMEOUT_SECONDS:
            raise ValueError(f"timeout must be over 0 and at most {_LONGEST_TIMEOUT_SECONDS}")
        if not _DATABASE.fullmatch(database := parts.path[1:]):
            raise ValueError("a database's name is 1 to 63 ASCII letters, digits, _ and -")
        zookeeper = ",".join(host_and_port(*server) for server in servers)
        return Address(*_server(parts.netloc, _THRIFT_PORT), database, zookeeper, timeout)
    except ValueError as error:
        raise _invalid(str(error)) from None


def _server(text: str, default_port: int) -> tuple[str, int]:
    parts = urlsplit(f"//{text.strip()}")
    if not parts.hostname or parts.username is not None or parts.path:
        raise ValueError("a server is named as HOST or HOST:PORT")
    return parts.hostname, parts.port or default_port


def _invalid(reason: str) -> DatabaseError:
    return SqlState.CANNOT_CONNECT.error(
        f"invalid cluster URL: {reason}",
        hint="Write it like hbase://THRIFT_HOST:9090/DATABASE?zookeeper=HOST:2181.",
    )
