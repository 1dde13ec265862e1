"""Both engines give the same answer at every snapshot, whatever has happened to the copies.

For a longer run: python -m tests.columnar.test_live_data SEEDS
"""

import random
import sys
import tempfile
import threading
from contextlib import ExitStack, closing, suppress
from pathlib import Path

import pytest

import splicepy
from splicepy.cache import segments
from tests.support.engines import by_columnar, by_rows, engine, watch_engine
from tests.support.random_features import FeatureGenerator
from tests.test_random_queries import agree, outcome

KEYS = 400
ADDED = ["int DEFAULT 7", "text DEFAULT 'new'", "numeric(5,1) DEFAULT 1.5", "bigint", "char(2)"]


class Churn:
    """Three connections that write, read, alter and hold old snapshots, in a seeded order."""

    def __init__(self, seed, target):
        self.random, self._target = random.Random(seed), target
        self._open()
        self.connections[0].execute(f"""
            CREATE TABLE t (a text, b int, v int, w numeric, PRIMARY KEY (a, b));
            INSERT INTO t SELECT chr(97 + n % 4), n, n, n / 4.0::numeric(3,1) * 1
            FROM generate_series(1, {KEYS}, 2) n;
            UPDATE t SET w = round(w, b % 3)
        """)

    def _open(self):
        self.connections = [splicepy.connect(self._target, autocommit=True) for _ in range(3)]
        self._in_block = set()
        for each in self.connections:
            each.execute("SET conflict_mode = fail")
        self.connections[2].execute("SET write_buffer = '4kB'")  # Its commits name only ranges.

    def close(self):
        for each in self.connections:
            each.close()

    def _span(self):
        low = self.random.randrange(KEYS)
        return f"b BETWEEN {low} AND {low + self.random.choice([0, 1, 5, 150])}"

    def _change(self):
        pick, key = self.random.choice, self.random.randrange(KEYS)
        if self.random.random() < 0.85:
            return pick([
                f"UPDATE t SET v = v + 1, w = {pick(['1.50', '2', 'NULL'])} WHERE {self._span()}",
                f"UPDATE t SET a = '{pick('abcde')}' WHERE b = {key}",
                f"DELETE FROM t WHERE {self._span()} AND v % 3 = 0",
                f"INSERT INTO t (a, b, v) SELECT '{pick('abz')}', n, 0"
                f" FROM generate_series({key}, {key + pick([0, 3, 60])}) n ON CONFLICT DO NOTHING",
            ])  # fmt: skip
        return pick([
            f"ALTER TABLE t ADD extra {pick(ADDED)}",
            "ALTER TABLE t DROP extra",
            f"ALTER TABLE t ALTER v TYPE {pick(['int', 'bigint'])}",
            f"SET cache_memory = '{pick(['0', '4kB', '1GB'])}'",
            f"SET cache_disk = '{pick(['0', '20kB', '1GB'])}'",
            pick(["CACHE TABLE t", "CACHE TABLE t (v)", "UNCACHE TABLE t"]),
        ])  # fmt: skip

    def _compare(self, connection):
        pick = self.random.choice
        where = pick(["true", "a = 'b'", f"a = 'a' AND {self._span()}", "a > 'b'", "v % 2 = 0"])
        query = pick([
            "SELECT * FROM t WHERE {}",
            "SELECT b, v FROM t WHERE {} LIMIT 30",
            "SELECT count(*) FROM t WHERE {}",
            "SELECT a, sum(v), sum(w), max(b) FROM t WHERE {} GROUP BY a ORDER BY a",
        ]).format(where)  # fmt: skip
        assert repr(by_columnar(connection, query)) == repr(by_rows(connection, query)), query

    def step(self):
        roll, connection = self.random.random(), self.random.choice(self.connections)
        if roll < 0.01:
            self.close()
            self._open()
        elif roll < 0.15:
            ending = self.random.choice(["COMMIT", "COMMIT", "ROLLBACK"])
            self._run(connection, ending if connection in self._in_block else "BEGIN; SELECT 1")
            self._in_block ^= {connection}
        elif roll < 0.55:
            if connection in self._in_block:
                connection.execute("SAVEPOINT s")
            is_done = self._run(connection, self._change())
            if connection in self._in_block and (not is_done or roll < 0.2):
                connection.execute("ROLLBACK TO s")
        else:
            self._compare(connection)

    def _run(self, connection, statement):
        try:
            connection.execute(statement)
        except splicepy.Error as error:
            assert error.sqlstate in ("40001", "23505", "42701", "42703"), statement
            return False
        return True


def churn(seed, target, steps):
    with closing(Churn(seed, target)) as world:
        for _ in range(steps):
            world.step()


@pytest.mark.parametrize("seed", range(3))
def test_engines_agree_through_writes_snapshots_and_schema_changes(seed, tmp_path, small_segments):
    churn(seed, tmp_path, 250)


