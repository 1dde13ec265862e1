"""Dask distributed, loaded without touching the program's logging, and made to speak only TLS.

Invariant: both ends of each connection hold the cluster's secret, so no bytes of a stranger's
reach pickle.
"""

from __future__ import annotations

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from splicepy.cluster.secret import read_secret, tls_context

# Importing distributed gives these levels and handlers.
_LOGGERS = "distributed distributed.client distributed.gc bokeh tornado tornado.application"


@contextmanager
def _logging_restored() -> Iterator[None]:
    loggers = map(logging.getLogger, _LOGGERS.split())
    before = [(each, each.level, each.handlers[:], each.propagate) for each in loggers]
    try:
        yield
    finally:
        for logger, level, handlers, propagate in before:
            logger.setLevel(level)
            logger.handlers, logger.propagate = handlers, propagate


with _logging_restored():
    import distributed
    from distributed.utils_comm import gather_from_workers

# Dask reports each lost connection. A statement just goes on without the workers.
logging.getLogger("distributed").addHandler(logging.NullHandler())

__all__ = ["SecretSecurity", "distributed", "gather_from_workers"]


class SecretSecurity(distributed.Security):
    def __init__(self) -> None:
        super().__init__(require_encryption=True)  # type: ignore[no-untyped-call]
        self._secret = read_secret()

    def get_connection_args(self, role: str) -> dict[str, Any]:
        return {"ssl_context": tls_context(self._secret, False), "require_encryption": True}

    def get_listen_args(self, role: str) -> dict[str, Any]:
        return {"ssl_context": tls_context(self._secret, True), "require_encryption": True}
