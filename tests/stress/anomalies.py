"""Find isolation anomalies, under Adya's names, in a history of appends to lists.

Each element is appended once, so a list spells out the order of its versions, and a read shows
exactly which version it saw. That gives every dependency between committed transactions.
"""

from collections import defaultdict
from dataclasses import dataclass, field
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise

_NEVER = {"garbage read", "duplicate", "own write missed", "lost update", "G0", "G1a", "G1b", "G1c"}
FORBIDDEN = {
    "read committed": _NEVER,
    "repeatable read": _NEVER | {"G-single"},
    "serializable": _NEVER | {"G-single", "G2"},
}


@dataclass(eq=False)
class Attempt:
    """One transaction, as its client saw it."""

    session: int
    name: str
    committed: bool = False
    in_doubt: bool = False  # It was told that its commit may or may not have gone through.
    appends: list[tuple[int, str]] = field(default_factory=list)  # Key and element.
    undone: list[tuple[int, str]] = field(default_factory=list)  # By ROLLBACK TO.
    # The key, the list that was seen, and the own elements that it should have ended with.
    reads: list[tuple[int, list[str], list[str]]] = field(default_factory=list)

    def own(self, key):
        return [element for appended_to, element in self.appends if appended_to == key]

    def note_read(self, key, elements):
        self.reads.append((key, elements, self.own(key)))


def find_anomalies(attempts, final):
    """One example of each anomaly. `attempts` is in each session's order; `final` is by key."""
    found = {}
    authors = {item: each for each in attempts for item in each.appends + each.undone}
    stored = {(key, element) for key, elements in final.items() for element in elements}
    for each in attempts:
        each.committed |= each.in_doubt and not stored.isdisjoint(each.appends)
    kept = {item for each in attempts if each.committed for item in each.appends}
    for key, element in kept - stored:
        found["lost update"] = f"{element} was committed to {key}, and is not there"

    def is_sound(key, elements):
        if len(set(elements)) < len(elements):
            found["duplicate"] = f"{key} held {elements}"
        for element in elements:
            if (key, element) not in kept:
                kind = "G1a" if (key, element) in authors else "garbage read"
                found[kind] = f"{key} held {element}, which nobody committed"
                return False
        return True

    if not all(is_sound(key, elements) for key, elements in final.items()):
        return found
    writes, reads, overwrites, sessions = set(), set(), set(), defaultdict(list)
    for key, elements in final.items():
        writes.update(pairwise(authors[key, element] for element in elements))
    for reader in attempts:
        if reader.committed and not reader.in_doubt:
            sessions[reader.session].append(reader)
        for key, seen, own in reader.reads:
            others, order = seen[: len(seen) - len(own)], final.get(key, [])
            if others + own != seen:
                found["own write missed"] = f"{reader.name} appended {own} to {key}, and saw {seen}"
            elif others != order[: len(others)]:
                if is_sound(key, others):
                    found["lost update"] = f"{key} held {others}, and later {order}"
            else:
                author = authors[key, others[-1]] if others else None
                if author and author.own(key)[-1] != others[-1]:
                    found["G1b"] = f"{reader.name} saw {key} as {author.name} was still changing it"
                if author and reader.committed:
                    reads.add((author, reader))
                if len(others) < len(order) and reader.committed:
                    overwrites.add((reader, authors[key, order[len(others)]]))
    # A session also sees all that it has committed or seen before.
    flow = writes | reads | {pair for each in sessions.values() for pair in pairwise(each)}
    return found | _first_cycle(*map(_without_loops, (writes, flow, overwrites)))


def _without_loops(edges):
    return [(first, second) for first, second in edges if first is not second]


def _first_cycle(writes, flow, overwrites):
    """Name the gravest kind of cycle.

    Snapshot isolation allows only cycles with two anti-dependencies in a row, so "G-single" here
    is any other cycle. To find one, an anti-dependency leads to a twin of its transaction that
    no anti-dependency leaves.
    """
    apart = flow + [((first,), second) for first, second in flow]
    apart += [(first, (second,)) for first, second in overwrites]
    for kind, edges in {
        "G0": writes,
        "G1c": flow,
        "G-single": apart,
        "G2": flow + overwrites,
    }.items():
        sorter = TopologicalSorter()
        for first, second in edges:
            sorter.add(second, first)
        try:
            sorter.prepare()
        except CycleError as error:
            cycle = (node[0] if isinstance(node, tuple) else node for node in error.args[1])
            return {kind: " -> ".join(each.name for each in cycle)}
    return {}
