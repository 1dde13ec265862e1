"""Every SQL script on every target, and proof that the runner notices a wrong answer."""

import pytest

from tests.support import scripts
from tests.support.targets import PostgresTarget, open_target, targets_for


def cases():
    for path in sorted(scripts.SCRIPTS.rglob("*.script")):
        topic = path.relative_to(scripts.SCRIPTS).with_suffix("").as_posix()
        products = {step.only for step in scripts.parse(path.read_text("utf-8"))}
        for name in targets_for(path.parent.name):
            is_oracle = name == "postgres"
            if products & {None, "postgres" if is_oracle else "splicepy"}:
                marks = [pytest.mark.postgres] if is_oracle else []
                marks += [pytest.mark.hbase] if name.startswith("hbase") else []
                marks += [] if name.endswith("defaults") else [pytest.mark.slow]
                yield pytest.param(path, name, id=f"{topic}-{name}", marks=marks)


@pytest.mark.parametrize(("path", "target_name"), list(cases()))
def test_script(path, target_name, request):
    with open_target(target_name, request) as target:
        scripts.check(path, target)


def test_runner_notices_each_kind_of_mismatch(postgres_url, tmp_path):
    wrong = [
        "SELECT 1\n=> 2",
        "SELECT 1\n=> '1'",
        "SELECT 1.0\n=> 1.00",
        "SELECT 1\n=> no rows",
        "SELECT 1\n=> error 22012",
        "SELECT 1 / 0",
        "SELECT 1 / 0\n=> error 22003 or 42601",
        "SELECT 1 AS n\n=> columns n int8\n=> 1",
        "VALUES (1), (1)\n=> 1",
        "VALUES (1), (2) ORDER BY 1\n=> 2\n=> 1",
        "CREATE TABLE t AS SELECT 1\n=> changed 2",
    ]
    right = ["(VALUES (1), (2) ORDER BY 1)\n=> 2\n=> 1", "@splicepy SELECT 1 / 0"]
    path = tmp_path / "wrong.script"
    path.write_text("\n".join(wrong + right))
    with pytest.raises(AssertionError) as caught:
        scripts.check(path, PostgresTarget(postgres_url))
    assert str(caught.value).count("expected:") == len(wrong)


@pytest.mark.parametrize("text", ["=> 1", "  SELECT 1", "SELECT 1\n=> blocks", "ann: ..."])
def test_runner_refuses_a_broken_schedule(text, postgres_url):
    with pytest.raises(scripts.ScriptError):
        list(scripts.run(scripts.parse(text), PostgresTarget(postgres_url)))


def test_recording_changes_only_expectations(postgres_url, tmp_path):
    path = tmp_path / "new.script"
    path.write_text("# Kept.\nSELECT 'a',\n    NULL\n\nSELECT 2 AS n\n=> columns ?\nSELECT 1 / 0\n")
    scripts.record(path, PostgresTarget(postgres_url))
    assert path.read_text() == (
        "# Kept.\nSELECT 'a',\n    NULL\n=> 'a' | NULL\n\n"
        "SELECT 2 AS n\n=> columns n int4\n=> 2\nSELECT 1 / 0\n=> error 22012\n"
    )
