"""Cut text into tokens where PostgreSQL's lexer does.

The list ends with an "end" token, or with an "error" token where the text stops making sense.
That error is raised only if a parser gets so far, since an earlier syntax error comes first.
"""

from __future__ import annotations

import re
from typing import Literal, TypeAlias

from msgspec import Struct

from splicepy.errors import DatabaseError, SqlState
from splicepy.sql import patterns
from splicepy.sql.escapes import decode_backslashes, decode_unicode
from splicepy.sql.identifiers import MAX_NAME_BYTES, fold, truncate
from splicepy.sql.limits import MAX_PARENTHESES, too_deep

Kind: TypeAlias = Literal[
    "word", "quoted", "string", "bits", "number", "parameter", "operator", "symbol", "end", "error"
]


class Token(Struct, gc=False):
    kind: Kind
    key: str  # What a grammar matches: a folded word, an operator or a symbol. Otherwise empty.
    value: str
    position: int
    end: int  # So the token is text[position - 1 : end].
    closer: int = -1  # For "(", the index of its ")"; the last token's, if it has none.


_SKIPPED = rf"(?:[{patterns.BLANKS}]++|{patterns.LINE_COMMENT})*+"
_QUOTED = rf'"{patterns.QUOTED_NAME_BODY}"'
_TOKEN = re.compile(
    rf"""{_SKIPPED}(?:
      (?P<symbol>[,;\[\]]|::|:=|\.\.|\.(?![0-9]))
    | (?P<word>(?![eEnNbBxX]'|[uU]&['"]){patterns.WORD})
    | (?P<open>\() | (?P<close>\))
    | (?P<number>{patterns.NUMBER}(?!{patterns.LETTER}))
    | (?P<plain>'{patterns.STRING_BODY}'(?!{patterns.CONTINUATION}'))
    | (?P<operator>(?:[~!@\#^&|`?+*%<>=]|-(?!-)|/(?!\*))++)
    | (?P<quoted>{_QUOTED})
    | (?P<parameter>\$[0-9]++(?!{patterns.LETTER}))
    | (?P<other>[\s\S])
    | (?P<end>\Z))""",
    re.VERBOSE,
)
_JUNK = re.compile(rf"(?:\$[0-9]++|{patterns.NUMBER})(?:[eE][-+]|{patterns.WORD})")
_DOLLAR_TAG = re.compile(patterns.DOLLAR_TAG)
_STRING_START = re.compile(r"""(?:[eEnNbBxX]|[uU]&)?'|(?:[uU]&)?\"""")
_STRING_PART = re.compile(rf"'({patterns.STRING_BODY})'")
_ESCAPE_STRING_PART = re.compile(rf"'({patterns.ESCAPE_STRING_BODY})'")
_QUOTED_NAME = re.compile(_QUOTED)
_CONTINUATION = re.compile(rf"{patterns.CONTINUATION}(?=')")
_UESCAPE = re.compile(
    rf"{_SKIPPED}(?i:uescape)(?!{patterns.WORD_PART}){_SKIPPED}(?:'({patterns.STRING_BODY})')?"
)
# An operator may end in + or - only if it holds one of these, so that `a<-1` compares with -1.
_UNUSUAL = frozenset("~!@#^&|`?%")


def tokenize(text: str) -> tuple[list[Token], DatabaseError | None]:
    """The tokens, and the error that the last one stands for, if any."""
    lexer = _Lexer(text)
    failure = None
    try:
        lexer.run()
    except DatabaseError as error:
        if error.sqlstate == SqlState.STATEMENT_TOO_COMPLEX:
            raise
        failure = error
    tokens = lexer.tokens
    for token in lexer.unclosed:
        token.closer = len(tokens)
    tokens.append(Token("error" if failure else "end", "", "", len(text) + 1, len(text)))
    return tokens, failure


def error_near(problem: str, text: str, start: int, end: int) -> DatabaseError:
    place = f'at or near "{text[start:end]}"' if start < len(text) else "at end of input"
    return SqlState.SYNTAX_ERROR.error(f"{problem} {place}", position=start + 1)


