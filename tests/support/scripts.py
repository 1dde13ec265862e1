"""Parse, run and record the SQL scripts in tests/scripts. docs/testing.md gives the format.

Line order is the schedule: a step starts only once the one before has finished, or is known to be
waiting for a lock. To record from PostgreSQL: python -m tests.support.scripts FILE...
"""

import argparse
import queue
import re
import threading
import time
from concurrent.futures import Future, wait
from dataclasses import dataclass, field
from decimal import Decimal
from pathlib import Path

from splicepy.values import types
from tests.support import postgres
from tests.support.targets import PostgresTarget

SCRIPTS = Path(__file__).parent.parent / "scripts"
PATIENCE_SECONDS = 30  # Reached only by a step that hangs.
POLL_SECONDS = 0.002
RESUME = "..."
BLOCKS = "blocks"
STEP = re.compile(r"(?:@(?P<only>splicepy|postgres) )?(?:(?P<label>[a-z]+): )?(?P<sql>[^\s@].*)")
TYPE_NAMES = {t.oid: t.name for t in vars(types).values() if isinstance(t, types.SqlType)}


@dataclass
class Step:
    line: int  # Of its first line, counted from 1.
    last_sql_line: int
    only: str | None
    label: str
    sql: str
    expected: list[str] = field(default_factory=list)


@dataclass
class Outcome:
    sql: str
    error: Exception | None = None
    columns: list[str] | None = None
    rows: list[str] = field(default_factory=list)
    changed: int = -1


class ScriptError(Exception):
    """A script is malformed, or its schedule cannot go on."""


def parse(text):
    steps, script_only = [], None
    for number, line in enumerate(text.splitlines(), 1):
        last = steps[-1] if steps else None
        follows = last is not None and last.last_sql_line + len(last.expected) == number - 1
        if not line.strip() or line.startswith("#"):
            continue
        if line in ("@splicepy", "@postgres") and not steps:
            script_only = line[1:]
        elif line.startswith("=> ") and follows:
            last.expected.append(line[3:])
        elif line[0].isspace() and follows and not last.expected:
            last.sql += "\n" + line
            last.last_sql_line = number
        elif not line.startswith("=>") and (match := STEP.fullmatch(line)):
            only, label = match["only"] or script_only, match["label"] or "main"
            steps.append(Step(number, number, only, label, match["sql"]))
        else:
            raise ScriptError(f"line {number} belongs to no step: {line}")
    return steps


def show(value):
    match value:
        case None:
            return "NULL"
        case bool():
            return str(value).lower()
        case str():
            return repr(value)
        case bytes():
            return f"\\x{value.hex()}"
        case Decimal():
            return f"{value:f}"
        case _:
            return str(value)


def is_ordered(sql):
    """Whether the statement has an ORDER BY outside all brackets and quotes."""
    depth = 0
    for token in re.findall(r"""'[^']*'|"[^"]*"|[()]|\bORDER\s+BY\b""", sql.upper()):
        depth += (token == "(") - (token == ")")
        if depth == 0 and token.startswith("ORDER"):
            return True
    return False


def describe(outcome, *, columns, changed):
    """The lines that would expect exactly this outcome."""
    if outcome.error:
        return [f"error {outcome.error.sqlstate}"]
    lines = [f"columns {', '.join(outcome.columns or ())}"] if columns else []
    lines += [f"changed {outcome.changed}"] if changed else []
    if outcome.columns is not None:
        lines += outcome.rows or ["no rows"]
    return lines


def asks_for(word, expected):
    return any(line.startswith(f"{word} ") for line in expected)


def actual_lines(outcome, expected):
    return describe(
        outcome, columns=asks_for("columns", expected), changed=asks_for("changed", expected)
    )


def meets(outcome, expected):
    if outcome.error:
        return asks_for("error", expected) and outcome.error.sqlstate in expected[0].split()
    if not expected:
        return True
    actual = actual_lines(outcome, expected)
    return actual == expected if is_ordered(outcome.sql) else sorted(actual) == sorted(expected)


