"""Claim a database directory: check that it is ours, and become its only owner.

Invariant: a directory is changed only if it is empty or bears our marker. The marker is
written under a draft name before anything else and renamed last, so a crash during creation
leaves a directory that the next opening finishes.
"""

from __future__ import annotations

import fcntl
import os
import re
import zlib
from pathlib import Path

from splicepy.errors import DatabaseError, SqlState
from splicepy.storage.failures import damaged

FORMAT_VERSION = 1

_MARKER = "splicepy-format"
_DRAFT = "splicepy-format.new"
_ACKNOWLEDGED = "acknowledged"


class Directory:
    def __init__(self, path: Path) -> None:
        self.path = path.absolute()
        self.store = self.path / "store"
        self.staging = self.path / "staging"
        self.is_new = False
        self._acknowledged: int | None = None
        self._lock: int | None = None

    def claim(self) -> None:
        """Become the owner. Call `release` afterwards, even if this fails."""
        try:
            _make_durably(self.path)
            self._lock = os.open(self.path, os.O_RDONLY | os.O_DIRECTORY)
        except (FileExistsError, NotADirectoryError):
            raise self._refusal("It is not a directory.") from None
        self._own(self._lock)
        self.is_new = self._inspect()
        if self.is_new:
            _write_durably(self.path / _DRAFT, b"splicepy %d\n" % FORMAT_VERSION)
            for half_made in self.store.glob("*"):
                half_made.unlink()
        self._acknowledged = os.open(self.path / _ACKNOWLEDGED, os.O_RDWR | os.O_CREAT, 0o666)

    def finish_creation(self) -> None:
        sync_path(self.path)
        os.replace(self.path / _DRAFT, self.path / _MARKER)
        sync_path(self.path)

    def clear_staging(self) -> None:
        self.staging.mkdir(exist_ok=True)
        for leftover in self.staging.iterdir():
            leftover.unlink()

    def acknowledged_slot(self) -> int:
        """Return a log slot that is known to have been durable, or 0."""
        assert self._acknowledged is not None
        content = os.pread(self._acknowledged, 12, 0)
        slot = int.from_bytes(content[:8])
        # The file is never synced, so a power failure may leave it empty or zeroed.
        return slot if content == _checked(slot) else 0

    def acknowledge(self, slot: int) -> None:
        assert self._acknowledged is not None
        os.pwrite(self._acknowledged, _checked(slot), 0)

    def release(self) -> None:
        if self._lock is not None:
            # Unlock by name: a child that has not yet run `disown` shares the descriptor.
            fcntl.flock(self._lock, fcntl.LOCK_UN)
        self.disown()

    def disown(self) -> None:
        """Close our descriptors, which leaves the lock with any process that shares them."""
        descriptors = (self._acknowledged, self._lock)
        self._acknowledged = self._lock = None
        for descriptor in descriptors:
            if descriptor is not None:
                os.close(descriptor)

    def _own(self, descriptor: int) -> None:
        try:
            # Locking the directory itself needs no file, so a refusal leaves no trace.
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise SqlState.OBJECT_IN_USE.error(
                f'database "{self.path}" is in use by another process',
                hint="Try again when that process has closed it.",
            ) from None

    def _inspect(self) -> bool:
        """Return whether the database has yet to be created."""
        names = set(os.listdir(self.path)) - {"lost+found"}
        if _MARKER not in names:
            ours = {_DRAFT, _ACKNOWLEDGED, self.store.name, self.staging.name}
            if names and not (_DRAFT in names and names <= ours):
                raise self._refusal("It holds other files.")
            return True
        marker = re.fullmatch(rb"splicepy (\d{1,9})\n", (self.path / _MARKER).read_bytes())
        if marker is None:
            raise damaged(f'The file "{self.path / _MARKER}" does not name a format.')
        if int(marker[1]) != FORMAT_VERSION:
            raise SqlState.OBJECT_NOT_IN_PREREQUISITE_STATE.error(
                f'database "{self.path}" has format {int(marker[1])}, and this version of '
                f"splicepy reads format {FORMAT_VERSION}",
                hint="Open it with a newer splicepy.",
            )
        if not (self.store / "CURRENT").is_file():
            raise damaged(f'The file "{self.store / "CURRENT"}" is missing.')
        return False

    def _refusal(self, detail: str) -> DatabaseError:
        return SqlState.OBJECT_NOT_IN_PREREQUISITE_STATE.error(
            f'"{self.path}" is not a splicepy database',
            detail=detail,
            hint="Name a database's directory, an empty directory, or one that does not exist.",
        )


def holds_database(path: Path) -> bool:
    return os.path.isfile(path / _MARKER)


def move_database(source: Path, target: Path) -> None:
    """Move a closed database's files. The target is no database until it has them all."""
    for name in set(os.listdir(source)) - {_MARKER}:
        os.rename(source / name, target / name)
    sync_path(target)
    os.rename(source / _MARKER, target / _MARKER)
    source.rmdir()
    sync_path(target)


def _checked(slot: int) -> bytes:
    content = slot.to_bytes(8)
    return content + zlib.crc32(content).to_bytes(4)


def _make_durably(path: Path) -> None:
    missing = [directory for directory in (path, *path.parents) if not directory.exists()]
    path.mkdir(parents=True, exist_ok=True)
    for directory in missing:
        sync_path(directory.parent)


def _write_durably(path: Path, content: bytes) -> None:
    path.write_bytes(content)
    sync_path(path)
    sync_path(path.parent)


def sync_path(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
