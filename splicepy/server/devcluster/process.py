"""A program and its descendants, in a process group of their own.

Invariant: the group does not outlive this process, even if that is killed. Its leader is a guard
which reads a pipe that only we write to, and kills the group when the pipe closes.
"""

from __future__ import annotations

import os
import re
import signal
import subprocess
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

_GUARD = ("/bin/sh", "-c", "trap '' HUP INT TERM; read -r _; kill -s KILL 0")


class Process:
    def __init__(
        self,
        command: Sequence[str],
        log: Path,
        working_directory: Path | None = None,
        inherited_files: Sequence[int] = (),
    ) -> None:
        self.log = log
        with open(log, "ab") as output:
            self._log_start = output.tell()
            self._guard = subprocess.Popen(
                _GUARD, stdin=subprocess.PIPE, stdout=output, stderr=output, process_group=0
            )
            try:
                self._program = subprocess.Popen(
                    command,
                    stdin=subprocess.DEVNULL,
                    stdout=output,
                    stderr=output,
                    cwd=working_directory,
                    pass_fds=inherited_files,
                    process_group=self._guard.pid,
                )
            except BaseException:
                self._guard.communicate()
                raise
        self.pid = self._program.pid

    def has_logged(self, pattern: bytes) -> bool:
        with open(self.log, "rb") as log:
            log.seek(self._log_start)
            return re.search(pattern, log.read(), re.MULTILINE) is not None

    def ending(self) -> str | None:
        """Say how the program ended, or return None while it runs."""
        status = self._program.poll()
        if status is None:
            return None
        return f"was killed by signal {-status}" if status < 0 else f"exited with status {status}"

    def wait(self, seconds: float | None = None) -> int | None:
        with suppress(subprocess.TimeoutExpired):
            self._program.wait(seconds)
        return self._program.returncode

    def terminate(self) -> None:
        self._program.terminate()
        self.resume()

    def pause(self) -> None:
        self._signal_group(signal.SIGSTOP)
        self._guard.send_signal(signal.SIGCONT)

    def resume(self) -> None:
        self._signal_group(signal.SIGCONT)

    def kill(self) -> None:
        if self._guard.returncode is None:
            self._signal_group(signal.SIGKILL)
            self._guard.communicate()
        self._program.wait()

    def _signal_group(self, number: int) -> None:
        if self._guard.returncode is None:  # Until the guard is reaped, its id cannot be reused.
            with suppress(ProcessLookupError, PermissionError):  # Only zombies are left.
                os.killpg(self._guard.pid, number)
