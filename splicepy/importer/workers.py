"""Making batches in other processes, and handing them back in the order they were asked for.

Workers are plain child processes: multiprocessing would run the host program's main module
again, or fork an open database. Each is in a session of its own, so Ctrl-C reaches only the
parent, and ends when its socket closes, so none outlives even a parent that was killed.
"""

from __future__ import annotations

import gc
import os
import pickle
import socket
import subprocess
import sys
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from queue import SimpleQueue

from splicepy.errors import SqlState
from splicepy.importer.batches import Batch, BatchMaker, Recipe
from splicepy.importer.reading import Chunk

_LENGTH_BYTES = 8
_PROGRAM = "from splicepy.importer.workers import serve; serve()"


class Workers:
    def __init__(self, count: int) -> None:
        self._count = count
        self._started: list[tuple[subprocess.Popen[bytes], socket.socket]] = []
        self._idle: SimpleQueue[socket.socket] = SimpleQueue()
        self._threads = ThreadPoolExecutor(count, "splicepy-import")

    def submit(self, recipe: Recipe, chunk: Chunk, first_row_id: int) -> Future[Batch]:
        if len(self._started) < self._count:
            self._start_one()
        return self._threads.submit(self._ask, (recipe, chunk, first_row_id))

    def close(self) -> None:
        for process, _ in self._started:
            process.kill()
        self._threads.shutdown(cancel_futures=True)
        for process, channel in self._started:
            process.wait()
            channel.close()

    def _start_one(self) -> None:
        try:
            ours, theirs = socket.socketpair()
            ours.setblocking(True)  # Whatever default time-out the host program has set.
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
        self._started.append((process, ours))
        self._idle.put(ours)

    def _ask(self, task: tuple[Recipe, Chunk, int]) -> Batch:
        channel = self._idle.get()
        try:
            _send(channel, task)
            batch: Batch = pickle.loads(_receive(channel))
        except (OSError, EOFError):
            raise SqlState.IO_ERROR.error("an import worker ended unexpectedly") from None
        finally:
            self._idle.put(channel)
        return batch


def serve() -> None:
    gc.disable()  # Collect between batches instead, when their many objects are gone.
    maker = None
    with socket.socket(fileno=0) as channel, suppress(EOFError, ConnectionError):
        channel.setblocking(True)
        while True:
            recipe, chunk, first_row_id = pickle.loads(_receive(channel))
            if maker is None or maker.recipe.layout != recipe.layout:
                maker = BatchMaker(recipe)
            _send(channel, maker.make(chunk, first_row_id))
            gc.collect(0)


def _send(channel: socket.socket, message: object) -> None:
    data = pickle.dumps(message, pickle.HIGHEST_PROTOCOL)
    channel.sendall(len(data).to_bytes(_LENGTH_BYTES) + data)


def _receive(channel: socket.socket) -> bytes:
    return _read(channel, int.from_bytes(_read(channel, _LENGTH_BYTES)))


def _read(channel: socket.socket, size: int) -> bytes:
    data = b""
    while len(data) < size:
        # One call for all of it: each return waits for the GIL, which the writer mostly holds.
        if not (more := channel.recv(size - len(data), socket.MSG_WAITALL)):
            raise EOFError
        data += more
    return data
