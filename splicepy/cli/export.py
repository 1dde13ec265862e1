"""`splicepy export`: write a table or a query's rows to a file, all or nothing."""

from __future__ import annotations

import argparse
import os
import sys
from contextlib import ExitStack, closing
from typing import IO

from splicepy.cli.import_files import delimiter
from splicepy.cli.shell.command import open_backend
from splicepy.cli.targets import TARGET_HELP
from splicepy.errors import Error, SqlState
from splicepy.importer.files import Place, kind_of_name, output_file, through_codec
from splicepy.importer.options import CHOICES
from splicepy.session.loading import quoted_name
from splicepy.sql.identifiers import parse_name
from splicepy.sql.script import split_statements

_STANDARD_OUTPUT = "-"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("target", metavar="TARGET", help=TARGET_HELP)
    add("source", metavar="TABLE", help="a table or view, named as in SQL; or a query")
    add("file", metavar="FILE", help="a path or a URL, or - for standard output")
    add("--format", choices=CHOICES["format"], help="default: by the file's name, or else csv")
    add("--compression", choices=CHOICES["compression"], help="default: by the file's name")
    add("--delimiter", metavar="CHAR", type=delimiter, help="a character, or tab")
    add("--null", metavar="TEXT", help="what stands for NULL (default: nothing)")
    add("--header", choices=("yes", "no"), help="whether a line names the columns (default: yes)")
    add("--spreadsheet", action="store_true", help="keep text from being read as formulas")


def run(arguments: argparse.Namespace) -> int:
    if "://" not in arguments.target and not os.path.exists(arguments.target):
        raise SqlState.INVALID_CATALOG_NAME.error(f'there is no database at "{arguments.target}"')
    named_format, named_compression = kind_of_name(arguments.file)
    form, compression = arguments.format or named_format or "csv", arguments.compression
    compression = compression or named_compression
    options = {
        "format": "csv" if form == "tsv" else form,
        "delimiter": arguments.delimiter or ("\t" if form == "tsv" else None),
        "null": arguments.null,
        "header": "on" if form in ("csv", "tsv") and arguments.header != "no" else None,
        "spreadsheet": "on" if arguments.spreadsheet else None,
        "compression": compression if form == "parquet" else None,
    }
    spelt = ", ".join(f"{name} {_literal(text)}" for name, text in options.items() if text)
    statement = f"COPY (\n{_query(arguments.source)}\n) TO STDOUT ({spelt})"
    is_piped = arguments.file == _STANDARD_OUTPUT
    if not (arguments.format or named_format or is_piped or arguments.file.startswith("/dev/")):
        print("WARNING:  the file's name gives no format, so it is CSV", file=sys.stderr)
    with closing(open_backend(arguments.target)) as backend:
        backend.query("BEGIN")  # A query that changes rows counts only if the file is whole.
        with ExitStack() as stack:
            file: IO[bytes] = sys.stdout.buffer
            if not is_piped:
                file = stack.enter_context(output_file(Place(arguments.file)))
            packing = through_codec(file, None if form == "parquet" else compression, "wb")
            if packing is not file:
                stack.enter_context(packing)
            count = int(backend.copy(statement, (), packing.write).split()[-1])
        sys.stdout.flush()
        backend.query("COMMIT")
    if not is_piped:
        print(
            f"exported {count:,} {'row' if count == 1 else 'rows'} to {Place(arguments.file).label}"
        )
    return 0


def _literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def _query(source: str) -> str:
    statements = split_statements(source)
    if len(statements) != 1:
        raise SqlState.SYNTAX_ERROR.error("export takes one table or one query")
    try:
        return f"SELECT * FROM {quoted_name(parse_name(source))}"
    except Error:
        return statements[0][1].rstrip().removesuffix(";")
