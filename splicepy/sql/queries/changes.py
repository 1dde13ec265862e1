"""INSERT, UPDATE and DELETE. sqlglot's own rules take their clauses in any order, or twice."""

from __future__ import annotations

from typing import Any

from sqlglot import exp

from splicepy.errors import SqlState, unsupported
from splicepy.sql.cursor import is_name
from splicepy.sql.expressions.operands import refuse_selectors
from splicepy.sql.queries.selects import SelectParser
from splicepy.sql.syntax.changes import Assignment
from splicepy.sql.syntax.queries import Alias, Name, RowConstructor, ScalarSubquery, TableReference


class ChangeParser(SelectParser):
    def _parse_plannable(self) -> exp.Expr:
        reader = self.reader
        common_tables = self._parse_with()
        if reader.key == "merge":
            raise unsupported("MERGE", reader.token.position)
        change: exp.Expr
        if reader.take("insert"):
            change = self._parse_insert()
        elif reader.take("update"):
            change = self._parse_update()
        elif reader.take("delete"):
            change = self._parse_delete()
        else:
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
                insert.set("columns", self._target_columns(target))
            if reader.take("overriding"):
                if reader.key == "user":
                    reader.refuse("OVERRIDING USER VALUE")
                reader.expect_any("system", "user")
                reader.expect("value")
                insert.set("overriding", True)
            insert.set("expression", self._parse_statement())
        if reader.key == "on":
            reader.refuse("ON CONFLICT")
            reader.expect("on", "conflict")
            reader.skip_statement()
        return insert

    def _parse_update(self) -> exp.Update:
        reader = self.reader
        target = self._target()
        reader.expect("set")
        groups = reader.separated(lambda: self._assignments(target))
        assignments = tuple(assignment for group in groups for assignment in group)
        return exp.Update(
            this=target,
            assignments=assignments,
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

    def _target_columns(self, target: TableReference) -> tuple[Name, ...]:
        reader = self.reader
        return reader.enclosed(lambda: reader.separated(lambda: self._target_column(target)))

    def _target_column(self, target: TableReference) -> Name:
        reader = self.reader
        token = reader.require(is_name)
        if reader.key == "." and token.value == (target.alias or target.name).name:
            error = SqlState.UNDEFINED_COLUMN.error(
                f'column "{token.value}" of relation "{target.name.name}" does not exist',
                hint="Name a target column without its table.",
                position=token.position,
            )
            reader.defer(error)
        refuse_selectors(reader)
        return Name(token.value, None, token.position)

    def _assignments(self, target: TableReference) -> list[Assignment]:
        reader = self.reader
        is_list = reader.key == "("
        columns = self._target_columns(target) if is_list else (self._target_column(target),)
        reader.expect("=")
        position, source = reader.token.position, reader.expression()
        if not is_list:
            return [Assignment(columns[0], source)]
        if isinstance(source, ScalarSubquery):
            reader.refuse("assigning several columns from a subquery", position)
        elif not isinstance(source, RowConstructor):
            reader.refuse("assigning a list of columns from anything but a row", position)
        elif len(source.items) != len(columns):
            message = "number of columns does not match number of values"
            reader.defer(SqlState.SYNTAX_ERROR.error(message, position=position))
        else:
            return list(map(Assignment, columns, source.items))
        return []
