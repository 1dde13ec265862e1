"""Who a request is from, by Basic authentication and the wire server's rules."""

from __future__ import annotations

from base64 import b64decode
from collections.abc import Collection

from starlette.datastructures import Headers

from splicepy.access.logins import verifier_of
from splicepy.access.passwords import fits
from splicepy.catalog.catalog import Catalog
from splicepy.catalog.roles import FIRST_ROLE
from splicepy.errors import SqlState
from splicepy.server.http.failures import Refusal
from splicepy.server.http.guard import names_this_machine
from splicepy.server.wire.scram import decoy_verifier
from splicepy.server.wire.startup import Policy, must_give_password

_HINT = "Give a user and a password by Basic authentication."


def identify(headers: Headers, policy: Policy, catalog: Catalog, hosts: Collection[str]) -> str:
    """The user's name. A request that names none is from the first user."""
    given = headers.get("authorization")
    user, password = (FIRST_ROLE.name, None) if given is None else _credentials(given)
    if not must_give_password(policy, catalog, user):
        if not names_this_machine(headers.get("host", ""), hosts):
            message = "without a password, the server must be called by a loopback name"
            hint = "Use localhost or 127.0.0.1 in the URL, or give the user a password."
            raise Refusal(403, message, hint, SqlState.INVALID_AUTHORIZATION)
    elif password is None:
        raise SqlState.INVALID_AUTHORIZATION.error("a password is required", hint=_HINT)
    # The decoy takes as long, so that timing does not tell who has a password.
    elif not fits(password, verifier_of(catalog, user) or decoy_verifier(user)):
        raise SqlState.INVALID_PASSWORD.error(f'password authentication failed for user "{user}"')
    return user


def _credentials(header: str) -> tuple[str, str]:
    scheme, _, encoded = header.partition(" ")
    try:
        user, colon, password = b64decode(encoded.strip(), validate=True).decode().partition(":")
    except ValueError:
        user = colon = password = ""
    if scheme.lower() != "basic" or not (user and colon) or "\0" in user + password:
        raise SqlState.INVALID_AUTHORIZATION.error("malformed Authorization header", hint=_HINT)
    return user, password
