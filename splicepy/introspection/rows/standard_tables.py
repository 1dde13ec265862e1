"""The views of information_schema about schemas, tables, views and sequences."""

from __future__ import annotations

from collections.abc import Iterator

from splicepy.access.authority import PRIVILEGES
from splicepy.catalog.objects import (
    Column,
    Routine,
    Schema,
    SchemaObject,
    Sequence,
    Table,
    View,
    kind_of,
)
from splicepy.introspection import oids
from splicepy.introspection.model import is_system
from splicepy.introspection.rows.filling import Fields, Rows, standard
from splicepy.introspection.rows.standard_fields import (
    may_use,
    may_use_column,
    named,
    placed,
    precision,
    standard_relations,
    type_limits,
    type_names,
    yes_or_no,
)
from splicepy.introspection.texts.tables import default_text
from splicepy.introspection.texts.views import view_text
from splicepy.introspection.viewer import Viewer
from splicepy.planner.binder.write_targets import computed_columns, why_not_updatable
from splicepy.values.types import format_type

_EVENTS = frozenset(("insert", "update", "delete"))


def _instead(view: View) -> frozenset[str]:
    return frozenset(
        e for each in view.triggers if each.timing == "instead of" for e in each.events
    )


def allowed_changes(viewer: Viewer, item: Table | View, with_triggers: bool) -> frozenset[str]:
    if is_system(item) or (isinstance(item, Table) and item.query):
        return frozenset()
    if isinstance(item, Table) and item.external:
        return frozenset(["insert"] if kind_of(item) == "dataset" else [])
    if isinstance(item, Table) or why_not_updatable(item, viewer.host.catalog) is None:
        return _EVENTS
    return _instead(item) if with_triggers else frozenset()


@standard("information_schema_catalog_name")
def _catalog_name(viewer: Viewer) -> Rows:
    yield {"catalog_name": viewer.model.database.name}


@standard("character_sets")
def _character_sets(viewer: Viewer) -> Rows:
    names = {"character_set_name": "UTF8", "character_repertoire": "UCS", "form_of_use": "UTF8"}
    yield {**names, **placed(viewer, "default_collate", oids.PG_CATALOG, "C")}


@standard("collations")
def _collations(viewer: Viewer) -> Rows:
    for name in oids.COLLATIONS:
        yield {**placed(viewer, "collation", oids.PG_CATALOG, name), "pad_attribute": "NO PAD"}


@standard("collation_character_set_applicability")
def _collation_character_sets(viewer: Viewer) -> Rows:
    for name in oids.COLLATIONS:
        yield {**placed(viewer, "collation", oids.PG_CATALOG, name), "character_set_name": "UTF8"}


@standard("schemata")
def _schemas(viewer: Viewer) -> Rows:
    user, model = viewer.user, viewer.model
    for each in model.all(Schema):
        if user.owns(each) or user.has(each, "usage") or user.has(each, "create"):
            names = {"catalog_name": model.database.name, "schema_name": each.name}
            yield {**names, "schema_owner": model.owner_name(each)}


@standard("tables")
def _tables(viewer: Viewer) -> Rows:
    for item in standard_relations(viewer):
        if may_use(viewer, item):
            kind = {"view": "VIEW", "foreign table": "FOREIGN"}.get(kind_of(item), "BASE TABLE")
            yield {
                **named(viewer, "table", item),
                "table_type": "LOCAL TEMPORARY" if viewer.catalog.is_temporary(item) else kind,
                "is_insertable_into": yes_or_no(allowed_changes(viewer, item, False)),
                "is_typed": "NO",
            }


def _usable_columns(viewer: Viewer) -> Iterator[tuple[Table | View, list[Column]]]:
    for item in standard_relations(viewer):
        yield item, [column for column in item.columns if may_use_column(viewer, item, column)]


def _origin(viewer: Viewer, item: Table | View, column: Column) -> Fields:
    """Where a column's value comes from if none is given."""
    sequence = viewer.model.owned_sequences.get((item.id, column.id))
    if column.identity and sequence:
        return {
            "is_identity": "YES",
            "identity_generation": column.identity.upper(),
            "identity_start": str(sequence.start),
            "identity_increment": str(sequence.increment),
            "identity_maximum": str(sequence.maximum),
            "identity_minimum": str(sequence.minimum),
            "identity_cycle": yes_or_no(sequence.cycle),
        }
    text = default_text(viewer, item, column)
    if column.generated:
        return {"is_generated": "ALWAYS", "generation_expression": text}
    return {"column_default": text}


