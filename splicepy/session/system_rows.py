"""The rows of the system views, in the column order of `planner.system_views`."""

from __future__ import annotations

from splicepy.catalog.catalog import Catalog
from splicepy.catalog.locations import shown_options, shown_url
from splicepy.catalog.objects import Dataset, Period, Table, kind_of
from splicepy.catalog.rows import CATALOG_STORAGE, object_key
from splicepy.planner.binder.time_travel import UNIX_TO_SQL_EPOCH_MICROSECONDS
from splicepy.txn import LockStatus, TransactionManager
from splicepy.txn.session_locks import SESSION_LOCKS
from splicepy.values.advisory import key_numbers
from splicepy.values.types import Row


def _external_row(catalog: Catalog, table: Table) -> Row:
    """It shows no credential to anyone."""
    external = table.external
    assert external is not None
    options, keys = dict(external.options), tuple[str, ...]()
    if isinstance(external, Dataset):
        options["compression"] = external.compression
        keys = tuple(table.column(each).name for each in external.partition_by)
    names = catalog.objects[table.schema_id].name, table.name, kind_of(table)
    return *names, shown_url(external.location), keys, tuple(shown_options(options))


def _cohort_row(catalog: Catalog, table: Table, period: Period) -> Row:
    names = catalog.objects[table.schema_id].name, table.name
    columns = tuple(column.name for column in table.columns)
    return *names, period.type, period.start, period.end, columns, table.populated


def system_rows(view: str, manager: TransactionManager, catalog: Catalog) -> list[Row]:
    if view == "cohorts":
        return [_cohort_row(catalog, each, each.period) for each in catalog.tables() if each.period]
    if view == "external_tables":
        return [_external_row(catalog, table) for table in catalog.tables() if table.external]
    if view in ("publications", "syncs"):
        from splicepy.publishing.status import status_rows

        return status_rows(view, manager, catalog)
    if view == "log_followers":
        epoch = UNIX_TO_SQL_EPOCH_MICROSECONDS
        return [(f.name, f.since - epoch, f.until - epoch) for f in manager.feed.followers()]
    if view == "transactions":
        return [
            (
                each.session_id,
                each.transaction_id,
                each.isolation.value,
                each.started_unix_microseconds - UNIX_TO_SQL_EPOCH_MICROSECONDS,
                each.statement,
                min(each.waits_for, default=None),
            )
            for each in manager.activity()
        ]
    storages = {
        index.storage_id: index.name for t in catalog.tables() for index in t.stored_indexes
    }
    storages.update((table.storage_id, table.name) for table in catalog.tables())
    if view == "regions":
        return [
            (
                name,
                manager.storage_name(storage),
                each.start or None,
                each.stop or None,
                each.server,
            )
            for storage, name in sorted(storages.items())
            for each in manager.regions(storage)
        ]
    definitions = {object_key(item.id): item.name for item in catalog.objects.values()}

    def subject(lock: LockStatus) -> tuple[str | None, str]:
        if lock.table == SESSION_LOCKS:
            return None, f"advisory {', '.join(map(str, key_numbers(lock.key)))}"
        if lock.table == CATALOG_STORAGE:
            return definitions.get(lock.key), "definition"
        if lock.stop is None:
            return storages.get(lock.table), f"key {lock.key.hex()}"
        return storages.get(lock.table), f"keys {lock.key.hex()} to {lock.stop.hex()}"

    return [
        (
            lock.transaction_id,
            *subject(lock),
            lock.mode.name.lower().replace("_", " "),
            lock.granted,
        )
        for lock in manager.locks()
    ]
