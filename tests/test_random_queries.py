"""Random statements give PostgreSQL's rows, names, types and errors under every kind of plan.

For a longer run: python -m tests.test_random_queries QUERIES [FIRST_SEED]
"""

import argparse
import re
import sys
import tempfile
from collections import Counter
from contextlib import ExitStack
from datetime import datetime
from itertools import count, cycle

import psycopg
import pytest

import splicepy
from tests.support import postgres
from tests.support.engines import watch_engine
from tests.support.random_calls import CallGenerator
from tests.support.random_features import FeatureGenerator
from tests.support.random_values import ZONES
from tests.support.targets import CONFIGURATIONS, ENGINES, configured

STATEMENTS = 150  # For each seed.
SHARE_OF_CALLS = 0.3
ENDS_IN_ORDER_BY = re.compile(r"ORDER BY [^()]*$")
FIRST_USER_OID = 16384
AS_WRITTEN = CONFIGURATIONS["no_rewrites"] | CONFIGURATIONS["no_indexscan"]
COLUMNAR = {
    "columnar": ENGINES["columnar"],
    "columnar_as_written": ENGINES["columnar"] | AS_WRITTEN,
}


def shown(value):
    return value.isoformat() if isinstance(value, datetime) else repr(value)


def outcome(connection, statement):
    """A SQLSTATE or the columns; and a message or the rows."""
    try:
        cursor = connection.execute(statement)
        rows = [", ".join(map(shown, row)) for row in cursor.fetchall()]
    except (psycopg.Error, splicepy.Error) as error:
        return error.sqlstate, str(error)
    heading = [(each.name, min(each.type_code, FIRST_USER_OID)) for each in cursor.description]
    return heading, rows if ENDS_IN_ORDER_BY.search(statement) else sorted(rows)


def is_beyond_postgres(statement, state, message):
    """It runs FULL JOIN only on equalities, and fails to read min or max by index WITH TIES."""
    if state == "21000":
        return "WITH TIES" in statement
    return state == "0A000" and message.startswith("FULL JOIN")


def merges_grouping_keys(oracle, statement):
    """PostgreSQL 15 confuses keys of grouping sets that are two names for a subquery's column."""
    plan = oracle.execute(f"EXPLAIN (VERBOSE, FORMAT JSON) {statement}").fetchone()[0]
    pending = list(plan)
    while pending:
        node = pending.pop()
        for keys in node.get("Group Keys", []) + node.get("Hash Keys", []):
            if len(set(keys)) < len(keys):
                return True
        pending += [node["Plan"]] if "Plan" in node else []
        pending += node.get("Plans", []) + node.get("Grouping Sets", [])
    return False


def agree(expected, actual):
    return expected[0] == actual[0] if isinstance(expected[0], str) else expected == actual


class Comparison:
    """Each query runs with indexes and rewrites, with neither, in DuckDB, and one more way."""

    def __init__(self):
        self.counts = Counter()
        self.fallbacks = Counter()  # Why DuckDB's parts went back to the row engine.
        self.seen = set()

    def differences(self, seed, oracle, directory):
        generator = FeatureGenerator(seed)
        calls, zone = CallGenerator(generator.random), {"timezone": f"'{generator.pick(ZONES)}'"}
        with ExitStack() as stack:
            connections = {}
            answers = stack.enter_context(watch_engine())
            for name, settings in {**CONFIGURATIONS, "as_written": AS_WRITTEN, **COLUMNAR}.items():
                connection = stack.enter_context(splicepy.connect(directory, autocommit=True))
                connections[name] = configured(connection, settings | zone)
            configured(oracle, zone)
            for statement in (*generator.setup(), *calls.setup()):
                oracle.execute(statement)
                connections["defaults"].execute(statement)
            others = cycle([*list(CONFIGURATIONS)[1:], *COLUMNAR])
            for _ in range(STATEMENTS):
                names = ["defaults", "as_written", "columnar"]
                if generator.chance(SHARE_OF_CALLS):
                    statement = calls.query()
                else:
                    statement = generator.statement()
                    names.append(next(others))
                for report in self.compare(statement, oracle, {n: connections[n] for n in names}):
                    yield f"seed {seed}, {report}"
            self.counts["answers from DuckDB"] += answers.count("columnar")
            self.fallbacks.update(
                re.sub(r"[-\d]+", "N", a)[:90] for a in answers if a != "columnar"
            )

    def compare(self, statement, oracle, connections):
        if hash(statement) in self.seen:
            return
        self.seen.add(hash(statement))
        expected = outcome(oracle, statement)
        if is_beyond_postgres(statement, *expected):
            self.counts["beyond PostgreSQL"] += 1
            return
        is_change = statement.startswith(("UPDATE", "DELETE"))
        self.counts["changes" if is_change else "queries"] += 1
        if not is_change:
            self.counts["raise an error"] += isinstance(expected[0], str)
            self.counts["return no rows"] += not expected[1]
        for name in list(connections)[-1:] if is_change else connections:
            self.counts["executions"] += 1
            if not agree(expected, actual := outcome(connections[name], statement)):
                if not isinstance(expected[0], str) and merges_grouping_keys(oracle, statement):
                    self.counts["misgrouped by PostgreSQL"] += 1
                    return
                self.counts["differences"] += 1
                yield f"{name}: {statement}\n  wanted {expected}\n  actual {actual}"
                return

    def summary(self):
        counts = self.counts
        totals = ("queries", "changes", "executions", "answers from DuckDB", "beyond PostgreSQL")
        totals += ("misgrouped by PostgreSQL", "differences")
        shares = ("raise an error", "return no rows")
        parts = [f"{counts[name]} {name}" for name in totals]
        parts += [f"{counts[name] / counts['queries']:.1%} {name}" for name in shares]
        return ", ".join(parts)


@pytest.mark.parametrize("seed", range(6))
def test_random_statements_match_postgres(seed, oracle, tmp_path):
    comparison = Comparison()
    assert list(comparison.differences(seed, oracle, tmp_path)) == []
    counts = comparison.counts
    assert counts["raise an error"] + counts["return no rows"] < 0.7 * counts["queries"]
    assert counts["answers from DuckDB"] > 5 * comparison.fallbacks.total()


def main():
    parser = argparse.ArgumentParser(description="Compare random queries with PostgreSQL.")
    parser.add_argument("queries", type=int, help="how many distinct ones to compare")
    parser.add_argument("first_seed", type=int, nargs="?", default=0)
    options, comparison = parser.parse_args(), Comparison()
    with postgres.running_server() as server:
        for seed in count(options.first_seed):
            with (
                postgres.empty_database(server) as url,
                psycopg.connect(url, autocommit=True, prepare_threshold=None) as oracle,
                tempfile.TemporaryDirectory() as directory,
            ):
                for report in comparison.differences(seed, oracle, directory):
                    print(report, flush=True)
            is_done = comparison.counts["queries"] >= options.queries
            if is_done or seed % 20 == 0:
                print(f"seeds {options.first_seed} to {seed}: {comparison.summary()}", flush=True)
            if is_done:
                break
    for reason, times in comparison.fallbacks.most_common():
        print(f"back to the row engine {times} times: {reason}")
    return int(comparison.counts["differences"] > 0)


if __name__ == "__main__":
    sys.exit(main())