def _updatable_columns(viewer: Viewer, item: Table | View) -> set[int]:
    if not allowed_changes(viewer, item, with_triggers=False):
        return set()
    computed = computed_columns(item, viewer.host.catalog) if isinstance(item, View) else ()
    return {column.id for column in item.columns}.difference(computed)


@standard("columns")
def _columns(viewer: Viewer) -> Rows:
    types: dict[object, Fields] = {}
    for item, columns in _usable_columns(viewer):
        common = {
            **named(viewer, "table", item),
            **dict.fromkeys(("is_self_referencing", "is_identity", "identity_cycle"), "NO"),
            "is_generated": "NEVER",
        }
        updatable = _updatable_columns(viewer, item)
        for column in columns:
            if column.type not in types:
                types[column.type] = {**type_names(viewer, column.type), **type_limits(column.type)}
            yield {
                **common,
                **types[column.type],
                **_origin(viewer, item, column),
                "column_name": column.name,
                "ordinal_position": column.id,
                "is_nullable": yes_or_no(not column.not_null),
                "is_updatable": yes_or_no(column.id in updatable),
                "dtd_identifier": str(column.id),
            }


@standard("column_udt_usage")
def _column_types(viewer: Viewer) -> Rows:
    for item in standard_relations(viewer):
        for column in item.columns:
            type = viewer.model.type_of(column.type)
            if viewer.user.owns(type.item) if type.item else viewer.user.is_superuser:
                names = placed(viewer, "udt", type.schema_id, type.name)
                yield {**names, **named(viewer, "table", item), "column_name": column.name}


@standard("element_types")
def _element_types(viewer: Viewer) -> Rows:
    for item, columns in _usable_columns(viewer):
        for column in columns:
            if column.type.element:
                yield {
                    **named(viewer, "object", item),
                    **type_names(viewer, column.type.element),
                    "object_type": "TABLE",
                    "collection_type_identifier": str(column.id),
                    "dtd_identifier": f"a{column.id}",
                }


@standard("views")
def _views(viewer: Viewer) -> Rows:
    for view in standard_relations(viewer):
        if isinstance(view, View) and may_use(viewer, view):
            is_updatable, instead = yes_or_no(allowed_changes(viewer, view, False)), _instead(view)
            yield {
                **named(viewer, "table", view),
                "view_definition": view_text(viewer, view.id) if viewer.user.owns(view) else None,
                "check_option": (view.check_option or "none").upper(),
                "is_updatable": is_updatable,
                "is_insertable_into": is_updatable,
                "is_trigger_updatable": yes_or_no("update" in instead),
                "is_trigger_deletable": yes_or_no("delete" in instead),
                "is_trigger_insertable_into": yes_or_no("insert" in instead),
            }


def _view_uses(viewer: Viewer) -> Iterator[tuple[View, SchemaObject, set[int]]]:
    """Each view with each object of the user's that it reads, and which columns."""
    for view in viewer.model.all(View):
        for oid in sorted({oid for oid, _ in view.query.uses}):
            if viewer.user.owns(item := viewer.catalog.objects[oid]):
                yield view, item, {column for used, column in view.query.uses if used == oid}


@standard("view_table_usage")
def _view_tables(viewer: Viewer) -> Rows:
    for view, item, _ in _view_uses(viewer):
        if isinstance(item, Table | View):
            yield {**named(viewer, "view", view), **named(viewer, "table", item)}


@standard("view_column_usage")
def _view_columns(viewer: Viewer) -> Rows:
    for view, item, used in _view_uses(viewer):
        if isinstance(item, Table | View):
            names = {**named(viewer, "view", view), **named(viewer, "table", item)}
            yield from ({**names, "column_name": c.name} for c in item.columns if c.id in used)


@standard("view_routine_usage")
def _view_routines(viewer: Viewer) -> Rows:
    for view, item, _ in _view_uses(viewer):
        if isinstance(item, Routine):
            specific = placed(viewer, "specific", item.schema_id, f"{item.name}_{item.id}")
            yield {**named(viewer, "table", view), **specific}


@standard("sequences")
def _sequences(viewer: Viewer) -> Rows:
    user = viewer.user
    for each in viewer.model.all(Sequence):
        is_usable = user.owns(each) or any(user.has(each, p) for p in PRIVILEGES["sequence"])
        if is_usable and not viewer.model.is_identity(each) and not viewer.is_foreign(each):
            yield {
                **named(viewer, "sequence", each),
                **precision(each.type),
                "data_type": format_type(each.type),
                "start_value": str(each.start),
                "minimum_value": str(each.minimum),
                "maximum_value": str(each.maximum),
                "increment": str(each.increment),
                "cycle_option": yes_or_no(each.cycle),
            }
