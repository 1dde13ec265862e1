"""PostgreSQL's regular expressions, translated for RE2, which matches in linear time.

Every character and class is spelled out in the translation, so none of RE2's own syntax or
Unicode case folding shows through. What RE2 cannot do goes to backtracking.py.
"""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Iterator
from functools import lru_cache
from itertools import pairwise
from typing import Any

from splicepy.errors import DatabaseError, SqlState, unsupported

Spans = list[tuple[int, int]]  # Of a match and its groups; (-1, -1) if a group took no part.

_MAX_REPEAT = 255
_MAX_DEPTH = 1000
_CONTROLS = dict(zip("abBefnrtv", "\a\b\\\x1b\f\n\r\t\v", strict=True))
_CLASS_ESCAPES = {"d": "digit", "s": "space", "w": "word"}
_ANCHORS = {"A": r"\A", "Z": r"\z", "y": r"\b", "Y": r"\B"}
_WORD_EDGES = {r"\m": r"\m", r"\M": r"\M", "[[:<:]]": r"\m", "[[:>:]]": r"\M"}
_LOOKS = ("(?=", "(?!", "(?<=", "(?<!")
_OPENINGS = ("(", "(?:", *_LOOKS)
_CONSTRAINTS = ("^", "$", *_ANCHORS.values(), *_WORD_EDGES.values())
_MOST_UNROLLED = 100_000  # The backtracking engine makes a copy for each counted repetition.
_CLASSES = "alnum alpha ascii blank cntrl digit graph lower print punct space upper word xdigit"


def _invalid(reason: str) -> DatabaseError:
    return SqlState.INVALID_REGULAR_EXPRESSION.error(f"invalid regular expression: {reason}")


def _preferring(part: str, lazy: bool) -> str:
    """The part of a translation; if it is a quantifier, with this preference."""
    return part[0] + part[1:].removesuffix("?") + "?" * lazy if part[0] in "*+?{" else part


def _width(parts: list[str]) -> float:
    """About how many characters the parts of a translation can match."""
    if any(part[0] in "*+{" for part in parts):
        return math.inf
    return sum(part[0] in "[." for part in parts)


class _Group:
    def __init__(self, start: int) -> None:
        self.start = start
        self.bars: list[int] = []  # Where its | signs are.
        self.size = 0  # Its atoms, with counted repetitions written out.
        self.laziness: list[bool | None] = []  # Of each atom; None if it has no preference.

    def put_longest_first(self, parts: list[str]) -> None:
        """RE2 gives a group its first alternative that fits, and PostgreSQL its longest."""
        if self.bars and "(" not in parts[self.start + 1 :]:  # Groups must keep their numbers.
            edges = pairwise([self.start, *self.bars, len(parts)])
            branches = sorted((parts[a + 1 : b] for a, b in edges), key=_width, reverse=True)
            parts[self.start + 1 :] = [part for each in branches for part in (*each, "|")][:-1]

    def is_lazy(self) -> bool | None:
        return next((lazy for lazy in self.laziness if lazy is not None), None)


