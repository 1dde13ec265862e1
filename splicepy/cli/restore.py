"""`splicepy restore`: make a database from a backup directory."""

from __future__ import annotations

import argparse
from datetime import UTC, datetime, timedelta
from functools import partial

from splicepy.cluster.address import is_cluster_url, parse_address
from splicepy.errors import SqlState
from splicepy.maintenance.manifest import time_text
from splicepy.maintenance.restore import restore, restore_into
from splicepy.session.database import MEMORY, open_cluster
from splicepy.session.upkeep import resolve


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("directory", metavar="BACKUP_DIR", help="what splicepy backup wrote")
    parser.add_argument(
        "target", metavar="TARGET", help="an empty or missing directory, or a new database's URL"
    )
    parser.add_argument(
        "--at",
        metavar="TIME",
        help="stop at this time, such as '2030-01-31 14:05:00+01', in UTC unless it has an"
        " offset (default: the last backup)",
    )


def run(arguments: argparse.Namespace) -> int:
    if arguments.target == MEMORY:
        raise SqlState.INVALID_PARAMETER_VALUE.error("cannot restore to a temporary database")
    time = None if arguments.at is None else _unix_microseconds(arguments.at)
    directory = resolve(arguments.directory)
    if is_cluster_url(arguments.target):
        time = restore_into(directory, partial(open_cluster, parse_address(arguments.target)), time)
    else:
        time = restore(directory, resolve(arguments.target), time)
    print(f"restored {arguments.target} as of {time_text(time)}")
    return 0


def _unix_microseconds(text: str) -> int:
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        raise SqlState.INVALID_DATETIME_FORMAT.error(
            f'"{text}" is not a time', hint="Write it like 2030-01-31 14:05:00.25+01."
        ) from None
    moment = moment if moment.tzinfo else moment.replace(tzinfo=UTC)
    return (moment - datetime.fromtimestamp(0, UTC)) // timedelta(microseconds=1)
