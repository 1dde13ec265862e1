"""What every schema change needs: the catalog being edited, names, and binding."""

from __future__ import annotations

from collections.abc import Container, Iterator, Sequence
from itertools import count

from splicepy.catalog.catalog import SYSTEM_SCHEMA, TEMPORARY_SCHEMA, Catalog, OwnSchema
from splicepy.catalog.editor import CatalogEditor
from splicepy.catalog.objects import Column, Index, Relation, Schema, Table, Trigger, View, kind_of
from splicepy.errors import SqlState
from splicepy.executor.run import Run
from splicepy.executor.runtime.reading import whole_rows
from splicepy.planner.binder.context import Binding
from splicepy.sql.identifiers import MAX_NAME_BYTES
from splicepy.sql.syntax.queries import Name
from splicepy.values.types import Row

SYSTEM_SCHEMAS = (SYSTEM_SCHEMA, "pg_catalog", "information_schema")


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

    def storage_like(self, index: Index) -> int:
        """New storage, if an index of this kind has any."""
        return self.new_storage() if index.storage_id else 0

    def binding(self) -> Binding:
        self.publish()
        binding = Binding(self.catalog, self.host)
        binding.is_stored = True
        return binding

    def publish(self) -> None:
        """Let the functions that this statement calls find what it has made so far."""
        self.host.catalog = self.catalog

    def find(self, name: Name) -> Relation | None:
        return self.catalog.find(name.schema, name.name, self.host.search_path)

    def skips(self, name: Name, if_exists: bool) -> bool:
        """Whether IF EXISTS leaves nothing to do."""
        if missing := if_exists and self.find(name) is None:
            self.host.notice(f'relation "{name.name}" does not exist, skipping')
        return missing

    def check_schema(self, name: Name) -> None:
        if name.schema in SYSTEM_SCHEMAS:
            message = f'permission denied: "{name.schema}" is a system schema'
            raise SqlState.INSUFFICIENT_PRIVILEGE.error(message, position=name.position)
        if name.schema not in (None, TEMPORARY_SCHEMA):
            self.catalog.schema(name.schema or "", name.position)

    def resolve(self, name: Name, *kinds: str) -> Relation:
        """With no `kinds`, a relation of any kind."""
        self.check_schema(name)
        relation = self.catalog.resolve(name.schema, name.name, self.host.search_path)
        if kinds and kind_of(relation) not in kinds:
            article = "an" if kinds[0] == "index" else "a"
            message = f'"{name.name}" is not {article} {" or ".join(kinds)}'
            raise SqlState.WRONG_OBJECT_TYPE.error(message)
        return relation

    def lock_table(self, name: Name, *other_kinds: str) -> Table:
        """Find a table and wait until no other transaction has uncommitted rows in it."""
        table = self.resolve(name, "table", *other_kinds)
        assert isinstance(table, Table)
        self.editor.lock(table.id)
        return table

    def lasting_schema(self, name: str, position: int = 0) -> Schema:
        self.check_schema(Name("", name, position))
        schema = self.catalog.schema(name, position)
        if schema.process is not None:
            message = f'cannot use the temporary schema "{name}" here'
            raise SqlState.FEATURE_NOT_SUPPORTED.error(message, position=position)
        return schema

    def means_temporary(self, name: Name) -> bool:
        """Whether a new object of this name is temporary, even without the keyword."""
        if name.schema is not None:
            return name.schema in (TEMPORARY_SCHEMA, self.host.temporary_schema)
        written = (each for each in self.host.search_path if not isinstance(each, OwnSchema))
        usable = (s for s in written if s == TEMPORARY_SCHEMA or s in self.catalog.schemas)
        return next(usable, None) == TEMPORARY_SCHEMA

    def schema_for(self, name: Name, temporary: bool = False, unlogged: bool = False) -> Schema:
        """The schema that a new object of this name goes in."""
        refuse = SqlState.INVALID_TABLE_DEFINITION.error
        if self.means_temporary(name) or (temporary and name.schema is None):
            if unlogged:
                raise refuse("only temporary relations may be created in temporary schemas")
            return self._own_schema()
        if name.schema is not None:
            schema = self.lasting_schema(name.schema, name.position)
            if temporary:
                raise refuse("cannot create temporary relation in non-temporary schema")
            return schema
        for schema in self.catalog.visible_schemas(self.host.search_path):
            return schema
        message = "no schema has been selected to create in"
        raise SqlState.INVALID_SCHEMA_NAME.error(message, position=name.position)

    def _own_schema(self) -> Schema:
        """It is made again if a rollback or DISCARD has undone it."""
        host = self.host
        if host.temporary_schema is None:
            host.temporary_schema = OwnSchema(f"{TEMPORARY_SCHEMA}_{self.new_id()}")
        name = "".join(host.temporary_schema)  # As plain text.
        if name not in self.catalog.schemas:
            self.editor.save(Schema(self.new_id(), name, process=host.manager.process_id))
        return self.catalog.schemas[name]

    def claim(self, schema_id: int, name: str, if_not_exists: bool = False) -> bool:
        """Whether to go on creating a relation of this name."""
        if name not in self.catalog.relations(schema_id):
            return True
        if not if_not_exists:
            raise SqlState.DUPLICATE_TABLE.error(f'relation "{name}" already exists')
        self.host.notice(f'relation "{name}" already exists, skipping')
        return False

    def claim_type(self, schema_id: int, name: str) -> None:
        """A table or a view also takes a type's name, for its rows."""
        relation = self.catalog.relations(schema_id).get(name)
        if self.catalog.type_in(schema_id, name) or isinstance(relation, Table | View):
            raise SqlState.DUPLICATE_OBJECT.error(f'type "{name}" already exists')

    def constraint_names(self, table: Table) -> set[str]:
        """As in PostgreSQL, an invented name stays clear of all those in the schema."""
        names = table.constraint_names
        for other in self.catalog.relations(table.schema_id).values():
            if isinstance(other, Table) and other.id != table.id:
                names.update(each.name for each in other.checks)
                names.update(each.name for each in other.foreign_keys)
        return names

    def newest_rows(self, table: Table) -> Iterator[list[Row]]:
        """The rows as of the newest commit, which a new index or constraint must hold for."""
        self.publish()
        return whole_rows(table).batches(self.run.transaction.latest())


def existing_column(relation: Table | View, name: str, place: str | None = None) -> Column:
    for column in relation.columns:
        if column.name == name:
            return column
    where = f'of relation "{relation.name}" ' if place is None else place
    raise SqlState.UNDEFINED_COLUMN.error(f'column "{name}" {where}does not exist')


def existing_trigger(relation: Table | View, name: str) -> Trigger:
    for trigger in relation.triggers:
        if trigger.name == name:
            return trigger
    message = f'trigger "{name}" for table "{relation.name}" does not exist'
    raise SqlState.UNDEFINED_OBJECT.error(message)


def claim_constraint(table: Table, name: str | None) -> None:
    if name in table.constraint_names:
        message = f'constraint "{name}" for relation "{table.name}" already exists'
        raise SqlState.DUPLICATE_OBJECT.error(message)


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
