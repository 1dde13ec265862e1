"""Sending an answer as it is computed, and only as fast as the client reads.

Invariant: a reply that ends properly with status 200 is whole and committed. A short answer is
held until then, so that an error still gets its status. Once a long one has begun, an error is
written after its rows and the connection is cut, which every HTTP client reports.
"""

from __future__ import annotations

import asyncio
from concurrent.futures import wait

from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from splicepy.errors import Error
from splicepy.server.http.failures import failure_of
from splicepy.server.http.formats import Format
from splicepy.server.http.queries import Query, answer
from splicepy.server.http.visits import POLL_SECONDS, Visit
from splicepy.session.conversation import Conversation, Descriptions

_HELD_BYTES = 1 << 20
_CHUNK_BYTES = 64 << 10


class Reply(Response):
    def __init__(self, visit: Visit, query: Query, known: Descriptions, format: Format) -> None:
        self.media_type, self.background = format.media_type, None
        self.init_headers()
        self._visit, self._query, self._known, self._format = visit, query, known, format
        self._held, self._has_begun = bytearray(), False

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        loop = asyncio.get_running_loop()

        def work(session: Conversation) -> bytes:
            def write(data: bytes) -> None:
                self._held += data
                if len(self._held) >= (_CHUNK_BYTES if self._has_begun else _HELD_BYTES):
                    sent = asyncio.run_coroutine_threadsafe(self._flush(send, False), loop)
                    while wait([sent], POLL_SECONDS).not_done:
                        session.host.control.check()  # A client that stalls can be cancelled.
                    sent.result()

            return answer(session, self._query, self._known, self._format, write)

        try:
            ending = await self._visit.run(work)
        except Error as error:
            if not self._has_begun:
                raise
            self._held += self._format.failure(failure_of(error))
            await self._flush(send, False)
        else:
            self._held += ending
            await self._flush(send, True)

    async def _flush(self, send: Send, is_last: bool) -> None:
        body, self._held = bytes(self._held), bytearray()
        if not self._has_begun:
            self._has_begun = True
            if is_last:
                self.headers["content-length"] = str(len(body))
            await send({"type": "http.response.start", "status": 200, "headers": self.raw_headers})
        await send({"type": "http.response.body", "body": body, "more_body": not is_last})
