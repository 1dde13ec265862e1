"""Child processes that run tasks, and give the results in the order that they were asked for.

They are plain children: multiprocessing would run the host program's main module again, or fork an
open database. Each is in a session of its own, so Ctrl-C reaches only the parent, and ends when its
socket closes, so none outlives even a parent that was killed. The queues are in the children, which
therefore go on while the parent holds its GIL to write.
"""

from __future__ import annotations

import gc
import io
import os
import pickle
import select
import socket
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from queue import SimpleQueue
from typing import Any

from splicepy.errors import SqlState

_LENGTH_BYTES = 8
_POLL_MILLISECONDS = 50
_SWITCH_SECONDS = 0.0005  # So that tasks and results keep moving while one is worked on.
_PROGRAM = "from splicepy.importer.children import serve; serve()"


class _Line:
    """One end of a socket. Sending never waits for the other end."""

    def __init__(self, channel: socket.socket) -> None:
        self.channel, self._unsent = channel, SimpleQueue[memoryview | None]()
        channel.setblocking(True)  # Whatever default time-out the host program has set.
        self._sender = threading.Thread(target=self._send_all, name="splicepy-import", daemon=True)
        self._sender.start()

    def send(self, message: object) -> None:
        pickler = pickle.Pickler(buffer := io.BytesIO(), pickle.HIGHEST_PROTOCOL)
        pickler.fast = True  # Noting each key and value, in case it comes again, doubles the time.
        pickler.dump(message)
        self._unsent.put(buffer.getbuffer())

    def receive(self) -> bytes:
        return self._read(int.from_bytes(self._read(_LENGTH_BYTES)))

    def close(self) -> None:
        """The other end must be gone."""
        self._unsent.put(None)
        self._sender.join()
        self.channel.close()

    def _send_all(self) -> None:
        """All that waits goes in one call, since each return from one waits for the GIL."""
        with suppress(OSError):  # Receiving will say so.
            while True:
                parts: list[bytes | memoryview] = []
                while not parts or not self._unsent.empty():
                    if (data := self._unsent.get()) is None:
                        return
                    parts += len(data).to_bytes(_LENGTH_BYTES), data
                self.channel.sendall(b"".join(parts), socket.MSG_NOSIGNAL)

    def _read(self, size: int) -> bytes:
        data = b""
        while len(data) < size:
            if not (more := self.channel.recv(size - len(data), socket.MSG_WAITALL)):
                raise EOFError
            data += more
        return data


class Children:
    def __init__(self, count: int, check: Callable[[], None]) -> None:
        self._count, self._check = count, check
        self._started: list[tuple[subprocess.Popen[bytes], _Line]] = []
        self._asked = self._answered = 0

    def ask(self, function: Callable[..., object], arguments: tuple[object, ...]) -> None:
        """As on a cluster, the function takes a site first, which here is None."""
        while len(self._started) < self._count:
            self._start_one()
        self._started[self._asked % self._count][1].send((function, arguments))
        self._asked += 1

    def answer(self) -> Any:
        line, readable = self._started[self._answered % self._count][1], select.poll()
        readable.register(line.channel, select.POLLIN)
        while not readable.poll(_POLL_MILLISECONDS):
            self._check()
        self._answered += 1
        try:
            return pickle.loads(line.receive())
        except (ConnectionError, EOFError):
            raise SqlState.IO_ERROR.error("an import worker ended unexpectedly") from None

    def close(self) -> None:
        for process, line in self._started:
            process.kill()
            process.wait()
            line.close()

    def _start_one(self) -> None:
        try:
            ours, theirs = socket.socketpair()
            with theirs:
                process = subprocess.Popen(
                    [sys.executable, "-P", "-c", _PROGRAM],
                    stdin=theirs.fileno(),
                    env={**os.environ, "PYTHONPATH": os.pathsep.join(map(str, sys.path))},
                    start_new_session=True,
                )
        except OSError as error:
            message = f"could not start an import worker: {error.strerror}"
            raise SqlState.IO_ERROR.error(message, hint="Try fewer --jobs.") from None
        self._started.append((process, _Line(ours)))


def serve() -> None:
    line, tasks = _Line(socket.socket(fileno=0)), SimpleQueue[bytes]()

    def listen() -> None:
        with suppress(EOFError, ConnectionError):
            while True:
                tasks.put(line.receive())
        os._exit(0)

    threading.Thread(target=listen, daemon=True).start()
    sys.setswitchinterval(_SWITCH_SECONDS)
    gc.disable()  # Collect between tasks instead, when their many objects are gone.
    while True:
        function, arguments = pickle.loads(tasks.get())
        line.send(function(None, *arguments))
        gc.collect(0)
