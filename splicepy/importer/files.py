"""Finding, opening and writing files: local ones, or those of any file system that fsspec knows."""

from __future__ import annotations

import errno
import gzip
import os
import posixpath
import re
import stat
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import IO, Any, cast
from urllib.parse import unquote
from uuid import uuid4

from msgspec import Struct

from splicepy.catalog.locations import concealed, shown_url
from splicepy.errors import Error, SqlState
from splicepy.extras import require_extra
from splicepy.storage.forking import never_destroy, require_first_user

NO_VALUE = "__HIVE_DEFAULT_PARTITION__"  # How a partition's folder spells NULL.
COMPRESSIONS = {".gz": "gzip", ".gzip": "gzip", ".zst": "zstd", ".zstd": "zstd"}
FORMATS = {
    **dict.fromkeys((".csv", ".txt"), "csv"),
    **dict.fromkeys((".tsv", ".tab"), "tsv"),
    **dict.fromkeys((".jsonl", ".ndjson", ".json"), "jsonl"),
    **dict.fromkeys((".parquet", ".pq"), "parquet"),
}
_VERSION_FIELDS = (
    *("ETag", "etag", "mtime", "LastModified", "last_modified", "updated"),
    "modification_time",
)
_GZIP_LEVEL = 6
_STATES: dict[type, tuple[SqlState, int]] = {
    FileNotFoundError: (SqlState.UNDEFINED_FILE, errno.ENOENT),
    PermissionError: (SqlState.INSUFFICIENT_PRIVILEGE, errno.EACCES),
    IsADirectoryError: (SqlState.WRONG_OBJECT_TYPE, errno.EISDIR),
}


class Place(Struct, frozen=True):
    """A path or a URL, with the options of its file system. Either may hold credentials."""

    url: str
    options: Mapping[str, str] = {}

    def __repr__(self) -> str:
        return self.label  # A worker logs the arguments of a task that fails.

    @property
    def is_local(self) -> bool:
        return "://" not in self.url or self.url.startswith("file://")

    @property
    def label(self) -> str:
        return f'file "{shown_url(self.url)}"'

    def reach(self) -> tuple[Any, str]:
        """Its file system, and its path there."""
        from fsspec.core import url_to_fs

        if "://" not in self.url:  # fsspec would take a `::` in it for a chain of URLs.
            return url_to_fs("file://")[0], os.path.abspath(self.url)
        is_hdfs = self.url.startswith("hdfs://")
        if is_hdfs:  # Without the extra, fsspec would look for Hadoop's C library.
            require_extra("hdfs", "a file on HDFS")
            require_first_user("HDFS")
        words = {"true": True, "false": False}
        options: dict[str, Any] = {k: words.get(v, v) for k, v in self.options.items()}
        if region := options.pop("region", None):
            options["client_kwargs"] = {"region_name": region}
        try:
            system, path = url_to_fs(self.url, **options)
        except (ImportError, ValueError) as error:
            raise SqlState.FEATURE_NOT_SUPPORTED.error(
                f"cannot reach {self.label}: {concealed(str(error), self.url, self.options)}",
                hint='For s3:// and http://, install splicepy with the "remote" extra.',
            ) from None
        if is_hdfs:  # A forked child empties fsspec's cache of these.
            never_destroy(system)
        return system, path


class File(Struct, frozen=True):
    """Any process can open it."""

    place: Place  # What it was found under.
    path: str
    size: int
    version: str = ""  # Changes whenever its content does; empty if that cannot be told.
    partition: tuple[tuple[str, str | None], ...] = ()  # From folders such as year=2024.

    @property
    def label(self) -> str:
        scheme = self.place.url.partition("://")[0]
        is_whole = self.place.is_local or "://" in self.path
        return Place(self.path if is_whole else f"{scheme}://{self.path}").label

    def open(self, **hints: object) -> IO[bytes]:
        if self.place.is_local:
            return open(self.path, "rb")
        return cast(IO[bytes], self.place.reach()[0].open(self.path, "rb", **hints))


@contextmanager
def file_errors(label: str, action: str = "read", place: Place | None = None) -> Iterator[None]:
    try:
        yield
    except (Error, MemoryError):
        raise
    except UnicodeError as error:
        message = f"could not read {label}: {error}"
        raise SqlState.CHARACTER_NOT_IN_REPERTOIRE.error(message) from None
    except Exception as error:
        state, reason = SqlState.IO_ERROR, getattr(error, "strerror", None) or str(error)
        if type(error) in _STATES:
            state, number = _STATES[type(error)]
            reason = getattr(error, "strerror", None) or os.strerror(number)
        elif getattr(error, "errno", None) == errno.ENOSPC:
            state = SqlState.DISK_FULL
        elif _is_damage(error):
            state, reason = SqlState.BAD_COPY_FILE_FORMAT, f"it is damaged or cut short ({reason})"
        elif not isinstance(error, OSError) and (place is None or place.is_local):
            raise  # Each remote file system has exceptions of its own.
        reason = concealed(reason, place.url, place.options) if place else reason
        raise state.error(f"could not {action} {label}: {reason}") from None


def _is_damage(error: Exception) -> bool:
    of_library = type(error).__name__ in ("ZstdError", "ArrowInvalid")  # Neither is imported here.
    return of_library or isinstance(error, EOFError | zlib.error | gzip.BadGzipFile)


def kind_of_name(name: str) -> tuple[str | None, str | None]:
    """The format and the compression that a file's name announces."""
    stem, ending = posixpath.splitext(shown_url(name).lower())
    if ending not in COMPRESSIONS:
        return FORMATS.get(ending), None
    return FORMATS.get(posixpath.splitext(stem)[1]), COMPRESSIONS[ending]


