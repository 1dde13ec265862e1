"""The relations of pg_catalog about what every database has from the start."""

from __future__ import annotations

from collections.abc import Iterator

from splicepy.access.authority import owner_of
from splicepy.catalog.objects import Extension, Index, IndexKey
from splicepy.catalog.roles import FIRST_USER
from splicepy.introspection import built_in_routines, oids
from splicepy.introspection.rows.filling import Rows, fills
from splicepy.introspection.types import BUILT_IN, TypeEntry
from splicepy.introspection.viewer import Viewer
from splicepy.values import types as t
from splicepy.values import zones
from splicepy.values.casts import find_cast
from splicepy.values.extensions import PACKAGES
from splicepy.values.gregorian import SECOND
from splicepy.values.routines import ANYARRAY, ANYENUM, Coercion, identity

_SORTED_TYPES = (
    *(ANYARRAY, ANYENUM, t.RECORD, t.BOOLEAN, t.BYTEA, t.CHAR, t.DATE, t.DOUBLE, t.INTERVAL),
    *(t.JSONB, t.NAME, t.NUMERIC, t.OID, t.REAL, t.SINGLE_CHAR, t.TEXT, t.TIME, t.TIMESTAMP),
    *(t.TIMESTAMPTZ, t.TIMETZ, t.UUID, *t.INTEGER_TYPES),
)
# By the oid of the type. Each class is the only one of a family that has the same oid.
_OPERATOR_CLASSES = {type.oid: oid for oid, type in enumerate(_SORTED_TYPES, 11000)}
_GIN_CLASSES = {"array_ops": 11100, "jsonb_ops": 11101, "jsonb_path_ops": 11102}


def operator_class(index: Index, key: IndexKey, type: TypeEntry) -> int:
    if index.method == "gin":
        usual = "array_ops" if key.type.element else "jsonb_ops"
        return _GIN_CLASSES[key.operator_class or usual]
    kin = {"A": ANYARRAY, "E": ANYENUM, "C": t.RECORD, "N": t.OID}.get(type.category, t.TEXT)
    return _OPERATOR_CLASSES.get(type.oid) or _OPERATOR_CLASSES[kin.oid]


def _class_name(type_oid: int) -> str:
    return f"{BUILT_IN[type_oid].name.removeprefix('any')}_ops"


def _classes() -> Iterator[tuple[int, int, str, int]]:
    """Each one's oid, method, name and type."""
    for type_oid, oid in _OPERATOR_CLASSES.items():
        yield oid, oids.BTREE, _class_name(type_oid), type_oid
    for name, oid in _GIN_CLASSES.items():
        yield oid, oids.GIN, name, (ANYARRAY if name == "array_ops" else t.JSONB).oid


@fills("pg_opclass")
def _operator_classes(viewer: Viewer) -> Rows:
    for oid, method, name, type_oid in _classes():
        yield {
            "oid": oid,
            "opcmethod": method,
            "opcname": name,
            "opcnamespace": oids.PG_CATALOG,
            "opcowner": FIRST_USER,
            "opcfamily": oid,
            "opcintype": type_oid,
            "opcdefault": name != "jsonb_path_ops",
        }


@fills("pg_opfamily")
def _operator_families(viewer: Viewer) -> Rows:
    place = {"opfnamespace": oids.PG_CATALOG, "opfowner": FIRST_USER}
    for oid, method, name, _ in _classes():
        yield {**place, "oid": oid, "opfmethod": method, "opfname": name}


@fills("pg_operator")
def _operators(viewer: Viewer) -> Rows:
    for each in built_in_routines.operators():
        *left, right = (type.oid for type in each.input_types)
        yield {
            "oid": each.id,
            "oprname": each.name,
            "oprnamespace": oids.PG_CATALOG,
            "oprowner": FIRST_USER,
            "oprkind": "b" if left else "l",
            **dict.fromkeys(("oprcanmerge", "oprcanhash"), each.name == "="),
            "oprleft": left[0] if left else 0,
            "oprright": right,
            "oprresult": each.result.oid,
        }


