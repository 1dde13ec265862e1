"""Complete keywords, backslash commands, relations, and the columns of the tables in sight."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from itertools import groupby

from msgspec import Struct
from prompt_toolkit.completion import CompleteEvent, Completer, Completion, PathCompleter
from prompt_toolkit.document import Document

from splicepy.cli.shell.backend import Backend
from splicepy.cli.shell.backslash import COMMANDS
from splicepy.cli.shell.patterns import not_system
from splicepy.errors import Error
from splicepy.sql.identifiers import KEYWORDS, fold, quote_identifier

_NAME = r'(?:"[^"]+"|\w+)'
_WORD_AT_END = re.compile(rf'(?<![\w"])(?:({_NAME})\.)?("[^"]*|\w*)\Z')
_COMMAND_AT_END = re.compile(r"\\(\w*)\Z")
_PATH_AT_END = re.compile(r"\\ir?\s+(\S*)\Z")
_RELATION_COMES = re.compile(
    r"(?:\b(?:from|join|into|update|table|view|truncate|references|copy|analyze|vacuum)"
    r"|(\\d\S*|\b(?:index|sequence)))\s+\Z",
    re.IGNORECASE,
)
_CONTEXT_CHARACTERS = 300  # Enough for a keyword and a qualified name.
_RELATIONS = f"""
    SELECT n.nspname, c.relname, c.relkind, pg_catalog.pg_table_is_visible(c.oid), a.attname
    FROM pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace
        LEFT JOIN pg_catalog.pg_attribute a ON a.attrelid = c.oid AND a.attnum > 0
            AND NOT a.attisdropped AND c.relkind NOT IN ('i', 'I', 'S')
    WHERE {not_system("n.nspname")} ORDER BY 1, 2, a.attnum
"""


class _Relation(Struct, frozen=True):
    schema: str
    name: str
    is_index: bool
    is_visible: bool
    columns: list[str]


class SqlCompleter(Completer):
    def __init__(self, backend: Backend) -> None:
        self._backend = backend

    def get_completions(self, document: Document, event: CompleteEvent) -> Iterator[Completion]:
        before = document.text_before_cursor[-_CONTEXT_CHARACTERS:]
        if path := _PATH_AT_END.search(before):
            yield from PathCompleter(expanduser=True).get_completions(Document(path[1]), event)
            return
        if command := _COMMAND_AT_END.search(before):
            word, candidates = command[1], sorted([*COMMANDS, "copy"])
        elif found := _WORD_AT_END.search(before):
            word = found[2]
            candidates = self._candidates(document.text, before[: found.start()], found[1], word)
        else:
            return
        start = word.lstrip('"').lower()
        for candidate in dict.fromkeys(candidates):
            if candidate.lstrip('"').lower().startswith(start):
                yield Completion(candidate, -len(word))

    def _candidates(self, text: str, before: str, qualifier: str | None, word: str) -> list[str]:
        place = _RELATION_COMES.search(before)
        relations = [
            each for each in self._relations() if (place and place[1]) or not each.is_index
        ]
        words = [_unquoted(name) for name in re.findall(_NAME, text)]
        if qualifier:
            owner = _unquoted(qualifier)
            if place:
                return _quoted(found.name for found in relations if found.schema == owner)
            return _columns(relations, _tables_called(owner, words))
        names = _quoted(found.name for found in relations if found.is_visible)
        if place:
            return names + [f"{name}." for name in _quoted(each.schema for each in relations)]
        columns = _columns(relations, set(words)) or _columns(relations, None)
        keywords = sorted(KEYWORDS if word.islower() else map(str.upper, KEYWORDS))
        return columns + names + (keywords if word and not word.startswith('"') else [])

    def _relations(self) -> list[_Relation]:
        self._backend.cancelled = False
        try:
            rows = self._backend.query(_RELATIONS)
        except Error:  # The next statement will report it.
            return []
        return [
            _Relation(schema, name, kind in "iI", visible == "t", [r[4] for r in group if r[4]])
            for (schema, name, kind, visible), group in groupby(rows, lambda row: row[:4])
        ]


def _unquoted(name: str) -> str:
    return name[1:-1] if name.startswith('"') else fold(name)


def _quoted(names: Iterable[str]) -> list[str]:
    return list(map(quote_identifier, names))


def _tables_called(alias: str, words: list[str]) -> set[str]:
    """The name itself, and each word that it may be an alias of."""
    words = [word for word in words if word != "as"]
    return {alias, *(words[place - 1] for place in range(1, len(words)) if words[place] == alias)}


def _columns(relations: list[_Relation], names: set[str] | None) -> list[str]:
    chosen = (each for each in relations if names is None or each.name in names)
    return _quoted(column for each in chosen for column in each.columns)