class _Translation:
    def __init__(self, pattern: str, options: str, captures: bool) -> None:
        self.pattern = pattern
        self.position = 0
        self.captures = captures
        self.backtracks = False
        self.looking = 0  # How many lookaround constraints are open. No group in one captures.
        self.captured = 0
        self.ignore_case = self.literal = self.expanded = self.prefers_shortest = False
        self.stops_at_newline = self.anchors_at_newline = False
        self.set_options(options)

    def take(self, expression: str) -> re.Match[str] | None:
        match = re.compile(expression, re.ASCII | re.DOTALL).match(self.pattern, self.position)
        if match:
            self.position = match.end()
        return match

    def character(self, missing: str) -> str:
        if not (match := self.take(".")):
            raise _invalid(missing)
        return match[0]

    def set_options(self, letters: str) -> None:
        for option in letters:
            if option in "be":
                raise unsupported(f'regular expression option "{option}"')
            if option in "ci":
                self.ignore_case = option == "i"
            elif option in "mnpsw":
                self.stops_at_newline, self.anchors_at_newline = option in "mnp", option in "mnw"
            elif option in "tx":
                self.expanded = option == "x"
            elif option == "q":
                self.literal = True
            else:
                raise _invalid("invalid embedded option")

    def translate(self) -> str:
        self.literal = self.literal or bool(self.take(r"\*\*\*="))
        if not self.literal and (options := self.take(r"(?:\*\*\*:)?(?:\(\?([a-z]+)\))?")):
            self.set_options(options[1] or "")
        if self.literal:
            return "".join(f"[{self.span(c, c)}]" for c in self.pattern[self.position :])
        parts: list[str] = []
        groups = [_Group(0)]
        atom_start = atom_size = 0
        repeatable = False
        while self.position < len(self.pattern):
            if self.take(r"\(\?#[^)]*\)?") or (self.expanded and self.take(r"\s+|#[^\n]*")):
                continue
            if not repeatable and self.take(r"[*+?]|\{\d"):
                raise _invalid("quantifier operand invalid")
            if part := self.quantifier():
                repeatable = False
                groups[-1].size += atom_size * int(re.sub(r"\D.*", "", part[1:]) or 0)
                if not part[1:-1].isdigit():  # An exact count has no preference of its own.
                    groups[-1].laziness[-1] = lazy = part[1:].endswith("?")
                    if part.startswith("{1,1}"):  # It only imposes its preference on the atom.
                        parts[atom_start:] = [_preferring(p, lazy) for p in parts[atom_start:]]
            else:
                part, atom_start, atom_size = self.atom(), len(parts), 1
                repeatable = part not in ("|", *_OPENINGS, *_CONSTRAINTS)
                if part in _OPENINGS:
                    if len(groups) > _MAX_DEPTH:
                        raise _invalid("regular expression is too complex")
                    groups.append(_Group(len(parts)))
                elif part == "|":
                    groups[-1].laziness[:] = [False]
                    groups[-1].bars.append(len(parts))
                elif part == ")":
                    closed = groups.pop()
                    if not groups:
                        break
                    if self.captures:
                        closed.put_longest_first(parts)
                    atom_start, atom_size = closed.start, closed.size
                    repeatable = parts[atom_start] not in _LOOKS
                    self.looking -= not repeatable
                    groups[-1].laziness.append(closed.is_lazy() if repeatable else None)
                else:
                    groups[-1].laziness.append(None)
                groups[-1].size += atom_size
            parts.append(part)
        if len(groups) != 1:
            raise _invalid("parentheses () not balanced")
        if self.backtracks and groups[0].size > _MOST_UNROLLED:
            raise _invalid("regular expression is too complex")
        self.prefers_shortest = bool(groups[0].is_lazy())
        modes = "m" * self.anchors_at_newline + ("-s" if self.stops_at_newline else "s")
        return f"(?{modes}:{''.join(parts)})"

    def quantifier(self) -> str | None:
        if match := self.take(r"[*+?]\??"):
            return match[0]
        if not (match := self.take(r"\{(\d{1,9})(,?)(\d{0,9})")):
            return None
        if self.position == len(self.pattern):
            raise _invalid("braces {} not balanced")
        least, most = int(match[1]), int(match[3] or match[1])
        if not (end := self.take(r"\}\??")) or not least <= most <= _MAX_REPEAT:
            raise _invalid("invalid repetition count(s)")
        return f"{{{least},{most if match[3] else ''}{end[0]}" if match[2] else f"{{{least}}}"

    def atom(self) -> str:
        if match := self.take(r"\(\?<?[=!]"):
            self.backtracks, self.looking = True, self.looking + 1
            return match[0]
        if match := self.take(r"\\[mM]|\[\[:[<>]:\]\]"):
            self.backtracks = True
            return _WORD_EDGES[match[0]]
        if match := self.take(r"\\([1-9])(?!\d)"):
            if self.looking or int(match[1]) > self.captured:
                raise _invalid("invalid backreference number")
            self.backtracks = True
            return f"(?{'i' * self.ignore_case}:{match[0]})"
        if match := self.take(r"\((?:\?:)?"):
            self.captured += match[0] == "(" and not self.looking
            return match[0] if self.captures and not self.looking else "(?:"
        if match := self.take(r"[)|^$.]"):
            return match[0]
        if match := self.take(r"\\([AZyY])"):
            return _ANCHORS[match[1]]
        if match := self.take(r"\[(\^?)"):
            newline = r"\n" if match[1] and self.stops_at_newline else ""
            return f"[{match[1]}{newline}{self.bracket()}]"
        member = self.member(inside=False)
        return f"[{self.span(member, member) if len(member) == 1 else member}]"

    def bracket(self) -> str:
        members = [self.range(first=True)]
        while not self.take(r"\]"):
            members.append(self.range(first=False))
        return "".join(members)

    def range(self, first: bool) -> str:
        if not first and self.take(r"-(?=[^\]])"):
            raise _invalid("invalid character range")
        start = self.member(inside=True)
        if not self.take(r"-(?!\])"):
            return self.span(start, start) if len(start) == 1 else start
        end = self.member(inside=True)
        if len(start + end) > 2 or start > end:
            raise _invalid("invalid character range")
        return self.span(start, end)

    def member(self, inside: bool) -> str:
        """One character, or a class in RE2's spelling."""
        if inside and self.take(r"\[[.=]"):
            raise unsupported("a collating element in a regular expression")
        if inside and self.take(r"\[:"):
            if not (match := self.take(r"(.*?):\]")):
                raise _invalid("brackets [] not balanced")
            if match[1] not in _CLASSES.split():
                raise _invalid("invalid character class")
            if match[1] == "cntrl":
                return r"[:cntrl:]\x{80}-\x{9f}"
            cased = self.ignore_case and match[1] in ("lower", "upper")
            return "[:alpha:]" if cased else f"[:{match[1]}:]"
        character = self.character("brackets [] not balanced")
        return self.escape() if character == "\\" else character

    def escape(self) -> str:
        if match := self.take(r"x([0-9a-fA-F]+)|u([0-9a-fA-F]{4})|U([0-9a-fA-F]{8})"):
            code = int(match[1] or match[2] or match[3], 16)
            if code > 0x10FFFF:
                raise _invalid("invalid escape \\ sequence")
            return chr(code)
        if match := self.take(r"0[0-7]{0,2}"):
            return chr(int(match[0], 8))
        if match := self.take(r"c(.)"):
            return chr(ord(match[1]) & 0x1F)
        letter = self.character("invalid escape \\ sequence")
        if letter.lower() in _CLASS_ESCAPES:
            return f"[:{'^' if letter.isupper() else ''}{_CLASS_ESCAPES[letter.lower()]}:]"
        if letter in "123456789":
            raise unsupported("a back reference of two digits, or one in brackets,")
        if letter.isascii() and letter.isalnum() and letter not in _CONTROLS:
            raise _invalid("invalid escape \\ sequence")
        return _CONTROLS.get(letter, letter)

    def span(self, start: str, end: str) -> str:
        spans = [(start, end)]
        for first, last in ("az", "AZ") if self.ignore_case else ():
            if (low := max(start, first)) <= (high := min(end, last)):
                spans.append((low.swapcase(), high.swapcase()))
        return "".join(rf"\x{{{ord(low):x}}}-\x{{{ord(high):x}}}" for low, high in spans)


