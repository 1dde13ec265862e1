"""The wire server's limits on connections, which uvicorn lacks: it waits for a request for ever."""

from __future__ import annotations

import asyncio
import socket

from uvicorn.protocols.http.h11_impl import H11Protocol

from splicepy.server.http.visits import ADMITTED
from splicepy.server.wire.server import Limits, keep_alive

_FAREWELL_SECONDS = 1.0


def limited_protocol(limits: Limits) -> type[asyncio.Protocol]:
    # Those whose next request may not be admitted yet, oldest first, each with its timer.
    awaited: dict[Limited, asyncio.TimerHandle] = {}

    class Limited(H11Protocol):
        def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
            super().connection_made(transport)
            connected = transport.get_extra_info("socket")
            # asyncio skips this on our sockets, and each reply would then take 40 ms.
            connected.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            keep_alive(connected)
            self._await_request()

        def on_response_complete(self) -> None:
            self._await_request()
            super().on_response_complete()

        def connection_lost(self, exc: Exception | None) -> None:
            self._stop_waiting()
            super().connection_lost(exc)

        def shutdown(self) -> None:
            super().shutdown()
            self.loop.call_later(_FAREWELL_SECONDS, self.transport.abort)  # It may never read.

        def _await_request(self) -> None:
            self._stop_waiting()
            awaited[self] = self.loop.call_later(limits.authentication_seconds, self._expire)
            if len(awaited) > limits.newcomers:
                next(iter(awaited))._expire()

        def _stop_waiting(self) -> None:
            if timer := awaited.pop(self, None):
                timer.cancel()

        def _expire(self) -> None:
            self._stop_waiting()
            request = self.cycle
            if request is None or request.response_complete or ADMITTED not in request.scope:
                self.transport.abort()

    return Limited
