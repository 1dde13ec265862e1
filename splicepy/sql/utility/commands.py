"""Build the trees of transaction control, SET, maintenance, EXPLAIN and COPY."""

from __future__ import annotations

from functools import cache
from typing import Any, TypeAlias

import lark
from msgspec.structs import replace

from splicepy.errors import SqlState, unsupported
from splicepy.sql.identifiers import quote_identifier
from splicepy.sql.syntax.changes import CopyFrom, CopyTo, Merge
from splicepy.sql.syntax.commands import (
    Analyze,
    Begin,
    EndTransaction,
    Execute,
    Explain,
    Savepoint,
    Set,
    SetConstraints,
    SetTransaction,
    Show,
    TransactionModes,
    Vacuum,
)
from splicepy.sql.syntax.definitions import SourceExpression
from splicepy.sql.syntax.queries import Name, Query
from splicepy.sql.utility.builder import Keyword
from splicepy.sql.utility.grammar import Grammar, Source
from splicepy.sql.utility.settings import SETTING_PHRASES, Settings

Option: TypeAlias = tuple[str, str | None]
Options: TypeAlias = tuple[Option, ...]

_BOOLEANS = {"true": True, "on": True, "1": True, "false": False, "off": False, "0": False}
# These say how hard to work, or how much to report on the way.
_ANALYZE_HINTS = ("verbose", "skip_locked")
_VACUUM_HINTS = (
    *_ANALYZE_HINTS,
    "full",
    "freeze",
    "disable_page_skipping",
    "process_toast",
    "truncate",
)


@cache
def grammar() -> Grammar:
    return Grammar(("commands", "settings"), _Commands(), SETTING_PHRASES)


def _file_name(file: tuple[str, ...]) -> str | None:
    if len(file) > 1:
        raise unsupported("COPY with a PROGRAM")
    return None if isinstance(file[0], Keyword) else file[0]


def _switches(statement: str, options: Options, known: tuple[str, ...]) -> dict[str, bool]:
    switches = {}
    for name, value in options:
        if name not in known:
            raise SqlState.SYNTAX_ERROR.error(f'unrecognized {statement} option "{name}"')
        if value is not None and value.lower() not in _BOOLEANS:
            raise SqlState.SYNTAX_ERROR.error(f"{name} requires a Boolean value")
        switches[name] = value is None or _BOOLEANS[value.lower()]
    return switches


