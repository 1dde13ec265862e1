"""PostgreSQL's regular expressions, translated for RE2, which matches in linear time.

Every character and class is spelled out in the translation, so none of RE2's own syntax or
Unicode case folding shows through. What needs backtracking is refused.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import lru_cache

from splicepy.errors import DatabaseError, SqlState, unsupported

_MAX_REPEAT = 255
_CONTROLS = dict(zip("abBefnrtv", "\a\b\\\x1b\f\n\r\t\v", strict=True))
_CLASS_ESCAPES = {"d": "digit", "s": "space", "w": "word"}
_ANCHORS = {"A": r"\A", "Z": r"\z", "y": r"\b", "Y": r"\B"}
_CLASSES = "alnum alpha ascii blank cntrl digit graph lower print punct space upper word xdigit"


def _invalid(reason: str) -> DatabaseError:
    return SqlState.INVALID_REGULAR_EXPRESSION.error(f"invalid regular expression: {reason}")


class _Translation:
    def __init__(self, pattern: str, ignore_case: bool) -> None:
        self.pattern = pattern
        self.position = 0
        self.ignore_case = ignore_case

    def take(self, expression: str) -> re.Match[str] | None:
        match = re.compile(expression, re.ASCII | re.DOTALL).match(self.pattern, self.position)
        if match:
            self.position = match.end()
        return match

    def character(self, missing: str) -> str:
        if not (match := self.take(".")):
            raise _invalid(missing)
        return match[0]

    def translate(self) -> str:
        literal = self.take(r"\*\*\*=")
        if not literal and (options := self.take(r"(?:\*\*\*:)?(?:\(\?([a-z]+)\))?")):
            for option in options[1] or "":
                if option in "bemnpqwx":
                    raise unsupported(f'regular expression option "{option}"')
                if option not in "cist":
                    raise _invalid("invalid embedded option")
                self.ignore_case = option == "i" or (self.ignore_case and option != "c")
        if literal:
            return "".join(f"[{self.span(c, c)}]" for c in self.pattern[self.position :])
        parts = []
        depth = 0
        repeatable = False
        while self.position < len(self.pattern):
            if self.take(r"\(\?#[^)]*\)?"):
                continue
            if not repeatable and self.take(r"[*+?]|\{\d"):
                raise _invalid("quantifier operand invalid")
            if quantifier := self.quantifier():
                part, repeatable = quantifier, False
            else:
                part = self.atom()
                repeatable = part not in ("(?:", "|", "^", "$", *_ANCHORS.values())
            depth += (part == "(?:") - (part == ")")
            if depth < 0:
                break
            parts.append(part)
        if depth:
            raise _invalid("parentheses () not balanced")
        return "(?s)" + "".join(parts)

    def quantifier(self) -> str | None:
        """Without its laziness, which cannot change whether there is a match."""
        if match := self.take(r"([*+?])\??"):
            return match[1]
        if not (match := self.take(r"\{(\d{1,9})(,?)(\d{0,9})")):
            return None
        if self.position == len(self.pattern):
            raise _invalid("braces {} not balanced")
        least, most = int(match[1]), int(match[3] or match[1])
        if not self.take(r"\}\??") or not least <= most <= _MAX_REPEAT:
            raise _invalid("invalid repetition count(s)")
        return f"{{{least},{most if match[3] or not match[2] else ''}}}"

    def atom(self) -> str:
        if self.take(r"\(\?<?[=!]"):
            raise unsupported("lookahead or lookbehind in a regular expression")
        if self.take(r"\\[mM]|\[\[:[<>]:\]\]"):
            raise unsupported("a start-of-word or end-of-word constraint in a regular expression")
        if self.take(r"\((?:\?:)?"):
            return "(?:"
        if match := self.take(r"[)|^$.]"):
            return match[0]
        if match := self.take(r"\\([AZyY])"):
            return _ANCHORS[match[1]]
        if match := self.take(r"\[(\^?)"):
            return f"[{match[1]}{self.bracket()}]"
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
            raise unsupported("a back reference in a regular expression")
        if letter.isascii() and letter.isalnum() and letter not in _CONTROLS:
            raise _invalid("invalid escape \\ sequence")
        return _CONTROLS.get(letter, letter)

    def span(self, start: str, end: str) -> str:
        spans = [(start, end)]
        for first, last in ("az", "AZ") if self.ignore_case else ():
            if (low := max(start, first)) <= (high := min(end, last)):
                spans.append((low.swapcase(), high.swapcase()))
        return "".join(rf"\x{{{ord(low):x}}}-\x{{{ord(high):x}}}" for low, high in spans)


@lru_cache(maxsize=128)
def regex_matcher(pattern: str, ignore_case: bool) -> Callable[[str], bool]:
    """What tells whether the expression matches anywhere in a text."""
    import re2  # type: ignore[import-untyped]

    options = re2.Options()
    options.log_errors = False
    # Skipping whole characters keeps \B from matching between the bytes of one.
    translation = f"(?s).*?(?:{_Translation(pattern, ignore_case).translate()})"
    try:
        match = re2.compile(translation.encode(), options).match
    except re2.error:
        raise _invalid("regular expression is too complex") from None
    return lambda text: match(text.encode()) is not None
