"""The backslash commands."""

from __future__ import annotations

import os
import re
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

from splicepy.cli.shell import listing
from splicepy.cli.shell.describe import describe
from splicepy.cli.shell.sources import STANDARD_INPUT, open_source
from splicepy.cli.shell.tables import Grid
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
  \copy TABLE [(COLUMNS)] TO 'FILE' [OPTIONS]
  \copy (QUERY) TO 'FILE' [OPTIONS]
                         load or write a file, with the options of COPY

Schema (in a PATTERN, * matches any text and ? one character)
  \d                     list tables, views and sequences
  \d PATTERN             describe tables, views, sequences and indexes
  \dt [PATTERN]          list tables
  \di [PATTERN]          list indexes
  \dv [PATTERN]          list views
  \dm [PATTERN]          list materialized views
  \ds [PATTERN]          list sequences
  \df [PATTERN]          list functions and procedures
  \dT[+] [PATTERN]       list data types; + adds the labels of enums
  \du [PATTERN]          list roles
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
_COPY_TOKEN = re.compile(
    r"""[eE]'(?:[^'\\]|\\.)*'|'[^']*'|"[^"]*"|(\$\w*\$).*?\1|\w+|[()]""", re.DOTALL
)
_COPY_PLACE = re.compile(r"""\s*('(?:[^']|'')*'|[^\s;]+)(.*)""", re.DOTALL)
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


def _split_copy(arguments: str) -> tuple[str, str, str, str]:
    """The subject, FROM or TO, the place, and the options."""
    depth = 0
    for token in _COPY_TOKEN.finditer(arguments):
        word = token[0].upper()
        depth += (word == "(") - (word == ")")
        rest = _COPY_PLACE.fullmatch(arguments, token.end())
        if not depth and word in ("FROM", "TO") and token.start() and rest:
            return arguments[: token.start()], word, rest[1], rest[2]
    raise _invalid("\\copy takes TABLE [(COLUMNS)] or (QUERY), FROM or TO, 'FILE' and [OPTIONS]")


def _copy(shell: Shell, arguments: str) -> None:
    subject, direction, place, options = _split_copy(arguments)
    keyword, is_inward = place.lower(), direction == "FROM"
    if keyword == "program":
        raise unsupported(f"\\copy {direction} PROGRAM")
    statement = f"COPY {subject} {'FROM STDIN' if is_inward else 'TO STDOUT'} {options}"
    path = os.path.expanduser(place[1:-1].replace("''", "'") if place.startswith("'") else place)
    if keyword in (("stdin",) if is_inward else ("stdout", "pstdout")):
        shell.copy_inline(statement)
    elif is_inward:
        with open_source(STANDARD_INPUT if keyword == "pstdin" else path) as source:
            shell.copy(statement, source.chunks())
    else:
        _copy_to_file(shell, statement, path)


def _copy_to_file(shell: Shell, statement: str, path: str) -> None:
    try:
        with open(path, "wb") as file:

            def write(data: bytes) -> None:
                file.write(data)

            tag = shell.backend.copy(statement, (), write)
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", error)
        raise SqlState.IO_ERROR.error(f'could not write file "{path}": {cause}') from None
    shell.show_tag(tag)


def _describe(shell: Shell, pattern: str | None = None) -> None:
    if pattern is None:
        _list_relations("rpfvmS", shell)
        return
    relations = listing.find_relations(shell.backend, "".join(listing.KINDS), pattern)
    if not relations:
        raise SqlState.UNDEFINED_TABLE.error(f'did not find any relation named "{pattern}"')
    for relation in relations:
        shell.show(describe(shell.backend, relation), expanded=False)


def _list_relations(kinds: str, shell: Shell, pattern: str | None = None) -> None:
    if grid := listing.list_relations(shell.backend, kinds, pattern):
        shell.show(grid, shell.expanded)
    elif pattern is None:
        shell.complain("Did not find any relations.")
    else:
        shell.complain(f'Did not find any relation named "{pattern}".')


def _list(make: Callable[..., Grid], shell: Shell, pattern: str | None = None) -> None:
    shell.show(make(shell.backend, pattern), shell.expanded)


# Each with the least and the most arguments that it takes.
COMMANDS: dict[str, tuple[Callable[..., None], int, int | None]] = {
    "?": (_help, 0, 0),
    "d": (_describe, 0, 1),
    "d+": (_describe, 0, 1),
    "dT": (partial(_list, listing.list_types), 0, 1),
    "dT+": (partial(_list, partial(listing.list_types, with_elements=True)), 0, 1),
    "df": (partial(_list, listing.list_functions), 0, 1),
    "di": (partial(_list_relations, "iI"), 0, 1),
    "dm": (partial(_list_relations, "m"), 0, 1),
    "dn": (partial(_list, listing.list_schemas), 0, 1),
    "ds": (partial(_list_relations, "S"), 0, 1),
    "dt": (partial(_list_relations, "rp"), 0, 1),
    "du": (partial(_list, listing.list_roles), 0, 1),
    "dv": (partial(_list_relations, "v"), 0, 1),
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
