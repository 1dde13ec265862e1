"""INSERT, UPDATE, DELETE and MERGE. sqlglot's own rules take clauses in any order, or twice."""

from __future__ import annotations

from typing import Any

from sqlglot import exp

from splicepy.errors import SqlState
from splicepy.sql.cursor import is_name
from splicepy.sql.expressions.operands import read_index_key, read_subscripts
from splicepy.sql.expressions.operators import read_collation
from splicepy.sql.queries.selects import SelectParser
from splicepy.sql.syntax.changes import (
    Assignment,
    MergeClause,
    MergeDelete,
    MergeInsert,
    MergeUpdate,
    OnConflict,
    RowAssignment,
)
from splicepy.sql.syntax.queries import (
    Alias,
    Expression,
    Name,
    RowConstructor,
    ScalarSubquery,
    Slice,
    TableReference,
)

_Column = tuple[Name, tuple[Expression | Slice, ...]]


class ChangeParser(SelectParser):
    def _parse_plannable(self, *, outermost: bool = False) -> exp.Expr:
        reader = self.reader
        common_tables = self._parse_with()
        if reader.take("merge"):
            return self._parse_merge_after(common_tables)
        change: exp.Expr
        if reader.take("insert"):
            change = self._parse_insert()
        elif reader.take("update"):
            change = self._parse_update()
        elif reader.take("delete"):
            change = self._parse_delete()
        else:
            if outermost:
                self.main_select = reader.index
                while reader.tokens[self.main_select].key == "(":
                    self.main_select += 1
            return self._parse_query_after(common_tables)
        change.set("with_", common_tables)
        if reader.take("returning"):
            change.set("returning", self._parse_csv(self._parse_expression))
        return change

    def _parse_insert(self) -> exp.Insert:
        reader = self.reader
        reader.expect("into")
        name = reader.object_name()
        target = TableReference(name, Alias(reader.name()) if reader.take("as") else None)
        insert = exp.Insert(this=target)
        if reader.take("default"):
            reader.expect("values")
        else:
            if reader.key == "(" and reader.peek().key != "(" and not reader.at_enclosed_query():
                insert.set("columns", self._inserted_columns(target))
            insert.set("overriding", self._overriding())
            insert.set("expression", self._parse_statement())
        if reader.key == "on":
            insert.set("conflict", self._on_conflict(target))
        return insert

    def _overriding(self) -> str | None:
        if not self.reader.take("overriding"):
            return None
        whose = self.reader.expect_any("system", "user")
        self.reader.expect("value")
        return whose

    def _on_conflict(self, target: TableReference) -> OnConflict:
        reader = self.reader
        position = reader.advance().position
        reader.expect("conflict")
        keys: tuple[Expression, ...] = ()
        predicate = constraint = None
        if reader.key == "(":
            keys = reader.enclosed(lambda: reader.separated(self._conflict_key))
            predicate = reader.expression() if reader.take("where") else None
        elif reader.take("on"):
            reader.expect("constraint")
            constraint = reader.name()
        reader.expect("do")
        if reader.expect_any("nothing", "update") == "nothing":
            return OnConflict(keys, predicate, constraint, position=position)
        assignments = self._set_clause(target)
        where = reader.expression() if reader.take("where") else None
        if not keys and not constraint:
            error = SqlState.SYNTAX_ERROR.error(
                "ON CONFLICT DO UPDATE requires inference specification or constraint name",
                hint="For example, ON CONFLICT (column_name).",
                position=position,
            )
            reader.defer(error)
        return OnConflict(keys, predicate, constraint, assignments, where, position)

    def _conflict_key(self) -> Expression:
        reader = self.reader
        key = read_index_key(reader)
        if reader.take("collate"):
            read_collation(reader)
        if is_name(reader.token) and reader.key != "nulls":
            reader.refuse("an operator class in ON CONFLICT", reader.object_name().position)
            if reader.key == "(":
                reader.skip_enclosed()
        position, direction = reader.token.position, reader.take_any("asc", "desc")
        if (reader.take("nulls") and reader.expect_any("first", "last")) or direction:
            clause = "ASC/DESC" if direction else "NULLS FIRST/LAST"
            message = f"{clause} is not allowed in ON CONFLICT clause"
            reader.defer(SqlState.INVALID_COLUMN_REFERENCE.error(message, position=position))
        return key

    def _parse_merge_after(self, common_tables: exp.With | None) -> exp.Merge:
        reader = self.reader
        reader.expect("into")
        target = self._target()
        reader.expect("using")
        source = self._parse_joined()
        reader.expect("on")
        on = self._parse_disjunction()
        clauses: list[MergeClause] = []
        settled: set[bool] = set()
        while not clauses or reader.key == "when":
            clause = self._merge_clause(target)
            if clause.matched in settled:
                message = "unreachable WHEN clause specified after unconditional WHEN clause"
                reader.defer(SqlState.SYNTAX_ERROR.error(message))
            if clause.condition is None:
                settled.add(clause.matched)
            clauses.append(clause)
        if common_tables and common_tables.args["recursive"]:
            message = "WITH RECURSIVE is not supported for MERGE statement"
            reader.defer(SqlState.SYNTAX_ERROR.error(message))
        return exp.Merge(
            this=target, using=source, on=on, whens=tuple(clauses), with_=common_tables
        )

    def _merge_clause(self, target: TableReference) -> MergeClause:
        reader = self.reader
        reader.expect("when")
        matched = not reader.take("not")
        reader.expect("matched")
        condition = reader.expression() if reader.take("and") else None
        reader.expect("then")
        verb = reader.expect_any("do", *(("update", "delete") if matched else ("insert",)))
        if verb == "do":
            reader.expect("nothing")
            return MergeClause(matched, condition, None)
        if verb == "insert":
            return MergeClause(matched, condition, self._merge_insert(target))
        action = MergeDelete() if verb == "delete" else MergeUpdate(self._set_clause(target))
        return MergeClause(matched, condition, action)

    def _merge_insert(self, target: TableReference) -> MergeInsert:
        reader = self.reader
        if reader.take("default"):
            reader.expect("values")
            return MergeInsert((), None)
        columns = self._inserted_columns(target) if reader.key == "(" else ()
        whose = self._overriding()
        reader.expect("values")
        values = reader.enclosed(reader.expressions)
        return MergeInsert(columns, values, whose == "system", whose == "user")

    def _parse_update(self) -> exp.Update:
        target = self._target()
        return exp.Update(
            this=target,
            assignments=self._set_clause(target),
            from_=self._parse_from(),
            where=self._parse_filter(),
        )

    def _parse_delete(self, alias_tokens: Any = None) -> exp.Delete:
        self.reader.expect("from")
        target = self._target()
        sources = self._parse_sources() if self.reader.take("using") else None
        return exp.Delete(this=target, using=sources, where=self._parse_filter())

    def _parse_filter(self) -> exp.Where | None:
        reader = self.reader
        if not reader.at("where", "current", "of"):
            return self._parse_where()
        reader.refuse("WHERE CURRENT OF")
        reader.expect("where", "current", "of")
        reader.name()
        return None

    def _target(self) -> TableReference:
        reader = self.reader
        name = reader.relation()
        has_alias = reader.take("as") or (is_name(reader.token) and reader.key != "set")
        return TableReference(name, Alias(reader.name()) if has_alias else None)

    def _inserted_columns(self, target: TableReference) -> tuple[Name, ...]:
        return self._whole_columns(self._target_columns(target), "INSERT")

    def _whole_columns(self, columns: tuple[_Column, ...], place: str) -> tuple[Name, ...]:
        for name, subscripts in columns:
            if subscripts:
                self.reader.refuse(f"a subscript in the column list of {place}", name.position)
        return tuple(name for name, _ in columns)

    def _target_columns(self, target: TableReference) -> tuple[_Column, ...]:
        reader = self.reader
        return reader.enclosed(lambda: reader.separated(lambda: self._target_column(target)))

    def _target_column(self, target: TableReference) -> _Column:
        reader = self.reader
        token = reader.require(is_name)
        if reader.key == "." and token.value == (target.alias or target.name).name:
            error = SqlState.UNDEFINED_COLUMN.error(
                f'column "{token.value}" of relation "{target.name.name}" does not exist',
                hint="Name a target column without its table.",
                position=token.position,
            )
            reader.defer(error)
        subscripts = read_subscripts(reader)
        while reader.key == ".":
            reader.refuse("assigning to a field of a column", reader.advance().position)
            reader.label()
            read_subscripts(reader)
        return Name(token.value, None, token.position), subscripts

    def _set_clause(self, target: TableReference) -> tuple[Assignment | RowAssignment, ...]:
        self.reader.expect("set")
        groups = self.reader.separated(lambda: self._assignments(target))
        return tuple(assignment for group in groups for assignment in group)

    def _assignments(self, target: TableReference) -> list[Assignment | RowAssignment]:
        reader = self.reader
        is_list = reader.key == "("
        columns = self._target_columns(target) if is_list else (self._target_column(target),)
        reader.expect("=")
        position, source = reader.token.position, reader.expression()
        if not is_list:
            return [Assignment(columns[0][0], source, columns[0][1])]
        if isinstance(source, ScalarSubquery):
            names = self._whole_columns(columns, "SET (...) = (SELECT ...)")
            return [RowAssignment(names, source.query, position)]
        if not isinstance(source, RowConstructor):
            reader.refuse("assigning a list of columns from anything but a row", position)
        elif len(source.items) != len(columns):
            message = "number of columns does not match number of values"
            reader.defer(SqlState.SYNTAX_ERROR.error(message, position=position))
        else:
            pairs = zip(columns, source.items, strict=True)
            return [Assignment(name, value, subscripts) for (name, subscripts), value in pairs]
        return []