@lark.v_args(inline=True)
class _Commands(Settings):
    def begin(self, modes: TransactionModes) -> Begin:
        return Begin(modes)

    def start_transaction(self, modes: TransactionModes) -> Begin:
        return Begin(modes, "START TRANSACTION")

    def commit(self, chain: str) -> EndTransaction:
        return EndTransaction(True, chain == "and chain")

    def rollback(self, chain: str) -> EndTransaction:
        return EndTransaction(False, chain == "and chain")

    def define_savepoint(self, name: str) -> Savepoint:
        return Savepoint("define", name)

    def release_savepoint(self, name: str) -> Savepoint:
        return Savepoint("release", name)

    def rollback_savepoint(self, name: str) -> Savepoint:
        return Savepoint("rollback", name)

    def set_local(self, statement: Set | SetTransaction) -> Set | SetTransaction:
        if isinstance(statement, Set):
            return replace(statement, local=True)
        if statement.session_default:
            raise unsupported("SET LOCAL SESSION CHARACTERISTICS")
        return statement

    def set_constraints(self, *parts: Any) -> SetConstraints:
        return SetConstraints(parts[0] if len(parts) > 1 else (), parts[-1] == "deferred")

    def show(self, name: str | None) -> Show:
        return Show(name)

    def option(self, name: str, value: str | None = None) -> Option:
        return "analyze" if name == "analyse" else str(name), None if value is None else str(value)

    def flags(self, *names: str) -> Options:
        return tuple(map(self.option, names))

    def table(self, name: Name, columns: tuple[str, ...] | None) -> Name:
        if columns:
            raise unsupported("a column list in ANALYZE", name.position)
        return name

    def analyze(self, options: Options, tables: tuple[Name, ...]) -> Analyze:
        _switches("ANALYZE", options, _ANALYZE_HINTS)
        return Analyze(tables)

    def vacuum(self, options: Options, tables: tuple[Name, ...]) -> Vacuum:
        options = tuple(
            option for option in options if option[0] not in ("parallel", "index_cleanup")
        )
        switches = _switches("VACUUM", options, ("analyze", *_VACUUM_HINTS))
        return Vacuum(tables, switches.get("analyze", False))

    def explain(self, options: Options, source: Source) -> Explain:
        for name, value in options:
            if name == "format" and (value or "").lower() != "text":
                if value not in ("json", "xml", "yaml"):
                    raise SqlState.INVALID_PARAMETER_VALUE.error(
                        f'unrecognized value for EXPLAIN option "format": "{value or ""}"'
                    )
                raise unsupported(f"EXPLAIN (FORMAT {value.upper()})")
        missing = ("verbose", "buffers", "wal", "settings")
        options = tuple(option for option in options if option[0] != "format")
        switches = _switches(
            "EXPLAIN", options, ("analyze", "costs", "timing", "summary", *missing)
        )
        for name in filter(switches.get, missing):
            raise unsupported(f"EXPLAIN ({name.upper()})")
        analyze = switches.get("analyze", False)
        if switches.get("timing") and not analyze:
            raise SqlState.INVALID_PARAMETER_VALUE.error("EXPLAIN option TIMING requires ANALYZE")
        timing = switches.get("timing", True) and switches.get("summary", True)
        return Explain(source.tree, analyze, switches.get("costs", True), timing)

    def explained_execute(self, name: str, *arguments: SourceExpression) -> Source:
        return Source(Execute(name, tuple(each.expression for each in arguments)), "")

    def unexplained(self, *parts: object) -> None:
        self.refuse(*parts, prefix="EXPLAIN ")

    def copy(
        self,
        binary: Options,
        table: Name,
        columns: tuple[Name, ...] | None,
        direction: Keyword,
        file: tuple[str, ...],
        delimiters: tuple[str, ...],
        options: Options,
        condition: tuple[Keyword, SourceExpression] | None,
    ) -> CopyFrom | CopyTo:
        older = [("format", "binary") for _ in binary] + [("delimiter", d) for d in delimiters]
        options = (*older, *options)
        if direction == "from":
            where = condition[1].expression if condition else None
            return CopyFrom(table, columns or (), options, _file_name(file), where)
        if condition:
            raise SqlState.SYNTAX_ERROR.error(
                "WHERE clause not allowed with COPY TO", position=condition[0].position
            )
        return CopyTo(table, columns or (), options, _file_name(file))

    def copy_query(self, source: Source, file: tuple[str, ...], options: Options) -> CopyTo:
        if isinstance(source.tree, Merge):
            raise unsupported("MERGE in COPY")
        if not isinstance(source.tree, Query) and not source.tree.returning:
            raise SqlState.FEATURE_NOT_SUPPORTED.error("COPY query must have a RETURNING clause")
        return CopyTo(source.tree, (), options, _file_name(file))

    def copy_columns(self, names: tuple[str, ...]) -> tuple[Name, ...]:
        return tuple(map(Name, names))

    def column_list(self, *names: str) -> str:
        """In the form that `split_identifiers` reads."""
        return ",".join(map(quote_identifier, names))

    def old_format(self, name: str) -> Option:
        return self.option("format", name)

    def old_flag(self, name: str) -> Option:
        return self.option(name)

    def old_string(self, name: str, *rest: str) -> Option:
        return self.option(name, rest[-1])

    def old_force(self, *parts: Any) -> Option:
        *words, columns = parts
        return self.option("_".join(words), "*" if columns == "*" else self.column_list(*columns))
