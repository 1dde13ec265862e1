"""Time as the cluster's protocol sees it."""

from __future__ import annotations

import time
from functools import partial

from splicepy.txn.oracle import wall_clock

LEASE_SECONDS = 2.0  # How long a leader's word holds, for itself and for its clients.
HEARTBEAT_SECONDS = 1.0
SILENCE_SECONDS = 30.0  # After this a client is presumed dead, and loses its locks.


class Time:
    """The real one. A simulation has its own."""

    # Where there is one, the clock that goes on while the machine is suspended.
    now = partial(time.clock_gettime, getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC))

    def unix_microseconds(self) -> int:
        return wall_clock()

    def sleep(self, seconds: float) -> None:
        time.sleep(seconds)
