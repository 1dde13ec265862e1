"""`splicepy import`: load files into a table, all or nothing."""

from __future__ import annotations

import argparse
import io
import signal
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from splicepy.cli.targets import TARGET_HELP, names_server
from splicepy.importer.files import Place
from splicepy.importer.load import Job
from splicepy.importer.options import CHOICES, DATE_ORDERS, ImportOptions, Policy
from splicepy.importer.reading import find_sources
from splicepy.session.loading import Imported, import_files
from splicepy.session.session import Session

if TYPE_CHECKING:
    from splicepy.cli.server_import import ServerImport

_MOST_JOBS = 64


def delimiter(text: str) -> str:
    return "\t" if text in ("tab", r"\t") else text


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("target", metavar="TARGET", help=TARGET_HELP)
    add("table", metavar="TABLE", help="named as in SQL; it is created if it is missing")
    add("files", metavar="FILE", nargs="+", help="a file, folder, pattern or URL, or - for input")
    add("--format", choices=CHOICES["format"], help="default: by the file's name, or else csv")
    add("--compression", choices=CHOICES["compression"], help="default: by the file's name")
    add("--upsert", action="store_true", help="let a row update the one that has its key")
    add("--key", metavar="COLUMNS", help="the key for --upsert, or a new table's primary key")
    add("--max-bad", metavar="N", type=_count(0), default=0, help="skip up to so many bad rows")
    add("--bad-file", metavar="FILE", help="keep the bad rows here, each with its reason")
    add("--header", choices=("yes", "no"), help="whether the first line names the columns")
    add(
        "--delimiter",
        metavar="CHAR",
        type=delimiter,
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
    given = {name: getattr(arguments, name) for name in ImportOptions.__struct_fields__}
    options = ImportOptions(**given | {"header": arguments.header and arguments.header == "yes"})
    policy = Policy(
        upsert=arguments.upsert,
        key=tuple(arguments.key.split(",")) if arguments.key else (),
        max_bad=arguments.max_bad,
        bad_file=arguments.bad_file,
    )
    target = Path(arguments.target)
    with ExitStack() as stack:
        stack.callback(signal.signal, signal.SIGINT, signal.getsignal(signal.SIGINT))
        try:
            spool = target if target.is_dir() else Path(tempfile.gettempdir())
            sources = stack.enter_context(find_sources(arguments.files, options, spool, _warn))
            transaction = stack.enter_context(closing(_begin(arguments.target)))
            with _progress_bar() as progress:
                job = Job(
                    sources=sources,
                    tell=_tell,
                    policy=policy,
                    progress=progress,
                    jobs=arguments.jobs,
                )
                imported = transaction.load(arguments.table, job)
        except KeyboardInterrupt:
            print("interrupted: nothing was imported", file=sys.stderr)
            raise
        finally:
            # From here on Ctrl-C could only hide whether the rows were committed.
            signal.signal(signal.SIGINT, signal.SIG_IGN)
        transaction.commit()
        for level, message in transaction.notices:
            _tell(message, level)
        _report(imported, arguments.table, policy)
    return 0


def _tell(message: str, level: str) -> None:
    start = "\r\x1b[K" if sys.stderr.isatty() else ""  # Over the progress bar.
    print(f"{start}{level.upper()}:  {message}", file=sys.stderr)


def _warn(message: str) -> None:
    _tell(message, "warning")


def _report(imported: Imported, table: str, policy: Policy) -> None:
    def rows(count: int) -> str:
        return f"{count:,} {'row' if count == 1 else 'rows'}"

    if isinstance(sys.stdout, io.TextIOWrapper):  # The rows are committed, whatever the locale.
        sys.stdout.reconfigure(errors="backslashreplace")
    if imported.created:
        print(f"{imported.created};")
    print(f"imported {rows(imported.rows)} into {table}")
    if imported.rejected:
        kept = f", kept in {Place(policy.bad_file).label}" if policy.bad_file else ""
        print(f"rejected {rows(imported.rejected)}{kept}")


class _LocalImport:
    def __init__(self, target: str) -> None:
        self._session = Session(target, autocommit=False)
        self.notices, self.close = self._session.host.notices, self._session.close

    def load(self, table_name: str, job: Job) -> Imported:
        self._session.execute("SET TRANSACTION ISOLATION LEVEL READ COMMITTED")
        return import_files(self._session, table_name, job)

    def commit(self) -> None:
        self._session.end(commit=True)


def _begin(target: str) -> _LocalImport | ServerImport:
    if not names_server(target):
        return _LocalImport(target)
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
