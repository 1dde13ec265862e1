"""Find where statements end, without parsing them.

A semicolon ends a statement unless it is inside quotes, a comment, parentheses or a routine's
BEGIN ATOMIC body. A statement's text runs from its first token to just before that semicolon.
Each character is scanned once.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import cache

from msgspec import Struct

from splicepy.sql import patterns

_BLANK = re.compile(rf"(?:[{patterns.BLANKS}]++|{patterns.LINE_COMMENT})*+")
_UNMARKED = rf"""
    [\x00-!\#%&*-,.0-:<-@\[\]^`{{-\x7f]++
  | '{patterns.STRING_BODY}' | "{patterns.QUOTED_NAME_BODY}"
  | {patterns.LINE_COMMENT} | - | /(?!\*)
"""
_MARKS = rf"[eE]'|/\*|{patterns.DOLLAR_TAG}"
_MARK = re.compile(rf"(?:(?![eE]'){patterns.WORD}|{_UNMARKED})*+({_MARKS}|[\s\S]|)", re.VERBOSE)
# For each stage of a statement that may have a BEGIN ATOMIC body: where a word leads, and where
# any other word does. Nothing leads out of the stage "", in which words are not looked at.
_STAGES = {
    "start": ({"create": "create"}, ""),
    "create": ({"or": "create", "replace": "create", "function": "head", "procedure": "head"}, ""),
    "head": ({"begin": "begin"}, "head"),
    "begin": ({"begin": "begin", "atomic": "between"}, "head"),
    "between": ({"end": ""}, "inside"),
    "inside": ({}, "inside"),
}
_QUOTE_ENDS = {
    "'": re.compile(rf"{patterns.STRING_BODY}'"),
    '"': re.compile(rf'{patterns.QUOTED_NAME_BODY}"'),
    "e'": re.compile(
        rf"{patterns.ESCAPE_STRING_BODY}'(?:{patterns.CONTINUATION}'{patterns.ESCAPE_STRING_BODY}')*+"
    ),
}


class Piece(Struct, frozen=True):
    """A statement, or a backslash command with the rest of its line."""

    text: str
    line: int  # Where it starts, counted from 1.
    is_command: bool = False


def split_statements(text: str) -> list[tuple[int, str]]:
    """The offset and text of each statement that holds more than blanks and comments."""
    statements = []
    scanner = _Scanner()
    last_semicolon = text.rfind(";")
    start = 0
    for event, index in scanner.scan(text, commands=False):
        if event == "end":
            statements.append((start, text[start:index]))
        elif (start := index) > last_semicolon:
            break
    if scanner.started:
        statements.append((start, text[start:]))
    elif scanner.comments:  # Left for the parser to report.
        statements.append((scanner.comment_start, text[scanner.comment_start :]))
    return statements


class ScriptReader:
    """Takes a script a line at a time, as psql does."""

    def __init__(self) -> None:
        self._line = 0
        self.reset()

    def reset(self) -> None:
        """Forget the unfinished statement. Lines go on being counted."""
        self._scanner = _Scanner()
        self._parts: list[str] = []
        self._first_line = 0

    @property
    def pending(self) -> str:
        """The unfinished statement."""
        return "".join(self._parts) if self._scanner.started else ""

    @property
    def state(self) -> str:
        """What is open, as psql's prompt shows it: one of ' " $ * ( or nothing."""
        scanner = self._scanner
        if scanner.comments:
            return "*"
        return scanner.quote[-1:] or ("(" if scanner.parentheses else "")

    def feed(self, line: str) -> list[Piece]:
        """Take a line, with or without its line break, and return the pieces that it completes."""
        if line.find("\n", 0, len(line) - 1) >= 0:  # A pasted block.
            lines = line.removesuffix("\n").split("\n")
            return [piece for each in lines for piece in self.feed(each)]
        line = line if line.endswith("\n") else line + "\n"
        self._line += 1
        scanner, pieces, start = self._scanner, [], 0
        for event, index in scanner.scan(line, commands=True):
            if event == "start":
                self._first_line, start = self._line, index
            elif event == "end":
                pieces.append(Piece("".join([*self._parts, line[start:index]]), self._first_line))
                self._parts.clear()
            else:
                pieces.append(Piece(line[index:].rstrip(), self._line, is_command=True))
                line = line[:index] + "\n" * (index > 0)
        if scanner.started:
            self._parts.append(line[start:])
        return pieces

    def finish(self) -> list[Piece]:
        """End the input, and return what is left, so that it runs or is reported."""
        pieces = []
        if self._scanner.started:
            pieces.append(Piece(self.pending.removesuffix("\n"), self._first_line))
        elif self._scanner.comments:
            pieces.append(Piece("/*", self._line))
        self.reset()
        return pieces


class _Scanner:
    """Keeps, from one text to the next, what is open at its end."""

    def __init__(self) -> None:
        self.started = False  # Whether the current statement has a token yet.
        self.quote = ""  # The opening mark: ', e', " or a dollar tag.
        self.comments = 0
        self.comment_start = 0
        self.parentheses = 0
        self.stage = ""

    def scan(self, text: str, *, commands: bool) -> Iterator[tuple[str, int]]:
        """Yield where each statement has its "start" and "end", and where a "command" is."""
        index = 0
        while index < len(text):
            if self.comments:
                index, self.comments = patterns.skip_comment(text, index, self.comments)
                continue
            if self.quote:
                index = self._skip_quoted(text, index)
                continue
            if not self.started:
                index = _match(_BLANK, text, index).end()
                is_command = commands and text.startswith("\\", index)
                if index < len(text) and not is_command and not text.startswith((";", "/*"), index):
                    self.started = True
                    self.stage = "start" if text[index] in "cC" else ""
                    yield "start", index
            found = _match(_mark_or_word() if self.stage else _MARK, text, index)
            mark, index = found[1], found.end()
            if self.stage and found["word"]:
                if not self.parentheses:
                    steps, otherwise = _STAGES[self.stage]
                    self.stage = steps.get(mark.lower(), otherwise)
            elif mark == "(":
                self.parentheses += 1
            elif mark == ")":
                self.parentheses = max(self.parentheses - 1, 0)
            elif mark == ";":
                if self.stage in ("between", "inside"):
                    self.stage = "between"
                elif self.started and not self.parentheses:
                    self.started, self.stage = False, ""
                    yield "end", index - 1
            elif mark == "/*":
                self.comments, self.comment_start = 1, index - 2
            elif mark == "\\":
                if commands:
                    yield "command", index - 1
                    return
            elif mark != "$":
                self.quote = "e'" if mark == "E'" else mark

    def _skip_quoted(self, text: str, index: int) -> int:
        if self.quote in _QUOTE_ENDS:
            found = _QUOTE_ENDS[self.quote].match(text, index)
            end = found.end() if found else None
        else:
            close = text.find(self.quote, index)
            end = close + len(self.quote) if close >= 0 else None
        if end is None:
            return len(text)
        self.quote = ""
        return end


@cache
def _mark_or_word() -> re.Pattern[str]:
    return re.compile(rf"(?:{_UNMARKED})*+({_MARKS}|(?P<word>{patterns.WORD})|[\s\S]|)", re.VERBOSE)


def _match(pattern: re.Pattern[str], text: str, index: int) -> re.Match[str]:
    found = pattern.match(text, index)
    assert found, "the pattern matches the empty string"
    return found
