"""Short concurrent runs at each level and in each mode, and proof that their judge can convict."""

import pytest

from splicepy.txn.claims import Claims
from splicepy.txn.oracle import Oracle
from tests.stress.anomalies import Attempt, find_anomalies
from tests.stress.crowd import LEVELS, MODES, assert_check_is_clean
from tests.stress.histories import forbidden, run_history
from tests.stress.races import run_races


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("level", LEVELS)
def test_no_forbidden_anomaly(tmp_path, level, mode):
    anomalies, commits = run_history(tmp_path, 1, level, mode, rounds=60)
    assert forbidden(anomalies, level) == {}
    assert commits > 10
    assert_check_is_clean(tmp_path)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("level", LEVELS)
def test_races_leave_no_duplicate_and_no_orphan(tmp_path, level, mode):
    assert run_races(tmp_path, 1, level, mode, rounds=40).keys() == {"done", "23503", "23505"}


def is_convicted(tmp_path, kind, level, mode, judged_as):
    """Interleaving is left to chance, so several histories may be needed."""
    return any(
        kind in forbidden(run_history(tmp_path / str(seed), seed, level, mode, 80)[0], judged_as)
        for seed in range(30)
    )


def test_snapshot_isolation_is_not_serializable(tmp_path):
    assert is_convicted(tmp_path, "G2", "repeatable read", "wait", judged_as="serializable")


def test_read_committed_is_not_snapshot_isolation(tmp_path):
    assert is_convicted(tmp_path, "G-single", "read committed", "wait", judged_as="repeatable read")


def test_a_broken_check_of_reads_is_caught(tmp_path, monkeypatch):
    monkeypatch.setattr(Oracle, "validate", lambda *arguments: None)
    assert is_convicted(tmp_path, "G2", "serializable", "wait", judged_as="serializable")


@pytest.mark.parametrize("mode", ["wait", "optimistic"])
def test_a_broken_check_of_writes_is_caught(tmp_path, monkeypatch, mode):
    # Without indexes to fall out of step, the only symptom is in the history.
    monkeypatch.setattr("tests.stress.histories.UPKEEP", [])
    monkeypatch.setattr("tests.stress.histories.INDEX", "SELECT 1")
    if mode == "wait":
        # No table seems to have changed, but for the catalog, whose cache relies on knowing.
        monkeypatch.setattr(Oracle, "last_change", lambda oracle, table: 0 if table > 1 else 2**60)
    else:
        monkeypatch.setattr(Claims, "settle", lambda claims: None)
    assert is_convicted(tmp_path, "lost update", "repeatable read", mode, "repeatable read")


def history(*transactions):
    """From words: "x+a" appends a to x, "x=ab" reads a and b in x, and "!" rolls back."""
    attempts = []
    for number, text in enumerate(transactions):
        attempts.append(attempt := Attempt(number, f"t{number}", committed="!" not in text))
        for key, action, *elements in text.rstrip("!").split():
            if action == "+":
                attempt.appends.append((key, *elements))
            else:
                attempt.note_read(key, elements)
    return attempts


@pytest.mark.parametrize(
    ("transactions", "final", "expected"),
    [
        (["x+a y+b", "x=a y=b x+c x=ac", "x=a y+d !"], {"x": "ac", "y": "b"}, None),
        (["x+a y+b", "x+c y+d"], {"x": "ac", "y": "db"}, "G0"),
        (["x+a !", "x=a"], {}, "G1a"),
        (["x+a !"], {"x": "a"}, "G1a"),
        (["x+a x+b", "x=a !"], {"x": "ab"}, "G1b"),
        (["x+a y=b", "y+b x=a"], {"x": "a", "y": "b"}, "G1c"),
        (["x= x+a", "x= x+b"], {"x": "b"}, "lost update"),
        (["x= y=b", "x+a y+b"], {"x": "a", "y": "b"}, "G-single"),
        (["x+a", "y+b", "x=a y=", "x= y=b"], {"x": "a", "y": "b"}, "G-single"),
        (["x= y+a", "y= x+b"], {"x": "b", "y": "a"}, "G2"),
        (["x+a x="], {"x": "a"}, "own write missed"),
        (["x+a"], {"x": "aa"}, "duplicate"),
        (["x=z"], {}, "garbage read"),
    ],
)
def test_each_anomaly_gets_its_name(transactions, final, expected):
    found = find_anomalies(history(*transactions), {key: list(text) for key, text in final.items()})
    assert list(found) == ([expected] if expected else [])