def _compile(translation: str, longest: bool = False) -> Any:
    import re2  # type: ignore[import-untyped]

    options = re2.Options()
    options.log_errors = False
    options.longest_match = longest
    try:
        return re2.compile(translation.encode(), options)
    except re2.error:
        raise _invalid("regular expression is too complex") from None


@lru_cache(maxsize=128)
def regex_matcher(pattern: str, ignore_case: bool) -> Callable[[str], bool]:
    """What tells whether the expression matches anywhere in a text."""
    translation = _Translation(pattern, "i" * ignore_case, captures=False)
    source = translation.translate()
    if translation.backtracks:
        regex = compile_regex(pattern, "i" * ignore_case)
        return lambda text: any(regex.matches(text.encode()))
    # Skipping whole characters keeps \B from matching between the bytes of one.
    match = _compile(f"(?s:.*?){source}").match
    return lambda text: match(text.encode()) is not None


class Regex:
    """Finds the leftmost match, and there the longest or shortest, as the expression prefers."""

    def __init__(self, pattern: str, options: str) -> None:
        translation = _Translation(pattern, options, captures=True)
        source = translation.translate()
        self._shortest = translation.prefers_shortest
        self._backtracks = translation.backtracks
        self._program: Any
        if self._backtracks:
            from splicepy.values.backtracking import Backtracker

            self._program = Backtracker(source, longest=not self._shortest)
        else:
            self._program = _compile(source, longest=not self._shortest)
        self.groups: int = self._program.groups

    def matches(self, data: bytes, position: int = 0) -> Iterator[Spans]:
        """The matches in UTF-8 text that do not overlap, from a byte position."""
        if self._backtracks:
            yield from self._program.matches(data, position)
            return
        while position <= len(data) and (match := self._program.search(data, position)):
            start, end = match.span()
            if start < len(data) and data[start] & 0xC0 == 0x80:  # Within a character.
                position = start + 1
                continue
            least = start if self._shortest else end
            while least < end:
                middle = (least + end) // 2
                if shorter := self._program.match(data, start, middle):
                    match, end = shorter, shorter.end()
                else:
                    least = middle + 1
            yield [match.span(group) for group in range(self.groups + 1)]
            position = end + (start == end)


compile_regex = lru_cache(maxsize=128)(Regex)
