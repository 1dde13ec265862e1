"""Statements that wait for a lock, or for a shared sync, without a thread of their own."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from random import Random

import pytest

from splicepy.errors import Error
from splicepy.session.conversation import Conversation
from splicepy.txn import QueuedForLock
from tests.support.wire import eventually

ANY_DISK = float("inf")


@pytest.fixture
def sessions(tmp_path):
    with ExitStack() as stack:
        settings = {"default_transaction_isolation": "read committed"}
        opened = [Conversation(tmp_path, True, None, settings) for _ in range(3)]
        for session in opened:
            stack.enter_context(closing(session))
        run(opened[0], "CREATE TABLE t (id int PRIMARY KEY, n int)")
        run(opened[0], "INSERT INTO t VALUES (1, 0), (2, 0), (3, 0)")
        yield opened


def start(session, text):
    (request,) = session.statements_of(text)
    return session.start(request, (), True, may_queue=True)


def run(session, *texts):
    for text in texts:
        result = start(session, text)
        session.finish()
    return result.rows


def queue(session, text):
    """The place in the queue, and what goes on from there."""
    (request,) = session.statements_of(text)
    with pytest.raises(QueuedForLock) as queued:
        session.start(request, (), True, may_queue=True)
    return queued.value, lambda: session.start(request, (), True, may_queue=True)


def counts(session):
    return [n for (n,) in run(session, "SELECT n FROM t ORDER BY id")]


@pytest.mark.parametrize(("end", "last"), [("COMMIT", 11), ("ROLLBACK", 1)])
@pytest.mark.parametrize("opening", ["BEGIN", "SELECT"])
def test_a_queued_statement_takes_effect_once(sessions, opening, end, last):
    ann, bob, _ = sessions
    run(ann, "BEGIN", "UPDATE t SET n = 10 WHERE id = 3")
    run(bob, opening)
    place, go_on = queue(bob, "UPDATE t SET n = n + 1")
    assert not place.is_due()
    run(ann, end)
    assert place.is_due() and go_on().row_count == 3
    bob.finish()
    run(bob, "COMMIT")
    assert counts(ann) == [1, 1, last]


def test_queued_statements_keep_their_order(sessions):
    ann, bob, cat = sessions
    run(ann, "BEGIN", "UPDATE t SET n = 1 WHERE id = 1")
    first, go_on = queue(bob, "UPDATE t SET n = n * 10 + 2 WHERE id = 1")
    second, follow = queue(cat, "UPDATE t SET n = n * 10 + 3 WHERE id = 1")
    run(ann, "COMMIT")
    assert first.is_due() and not second.is_due()
    for session, step in ((bob, go_on), (cat, follow)):
        step()
        session.finish()
    assert counts(ann)[0] == 123


def test_queueing_finds_a_deadlock(sessions):
    ann, bob, _ = sessions
    run(ann, "BEGIN", "UPDATE t SET n = 1 WHERE id = 1")
    run(bob, "BEGIN", "UPDATE t SET n = 2 WHERE id = 2")
    place, go_on = queue(ann, "UPDATE t SET n = 1 WHERE id = 2")
    with pytest.raises(Error) as raised:
        start(bob, "UPDATE t SET n = 2 WHERE id = 1")
    assert bob.fail(raised.value).sqlstate == "40P01"
    assert place.is_due() and go_on().row_count == 1


def test_a_cancelled_statement_leaves_the_queue(sessions):
    ann, bob, cat = sessions
    run(ann, "BEGIN", "UPDATE t SET n = 1 WHERE id = 1")
    run(bob, "BEGIN", "SAVEPOINT s")
    _, go_on = queue(bob, "DELETE FROM t WHERE id = 1")
    bob.cancel()
    with pytest.raises(Error) as raised:
        go_on()
    assert bob.fail(raised.value).sqlstate == "57014"
    run(ann, "COMMIT")
    run(cat, "UPDATE t SET n = n + 1 WHERE id = 1")
    assert counts(cat) == [2, 0, 0]


@pytest.mark.parametrize(
    ("action", "statement", "leaves_no_trace"),
    [
        ("", "DELETE FROM t", True),
        ("ON DELETE CASCADE", "UPDATE t SET n = 1", True),
        ("ON UPDATE CASCADE", "DELETE FROM t", True),
        ("ON DELETE SET DEFAULT", "DELETE FROM t", False),
        ("ON UPDATE CASCADE", "UPDATE t SET id = id + 3", False),
        (
            "ON DELETE CASCADE",
            "MERGE INTO t USING (SELECT) u ON true WHEN MATCHED THEN DELETE",
            False,
        ),
    ],
)
def test_no_referential_action_is_run_twice(sessions, action, statement, leaves_no_trace):
    """It computes defaults and checks that the statement's plan does not show."""
    ann, bob, _ = sessions
    run(ann, f"CREATE TABLE child (id int REFERENCES t {action})")
    run(ann, "BEGIN", "SELECT FROM t FOR UPDATE")
    bob.host.control.before_wait = lambda: run(ann, "COMMIT")
    if leaves_no_trace:
        queue(bob, statement)
    else:
        start(bob, statement)


