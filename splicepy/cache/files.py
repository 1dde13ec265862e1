"""The disk tier: a Parquet file for each array, and a manifest that says what they are.

Invariant: nothing is believed without its checksum, and no failure here is an error. So files are
never synced, and any of them may be deleted at any time.
"""

from __future__ import annotations

import fcntl
import os
import shutil
from contextlib import suppress
from pathlib import Path
from time import time
from uuid import uuid4
from zlib import crc32

import msgspec
import pyarrow as pa
from msgspec import Struct

from splicepy.cache.arrays import Array
from splicepy.cache.limits import replace_file
from splicepy.storage.forking import disown_in_children

_MANIFEST = "manifest-1"  # Another format takes another name, and finds nothing cached.
_MOST_PROCESSES = 256


class StoredArray(Struct, frozen=True, array_like=True):
    name: str
    size: int
    checksum: int


class StoredSegment(Struct, array_like=True):
    start: bytes
    stop: bytes
    slot: int
    rows: int
    changed: list[bytes]
    files: dict[str, tuple[StoredArray, float]]  # By label, with when each was last used.


class StoredTable(Struct, array_like=True):
    storage_id: int
    is_kept: bool
    segments: list[StoredSegment]


class Manifest(Struct, array_like=True):
    slot: int  # Changes are listed up to here.
    mark: str  # Of that slot's commit, which a crash may have lost or a restore replaced.
    tables: list[StoredTable]


def encode(array: Array) -> bytes:
    from pyarrow import parquet

    sink, is_coded = pa.BufferOutputStream(), pa.types.is_dictionary(array.type)
    table = pa.Table.from_arrays([array], ["value"])
    parquet.write_table(
        table, sink, compression="lz4", use_dictionary=is_coded, write_statistics=False
    )
    return bytes(sink.getvalue())


class Files:
    """Each process takes the first numbered directory under `root` that no other has locked."""

    def __init__(self, root: Path, idle_seconds: float) -> None:
        self._lock: int | None = None
        self.directory: Path | None = None
        self.has_changed = False  # Since the manifest was written.
        with suppress(OSError):
            root.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._claim(root)
            _remove_abandoned(root, time() - idle_seconds)
        disown_in_children(self)

    def _claim(self, root: Path) -> None:
        for directory in (root / str(number) for number in range(_MOST_PROCESSES)):
            directory.mkdir(exist_ok=True)
            if (lock := _locked(directory)) is not None:
                self._lock, self.directory = lock, directory
                return

    def write(self, content: bytes) -> StoredArray | None:
        file = StoredArray(f"{uuid4().hex}.parquet", len(content), crc32(content))
        try:
            self._path(file.name).parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._path(file.name).write_bytes(content)
        except OSError:
            self.remove(file)
            return None
        self.has_changed = True
        return file

    def read(self, file: StoredArray) -> Array | None:
        from pyarrow import parquet

        try:
            content = self._path(file.name).read_bytes()
        except OSError:
            return None
        if len(content) != file.size or crc32(content) != file.checksum:
            return None
        column = parquet.ParquetFile(pa.BufferReader(content)).read(use_threads=False).column(0)
        return column.combine_chunks()

    def remove(self, file: StoredArray) -> None:
        self.has_changed = True
        with suppress(OSError):
            self._path(file.name).unlink()

    def remove_others(self, kept: set[str]) -> None:
        with suppress(OSError):
            for path in self._path("").iterdir():
                if path.is_dir():  # Where a query was spilling when its process died.
                    shutil.rmtree(path)
                elif path.name not in kept and path.name != _MANIFEST:
                    path.unlink()

    def read_manifest(self) -> Manifest | None:
        with suppress(OSError, msgspec.DecodeError):
            content = self._path(_MANIFEST).read_bytes()
            if crc32(content[4:]).to_bytes(4) == content[:4]:
                return msgspec.msgpack.decode(content[4:], type=Manifest)
        return None

    def write_manifest(self, manifest: Manifest) -> None:
        content = msgspec.msgpack.encode(manifest)
        with suppress(OSError):
            replace_file(self._path(_MANIFEST), crc32(content).to_bytes(4) + content)

    def close(self) -> None:
        if self._lock is not None:
            fcntl.flock(self._lock, fcntl.LOCK_UN)
        self.disown()

    def disown(self) -> None:
        lock, self._lock, self.directory = self._lock, None, None
        if lock is not None:
            os.close(lock)

    def _path(self, name: str) -> Path:
        if self.directory is None:
            raise OSError("the cache has no directory")
        return self.directory / name


def _locked(directory: Path) -> int | None:
    descriptor = os.open(directory, os.O_RDONLY | os.O_DIRECTORY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError:
        os.close(descriptor)
        return None
    return descriptor


def _remove_abandoned(root: Path, before: float) -> None:
    for directory in root.iterdir():
        is_old = directory.name.isdecimal() and directory.stat().st_mtime < before
        if is_old and (lock := _locked(directory)) is not None:
            shutil.rmtree(directory, ignore_errors=True)
            os.close(lock)
