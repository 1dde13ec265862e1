"""What backing up and restoring both ask of the file system."""

from __future__ import annotations

import errno
import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from splicepy.errors import SqlState
from splicepy.storage.directory import sync_path


@contextmanager
def file_errors(action: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
        state = SqlState.DISK_FULL if full else SqlState.IO_ERROR
        raise state.error(f"could not {action}", detail=f"{error}.") from error


@contextmanager
def owning(directory: Path) -> Iterator[None]:
    """Make the directory if it is missing, and keep other users of splicepy out of it."""
    missing = [path for path in (directory, *directory.parents) if not path.exists()]
    if not missing and not directory.is_dir():
        raise SqlState.OBJECT_NOT_IN_PREREQUISITE_STATE.error(f'"{directory}" is not a directory')
    directory.mkdir(parents=True, exist_ok=True)
    for path in missing:
        sync_path(path.parent)
    descriptor = os.open(directory, os.O_RDONLY | os.O_DIRECTORY)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise SqlState.OBJECT_IN_USE.error(
                f'"{directory}" is in use by a database, or by another backup or restore'
            ) from None
        try:
            yield
        finally:
            fcntl.flock(descriptor, fcntl.LOCK_UN)  # A forked child may share the descriptor.
    finally:
        os.close(descriptor)


def entries(directory: Path) -> set[str]:
    return set(os.listdir(directory)) - {"lost+found"}
