"""One client, from its socket's acceptance to its end.

`cancel`, `terminate` and `abandon` come from other threads, and only set flags. Everything else
happens in the connection's own turns.
"""

from __future__ import annotations

import logging
import secrets
import socket
from functools import partial
from time import monotonic
from typing import TYPE_CHECKING

from splicepy.errors import Error, SqlState
from splicepy.server.wire import backend
from splicepy.server.wire.channel import Channel
from splicepy.server.wire.frontend import CancelRequest, Decoder, Fatal, Message, Terminate, fatal
from splicepy.server.wire.pauses import Pause
from splicepy.server.wire.queries import Responder, notify
from splicepy.server.wire.startup import Login, admit
from splicepy.session.conversation import Conversation

if TYPE_CHECKING:
    from splicepy.server.wire.server import Server

_log = logging.getLogger(__name__)


class Connection:
    def __init__(self, server: Server, connected: socket.socket, address: tuple[str, int]) -> None:
        self.socket, self._server, self._address = connected, server, address
        self._step_aside = partial(server.loop.step_aside, self)
        self._channel, self._decoder = Channel(connected, self._step_aside), Decoder()
        self.send, self.flush = self._channel.send, self._channel.flush
        self.key = b""  # What a request to cancel must quote.
        self.deadline = monotonic() + server.limits.authentication_seconds  # Zero for none.
        self._admission = admit(self._decoder, self._channel, server.policy, server.catalog)
        self._session: Conversation | None = None
        self._responder: Responder | None = None
        self._ending: Fatal | None = None
        self.has_company = server.loop.has_company

    @property
    def pause(self) -> Pause | None:
        return None if self._responder is None else self._responder.pause

    def serve(self) -> bool:
        try:
            if not self._server.manager.is_local:  # Then every statement waits for the network.
                self._step_aside()
            if self._responder is None:
                self._admit()
            else:
                self._answer(self._responder)
            if self.pause is not None:
                return True
            self.flush()
            if (ending := self.cause_of_end()) is not None:
                raise ending
            return True
        except Error as error:
            self._end(error)
        except Exception:
            _log.exception("internal error")
            self._end(fatal(SqlState.INTERNAL_ERROR, "internal error"))
        return False

    def cancel(self) -> None:
        if (session := self._session) is not None:
            session.cancel()

    def abandon(self) -> None:
        self._channel.gone = True
        self.cancel()

    def terminate(self, cause: Fatal | None = None) -> None:
        message = "terminating connection due to administrator command"
        self._ending = self._ending or cause or fatal(SqlState.ADMIN_SHUTDOWN, message)
        self._channel.patient = False
        self.cancel()
        self._server.loop.end_input(self)  # From now on `abandon` follows, for as long as needed.

    def time_out(self) -> None:
        session = self._session
        if session is None:
            cause = fatal(SqlState.QUERY_CANCELED, "canceling authentication due to timeout")
        elif session.block is None:
            message = "terminating connection due to idle-session timeout"
            cause = fatal(SqlState.IDLE_SESSION_TIMEOUT, message)
        else:
            message = "terminating connection due to idle-in-transaction timeout"
            cause = fatal(SqlState.IDLE_IN_TRANSACTION_TIMEOUT, message)
        self.terminate(cause)

    def cause_of_end(self) -> Fatal | None:
        if self._ending is None and self._channel.gone:
            return _Goodbye()
        return self._ending

    def await_message(self) -> Message:
        assert self._session is not None
        while (message := self._decoder.message()) is None:
            if (ending := self.cause_of_end()) is not None:
                raise ending
            self._session.host.control.check()
            self.flush()
            self._channel.await_input()
            self._decoder.feed(self._channel.receive())
        return message

    def _admit(self) -> None:
        self._decoder.feed(self._channel.receive())
        try:
            next(self._admission)
        except StopIteration as admitted:
            if isinstance(admitted.value, CancelRequest):
                self._server.cancel(admitted.value.key)
                raise _Goodbye from None
            self._answer(self._log_in(admitted.value))

    def _log_in(self, login: Login) -> Responder:
        server = self._server
        server.count_in(self)
        session = self._session = Conversation(server.target, True, login.user, login.settings)
        host = session.host
        host.control.before_wait, host.on_notice = self._step_aside, partial(notify, self)
        host.terminate, host.client = self.terminate, self._address
        self.key = (host.control.session_id % 2**31).to_bytes(4) + secrets.token_bytes(4)
        self._channel.patient = self._ending is None
        self._responder = Responder(session, self, server.descriptions)
        self.send(backend.cancel_key(self.key))
        self._responder.announce_ready()
        return self._responder

    def _answer(self, responder: Responder) -> None:
        session, channel, decoder = self._session, self._channel, self._decoder
        assert session is not None
        if responder.pause is None:
            self.deadline = 0.0
            session.host.control.cancelled = False  # One that came while it was idle is void.
            decoder.feed(channel.receive())
        else:
            responder.go_on()
        while responder.pause is None and self._ending is None and not channel.gone:
            if (message := decoder.message()) is None:
                settings = session.host.settings
                if session.block is None:
                    seconds = settings.idle_session_seconds
                else:
                    seconds = settings.idle_timeout_seconds
                self.deadline = seconds and monotonic() + seconds
                return
            if type(message) is Terminate:
                raise _Goodbye
            responder.answer(message)

    def _end(self, cause: Error) -> None:
        """The session ends first, so that a client which sees the end finds its locks gone."""
        session, self._session, self._responder = self._session, None, None
        self.deadline, self._channel.patient = 0.0, False
        self._admission.close()
        try:
            if session is not None:
                session.host.control.cancelled, session.host.control.deadline = False, 0.0
                session.close()
        except Exception:
            _log.exception("could not close a session")
        self._server.count_out(self)
        if cause.sqlstate[:2] == "28" or cause.sqlstate == SqlState.PROTOCOL_VIOLATION:
            _log.warning("%s:%d: %a", *self._address, cause.message)
        if not isinstance(cause, _Goodbye):
            self.send(backend.report("FATAL", cause))
        self.flush(is_last=True)


class _Goodbye(Fatal):
    """The client has finished or gone, so there is nothing to tell it."""
