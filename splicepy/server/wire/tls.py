"""The server's certificate, and one connection's encryption as bytes in and bytes out."""

from __future__ import annotations

import hashlib
import re
import ssl
from base64 import b64decode
from contextlib import suppress
from pathlib import Path

from splicepy.errors import SqlState

_RECORD_BYTES = 16 << 10
_RSA, _ECDSA = bytes.fromhex("2a864886f70d0101"), bytes.fromhex("2a8648ce3d0403")
# By the OID of a certificate's signature algorithm, the hash that channel binding takes of it.
_HASHES = {
    **{_RSA + bytes([last]): f"sha{bits}" for last, bits in ((11, 256), (12, 384), (13, 512))},
    **{_ECDSA + bytes([last]): f"sha{bits}" for last, bits in ((2, 256), (3, 384), (4, 512))},
}


class Certificate:
    def __init__(self, chain: Path, key: Path | None) -> None:
        self.context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self.context.minimum_version = ssl.TLSVersion.TLSv1_2
        self.context.options |= ssl.OP_NO_RENEGOTIATION | ssl.OP_NO_TICKET
        self.context.num_tickets = 0
        try:
            self.context.load_cert_chain(chain, key, password="")  # Never a prompt.
            self.hash = _binding_hash(chain.read_bytes())
        except OSError as error:
            raise SqlState.CONFIG_FILE_ERROR.error(
                f'could not load certificate "{chain}" with key "{key or chain}": {error}',
                hint="Both must be PEM files, and the key must have no passphrase.",
            ) from None


def _binding_hash(pem: bytes) -> bytes | None:
    found = re.search(rb"-----BEGIN CERTIFICATE-----([^-]+)", pem)
    if found is None:
        return None
    der = b64decode(found[1])
    signed_part = _content(der, 0).start
    algorithm = _content(der, _content(der, signed_part).stop).start
    name = _HASHES.get(der[_content(der, algorithm)])
    return hashlib.new(name, der).digest() if name else None


def _content(der: bytes, at: int) -> slice:
    """Where the content of the DER element that starts here lies."""
    length, start = der[at + 1], at + 2
    if length >= 0x80:
        start += length - 0x80
        length = int.from_bytes(der[at + 2 : start])
    return slice(start, start + length)


class Encryption:
    """Failures are ssl.SSLError, which is an OSError."""

    def __init__(self, certificate: Certificate) -> None:
        self._incoming, self._outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
        self._tls = certificate.context.wrap_bio(self._incoming, self._outgoing, server_side=True)
        self.ended = False

    def decrypt(self, data: bytes) -> bytes:
        """This also advances the handshake, whose replies come with the next `encrypt`."""
        self._incoming.write(data)
        parts = []
        with suppress(ssl.SSLWantReadError):
            while self._incoming.pending or self._tls.pending():
                if not (part := self._tls.read(_RECORD_BYTES)):
                    self.ended = True
                    break
                parts.append(part)
        return b"".join(parts)

    def encrypt(self, data: bytes, is_last: bool = False) -> bytes:
        if data:
            self._tls.write(data)
        if is_last:
            with suppress(ssl.SSLError):
                self._tls.unwrap()
        return self._outgoing.read()