def compare_generated(seed, directory, count):
    """Random queries, with an old snapshot, uncommitted writes and a new column."""
    generator = FeatureGenerator(seed)
    with ExitStack() as stack:
        ours, other = (
            stack.enter_context(closing(splicepy.connect(directory, autocommit=True))) for _ in "ab"
        )
        for statement in generator.setup():
            ours.execute(statement)
        other.execute("SET conflict_mode = fail; CACHE TABLE t1; CACHE TABLE t2")
        ours.execute("SET conflict_mode = fail; ALTER TABLE t3 ADD spare int DEFAULT 1; BEGIN")
        answers = stack.enter_context(watch_engine())
        for number in range(count):
            table, key = generator.pick(["t1", "t2", "t3", "t4"]), generator.literal("int", False)
            change = generator.pick([f"UPDATE {table} SET c1 = c0", f"DELETE FROM {table}"])
            if number % 10 == 0:
                ours.execute("SAVEPOINT s")
                try:
                    ours.execute(f"{change} WHERE c0 = {key} AND c1 > 1")
                except splicepy.Error:
                    ours.execute("ROLLBACK TO s")
            elif number % 3 == 0:
                with suppress(splicepy.Error):
                    other.execute(f"{change} WHERE c0 = {key} AND c1 < 2; CACHE TABLE {table}")
            query, found = generator.query([], generator.pick([0, 1, 2]))[0], []
            for name in ("row", "columnar"):
                ours.execute(f"SET engine = {name}; SAVEPOINT q")
                found.append(outcome(ours, query))
                ours.execute("ROLLBACK TO q")
            assert agree(*found), f"seed {seed}: {query}"
        return answers.count("columnar")


@pytest.mark.parametrize("seed", range(2))
def test_engines_agree_on_random_queries_in_a_busy_transaction(seed, tmp_path):
    assert compare_generated(seed, tmp_path, 60) > 30


def test_totals_hold_while_other_threads_move_money(tmp_path, small_segments):
    stop, failures = threading.Event(), []

    def move(seed):
        chance = random.Random(seed)
        with splicepy.connect(tmp_path, autocommit=True) as connection:
            while not stop.is_set():
                connection.execute(
                    "UPDATE account SET balance = balance + CASE WHEN id = %s THEN 1 ELSE -1 END"
                    " WHERE id IN (%s, %s)",
                    [one := chance.randrange(500), one, 500 + chance.randrange(500)],
                )

    def audit():
        with (
            splicepy.connect(tmp_path, autocommit=True) as connection,
            engine(connection, "columnar"),
        ):
            for number in range(40):
                if number % 10 == 9:
                    connection.execute("CACHE TABLE account")
                row = connection.execute("SELECT count(*), sum(balance) FROM account").fetchone()
                failures.extend([row] if row != (1000, 0) else [])

    with splicepy.connect(tmp_path, autocommit=True) as db, watch_engine() as outcomes:
        db.execute("""
            CREATE TABLE account (id int PRIMARY KEY, balance int);
            INSERT INTO account SELECT n, 0 FROM generate_series(0, 999) n
        """)
        writer = threading.Thread(target=move, args=[1])
        readers = [threading.Thread(target=audit) for _ in range(2)]
        for thread in (writer, *readers):
            thread.start()
        for thread in readers:
            thread.join()
        stop.set()
        writer.join()
        assert db.execute("SELECT count(*) > 0 FROM account WHERE balance <> 0").fetchone() == (
            True,
        )
    assert (failures, outcomes) == ([], ["columnar"] * 80)


def test_a_column_that_takes_a_rolled_back_ones_id_has_its_own_default(sales):
    sales.execute("BEGIN; ALTER TABLE sale ADD tax int DEFAULT 1")
    assert by_columnar(sales, "SELECT sum(tax) FROM sale") == [(20000,)]
    sales.execute("ROLLBACK; ALTER TABLE sale ADD tax int DEFAULT 2")
    assert by_columnar(sales, "SELECT sum(tax) FROM sale") == [(40000,)]


def test_the_past_is_read_through_a_newer_copy(sales):
    (then,) = sales.execute("SELECT clock_timestamp()::text").fetchone()
    sales.execute("DELETE FROM sale WHERE id <= 10; INSERT INTO sale VALUES (0, 1, 1)")
    sales.execute("CACHE TABLE sale")
    query = "SELECT count(*), min(id) FROM sale"
    assert by_columnar(sales, f"{query} AS OF SYSTEM TIME '{then}'") == [(20000, 1)]
    assert by_columnar(sales, query) == [(19991, 0)]


def test_a_serializable_report_conflicts_with_a_write_to_what_it_read(sales, tmp_path):
    sales.execute("CREATE TABLE total (n bigint); CACHE TABLE sale")
    sales.execute("BEGIN ISOLATION LEVEL SERIALIZABLE")
    ((count,),) = by_columnar(sales, "SELECT count(*) FROM sale")
    with splicepy.connect(tmp_path / "db") as other:
        other.execute("INSERT INTO sale VALUES (0)")
    sales.execute("INSERT INTO total VALUES (%s)", [count])
    with pytest.raises(splicepy.Error) as caught:
        sales.execute("COMMIT")
    assert caught.value.sqlstate == "40001"


if __name__ == "__main__":
    segments.SEGMENT_ROWS = 40
    answers = 0
    for seed in range(int(sys.argv[1])):
        with tempfile.TemporaryDirectory() as scratch:
            churn(seed, Path(scratch, "churn"), 400)
            answers += compare_generated(seed, Path(scratch, "generated"), 200)
    print(f"no differences; DuckDB gave {answers} answers to generated queries")