def test_offered_commits_share_a_record_and_are_unseen_until_then(sessions):
    ann, bob, cat = sessions
    manager, control = cat.host.manager, cat.host.control
    for number, session in enumerate((ann, bob), 1):
        start(session, f"UPDATE t SET n = {number} WHERE id = {number}")
    slot = manager.read_view(control).pin.slot
    offers = [session.offer_commit(ANY_DISK) for session in (ann, bob)]
    assert counts(cat) == [0, 0, 0] and not any(each.has_outcome() for each in offers)
    ann.finish()
    assert counts(cat) == [1, 2, 0] and all(each.has_outcome() for each in offers)
    bob.finish()
    assert manager.read_view(control).pin.slot == slot + 1


def test_an_offered_commit_fails_alone(sessions):
    for number, session in enumerate(sessions[:2], 1):
        run(session, "SET default_transaction_isolation = serializable")
        start(session, f"UPDATE t SET n = 1 + (SELECT sum(n) FROM t) WHERE id = {number}")
    ann, bob, cat = sessions
    assert ann.offer_commit(ANY_DISK) and bob.offer_commit(ANY_DISK)
    with pytest.raises(Error) as raised:
        bob.finish()
    assert bob.fail(raised.value).sqlstate == "40001"
    ann.finish()
    assert counts(cat) == [1, 0, 0]


def test_no_commit_is_offered_to_a_slow_disk(sessions):
    start(sessions[0], "UPDATE t SET n = 1")
    assert sessions[0].offer_commit(0) is None
    sessions[0].finish()
    assert counts(sessions[1]) == [1, 1, 1]


def test_contending_clients_lose_no_update(server):
    update = "UPDATE paused SET n = n + 1 WHERE id = %s"

    def play(seed):
        chance = Random(seed)
        with server.connect(prepare_threshold=seed % 2 or None) as client:
            for _ in range(40):
                row = chance.randrange(2)
                client.execute(update % row)
                client.execute(update + " RETURNING n", [row])
                with client.transaction():
                    client.execute(update, [row])
                with client.pipeline():
                    for statement in ("BEGIN", update % row, "COMMIT", update % row):
                        client.execute(statement)

    with server.connect() as admin, ThreadPoolExecutor(6) as threads:
        admin.execute("CREATE TABLE paused (id int PRIMARY KEY, n int)")
        admin.execute("INSERT INTO paused VALUES (0, 0), (1, 0)")
        list(threads.map(play, range(6)))
        assert admin.execute("SELECT sum(n) FROM paused").fetchall() == [(6 * 40 * 5,)]


@pytest.mark.parametrize(
    "statement",
    [
        "UPDATE traced SET n = nextval('traces')",
        "UPDATE traced SET n = (SELECT nextval('traces'))",
        "UPDATE traced SET n = DEFAULT",
        "DELETE FROM traced WHERE nextval('traces') > 0",
        "SELECT FROM traced WHERE nextval('traces') > 0 FOR UPDATE",
        """ALTER TABLE traced ADD CHECK (nextval('traces') > 0) NOT VALID;
        WITH added AS (INSERT INTO traced VALUES (1) RETURNING n)
        DELETE FROM traced WHERE n < (TABLE added)""",
        """CREATE OR REPLACE FUNCTION trace() RETURNS trigger LANGUAGE plpgsql
            AS 'BEGIN PERFORM nextval(''traces''); RETURN NULL; END';
        CREATE TRIGGER t BEFORE UPDATE ON traced EXECUTE FUNCTION trace();
        UPDATE traced SET n = 1""",
    ],
)
def test_waiting_for_a_row_that_stays_the_same_repeats_no_effect(server, statement):
    setup, _, statement = statement.rpartition(";")
    with server.connect() as holder, server.connect() as waiter, ThreadPoolExecutor() as threads:
        holder.execute(f"""DROP TABLE IF EXISTS traced; DROP SEQUENCE IF EXISTS traces;
            CREATE SEQUENCE traces; CREATE TABLE traced (n int DEFAULT nextval('traces'));
            INSERT INTO traced VALUES (0); {setup}""")
        with holder.transaction():
            holder.execute("SELECT FROM traced FOR UPDATE")
            waiting = threads.submit(waiter.execute, statement)
            eventually(lambda: holder.execute("SELECT FROM pg_locks WHERE NOT granted").rowcount)
        assert waiting.result().rowcount == 1
        assert holder.execute("SELECT nextval('traces')").fetchall() == [(2,)]
