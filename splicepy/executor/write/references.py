"""The two checks of a foreign key, which may wait for the end of a statement or for commit.

Both lock first and then read the newest commit, not the snapshot, so a race leaves no orphan.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import ClassVar, TypeAlias

from msgspec import Struct

from splicepy.catalog.objects import ForeignKey, Table
from splicepy.catalog.rows import CATALOG_STORAGE, object_key
from splicepy.executor.run import Run
from splicepy.executor.runtime.reading import whole_rows
from splicepy.executor.write import violations
from splicepy.executor.write.links import Link
from splicepy.txn import LockMode
from splicepy.values.types import Row

Need: TypeAlias = tuple[Row, str | None]  # A child's values, and where the row came from.


def hold(run: Run, table: Table) -> None:
    run.transaction.lock(CATALOG_STORAGE, object_key(table.id), LockMode.KEY_SHARE)


def parent_exists(run: Run, link: Link, key: bytes) -> bool:
    return run.transaction.lock_latest(link.parent_storage, key, LockMode.KEY_SHARE) is not None


def refuse_missing(run: Run, link: Link, needs: Mapping[bytes, Need], may_be_stale: bool) -> None:
    """With `may_be_stale`, the children that needed these parents may have changed since."""
    missing = {key: need[0] for key, need in needs.items() if not parent_exists(run, link, key)}
    if missing and may_be_stale:
        needed = {key for key, _ in link.children(run.host, run.transaction.latest(), missing)}
        missing = {key: values for key, values in missing.items() if key in needed}
    for key, values in missing.items():
        error = link.missing_parent(run.host, values)
        error.context = needs[key][1]
        raise error


def refuse_orphans(run: Run, link: Link, parents: dict[bytes, Row], replaceable: bool) -> None:
    """With `replaceable`, another row may have taken a removed parent's key."""
    for key, _ in link.children(run.host, run.transaction.latest(), parents):
        if not (replaceable and parent_exists(run, link, key)):
            child, parent = link.child, link.parent
            raise violations.still_referenced(run.host, child, link.key, parent, parents[key])


class _Check(Struct, frozen=True):
    only_reads: ClassVar[bool] = True
    link: Link

    @property
    def table_id(self) -> int:
        return self.link.child.id

    @property
    def constraint(self) -> ForeignKey:
        return self.link.key

    def link_to_check(self, run: Run) -> Link | None:
        """The foreign key as it now is. If it is gone, or its tables have been rewritten, the
        noted keys mean nothing: give None, after checking every row in the second case."""
        catalog, old = run.host.catalog, self.link
        child = catalog.objects.get(old.child.id)
        if not isinstance(child, Table):
            return None
        same = (k for k in child.foreign_keys if _ends(k) == _ends(old.key))
        if (key := next(same, None)) is None:
            return None
        parent = catalog.table(key.parent_id)
        hold(run, child)
        hold(run, parent)
        link = old if (child, parent) == (old.child, old.parent) else Link(child, key, parent)
        if (child.storage_id, link.parent_storage) == (old.child.storage_id, old.parent_storage):
            return link
        for rows in whole_rows(child).batches(run.transaction.latest()):
            keyed = ((link.referenced_key(run.host, row), row) for row in rows)
            needs = {k: (link.child_values(row), None) for k, row in keyed if k is not None}
            refuse_missing(run, link, needs, may_be_stale=False)
        return None


def _ends(key: ForeignKey) -> tuple[object, ...]:
    return key.columns, key.parent_id, key.parent_columns


class ParentNeeded(_Check, frozen=True):
    def perform(self, run: Run, items: list[tuple[bytes, Need]]) -> None:
        if link := self.link_to_check(run):
            refuse_missing(run, link, dict(items), may_be_stale=True)


class ParentRemoved(_Check, frozen=True):
    def perform(self, run: Run, items: list[tuple[bytes, Row]]) -> None:
        if link := self.link_to_check(run):
            refuse_orphans(run, link, dict(items), replaceable=True)
