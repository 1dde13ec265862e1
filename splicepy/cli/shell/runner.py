"""Run statements and backslash commands in order, and print what they give.

Every failure is reported once, where it happens. In a script it then unwinds as `Stopped`, up to
the prompt or the command line.
"""

from __future__ import annotations

import re
import signal
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress

from splicepy.cli.shell import backslash
from splicepy.cli.shell.backend import Backend, Reply
from splicepy.cli.shell.diagnostics import error_text
from splicepy.cli.shell.sources import STANDARD_INPUT, Source, copy_data, open_source
from splicepy.cli.shell.tables import Grid, aligned_lines, csv_lines
from splicepy.errors import Error, SqlState
from splicepy.sql.script import Piece, ScriptReader, split_statements

MAX_SCRIPT_DEPTH = 50
_COPY = re.compile(r"copy\b", re.IGNORECASE)
_FROM_STDIN = re.compile(r"\bfrom\s+stdin\b", re.IGNORECASE)
_TO_STDOUT = re.compile(r"\bto\s+stdout\b", re.IGNORECASE)
_TAGS_AFTER_ROWS = ("INSERT", "UPDATE", "DELETE")


class Stopped(Exception):
    """An error, already reported, ends the scripts that are running."""


def write_lines(lines: Iterable[str]) -> None:
    write = sys.stdout.write
    for line in lines:
        write(line + "\n")


def _write_bytes(data: bytes) -> None:
    sys.stdout.write(data.decode(errors="surrogateescape"))  # Which the stream turns back.


