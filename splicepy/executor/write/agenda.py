"""Work that waits for the end of a statement or of a transaction: checks and AFTER triggers.

Invariant: entries keep their numbers for good. Those past `work_mem` go to disk, and undoing
only marks them void, so an agenda may grow, or be undone to a later mark, while it is read.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from itertools import chain
from typing import Any, ClassVar, Protocol, TypeAlias

from splicepy.catalog.objects import ForeignKey, Index, Trigger
from splicepy.executor.run import Appender, Host, Run
from splicepy.executor.runtime.collecting import Collected
from splicepy.executor.runtime.spool import SpillFile, estimate_bytes

_ENTRIES_PER_WEIGHING = 256
_LARGEST_BATCH = 50_000

Constraint: TypeAlias = ForeignKey | Index | Trigger


class Task(Protocol):
    """What to do with some entries. It is hashable."""

    only_reads: ClassVar[bool]  # So its entries may be done in batches, out of turn.

    @property
    def table_id(self) -> int: ...
    @property
    def constraint(self) -> Constraint: ...
    def perform(self, run: Run, items: list[Any]) -> None: ...


class Agenda:
    def __init__(self, host: Host) -> None:
        self._host = host
        self._numbers: dict[Task, int] = {}
        self._spilled = SpillFile(host)
        self._held: list[tuple[int, Any]] = []
        self._void: list[range] = []  # Ascending, and all among the spilled entries.
        self._done: dict[Task, int] = {}  # Where each task's open entries start. Never mutated.

    def __len__(self) -> int:
        return len(self._spilled) + len(self._held)

    def add(self, task: Task, item: object) -> None:
        held = self._held
        held.append((self._numbers.setdefault(task, len(self._numbers)), item))
        is_weighed = len(held) % _ENTRIES_PER_WEIGHING == 0
        if is_weighed and estimate_bytes(held) > self._host.work_mem_bytes:
            self._spilled.write(held)
            self._held = []

    def mark(self) -> tuple[int, dict[Task, int]]:
        return len(self), self._done

    def undo(self, mark: tuple[int, dict[Task, int]]) -> None:
        length, self._done = mark
        spilled = len(self._spilled)
        del self._held[max(length - spilled, 0) :]
        if length < spilled:
            self._void = [each for each in self._void if each.start < length]
            self._void.append(range(length, spilled))

    def perform(self, run: Run, is_due: Callable[[Task], bool] = lambda _: True) -> None:
        """Do the open entries of the tasks that are due, and any that doing so adds."""
        start = 0
        while start < (stop := len(self)):
            tasks = list(self._numbers)
            firsts = {task: self._done.get(task, 0) for task in tasks if is_due(task)}
            self._done = self._done | dict.fromkeys(firsts, stop)
            start = max(start, min(firsts.values(), default=stop))
            batches: dict[Task, list[Any]] = {}
            for place, (number, item) in self._entries(start, stop):
                task = tasks[number]
                if place < firsts.get(task, stop):
                    continue
                if task.only_reads:
                    batches.setdefault(task, []).append(item)
                    if len(batches[task]) >= _LARGEST_BATCH:
                        _perform_all(run, batches)
                else:
                    _perform_all(run, batches)
                    task.perform(run, [item])
            _perform_all(run, batches)
            start = stop

    def _entries(self, start: int, stop: int) -> Iterator[tuple[int, tuple[int, Any]]]:
        spilled = len(self._spilled)
        held = self._held[max(start - spilled, 0) :]
        on_disk = zip(range(spilled if start < spilled else 0), self._spilled, strict=False)
        voids = iter(self._void.copy())
        void = next(voids, None)
        for place, entry in chain(on_disk, enumerate(held, stop - len(held))):
            while void is not None and place >= void.stop:
                void = next(voids, None)
            if void is None or place < void.start:
                yield place, entry


def _perform_all(run: Run, batches: dict[Task, list[Any]]) -> None:
    run.host.control.check()
    for task, items in batches.items():
        task.perform(run, items)
    batches.clear()


class StatementAgenda(Agenda):
    """Also remembers what the writers of one statement must know of one another."""

    def __init__(self, host: Host) -> None:
        super().__init__(host)
        # By relation id and event: whether a writer has begun, and how many have ended.
        self.begun: set[tuple[int, str]] = set()
        self.ended: dict[tuple[int, str], int] = {}
        # Likewise: the old and the new rows, if a trigger has transition tables.
        self.transitions: dict[tuple[int, str], tuple[Collected, Collected]] = {}
        # The storage and key of rows that it changed itself, rather than through a routine.
        self.own_rows: set[tuple[int, bytes]] = set()
        self.appenders: dict[int, Appender] = {}  # By dataset id.


def statement_agenda(run: Run) -> StatementAgenda:
    if run.agenda is None:
        run.agenda = StatementAgenda(run.host)
    return run.agenda
