"""Eight writers and a dying owner, and proof that the examination notices what it must."""

import pytest

import splicepy
from tests.stress.handovers import SCHEMA, examine, run_handovers


@pytest.mark.slow
def test_no_commit_is_lost_or_doubled_when_the_owner_is_killed(tmp_path):
    assert run_handovers(tmp_path, handovers=4, seed=1)["committed"] > 0


def test_the_examination_notices_lost_doubled_and_disowned_commits(tmp_path):
    entry = "INSERT INTO entries VALUES (nextval('tickets'), 1, 1, 1);"
    entry += "UPDATE accounts SET balance = balance + 1 WHERE id = 1"
    once = [("committed", 1, 1)]
    with splicepy.connect(tmp_path, autocommit=True) as connection:
        connection.execute(SCHEMA)
        connection.execute(entry)
        examine(tmp_path, once, set())
        for reports in ([], [("committed", 1, 2)], [*once, ("drew", 1, 7), ("drew", 2, 7)]):
            with pytest.raises(AssertionError):
                examine(tmp_path, reports, set())
        connection.execute(entry)
        with pytest.raises(AssertionError):
            examine(tmp_path, once, {1})
