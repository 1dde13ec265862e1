"""Creating indexes."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from msgspec.structs import replace

from splicepy.catalog.objects import Index, IndexKey, StoredForm, Table
from splicepy.errors import IntegrityError, SqlState
from splicepy.executor.ddl.context import (
    SchemaChange,
    existing_column,
    invent_name,
    store_expression,
)
from splicepy.executor.write.writer import table_writer
from splicepy.planner.binder.coercion import as_condition, settle
from splicepy.planner.binder.column_names import UNNAMED, column_name
from splicepy.planner.binder.context import Binding
from splicepy.planner.binder.statements import bind_in_table
from splicepy.planner.expression_text import ExpressionPrinter
from splicepy.planner.expressions import Expr, Var
from splicepy.sql.syntax.definitions import CreateIndex
from splicepy.sql.syntax.queries import OrderItem
from splicepy.txn import Isolation
from splicepy.values.routines import Volatility

MAX_INDEX_COLUMNS = 32


def create_index(change: SchemaChange, node: CreateIndex) -> tuple[Table, Index] | None:
    """With CONCURRENTLY the index is only declared; the caller goes on to fill it."""
    table = change.lock_table(node.table)
    check_key_width(len(node.keys) + len(node.include))
    keys = tuple(_key(change, table, item) for item in node.keys)
    predicate = None
    if node.where:
        binding = change.binding()
        value = bind_in_table(node.where.expression, table, "index predicates", binding)
        value = as_condition(binding, value, "WHERE")
        predicate = _immutable(value, node.where.text, binding, "predicate")
    include = tuple(existing_column(table, name, "").id for name in node.include)
    labels = [column_name(item.expression).replace(UNNAMED, "expr") for item in node.keys]
    taken = change.catalog.relations(table.schema_id)
    name = node.name or invent_name(table.name, [*labels, *node.include], "idx", taken)
    if not change.claim(table.schema_id, name, node.if_not_exists):
        return None
    index = Index(
        change.new_id(), name, change.new_storage(), keys, node.unique, include, predicate
    )
    index = replace(index, building=node.concurrently)
    return add_index(change, table, index), index


def check_key_width(columns: int) -> None:
    if columns > MAX_INDEX_COLUMNS:
        message = f"cannot use more than {MAX_INDEX_COLUMNS} columns in an index"
        raise SqlState.TOO_MANY_COLUMNS.error(message)


def plain_keys(table: Table, column_ids: Sequence[int]) -> tuple[IndexKey, ...]:
    return tuple(IndexKey(column_id, table.column(column_id).type) for column_id in column_ids)


def add_index(change: SchemaChange, table: Table, index: Index) -> Table:
    table = replace(table, indexes=(*table.indexes, index))
    change.editor.save(table)
    if index.building:
        return table
    writer, run = table_writer(change.catalog, table), change.run
    with building(index.name):
        for rows in change.newest_rows(table):
            writer.fill_index(run, writer.format.indexes[-1], rows)
    keeps_snapshot = run.transaction.isolation is not Isolation.READ_COMMITTED
    if keeps_snapshot and change.host.manager.last_change(table.storage_id) > run.view.snapshot:
        change.editor.mark_unreadable(index.id)
    return table


@contextmanager
def building(name: str) -> Iterator[None]:
    """Word a duplicate as one among existing rows."""
    try:
        yield
    except IntegrityError as error:
        if error.sqlstate == SqlState.UNIQUE_VIOLATION and error.detail:
            error.message = f'could not create unique index "{name}"'
            error.detail = error.detail.removesuffix("already exists.") + "is duplicated."
        raise


def _key(change: SchemaChange, table: Table, item: OrderItem) -> IndexKey:
    binding = change.binding()
    value = settle(binding, bind_in_table(item.expression, table, "index expressions", binding))
    if isinstance(value, Var):
        source: int | StoredForm = binding.origins[value][1]
    else:
        bare = {var: Var(table.column(c).name) for var, (_, c) in binding.origins.items()}
        text = ExpressionPrinter(change.host, bare).text(value)
        source = _immutable(value, text, binding, "expression")
    return IndexKey(source, value.type, item.descending, item.nulls_first)


def _immutable(value: Expr, text: str, binding: Binding, part: str) -> StoredForm:
    if value.volatility is not Volatility.IMMUTABLE:
        message = f"functions in index {part} must be marked IMMUTABLE"
        raise SqlState.INVALID_OBJECT_DEFINITION.error(message)
    return store_expression(value, text, binding)
