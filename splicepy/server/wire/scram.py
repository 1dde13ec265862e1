"""The server's side of SCRAM-SHA-256 (RFC 5802, 7677), with channel binding (RFC 5929)."""

from __future__ import annotations

import hashlib
import hmac
import re
import secrets
from base64 import b64decode, b64encode

from splicepy.server.wire.frontend import violation

_PLAIN, _BOUND = "SCRAM-SHA-256", "SCRAM-SHA-256-PLUS"
_FIRST = re.compile(
    rb"(?P<header>(?P<binding>n|y|p=tls-server-end-point),,)"
    rb"(?P<bare>n=[^,]*,r=(?P<nonce>[!-+\--~]+)(?:,[A-Za-z]=[^,]*)*)"
)
_FINAL = re.compile(
    rb"(?P<signed>c=(?P<binding>[^,]*),r=(?P<nonce>[^,]*)(?:,[A-Za-z]=[^,]*)*)"
    rb",p=(?P<proof>[A-Za-z0-9+/]{43}=)"
)
_DECOY_KEY = secrets.token_bytes(32)


def decoy_verifier(user: str) -> str:
    """One that no password fits. Its salt is steady, so it does not tell who has a password."""
    salt = hmac.digest(_DECOY_KEY, user.encode(), "sha256")[:16]
    parts = (salt, secrets.token_bytes(32), secrets.token_bytes(32))
    return "SCRAM-SHA-256$4096:{}${}:{}".format(*(b64encode(part).decode() for part in parts))


class Exchange:
    def __init__(self, verifier: str, certificate_hash: bytes | None) -> None:
        _, self._iterations, self._salt, stored_key, server_key = re.split("[$:]", verifier)
        self._stored_key, self._server_key = b64decode(stored_key), b64decode(server_key)
        self._certificate_hash = certificate_hash
        self.mechanisms = (_BOUND, _PLAIN) if certificate_hash else (_PLAIN,)

    def challenge(self, mechanism: str, first: bytes) -> bytes:
        if mechanism not in self.mechanisms:
            raise violation("client selected an invalid SASL authentication mechanism")
        found = _FIRST.fullmatch(first)
        if found is None or (mechanism == _BOUND) != found["binding"].startswith(b"p"):
            raise violation("malformed SCRAM message")
        if found["binding"] == b"y" and self._certificate_hash:
            # The client saw no offer of binding, so something on the way removed it.
            raise violation("SCRAM channel binding negotiation error")
        bound = self._certificate_hash if mechanism == _BOUND else None
        self._binding = b64encode(found["header"] + (bound or b""))
        self._nonce = found["nonce"] + b64encode(secrets.token_bytes(18))
        challenge = b"r=" + self._nonce + f",s={self._salt},i={self._iterations}".encode()
        self._transcript = found["bare"] + b"," + challenge
        return challenge

    def conclude(self, final: bytes) -> bytes | None:
        """The server's own proof, or None if the password is wrong."""
        found = _FINAL.fullmatch(final)
        if found is None or found["nonce"] != self._nonce:
            raise violation("malformed SCRAM message")
        if found["binding"] != self._binding:
            raise violation("SCRAM channel binding check failed")
        transcript = self._transcript + b"," + found["signed"]
        signature = hmac.digest(self._stored_key, transcript, "sha256")
        client_key = bytes(a ^ b for a, b in zip(b64decode(found["proof"]), signature, strict=True))
        if not hmac.compare_digest(hashlib.sha256(client_key).digest(), self._stored_key):
            return None
        return b"v=" + b64encode(hmac.digest(self._server_key, transcript, "sha256"))
