"""A client's socket, with its buffered output and its encryption.

Nothing here raises when the peer goes away: `gone` is set instead. Once any output has been
dropped, so is all that follows, which would otherwise pass for the rest of a message.
"""

from __future__ import annotations

import select
import socket
from collections.abc import Callable

from splicepy.server.wire.tls import Certificate, Encryption

_READ_BYTES = 64 << 10
_BUFFER_BYTES = 64 << 10
_POLL_MILLISECONDS = 100


class Channel:
    __slots__ = ("_before_wait", "_is_torn", "encryption", "gone", "output", "patient", "socket")

    def __init__(self, connected: socket.socket, before_wait: Callable[[], None]) -> None:
        self.socket = connected
        self.output = bytearray()
        self.encryption: Encryption | None = None
        self.gone = self._is_torn = False
        self.patient = False  # Whether to wait for a peer that does not read, or give it up.
        self._before_wait = before_wait

    def encrypt_with(self, certificate: Certificate) -> None:
        self.flush()
        self.encryption = Encryption(certificate)

    def receive(self) -> bytes:
        """What has arrived, which may be nothing."""
        try:
            data = self.socket.recv(_READ_BYTES)
            if not data or (self.encryption is not None and self.encryption.ended):
                self.gone = True
            elif self.encryption is not None:
                data = self.encryption.decrypt(data)
            return data
        except BlockingIOError:
            pass
        except OSError:
            self.gone = True
        return b""

    def await_input(self) -> None:
        """Wait a moment, or until there is something to receive."""
        self._wait(select.POLLIN)

    def send(self, data: bytes) -> None:
        """Buffer the data. A full buffer holds the caller until the peer has made room."""
        self.output += data
        if len(self.output) >= _BUFFER_BYTES:
            self.flush()

    def flush(self, is_last: bool = False) -> None:
        data: bytes | memoryview = bytes(self.output)
        self.output.clear()
        try:
            if self.encryption is not None and not self._is_torn:
                data = self.encryption.encrypt(bytes(data), is_last)
            while data and not self._is_torn:
                try:
                    sent = self.socket.send(data)
                    data = b"" if sent == len(data) else memoryview(data)[sent:]
                except BlockingIOError:
                    if self.gone or not self.patient:
                        raise
                    self._wait(select.POLLOUT)
        except OSError:
            self.gone = self._is_torn = True

    def _wait(self, event: int) -> None:
        self._before_wait()
        poll = select.poll()
        poll.register(self.socket, event)
        poll.poll(_POLL_MILLISECONDS)
