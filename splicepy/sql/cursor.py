"""A place in one statement's tokens, shared by the parsers that take turns on it.

Invariant: a syntax error names the first token that no valid statement could have there. Other
faults are deferred until the whole text has parsed, so that a syntax error takes precedence.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeVar

from splicepy.errors import DatabaseError, unsupported
from splicepy.sql.identifiers import qualified_name
from splicepy.sql.keywords import NOT_COLUMN_NAMES, NOT_FUNCTION_NAMES
from splicepy.sql.syntax.queries import Name
from splicepy.sql.tokens import Token, error_near, tokenize

T = TypeVar("T")

_QUERY_STARTS = frozenset({"select", "with", "table"})
_AFTER_QUERY = frozenset(
    {")", "union", "intersect", "except", "order", "limit", "offset", "fetch", "for"}
)


# Before one of these, PostgreSQL's lexer takes the word for a keyword wherever it stands.
_PAIRED_WORDS = {
    "not": ("between", "in", "like", "ilike", "similar"),
    "nulls": ("first", "last"),
    "with": ("time", "ordinality"),
}


def is_label(token: Token) -> bool:
    return token.kind == "word" or token.kind == "quoted"


def is_name(token: Token) -> bool:
    """Whether the token can name a column or a table."""
    return is_label(token) and token.key not in NOT_COLUMN_NAMES


def is_function_name(token: Token) -> bool:
    return is_label(token) and token.key not in NOT_FUNCTION_NAMES


def is_integer(token: Token) -> bool:
    """Whether the token is a whole number that fits 32 bits, as the grammar asks in places."""
    if token.kind != "number" or not token.value.isdigit():
        return False
    digits = token.value.lstrip("0")
    return (len(digits), digits) <= (10, "2147483647")


def integer_value(token: Token) -> int:
    return int(token.value[-10:])  # Python refuses to read thousands of leading zeros.


class Cursor:
    def __init__(self, text: str, tokens: list[Token] | None = None) -> None:
        """Give `tokens` to read just a part of the text, such as a statement of a routine."""
        self.text = text
        self.tokens, self._lexical_error = (tokens, None) if tokens else tokenize(text)
        self.index = 0
        self.token = self.tokens[0]
        self.key = self.token.key
        self.valid_before = 0  # Looking ahead has shown that the tokens before this index fit.
        self.deferred: DatabaseError | None = None

    def seek(self, index: int) -> None:
        self.index = index
        self.token = self.tokens[index]
        self.key = self.token.key

    def advance(self) -> Token:
        """Step over the current token, which must not be the last, and return it."""
        passed = self.token
        self.index += 1
        self.token = self.tokens[self.index]
        self.key = self.token.key
        return passed

    def peek(self, distance: int = 1) -> Token:
        return self.tokens[min(self.index + distance, len(self.tokens) - 1)]

    def at(self, *keys: str) -> bool:
        return self.key == keys[0] and all(self.peek(n).key == key for n, key in enumerate(keys))

    def take(self, key: str) -> bool:
        if self.key != key:
            return False
        self.advance()
        return True

    def take_words(self, phrase: str) -> bool:
        keys = phrase.split()
        if not self.at(*keys):
            return False
        self.seek(self.index + len(keys))
        return True

    def take_any(self, *keys: str) -> str | None:
        return self.advance().key if self.key in keys else None

    def expect(self, *keys: str) -> None:
        for key in keys:
            if self.key != key:
                raise self.syntax_error()
            self.advance()

    def expect_any(self, *keys: str) -> str:
        if self.key not in keys:
            raise self.syntax_error()
        return self.advance().key

    def require(self, fits: Callable[[Token], bool]) -> Token:
        if not fits(self.token):
            raise self.syntax_error()
        return self.advance()

    def separated(self, read: Callable[[], T]) -> tuple[T, ...]:
        items = [read()]
        while self.key == ",":
            self.advance()
            items.append(read())
        return tuple(items)

    def enclosed(self, read: Callable[[], T]) -> T:
        self.expect("(")
        result = read()
        self.expect(")")
        return result

    def skip_enclosed(self) -> None:
        """Pass over the parentheses of a clause that has been refused."""
        if self.key == "(":
            self.seek(self.token.closer)
            self.expect(")")
        else:
            raise self.syntax_error()

    def skip_statement(self) -> None:
        while self.key != ";" and self.index < len(self.tokens) - 1:
            self.advance()

    def at_enclosed_query(self) -> bool:
        """Whether these parentheses hold just a query, unlike those of `((SELECT 1) + 2)`."""
        if self.key != "(":
            return False
        tokens, index = self.tokens, self.index + 1
        while tokens[index].key == "(":
            after = tokens[index].closer + 1
            if after < len(tokens) and tokens[after].key not in _AFTER_QUERY:
                return False
            index += 1
        key = tokens[index].key
        return key in _QUERY_STARTS or (key == "values" and tokens[index + 1].key == "(")

    def name(self) -> str:
        return self.require(is_name).value

    def label(self) -> str:
        if self.peek().key in _PAIRED_WORDS.get(self.key, ()):
            raise self.syntax_error()
        return self.require(is_label).value

    def names(self) -> tuple[str, ...]:
        return self.enclosed(lambda: self.separated(self.name))

    def string(self) -> Token:
        return self.require(lambda token: token.kind == "string")

    def integer(self) -> int:
        return integer_value(self.require(is_integer))

    def dotted(self, first: str) -> list[str]:
        parts = [first]
        while self.take("."):
            parts.append(self.label())
        return parts

    def object_name(self) -> Name:
        position = self.token.position
        return self.qualify(self.dotted(self.name()), position)

    def qualify(self, parts: list[str], position: int) -> Name:
        try:
            return qualified_name(parts, position)
        except DatabaseError as error:
            self.defer(error)
            return Name(parts[-1])

    def relation(self) -> Name:
        """A table's name. ONLY and * choose among inheriting tables, of which there are none."""
        if self.take("only"):
            return self.enclosed(self.object_name) if self.key == "(" else self.object_name()
        name = self.object_name()
        self.take("*")
        return name

    def text_since(self, first: Token) -> str:
        return self.text[first.position - 1 : self.tokens[self.index - 1].end]

    def syntax_error(self) -> DatabaseError:
        token = self.tokens[max(self.index, self.valid_before)]
        if token.kind == "error" and self._lexical_error:
            return self._lexical_error
        return error_near("syntax error", self.text, token.position - 1, token.end)

    def defer(self, error: DatabaseError) -> None:
        self.deferred = self.deferred or error

    def refuse(self, feature: str, position: int | None = None) -> None:
        self.defer(unsupported(feature, position or self.token.position))
