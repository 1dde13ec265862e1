"""LOCK TABLE, as a lock on the row of the table's definition, which its writers share.

Readers take no lock, so no mode keeps them out.
"""

from __future__ import annotations

from collections.abc import Iterator

from splicepy.catalog.catalog import Catalog
from splicepy.catalog.objects import EXTERNAL_KINDS, Table, View, kind_of
from splicepy.catalog.rows import CATALOG_STORAGE, object_key
from splicepy.errors import Error, SqlState
from splicepy.executor.ddl.context import SchemaChange
from splicepy.sql.syntax.commands import LockTables
from splicepy.txn import LockMode, LockWait

# The modes that let writers in. The rest all keep out writers, and one another.
_WEAK_MODES = {
    "access share": LockMode.KEY_SHARE,
    "row share": LockMode.KEY_SHARE,
    "row exclusive": LockMode.KEY_SHARE,
    "share update exclusive": LockMode.NO_KEY_UPDATE,
}


def lock_tables(change: SchemaChange, node: LockTables) -> None:
    transaction, mode = change.run.transaction, _WEAK_MODES.get(node.mode, LockMode.UPDATE)
    wait = LockWait.NOWAIT if node.nowait else LockWait.BLOCK
    for name in node.tables:
        relation = change.resolve(name, "table", "view", *EXTERNAL_KINDS)
        assert isinstance(relation, Table | View)
        for item in _with_sources(change.catalog, relation):
            try:
                transaction.lock(CATALOG_STORAGE, object_key(item.id), mode, wait)
                transaction.secure_locks()
            except Error as error:
                if node.nowait and error.sqlstate == SqlState.LOCK_NOT_AVAILABLE:
                    error.message = f'could not obtain lock on relation "{item.name}"'
                raise


def _with_sources(catalog: Catalog, relation: Table | View) -> Iterator[Table | View]:
    pending, seen = [relation], {relation.id}
    while pending:
        item = pending.pop()
        yield item
        for used_id, _ in item.query.uses if isinstance(item, View) else ():
            used = catalog.objects[used_id]
            if isinstance(used, Table | View) and used_id not in seen:
                seen.add(used_id)
                pending += [used] if kind_of(used) != "materialized view" else []
