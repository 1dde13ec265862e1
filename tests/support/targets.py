"""The databases that SQL scripts run on. An entry in a registry here enrols it for every script."""

from contextlib import closing, contextmanager
from dataclasses import dataclass

import psycopg

import splicepy


@contextmanager
def empty_directory(request):
    yield str(request.getfixturevalue("tmp_path") / "database")


@contextmanager
def new_hbase_database(request):
    yield request.getfixturevalue("hbase_url")


# Each takes pytest's `request`, and yields an empty database as a target for `splicepy.connect`.
STORES = {"rocksdb": empty_directory, "hbase": new_hbase_database}

# The settings that choose an engine, and those that force a kind of plan.
ENGINES = {"row": {"engine": "row"}, "columnar": {"engine": "columnar"}}
CONFIGURATIONS = {
    "defaults": {},
    "no_rewrites": {"enable_rewrites": "off"},
    "no_indexscan": {"enable_indexscan": "off"},
    "no_seqscan": {"enable_seqscan": "off"},
    "merge_joins": {"enable_hashjoin": "off", "enable_nestloop": "off"},
    "nested_loops": {"enable_hashjoin": "off", "enable_mergejoin": "off"},
    "little_memory": {"work_mem": "'64kB'"},
    "fragments": {"fragment_cost": "0"},
}
# Every script runs on both stores, in both engines, and with and without rewrites and indexes.
FOR_ALL_TOPICS = (
    "postgres",
    "hbase-row-defaults",
    "rocksdb-columnar-defaults",
    *(f"rocksdb-row-{name}" for name in ("defaults", "no_rewrites", "no_indexscan", "no_seqscan")),
)
# The rest differ only in how rows are joined, held or shipped. Making a table on HBase is slow.
FOR_SOME_TOPICS = {
    **{
        f"rocksdb-row-{name}": ("changes", "expressions", "isolation", "queries", "transactions")
        for name in ("merge_joins", "nested_loops", "little_memory", "fragments")
    },
    "rocksdb-columnar-no_rewrites": ("expressions", "queries"),
    "hbase-row-fragments": ("transactions",),
    "hbase-columnar-defaults": ("transactions",),
}


def targets_for(topic):
    """The targets that run the scripts in the directory `topic`."""
    return [*FOR_ALL_TOPICS, *(name for name, topics in FOR_SOME_TOPICS.items() if topic in topics)]


def configured(connection, settings):
    for name, value in settings.items():
        connection.execute(f"SET {name} = {value}")
    return connection


@dataclass
class PostgresTarget:
    url: str
    product = "postgres"

    def connect(self):
        connection = psycopg.connect(self.url, autocommit=True, prepare_threshold=None)
        return configured(connection, {"deadlock_timeout": "'1ms'"})

    def count_waiting(self):
        # A waiter looks for a deadlock once, at its time-out. Letting that moment pass makes the
        # step that closes a cycle the one that fails.
        waiting = """
            SELECT count(*) FROM pg_locks JOIN pg_stat_activity USING (pid)
            WHERE datname = current_database() AND waitstart < clock_timestamp() - interval '50ms'
        """
        with closing(self.connect()) as monitor:
            return monitor.execute(waiting).fetchone()[0]


@dataclass
class SplicepyTarget:
    location: str
    settings: dict[str, str]
    product = "splicepy"

    def connect(self):
        return configured(splicepy.connect(self.location, autocommit=True), self.settings)

    def count_waiting(self):
        waiting = "SELECT count(DISTINCT transaction_id) FROM splicepy.locks WHERE NOT granted"
        with closing(self.connect()) as monitor:
            return monitor.execute(waiting).fetchone()[0]


@contextmanager
def open_target(name, request):
    """Yield the named target, holding an empty database."""
    if name == "postgres":
        yield PostgresTarget(request.getfixturevalue("postgres_url"))
    else:
        store, engine, configuration = name.split("-")
        with STORES[store](request) as location:
            yield SplicepyTarget(location, ENGINES[engine] | CONFIGURATIONS[configuration])
