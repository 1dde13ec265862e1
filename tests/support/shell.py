"""Run `splicepy shell`, and PostgreSQL's programs."""

import io
import os
import subprocess
import sys
from contextlib import redirect_stderr, redirect_stdout
from unittest.mock import patch

from splicepy.cli.main import main
from tests.support.postgres import find_programs

SPLICEPY = [sys.executable, "-m", "splicepy"]


def _run(command, stdin, **options):
    """The output is decoded by hand, since text mode would hide carriage returns."""
    data = stdin.encode() if isinstance(stdin, str) else stdin
    done = subprocess.run(list(map(str, command)), input=data, capture_output=True, **options)
    done.stdout, done.stderr = done.stdout.decode(), done.stderr.decode()
    assert "Traceback" not in done.stderr, done.stderr
    return done


def splicepy(*arguments):
    return _run([*SPLICEPY, *arguments], b"")


def shell(target, *arguments, stdin=b""):
    """Run the shell in this process, which is quicker than starting one."""
    out, err = io.StringIO(), io.StringIO()
    source = io.TextIOWrapper(io.BytesIO(stdin.encode() if isinstance(stdin, str) else stdin))
    with patch("sys.stdin", source), redirect_stdout(out), redirect_stderr(err):
        status = main(["shell", str(target), *arguments])
    return subprocess.CompletedProcess(arguments, status, out.getvalue(), err.getvalue())


def postgres_tool(name, url, *arguments, stdin=b""):
    environment = {**os.environ, "PGCLIENTENCODING": "UTF8", "LC_ALL": "C"}
    return _run([find_programs() / name, "-d", url, *arguments], stdin, env=environment)


def psql(url, *arguments, stdin=b""):
    return postgres_tool("psql", url, "-X", "-v", "ON_ERROR_STOP=1", *arguments, stdin=stdin)