class _Lexer:
    def __init__(self, text: str) -> None:
        self.text = text
        self.tokens: list[Token] = []
        self.unclosed: list[Token] = []

    def run(self) -> None:
        text, tokens, unclosed = self.text, self.tokens, self.unclosed
        end = 0
        while (found := _TOKEN.match(text, end)) and (group := found.lastgroup or "end") != "end":
            start, end = found.span(group)
            source = text[start:end]
            if group == "symbol":
                tokens.append(Token("symbol", source, source, start + 1, end))
            elif group == "word":
                word = fold(source)
                tokens.append(Token("word", word, word, start + 1, end))
            elif group == "number":
                tokens.append(Token("number", "", source, start + 1, end))
            elif group == "plain":
                tokens.append(Token("string", "", source[1:-1].replace("''", "'"), start + 1, end))
            elif group == "open":
                tokens.append(Token("symbol", "(", "(", start + 1, end))
                unclosed.append(tokens[-1])
                if len(unclosed) > MAX_PARENTHESES:
                    raise too_deep()
            elif group == "close":
                if unclosed:
                    unclosed.pop().closer = len(tokens)
                tokens.append(Token("symbol", ")", ")", start + 1, end))
            elif group == "operator":
                self._operators(source, start)
            elif group == "quoted":
                self._quoted_name(source[1:-1].replace('""', '"'), start, end)
            elif group == "parameter":
                tokens.append(Token("parameter", "", source[1:], start + 1, end))
            else:
                end = self._other(start)

    def _operators(self, run: str, start: int) -> None:
        first = (run.rstrip("+-") or run[0]) if _UNUSUAL.isdisjoint(run) else run
        if len(first) > MAX_NAME_BYTES:
            raise error_near("operator too long", self.text, start, start + len(first))
        for source in (first, *run[len(first) :]):
            name = "<>" if source == "!=" else source
            kind: Kind = "symbol" if name == "=>" else "operator"
            self.tokens.append(Token(kind, name, name, start + 1, start + len(source)))
            start += len(source)

    def _quoted_name(self, name: str, start: int, end: int) -> None:
        if not name:
            raise error_near("zero-length delimited identifier", self.text, start, end)
        self.tokens.append(Token("quoted", "", truncate(name), start + 1, end))

    def _other(self, start: int) -> int:
        """Read one of the rarer tokens, or a block comment, and return where it ends."""
        text = self.text
        if text.startswith("/*", start):
            end, left_open = patterns.skip_comment(text, start + 2)
            if left_open:
                raise self._unterminated("/* comment", start)
            return end
        if opening := _STRING_START.match(text, start):
            return self._prefixed(opening[0][:-1].lower(), start)
        if junk := _JUNK.match(text, start):
            what = "parameter" if text[start] == "$" else "numeric literal"
            raise error_near(f"trailing junk after {what}", text, start, junk.end())
        if tag := _DOLLAR_TAG.match(text, start):
            close = text.find(tag[0], tag.end())
            if close < 0:
                raise self._unterminated("dollar-quoted string", start)
            token = Token("string", "", text[tag.end() : close], start + 1, close + len(tag[0]))
        else:
            token = Token("symbol", text[start], text[start], start + 1, start + 1)
        self.tokens.append(token)
        return token.end

    def _prefixed(self, prefix: str, start: int) -> int:
        quote = start + len(prefix)
        if prefix == "n":  # N'x' means NCHAR 'x'.
            self.tokens.append(Token("word", "nchar", "nchar", start + 1, quote))
            return self._prefixed("", quote)
        if self.text[quote] == '"':
            name = _QUOTED_NAME.match(self.text, quote)
            if not name:
                raise self._unterminated("quoted identifier", start)
            value, end = self._unicode(name[0][1:-1].replace('""', '"'), quote, name.end())
            self._quoted_name(value, start, end)
            return end
        value, end = self._string(start, quote, backslashes=prefix == "e")
        if prefix == "u&":
            value, end = self._unicode(value, quote, end)
        kind: Kind = "bits" if prefix in ("b", "x") else "string"
        self.tokens.append(Token(kind, "", value, start + 1, end))
        return end

    def _string(self, start: int, quote: int, *, backslashes: bool) -> tuple[str, int]:
        pattern = _ESCAPE_STRING_PART if backslashes else _STRING_PART
        parts = []
        while part := pattern.match(self.text, quote):
            body = part[1]
            parts.append(
                decode_backslashes(body, quote + 2) if backslashes else body.replace("''", "'")
            )
            gap = _CONTINUATION.match(self.text, part.end())
            if not gap:
                return "".join(parts), part.end()
            quote = gap.end()
        raise self._unterminated("quoted string", start)

    def _unicode(self, body: str, quote: int, end: int) -> tuple[str, int]:
        escape = "\\"
        if clause := _UESCAPE.match(self.text, end):
            escape, end = clause[1], clause.end()
            if escape is None:
                problem = "UESCAPE must be followed by a simple string literal"
                raise error_near(problem, self.text, end, end + 1)
            if not re.fullmatch(r"""(?![0-9a-fA-F+'"])[!-~]""", escape):
                problem = "invalid Unicode escape character"
                raise error_near(problem, self.text, clause.start(1) - 1, end)
        return decode_unicode(body, escape, quote + 2), end

    def _unterminated(self, what: str, start: int) -> DatabaseError:
        return error_near(f"unterminated {what}", self.text, start, len(self.text))
