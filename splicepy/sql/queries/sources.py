"""The FROM clause. sqlglot's own rules take any word as an alias and any join without ON."""

from __future__ import annotations

from typing import Any

from sqlglot import exp

from splicepy.errors import SqlState
from splicepy.sql.cursor import is_name
from splicepy.sql.expressions.operands import read_windowless_call
from splicepy.sql.expressions.type_names import starts_type
from splicepy.sql.limits import MAX_DEPTH, too_deep
from splicepy.sql.queries.bridge import BridgedParser, Finished
from splicepy.sql.syntax.queries import Alias, FunctionCall, FunctionTable, Name, TableReference

_JOIN_STARTS = frozenset({"join", "inner", "left", "right", "full", "cross", "natural"})


class SourceParser(BridgedParser):
    def _parse_from(self, *_: Any, **__: Any) -> exp.From | None:
        return self._parse_sources() if self.reader.take("from") else None

    def _parse_sources(self) -> exp.From:
        return exp.From(expressions=self._parse_csv(self._parse_joined))

    def _parse_joined(self) -> exp.Expr:
        """A source, with the joins that follow it in `joins`."""
        reader = self.reader
        reader.nesting += 1
        if reader.nesting > MAX_DEPTH:
            raise too_deep()
        source = self._parse_source()
        for count, join in enumerate(self._parse_joins()):
            if count > MAX_DEPTH:
                raise too_deep()
            source.append("joins", join)
        reader.nesting -= 1
        return source

    def _parse_join(self, *_: Any, **__: Any) -> exp.Join | None:
        reader = self.reader
        if reader.key not in _JOIN_STARTS:
            return None
        method = reader.take_any("natural", "cross")
        kind = None if method == "cross" else reader.take_any("inner", "left", "right", "full")
        if kind not in (None, "inner"):
            reader.take("outer")
        reader.expect("join")
        if method:
            return exp.Join(this=self._parse_source(), kind=kind, method=method)
        # Joins before the condition belong to the right side: a JOIN b JOIN c ON x ON y.
        join = exp.Join(this=self._parse_joined(), kind=kind)
        if reader.expect_any("on", "using") == "on":
            join.set("on", self._parse_disjunction())
        else:
            join.set("using", reader.names())
            if reader.take("as"):
                reader.refuse("an alias for JOIN ... USING")
                reader.name()
        return join

    def _parse_source(self) -> exp.Expr:
        reader = self.reader
        if reader.take("lateral"):
            if reader.key == "(":
                return exp.Lateral(this=self._parse_derived_table())
            return self._parse_named_source(lateral=True)
        if reader.at_enclosed_query():
            return self._parse_derived_table()
        if reader.take("("):
            inner = self._parse_joined()
            is_bare_join = isinstance(inner, exp.Paren) and not inner.args["alias"]
            if not inner.args.get("joins") and not is_bare_join:
                raise reader.syntax_error()
            reader.expect(")")
            return exp.Paren(this=inner, alias=self._parse_source_alias())
        return self._parse_named_source(lateral=False)

    def _parse_derived_table(self) -> exp.Subquery:
        reader = self.reader
        position, what = reader.token.position, reader.peek().key
        query = self._parse_wrapped(self._parse_statement)
        alias = self._parse_source_alias()
        if not alias:
            what, example = ("VALUES", "VALUES") if what == "values" else ("subquery", "SELECT")
            raise SqlState.SYNTAX_ERROR.error(
                f"{what} in FROM must have an alias",
                hint=f"For example, FROM ({example} ...) [AS] foo.",
                position=position,
            )
        return exp.Subquery(this=query, alias=alias)

    def _parse_named_source(self, *, lateral: bool) -> Finished:
        reader = self.reader
        position = reader.token.position
        if reader.key == "only" and not lateral:
            return self._parse_table_reference(reader.relation())
        if reader.at("rows", "from"):
            reader.refuse("ROWS FROM")
            reader.expect("rows", "from")
            reader.skip_enclosed()
            return self._parse_function_table(FunctionCall(""))
        source = read_windowless_call(reader)
        if isinstance(source, Name):
            if lateral:
                raise reader.syntax_error()
            reader.take("*")
            return self._parse_table_reference(source)
        if not isinstance(source, FunctionCall):
            reader.refuse("CAST in FROM", position)
            source = FunctionCall("")
        return self._parse_function_table(source)

    def _parse_function_table(self, call: FunctionCall) -> Finished:
        reader = self.reader
        if reader.at("with", "ordinality"):
            reader.refuse("WITH ORDINALITY")
            reader.expect("with", "ordinality")
        # Column definitions, as in `AS t (a int)`, are for functions that return records.
        ahead = reader.key == "as"
        opening = ahead + is_name(reader.peek(ahead))
        if opening and reader.peek(opening).key == "(" and starts_type(reader.peek(opening + 2)):
            reader.refuse("a column definition list")
            self._advance(opening)
            reader.skip_enclosed()
            return Finished(this=FunctionTable(call))
        return Finished(this=FunctionTable(call, self._parse_source_alias()))

    def _parse_table_reference(self, name: Name) -> Finished:
        reader = self.reader
        alias, as_of = self._parse_source_alias(), None
        if self._at_system_time():
            reader.expect("as", "of", "system", "time")
            as_of = reader.expression()
            alias = alias or self._parse_source_alias()
        if reader.key == "tablesample":
            reader.refuse("TABLESAMPLE", reader.advance().position)
            read_windowless_call(reader)
            if reader.take("repeatable"):
                reader.skip_enclosed()
        return Finished(this=TableReference(name, alias, as_of))

    def _at_system_time(self) -> bool:
        return self.reader.at("as", "of", "system")

    def _parse_source_alias(self) -> Alias | None:
        reader = self.reader
        if self._at_system_time() or not (reader.take("as") or is_name(reader.token)):
            return None
        return self._read_alias()

    def _read_alias(self) -> Alias:
        reader = self.reader
        return Alias(reader.name(), reader.names() if reader.key == "(" else ())
