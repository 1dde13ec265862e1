"""How much a cache may hold, and for how long."""

from __future__ import annotations

import os
from pathlib import Path

import msgspec
from msgspec import Struct

from splicepy.storage.failures import storage_error

_FILE = "limits.json"


class Limits(Struct, frozen=True):
    memory_bytes: int = 1 << 30
    disk_bytes: int = 16 << 30
    idle_milliseconds: int = 86_400_000  # What has not been read for so long is dropped.

    @property
    def idle_seconds(self) -> float:
        return self.idle_milliseconds / 1000


def load_limits(directory: Path) -> Limits:
    try:
        return msgspec.json.decode((directory / _FILE).read_bytes(), type=Limits)
    except (OSError, msgspec.DecodeError):
        return Limits()


def save_limits(directory: Path, limits: Limits) -> None:
    try:
        directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        replace_file(directory / _FILE, msgspec.json.encode(limits))
    except OSError as error:
        raise storage_error(error) from None


def replace_file(path: Path, content: bytes) -> None:
    draft = path.with_suffix(f".{os.getpid()}")
    draft.write_bytes(content)
    draft.replace(path)
