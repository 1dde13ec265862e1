"""Creating and rebuilding indexes."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import count

from msgspec.structs import replace

from splicepy.catalog.catalog import Catalog
from splicepy.catalog.objects import Index, IndexKey, StoredForm, Table, TableIndex
from splicepy.catalog.roles import DATABASE_ID, NEW_DATABASE
from splicepy.errors import IntegrityError, SqlState, unsupported
from splicepy.executor.ddl.context import (
    SchemaChange,
    existing_column,
    invent_name,
)
from splicepy.executor.ddl.forms import store_expression
from splicepy.executor.write.writer import TableWriter
from splicepy.planner.binder.coercion import as_condition, settle
from splicepy.planner.binder.column_names import UNNAMED, column_name
from splicepy.planner.binder.context import Binding
from splicepy.planner.binder.statements import bind_in_table
from splicepy.planner.expression_text import ExpressionPrinter
from splicepy.planner.expressions import Expr, Var
from splicepy.sql.syntax.definitions import CreateIndex, Reindex
from splicepy.sql.syntax.queries import Expression, OrderItem
from splicepy.txn import Isolation
from splicepy.values.routines import Volatility
from splicepy.values.types import JSONB, RECORD, Row, SqlType, format_type, is_comparable

MAX_INDEX_COLUMNS = 32


def create_index(change: SchemaChange, node: CreateIndex) -> tuple[Table, Index] | None:
    """With CONCURRENTLY the index is only declared; the caller goes on to fill it.

    None if there is nothing to fill.
    """
    table = change.lock_table(node.table, "materialized view")
    check_key_width(len(node.keys) + len(node.include))
    classes = node.operator_classes or (None,) * len(node.keys)
    keys = tuple(
        fitted_key(node.method, replace(_key(change, table, item), operator_class=named))
        for item, named in zip(node.keys, classes, strict=True)
    )
    predicate = None
    if node.where:
        binding = change.binding()
        value = bind_in_table(node.where.expression, table, "index predicates", binding)
        value = as_condition(binding, value, "WHERE")
        predicate = store_immutable(value, node.where.text, binding, "predicate")
    include = tuple(existing_column(table, name, "").id for name in node.include)
    labels = distinct_labels([*(key_label(item.expression) for item in node.keys), *node.include])
    taken = change.catalog.relations(table.schema_id)
    name = node.name or invent_name(table.name, labels, "idx", taken)
    if not change.claim(table.schema_id, name, node.if_not_exists):
        return None
    if node.method != "btree":
        index = Index(change.new_id(), name, 0, keys, predicate=predicate, method="gin")
        change.editor.save(replace(table, indexes=(*table.indexes, index)))
        change.host.notice(f'GIN index "{name}" is only recorded: it will speed up no query')
        return None
    index = Index(
        change.new_id(),
        name,
        change.new_storage(),
        keys,
        node.unique,
        include,
        predicate,
        building=node.concurrently,
        nulls_distinct=node.nulls_distinct,
    )
    return add_index(change, table, index), index


def key_label(key: Expression) -> str:
    return column_name(key).replace(UNNAMED, "expr")


def distinct_labels(labels: Sequence[str]) -> list[str]:
    found: list[str] = []
    for label in labels:
        found.append(next(text for n in count() if (text := f"{label}{n or ''}") not in found))
    return found


def check_order(kind: SqlType) -> None:
    if kind.oid == RECORD.oid:
        raise unsupported("a record as a key")
    if not is_comparable(kind):
        raise SqlState.UNDEFINED_OBJECT.error(
            f'data type {format_type(kind)} has no default operator class for access method "btree"'
        )


def fitted_key(method: str, key: IndexKey) -> IndexKey:
    """Check that the method can index the key's type. No type here has a class for GiST."""
    kind, named = key.type, key.operator_class
    if method == "btree":
        check_order(kind)
        return key
    classes: tuple[str, ...] = ()  # The default comes first.
    if method == "gin" and kind == JSONB:
        classes = "jsonb_ops", "jsonb_path_ops"
    elif method == "gin" and kind.element and is_comparable(kind):
        classes = ("array_ops",)
    if named and named not in classes:
        message = f'operator class "{named}" does not accept data type {format_type(kind.base)}'
        raise SqlState.DATATYPE_MISMATCH.error(message)
    if not classes:
        raise SqlState.UNDEFINED_OBJECT.error(
            f"data type {format_type(kind.base)} has no default operator class"
            f' for access method "{method}"'
        )
    return replace(key, operator_class=None) if named == classes[0] else key


