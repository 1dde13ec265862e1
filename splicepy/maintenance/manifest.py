"""A backup directory's list of its pieces, and the spans of time that they cover.

Invariant: the manifest is replaced whole, and only after the pieces that it lists are durable.
So replacing it is a backup's commit point, and a file that it does not list means nothing.
"""

from __future__ import annotations

import hashlib
import os
import re
from datetime import UTC, datetime, timedelta
from pathlib import Path

import msgspec
from msgspec import Struct

from splicepy.errors import DatabaseError, SqlState
from splicepy.storage.directory import sync_path

FORMAT = 1  # It covers the encodings of the keys and rows inside, too.
FORMAT_LINE = b"splicepy backup %d\n" % FORMAT
MANIFEST = "splicepy-backup"
DRAFT = "splicepy-backup.new"


class Piece(Struct, frozen=True):
    number: int
    full: bool  # If not, it holds the commits since the piece before.
    unix_microseconds: int  # It has every commit up to this time.
    # Where the next piece starts in the source's log. Restoring needs neither.
    slot: int
    mark: str
    size_bytes: int = 0
    sha256: str = ""

    @property
    def name(self) -> str:
        return f"{self.number:06}-{'full' if self.full else 'incremental'}.gz"


class Manifest(Struct, frozen=True):
    database: str
    pieces: list[Piece]


def holds_backups(directory: Path) -> bool:
    return os.path.isfile(directory / MANIFEST)


def read_manifest(directory: Path) -> Manifest:
    path = directory / MANIFEST
    with path.open("rb") as file:
        check_format(file.readline(64), path)
        checksum, body = file.readline(), file.read()
    if checksum != _checksum_line(body):
        raise damaged(path, "Its checksum does not match.")
    try:
        return msgspec.json.decode(body, type=Manifest)
    except msgspec.DecodeError as error:
        raise damaged(path, f"{error}.") from None


def write_manifest(directory: Path, manifest: Manifest) -> None:
    body = msgspec.json.format(msgspec.json.encode(manifest)) + b"\n"
    (directory / DRAFT).write_bytes(FORMAT_LINE + _checksum_line(body) + body)
    sync_path(directory / DRAFT)
    sync_path(directory)
    os.replace(directory / DRAFT, directory / MANIFEST)
    sync_path(directory)


def chains(directory: Path, manifest: Manifest) -> list[list[Piece]]:
    """Each full piece with its incrementals, oldest first.

    Deleting all of an older chain's files is the way to prune it, so such a one is left out.
    """
    found: list[list[Piece]] = []
    for piece in manifest.pieces:
        if piece.full or not found:
            found.append([])
        found[-1].append(piece)
    older = [chain for chain in found[:-1] if any((directory / p.name).exists() for p in chain)]
    return older + found[-1:]


def restorable_chains(directory: Path) -> list[list[Piece]]:
    if not holds_backups(directory) or not (found := chains(directory, read_manifest(directory))):
        raise SqlState.UNDEFINED_FILE.error(
            f'there is no backup at "{directory}"',
            detail=f'No file "{MANIFEST}" there lists a finished backup.',
        )
    return found


def span(chain: list[Piece]) -> str:
    first, last = time_text(chain[0].unix_microseconds), time_text(chain[-1].unix_microseconds)
    return first if first == last else f"{first} to {last}"


def time_text(unix_microseconds: int) -> str:
    moment = datetime.fromtimestamp(0, UTC) + timedelta(microseconds=unix_microseconds)
    return f"{moment:%Y-%m-%d %H:%M:%S.%f}+00"


def check_format(line: bytes, path: Path) -> None:
    found = re.fullmatch(rb"splicepy backup (\d+)\n", line)
    if found is None:
        raise damaged(path, "It does not name a format.")
    if int(found[1]) != FORMAT:
        raise SqlState.OBJECT_NOT_IN_PREREQUISITE_STATE.error(
            f'backup file "{path}" has format {int(found[1])}, and this version of splicepy'
            f" reads format {FORMAT}",
            hint="Use a newer splicepy.",
        )


def damaged(path: Path, detail: str) -> DatabaseError:
    return SqlState.DATA_CORRUPTED.error(f'backup file "{path}" is damaged', detail=detail)


def _checksum_line(body: bytes) -> bytes:
    return f"sha256 {hashlib.sha256(body).hexdigest()}\n".encode()
