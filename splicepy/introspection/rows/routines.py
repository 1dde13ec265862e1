"""The relations of pg_catalog about types and routines."""

from __future__ import annotations

from functools import cache

from splicepy.access.authority import owner_of
from splicepy.catalog.objects import EnumType, Routine
from splicepy.catalog.roles import FIRST_USER
from splicepy.introspection import built_in_routines, oids
from splicepy.introspection.acl import acl_of
from splicepy.introspection.rows.filling import Fields, Rows, fills
from splicepy.introspection.trees import tree
from splicepy.introspection.viewer import Viewer
from splicepy.values.identifiers import vector
from splicepy.values.types import ACLITEM

_MODES = {"in": "i", "out": "o", "inout": "b", "variadic": "v", "table": "t"}
_TRANSFERS = {"typinput": "in", "typoutput": "out", "typreceive": "recv", "typsend": "send"}


@cache
def _transfers(start: str) -> Fields:
    known = built_in_routines.transfer_functions()
    oids = {column: known[start + ending].id for column, ending in _TRANSFERS.items()}
    return {**oids, "typreceive": 0, "typsend": 0} if start == ACLITEM.name else oids


@fills("pg_type")
def _types(viewer: Viewer) -> Rows:
    for each in viewer.model.types.values():
        item = each.item
        yield {
            **_transfers(each.functions),
            "oid": each.oid,
            "typname": each.name,
            "typnamespace": each.schema_id,
            "typowner": owner_of(item) if item else FIRST_USER,
            "typlen": each.length,
            "typbyval": each.by_value,
            "typtype": each.kind,
            "typcategory": each.category,
            "typispreferred": each.is_preferred,
            "typisdefined": True,
            "typdelim": ",",
            "typrelid": item.id if item and each.kind == "c" else 0,
            "typelem": each.element,
            "typarray": each.array,
            "typalign": each.alignment,
            "typstorage": each.storage,
            "typtypmod": -1,
            "typcollation": each.collation,
            "typacl": acl_of(viewer.model, item) if type(item) is EnumType and each.array else None,
        }


@fills("pg_enum")
def _labels(viewer: Viewer) -> Rows:
    for oid, (enum, label, position) in viewer.model.parts.labels.items():
        yield {"oid": oid, "enumtypid": enum.id, "enumsortorder": position, "enumlabel": label}


def _is_aggregate(routine: Routine) -> bool:
    return routine.language == "internal" and routine.body == built_in_routines.AGGREGATE


@fills("pg_proc")
def _routines(viewer: Viewer) -> Rows:
    model = viewer.model
    for each in model.routines():
        arguments, inputs = each.arguments, model.input_oids(each)
        spread = next((a.type.element or a.type for a in arguments if a.mode == "variadic"), None)
        defaults = sum(argument.default is not None for argument in arguments)
        fields = {
            "oid": each.id,
            "proname": each.name,
            "pronamespace": each.schema_id,
            "proowner": owner_of(each),
            "prolang": oids.LANGUAGES[each.language],
            "procost": 1.0 if each.language == "internal" else 100.0,
            "prorows": 1000.0 * each.returns_set,
            "provariadic": spread.oid if spread else 0,
            "prokind": "p" if each.procedure else "a" if _is_aggregate(each) else "f",
            "prosecdef": each.security_definer,
            "proisstrict": each.strict,
            "proretset": each.returns_set,
            "provolatile": each.volatility[0],
            "proparallel": "u",
            "pronargs": len(inputs),
            "pronargdefaults": defaults,
            "prorettype": model.type_oid(each.result, each.result_relation),
            "proargtypes": vector(inputs),
            "proargdefaults": tree("ARGUMENTS", each.id) if defaults else None,
            "prosrc": each.body,
            "proconfig": tuple(f"{name}={value}" for name, value in each.settings) or None,
            "proacl": acl_of(model, each),
        }
        if any(argument.mode != "in" for argument in arguments):
            fields["proallargtypes"] = tuple(model.type_oid(a.type, a.relation) for a in arguments)
            fields["proargmodes"] = tuple(_MODES[argument.mode] for argument in arguments)
        if any(argument.name for argument in arguments):
            fields["proargnames"] = tuple(argument.name or "" for argument in arguments)
        yield fields


@fills("pg_aggregate")
def _aggregates(viewer: Viewer) -> Rows:
    for each in filter(_is_aggregate, built_in_routines.functions().values()):
        yield {"aggfnoid": each.id, "aggkind": "n", "aggfinalmodify": "r", "aggmfinalmodify": "r"}
