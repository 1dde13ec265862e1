"""The base of every grammar's builder, with the rules of common.lark."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, NamedTuple

import lark

from splicepy.errors import SqlState, unsupported
from splicepy.sql.identifiers import qualified_name
from splicepy.sql.syntax.queries import Name

SESSION_ROLES = ("current_user", "current_role", "session_user")


class Keyword(str):
    position: int


class Option(NamedTuple):
    """One of a list of options, in which no name may come twice."""

    name: str
    value: Any
    position: int | None = None


class Attribute(NamedTuple):
    """What may follow a constraint, such as "not valid" or "initially deferred"."""

    words: str
    position: int


def by_name(options: Iterable[Option]) -> dict[str, Any]:
    given = {}
    for name, value, position in options:
        if name in given:
            raise SqlState.SYNTAX_ERROR.error("conflicting or redundant options", position=position)
        given[name] = value
    return given


def deferral(attributes: Iterable[Attribute]) -> tuple[bool, bool]:
    """Whether a constraint is deferrable, and whether it is initially deferred."""
    seen = set()
    for words, position in attributes:
        seen.add(words)
        if seen >= {"not deferrable", "initially deferred"}:
            message = "constraint declared INITIALLY DEFERRED must be DEFERRABLE"
            raise SqlState.SYNTAX_ERROR.error(message, position=position)
        if seen >= {"deferrable", "not deferrable"} or seen >= {
            "initially deferred",
            "initially immediate",
        }:
            message = "conflicting constraint properties"
            raise SqlState.SYNTAX_ERROR.error(message, position=position)
    deferred = "initially deferred" in seen
    return deferred or "deferrable" in seen, deferred


def column_path(path: tuple[str, ...]) -> tuple[Name, str]:
    if len(path) < 2:
        raise SqlState.SYNTAX_ERROR.error("column name must be qualified")
    return qualified_name(list(path[:-1])), path[-1]


@lark.v_args(inline=True)
class Builder(lark.Transformer[Any, Any]):
    """Has a method for each rule. A keyword arrives as its text; a phrase, as what it read."""

    def __default_token__(self, token: lark.Token) -> Any:
        return token.value

    def __default__(self, data: str, children: list[Any], meta: object) -> tuple[Any, ...]:
        return tuple(children)

    def words(self, *words: str) -> str:
        return " ".join(words)

    def present(self, *words: str) -> bool:
        return bool(words)

    def optional(self, part: object = None) -> object:
        return part

    def optional_names(self, names: tuple[str, ...] = ()) -> tuple[str, ...]:
        return names

    def nothing(self, *_: object) -> None:
        return None

    def cascade(self, word: str = "restrict") -> bool:
        return word == "cascade"

    def with_data(self, *words: str) -> bool:
        return "no" not in words

    def role(self, name: str) -> str:
        # A quoted "current_user" would be mistaken for the keyword.
        if name == "none" or (name in SESSION_ROLES and not isinstance(name, Keyword)):
            raise SqlState.RESERVED_NAME.error(f'role name "{name}" is reserved')
        return str(name)

    def number(self, *parts: str) -> str:
        return "".join(parts).removeprefix("+")

    def signed_integer(self, *parts: Any) -> int:
        return int(-parts[-1] if parts[0] == "-" else parts[-1])

    def attribute(self, *words: Keyword) -> Attribute:
        return Attribute(" ".join(words), words[0].position)

    def refuse(self, *parts: object, prefix: str = "") -> None:
        """For a rule that keeps its keywords, which then name the feature."""
        words = [part for part in parts if isinstance(part, Keyword) and part.isalpha()]
        raise unsupported(prefix + " ".join(words).upper(), words[0].position)

    def refuse_in_alter(self, *parts: object) -> None:
        self.refuse(*parts, prefix="ALTER ... ")
