"""One request's session, on a thread. It ends before the request's last byte is sent.

So a client that has its answer finds the transaction ended and the locks gone, and nothing of
one request (settings, temporary tables, advisory locks) is left for the next.
"""

from __future__ import annotations

import asyncio
import logging
import secrets
import threading
from collections.abc import Callable
from concurrent.futures import Executor
from typing import TypeVar

from starlette.requests import Request

from splicepy.errors import Error, SqlState
from splicepy.server.wire.server import Server
from splicepy.server.wire.startup import Login
from splicepy.session.conversation import Conversation

T = TypeVar("T")
POLL_SECONDS = 0.1
ADMITTED = "splicepy.admitted"  # In the scope of a request that may take as long as it needs.
_log = logging.getLogger(__name__)


def shutting_down() -> Error:
    return SqlState.ADMIN_SHUTDOWN.error("terminating connection due to administrator command")


class Visit:
    """A member of the wire server, which counts it and ends it on stopping."""

    def __init__(self, server: Server, threads: Executor, request: Request, login: Login) -> None:
        self._server, self._threads, self._request, self._login = server, threads, request, login
        self.key, self.deadline = secrets.token_bytes(8), 0.0  # Nobody is told it; it never idles.
        self._mutex = threading.Lock()
        self._session: Conversation | None = None
        self._ending: Error | None = None

    async def run(self, work: Callable[[Conversation], T]) -> T:
        """The request's body must have been read, if it is wanted."""
        if self._server.is_stopping:
            raise shutting_down()
        self._server.count_in(self)
        self._request.scope[ADMITTED] = True
        watching = asyncio.create_task(self._watch_client())
        try:
            done = asyncio.wrap_future(self._threads.submit(self._in_session, work))
            while not done.done():
                await asyncio.wait([done], timeout=POLL_SECONDS)
                if self._ending is not None:
                    self.cancel()  # Again, since a statement that starts forgets an earlier one.
            return done.result()
        finally:
            watching.cancel()
            self._server.count_out(self)

    def cancel(self) -> None:
        with self._mutex:
            if self._session is not None:
                self._session.cancel()

    def terminate(self, cause: Error | None = None) -> None:
        self._ending = self._ending or cause or shutting_down()
        self.cancel()

    time_out = terminate

    async def _watch_client(self) -> None:
        while (await self._request.receive())["type"] != "http.disconnect":
            pass
        self.terminate(SqlState.CONNECTION_FAILURE.error("the client has gone"))

    def _in_session(self, work: Callable[[Conversation], T]) -> T:
        session = Conversation(self._server.target, True, self._login.user, self._login.settings)
        host, client = session.host, self._request.client
        host.terminate, host.client = self.terminate, client and (client.host, client.port)
        try:
            self._session = session
            if self._ending is not None:
                raise self._ending
            return work(session)
        except Exception as raised:
            self._stop_cancelling(session)
            error = session.fail(raised)
            if error is not raised and error.sqlstate == SqlState.INTERNAL_ERROR:
                _log.exception("internal error")
            was_cancelled = error.sqlstate == SqlState.QUERY_CANCELED
            raise (self._ending if self._ending and was_cancelled else error) from None
        finally:
            self._stop_cancelling(session)
            session.close()

    def _stop_cancelling(self, session: Conversation) -> None:
        """Or cleaning up would be cancelled too."""
        with self._mutex:
            self._session = None
            session.host.control.cancelled, session.host.control.deadline = False, 0.0
