"""Remembering statements, so that a repeat skips parsing, binding and planning.

Texts that differ only in their literals share a Template. A plan reads as arguments the
literals that the binder lifted, and is used again only if all the others are unchanged.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from typing import Any, TypeVar

from msgspec import Struct

from splicepy.access.identity import may_hold_password
from splicepy.catalog.catalog import Catalog
from splicepy.catalog.statistics import TableStatistics
from splicepy.executor.codegen.program import Program
from splicepy.executor.recursion import deep_recursion
from splicepy.planner.plans import Plan
from splicepy.session.results import Columns
from splicepy.sql.literals import Literal, lift_literals
from splicepy.sql.parser import parse
from splicepy.sql.plain import read_plain
from splicepy.sql.script import split_statements
from splicepy.sql.syntax.commands import Statement
from splicepy.values.types import SqlType, Value

_MOST_TEXTS = 4000
_MOST_TEMPLATES = 1000
_MOST_PLANS = 12  # For one template: other types of argument, settings or unlifted literals.
_LONGEST_TEXT = 32_768
_MOST_LIFTED = 400

V = TypeVar("V")


class Prepared(Struct):
    program: Program
    columns: Columns | None
    holds_output: bool  # It runs to the end at once, since it locks, changes or calls something.
    needs_transaction: bool
    changes_database: bool  # It writes or locks rows of a table that is not temporary.
    tables: tuple[int, ...]  # The ids of those that it reads.
    relations: tuple[int, ...]  # Those, and the ones that it writes.
    only_writes: bool  # It stores given values, and so needs no view of the data.
    leaves_no_trace: bool  # Once undone. It draws no sequence value, and sends no notice.
    query: Plan | None  # The logical plan, if running it a second time would do no harm.
    is_all_columnar: bool  # The result is made of one Columnar node's columns.
    # What it was made for:
    catalog: Catalog
    plan_key: str
    statistics: dict[int, TableStatistics]  # Those that it was planned with, by storage id.
    types: list[SqlType]
    pinned: list[tuple[int, str]]  # Each literal that is part of the plan: its index and text.
    # How its arguments are made:
    converters: list[Callable[[Any], Value]]
    lifted: list[tuple[int, Callable[[str], Value]]]


class Template:
    __slots__ = ("is_plannable", "last_types", "needs_transaction", "only_writes", "plans")

    def __init__(self) -> None:
        self.plans: list[Prepared] = []  # Replaced, never changed, since threads share it.
        self.is_plannable = False  # Known to be a query, INSERT, UPDATE or DELETE.
        self.last_types: list[SqlType] = []  # Of the parameters, when a plan was last sought.
        self.only_writes = False  # True of its last plan.
        self.needs_transaction = True  # Until a plan shows otherwise.

    def add(self, prepared: Prepared) -> None:
        current = [plan for plan in self.plans if plan.catalog is prepared.catalog]
        self.plans = [prepared, *current[: _MOST_PLANS - 1]]


class Request:
    """The text of one statement, parsed only if that proves necessary."""

    __slots__ = ("_node", "literals", "offset", "template", "text")

    def __init__(
        self, text: str, offset: int, literals: Sequence[Literal], template: Template
    ) -> None:
        self.text, self.literals, self.template = text, literals, template
        self.offset = offset  # Where it starts in the text that was sent.
        self._node: Statement | None = None

    @classmethod
    def within(cls, text: str, node: Statement) -> Request:
        """A part of a larger statement, parsed with it, so that positions refer to the whole."""
        request = cls(text, 0, (), Template())
        request._node = node
        return request

    def node(self) -> Statement:
        if self._node is None:
            with deep_recursion():
                self._node = parse(self.text)
        return self._node


class StatementCache:
    def __init__(self) -> None:
        self.texts: dict[Hashable, list[Request]] = {}
        self._templates: dict[Hashable, Template] = {}

    def read(self, text: str) -> list[Request]:
        """The statements of a text that `texts` lacks."""
        is_short = len(text) <= _LONGEST_TEXT
        if is_short and (plain := read_plain(text)):
            requests = [self._request(*plain)]
        else:
            requests = [self._read_part(*part) for part in split_statements(text)]
        if is_short and not may_hold_password(text):
            _keep(self.texts, text, requests, _MOST_TEXTS)
        return requests

    def _read_part(self, offset: int, text: str) -> Request:
        if len(text) > _LONGEST_TEXT:
            return Request(text, offset, (), Template())
        return self._request(offset, text, *lift_literals(text))

    def _request(
        self, offset: int, text: str, shape: tuple[str, ...], literals: list[Literal]
    ) -> Request:
        if len(literals) > _MOST_LIFTED:
            shape, literals = (text,), []
        template = self._templates.pop(shape, None) or Template()
        _keep(self._templates, shape, template, _MOST_TEMPLATES)
        return Request(text, offset, literals, template)


def _keep(cache: dict[Hashable, V], key: Hashable, value: V, limit: int) -> None:
    cache[key] = value
    if len(cache) > limit:
        for oldest in list(cache)[: limit // 4]:
            cache.pop(oldest, None)  # Another thread may be making room too.
