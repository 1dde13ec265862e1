"""The secret that a cluster's processes share, and the TLS identity that is derived from it.

Invariant: both ends of a connection show the one certificate that the secret yields, and trust no
other. So a peer without the secret is refused before a byte of its data is read.
"""

from __future__ import annotations

import os
import secrets
import ssl
import tempfile
from contextlib import suppress
from datetime import UTC, datetime
from functools import cache
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

from splicepy.errors import DatabaseError, SqlState

SECRET_FILE_VARIABLE = "SPLICEPY_SECRET_FILE"
_SHORTEST_SECRET = 32
_HOW_TO_MAKE = "Make one with: openssl rand -hex 32"


def secret_file() -> Path:
    return Path(os.environ.get(SECRET_FILE_VARIABLE) or Path.home() / ".splicepy" / "secret")


def read_secret() -> bytes:
    """The default file is made if it is missing, so processes of one user just work together."""
    path = secret_file()
    try:
        if not os.environ.get(SECRET_FILE_VARIABLE) and not path.exists():
            create_secret(path)
        secret = path.read_bytes().strip()
    except OSError as error:
        message = f'could not read the cluster\'s secret from "{path}": {error.strerror}'
        raise SqlState.INVALID_AUTHORIZATION.error(message, hint=_HOW_TO_MAKE) from None
    if len(secret) < _SHORTEST_SECRET:
        raise SqlState.INVALID_AUTHORIZATION.error(
            f'the cluster\'s secret in "{path}" is shorter than {_SHORTEST_SECRET} characters',
            hint=_HOW_TO_MAKE,
        )
    return secret


def create_secret(path: Path) -> None:
    """Write a new secret that only this user can read, unless the file exists."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with tempfile.NamedTemporaryFile(dir=path.parent) as draft, suppress(FileExistsError):
        draft.write(secrets.token_hex(32).encode() + b"\n")
        draft.flush()
        os.link(draft.name, path)  # Whole or absent, whoever else is doing the same.


def wrong_secret(peer: str) -> DatabaseError:
    return SqlState.INVALID_AUTHORIZATION.error(
        f"{peer} has a different secret",
        hint=f'Copy the cluster\'s secret to "{secret_file()}", or set {SECRET_FILE_VARIABLE}.',
    )


@cache
def tls_context(secret: bytes, server: bool) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER if server else ssl.PROTOCOL_TLS_CLIENT)
    context.minimum_version = ssl.TLSVersion.TLSv1_3
    context.check_hostname = False
    context.verify_mode = ssl.CERT_REQUIRED
    key, certificate = identity(secret)
    context.load_verify_locations(cadata=certificate.decode())
    with tempfile.NamedTemporaryFile() as chain:  # The ssl module reads keys only from files.
        chain.write(key + certificate)
        chain.flush()
        context.load_cert_chain(chain.name)
    return context


def identity(secret: bytes) -> tuple[bytes, bytes]:
    """Return a private key and its certificate, as PEM. Ed25519 makes both deterministic."""
    seed = HKDF(hashes.SHA256(), 32, salt=None, info=b"splicepy cluster identity").derive(secret)
    key = Ed25519PrivateKey.from_private_bytes(seed)
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "splicepy cluster")])
    always = datetime(2000, 1, 1, tzinfo=UTC), datetime(9999, 1, 1, tzinfo=UTC)
    certificate = x509.CertificateBuilder(name, name, key.public_key(), 1, *always).sign(key, None)
    pem, pkcs8 = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8
    return key.private_bytes(pem, pkcs8, serialization.NoEncryption()), certificate.public_bytes(
        pem
    )
