"""Load a SQL dump with `splicepy shell` and with psql, then compare every table after reopening.

python -m tests.support.compare_dump FILE
"""

import sys
import tempfile

import psycopg

import splicepy
from tests.support import postgres
from tests.support.shell import psql, shell

TABLES = """
    SELECT format('%I.%I', schemaname, tablename) FROM pg_tables
    WHERE schemaname NOT IN ('pg_catalog', 'information_schema') ORDER BY 1
"""


def contents(connection, table):
    cursor = connection.execute(f"SELECT * FROM {table}")
    return [(c.name, c.type_code) for c in cursor.description], sorted(map(repr, cursor))


def main(dump):
    with postgres.running_server() as url, tempfile.TemporaryDirectory() as directory:
        for loaded in psql(url, "-f", dump), shell(directory, "-f", dump):
            if loaded.returncode:
                return loaded.stderr
        with psycopg.connect(url) as theirs, splicepy.connect(directory) as ours:
            tables = [name for (name,) in theirs.execute(TABLES)]
            different = [name for name in tables if contents(ours, name) != contents(theirs, name)]
    print(f"{len(tables) - len(different)} of {len(tables)} tables equal PostgreSQL's")
    return f"different: {', '.join(different)}" if different or not tables else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
