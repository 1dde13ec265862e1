"""Run `splicepy shell` and psql as programs."""

import os
import subprocess
import sys

from tests.support.postgres import find_programs

SPLICEPY = [sys.executable, "-m", "splicepy"]


def _run(command, stdin, **options):
    """The output is decoded by hand, since text mode would hide carriage returns."""
    data = stdin.encode() if isinstance(stdin, str) else stdin
    done = subprocess.run(list(map(str, command)), input=data, capture_output=True, **options)
    done.stdout, done.stderr = done.stdout.decode(), done.stderr.decode()
    assert "Traceback" not in done.stderr, done.stderr
    return done


def splicepy(*arguments, stdin=b"", cwd=None):
    return _run([*SPLICEPY, *arguments], stdin, cwd=cwd)


def shell(target, *arguments, stdin=b"", cwd=None):
    return splicepy("shell", target, *arguments, stdin=stdin, cwd=cwd)


def postgres_tool(name, url, *arguments, stdin=b""):
    environment = {**os.environ, "PGCLIENTENCODING": "UTF8", "LC_ALL": "C"}
    return _run([find_programs() / name, "-d", url, *arguments], stdin, env=environment)


def psql(url, *arguments, stdin=b""):
    return postgres_tool("psql", url, "-X", "-v", "ON_ERROR_STOP=1", *arguments, stdin=stdin)
