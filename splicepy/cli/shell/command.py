"""`splicepy shell`: its arguments, and its exit status."""

from __future__ import annotations

import argparse
import io
import sys
from contextlib import closing

from splicepy.cli.shell.backend import Backend
from splicepy.cli.shell.backslash import Quit
from splicepy.cli.shell.local_backend import LocalBackend
from splicepy.cli.shell.runner import Shell, Stopped
from splicepy.cli.shell.sources import STANDARD_INPUT
from splicepy.cli.targets import TARGET_HELP, names_server
from splicepy.errors import SqlState


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("target", metavar="TARGET", help=f"{TARGET_HELP}; or :memory:")
    parser.add_argument(
        "-c",
        "--command",
        dest="steps",
        action="append",
        type=lambda text: (Shell.run_text, text),
        metavar="SQL",
        help="run these statements as one transaction, or a backslash command",
    )
    parser.add_argument(
        "-f",
        "--file",
        dest="steps",
        action="append",
        type=lambda path: (Shell.run_file, path),
        metavar="FILE",
        help="run a script (- is standard input); -c and -f may be repeated, and run in order",
    )
    parser.add_argument("--csv", action="store_true", help="print CSV, and no command tags")


def run(arguments: argparse.Namespace) -> int:
    if sys.stdout is None:
        raise SqlState.IO_ERROR.error("standard output is closed")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="surrogateescape")
    with closing(open_backend(arguments.target)) as backend:
        shell = Shell(backend, arguments.csv)
        try:
            if not arguments.steps and sys.stdin and sys.stdin.isatty():
                from splicepy.cli.shell.terminal import converse

                converse(shell)
                return int(backend.is_lost)
            for step, argument in arguments.steps or [(Shell.run_file, STANDARD_INPUT)]:
                step(shell, argument)
        except (Stopped, Quit):
            pass
        except BrokenPipeError:
            raise
        except OSError as error:
            raise SqlState.IO_ERROR.error(f"could not write the output: {error.strerror}") from None
        finally:
            if backend.transaction_mark:
                print("WARNING:  the open transaction was rolled back", file=sys.stderr)
        return int(shell.failed)


def open_backend(target: str) -> Backend:
    if names_server(target):
        from splicepy.cli.shell.server_backend import ServerBackend

        return ServerBackend(target)
    return LocalBackend(target)
