"""Build the trees of transaction control, SET, maintenance, EXPLAIN and COPY."""

from __future__ import annotations

from functools import cache
from typing import Any, TypeAlias

import lark
from msgspec.structs import replace

from splicepy.errors import SqlState, unsupported
from splicepy.sql.cursor import is_label
from splicepy.sql.identifiers import KEYWORDS, quote_identifier
from splicepy.sql.reader import PLANNABLE_STARTS, StatementReader
from splicepy.sql.syntax.changes import CopyFrom
from splicepy.sql.syntax.commands import (
    Analyze,
    Begin,
    EndTransaction,
    Explain,
    Plannable,
    Reset,
    Savepoint,
    Set,
    SetTransaction,
    Show,
    Statement,
    TransactionModes,
    Vacuum,
)
from splicepy.sql.syntax.queries import Name
from splicepy.sql.utility.grammar import Builder, Grammar, Keyword, Phrase

Option: TypeAlias = tuple[str, str | None]
Options: TypeAlias = tuple[Option, ...]

_PHRASE_VARIABLES = {
    "all": None,
    "time": "timezone",
    "transaction": "transaction_isolation",
    "session": "session_authorization",
}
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


def read_command(reader: StatementReader) -> Statement:
    statement: Statement = _grammar().read(reader)
    return statement


@cache
def _grammar() -> Grammar:
    plannable = Phrase(lambda token: token.key in PLANNABLE_STARTS, StatementReader.plannable)
    zone = Phrase(
        lambda token: is_label(token) and token.key not in KEYWORDS, StatementReader.label
    )
    return Grammar("commands.lark", _Commands(), {"PLANNABLE": plannable, "ZONE_NAME": zone})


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
class _Commands(Builder):
    def modes(self, *modes: str) -> TransactionModes:
        isolation = read_only = None
        for mode in modes:
            if mode.startswith("isolation"):
                isolation = mode.removeprefix("isolation level ")
            elif mode.startswith("read"):
                read_only = mode == "read only"
        return TransactionModes(isolation, read_only)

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

    def set_transaction(self, modes: TransactionModes) -> SetTransaction:
        return SetTransaction(modes)

    def set_characteristics(self, modes: TransactionModes) -> SetTransaction:
        return SetTransaction(modes, session_default=True)

    def set(self, name: str, *values: str) -> Set:
        return Set(name, tuple(map(str, values)))

    def set_time_zone(self, *values: str) -> Set:
        return Set("timezone", values)

    def set_schema(self, value: str) -> Set:
        return Set("search_path", (value,))

    def set_names(self, *values: str) -> Set:
        return Set("client_encoding", values)

    def set_local(self, statement: Set | SetTransaction) -> Set | SetTransaction:
        if isinstance(statement, Set):
            return replace(statement, local=True)
        if statement.session_default:
            raise unsupported("SET LOCAL SESSION CHARACTERISTICS")
        return statement

    def refuse_setting(self, *parts: object) -> None:
        self.refuse(*parts, prefix="SET ")

    def reset(self, name: str | None) -> Reset:
        return Reset(name)

    def show(self, name: str | None) -> Show:
        return Show(name)

    def phrase_variable(self, first: str, *_: str) -> str | None:
        return _PHRASE_VARIABLES[first]

    def dotted(self, *parts: str) -> str:
        return ".".join(parts).lower()  # Settings ignore case even when quoted.

    def number(self, *parts: str) -> str:
        return "".join(parts).removeprefix("+")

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

    def explain(self, options: Options, statement: Plannable) -> Explain:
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
        return Explain(statement, analyze, switches.get("costs", True), timing)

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
        condition: object,
    ) -> CopyFrom:
        if direction == "to":
            raise unsupported("COPY TO", direction.position)
        if len(file) > 1 or not isinstance(file[0], Keyword):
            raise unsupported("COPY from a file or a program", direction.position)
        if condition:
            raise unsupported("COPY FROM ... WHERE")
        older = [("format", "binary") for _ in binary] + [("delimiter", d) for d in delimiters]
        return CopyFrom(table, columns or (), (*older, *options))

    def copy_query(self) -> None:
        raise unsupported("COPY TO")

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
