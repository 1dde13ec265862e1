"""What every schema change needs: the catalog being edited, names, and binding."""

from __future__ import annotations

from collections.abc import Container, Iterator, Sequence
from itertools import count

from splicepy.catalog.catalog import Catalog
from splicepy.catalog.editor import CatalogEditor
from splicepy.catalog.objects import Column, Relation, Schema, StoredForm, Table, kind_of
from splicepy.errors import SqlState
from splicepy.executor.run import Run
from splicepy.executor.runtime.reading import whole_rows
from splicepy.planner.binder.context import Binding
from splicepy.planner.expressions import Expr
from splicepy.planner.stored import dump_expression
from splicepy.sql.identifiers import MAX_NAME_BYTES
from splicepy.sql.syntax.queries import Name
from splicepy.values.types import Row


class SchemaChange:
    def __init__(self, run: Run, catalog: Catalog) -> None:
        self.run, self.host = run, run.host
        self.editor = CatalogEditor(
            run.transaction, catalog, getattr(run.host, "admit", lambda _, item: item)
        )

    @property
    def catalog(self) -> Catalog:
        return self.editor.catalog

    def new_id(self) -> int:
        return self.host.manager.new_id()

    def new_storage(self) -> int:
        return self.run.transaction.create_storage()

    def binding(self) -> Binding:
        return Binding(self.catalog, self.host)

    def find(self, name: Name) -> Relation | None:
        return self.catalog.find(name.schema, name.name, self.host.search_path)

    def resolve(self, name: Name, kind: str) -> Relation:
        if name.schema is not None:
            self.catalog.schema(name.schema, name.position)
        relation = self.catalog.resolve(name.schema, name.name, self.host.search_path)
        if kind_of(relation) != kind:
            article = "an" if kind == "index" else "a"
            raise SqlState.WRONG_OBJECT_TYPE.error(f'"{name.name}" is not {article} {kind}')
        return relation

    def lock_table(self, name: Name) -> Table:
        """Find a table and wait until no other transaction has uncommitted rows in it."""
        table = self.resolve(name, "table")
        assert isinstance(table, Table)
        self.editor.lock(table.id)
        return table

    def schema_for(self, name: Name) -> Schema:
        """The schema that a new object of this name goes in."""
        if name.schema is not None:
            return self.catalog.schema(name.schema, name.position)
        for schema in self.catalog.visible_schemas(self.host.search_path):
            return schema
        message = "no schema has been selected to create in"
        raise SqlState.INVALID_SCHEMA_NAME.error(message, position=name.position)

    def claim(self, schema_id: int, name: str, if_not_exists: bool = False) -> bool:
        """Whether to go on creating a relation of this name."""
        if name not in self.catalog.relations(schema_id):
            return True
        if not if_not_exists:
            raise SqlState.DUPLICATE_TABLE.error(f'relation "{name}" already exists')
        self.host.notice(f'relation "{name}" already exists, skipping')
        return False

    def newest_rows(self, table: Table) -> Iterator[list[Row]]:
        """The rows as of the newest commit, which a new index or constraint must hold for."""
        return whole_rows(table).batches(self.run.transaction.latest())


def store_expression(value: Expr, text: str, binding: Binding) -> StoredForm:
    column_ids = {var: column_id for var, (_, column_id) in binding.origins.items()}
    uses = {(scan.table.id, c) for var, (scan, c) in binding.origins.items() if var in value.free}
    tables = {scan.table.id for scan, _ in binding.origins.values()}
    uses.update(use for use in binding.uses if use[0] not in tables)
    return StoredForm(dump_expression(value, column_ids), text, tuple(sorted(uses)))


def existing_column(table: Table, name: str, place: str | None = None) -> Column:
    column = table.find_column(name)
    if column is None:
        where = f'of relation "{table.name}" ' if place is None else place
        raise SqlState.UNDEFINED_COLUMN.error(f'column "{name}" {where}does not exist')
    return column


def invent_name(table: str, columns: Sequence[str], label: str, *taken: Container[str]) -> str:
    """A name as PostgreSQL makes them, such as orders_id_key or orders_id_key1."""
    for attempt in count():
        suffix = f"{label}{attempt or ''}"
        parts = [part for part in (table, "_".join(columns)) if part]
        while len("_".join([*parts, suffix]).encode()) > MAX_NAME_BYTES:
            longer = 0 if len(parts[0]) > len(parts[-1]) else len(parts) - 1
            parts[longer] = parts[longer][:-1]
        name = "_".join([*parts, suffix])
        if not any(name in names for names in taken):
            break
    return name
