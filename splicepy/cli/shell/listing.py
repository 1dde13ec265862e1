"""The lists that \\dt and its like print, from the system catalogs."""

from __future__ import annotations

from msgspec import Struct

from splicepy.cli.shell.backend import Backend
from splicepy.cli.shell.patterns import plain_match, qualified_match
from splicepy.cli.shell.tables import Grid

KINDS = {
    "r": "table",
    "p": "partitioned table",
    "f": "foreign table",
    "v": "view",
    "m": "materialized view",
    "S": "sequence",
    "i": "index",
    "I": "partitioned index",
}
_ROUTINE_KINDS = {"f": "func", "p": "proc", "a": "agg", "w": "window"}
_ROLE_ATTRIBUTES = {
    "rolsuper": "Superuser",
    "NOT rolinherit": "No inheritance",
    "rolcreaterole": "Create role",
    "rolcreatedb": "Create DB",
    "NOT rolcanlogin": "Cannot login",
    "rolreplication": "Replication",
    "rolbypassrls": "Bypass RLS",
}


class Relation(Struct, frozen=True):
    oid: str
    schema: str
    name: str
    kind: str  # A key of `KINDS`.
    owner: str
    table: str  # Of an index.


def find_relations(backend: Backend, kinds: str, pattern: str | None) -> list[Relation]:
    visible = "pg_catalog.pg_table_is_visible(c.oid)"
    rows = backend.query(f"""
        SELECT c.oid, n.nspname, c.relname, c.relkind, pg_catalog.pg_get_userbyid(c.relowner),
            t.relname
        FROM pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace
            LEFT JOIN pg_catalog.pg_index i ON i.indexrelid = c.oid
            LEFT JOIN pg_catalog.pg_class t ON t.oid = i.indrelid
        WHERE c.relkind IN ({", ".join(map(repr, kinds))})
            AND {qualified_match(pattern, "n.nspname", "c.relname", visible)}
        ORDER BY 2, 3
    """)
    return [Relation(*row) for row in rows]


def list_relations(backend: Backend, kinds: str, pattern: str | None) -> Grid | None:
    names = ["Schema", "Name", "Type", "Owner", *(["Table"] if "i" in kinds else [])]
    rows = [
        [each.schema, each.name, KINDS[each.kind], each.owner, each.table][: len(names)]
        for each in find_relations(backend, kinds, pattern)
    ]
    return Grid(names, [rows], title="List of relations") if rows else None


def list_schemas(backend: Backend, pattern: str | None) -> Grid:
    rows = backend.query(f"""
        SELECT nspname, pg_catalog.pg_get_userbyid(nspowner) FROM pg_catalog.pg_namespace
        WHERE {plain_match(pattern, "nspname")} ORDER BY 1
    """)
    return Grid(["Name", "Owner"], [rows], title="List of schemas")


def list_functions(backend: Backend, pattern: str | None) -> Grid:
    visible = "pg_catalog.pg_function_is_visible(p.oid)"
    rows = backend.query(f"""
        SELECT n.nspname, p.proname, pg_catalog.pg_get_function_result(p.oid),
            pg_catalog.pg_get_function_arguments(p.oid), p.prokind
        FROM pg_catalog.pg_proc p JOIN pg_catalog.pg_namespace n ON n.oid = p.pronamespace
        WHERE {qualified_match(pattern, "n.nspname", "p.proname", visible)}
        ORDER BY 1, 2, 4
    """)
    names = ["Schema", "Name", "Result data type", "Argument data types", "Type"]
    listed = [[*row, _ROUTINE_KINDS[kind]] for *row, kind in rows]
    return Grid(names, [listed], title="List of functions")


def list_types(backend: Backend, pattern: str | None, with_elements: bool = False) -> Grid:
    """The types of tables' rows, and arrays, are left out."""
    visible = "pg_catalog.pg_type_is_visible(t.oid)"
    rows = backend.query(f"""
        SELECT n.nspname, pg_catalog.format_type(t.oid, NULL),
            pg_catalog.obj_description(t.oid, 'pg_type'),
            (SELECT string_agg(enumlabel::text, E'\\n' ORDER BY enumsortorder)
                FROM pg_catalog.pg_enum WHERE enumtypid = t.oid)
        FROM pg_catalog.pg_type t JOIN pg_catalog.pg_namespace n ON n.oid = t.typnamespace
            LEFT JOIN pg_catalog.pg_class c ON c.oid = t.typrelid
        WHERE (c.oid IS NULL OR c.relkind = 'c')
            AND t.oid NOT IN (SELECT typarray FROM pg_catalog.pg_type)
            AND {qualified_match(pattern, "n.nspname", "t.typname", visible)}
        ORDER BY 1, 2
    """)
    names = ["Schema", "Name", "Description", *(["Elements"] if with_elements else [])]
    return Grid(names, [[row[: len(names)] for row in rows]], title="List of data types")


def list_roles(backend: Backend, pattern: str | None) -> Grid:
    rows = backend.query(f"""
        SELECT r.rolname, ARRAY(
                SELECT g.rolname FROM pg_catalog.pg_auth_members m
                JOIN pg_catalog.pg_roles g ON g.oid = m.roleid WHERE m.member = r.oid ORDER BY 1),
            rolconnlimit, rolvaliduntil, {", ".join(_ROLE_ATTRIBUTES)}
        FROM pg_catalog.pg_roles r WHERE {plain_match(pattern, "r.rolname")} ORDER BY 1
    """)
    listed = []
    for name, groups, limit, until, *flags in rows:
        pairs = zip(_ROLE_ATTRIBUTES.values(), flags, strict=True)
        lines = [", ".join(label for label, flag in pairs if flag == "t")]
        if limit != "-1":
            lines.append(f"{limit if limit != '0' else 'No'} connection{'s' * (limit != '1')}")
        if until:
            lines.append(f"Password valid until {until}")
        listed.append([name, "\n".join(filter(None, lines)), groups])
    names = ["Role name", "Attributes", "Member of"]
    return Grid(names, [listed], title="List of roles", footers=[])
