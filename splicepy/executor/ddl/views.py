"""Creating and replacing views."""

from __future__ import annotations

from splicepy.catalog.catalog import Catalog
from splicepy.catalog.objects import Column, StoredForm, View
from splicepy.errors import SqlState
from splicepy.executor.ddl.context import SchemaChange
from splicepy.executor.ddl.tables import renamed
from splicepy.planner.binder.statements import bind_statement
from splicepy.planner.plans import Branch
from splicepy.planner.stored_plans import dump_query
from splicepy.sql.syntax.definitions import CreateView
from splicepy.values.types import format_type


def create_view(change: SchemaChange, node: CreateView) -> None:
    binding, schema, name = change.binding(), change.schema_for(node.name), node.name.name
    query = bind_statement(node.query, binding)
    names = renamed(query.names, node.columns)
    for place, label in enumerate(names):
        if label in names[:place]:
            raise SqlState.DUPLICATE_COLUMN.error(f'column "{label}" specified more than once')
    pairs = enumerate(zip(names, query.values, strict=True), 1)
    columns = tuple(Column(number, label, value.type) for number, (label, value) in pairs)
    stored = StoredForm(dump_query(Branch(query.plan, query.values)), node.text, binding.all_uses())
    old = change.catalog.relations(schema.id).get(name)
    if old is None or not node.replace:
        change.claim(schema.id, name)
        change.editor.save(View(change.new_id(), schema.id, name, columns, stored))
        return
    if not isinstance(old, View):
        raise SqlState.WRONG_OBJECT_TYPE.error(f'"{name}" is not a view')
    _check_replacement(old, columns)
    if _reads(change.catalog, stored, old.id):
        raise SqlState.INVALID_OBJECT_DEFINITION.error(f'view "{name}" would read itself')
    change.editor.save(View(old.id, schema.id, name, columns, stored, old.comment))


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