class Client:
    """One labelled connection, with a thread of its own so that it can block."""

    def __init__(self, target):
        self.pending = None
        self.calls = queue.SimpleQueue()
        threading.Thread(target=self.serve, daemon=True).start()
        try:
            self.connection = self.submit(target.connect).result(PATIENCE_SECONDS)
        except Exception:
            self.calls.put(None)
            raise

    def serve(self):
        for future, function, arguments in iter(self.calls.get, None):
            try:
                future.set_result(function(*arguments))
            except Exception as error:
                future.set_exception(error)

    def submit(self, function, *arguments):
        future = Future()
        self.calls.put((future, function, arguments))
        return future

    def execute(self, sql):
        try:
            cursor = self.connection.execute(sql)
            rows = None if cursor.description is None else cursor.fetchall()
        except Exception as error:
            if getattr(error, "sqlstate", None) is None:
                raise
            return Outcome(sql, error)
        if rows is None:
            return Outcome(sql, changed=cursor.rowcount)
        columns = [f"{name} {TYPE_NAMES.get(oid, oid)}" for name, oid, *_ in cursor.description]
        shown = [" | ".join(map(show, row)) for row in rows]
        return Outcome(sql, None, columns, shown, cursor.rowcount)

    def perform(self, step, all_are_waiting):
        """The step's outcome, or None if it blocks as it should."""
        if (step.sql == RESUME) != (self.pending is not None):
            state = "still has a blocked step" if self.pending else "has no step to resume"
            raise ScriptError(f"{step.label} {state}")
        self.pending = self.pending or self.submit(self.execute, step.sql)
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not wait([self.pending], POLL_SECONDS).done:
            if step.expected == [BLOCKS] and all_are_waiting():
                return None
            if time.monotonic() > deadline:
                raise ScriptError("the step hangs")
        finished, self.pending = self.pending, None
        outcome = finished.result()
        if step.expected == [BLOCKS]:
            raise ScriptError(f"the step did not block: {actual_lines(outcome, [])}")
        return outcome


def run(steps, target):
    """Yield each step that applies to the target and finishes, with its outcome."""
    clients = {}

    def all_are_waiting():
        started = [client.pending for client in clients.values() if client.pending]
        unfinished = sum(not future.done() for future in started)
        return 0 < unfinished <= target.count_waiting()

    try:
        for step in steps:
            if step.only not in (None, target.product):
                continue
            try:
                if step.label not in clients:
                    clients[step.label] = Client(target)
                outcome = clients[step.label].perform(step, all_are_waiting)
            except Exception as error:
                error.add_note(f"at line {step.line}: {step.sql}")
                raise
            if outcome:
                yield step, outcome
        if blocked := [label for label, client in clients.items() if client.pending]:
            raise ScriptError(f"never resumed: {', '.join(blocked)}")
    finally:
        # All at once, since a blocked connection can close only after the one it waits for.
        closing = [client.submit(client.connection.close) for client in clients.values()]
        for client in clients.values():
            client.calls.put(None)
        for future in closing:
            future.result(PATIENCE_SECONDS)


def check(path, target):
    """Run a script to its end, and raise AssertionError with every step that went wrong."""
    reports = []
    try:
        for step, outcome in run(parse(path.read_text("utf-8")), target):
            if not meets(outcome, step.expected):
                actual = " / ".join(actual_lines(outcome, step.expected)) or "success"
                reports.append(
                    f"{path}:{step.line}: {outcome.sql}\n"
                    f"  expected: {' / '.join(step.expected) or 'success'}\n"
                    f"  actual:   {actual} {outcome.error or ''}"
                )
    except Exception as error:
        for report in reports:
            error.add_note(report)
        raise
    if reports:
        raise AssertionError("\n".join(reports))


def record(path, target):
    """Write the target's answers under the steps that lack them or expect something else."""
    text = path.read_text("utf-8")
    lines = text.splitlines()
    for step, outcome in reversed(list(run(parse(text), target))):
        if step.expected and meets(outcome, step.expected):
            continue
        if not is_ordered(outcome.sql):
            outcome.rows.sort()
        counts = outcome.columns is None and outcome.sql.startswith(("UPDATE", "DELETE"))
        answer = describe(
            outcome,
            columns=asks_for("columns", step.expected),
            changed=counts or asks_for("changed", step.expected),
        )
        start = step.last_sql_line
        lines[start : start + len(step.expected)] = [f"=> {line}" for line in answer]
    path.write_text("\n".join(lines) + "\n", "utf-8")


def main():
    parser = argparse.ArgumentParser(description="Record scripts' expectations from PostgreSQL.")
    parser.add_argument("files", nargs="+", type=Path)
    paths = parser.parse_args().files
    with postgres.running_server() as server:
        for path in paths:
            print(path)
            with postgres.empty_database(server) as url:
                record(path, PostgresTarget(url))


if __name__ == "__main__":
    main()