class Shell:
    def __init__(self, backend: Backend, csv: bool) -> None:
        self.backend, self.csv = backend, csv
        self.expanded = self.timing = self.failed = False
        self.stop_on_error = True
        self.restrict_key: str | None = None
        self.page: Callable[[Iterable[str]], None] = write_lines
        self.sources: list[Source] = []  # The innermost is last.
        self._line = 0  # Where, in that source, the running piece starts.

    def run_text(self, text: str) -> None:
        """Run what -c gives: backslash commands, or SQL as one transaction."""
        if text.lstrip().startswith("\\"):
            self._run_piece(Piece(text.strip(), 0, is_command=True))
            return
        statements = split_statements(text)
        is_copy = len(statements) == 1 and _COPY.match(statements[0][1])
        self._run_piece(Piece(statements[0][1] if is_copy else text, 0))

    def run_file(self, path: str) -> None:
        if len(self.sources) >= MAX_SCRIPT_DEPTH:
            message = f'scripts are nested more than {MAX_SCRIPT_DEPTH} deep at "{path}"'
            raise SqlState.PROGRAM_LIMIT_EXCEEDED.error(message)
        with open_source(path) as source, _on_interrupt(signal.default_int_handler):
            self.run_source(source, ScriptReader())

    def run_source(self, source: Source, reader: ScriptReader) -> None:
        outer_line = self._line
        self.sources.append(source)
        try:
            for piece in self._pieces(source, reader):
                self._run_piece(piece)
        except backslash.Quit:
            pass
        finally:
            self.sources.pop()
            self._line = outer_line

    def _pieces(self, source: Source, reader: ScriptReader) -> Iterator[Piece]:
        skipped = 0  # Lines of COPY data, which the reader does not see.
        while True:
            try:
                line = source.read_line()
            except Error as error:  # With a line missing, nothing after it can be trusted.
                self._line = source.line_number
                self.report(error)
                raise Stopped from None
            pieces = reader.feed(line) if line else reader.finish()
            read = source.line_number
            for piece in pieces:
                yield Piece(piece.text, piece.line + skipped, piece.is_command)
            skipped += source.line_number - read
            if not line:
                return

    def _run_piece(self, piece: Piece) -> None:
        self._line = piece.line
        backend = self.backend
        backend.cancelled, backend.busy_seconds = False, 0.0
        try:
            with _on_interrupt(lambda *_: backend.cancel()):
                if piece.is_command:
                    backslash.run(self, piece.text)
                elif _COPY.match(piece.text):
                    self.copy_inline(piece.text)
                else:
                    backend.execute(piece.text, self._show_reply)
        except Error as error:
            if backend.cancelled and sys.stderr.isatty():
                print(file=sys.stderr)  # The terminal has echoed ^C.
            self.report(error, "" if piece.is_command else piece.text)
            stops = self.stop_on_error and not self._at_prompt and not backend.cancelled
            if stops or backend.is_lost:
                raise Stopped from None
        except Stopped:  # In a script that this piece included.
            if not self._at_prompt or backend.is_lost:
                raise
        finally:
            if self.timing and not piece.is_command:
                print(_timing(backend.busy_seconds))
            sys.stdout.flush()
        if backend.cancelled:
            raise KeyboardInterrupt

    @property
    def _at_prompt(self) -> bool:
        return bool(self.sources) and self.sources[-1].name is None

    def copy_inline(self, statement: str) -> None:
        """Run a COPY whose data follows it, or comes on standard input after -c."""
        if not self.sources:
            with open_source(STANDARD_INPUT) as source:
                self.copy(statement, copy_data(source, needs_end_mark=False))
            return
        lines = copy_data(self.sources[-1], needs_end_mark=not self._at_prompt)
        try:
            self.copy(statement, lines)
        except Error:
            goes_on = not (self.stop_on_error or self._at_prompt or self.backend.cancelled)
            if goes_on and _FROM_STDIN.search(statement):
                with suppress(Error):
                    deque(lines, maxlen=0)  # Data must not be run as SQL.
            raise

    def copy(self, statement: str, data: Iterable[bytes]) -> None:
        """What the COPY sends goes to standard output, in place of its tag."""
        tag = self.backend.copy(statement, data, _write_bytes)
        if not _TO_STDOUT.search(statement):
            self.show_tag(tag)
        self._show_notices()

    def show(self, grid: Grid, expanded: bool) -> None:
        self.page(self._cancellable((csv_lines if self.csv else aligned_lines)(grid, expanded)))

    def _cancellable(self, lines: Iterator[str]) -> Iterator[str]:
        try:
            for line in lines:
                self.backend.check_cancelled()
                yield line
        except OSError as error:
            message = f"could not keep the result in a temporary file: {error.strerror}"
            raise SqlState.IO_ERROR.error(message, hint="Set TMPDIR, or use --csv.") from None

    def _show_reply(self, reply: Reply) -> None:
        self._show_notices()
        if reply.names is not None:
            self.show(Grid(reply.names, reply.batches, reply.numeric), self.expanded)
            self._show_notices()  # Those that came with later rows.
        if reply.names is None or reply.tag().startswith(_TAGS_AFTER_ROWS):
            self.show_tag(reply.tag())

    def show_tag(self, tag: str) -> None:
        self._show_notices()
        if not self.csv:
            print(tag)

    def _show_notices(self) -> None:
        for level, message in self.backend.take_notices():
            self.complain(f"{level}:  {message}")

    def report(self, error: Error, statement: str = "") -> None:
        self.failed = True
        self._show_notices()
        lines_in = statement.count("\n", 0, (error.position or 1) - 1)
        self.complain(error_text(error, statement), lines_in)

    def complain(self, message: str, lines_in: int = 0) -> None:
        """Write to standard error, after the file and line if a script is running."""
        name = self.sources[-1].name if self.sources else None
        sys.stdout.flush()
        print(f"{name}:{self._line + lines_in}: {message}" if name else message, file=sys.stderr)


@contextmanager
def _on_interrupt(handler: Callable[..., object]) -> Iterator[None]:
    previous = signal.signal(signal.SIGINT, handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, previous)


def _timing(seconds: float) -> str:
    minutes, rest = divmod(seconds, 60)
    clock = f" ({minutes:02.0f}:{rest:06.3f})" if seconds >= 1 else ""
    return f"Time: {seconds * 1000:.3f} ms{clock}"
