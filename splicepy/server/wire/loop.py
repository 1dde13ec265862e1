"""An event loop that passes from thread to thread, so that its clients may simply block.

One thread at a time leads: it polls, and gives each ready client a turn. A turn that is about to
wait says so, and one that just runs long is noticed by the watchdog. Either way the client keeps
its thread, and a spare thread takes the lead. So a short turn costs no switch of threads, an
idle client costs no thread, and no turn holds up the others for more than two ticks.
The commonest waits cost no switch either: the turn ends in one of the `pauses`.

Invariant: a client is in `_turn`, or in `_away`, or being served by nobody. Whoever takes it
out of `_turn`, which is one atomic step, decides who leads next.
"""

from __future__ import annotations

import select
import selectors
import socket
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Protocol

from splicepy.server.wire.pauses import Pause, Pauses

_TICK_SECONDS = 0.004
_CHORE_SECONDS = 0.1
_LOOK_SECONDS = 0.001  # Another thread may end a pause, and does not say so.
_MOST_SPARE_THREADS = 32
_TURNS_TO_BE_ALONE = 32
_HUNG_UP = getattr(select, "POLLRDHUP", select.POLLHUP)


class Client(Protocol):
    socket: socket.socket

    @property
    def pause(self) -> Pause | None:
        """What its last turn left unfinished work waiting for."""

    def serve(self) -> bool:
        """Take a turn, without raising. False means that the socket is to be closed."""

    def abandon(self) -> None:
        """Told from another thread, over and over, that the peer has gone amid a turn."""


class Loop:
    def __init__(self) -> None:
        self._selector = selectors.DefaultSelector()
        self._mutex = threading.RLock()
        self._vacancy = threading.Condition(self._mutex)
        self._clients: set[Client] = set()
        self._ready: deque[Client] = deque()
        self._turn: list[Client] = []  # The one that the leader is serving, if any.
        self._away: set[Client] = set()  # Being served by threads that no longer lead.
        self._muted: set[Client] = set()  # Away, with input that polling would keep reporting.
        self._paused = Pauses[Client]()  # Only the leader uses it.
        self._last_served: Client | None = None
        self._turns = self._alone_since = self._spare_threads = 0
        self._is_vacant = self._is_dozing = self._is_stopped = False
        self._alarm = threading.Event()

    def add(self, client: Client) -> None:
        with self._mutex:
            self._selector.register(client.socket, selectors.EVENT_READ, client)
            self._clients.add(client)

    def end_input(self, client: Client) -> None:
        """Give the client a turn in which it finds that its peer will send no more."""
        with self._mutex, suppress(OSError):
            client.socket.shutdown(socket.SHUT_RD)

    def step_aside(self, client: Client) -> None:
        """The client's turn is about to wait. If it has no company, that is left to the
        watchdog, since most waits are brief and a switch of threads would slow it.
        """
        if self.has_company() and client in self._turn:
            self._hand_over(client)

    def has_company(self) -> bool:
        """Whether the client that is being served is not the only active one."""
        is_newcomer = self._turns - self._alone_since < _TURNS_TO_BE_ALONE
        return is_newcomer or bool(self._ready or self._paused)

    def run(self, chores: Callable[[], bool]) -> None:
        """Be the watchdog, and do the chores now and then, until they return False."""
        waker, woken = socket.socketpair()
        self._selector.register(woken, selectors.EVENT_READ)
        with self._mutex:
            self._seek_leader()
        try:
            while chores():
                self._abandon_the_gone()
                self._watch(time.monotonic() + _CHORE_SECONDS)
        finally:
            with self._mutex:
                self._is_stopped = True
                self._vacancy.notify_all()
                waker.close()
                # The leader, or the next thread to lead, gives the lead up for good.
                self._vacancy.wait_for(lambda: self._is_vacant or self._turn, _CHORE_SECONDS * 10)
            self._selector.close()
            woken.close()

    def _watch(self, until: float) -> None:
        while (left := until - time.monotonic()) > 0:
            turns = self._turns
            time.sleep(_TICK_SECONDS)
            serving = self._turn[:]
            if self._turns != turns:
                continue
            if serving:
                self._hand_over(serving[0])
                continue
            self._alarm.clear()
            self._is_dozing = True
            if not self._turn:
                self._alarm.wait(left)
            self._is_dozing = False

    def _abandon_the_gone(self) -> None:
        with self._mutex:
            if self._is_vacant:  # No thread could be started at the time.
                self._seek_leader()
            poll, away = select.poll(), {client.socket.fileno(): client for client in self._away}
            for number in away:
                poll.register(number, _HUNG_UP)
            for number, _ in poll.poll(0):
                away[number].abandon()

    def _hand_over(self, client: Client) -> None:
        with self._mutex:
            try:
                self._turn.remove(client)
            except ValueError:
                return
            self._away.add(client)
            self._seek_leader()

    def _seek_leader(self) -> None:
        self._is_vacant = True
        if self._spare_threads:
            self._vacancy.notify()
            return
        with suppress(RuntimeError):  # Out of threads. The first to finish its turn will lead.
            threading.Thread(target=self._work, name="splicepy-wire", daemon=True).start()

    def _work(self) -> None:
        while self._await_lead():
            self._lead()

    def _await_lead(self) -> bool:
        with self._mutex:
            while not self._is_vacant or self._is_stopped:
                if self._is_stopped or self._spare_threads >= _MOST_SPARE_THREADS:
                    return False
                self._spare_threads += 1
                self._vacancy.wait()
                self._spare_threads -= 1
            self._is_vacant = False
            return True

    def _lead(self) -> None:
        ready, turn, away, clients = self._ready, self._turn, self._away, self._clients
        poll, paused = self._selector.select, self._paused
        while not self._is_stopped:
            if not ready:
                ready += self._next_round() if paused else [key.data for key, _ in poll()]
                continue
            client = ready.popleft()
            if (client in away and self._mute(client)) or client not in clients:
                continue
            if client.pause is not None:
                del paused[client]
            if client is not self._last_served:
                self._last_served, self._alone_since = client, self._turns
            self._turns += 1
            turn.append(client)
            if self._is_dozing:
                self._is_dozing = False
                self._alarm.set()
            goes_on = client.serve()
            try:
                turn.remove(client)
            except ValueError:
                while goes_on and client.pause is not None:  # It has a thread to wait in.
                    goes_on = client.serve()
                self._come_back(client, goes_on)
                return
            if not goes_on:
                self._remove(client)
            elif client.pause is not None:
                paused.add(client, client.pause)
        with self._mutex:
            self._is_vacant = True
            self._vacancy.notify_all()

    def _next_round(self) -> Iterable[Client]:
        poll, paused = self._selector.select, self._paused
        over, events = paused.over(), poll(0)
        if not (over or events or (over := paused.gathering())):
            events = poll(_LOOK_SECONDS)
        return dict.fromkeys([*over, *(key.data for key, _ in events)])

    def _mute(self, client: Client) -> bool:
        """Whether it is still away."""
        with self._mutex:
            if client in self._away and client not in self._muted:
                self._muted.add(client)
                self._selector.unregister(client.socket)
            return client in self._away

    def _come_back(self, client: Client, goes_on: bool) -> None:
        with self._mutex:
            if client in self._muted and not self._is_stopped:
                self._muted.remove(client)
                self.add(client)
            if not goes_on:
                self._remove(client)
            self._away.remove(client)

    def _remove(self, client: Client) -> None:
        with self._mutex:
            self._clients.remove(client)
            if not self._is_stopped:
                self._selector.unregister(client.socket)
            client.socket.close()
