"""The prompt, through a pseudo-terminal, and its completions."""

import os
from contextlib import closing

import pexpect
import pytest
from prompt_toolkit.completion import CompleteEvent
from prompt_toolkit.document import Document

from splicepy.cli.shell.completion import SqlCompleter
from splicepy.cli.shell.local_backend import LocalBackend
from tests.support.shell import SPLICEPY

UP = "\x1b[A"


@pytest.fixture
def start(tmp_path):
    children = []

    def start(pager="cat"):
        environment = {
            **os.environ,
            "TERM": "xterm",
            "PROMPT_TOOLKIT_NO_CPR": "1",
            "SPLICEPY_HISTORY": str(tmp_path / "history"),
            "PSQL_PAGER": pager,
        }
        arguments = [*SPLICEPY[1:], "shell", str(tmp_path / "db")]
        child = pexpect.spawn(SPLICEPY[0], arguments, env=environment, encoding="utf-8")
        children.append(child)
        child.expect_exact("db=>")
        return child

    yield start
    for child in children:
        child.close(force=True)


def enter(child, keys, *expected):
    child.send(keys)
    for text in expected:
        child.expect_exact(text)


def leave(child, keys):
    child.send(keys)
    child.expect(pexpect.EOF)
    assert child.wait() == 0


def test_prompts_show_what_is_open(start):
    child = start()
    enter(child, "SELECT\r", "db->")
    enter(child, "length(\r", "db(>")
    enter(child, "'a;\r", "db'>")
    enter(child, "b');\r", "      4\r\n(1 row)", "db=>")
    enter(child, "BEGIN;\r", "db=*>")
    enter(child, "SELECT 1 / 0;\r", "22012", "db=!>")
    leave(child, "\x04")
    assert "rolled back" in child.before


def test_history_lasts_and_holds_whole_statements(start, tmp_path):
    child = start()
    enter(child, "SELECT 6\r* 7;\r", " 42\r\n", "db=>")
    leave(child, "\x04")
    assert (tmp_path / "history").stat().st_mode & 0o077 == 0
    child = start()
    enter(child, UP, "db->")
    enter(child, "\r", " 42\r\n", "db=>")
    leave(child, "quit\r")


def test_ctrl_c_cancels_a_statement_or_clears_the_input(start):
    child = start()
    enter(child, "SELECT 6 * 7; SELECT pg_sleep(600); SELECT 1 / 0;\r", "(1 row)")
    enter(child, "\x03", "57014", "db=>")
    assert "22012" not in child.before
    enter(child, "SELECT 'open\r", "db'>")
    enter(child, "\x03", "db=>")
    enter(child, "\\timing\r", "Timing is on.", "db=>")
    enter(child, "SELECT 5 * 5;\r", " 25\r\n", "Time: ", "db=>")
    leave(child, "\\q\r")


def test_tab_copy_and_a_failed_script(start, tmp_path):
    (tmp_path / "bad.sql").write_text("SELECT 1 / 0;")
    child = start()
    enter(child, "CREATE TABLE zebras (a int, b text);\r", "CREATE TABLE\r\n", "db=>")
    enter(child, "COPY zeb\t", "ras")
    enter(child, " FROM stdin;\r", ">>")
    enter(child, "1\tit's\r\\.\r", "COPY 1", "db=>")
    enter(child, f"\\i {tmp_path}/bad.sql\r", "bad.sql:1: ERROR", "db=>")
    enter(child, "TABLE zebras;\r", " 1 | it's")


def test_only_long_output_is_paged_and_the_pager_may_leave_early(start):
    child = start(pager="head -n 3 | tr ' ' _")
    enter(child, "SELECT 6 * 7;\r", " 42\r\n", "db=>")
    enter(child, "SELECT n FROM generate_series(1, 30000) AS g(n);\r", "_____1\r\n", "db=>")
    assert "ERROR" not in child.before
    leave(child, "\\q\r")


def test_completions():
    cases = {
        "sele|": ["select"],
        "SELE|": ["SELECT"],
        "SELECT * FROM it|": ["items"],
        "SELECT * FROM Od|": ['"Odd One"'],
        'SELECT * FROM "Od|': ['"Odd One"'],
        "SELECT * FROM far.|": ["away"],
        "SELECT wei| FROM items": ["weight"],
        'SELECT o.| FROM items i, "Odd One" AS o': ["weird"],
        "\\d items_|": ["items_pkey"],
        "\\tim|": ["timing"],
    }
    with closing(LocalBackend(":memory:")) as backend:
        backend.execute(
            'CREATE TABLE items (weight int PRIMARY KEY); CREATE TABLE "Odd One" (weird int);'
            "CREATE SCHEMA far; CREATE TABLE far.away ()",
            lambda reply: None,
        )
        for text, expected in cases.items():
            document = Document(text.replace("|", ""), text.index("|"))
            found = SqlCompleter(backend).get_completions(document, CompleteEvent())
            assert [completion.text for completion in found] == expected, text
