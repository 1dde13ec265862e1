"""Clients that wait without a thread, for a lock or for others to share a commit with.

Invariant: a pause only saves work. The client may be given its next turn at any time, and then
waits in the ordinary way for whatever it still needs. So no pause has to last long.
"""

from __future__ import annotations

from collections.abc import Callable
from time import monotonic
from typing import TypeVar

from msgspec import Struct

C = TypeVar("C")
_LONGEST_WAIT_SECONDS = 0.02
_LONGEST_GATHERING_SECONDS = 0.002


class Pause(Struct, frozen=True):
    is_over: Callable[[], bool]
    gathers: bool = False  # It waits only while there are other clients to serve, who may join it.


class Pauses(dict[C, tuple[Pause, float]]):
    """Each client's pause, and when it ends at the latest."""

    def add(self, client: C, pause: Pause) -> None:
        longest = _LONGEST_GATHERING_SECONDS if pause.gathers else _LONGEST_WAIT_SECONDS
        self[client] = pause, monotonic() + longest

    def over(self) -> list[C]:
        now = monotonic()
        ended = [each for each, (pause, until) in self.items() if until <= now or pause.is_over()]
        if any(self[each][0].gathers for each in ended):
            ended += self.gathering()
        return ended

    def gathering(self) -> list[C]:
        return [client for client, (pause, _) in self.items() if pause.gathers]
