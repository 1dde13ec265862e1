"""`splicepy check`: print a database's faults, or a summary if it has none."""

from __future__ import annotations

import argparse
from pathlib import Path

from splicepy.maintenance.check import check_backups
from splicepy.maintenance.manifest import holds_backups
from splicepy.session import upkeep


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("target", metavar="TARGET", help="a database, or a backup directory")


def run(arguments: argparse.Namespace) -> int:
    if holds_backups(Path(arguments.target)):
        return _run_on_backups(Path(arguments.target))
    found = upkeep.check(arguments.target)
    for line in (*found.faults, *(f"note: {note}" for note in found.notes)):
        print(line)
    covered = (
        f"{_count(found.tables, 'table', 'tables')}, {_count(found.rows, 'row', 'rows')}, "
        f"{_count(found.indexes, 'index', 'indexes')}, {_count(found.entries, 'entry', 'entries')}"
    )
    if not found.fault_count:
        print(f"ok: {covered}")
        return 0
    unnamed = found.fault_count - len(found.faults)
    faults = _count(found.fault_count, "fault", "faults")
    print(f"FAILED: {faults}{f' ({unnamed:,} not shown)' if unnamed else ''} in {covered}")
    return 1


def _run_on_backups(directory: Path) -> int:
    spans, faults = check_backups(directory)
    for line in (*faults, *(f"covers {span}" for span in spans)):
        print(line)
    print(
        f"FAILED: {_count(len(faults), 'fault', 'faults')}" if faults else "ok: no file is damaged"
    )
    return 1 if faults else 0


def _count(number: int, one: str, many: str) -> str:
    return f"{number:,} {one if number == 1 else many}"
