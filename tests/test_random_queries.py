"""Random statements give PostgreSQL's rows, names, types and errors under every kind of plan.

For a longer run: python -m tests.test_random_queries FIRST_SEED LAST_SEED
"""

import re
import sys
import tempfile

import psycopg
import pytest

import splicepy
from tests.support import postgres
from tests.support.random_queries import Generator
from tests.support.targets import CONFIGURATIONS, configured

STATEMENTS = 120
ENDS_IN_ORDER_BY = re.compile(r"ORDER BY [^()]*$")


def outcome(connection, statement):
    try:
        cursor = connection.execute(statement)
    except (psycopg.Error, splicepy.Error) as error:
        return error.sqlstate, str(error) if error.sqlstate == "XX000" else None
    rows = list(map(repr, cursor.fetchall()))
    heading = [(column.name, column.type_code) for column in cursor.description]
    return heading, rows if ENDS_IN_ORDER_BY.search(statement) else sorted(rows)


def differences(seed, oracle, directory):
    generator = Generator(seed)
    connections = {
        name: configured(splicepy.connect(directory, autocommit=True), settings)
        for name, settings in CONFIGURATIONS.items()
    }
    for statement in generator.setup():
        oracle.execute(statement)
        connections["defaults"].execute(statement)
    for _ in range(STATEMENTS):
        statement = generator.statement()
        expected = outcome(oracle, statement)
        if expected[0] == "0A000":
            continue  # PostgreSQL runs FULL JOIN only on equalities.
        is_change = statement.startswith(("UPDATE", "DELETE"))
        for name in [generator.pick(list(connections))] if is_change else connections:
            if (actual := outcome(connections[name], statement)) != expected:
                yield f"seed {seed}, {name}: {statement}\n  wanted {expected}\n  actual {actual}"
                break
    for connection in connections.values():
        connection.close()


@pytest.mark.parametrize("seed", range(4))
def test_random_statements_match_postgres(seed, oracle, tmp_path):
    assert list(differences(seed, oracle, tmp_path)) == []


def main(first, last):
    failures = 0
    with postgres.running_server() as server:
        for seed in range(first, last + 1):
            with (
                postgres.empty_database(server) as url,
                psycopg.connect(url, autocommit=True, prepare_threshold=None) as oracle,
                tempfile.TemporaryDirectory() as directory,
            ):
                for report in differences(seed, oracle, directory):
                    failures += 1
                    print(report, flush=True)
    print(f"{(last - first + 1) * STATEMENTS} statements, {failures} differences")
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main(int(sys.argv[1]), int(sys.argv[2])))
