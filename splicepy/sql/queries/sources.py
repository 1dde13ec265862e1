"""The FROM clause. sqlglot's own rules take any word as an alias and any join without ON."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from msgspec.structs import replace
from sqlglot import exp

from splicepy.errors import SqlState
from splicepy.sql.cursor import is_name
from splicepy.sql.expressions.operands import read_windowless_call
from splicepy.sql.expressions.operators import read_collation
from splicepy.sql.expressions.type_names import read_type, starts_type
from splicepy.sql.limits import MAX_DEPTH, too_deep
from splicepy.sql.queries.bridge import BridgedParser, Finished
from splicepy.sql.syntax.queries import (
    Alias,
    FunctionCall,
    FunctionTable,
    Name,
    RowsFrom,
    Sample,
    TableReference,
    TypedName,
)

_JOIN_STARTS = frozenset({"join", "inner", "left", "right", "full", "cross", "natural"})


def _unnested(function: FunctionTable) -> list[FunctionTable]:
    """A plain `unnest(a, b)` stands for one call with each array."""
    call = function.call
    plain = FunctionCall("unnest", call.arguments, position=call.position)
    if len(call.arguments) < 2 or function.definitions or call != plain:
        return [function]
    return [FunctionTable(replace(call, arguments=(array,))) for array in call.arguments]


class SourceParser(BridgedParser):
    def _parse_from(self, *_: Any, **__: Any) -> exp.From | None:
        return self._parse_sources() if self.reader.take("from") else None

    def _parse_sources(self) -> exp.From:
        return exp.From(expressions=self._parse_chain(self._parse_joined))

    def _parse_chain(self, parse: Callable[[], exp.Expr]) -> list[exp.Expr]:
        """A list whose items each add a level to the plan."""
        items = [parse()]
        while self.reader.take(","):
            if len(items) >= MAX_DEPTH:
                raise too_deep()
            items.append(parse())
        return items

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
                join.set("using_alias", reader.name())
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
        if reader.take_words("rows from"):
            functions = reader.enclosed(lambda: reader.separated(self._read_listed_function))
            return self._parse_function_table(functions)
        source = read_windowless_call(reader)
        if isinstance(source, Name):
            if lateral:
                raise reader.syntax_error()
            reader.take("*")
            return self._parse_table_reference(source)
        return self._parse_function_table((FunctionTable(self._as_call(source, position)),))

    def _as_call(self, source: object, position: int) -> FunctionCall:
        if isinstance(source, FunctionCall):
            return source
        self.reader.refuse("CAST or GROUPING in FROM", position)
        return FunctionCall("")

    def _read_listed_function(self) -> FunctionTable:
        reader = self.reader
        position, source = reader.token.position, read_windowless_call(reader)
        if isinstance(source, Name):
            raise reader.syntax_error()
        definitions = self._read_definitions() if reader.take("as") else ()
        return FunctionTable(self._as_call(source, position), definitions=definitions)

    def _parse_function_table(self, functions: tuple[FunctionTable, ...]) -> Finished:
        reader = self.reader
        functions = tuple(each for function in functions for each in _unnested(function))
        ordinality = reader.take_words("with ordinality")
        # Column definitions, as in `AS t (a int)`, are for functions that return records.
        ahead = reader.key == "as"
        opening = ahead + is_name(reader.peek(ahead))
        if opening and reader.peek(opening).key == "(" and starts_type(reader.peek(opening + 2)):
            reader.take("as")
            alias = Alias(reader.name()) if reader.key != "(" else None
            if len(functions) > 1 or functions[0].definitions or ordinality:
                message = "a column definition list must follow its one function directly"
                hint = "Put a column definition list for each function inside ROWS FROM()."
                position = reader.token.position
                reader.defer(SqlState.SYNTAX_ERROR.error(message, hint=hint, position=position))
            functions = (replace(functions[0], definitions=self._read_definitions()),)
        else:
            alias = self._parse_source_alias()
        if len(functions) > 1:
            return Finished(this=RowsFrom(functions, alias, ordinality))
        return Finished(this=replace(functions[0], alias=alias, ordinality=ordinality))

    def _read_definitions(self) -> tuple[TypedName, ...]:
        return self.reader.enclosed(lambda: self.reader.separated(self._read_definition))

    def _read_definition(self) -> TypedName:
        reader = self.reader
        definition = TypedName(reader.name(), read_type(reader))
        if reader.take("collate"):
            read_collation(reader)
        return definition

    def _parse_table_reference(self, name: Name) -> Finished:
        reader = self.reader
        alias, as_of = self._parse_source_alias(), None
        if self._at_system_time():
            reader.expect("as", "of", "system", "time")
            as_of = reader.expression()
            alias = alias or self._parse_source_alias()
        sample = self._read_sample() if reader.take("tablesample") else None
        return Finished(this=TableReference(name, alias, as_of, sample))

    def _read_sample(self) -> Sample:
        reader = self.reader
        name = reader.object_name()
        arguments = reader.enclosed(reader.expressions)
        method = FunctionCall(name.name, arguments, name.schema, position=name.position)
        seed = reader.enclosed(reader.expression) if reader.take("repeatable") else None
        return Sample(method, seed)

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
