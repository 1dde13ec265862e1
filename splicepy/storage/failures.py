"""Turn the failures of files and of RocksDB into SQLSTATE errors."""

from __future__ import annotations

import errno
import os

from splicepy.errors import DatabaseError, SqlState

_NO_ROOM = tuple(os.strerror(code) for code in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG))


def is_storage_failure(error: Exception) -> bool:
    """Tell it from what a program's signal handler may raise meanwhile, such as TimeoutError."""
    return type(error) is Exception or (isinstance(error, OSError) and error.errno is not None)


def storage_error(cause: Exception) -> DatabaseError:
    # rocksdict raises plain Exception, so the status is known only by its text.
    text = str(cause)
    if text.startswith("Corruption"):
        return damaged(text)
    if any(reason in text for reason in _NO_ROOM):
        return SqlState.DISK_FULL.error(
            "could not write to the database: the disk is full",
            detail=text,
            hint="Free some space, then open the database again.",
        )
    return SqlState.IO_ERROR.error("could not access the database's files", detail=text)


def damaged(detail: str) -> DatabaseError:
    return SqlState.DATA_CORRUPTED.error(
        "the database's files are damaged", detail=detail, hint="Restore it from a backup."
    )


def closed() -> DatabaseError:
    return SqlState.CONNECTION_DOES_NOT_EXIST.error("the database is closed")


def inherited() -> DatabaseError:
    return SqlState.OBJECT_IN_USE.error(
        "the database was opened by the process that this one was forked from",
        hint="Only the process that opened a database may use it.",
    )