@fills("pg_cast")
def _casts(viewer: Viewer) -> Rows:
    """As in PostgreSQL, without those that any type has to and from text."""
    types = [e.built_in for e in BUILT_IN.values() if e.built_in and e.category not in "APX"]
    textual = (*t.STRING_TYPES, t.NAME)
    pairs = ((a, b) for a in types for b in types if a != b and (a in textual) == (b in textual))
    for oid, (source, target) in enumerate(
        (pair for pair in pairs if find_cast(*pair, Coercion.EXPLICIT)), oids.FIRST_CAST
    ):
        context, cast = next((c, f) for c in Coercion if (f := find_cast(source, target, c)))
        yield {
            "oid": oid,
            "castsource": source.oid,
            "casttarget": target.oid,
            "castcontext": "iae"[context],
            "castmethod": "b" if cast.call is identity else "f",
        }


@fills("pg_am")
def _access_methods(viewer: Viewer) -> Rows:
    yield {"oid": oids.HEAP, "amname": "heap", "amtype": "t"}
    yield {"oid": oids.BTREE, "amname": "btree", "amtype": "i"}
    yield {"oid": oids.GIN, "amname": "gin", "amtype": "i"}


@fills("pg_collation")
def _collations(viewer: Viewer) -> Rows:
    for name, oid in oids.COLLATIONS.items():
        is_default = oid == oids.DEFAULT_COLLATION
        yield {
            "oid": oid,
            "collname": name,
            "collnamespace": oids.PG_CATALOG,
            "collowner": FIRST_USER,
            "collprovider": "d" if is_default else "c",
            "collisdeterministic": True,
            "collencoding": -1,
            **dict.fromkeys(("collcollate", "collctype"), None if is_default else name),
        }


@fills("pg_language")
def _languages(viewer: Viewer) -> Rows:
    for name, oid in oids.LANGUAGES.items():
        kinds = {"lanispl": name == "plpgsql", "lanpltrusted": name in ("sql", "plpgsql")}
        yield {"oid": oid, "lanname": name, "lanowner": FIRST_USER, **kinds}


@fills("pg_extension")
def _extensions(viewer: Viewer) -> Rows:
    place = {"extowner": FIRST_USER, "extnamespace": oids.PG_CATALOG}
    yield {**place, "oid": oids.PLPGSQL_EXTENSION, "extname": "plpgsql", "extversion": "1.0"}
    for each in viewer.model.all(Extension):
        place = {"extowner": owner_of(each), "extnamespace": each.schema_id, "extrelocatable": True}
        yield {**place, "oid": each.id, "extname": each.name, "extversion": each.version}


@fills("pg_available_extensions")
def _available_extensions(viewer: Viewer) -> Rows:
    yield {"name": "plpgsql", "default_version": "1.0", "installed_version": "1.0"}
    for name, package in PACKAGES.items():
        made = viewer.catalog.extension(name)
        versions = {"default_version": package.version, "installed_version": made and made.version}
        yield {"name": name, "comment": package.comment, **versions}


@fills("pg_available_extension_versions")
def _extension_versions(viewer: Viewer) -> Rows:
    flags = {"installed": True, "superuser": True, "trusted": True, "relocatable": False}
    yield {"name": "plpgsql", "version": "1.0", "schema": "pg_catalog", **flags}
    for name, package in PACKAGES.items():
        flags |= {"installed": bool(viewer.catalog.extension(name)), "relocatable": True}
        yield {"name": name, "version": package.version, "comment": package.comment, **flags}


@fills("pg_tablespace")
def _tablespaces(viewer: Viewer) -> Rows:
    yield {"oid": oids.DEFAULT_TABLESPACE, "spcname": "pg_default", "spcowner": FIRST_USER}


@fills("pg_timezone_names", None)
def _time_zones(viewer: Viewer) -> Rows:
    now = viewer.host.transaction_time()
    for name in sorted(zones.iana_names().values()):
        zone = zones.named_zone(name)
        yield {
            "name": name,
            "abbrev": zones.abbreviation_at(zone, now),
            "utc_offset": (0, 0, zones.offset_at(zone, now)),
            "is_dst": zones.is_daylight_time(zone, now),
        }


@fills("pg_timezone_abbrevs")
def _time_zone_abbreviations(viewer: Viewer) -> Rows:
    for name, hours in sorted(zones.ABBREVIATIONS.items()):
        yield {
            "abbrev": name.upper(),
            "utc_offset": (0, 0, round(hours * 3600) * SECOND),
            "is_dst": name.endswith("dt") or name in ("bst", "cest", "eest", "mest"),
        }
