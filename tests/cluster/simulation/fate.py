"""Chance and time: which faults strike, and when what was delayed arrives."""

import random
from collections import Counter

from msgspec import Struct

LONGEST_DELAY_SECONDS = 20 * 60
PLACES = ("read", "write", "append", "zookeeper", "channel")


class Crashed(BaseException):
    """Unwinds a process that has died. None of its calls get out any more."""


class Interrupt(KeyboardInterrupt):
    pass


class Weather(Struct):
    """The rates of a run's faults. Each seed leaves some out, so that others can go deep."""

    pauses: dict[str, float]  # By place.
    errors: dict[str, float]
    duplicates: float = 0
    crashes: float = 0
    elections: float = 0
    flushes: float = 0  # The share of transactions that outgrow their buffer.
    stopped_clocks: bool = False  # Leases never end, so only what rests on the log is promised.

    @classmethod
    def draw(cls, chance):
        return cls(
            {place: chance.choice([0, 0.01, 0.05, 0.2]) for place in PLACES},
            {place: chance.choice([0, 0, 0.01, 0.05]) for place in PLACES}
            | {"append": chance.choice([0, 0.1, 0.5])},
            duplicates=chance.choice([0, 0.1, 0.5]),
            crashes=chance.choice([0, 0, 0.002]),
            elections=chance.choice([0.2, 1, 3]),
            flushes=chance.choice([0.1, 0.5, 0.9]),
            stopped_clocks=chance.random() < 0.1,
        )

    @classmethod
    def calm(cls):
        return cls(dict.fromkeys(PLACES, 0), dict.fromkeys(PLACES, 0))


class Fate:
    def __init__(self, seed, meanwhile=None):
        self.chance = random.Random(seed)
        self.weather = Weather.calm()
        self.seen = Counter()
        self.now = 0.0
        self._meanwhile = meanwhile
        self._delayed = []  # Of when it is due, and what happens then.

    def strikes(self, rate):
        return bool(rate) and self.chance.random() < rate

    def fault(self, place, *kinds):
        """Return one of these kinds of fault, or usually None."""
        if not self.strikes(self.weather.errors[place]):
            return None
        kind = self.chance.choice(kinds)
        self.seen[f"{place} {kind}"] += 1
        return kind

    def reach(self, process, place):
        """A process is about to make a call, or to hear its answer."""
        if not process.dead:
            if self.strikes(self.weather.pauses[place]):
                self._meanwhile(process)
            if self.strikes(self.weather.crashes):
                process.crash()
        if process.dead:
            raise Crashed

    def delay(self, arrive):
        seconds = self.chance.choice([0.01, 0.1, 0.5, 3, 60, LONGEST_DELAY_SECONDS])
        self._delayed.append((self.now + seconds, arrive))

    def hasten(self):
        if self._delayed:
            self._delayed.pop(self.chance.randrange(len(self._delayed)))[1]()

    def advance(self, seconds):
        self.now += seconds
        while due := [each for each in self._delayed if each[0] <= self.now]:
            self._delayed.remove(due[0])
            due[0][1]()


class Process:
    """Also the process's `Time`. Monotonic clocks differ in origin, and wall clocks a little."""

    kind = "process"

    def __init__(self, fate):
        self.fate = fate
        self.dead = False
        self._origin = fate.chance.uniform(0, 1e4)
        self._skew = fate.chance.uniform(0, 0.5)

    def now(self):
        return self._origin + self.fate.now

    def unix_microseconds(self):
        return round((1e9 + self._skew + self.fate.now) * 1e6)

    def sleep(self, seconds):
        self.fate.advance(max(seconds, 1))  # Oversleeping spares many rounds of polling.
        self.fate.reach(self, "channel")

    def crash(self):
        self.dead = True
        self.fate.seen[f"{self.kind} crash"] += 1


def any_held(*locks):
    return any(each._is_owned() if hasattr(each, "_is_owned") else each.locked() for each in locks)