def check_key_width(columns: int) -> None:
    if columns > MAX_INDEX_COLUMNS:
        message = f"cannot use more than {MAX_INDEX_COLUMNS} columns in an index"
        raise SqlState.TOO_MANY_COLUMNS.error(message)


def plain_keys(table: Table, column_ids: Sequence[int]) -> tuple[IndexKey, ...]:
    for column_id in column_ids:
        check_order(table.column(column_id).type)
    return tuple(IndexKey(column_id, table.column(column_id).type) for column_id in column_ids)


def add_index(change: SchemaChange, table: Table, index: Index) -> Table:
    table = replace(table, indexes=(*table.indexes, index))
    change.editor.save(table)
    if not index.building:
        _fill(change, table, index)
    return table


def with_index(table: Table, index: Index) -> Table:
    """The table with this index in place of the one that has its id."""
    return replace(table, indexes=tuple(index if i.id == index.id else i for i in table.indexes))


def rebuild_index(change: SchemaChange, table: Table, index: Index) -> Table:
    index = replace(index, storage_id=change.new_storage(), building=False)
    table = with_index(table, index)
    change.editor.save(table)
    _fill(change, table, index)
    return table


def index_filler(change: SchemaChange, table: Table, index: Index) -> Callable[[list[Row]], None]:
    """What adds stored rows to an index that has new storage."""
    writer = TableWriter(Catalog(()), replace(table, indexes=(index,), checks=(), foreign_keys=()))

    def fill(rows: list[Row]) -> None:
        with building(index.name), change.host.as_owner(table):
            writer.fill_index(change.run, writer.format.indexes[0], rows)

    return fill


def _fill(change: SchemaChange, table: Table, index: Index) -> None:
    fill, run = None, change.run
    for rows in change.newest_rows(table):
        fill = fill or index_filler(change, table, index)
        fill(rows)
    keeps_snapshot = run.transaction.isolation is not Isolation.READ_COMMITTED
    if keeps_snapshot and change.host.manager.last_change(table.storage_id) > run.view.snapshot:
        change.editor.mark_unreadable(index.id)


def reindex(change: SchemaChange, node: Reindex) -> None:
    """A primary key is the table itself, so there is nothing to rebuild it from."""
    catalog, only = change.catalog, None
    if node.kind == "index":
        found = change.resolve(node.name, "index")
        assert isinstance(found, TableIndex)
        tables, only = [found.table], found
    elif node.kind == "table":
        tables = [change.lock_table(node.name, "materialized view")]
    elif node.kind == "schema":
        schema = change.lasting_schema(node.name.name)
        tables = [table for table in catalog.tables() if table.schema_id == schema.id]
    elif node.name.name != catalog.authorities.get(DATABASE_ID, NEW_DATABASE).name:
        raise SqlState.FEATURE_NOT_SUPPORTED.error("can only reindex the currently open database")
    else:
        tables = [] if node.kind == "system" else catalog.tables()
        tables = [table for table in tables if not catalog.is_temporary(table)]
    for table in tables:
        change.editor.lock(table.id)
        for index in table.stored_indexes:
            if only is None or index is only.index:
                rebuild_index(change, change.catalog.table(table.id), index)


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
        source = store_immutable(value, text, binding, "expression")
    return IndexKey(source, value.type, item.descending, item.nulls_first)


def store_immutable(value: Expr, text: str, binding: Binding, part: str) -> StoredForm:
    if value.volatility is not Volatility.IMMUTABLE:
        message = f"functions in index {part} must be marked IMMUTABLE"
        raise SqlState.INVALID_OBJECT_DEFINITION.error(message)
    return store_expression(value, text, binding)
