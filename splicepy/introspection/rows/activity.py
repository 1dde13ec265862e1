"""The views of pg_catalog about what is going on. Counters that splicepy does not keep are NULL."""

from __future__ import annotations

from splicepy.access.identity import without_password
from splicepy.catalog.objects import Table
from splicepy.catalog.roles import READ_ALL_STATS
from splicepy.catalog.rows import CATALOG_STORAGE
from splicepy.introspection.rows.filling import Fields, Rows, fills
from splicepy.introspection.viewer import Viewer
from splicepy.txn import LockMode
from splicepy.txn.session_locks import SESSION_LOCKS
from splicepy.values.advisory import key_numbers
from splicepy.values.identifiers import oid_from_integer

# What PostgreSQL calls each mode on a row.
_ROW_MODES = {
    LockMode.KEY_SHARE: "AccessShareLock",
    LockMode.SHARE: "RowShareLock",
    LockMode.NO_KEY_UPDATE: "ExclusiveLock",
    LockMode.UPDATE: "AccessExclusiveLock",
}
# And on a table, whose definition is locked in these modes by writers and by schema changes.
_TABLE_MODES = {
    LockMode.KEY_SHARE: "RowExclusiveLock",
    LockMode.SHARE: "ShareLock",
    LockMode.NO_KEY_UPDATE: "ExclusiveLock",
    LockMode.UPDATE: "AccessExclusiveLock",
}

fills("pg_settings", None)(lambda viewer: viewer.host.overview.pg_settings())
fills("pg_cursors", None)(lambda viewer: viewer.host.overview.pg_cursors())
fills("pg_prepared_statements", None)(lambda viewer: viewer.host.overview.pg_prepared_statements())


def _database(viewer: Viewer) -> Fields:
    return {"datid": viewer.model.database.id, "datname": viewer.model.database.name}


@fills("pg_stat_activity", None)
def _sessions(viewer: Viewer) -> Rows:
    user, own = viewer.user, viewer.host.control.session_id
    for each in viewer.host.overview.backends():
        fields = {
            **_database(viewer),
            "pid": each.pid,
            "usesysid": each.role_id,
            "usename": each.role_id and viewer.model.role_name(each.role_id),
            "application_name": each.application,
        }
        is_ours = each.pid == own or (each.role_id and user.inherits(each.role_id))
        if not (is_ours or user.inherits(READ_ALL_STATS.id)):
            yield {**fields, "query": "<insufficient privilege>"}
            continue
        yield {
            **fields,
            "client_addr": each.client and each.client[0],
            "client_port": each.client[1] if each.client else -1,
            "backend_start": each.connected_at,
            "xact_start": each.transaction_at,
            "query_start": each.statement_at,
            "wait_event_type": "Lock" if each.is_waiting else None,
            "wait_event": "transactionid" if each.is_waiting else None,
            "state": each.state,
            "query": without_password(each.statement),
            "backend_type": "client backend",
        }


def _advisory(key: bytes, mode: LockMode) -> Fields:
    numbers = key_numbers(key)
    high, low = numbers if len(numbers) == 2 else divmod(numbers[0], 2**32)
    return {
        "locktype": "advisory",
        "classid": oid_from_integer(high),
        "objid": oid_from_integer(low),
        "objsubid": len(numbers),
        "mode": "ExclusiveLock" if mode > LockMode.SHARE else "ShareLock",
    }


@fills("pg_locks", None)
def _locks(viewer: Viewer) -> Rows:
    model, manager = viewer.model, viewer.host.manager
    sessions = {each.transaction_id: each.session_id for each in manager.activity()}
    storages = {index.storage_id: index.id for _, index in model.indexes.values()}
    storages |= {table.storage_id: table.id for table in model.stored_tables}
    for lock in manager.locks():
        owner = lock.transaction_id
        if lock.table == SESSION_LOCKS:
            target = _advisory(lock.key, lock.mode)
        elif lock.table != CATALOG_STORAGE:
            relation = storages.get(lock.table)
            target = {"locktype": "tuple", "relation": relation, "mode": _ROW_MODES[lock.mode]}
        elif lock.key.startswith(b"o") and model.place_of(oid := int.from_bytes(lock.key[1:9])):
            target = {"locktype": "relation", "relation": oid, "mode": _TABLE_MODES[lock.mode]}
        else:
            target = {"locktype": "object", "mode": _ROW_MODES[lock.mode]}
        yield {
            **target,
            "database": model.database.id,
            "virtualtransaction": str(owner),
            "pid": -owner if owner < 0 else sessions.get(owner),
            "granted": lock.granted,
            "fastpath": False,
        }


@fills("pg_stat_database", None)
def _database_activity(viewer: Viewer) -> Rows:
    yield {**_database(viewer), "numbackends": len(viewer.host.overview.backends())}


def _table(viewer: Viewer, table: Table) -> Fields:
    schema = viewer.model.schema_name(table.schema_id)
    return {"relid": table.id, "schemaname": schema, "relname": table.name}


@fills("pg_stat_all_tables", None)
@fills("pg_stat_user_tables", None)
def _table_activity(viewer: Viewer) -> Rows:
    for table in viewer.model.stored_tables:
        yield {**_table(viewer, table), "n_live_tup": viewer.host.overview.known_rows(table)}


@fills("pg_statio_all_tables")
@fills("pg_statio_user_tables")
def _table_reads(viewer: Viewer) -> Rows:
    return (_table(viewer, table) for table in viewer.model.stored_tables)


@fills("pg_stat_all_indexes")
@fills("pg_stat_user_indexes")
def _index_activity(viewer: Viewer) -> Rows:
    for table, index in viewer.model.indexes.values():
        yield {**_table(viewer, table), "indexrelid": index.id, "indexrelname": index.name}
