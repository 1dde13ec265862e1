"""`splicepy import`: load CSV files into a table, all or nothing."""

from __future__ import annotations

import argparse
import os
import signal
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from splicepy.cli.targets import TARGET_HELP, names_server
from splicepy.errors import SqlState, unsupported
from splicepy.importer.options import DATE_ORDERS, ImportOptions
from splicepy.session.loading import import_files
from splicepy.session.session import Session

if TYPE_CHECKING:
    from splicepy.cli.server_import import ServerImport

_MOST_JOBS = 64


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("target", metavar="TARGET", help=TARGET_HELP)
    add("table", metavar="TABLE", help="an existing table, named as in SQL")
    add("files", metavar="FILE", nargs="+", type=Path, help="CSV with a header line")
    add(
        "--delimiter",
        metavar="CHAR",
        type=lambda text: "\t" if text in ("tab", r"\t") else text,
        help="a character, or tab (default: whichever of , ; tab | fits the header)",
    )
    add("--quote", metavar="CHAR", default='"', help="the quote, or '' for none (default: \")")
    add("--null", metavar="TEXT", default="", help="what stands for NULL (default: nothing)")
    add("--encoding", metavar="NAME", default="utf-8", help="such as cp1252 (default: utf-8)")
    add("--date-order", type=str.upper, choices=DATE_ORDERS, help="how to read 01/02/2024")
    add("--decimal-comma", action="store_true", help="read 1,5 as 1.5")
    add("--trim", action="store_true", help="drop the spaces around fields")
    add("--skip-lines", metavar="N", type=_count(0), default=0, help="lines above the header")
    add("--blank-rows", choices=("skip", "keep"), help="what to do with rows that hold nothing")
    add(
        "--jobs",
        metavar="N",
        type=_count(1, _MOST_JOBS),
        help="processes that parse (default: one for each core, up to 4)",
    )


def run(arguments: argparse.Namespace) -> int:
    options = ImportOptions(
        **{name: getattr(arguments, name) for name in ImportOptions.__struct_fields__}
    )
    with ExitStack() as stack:
        stack.callback(signal.signal, signal.SIGINT, signal.getsignal(signal.SIGINT))
        transaction = stack.enter_context(closing(_begin(arguments.target, arguments.jobs)))
        try:
            with _progress_bar() as progress:
                count = transaction.load(arguments.table, arguments.files, options, progress)
        except KeyboardInterrupt:
            print("interrupted: nothing was imported", file=sys.stderr)
            raise
        finally:
            # From here on Ctrl-C could only hide whether the rows were committed.
            signal.signal(signal.SIGINT, signal.SIG_IGN)
        transaction.commit()
        for level, message in transaction.notices:
            print(f"{level}:  {message}", file=sys.stderr)
        print(f"imported {count:,} {'row' if count == 1 else 'rows'} into {arguments.table}")
    return 0


class _LocalImport:
    def __init__(self, target: str, jobs: int | None) -> None:
        if "://" not in target and not os.path.exists(target):
            raise SqlState.INVALID_CATALOG_NAME.error(
                f'there is no database at "{target}"',
                hint="Create it and the table first, with splicepy shell.",
            )
        self._session, self._jobs = Session(target, autocommit=False), jobs
        self.notices, self.close = self._session.host.notices, self._session.close

    def load(
        self,
        table_name: str,
        paths: Sequence[Path],
        options: ImportOptions,
        progress: Callable[[int, int], None] | None,
    ) -> int:
        self._session.execute("SET TRANSACTION ISOLATION LEVEL READ COMMITTED")
        return import_files(
            self._session, table_name, paths, options=options, jobs=self._jobs, progress=progress
        )

    def commit(self) -> None:
        self._session.end(commit=True)


def _begin(target: str, jobs: int | None) -> _LocalImport | ServerImport:
    if not names_server(target):
        return _LocalImport(target, jobs)
    if jobs not in (None, 1):
        raise unsupported("--jobs with a postgresql:// URL")
    from splicepy.cli.server_import import ServerImport

    return ServerImport(target)


def _count(least: int, most: int = sys.maxsize) -> Callable[[str], int]:
    def count(text: str) -> int:
        if not least <= (number := int(text)) <= most:
            bound = f"at least {least}" if number < least else f"at most {most}"
            raise argparse.ArgumentTypeError(f"must be {bound}")
        return number

    return count


@contextmanager
def _progress_bar() -> Iterator[Callable[[int, int], None] | None]:
    if not sys.stderr.isatty():
        yield None
        return
    from tqdm import tqdm

    with tqdm(unit="B", unit_scale=True, leave=False) as bar:

        def show(bytes_done: int, bytes_in_all: int) -> None:
            bar.total = bytes_in_all
            bar.update(bytes_done - bar.n)

        yield show