def through_codec(file: IO[bytes], compression: str | None, mode: str) -> IO[bytes]:
    """Closing what this gives leaves `file` open, unless it is that file."""
    if compression == "gzip":
        return cast(IO[bytes], gzip.GzipFile("", mode, _GZIP_LEVEL, file, mtime=0))
    if compression == "zstd":
        from fsspec.compression import compr

        return cast(IO[bytes], compr["zstd"](file, mode=mode))
    return file


def find_files(place: Place, may_be_empty: bool = False) -> tuple[list[File], list[str]]:
    """The files that a name, a folder or a pattern stands for, and those passed over in folders."""
    with file_errors(place.label, place=place):
        if "://" not in place.url and os.path.isfile(place.url):
            status = os.stat(place.url)
            version = f"{status.st_mtime_ns} {status.st_ctime_ns} {status.st_ino}"
            return [File(place, place.url, status.st_size, version)], []
        system, path = place.reach()
        system.invalidate_cache()
        try:
            matches, root = {path: system.info(path)}, path
        except FileNotFoundError:
            matches, root = system.glob(path, detail=True), re.split(r"[^/]*[*?[]", path)[0]
            if not matches and not (may_be_empty and root != path):
                raise
        found: dict[str, Any] = {}
        passed: list[str] = []
        is_explicit = root == path or re.search("(^|/)[._]", path.removeprefix(root))
        for name, details in matches.items():
            is_folder = details["type"] == "directory"
            # A pattern that spells out a hidden name means it.
            if _is_hidden(name.removeprefix(root) + "/" * is_folder) and not is_explicit:
                continue
            if is_folder:
                found |= _in_folder(place, system.find(name, detail=True), name, passed)
            else:
                found[name] = details
    return [_file(place, name, found[name], root) for name in sorted(found)], passed


def _in_folder(
    place: Place, listing: dict[str, Any], folder: str, passed: list[str]
) -> dict[str, Any]:
    if any("/_delta_log/" in name.removeprefix(folder.rstrip("/")) for name in listing):
        raise SqlState.WRONG_OBJECT_TYPE.error(
            f"{place.label} holds a Delta table, whose folders may have files that no longer count",
            hint="Use CREATE DATASET to read it.",
        )
    names = [n for n in listing if not _is_hidden(n.removeprefix(folder)) and n[-1] != "/"]
    known = {name for name in names if kind_of_name(name) != (None, None)}
    passed += sorted(set(names) - known) if known else ()
    return {name: listing[name] for name in known or names}


def _is_hidden(path: str) -> bool:
    """As .DS_Store, _SUCCESS and _temporary/part-0 are, but not _notes.csv."""
    *folders, name = path.split("/")
    if name.startswith(".") or (name.startswith("_") and kind_of_name(name) == (None, None)):
        return True
    return any(each.startswith((".", "_")) and "=" not in each for each in folders)


def _file(place: Place, path: str, details: Mapping[str, Any], root: str) -> File:
    folders = (part.partition("=") for part in path.removeprefix(root).split("/")[:-1])
    partition = tuple(
        (unquote(name), None if value == NO_VALUE else unquote(value))
        for name, equals, value in folders
        if name and equals
    )
    version = " ".join(str(details[name]) for name in _VERSION_FIELDS if details.get(name))
    return File(place, path, details["size"] or 0, version, partition)


@contextmanager
def output_file(place: Place) -> Iterator[IO[bytes]]:
    """The file appears, or replaces an older one, only when all of it has been written."""
    opening = _local_output if place.is_local else _remote_output
    with file_errors(place.label, "write", place), opening(place) as file:
        yield file


@contextmanager
def _local_output(place: Place) -> Iterator[IO[bytes]]:
    path = place.url.removeprefix("file://")
    status = os.stat(path) if os.path.exists(path) else None
    folder = os.path.dirname(target := os.path.realpath(path))
    is_file = status is not None and stat.S_ISREG(status.st_mode) and not path.startswith("/dev/")
    # A pipe or a device cannot be replaced, and a file that we may not write must not be.
    if status and not (is_file and os.access(path, os.W_OK) and os.access(folder, os.W_OK)):
        with open(path, "wb") as existing:
            yield existing
        return
    draft = os.path.join(folder, _draft_name())
    try:
        with open(draft, "xb") as file:
            if status is not None:
                os.fchmod(file.fileno(), stat.S_IMODE(status.st_mode))
            yield file
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, target)
    finally:
        with suppress(FileNotFoundError):
            os.unlink(draft)


@contextmanager
def _remote_output(place: Place) -> Iterator[IO[bytes]]:
    system, path = place.reach()
    # Only object stores are asynchronous. Others may ignore `autocommit`, and write in place.
    with (_object_output if system.async_impl else _renamed_output)(system, path) as file:
        yield file


@contextmanager
def _object_output(system: Any, path: str) -> Iterator[IO[bytes]]:
    file = system.open(path, "wb", autocommit=False)
    try:
        yield file
        file.close()
        file.commit()
    except BaseException:
        with suppress(Exception):
            file.discard()
        raise


@contextmanager
def _renamed_output(system: Any, path: str) -> Iterator[IO[bytes]]:
    if system.isdir(path):  # Renaming would move the file into it.
        raise IsADirectoryError
    draft = posixpath.join(posixpath.dirname(path), _draft_name())
    file = system.open(draft, "wb")
    try:
        with file:
            yield file
        with suppress(FileExistsError):
            system.mv(draft, path)
        if system.exists(draft):  # HDFS does not rename onto a file, and may not say so.
            system.rm_file(path)
            system.mv(draft, path)
    except BaseException:
        with suppress(Exception):
            system.rm_file(draft)
        raise


def _draft_name() -> str:
    return f".splicepy-{uuid4().hex}"
