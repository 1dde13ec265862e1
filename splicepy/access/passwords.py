"""Passwords as they are stored: SCRAM-SHA-256 verifiers (RFC 5802, 7677) in PostgreSQL's form."""

from __future__ import annotations

import hashlib
import hmac
import re
import secrets
import stringprep
import unicodedata
from base64 import b64decode, b64encode

from splicepy.errors import unsupported

_ITERATIONS = 4096
_SALT_BYTES = 16
_KEY = "[A-Za-z0-9+/]{43}="
_VERIFIER = re.compile(rf"SCRAM-SHA-256\$[0-9]{{1,9}}:[A-Za-z0-9+/]+={{0,2}}\${_KEY}:{_KEY}")
_MD5_HASH = re.compile("md5[0-9a-f]{32}")
_PROHIBITED = (
    stringprep.in_table_a1,
    stringprep.in_table_c12,
    stringprep.in_table_c21_c22,
    stringprep.in_table_c3,
    stringprep.in_table_c4,
    stringprep.in_table_c5,
    stringprep.in_table_c6,
    stringprep.in_table_c7,
    stringprep.in_table_c8,
    stringprep.in_table_c9,
)


def stored_password(given: str) -> str | None:
    """A text that is already a verifier is kept, as dumps and careful clients send those."""
    if _MD5_HASH.fullmatch(given):
        raise unsupported("a password hashed with MD5")
    if not given or _VERIFIER.fullmatch(given):
        return given or None
    return verifier(given, secrets.token_bytes(_SALT_BYTES))


def verifier(password: str, salt: bytes, iterations: int = _ITERATIONS) -> str:
    salted = hashlib.pbkdf2_hmac("sha256", _prepared(password).encode(), salt, iterations)
    stored_key = hashlib.sha256(hmac.digest(salted, b"Client Key", "sha256")).digest()
    server_key = hmac.digest(salted, b"Server Key", "sha256")
    parts = [b64encode(part).decode() for part in (salt, stored_key, server_key)]
    return f"SCRAM-SHA-256${iterations}:{parts[0]}${parts[1]}:{parts[2]}"


def fits(password: str, stored: str) -> bool:
    """Whether a password that was sent as it is agrees with a verifier."""
    _, iterations, salt, keys = re.split("[$:]", stored, maxsplit=3)
    try:
        made = verifier(password, b64decode(salt), int(iterations))
    except ValueError:  # A verifier that a client made may have a broken salt, or no iterations.
        return False
    return hmac.compare_digest(made.rpartition("$")[2], keys)


def _prepared(password: str) -> str:
    """SASLprep (RFC 4013). Where it forbids a password, PostgreSQL's clients use it unchanged."""
    spaced = (" " if stringprep.in_table_c12(c) else c for c in password)
    mapped = "".join(c for c in spaced if not stringprep.in_table_b1(c))
    if not mapped or any(forbids(c) for c in mapped for forbids in _PROHIBITED):
        return password
    if any(map(stringprep.in_table_d1, mapped)):
        ends_agree = stringprep.in_table_d1(mapped[0]) and stringprep.in_table_d1(mapped[-1])
        if not ends_agree or any(map(stringprep.in_table_d2, mapped)):
            return password
    return unicodedata.normalize("NFKC", mapped)
