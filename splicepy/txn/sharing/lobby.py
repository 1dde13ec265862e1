"""Where a directory's processes meet: the owner's socket, and a locked file for each process.

Invariant: only those who may change the store's files may enter. A process's file is locked for
exactly as long as it has the database open, whoever owns that meanwhile.
"""

from __future__ import annotations

import fcntl
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from splicepy.storage.failures import storage_error
from splicepy.storage.forking import disown_in_children

_SOCKET = "socket"
_LONGEST_ADDRESS_BYTES = 100  # macOS allows 103, and Linux 107.
_CLASSES = _USER, _GROUP, _OTHERS = 0o700, 0o070, 0o007


class Lobby:
    def __init__(self, directory: Path) -> None:
        self._store = directory / "store"
        self.path = directory / "processes"
        self.socket = self.path / _SOCKET

    def open(self) -> None:
        self.path.mkdir(_USER, exist_ok=True)
        store = self._store.stat()
        with suppress(PermissionError):
            os.chown(self.path, store.st_uid if os.geteuid() == 0 else -1, store.st_gid)
        mode = sum(bits for bits in _CLASSES if store.st_mode & bits == bits)
        if self.path.stat().st_gid != store.st_gid:
            mode &= ~_GROUP
        with suppress(PermissionError):  # Another user made it, by the same rule.
            self.path.chmod(mode | _USER)

    def close(self) -> None:
        """Leave nothing behind, unless guests remain."""
        with suppress(OSError):
            self.socket.unlink(missing_ok=True)
            self.present()
            self.path.rmdir()

    @contextmanager
    def address(self) -> Iterator[str]:
        """A name for the socket that is short enough to bind or connect to."""
        if len(os.fsencode(self.socket)) <= _LONGEST_ADDRESS_BYTES:
            yield str(self.socket)
            return
        with tempfile.TemporaryDirectory(prefix="splicepy-", dir="/tmp") as short:
            os.symlink(self.path, f"{short}/link")
            yield f"{short}/link/{_SOCKET}"

    def present(self) -> set[int]:
        """Return the ids of the live processes, and forget the others."""
        with suppress(OSError):
            return set(filter(self.has, map(int, filter(str.isdecimal, os.listdir(self.path)))))
        return set()

    def has(self, process_id: int) -> bool:
        path = self.path / str(process_id)
        try:
            with path.open("rb") as file:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
                path.unlink()
        except FileNotFoundError:
            return False
        except OSError:  # It is locked, or else we cannot tell.
            return True
        return False


class Presence:
    def __init__(self, lobby: Lobby, process_id: int) -> None:
        self._path = lobby.path / str(process_id)
        draft = self._path.with_suffix(".new")  # Under its own name it is never seen unlocked.
        try:
            while True:
                with suppress(FileNotFoundError):
                    self._file = draft.open("wb", buffering=0)
                    break
                lobby.open()  # An owner that was leaving found it empty.
            disown_in_children(self)
            os.fchmod(self._file.fileno(), 0o644)
            fcntl.flock(self._file, fcntl.LOCK_EX)
            draft.rename(self._path)
        except OSError as error:
            raise storage_error(error) from None

    def is_in_place(self) -> bool:
        """False once the directory has been removed or replaced."""
        with suppress(OSError):
            return os.path.samestat(os.fstat(self._file.fileno()), self._path.stat())
        return False

    def leave(self) -> None:
        if not self._file.closed and self.is_in_place():
            self._path.unlink(missing_ok=True)
        self.disown()

    def disown(self) -> None:
        self._file.close()
