"""The oids of what has no id of its own in the catalog.

Oids come in bands of 2**28. An object's id, in the first band, is its oid. What an object has only
one of takes the object's place in another band. What it may have many of goes by a hash of its
name. Array types follow `ENUM_ARRAY_OFFSET`. All are below 2**31, since clients read some as int4.
"""

from __future__ import annotations

from zlib import crc32

_BAND = 2**28
PRIMARY_INDEX = 1 * _BAND
ROW_TYPE = 2 * _BAND
COMPANION = 3 * _BAND  # The constraint of an index or a primary key; the rule of a view.
_HASHED = 5 * _BAND

PG_CATALOG, INFORMATION_SCHEMA = 11, 13207
HEAP, BTREE, GIN = 2, 403, 2742
DEFAULT_COLLATION, C_COLLATION = 100, 950
COLLATIONS = {"default": DEFAULT_COLLATION, "C": C_COLLATION, "POSIX": 951}
DEFAULT_TABLESPACE = 1663
PLPGSQL_EXTENSION = 13559
LANGUAGES = {"internal": 12, "c": 13, "sql": 14, "plpgsql": 13563}
UTF8 = 6
# Where the numbering of what is built in starts, in ranges that PostgreSQL's fixed oids leave free.
FIRST_ROUTINE, FIRST_OPERATOR, FIRST_CAST = 7000, 14100, 15500


class HashedOids:
    """Of two parts that hash alike, the first to ask keeps the oid, so ask in order of age."""

    def __init__(self) -> None:
        self._taken: set[int] = set()

    def take(self, owner_id: int, kind: str, name: object) -> int:
        place = crc32(f"{owner_id} {kind} {name}".encode()) % _BAND
        while place in self._taken:
            place = (place + 1) % _BAND
        self._taken.add(place)
        return _HASHED + place
