"""A kill -9 in each phase, and proof that the examination notices a loss."""

import pytest

import splicepy
from tests.stress import victim
from tests.stress.crashes import PHASES, Examiner, run_crashes


@pytest.mark.slow
def test_kills_lose_nothing_acknowledged_and_show_nothing_partial(tmp_path):
    landed, commits = run_crashes(tmp_path, len(PHASES), seed=1)
    assert landed.total() == len(PHASES)
    assert commits > 0


def test_the_examination_notices_lost_and_partial_commits(tmp_path):
    with splicepy.connect(tmp_path, autocommit=True) as connection:
        connection.execute(victim.SCHEMA)
        Examiner().examine(tmp_path, [])
        for lost in ("committed 1 1", "committed cargo 1", "committed index 1"):
            with pytest.raises(AssertionError):
                Examiner().examine(tmp_path, [lost])
        connection.execute("INSERT INTO transfers VALUES (1, 1, 0)")
        with pytest.raises(AssertionError):
            Examiner().examine(tmp_path, [])
