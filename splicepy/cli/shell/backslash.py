"""The backslash commands."""

from __future__ import annotations

import os
import re
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

from splicepy.cli.shell.sources import STANDARD_INPUT, open_source
from splicepy.errors import SqlState, unsupported

if TYPE_CHECKING:
    from splicepy.cli.shell.runner import Shell

HELP = r"""General
  \q                     quit, or leave the current script
  \?                     show this help
  \i FILE                run a script
  \ir FILE               run a script, named relative to the current one
  \echo [TEXT]           print a line
  \copy TABLE [(COLUMNS)] FROM 'FILE' [OPTIONS]
                         load a file, with the options of COPY

Schema (in a PATTERN, * matches any text and ? one character)
  \d                     list tables, views and sequences
  \d PATTERN             describe tables, views, sequences and indexes
  \dt [PATTERN]          list tables
  \di [PATTERN]          list indexes
  \dv [PATTERN]          list views
  \ds [PATTERN]          list sequences
  \dn [PATTERN]          list schemas

Settings
  \x [on|off]            show each row as a record
  \timing [on|off]       show how long each statement takes
  \set ON_ERROR_STOP on|off
                         whether an error ends a script (at first, on)
  \restrict KEY          refuse backslash commands until \unrestrict KEY

Ctrl-C cancels the statement or clears the input. Tab completes. Ctrl-R searches the history."""

_COMMAND = re.compile(r"""\\([^\s\\]*)((?:'(?:[^'\\]|\\.)*'|"[^"]*"|[^\\'"])*+)""", re.DOTALL)
_ARGUMENT = re.compile(r"""(?:'(?:[^'\\]|\\.)*'|"[^"]*"|[^\s'"])++""", re.DOTALL)
_QUOTED = re.compile(r""""[^"]*"|'((?:[^'\\]|\\.|'')*)'""", re.DOTALL)
_ESCAPE = re.compile(r"''|\\.", re.DOTALL)
_ESCAPED = {"n": "\n", "t": "\t", "r": "\r"}
_COPY = re.compile(
    r"""((?:"[^"]*"|[^"])+?)\b(from|to)\b\s*('(?:[^']|'')*'|[^\s;]+)(.*)""",
    re.IGNORECASE | re.DOTALL,
)
_SWITCHES = {
    **dict.fromkeys(("on", "true", "yes", "1"), True),
    **dict.fromkeys(("off", "false", "no", "0"), False),
}
_invalid = SqlState.SYNTAX_ERROR.error


class Quit(Exception):
    """Ends the script, or the conversation at the prompt."""


def run(shell: Shell, line: str) -> None:
    """Run each command on a line that starts with a backslash."""
    while line:
        found = _COMMAND.match(line)
        assert found, "the line starts with a backslash"
        name, rest = found[1].rstrip(";"), line[found.end() :]
        if shell.restrict_key is not None and name != "unrestrict":
            raise _invalid("backslash commands are restricted; only \\unrestrict is allowed")
        if name.lower() == "copy":
            _copy(shell, line[found.end(1) :].strip())
            return
        if name not in COMMANDS:
            raise _invalid(f"invalid command \\{name}", hint="Try \\? for help.")
        if rest and not rest.startswith("\\"):
            raise _invalid(f"\\{name}: unterminated quoted string")
        action, least, most = COMMANDS[name]
        words = _ARGUMENT.findall(found[2] if name == "echo" else found[2].rstrip("; \t"))
        if len(words) < least:
            raise _invalid(f"\\{name}: missing required argument")
        if most is not None and len(words) > most:
            raise _invalid(f'\\{name}: unexpected argument "{words[most]}"')
        action(shell, *map(_unquote, words))
        line = rest


def _unquote(word: str) -> str:
    """Take off single quotes. Double quotes stay, since they matter in a pattern."""

    def inside(found: re.Match[str]) -> str:
        if found[1] is None:
            return found[0]
        return _ESCAPE.sub(lambda escape: _ESCAPED.get(escape[0][1], escape[0][1]), found[1])

    return _QUOTED.sub(inside, word)


def _switch(name: str, word: str | None, now: bool) -> bool:
    if word is None:
        return not now
    if word.lower() not in _SWITCHES:
        raise SqlState.INVALID_PARAMETER_VALUE.error(f'{name} takes on or off, not "{word}"')
    return _SWITCHES[word.lower()]


def _quit(shell: Shell) -> None:
    raise Quit


def _help(shell: Shell) -> None:
    shell.page(HELP.split("\n"))


def _echo(shell: Shell, *words: str) -> None:
    print(*words)


