"""Build the trees of the statements about publishing and scheduled sync."""

from __future__ import annotations

from functools import cache

import lark

from splicepy.sql.syntax import publishing as tree
from splicepy.sql.syntax.queries import Name
from splicepy.sql.utility.builder import Builder, Option, by_name
from splicepy.sql.utility.grammar import Grammar


@cache
def grammar() -> Grammar:
    return Grammar(("publishing",), _Publishing(), {})


@lark.v_args(inline=True)
class _Publishing(Builder):
    def publish(self, relation: Name, name: Name, url: str, *clauses: Option) -> tree.Publish:
        return tree.Publish(relation, name, url, **by_name(clauses))

    def publish_now(self, name: Name, in_full: bool) -> tree.RunTransfer:
        return tree.RunTransfer("PUBLISH", name, in_full)

    def unpublish(self, if_exists: bool, name: Name) -> tree.DropTransfer:
        return tree.DropTransfer("PUBLISH", name, if_exists)

    def sync(self, table: Name, name: Name, source: Name, *clauses: Option) -> tree.Synchronize:
        return tree.Synchronize(table, name, source, **by_name(clauses))

    def sync_now(self, name: Name) -> tree.RunTransfer:
        return tree.RunTransfer("SYNC", name)

    def unsync(self, if_exists: bool, name: Name) -> tree.DropTransfer:
        return tree.DropTransfer("SYNC", name, if_exists)

    def table(self, name: str) -> Option:
        return Option("table", name)

    def mapping(self, *pairs: tuple[str, str]) -> Option:
        return Option("columns", pairs)

    def pair(self, source: str, target: str | None = None) -> tuple[str, str]:
        return source, target or source

    def options(self, *options: Option) -> Option:
        return Option("options", tuple(by_name(options).items()))

    def option(self, name: str, value: str) -> Option:
        return Option(name, value)

    def every(self, interval: str) -> Option:
        return Option("every", interval)
