"""The `splicepy` command: chooses a subcommand, and reports its errors without a traceback."""

from __future__ import annotations

import argparse
import importlib
import os
import sys
from collections.abc import Sequence

from splicepy.errors import Error

# Each module has `add_arguments(parser)` and `run(arguments) -> exit status`. Only the chosen
# one is imported, so that no command waits for another's libraries.
COMMANDS = {
    "shell": ("splicepy.cli.shell.command", "run SQL, interactively or from -c and -f"),
    "import": ("splicepy.cli.import_files", "load CSV, JSON Lines or Parquet files into a table"),
    "export": ("splicepy.cli.export", "write a table or a query's rows to a file"),
    "serve": ("splicepy.cli.serve", "let PostgreSQL's clients use a database"),
    "check": ("splicepy.cli.check", "verify every table, index and constraint"),
    "backup": ("splicepy.cli.backup", "copy a database, in full or since the last backup"),
    "restore": ("splicepy.cli.restore", "make a database from backups"),
    "oracle": ("splicepy.cli.oracle", "stand by to lead the transactions of a cluster's databases"),
    "worker": ("splicepy.cli.worker", "run parts of queries and imports beside a region server"),
    "devcluster": ("splicepy.cli.devcluster", "run HBase, ZooKeeper and workers on this machine"),
    "demo": ("splicepy.cli.demo", "load, index, query, and watch two transactions conflict"),
}
_INTERRUPTED, _BROKEN_PIPE = 130, 141  # As a shell reports those signals.


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    parser = argparse.ArgumentParser(prog="splicepy", description="One SQL database, in Python.")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, (module_name, summary) in COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=summary)
        if words[:1] == [name]:
            module = importlib.import_module(module_name)
            module.add_arguments(command)
            command.set_defaults(run=module.run)
    arguments = parser.parse_args(words)
    try:
        status: int = arguments.run(arguments)
        sys.stdout.flush()
    except Error as error:
        print(f"ERROR:  {error.sqlstate}: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return _INTERRUPTED
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Exit flushes it again.
        return _BROKEN_PIPE
    return status
