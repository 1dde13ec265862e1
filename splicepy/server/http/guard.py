"""What keeps other sites' pages out, though a browser on this machine may need no password.

- A form or a plain fetch cannot send application/json, which is all that /query takes, and the
  preflight that would allow it is never granted. A foreign Origin is refused here besides.
- A page whose name was rebound to this address has our origin, but its own name as Host. So
  `logins` asks `names_this_machine` before it lets anyone in without a password.
- The headers forbid framing, and let the console run only its own scripts and parse no markup.
"""

from __future__ import annotations

import ipaddress
import re
from collections.abc import Collection

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from splicepy.errors import SqlState
from splicepy.server.http.failures import Refusal, error_response

_POLICY = (
    b"default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self';"
    b" base-uri 'none'; form-action 'none'; frame-ancestors 'none';"
    b" require-trusted-types-for 'script'; trusted-types 'none'"
)
_HEADERS = (
    (b"content-security-policy", _POLICY),
    (b"cross-origin-opener-policy", b"same-origin"),
    (b"cross-origin-resource-policy", b"same-origin"),
    (b"x-content-type-options", b"nosniff"),
    (b"x-frame-options", b"DENY"),
    (b"cache-control", b"no-store"),
)


def guarded(app: ASGIApp) -> ASGIApp:
    async def serve(scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message["headers"], *_HEADERS]
            await send(message)

        headers, answer = Headers(scope=scope), app
        origin = headers.get("origin")
        # The scheme is left out, because a proxy may have ended TLS.
        if origin is not None and origin.partition("://")[2] != headers.get("host"):
            message = "requests from other sites' pages are refused"
            hint = "A proxy must pass on the browser's Host header."
            answer = error_response(Refusal(403, message, hint, SqlState.INVALID_AUTHORIZATION))
        await answer(scope, receive, send_with_headers)

    return serve


def names_this_machine(host_header: str, own_names: Collection[str]) -> bool:
    name = re.sub(r":[0-9]*\Z", "", host_header).lower()
    try:
        return ipaddress.ip_address(name.strip("[]")).is_loopback
    except ValueError:
        return name in ("localhost", *map(str.lower, own_names))
