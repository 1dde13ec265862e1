"""The answers of the functions that `values.catalog_functions` declares.

As in PostgreSQL, most give NULL for an oid that is not there: a query over the catalog may meet
an object that has just been dropped.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator

from splicepy.access.authority import refusal
from splicepy.access.context import named_database
from splicepy.catalog.objects import Routine, Table, View
from splicepy.errors import Error, SqlState
from splicepy.introspection import acl, measures, oids, privileges, references
from splicepy.introspection.declared import declared
from splicepy.introspection.rows import indexed_rows
from splicepy.introspection.rows.standard_fields import type_limits
from splicepy.introspection.rows.standard_tables import allowed_changes
from splicepy.introspection.texts import addresses, routines, tables
from splicepy.introspection.texts.views import view_text
from splicepy.introspection.trees import tree_text
from splicepy.introspection.types import BUILT_IN, with_modifier
from splicepy.introspection.viewer import Viewer
from splicepy.sql import keywords
from splicepy.values.types import Row, SqlType, Value

_Answer = Callable[..., Value]
_NOT_FOUND = (
    SqlState.UNDEFINED_TABLE,
    SqlState.UNDEFINED_OBJECT,
    SqlState.UNDEFINED_FUNCTION,
    SqlState.AMBIGUOUS_FUNCTION,
    SqlState.INVALID_SCHEMA_NAME,
)
# Each of information_schema's helper functions computes a column of its view of columns.
_LIMITS = {
    "char_max_length": "character_maximum_length",
    "char_octet_length": "character_octet_length",
    **{name: name for name in ("numeric_precision", "numeric_precision_radix", "numeric_scale")},
    **{name: name for name in ("datetime_precision", "interval_type")},
}
_CHANGE_BITS = {"update": 4, "insert": 8, "delete": 16}
_KEYWORDS = {
    ("R", "reserved"): keywords.RESERVED,
    ("T", "reserved (can be function or type name)"): keywords.FUNCTION_NAMES,
    ("C", "unreserved (cannot be function or type name)"): keywords.COLUMN_NAMES,
    ("U", "unreserved"): keywords.UNRESERVED,
}


def _or_null(find: Callable[[Viewer, str], int]) -> _Answer:
    def answer(viewer: Viewer, text: str) -> int | None:
        try:
            return find(viewer, text)
        except Error as error:
            if error.sqlstate not in _NOT_FOUND:
                raise
            return None

    return answer


def _of_routine(answer: _Answer) -> _Answer:
    return lambda viewer, oid, *rest: (r := viewer.model.routine(oid)) and answer(viewer, r, *rest)


def _is_in(catalog: str) -> _Answer:
    """Whether an object of a kind that only pg_catalog has is visible."""
    return lambda viewer, oid: bool(indexed_rows(viewer, catalog).matching((0,), oid)) or None


def _limit(column: str) -> _Answer:
    def answer(viewer: Viewer, oid: int, modifier: int) -> Value:
        type = BUILT_IN[oid].built_in if oid in BUILT_IN else None
        return type_limits(with_modifier(type, modifier)).get(column) if type else None

    return answer


def _key_property(viewer: Viewer, oid: int, number: int, name: str) -> bool | None:
    keys = viewer.model.indexes[oid][1].keys if oid in viewer.model.indexes else ()
    if not 0 < number <= len(keys):
        return None
    key = keys[number - 1]
    return {
        **dict.fromkeys(("orderable", "returnable", "search_array", "search_nulls"), True),
        "asc": not key.descending,
        "desc": key.descending,
        "distance_orderable": False,
        "nulls_first": key.nulls_first,
        "nulls_last": not key.nulls_first,
    }.get(name.lower())


def _storage_id(viewer: Viewer, oid: int) -> int | None:
    indexes = viewer.model.indexes
    stored = indexes[oid][1] if oid in indexes else viewer.model.get(Table, oid)
    return stored.storage_id or None if stored else None


def _format_type(viewer: Viewer, oid: int | None, modifier: int | None) -> str | None:
    if not oid:
        return None if oid is None else "-"
    return viewer.type_name(oid, modifier) or "???"


def _type_oid(viewer: Viewer, type: SqlType) -> int:
    return viewer.model.type_oid(type)


def _constraint_text(viewer: Viewer, oid: int, pretty: bool = False) -> str | None:
    constraint = viewer.model.parts.constraints.get(oid)
    return tables.constraint_text(viewer, constraint, pretty) if constraint else None


def _index_text(viewer: Viewer, oid: int, column: int = 0, pretty: bool = False) -> str | None:
    if oid not in viewer.model.indexes:
        return None
    table, index = viewer.model.indexes[oid]
    if not column:
        return tables.index_text(viewer, table, index, pretty)
    sources = [*(key.source for key in index.keys), *index.include]
    is_there = 0 < column <= len(sources)
    return tables.key_text(viewer, table, sources[column - 1], pretty) if is_there else ""


def _trigger_text(viewer: Viewer, oid: int, pretty: bool = False) -> str | None:
    found = viewer.model.parts.triggers.get(oid)
    return found and tables.trigger_text(viewer, *found, pretty)


def _view_text(viewer: Viewer, view: int | str, layout: object = None) -> str | None:
    oid = references.find_relation(viewer, view) if isinstance(view, str) else view
    return view_text(viewer, oid)


def _rule_text(viewer: Viewer, oid: int, pretty: bool = False) -> str | None:
    view = oid - oids.COMPANION
    place, query = viewer.model.place_of(view), view_text(viewer, view)
    if place is None or query is None:
        return None
    name = viewer.qualified(*place, pretty and viewer.sees_relation(*place))
    return f'CREATE RULE "_RETURN" AS\n    ON SELECT TO {name} DO INSTEAD {query}'


def _argument_default(viewer: Viewer, routine: Routine, number: int) -> str | None:
    if not 0 < number <= len(routine.arguments):
        return None
    return routines.argument_default(viewer, routine.arguments[number - 1])


def _serial_sequence(viewer: Viewer, table_name: str, column_name: str) -> str | None:
    oid = references.find_relation(viewer, table_name)
    relation = viewer.catalog.objects.get(oid)
    for column in relation.columns if isinstance(relation, Table | View) else ():
        if column.name == column_name:
            sequence = viewer.model.owned_sequences.get((oid, column.id))
            return viewer.qualified(sequence.schema_id, sequence.name) if sequence else None
    message = f'column "{column_name}" of relation "{viewer.relation_name(oid)}" does not exist'
    raise SqlState.UNDEFINED_COLUMN.error(message)


def _description(viewer: Viewer, oid: int, catalog: str | None = None, part: int = 0) -> Value:
    table = declared("pg_catalog", catalog or "")
    for _, class_oid, number, text in indexed_rows(viewer, "pg_description").matching((0,), oid):
        if number == part and (catalog is None or (table and table.id == class_oid)):
            return text
    return None


def _shared_description(viewer: Viewer, oid: int, catalog: str) -> Value:
    table = declared("pg_catalog", catalog)
    rows = indexed_rows(viewer, "pg_shdescription").matching((0, 1), (oid, table and table.id))
    return rows[0][2] if rows else None


def _relation_size(viewer: Viewer, oid: int, fork: str = "main") -> int | None:
    if fork not in ("main", "fsm", "vm", "init"):
        raise SqlState.INVALID_PARAMETER_VALUE.error("invalid fork name")
    return measures.relation_size(viewer, oid, rows=fork == "main")


def _database_size(viewer: Viewer, database: int | str) -> int | None:
    if isinstance(database, str):
        named_database(viewer.host.catalog, database)
    elif database != viewer.model.database.id:
        return None
    viewer.user.require(viewer.model.database, "connect")
    return measures.database_size(viewer)


def _tablespace_size(viewer: Viewer, tablespace: int | str) -> int | None:
    is_default = tablespace in (oids.DEFAULT_TABLESPACE, "pg_default")
    return measures.database_size(viewer) if is_default else None


def _last_value(viewer: Viewer, oid: int) -> int | None:
    sequence = viewer.catalog.sequence(oid)
    viewer.user.require(sequence, "select", "usage")
    value, is_called = measures.sequence_state(viewer, sequence)
    return value if is_called else None


def _is_publishable(viewer: Viewer, oid: int) -> bool | None:
    table = viewer.model.get(Table, oid)
    is_plain = (
        table and table.storage_id and not (table.query or viewer.catalog.is_temporary(table))
    )
    return bool(is_plain) if viewer.model.place_of(oid) else None


def _updatable_events(viewer: Viewer, oid: int, with_triggers: bool) -> int:
    relation = viewer.catalog.objects.get(oid)
    if not isinstance(relation, Table | View):
        return 0
    return sum(_CHANGE_BITS[each] for each in allowed_changes(viewer, relation, with_triggers))


def _current_schemas(viewer: Viewer, implicit: bool) -> Row:
    if implicit:
        return tuple(map(viewer.model.schema_name, viewer.searched))
    return tuple(dict.fromkeys(each.name for each in viewer.catalog.visible_schemas(viewer.path)))


def _is_other_temporary(viewer: Viewer, oid: int) -> bool:
    schema = viewer.catalog.objects.get(oid)
    return schema is not None and hasattr(schema, "process") and viewer.is_foreign(schema)


def _keywords(viewer: Viewer) -> Iterator[Row]:
    kinds = {word: kind for kind, words in _KEYWORDS.items() for word in words}
    for word, (code, description) in sorted(kinds.items()):
        is_bare = word not in keywords.LABELS_NEEDING_AS
        yield word, code, is_bare, description, "can be bare label" if is_bare else "requires AS"


def _signal(viewer: Viewer, pid: int, terminate: bool) -> bool:
    overview, user = viewer.host.overview, viewer.user
    backend = next((each for each in overview.backends() if each.pid == pid), None)
    if backend is None:
        viewer.host.gate.host.notice(f"PID {pid} is not a session of this database", "warning")
        return False
    if backend.role_id is None:
        raise SqlState.FEATURE_NOT_SUPPORTED.error(
            "signalling a session of another process is not supported"
        )
    role, action = viewer.model.roles.get(backend.role_id), "terminate" if terminate else "cancel"
    if role and role.superuser and not user.is_superuser:
        raise refusal(f"must be a superuser to {action} a superuser's session")
    if not user.inherits(backend.role_id):
        raise refusal(f"must be a member of the role whose session it is to {action} it")
    return overview.signal(pid, terminate)


def _blocking_pids(viewer: Viewer, pid: int) -> Row:
    activity = viewer.host.manager.activity()
    sessions = {each.transaction_id: each.session_id for each in activity}
    owners = (owner for each in activity if each.session_id == pid for owner in each.waits_for)
    return tuple(sorted({sessions.get(o, -o) for o in owners if o < 0 or o in sessions}))


ANSWERS: dict[str, _Answer] = {
    "input": references.read_reference,
    "output": references.write_reference,
    **{f"to_{name}": _or_null(find) for name, find in references.FINDERS.items()},
    **{f"_pg_{name}": _limit(column) for name, column in _LIMITS.items()},
    "acldefault": acl.default_acl,
    "aclexplode": acl.exploded,
    "col_description": lambda viewer, oid, column: _description(viewer, oid, "pg_class", column),
    "current_query": lambda viewer: viewer.host.control.statement,
    "current_schemas": _current_schemas,
    "format_type": _format_type,
    "has_privilege": privileges.has_privilege,
    "inet_client_addr": lambda viewer: (client := viewer.host.client) and client[0],
    "inet_client_port": lambda viewer: (client := viewer.host.client) and client[1],
    "obj_description": _description,
    "oidvectortypes": lambda viewer, types: ", ".join(viewer.type_name(t) or "???" for t in types),
    "pg_backend_pid": lambda viewer: viewer.host.control.session_id,
    "pg_blocking_pids": _blocking_pids,
    "pg_cancel_backend": lambda viewer, pid: _signal(viewer, pid, terminate=False),
    "pg_collation_is_visible": lambda viewer, oid: oid in oids.COLLATIONS.values() or None,
    "pg_database_size": _database_size,
    "pg_describe_object": addresses.described,
    "pg_function_is_visible": _of_routine(Viewer.sees_routine),
    "pg_get_constraintdef": _constraint_text,
    "pg_get_expr": tree_text,
    "pg_get_function_arg_default": _of_routine(_argument_default),
    "pg_get_function_arguments": _of_routine(routines.arguments_text),
    "pg_get_function_identity_arguments": _of_routine(
        lambda viewer, routine: routines.arguments_text(viewer, routine, with_defaults=False)
    ),
    "pg_get_function_result": _of_routine(routines.result_text),
    "pg_get_functiondef": _of_routine(routines.routine_text),
    "pg_get_indexdef": _index_text,
    "pg_get_keywords": _keywords,
    "pg_get_ruledef": _rule_text,
    "pg_get_serial_sequence": _serial_sequence,
    "pg_get_triggerdef": _trigger_text,
    "pg_get_userbyid": lambda viewer, oid: viewer.model.role_name(oid),
    "pg_get_viewdef": _view_text,
    "pg_index_column_has_property": _key_property,
    "pg_indexes_size": lambda viewer, oid: measures.relation_size(viewer, oid, False, True),
    "pg_is_other_temp_schema": _is_other_temporary,
    "pg_my_temp_schema": lambda viewer: viewer.temporary_schema,
    **{f"{name}_is_visible": _is_in(name) for name in ("pg_opclass", "pg_operator", "pg_opfamily")},
    "pg_postmaster_start_time": lambda viewer: viewer.host.overview.opened_at(),
    "pg_relation_filenode": _storage_id,
    "pg_relation_is_publishable": _is_publishable,
    "pg_relation_is_updatable": _updatable_events,
    "pg_relation_size": _relation_size,
    "pg_sequence_last_value": _last_value,
    "pg_table_is_visible": lambda viewer, oid: (
        (place := viewer.model.place_of(oid)) and viewer.sees_relation(*place)
    ),
    "pg_table_size": measures.relation_size,
    "pg_tablespace_size": _tablespace_size,
    "pg_terminate_backend": lambda viewer, pid: _signal(viewer, pid, terminate=True),
    "pg_total_relation_size": lambda viewer, oid: measures.relation_size(viewer, oid, True, True),
    "pg_type_is_visible": lambda viewer, oid: (
        (entry := viewer.model.type_entry(oid)) and viewer.sees_type(entry)
    ),
    "pg_typeof": _type_oid,
    "shobj_description": _shared_description,
}
