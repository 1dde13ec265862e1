"""Regular expressions that RE2 cannot run: those with lookaround or back references.

Backtracking can take exponential time, so each search has a time limit.
"""

from __future__ import annotations

import re
from collections.abc import Iterator

from splicepy.errors import SqlState

SECONDS_FOR_A_SEARCH = 2.0


class Backtracker:
    """Takes a translation for RE2, and gives matches by their byte positions, as that does."""

    def __init__(self, translation: str, longest: bool) -> None:
        import regex  # type: ignore[import-untyped]

        source = re.sub(r"\\x\{(\w+)\}", lambda code: f"\\U{code[1]:0>8}", translation)
        source = source.replace(r"\z", r"\Z")
        if not source.startswith("(?m"):
            source = source.replace("$", r"\Z")
        try:
            self._program = regex.compile(source, regex.ASCII | (regex.POSIX if longest else 0))
        except (regex.error, RecursionError):
            message = "invalid regular expression: regular expression is too complex"
            raise SqlState.INVALID_REGULAR_EXPRESSION.error(message) from None
        self.groups: int = self._program.groups

    def matches(self, data: bytes, position: int = 0) -> Iterator[list[tuple[int, int]]]:
        text, place = data.decode(), len(data[:position].decode()) + (position > len(data))
        passed = passed_bytes = 0

        def in_bytes(index: int) -> int:
            return index if index < 0 else passed_bytes + len(text[passed:index].encode())

        while place <= len(text) and (spans := self._search(text, place)):
            start, end = spans[0]
            passed, passed_bytes = start, in_bytes(start)
            yield [(in_bytes(first), in_bytes(last)) for first, last in spans]
            place = end + (start == end)

    def _search(self, text: str, place: int) -> tuple[tuple[int, int], ...] | None:
        try:
            match = self._program.search(text, place, concurrent=True, timeout=SECONDS_FOR_A_SEARCH)
        except (TimeoutError, MemoryError):
            raise SqlState.PROGRAM_LIMIT_EXCEEDED.error(
                f"regular expression takes more than {SECONDS_FOR_A_SEARCH:g} seconds to match",
                hint="Without lookaround and back references, matching takes linear time.",
            ) from None
        return match.regs if match else None
