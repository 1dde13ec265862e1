"""The built-in routines by name: whatever `routines()` gives in each module of this package.

The common modules load first and the others only when a call might need them, since importing
takes time. A Template is an aggregate or a table function if its module's name says so.
"""

from __future__ import annotations

from collections.abc import Iterable
from functools import cache
from importlib import import_module

from splicepy.values.routines import AggregateFunction, Function, TableFunction, Template

Routine = Function | AggregateFunction | TableFunction
Entry = Routine | Template

_PACKAGE = "splicepy.values"
_COMMON_SCALARS = """
    binary chance comparisons concatenation datetime_fields datetimes float_math floats integers
    intervals numeric_math numerics patterns strings system zoned_times
"""
_AGGREGATE_ENDINGS = ("aggregates", "ordered_sets", "sketches", "statistics", "variance")


class Registry:
    def __init__(self, modules: Iterable[str]) -> None:
        self.overloads: dict[str, list[Entry]] = {}
        self.kinds: dict[str, type] = {}
        for module in modules:
            for entry in _entries(module):
                self.overloads.setdefault(entry.name, []).append(entry)
                if isinstance(entry, Routine):
                    self.kinds[entry.name] = type(entry)
                else:
                    self.kinds.setdefault(entry.name, _kind_in(module))


@cache
def _entries(module: str) -> tuple[Entry, ...]:
    return tuple(getattr(import_module(f"{_PACKAGE}.{module}"), "routines", tuple)())


def _kind_in(module: str) -> type:
    if module.endswith(_AGGREGATE_ENDINGS):
        return AggregateFunction
    return TableFunction if module.endswith("tables") else Function


@cache
def common() -> Registry:
    return Registry((*_COMMON_SCALARS.split(), "aggregates", "series"))


@cache
def complete() -> Registry:
    from pkgutil import walk_packages

    prefix = f"{_PACKAGE}."
    modules = walk_packages(import_module(_PACKAGE).__path__, prefix)
    return Registry(module.name.removeprefix(prefix) for module in modules if not module.ispkg)


def kind_of(name: str) -> type | None:
    """Function, AggregateFunction or TableFunction; None if no routine has the name."""
    return common().kinds.get(name) or complete().kinds.get(name)
