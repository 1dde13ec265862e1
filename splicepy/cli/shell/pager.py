"""Send output through the user's pager if it does not fit the terminal."""

from __future__ import annotations

import os
import shutil
import subprocess
import sys
from collections.abc import Iterable
from contextlib import suppress
from itertools import chain, islice

from splicepy.cli.shell.cells import width
from splicepy.cli.shell.runner import write_lines


def page(lines: Iterable[str]) -> None:
    columns, rows = shutil.get_terminal_size()
    rest = iter(lines)
    first = list(islice(rest, rows))
    fits = len(first) < rows and all(width(line) <= columns for line in first)
    command = "" if fits or not sys.stdout.isatty() else _command()
    if command:
        _feed(command, chain(first, rest))
    else:
        write_lines(chain(first, rest))


def _command() -> str:
    chosen = os.environ.get("PSQL_PAGER", os.environ.get("PAGER"))
    if chosen is not None:
        return chosen.strip()
    return next(filter(shutil.which, ("less", "more")), "")


def _feed(command: str, lines: Iterable[str]) -> None:
    sys.stdout.flush()
    # Unless the user has other options for less: cut long lines, and leave the rows on screen.
    environment = {"LESS": "-SX", **os.environ}
    pager = subprocess.Popen(
        command, shell=True, stdin=subprocess.PIPE, env=environment, encoding="utf-8"
    )
    with suppress(BrokenPipeError), pager:  # The reader may leave before the end.
        assert pager.stdin
        for line in lines:
            pager.stdin.write(line + "\n")
