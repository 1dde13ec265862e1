"""Upholding foreign keys through one statement.

A child row locks its parent's key against removal as it is written. A removed or changed
parent key is dealt with when the statement ends, when all its rows are in place. Both sides
lock first and then read the newest commit, not the snapshot, so a race leaves no orphan.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Protocol, TypeAlias

from splicepy.catalog.objects import Table
from splicepy.catalog.rows import CATALOG_STORAGE, object_key
from splicepy.executor.codegen.scalars import compile_row_function
from splicepy.executor.run import Run
from splicepy.executor.runtime.spool import SpillFile
from splicepy.executor.write import violations
from splicepy.executor.write.links import Link
from splicepy.planner.binder.changes import default_value
from splicepy.planner.binder.coercion import convert
from splicepy.planner.expressions import Expr, Var, constant
from splicepy.txn import LockMode
from splicepy.values.routines import Coercion, Environment
from splicepy.values.types import Row

_HELD_KEYS = 100_000

# A parent key that went: the stored key, its values, and their replacement unless deleted.
Removal: TypeAlias = tuple[bytes, Row, Row | None]


class RowChanger(Protocol):
    def delete(self, run: Run, row: Row) -> None: ...
    def update(self, run: Run, old: Row, new: Row) -> None: ...


class ReferenceChecks:
    def __init__(self, run: Run, writer_of: Callable[[Table], RowChanger]) -> None:
        self._host, self._transaction, self._writer_of = run.host, run.transaction, writer_of
        self._found: dict[Link, set[bytes]] = {}
        self._missing: dict[Link, dict[bytes, tuple[Row, str | None]]] = {}
        self._removals: dict[Link, tuple[SpillFile, list[Removal]]] = {}
        self._cascaded = False

    def require_parent(
        self, link: Link, key: bytes, describe: Callable[[], tuple[Row, str | None]]
    ) -> bool:
        """Whether it exists yet. `describe` gives the child's values and origin, for an error."""
        found = self._found.get(link)
        if found is None or len(found) >= _HELD_KEYS:
            self._hold(link.parent)
            found = self._found[link] = set()
        if key in found:
            return True
        if self._parent_exists(link, key):
            found.add(key)
            return True
        missing = self._missing.setdefault(link, {})  # The statement may yet write the parent.
        if key not in missing:
            missing[key] = describe()
        if len(missing) > _HELD_KEYS and link.parent.id != link.child.id:
            self._refuse_missing()
        return False

    def parent_removed(self, link: Link, removal: Removal) -> None:
        if link not in self._removals:
            self._removals[link] = SpillFile(self._host), []
        spilled, held = self._removals[link]
        held.append(removal)
        if len(held) >= _HELD_KEYS:
            spilled.write(held)
            held.clear()

    def finish(self, run: Run) -> None:
        while self._removals:
            link = next(iter(self._removals))
            spilled, held = self._removals.pop(link)
            self._hold(link.child)
            self._found.clear()
            for removals in spilled.chunks():
                self._act(run, link, removals)
            self._act(run, link, held)
        self._refuse_missing()

    def _refuse_missing(self) -> None:
        for link, missing in self._missing.items():
            for key, (values, context) in missing.items():
                if not self._parent_exists(link, key) and self._is_still_needed(link, key):
                    error = link.missing_parent(self._host, values)
                    error.context = context
                    raise error
        self._missing.clear()

    def _hold(self, table: Table) -> None:
        self._transaction.lock(CATALOG_STORAGE, object_key(table.id), LockMode.KEY_SHARE)

    def _parent_exists(self, link: Link, key: bytes) -> bool:
        return (
            self._transaction.lock_latest(link.parent_storage, key, LockMode.KEY_SHARE) is not None
        )

    def _is_still_needed(self, link: Link, key: bytes) -> bool:
        """A cascade may since have changed the child that missed its parent."""
        children = link.scan_children(self._host, self._transaction.latest(), {key})
        return not self._cascaded or next(children, None) is not None

    def _act(self, run: Run, link: Link, removals: list[Removal]) -> None:
        for deleted, action in ((True, link.key.on_delete), (False, link.key.on_update)):
            chosen = [removal for removal in removals if (removal[2] is None) == deleted]
            if not chosen:
                continue
            parents = {key: values for key, values, _ in chosen}
            if action in ("cascade", "set null", "set default"):
                self._change_children(run, link, action, parents, {k: new for k, _, new in chosen})
            if action in ("no action", "restrict", "set default"):
                self._refuse_orphans(link, parents, allow_replacement=action != "restrict")

    def _refuse_orphans(
        self, link: Link, parents: dict[bytes, Row], allow_replacement: bool
    ) -> None:
        for key, _ in link.children(self._host, self._transaction.latest(), parents):
            if not (allow_replacement and self._parent_exists(link, key)):
                child, parent = link.child, link.parent
                raise violations.still_referenced(self._host, child, link.key, parent, parents[key])

    def _change_children(
        self,
        run: Run,
        link: Link,
        action: str,
        parents: dict[bytes, Row],
        replacements: dict[bytes, Row | None],
    ) -> None:
        writer, compute, count = self._writer_of(link.child), None, 0
        for key, row in link.children(self._host, self._transaction.latest(), parents):
            self._cascaded, count = True, count + 1
            replacement = replacements[key]
            if action == "cascade" and replacement is None:
                writer.delete(run, row)
                continue
            compute = compute or _new_child_values(link, action)
            values = compute(self._host, replacement or parents[key])
            writer.update(run, row, link.child_row_with(row, values))
        self._host.note_changes(link.child, count)


def _new_child_values(link: Link, action: str) -> Callable[[Environment, Row], Row]:
    """A function from the parent's new values to the child's."""
    given = [Var("", type=link.parent.column(column).type) for column in link.key.parent_columns]
    values: list[Expr] = []
    for column, var in zip(map(link.child.column, link.key.columns), given, strict=True):
        if action == "cascade":
            converted = convert(var, column.type, Coercion.ASSIGNMENT)
            assert converted is not None
            values.append(converted)
        else:
            values.append(
                constant(None, column.type) if action == "set null" else default_value(column)
            )
    return compile_row_function(given, values)
