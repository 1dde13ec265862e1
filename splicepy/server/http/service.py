"""Running uvicorn on a thread of its own, on the wire server's addresses."""

from __future__ import annotations

import logging
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

import uvicorn

from splicepy.server.http.app import make_app
from splicepy.server.http.connections import limited_protocol
from splicepy.server.wire.server import Server, listen
from splicepy.session.database import Database

_SHUTDOWN_SECONDS = 5


@contextmanager
def serving_http(server: Server, hosts: Sequence[str], port: int) -> Iterator[int]:
    """Yield the port. Run `server` within: it is what ends the requests' sessions on stopping."""
    with ExitStack() as closing:
        closing.callback(Database.acquire(server.target).release)
        sockets = []
        for family, host in server.addresses:
            sockets.append(closing.enter_context(listen(family, host, port, "--http")))
            port = sockets[-1].getsockname()[1]
        # One for every session, so that no statement waits for another's thread.
        threads = ThreadPoolExecutor(server.limits.connections, "splicepy-http")
        closing.callback(threads.shutdown, wait=False)
        config = uvicorn.Config(
            make_app(server, threads, hosts),
            http=limited_protocol(server.limits),
            loop="asyncio",
            ws="none",
            lifespan="off",
            log_config=None,
            access_log=False,
            proxy_headers=False,
            server_header=False,
            timeout_graceful_shutdown=_SHUTDOWN_SECONDS,
        )
        config.load()
        config.ssl = server.policy.certificate.context if server.policy.certificate else None
        logging.getLogger("uvicorn.error").addFilter(_is_news)
        service = uvicorn.Server(config)

        def run() -> None:
            try:
                service.run(sockets)
            finally:
                server.stop()  # Half a server would look healthy to whatever restarts it.

        thread = threading.Thread(target=run, name="splicepy-http-loop")
        thread.start()
        try:
            yield port
        finally:
            service.should_exit = True
            thread.join()


def _is_news(record: logging.LogRecord) -> bool:
    """A reply is left unfinished on purpose when its statement fails midway."""
    return "without completing response" not in str(record.msg)
