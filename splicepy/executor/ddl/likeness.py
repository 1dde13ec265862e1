"""LIKE in CREATE TABLE."""

from __future__ import annotations

from msgspec.structs import replace

from splicepy.catalog.objects import EXTERNAL_KINDS, Index, StoredForm, Table, View
from splicepy.executor.ddl.columns import new_column, with_column
from splicepy.executor.ddl.context import SchemaChange, claim_constraint, invent_name
from splicepy.executor.ddl.forms import copied, parse_expression
from splicepy.executor.ddl.indexes import distinct_labels, key_label
from splicepy.executor.ddl.keys import refuse_second_primary_key, with_primary_key
from splicepy.executor.ddl.sequences import identity_sequence, sequence_default
from splicepy.sql.syntax.definitions import KeyConstraint, LikeTable, SequenceOptions


class Likeness:
    def __init__(self, change: SchemaChange, node: LikeTable) -> None:
        source = change.resolve(node.table, "table", "view", "materialized view", *EXTERNAL_KINDS)
        assert isinstance(source, Table | View)
        self._change, self._source, self._including = change, source, node.including
        self._ids: dict[int, int] = {}  # From each of the source's columns to its copy.

    def _comment(self, text: str | None) -> str | None:
        return text if "comments" in self._including else None

    def _form(self, table: Table, stored: StoredForm) -> StoredForm:
        assert isinstance(self._source, Table)
        return copied(stored, self._source, table.id, self._ids)

    def with_columns(self, table: Table) -> Table:
        source, including = self._source, self._including
        self._ids = {c.id: number for number, c in enumerate(source.columns, table.next_column_id)}
        for model in source.columns:
            column = new_column(table, model.name, model.type)
            column = replace(column, not_null=model.not_null, comment=self._comment(model.comment))
            if model.identity:
                if "identity" in including:
                    old = identity_sequence(self._change.catalog, source.id, model)
                    numbers = old.start, old.increment, old.minimum, old.maximum
                    options = SequenceOptions(None, *numbers, old.cycle, cache=old.cache)
                    default = sequence_default(self._change, table, column, options)
                    column = replace(column, default=default, identity=model.identity)
            elif model.generated and "generated" in including:
                column = replace(column, generated=self._form(table, model.generated))
            elif "defaults" in including:
                column = replace(column, default=model.default)
            table = with_column(table, column)
        return table

    def with_constraints(self, table: Table) -> Table:
        source = self._source
        if isinstance(source, View):
            return table
        for check in source.checks if "constraints" in self._including else ():
            claim_constraint(table, check.name)
            condition, comment = self._form(table, check.condition), self._comment(check.comment)
            check = replace(check, condition=condition, comment=comment, not_valid=False)
            table = replace(table, checks=(*table.checks, check))
        if "indexes" not in self._including:
            return table
        if source.primary_key_name:
            key, include = (
                tuple(source.column(each).name for each in ids)
                for ids in (source.key, source.primary_key_include)
            )
            node = KeyConstraint(None, key, primary=True, include=include)
            table = with_primary_key(self._change, table, node)
            table = replace(
                table, primary_index_comment=self._comment(source.primary_index_comment)
            )
        for index in source.indexes:
            table = replace(table, indexes=(*table.indexes, self._index(table, index)))
        return table

    def _index(self, table: Table, model: Index) -> Index:
        change, keys, labels = self._change, [], []
        for key in model.keys:
            if isinstance(key.source, int):
                keys.append(replace(key, source=self._ids[key.source]))
                labels.append(table.column(self._ids[key.source]).name)
            else:
                keys.append(replace(key, source=self._form(table, key.source)))
                labels.append(key_label(parse_expression(key.source.text)))
        include = tuple(self._ids[each] for each in model.include)
        labels += [table.column(each).name for each in include]
        suffix = "key" if model.is_constraint else "idx"
        if model.primary:
            refuse_second_primary_key(table)
            labels, suffix = [], "pkey"
        taken = change.catalog.relations(table.schema_id), [i.name for i in table.indexes]
        return replace(
            model,
            id=change.new_id(),
            name=invent_name(
                table.name, distinct_labels(labels), suffix, *taken, table.constraint_names
            ),
            storage_id=change.storage_like(model),
            keys=tuple(keys),
            include=include,
            predicate=model.predicate and self._form(table, model.predicate),
            building=False,
            comment=self._comment(model.comment),
            constraint_comment=None,
        )
