"""What an object is, in words, given the catalog that has it and its oid."""

from __future__ import annotations

from splicepy.catalog.objects import Extension, Routine, Table, View, kind_of
from splicepy.errors import unsupported
from splicepy.introspection import oids
from splicepy.introspection.declared import SYSTEM
from splicepy.introspection.references import write_reference
from splicepy.introspection.viewer import Viewer


def _relation(viewer: Viewer, oid: int, column: int = 0) -> str | None:
    item, name = viewer.catalog.objects.get(oid), viewer.relation_name(oid)
    if name is None:
        return None
    whole = f"{kind_of(item) if item else 'index'} {name}"
    columns = item.columns if isinstance(item, Table | View) else ()
    named = (f"column {each.name} of {whole}" for each in columns if each.id == column)
    return next(named, None) if column else whole


def described(viewer: Viewer, catalog_oid: int, oid: int, column: int) -> str | None:
    model, catalog = viewer.model, SYSTEM.objects.get(catalog_oid)
    match catalog and catalog.name:
        case "pg_class":
            return _relation(viewer, oid, column)
        case "pg_type":
            return (name := viewer.type_name(oid)) and f"type {name}"
        case "pg_proc":
            is_there = isinstance(model.routine(oid), Routine)
            return f"function {write_reference(viewer, 'regprocedure', oid)}" if is_there else None
        case "pg_namespace":
            names = (name for name, each in model.catalog.schemas.items() if each.id == oid)
            return next((f"schema {name}" for name in names), None)
        case "pg_extension":
            return f"extension {made.name}" if (made := model.get(Extension, oid)) else None
        case "pg_authid":
            return f"role {model.role_name(oid)}" if oid in model.roles else None
        case "pg_rewrite":
            return (view := _relation(viewer, oid - oids.COMPANION)) and f"rule _RETURN on {view}"
        case "pg_constraint" if found := model.parts.constraints.get(oid):
            return f"constraint {found.part.name} on {_relation(viewer, found.table.id)}"
        case "pg_attrdef" if oid in model.parts.defaults:
            item, target = model.parts.defaults[oid]
            return f"default value for {_relation(viewer, item.id, target.id)}"
        case "pg_trigger" if oid in model.parts.triggers:
            item, trigger = model.parts.triggers[oid]
            return f"trigger {trigger.name} on {_relation(viewer, item.id)}"
        case "pg_constraint" | "pg_attrdef" | "pg_trigger":
            return None
    raise unsupported(f"describing an object of the catalog with OID {catalog_oid}")