def _include(shell: Shell, path: str) -> None:
    shell.run_file(os.path.expanduser(path))


def _include_relative(shell: Shell, path: str) -> None:
    current = shell.sources[-1].name if shell.sources else None
    shell.run_file(os.path.join(os.path.dirname(current or ""), os.path.expanduser(path)))


def _expanded(shell: Shell, word: str | None = None) -> None:
    shell.expanded = _switch("\\x", word, shell.expanded)
    if not shell.csv:
        print(f"Expanded display is {'on' if shell.expanded else 'off'}.")


def _timing(shell: Shell, word: str | None = None) -> None:
    shell.timing = _switch("\\timing", word, shell.timing)
    if not shell.csv:
        print(f"Timing is {'on' if shell.timing else 'off'}.")


def _set(shell: Shell, name: str, word: str = "on") -> None:
    if name != "ON_ERROR_STOP":
        raise unsupported(f'the shell variable "{name}"')
    shell.stop_on_error = _switch(name, word, shell.stop_on_error)


def _restrict(shell: Shell, key: str) -> None:
    shell.restrict_key = key


def _unrestrict(shell: Shell, key: str) -> None:
    if shell.restrict_key is None:
        raise _invalid("\\unrestrict: not currently in restricted mode")
    if key != shell.restrict_key:
        raise _invalid("\\unrestrict: wrong key")
    shell.restrict_key = None


def _copy(shell: Shell, arguments: str) -> None:
    found = _COPY.fullmatch(arguments)
    if not found:
        raise _invalid("\\copy takes TABLE [(COLUMNS)] FROM 'FILE' [OPTIONS]")
    table, direction, place, options = found.groups()
    if direction.lower() == "to" or table.startswith("("):
        error = unsupported("\\copy TO")
        error.hint = "Run the query with --csv, and redirect the output."
        raise error
    if place.lower() == "program":
        raise unsupported("\\copy FROM PROGRAM")
    statement = f"COPY {table} FROM STDIN {options}"
    if place.lower() == "stdin":
        shell.copy_inline(statement)
        return
    path = place[1:-1].replace("''", "'") if place.startswith("'") else place
    path = STANDARD_INPUT if place.lower() == "pstdin" else os.path.expanduser(path)
    with open_source(path) as source:
        shell.copy(statement, iter(source.read_line, ""))


def _describe(shell: Shell, pattern: str | None = None) -> None:
    from splicepy.cli.shell.describe import describe
    from splicepy.cli.shell.listing import Finder

    if pattern is None:
        _list(("table", "view", "sequence"), shell)
        return
    finder = Finder(shell.backend.catalog(), shell.backend.search_path)
    relations = finder.relations(pattern)
    if not relations:
        raise SqlState.UNDEFINED_TABLE.error(f'did not find any relation named "{pattern}"')
    for found in relations:
        shell.show(describe(finder, found), expanded=False)


def _list(kinds: tuple[str, ...], shell: Shell, pattern: str | None = None) -> None:
    from splicepy.cli.shell.listing import Finder, list_relations

    finder = Finder(shell.backend.catalog(), shell.backend.search_path)
    if grid := list_relations(finder, kinds, pattern):
        shell.show(grid, shell.expanded)
    elif pattern is None:
        shell.complain("Did not find any relations.")
    else:
        shell.complain(f'Did not find any relation named "{pattern}".')


def _list_schemas(shell: Shell, pattern: str | None = None) -> None:
    from splicepy.cli.shell.listing import list_schemas

    shell.show(list_schemas(shell.backend.catalog(), pattern), shell.expanded)


# Each with the least and the most arguments that it takes.
COMMANDS: dict[str, tuple[Callable[..., None], int, int | None]] = {
    "?": (_help, 0, 0),
    "d": (_describe, 0, 1),
    "d+": (_describe, 0, 1),
    "di": (partial(_list, ("index",)), 0, 1),
    "dn": (_list_schemas, 0, 1),
    "ds": (partial(_list, ("sequence",)), 0, 1),
    "dt": (partial(_list, ("table",)), 0, 1),
    "dv": (partial(_list, ("view",)), 0, 1),
    "echo": (_echo, 0, None),
    "i": (_include, 1, 1),
    "ir": (_include_relative, 1, 1),
    "q": (_quit, 0, 0),
    "quit": (_quit, 0, 0),
    "restrict": (_restrict, 1, 1),
    "set": (_set, 1, 2),
    "timing": (_timing, 0, 1),
    "unrestrict": (_unrestrict, 1, 1),
    "x": (_expanded, 0, 1),
}
