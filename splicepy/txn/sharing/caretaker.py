"""A process that owns a directory on behalf of one that cannot.

RocksDB does not work in a process that was forked while it ran. The caretaker is a fresh one, and
hands the directory over like any owner when its starter closes the database or dies.
"""

from __future__ import annotations

import os
import subprocess
import sys
from pathlib import Path

from msgspec import json

from splicepy.errors import DatabaseError, SqlState
from splicepy.storage.forking import disown_in_children
from splicepy.txn.cluster.messages import Failure
from splicepy.txn.sharing.owner import try_to_own

_PROGRAM = "from splicepy.txn.sharing.caretaker import serve; serve()"


class Caretaker:
    def __init__(self, directory: Path) -> None:
        """Return once it owns the directory, or has found that another does and ended."""
        try:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-c", _PROGRAM, directory],
                bufsize=0,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                env={**os.environ, "PYTHONPATH": os.pathsep.join(map(str, sys.path))},
                start_new_session=True,  # So that Ctrl-C and Ctrl-Z reach only its starter.
            )
        except OSError as error:
            raise _not_started(directory, str(error)) from None
        disown_in_children(self)
        assert self._process.stdout is not None
        with self._process.stdout as output:
            line = output.readline()
        outcome: bool | Failure = json.decode(line or b"false", type=bool | Failure)
        if outcome is not True:
            self.dismiss()
        if isinstance(outcome, Failure):
            raise outcome.error()
        if not line and self._process.returncode >= 0:
            raise _not_started(directory, f"It exited with status {self._process.returncode}.")

    def is_running(self) -> bool:
        return self._process.poll() is None

    def dismiss(self) -> None:
        self.disown()
        self._process.wait()

    def disown(self) -> None:
        assert self._process.stdin is not None
        self._process.stdin.close()


def serve() -> None:
    try:
        owner = try_to_own(Path(sys.argv[1]))
    except DatabaseError as error:
        print(json.encode(Failure.of(error)).decode())
        return
    print(json.encode(owner is not None).decode(), flush=True)
    if owner is not None:
        sys.stdin.read()
        owner.close()


def _not_started(directory: Path, detail: str) -> DatabaseError:
    return SqlState.CANNOT_CONNECT.error(
        f'could not start a process to open "{directory}" for this forked one',
        detail=detail,
        hint='Close every connection before forking, or use the "spawn" start method.',
    )
