"""Creating and replacing views, plain and materialized."""

from __future__ import annotations

from msgspec.structs import replace

from splicepy.catalog.catalog import Catalog
from splicepy.catalog.objects import Column, Continuous, StoredForm, Table, View
from splicepy.errors import SqlState, unsupported
from splicepy.executor.ddl.context import SchemaChange
from splicepy.executor.ddl.forms import store_query
from splicepy.executor.ddl.rewriting import with_new_storage
from splicepy.executor.ddl.tables import new_table, renamed, with_result_columns
from splicepy.planner.binder.context import Bound
from splicepy.planner.binder.statements import bind_statement
from splicepy.planner.binder.write_targets import why_not_updatable
from splicepy.sql.syntax import definitions as syntax
from splicepy.sql.syntax.aggregates import CreateAggregate
from splicepy.sql.syntax.queries import Query
from splicepy.values.types import RECORD, VOID, format_type


def _stored(change: SchemaChange, node: Query, text: str) -> tuple[Bound, StoredForm, bool]:
    """The query, its stored form, and whether it uses something temporary."""
    binding, catalog = change.binding(), change.catalog
    query = bind_statement(node, binding)
    stored = store_query(query, text, binding)
    return query, stored, any(catalog.is_temporary(catalog.objects[use[0]]) for use in stored.uses)


def create_view(change: SchemaChange, node: syntax.CreateView) -> None:
    query, stored, is_temporary = _stored(change, node.query, node.text)
    name = node.name.name
    if is_temporary and not node.temporary:
        change.host.notice(f'view "{name}" will be a temporary view')
    schema = change.schema_for(node.name, is_temporary or node.temporary)
    columns = _columns(query, node.columns)
    old = change.catalog.relations(schema.id).get(name)
    if old is None or not node.replace:
        change.claim(schema.id, name)
        change.claim_type(schema.id, name)
        view = View(change.new_id(), schema.id, name, columns, stored)
    elif isinstance(old, View) and old.continuous:
        raise SqlState.WRONG_OBJECT_TYPE.error(
            f'"{name}" is a continuous aggregate', hint="Drop it, then create it again."
        )
    elif isinstance(old, View):
        _check_replacement(old, columns)
        if _reads(change.catalog, stored, old.id):
            raise SqlState.INVALID_OBJECT_DEFINITION.error(f'view "{name}" would read itself')
        view = replace(old, columns=old.columns + columns[len(old.columns) :], query=stored)
    else:
        raise SqlState.WRONG_OBJECT_TYPE.error(f'"{name}" is not a view')
    save_view(change, replace(view, check_option=node.check_option))


def create_aggregate(change: SchemaChange, node: CreateAggregate) -> View | None:
    """Create it empty; the caller sees whether it can be maintained, and fills it."""
    query, stored, is_temporary = _stored(change, node.query, node.text)
    if is_temporary or change.means_temporary(node.name):
        raise unsupported("a continuous aggregate that is temporary or uses something temporary")
    schema, name = change.schema_for(node.name), node.name.name
    if not change.claim(schema.id, name, node.if_not_exists):
        return None
    change.claim_type(schema.id, name)
    view = View(change.new_id(), schema.id, name, _columns(query, node.columns), stored)
    storages = Continuous(change.new_storage(), change.new_storage())
    change.editor.save(replace(view, continuous=storages))
    return next(each for each in change.catalog.aggregates if each.id == view.id)


def save_view(change: SchemaChange, view: View) -> None:
    if view.check_option and (reason := why_not_updatable(view, change.catalog)):
        message = "WITH CHECK OPTION is supported only on automatically updatable views"
        raise SqlState.FEATURE_NOT_SUPPORTED.error(message, hint=reason)
    change.editor.save(view)


def _columns(query: Bound, given: tuple[str, ...]) -> tuple[Column, ...]:
    columns: dict[str, Column] = {}
    for label, value in zip(renamed(query.names, given), query.values, strict=True):
        if label in columns:
            raise SqlState.DUPLICATE_COLUMN.error(f'column "{label}" specified more than once')
        element = value.type.element or value.type
        if element == VOID or (element.oid, element.name) == (RECORD.oid, RECORD.name):
            message = f'column "{label}" has pseudo-type {element.name}'
            raise SqlState.INVALID_TABLE_DEFINITION.error(message)
        columns[label] = Column(len(columns) + 1, label, value.type)
    return tuple(columns.values())


def create_materialized_view(
    change: SchemaChange, node: syntax.CreateMaterializedView
) -> Table | None:
    """Create it empty; the caller fills it."""
    query, stored, is_temporary = _stored(change, node.query, node.text)
    if is_temporary or change.means_temporary(node.name):
        raise unsupported("a materialized view that is temporary or uses something temporary")
    table = new_table(change, node.name, change.schema_for(node.name), node.if_not_exists)
    if table is None:
        return None
    names, types = renamed(query.names, node.columns), [value.type for value in query.values]
    table = with_result_columns(table, names, types)
    change.editor.save(replace(table, query=stored, populated=node.with_data))
    return change.catalog.table(table.id)


def empty_materialized_view(change: SchemaChange, node: syntax.RefreshMaterializedView) -> Table:
    """Readers keep the old rows until the commit, so CONCURRENTLY has only conditions to meet."""
    table = change.resolve(node.name)
    if not isinstance(table, Table) or not table.query:
        is_table = isinstance(table, Table)
        state = SqlState.FEATURE_NOT_SUPPORTED if is_table else SqlState.WRONG_OBJECT_TYPE
        raise state.error(f'"{node.name.name}" is not a materialized view')
    change.editor.lock(table.id)
    if node.concurrently and not table.populated:
        message = "CONCURRENTLY cannot be used when the materialized view is not populated"
        raise SqlState.FEATURE_NOT_SUPPORTED.error(message)
    is_keyed = table.has_primary_key or any(i.unique and not i.forms for i in table.indexes)
    if node.concurrently and not is_keyed:
        raise SqlState.OBJECT_NOT_IN_PREREQUISITE_STATE.error(
            f'cannot refresh materialized view "{table.name}" concurrently',
            hint="Create a unique index with no WHERE clause on one or more of its columns.",
        )
    change.editor.save(replace(with_new_storage(change, table), populated=node.with_data))
    return change.catalog.table(table.id)


def _check_replacement(old: View, columns: tuple[Column, ...]) -> None:
    refuse = SqlState.INVALID_TABLE_DEFINITION.error
    if len(columns) < len(old.columns):
        raise refuse("cannot drop columns from view")
    for before, after in zip(old.columns, columns, strict=False):
        if before.name != after.name:
            raise refuse(f'cannot change name of view column "{before.name}" to "{after.name}"')
        if before.type != after.type:
            raise refuse(
                f'cannot change data type of view column "{before.name}"'
                f" from {format_type(before.type)} to {format_type(after.type)}"
            )


def _reads(catalog: Catalog, query: StoredForm, view_id: int) -> bool:
    used = (catalog.objects[object_id] for object_id in {use[0] for use in query.uses})
    views = (item for item in used if isinstance(item, View))
    return any(view.id == view_id or _reads(catalog, view.query, view_id) for view in views)
