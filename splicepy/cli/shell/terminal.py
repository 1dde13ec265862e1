"""The prompt: a statement is edited as a whole, however many lines it has, and runs at Enter."""

from __future__ import annotations

import os
import signal
import sys
from collections import deque
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from prompt_toolkit import PromptSession
from prompt_toolkit.filters import is_searching
from prompt_toolkit.history import FileHistory, History, InMemoryHistory
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent
from prompt_toolkit.lexers import PygmentsLexer
from prompt_toolkit.styles import Style
from pygments.lexers.sql import PostgresLexer

from splicepy.cli.shell.backend import Backend
from splicepy.cli.shell.completion import SqlCompleter
from splicepy.cli.shell.pager import page
from splicepy.cli.shell.runner import Shell, Stopped
from splicepy.sql.script import ScriptReader

_WORDS = {"help": "\\?", "quit": "\\q", "exit": "\\q"}
_END_OF_DATA = "\\."
# The terminal's own colours, which suit both light and dark backgrounds.
_STYLE = Style.from_dict(
    {
        "pygments.keyword": "ansiblue bold",
        "pygments.name.builtin": "ansicyan",
        "pygments.literal.string": "ansigreen",
        "pygments.literal.number": "ansimagenta",
        "pygments.comment": "ansibrightblack italic",
    }
)


def converse(shell: Shell) -> None:
    print('splicepy: type "\\?" for help, and "\\q" to quit.')
    shell.page = page
    reader = ScriptReader()
    terminal = Terminal(shell.backend, reader)
    # A prompt reads Ctrl-C as a key, and a statement has a handler. Between them it means nothing.
    signal.signal(signal.SIGINT, lambda *_: None)
    while True:
        with suppress(KeyboardInterrupt, Stopped):
            shell.run_source(terminal, reader)
            return
        if shell.backend.is_lost:
            return
        reader.reset()
        terminal.lines.clear()


class Terminal:
    """A `Source` of the lines that a person enters."""

    def __init__(self, backend: Backend, reader: ScriptReader) -> None:
        self.name: str | None = None
        self.line_number = 0
        self.lines: deque[str] = deque()  # Entered, and not yet read.
        self._backend, self._reader = backend, reader
        keys = KeyBindings()
        keys.add("enter", filter=~is_searching)(self._on_enter)
        self._data: PromptSession[str] = PromptSession(">> ", key_bindings=_tab_inserts_itself())
        self._statements: PromptSession[str] = PromptSession(
            multiline=True,
            prompt_continuation=self._continuation,
            key_bindings=keys,
            history=_history(),
            lexer=PygmentsLexer(PostgresLexer),
            style=_STYLE,
            include_default_pygments_style=False,
            completer=SqlCompleter(backend),
            complete_while_typing=False,
            enable_suspend=True,
        )

    def read_line(self, for_copy: bool = False) -> str:
        if not self.lines:
            try:
                text = self._data.prompt() if for_copy else self._read_statement()
            except EOFError:
                self._reader.reset()  # Leaving is no request to run half a statement.
                return ""
            self.lines.extend(text.split("\n"))
        self.line_number += 1
        return self.lines.popleft() + "\n"

    def _read_statement(self) -> str:
        text = self._statements.prompt(self._prompt(_marks(self._reader.pending, "")[0]))
        return self._as_command(text) or text

    def _as_command(self, text: str) -> str | None:
        return None if self._reader.pending else _WORDS.get(text.strip().rstrip(";").lower())

    def _prompt(self, mark: str) -> str:
        return f"{self._backend.name}{mark}{self._backend.transaction_mark}> "

    def _continuation(self, columns: int, line_number: int, wraps: int) -> str:
        if wraps:
            return ""
        marks = _marks(self._reader.pending, self._statements.default_buffer.text)
        return self._prompt(marks[line_number].replace("\\", "-"))

    def _on_enter(self, event: KeyPressEvent) -> None:
        buffer = event.current_buffer
        text = buffer.text
        if buffer.complete_state and buffer.complete_state.current_completion:
            buffer.complete_state = None
        elif (
            _marks(self._reader.pending, text)[-1] in "=\\"
            or text.rstrip().endswith(_END_OF_DATA)
            or self._as_command(text)
        ):
            buffer.validate_and_handle()
        else:
            buffer.insert_text("\n")


@lru_cache(maxsize=2)
def _marks(pending: str, text: str) -> list[str]:
    """The prompt's mark before each line of the text, and after the last.

    It is a backslash after a command that comes in the middle of a statement.
    """
    reader = ScriptReader()
    marks = []
    for line in (pending, *text.split("\n")):
        has_command = any(piece.is_command for piece in reader.feed(line))
        unfinished = reader.state or ("-" if reader.pending else "")
        marks.append("=" if not unfinished else "\\" if has_command else unfinished)
    return marks


def _tab_inserts_itself() -> KeyBindings:
    keys = KeyBindings()
    keys.add("tab")(lambda event: event.current_buffer.insert_text("\t"))
    return keys


def _history() -> History:
    path = Path(os.environ.get("SPLICEPY_HISTORY") or os.path.expanduser("~/.splicepy_history"))
    try:
        os.close(os.open(path, os.O_RDWR | os.O_CREAT, 0o600))  # Statements can hold secrets.
    except OSError as error:
        print(f'WARNING:  history is not saved in "{path}": {error.strerror}', file=sys.stderr)
        return InMemoryHistory()
    return FileHistory(path)
