"""From a client's first byte to knowing who it is and which settings it wants.

A role that has a password must give it. One that has none is let in only by a server that
listens on loopback alone, and only until the first superuser has a password.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Generator
from typing import TypeVar

from msgspec import Struct

from splicepy.access.authority import all_roles, database_of, find_role
from splicepy.access.logins import verifier_of
from splicepy.catalog.catalog import Catalog
from splicepy.catalog.roles import FIRST_USER
from splicepy.errors import SqlState
from splicepy.server.wire import backend, scram
from splicepy.server.wire.channel import Channel
from splicepy.server.wire.frontend import (
    CancelRequest,
    Decoder,
    EncryptionRequest,
    Startup,
    fatal,
    sasl_initial_response,
    violation,
)
from splicepy.server.wire.tls import Certificate

T = TypeVar("T")
_ISOLATION = "default_transaction_isolation"


class Policy(Struct, frozen=True):
    is_local: bool  # Whether every address of the server is a loopback one.
    certificate: Certificate | None
    requires_tls: bool


class Login(Struct, frozen=True):
    user: str
    settings: dict[str, str]


def requires_passwords(catalog: Catalog) -> bool:
    return all_roles(catalog)[FIRST_USER].verifier is not None


def must_give_password(policy: Policy, catalog: Catalog, user: str) -> bool:
    role = find_role(catalog, user)
    return not policy.is_local or requires_passwords(catalog) or bool(role and role.verifier)


def login_of(catalog: Catalog, user: str, settings: dict[str, str]) -> Login:
    """It starts at READ COMMITTED unless something says otherwise, as clients assume."""
    role = find_role(catalog, user)
    stored = dict(database_of(catalog).settings + (role.settings if role else ()))
    usual = {} if _ISOLATION in stored else {_ISOLATION: "read committed"}
    return Login(user, usual | settings)


def admit(
    decoder: Decoder, channel: Channel, policy: Policy, read_catalog: Callable[[], Catalog]
) -> Generator[None, None, Login | CancelRequest]:
    """This yields whenever it needs more input."""
    asked: set[bool] = set()
    while isinstance(opening := (yield from _next(decoder.opening)), EncryptionRequest):
        if opening.tls in asked or channel.encryption is not None:
            raise violation("encryption was requested twice")
        if decoder.pending:  # Or a stranger's bytes could pass for the client's encrypted ones.
            raise violation("received unencrypted data after a request for encryption")
        asked.add(opening.tls)
        if opening.tls and policy.certificate is not None:
            channel.send(b"S")
            channel.encrypt_with(policy.certificate)
        else:
            channel.send(b"N")
    if isinstance(opening, CancelRequest):
        return opening  # Older clients send it in the clear, even where TLS is required.
    if policy.requires_tls and channel.encryption is None:
        hint = "Connect with sslmode=require or stricter."
        raise fatal(SqlState.INVALID_AUTHORIZATION, "this server requires TLS", hint)
    _negotiate(opening, channel)
    parameters = opening.parameters
    user = parameters.pop("user", "")
    if not user:
        raise fatal(SqlState.INVALID_AUTHORIZATION, "no user name specified in startup packet")
    catalog = read_catalog()
    role = find_role(catalog, user)
    if must_give_password(policy, catalog, user):
        bound = policy.certificate.hash if policy.certificate and channel.encryption else None
        yield from _check_password(decoder, channel, user, verifier_of(catalog, user), bound)
    channel.send(backend.AUTHENTICATED)
    database, name = database_of(catalog), parameters.pop("database", "") or user
    if role is not None and name != database.name:
        hint = f'This server has one database, "{database.name}".'
        raise fatal(SqlState.INVALID_CATALOG_NAME, f'database "{name}" does not exist', hint)
    return login_of(catalog, user, _settings(parameters))


def _next(take: Callable[[], T | None]) -> Generator[None, None, T]:
    while (message := take()) is None:
        yield
    return message


def _negotiate(startup: Startup, channel: Channel) -> None:
    extensions = [name for name in startup.parameters if name.startswith("_pq_.")]
    for name in extensions:
        del startup.parameters[name]
    if startup.minor_version or extensions:
        channel.send(backend.negotiate_version(extensions))


def _check_password(
    decoder: Decoder, channel: Channel, user: str, verifier: str | None, bound: bytes | None
) -> Generator[None, None, None]:
    exchange = scram.Exchange(verifier or scram.decoy_verifier(user), bound)
    channel.send(backend.sasl_mechanisms(exchange.mechanisms))
    first = sasl_initial_response((yield from _next(decoder.sasl_response)))
    channel.send(backend.sasl_challenge(exchange.challenge(*first)))
    proof = exchange.conclude((yield from _next(decoder.sasl_response)))
    if proof is None:
        raise fatal(SqlState.INVALID_PASSWORD, f'password authentication failed for user "{user}"')
    channel.send(backend.sasl_outcome(proof))


def _settings(parameters: dict[str, str]) -> dict[str, str]:
    if parameters.pop("replication", "off").lower() not in ("off", "false", "no", "0"):
        raise fatal(SqlState.FEATURE_NOT_SUPPORTED, "a replication connection is not supported")
    settings = _options(parameters.pop("options", ""))
    settings.update((name.lower(), value) for name, value in parameters.items())
    return settings


def _options(text: str) -> dict[str, str]:
    """Read `-c name=value` and `--name=value`. A backslash keeps the next character."""
    words = (re.sub(r"(?s)\\(.)", r"\1", word) for word in re.findall(r"(?s)(?:\\.|\S)+", text))
    settings = {}
    for word in words:
        name, equals, value = (next(words, "") if word == "-c" else word[2:]).partition("=")
        if not (equals and word.startswith(("-c", "--"))):
            hint = "Give each setting as -c name=value."
            raise fatal(SqlState.SYNTAX_ERROR, f"invalid startup option: {word}", hint)
        settings[name.replace("-", "_").lower()] = value
    return settings
