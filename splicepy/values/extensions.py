"""The extensions that can be created, and the functions that each brings."""

from __future__ import annotations

import hashlib
import hmac
import secrets
import time
from collections.abc import Callable
from functools import cache, partial
from itertools import count

from msgspec import Struct

from splicepy.errors import SqlState, unsupported
from splicepy.values.types import BYTEA, INTEGER, TEXT, UUID, SqlType, Value

MAX_RANDOM_BYTES = 1024
_GREGORIAN_TO_UNIX_TICKS = 122_192_928_000_000_000  # A tick is 100 nanoseconds.
_DIGESTS = {
    **{name: name for name in ("md5", "sha1", "sha224", "sha256", "sha384", "sha512")},
    **{f"sha3-{bits}": f"sha3_{bits}" for bits in (224, 256, 384, 512)},
}
_NAMESPACES = {"dns": 0x10, "url": 0x11, "oid": 0x12, "x500": 0x14}  # As RFC 4122 numbers them.
_clock_sequence = count(secrets.randbits(14))


class Member(Struct, frozen=True):
    name: str
    arguments: tuple[SqlType, ...]
    result: SqlType
    call: Callable[..., Value] | None = None  # None if it is only declared.
    volatile: bool = False

    @property
    def symbol(self) -> str:
        """What a stored routine has for a body, so part of the stored format."""
        return "_".join([self.name, *(each.name for each in self.arguments)])


class Package(Struct, frozen=True):
    version: str
    comment: str
    members: tuple[Member, ...]


def _versioned(version: int, data: bytes) -> bytes:
    stamped = bytearray(data[:16])
    stamped[6] = stamped[6] & 0x0F | version << 4
    stamped[8] = stamped[8] & 0x3F | 0x80
    return bytes(stamped)


def _random_uuid() -> bytes:
    return _versioned(4, secrets.token_bytes(16))


def _timed_uuid() -> bytes:
    """The node is random, with the multicast bit set, so no hardware address is given away."""
    ticks = (time.time_ns() // 100 + _GREGORIAN_TO_UNIX_TICKS).to_bytes(8)
    sequence = (next(_clock_sequence) & 0x3FFF).to_bytes(2)
    node = (secrets.randbits(48) | 3 << 40).to_bytes(6)
    return _versioned(1, ticks[4:] + ticks[2:4] + ticks[:2] + sequence + node)


def _named_uuid(version: int, namespace: bytes, name: str) -> bytes:
    return _versioned(
        version, _digest(namespace + name.encode(), "md5" if version == 3 else "sha1")
    )


def _namespace(number: int) -> bytes:
    return bytes.fromhex(f"6ba7b8{number:x}9dad11d180b400c04fd430c8")


def _random_bytes(length: int) -> bytes:
    if not 1 <= length <= MAX_RANDOM_BYTES:
        message = f"length must be from 1 to {MAX_RANDOM_BYTES}"
        raise SqlState.EXTERNAL_ROUTINE_INVOCATION_EXCEPTION.error(message)
    return secrets.token_bytes(length)


def _algorithm(name: str) -> str:
    if name.lower() not in _DIGESTS:
        raise SqlState.INVALID_PARAMETER_VALUE.error(
            f'cannot use "{name}": no such hash algorithm',
            hint=f"Use one of {', '.join(_DIGESTS)}.",
        )
    return _DIGESTS[name.lower()]


def _bytes(data: str | bytes) -> bytes:
    return data.encode() if isinstance(data, str) else data


def _digest(data: str | bytes, algorithm: str) -> bytes:
    return hashlib.new(_algorithm(algorithm), _bytes(data), usedforsecurity=False).digest()


def _hmac(data: str | bytes, key: str | bytes, algorithm: str) -> bytes:
    return hmac.digest(_bytes(key), _bytes(data), _algorithm(algorithm))


_UUID_OSSP = (
    Member("uuid_nil", (), UUID, partial(bytes, 16)),
    *(Member(f"uuid_ns_{k}", (), UUID, partial(_namespace, n)) for k, n in _NAMESPACES.items()),
    Member("uuid_generate_v1", (), UUID, _timed_uuid, volatile=True),
    Member("uuid_generate_v1mc", (), UUID, _timed_uuid, volatile=True),
    Member("uuid_generate_v3", (UUID, TEXT), UUID, partial(_named_uuid, 3)),
    Member("uuid_generate_v4", (), UUID, _random_uuid, volatile=True),
    Member("uuid_generate_v5", (UUID, TEXT), UUID, partial(_named_uuid, 5)),
)
_PGCRYPTO = (
    Member("gen_random_uuid", (), UUID, _random_uuid, volatile=True),
    Member("gen_random_bytes", (INTEGER,), BYTEA, _random_bytes, volatile=True),
    *(Member("digest", (data, TEXT), BYTEA, _digest) for data in (TEXT, BYTEA)),
    *(Member("hmac", (data, data, TEXT), BYTEA, _hmac) for data in (TEXT, BYTEA)),
    Member("crypt", (TEXT, TEXT), TEXT),
    *(Member("gen_salt", (TEXT, *rounds), TEXT, volatile=True) for rounds in ((), (INTEGER,))),
    *(Member(name, (BYTEA, BYTEA, TEXT), BYTEA) for name in ("encrypt", "decrypt")),
    *(Member(name, (BYTEA, BYTEA, BYTEA, TEXT), BYTEA) for name in ("encrypt_iv", "decrypt_iv")),
    Member("armor", (BYTEA,), TEXT),
    Member("dearmor", (TEXT,), BYTEA),
    Member("pgp_key_id", (BYTEA,), TEXT),
    *(
        member
        for kind, key in (("sym", TEXT), ("pub", BYTEA))
        for ending, plain in (("", TEXT), ("_bytea", BYTEA))
        for options in ((), (TEXT,))
        for member in (
            Member(f"pgp_{kind}_encrypt{ending}", (plain, key, *options), BYTEA, volatile=True),
            Member(f"pgp_{kind}_decrypt{ending}", (BYTEA, key, *options), plain),
        )
    ),
)
PACKAGES = {
    "pgcrypto": Package("1.3", "cryptographic functions", _PGCRYPTO),
    "uuid-ossp": Package("1.1", "generate universally unique identifiers (UUIDs)", _UUID_OSSP),
}


@cache
def implementation(symbol: str) -> Callable[..., Value]:
    member = next(m for each in PACKAGES.values() for m in each.members if m.symbol == symbol)
    if member.call is None:
        raise unsupported(f"the function {member.name}")
    return member.call
