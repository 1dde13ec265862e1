"""`splicepy backup`: add to a backup directory, or stop keeping the log for one."""

from __future__ import annotations

import argparse
import math
import sys

from splicepy.maintenance.backup import DEFAULT_HOLD_HOURS
from splicepy.session import upkeep


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("target", metavar="TARGET", help="the database's directory")
    parser.add_argument("directory", metavar="BACKUP_DIR", help="made if missing")
    choice = parser.add_mutually_exclusive_group()
    choice.add_argument(
        "--full", action="store_true", help="copy everything, not just the commits since last time"
    )
    choice.add_argument(
        "--release",
        action="store_true",
        help="take no backup, and stop keeping the commit log for BACKUP_DIR",
    )
    parser.add_argument(
        "--hold",
        type=hours,
        metavar="HOURS",
        help="how long the database keeps its commit log for the next incremental backup"
        f" (default {DEFAULT_HOLD_HOURS:g}; 0 for a backup that none will follow)",
    )


def hours(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError(text)
    return number


def run(arguments: argparse.Namespace) -> int:
    if arguments.release:
        was_kept = upkeep.release(arguments.target, arguments.directory)
        print(f"the commit log is {'no longer' if was_kept else 'not'} kept for that directory")
        return 0
    report = upkeep.backup(arguments.target, arguments.directory, arguments.full, arguments.hold)
    for note in report.notes:
        print(f"WARNING:  {note}", file=sys.stderr)
    kind = "full" if report.full else "incremental"
    print(f"{kind} backup: {report.file} ({report.size_bytes:,} bytes)")
    print(f"covers {report.covers}")
    return 0
