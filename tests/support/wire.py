"""A `splicepy serve` process on loopback, and a client that speaks the protocol byte by byte."""

import socket
import struct
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from urllib.parse import urlsplit

import psycopg

PATIENCE_SECONDS = 60


class RunningServer:
    def __init__(self, process, url, log):
        self.process, self.url, self._log = process, url, log
        self.port = urlsplit(url).port

    def connect(self, **options):
        return psycopg.connect(self.url, **{"autocommit": True, **options})

    def log(self):
        self._log.seek(0)
        return self._log.read()


@contextmanager
def serving(target, *options):
    """The server must stop cleanly, and must have met no internal error."""
    command = [sys.executable, "-m", "splicepy", "serve", target, "--port", 0, *options]
    with (
        tempfile.TemporaryFile("a+") as log,
        subprocess.Popen(list(map(str, command)), stdout=subprocess.PIPE, stderr=log) as process,
    ):
        try:
            server = RunningServer(process, process.stdout.readline().decode()[6:].strip(), log)
            assert server.url, server.log()
            yield server
            process.terminate()
            assert process.wait(PATIENCE_SECONDS) == 0, server.log()
            assert "Traceback" not in server.log(), server.log()
        finally:
            process.kill()


@contextmanager
def serving_here(server):
    """Run a Server in this process, and yield its URL."""
    with ThreadPoolExecutor() as threads:
        running = threads.submit(server.run)
        try:
            yield f"postgresql://splicepy@127.0.0.1:{server.port}/splicepy"
        finally:
            server.stop()
        running.result()


def eventually(condition):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.01)


def message(kind, *parts):
    """Each part is bytes, or a text that gets its terminator."""
    body = b"".join(part.encode() + b"\0" if isinstance(part, str) else part for part in parts)
    return kind.encode() + (len(body) + 4).to_bytes(4) + body


def startup(version=3 << 16, **parameters):
    words = (word for pair in parameters.items() for word in pair)
    return message("", version.to_bytes(4), *words, "")


def query(text):
    return message("Q", text)


def parse(text, name="", oids=()):
    return message("P", name, text, _counted("I", oids))


def bind(*values, statement="", portal="", formats=(), results=()):
    fields = (b"\xff" * 4 if v is None else len(v).to_bytes(4) + v for v in values)
    given = _counted("h", formats), len(values).to_bytes(2), *fields
    return message("B", portal, statement, *given, _counted("h", results))


def describe(kind, name=""):
    return message("D", kind.encode(), name)


def close(kind, name=""):
    return message("C", kind.encode(), name)


def execute(portal="", most_rows=0):
    return message("E", portal, most_rows.to_bytes(4))


def _counted(code, numbers):
    return struct.pack(f"!H{len(numbers)}{code}", len(numbers), *numbers)


SYNC, FLUSH, COPY_DONE = message("S"), message("H"), message("c")
TLS_REQUEST = message("", (80877103).to_bytes(4))


def error_fields(body):
    return {field[:1].decode(): field[1:].decode() for field in body.split(b"\0") if field}


class RawClient:
    def __init__(self, url, log_in=True):
        parts = urlsplit(url)
        self.socket = socket.create_connection((parts.hostname, parts.port), PATIENCE_SECONDS)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.input = self.socket.makefile("rb")
        if log_in:
            self.greeting = self.exchange(startup(user=parts.username, database=parts.path[1:]))

    def __enter__(self):
        return self

    def __exit__(self, *raised):
        self.input.close()
        self.socket.close()

    def send(self, *messages):
        self.socket.sendall(b"".join(messages))

    def receive(self):
        """A message's kind and body, or None at the end."""
        try:
            heading = self.input.read(5)
        except ConnectionResetError:
            return None
        if not heading:
            return None
        return heading[:1].decode(), self.input.read(int.from_bytes(heading[1:]) - 4)

    def exchange(self, *messages, until="Z"):
        """Send, and give the answers up to one of these kinds, or to the end."""
        self.send(*messages)
        answers = []
        while (answer := self.receive()) is not None:
            answers.append(answer)
            if answer[0] in until:
                break
        return answers

    def last_words(self, *messages):
        """The SQLSTATE with which the server then ends the connection."""
        kind, body = self.exchange(*messages, until="")[-1]
        assert (kind, error_fields(body)["S"]) == ("E", "FATAL")
        return error_fields(body)["C"]
