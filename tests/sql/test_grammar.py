"""Which texts parse, and what they mean, by the files in cases/ and by PostgreSQL."""

from itertools import product
from pathlib import Path
from random import Random

import pytest
from msgspec import Struct
from msgspec.structs import asdict

from splicepy.sql.identifiers import KEYWORDS
from splicepy.sql.literals import lift_literals
from splicepy.sql.parser import parse
from splicepy.sql.syntax.queries import Constant
from tests.support.sql_syntax import error_of, grammar_of, mutate


def cases(name):
    return (Path(__file__).parent / "cases" / f"{name}.sql").read_text("utf-8").splitlines()[1:]


def outline(node):
    if isinstance(node, Struct):
        fields = asdict(node).items()
        return type(node), {name: outline(value) for name, value in fields if name != "position"}
    return [outline(item) for item in node] if isinstance(node, tuple) else node


def constants(node):
    if isinstance(node, Constant):
        yield node
    elif isinstance(node, Struct | tuple):
        for child in asdict(node).values() if isinstance(node, Struct) else node:
            yield from constants(child)


@pytest.mark.parametrize("text", cases("accepted"))
def test_accepted_and_constants_agree_with_lifted_literals(text):
    lifted = {literal.position: literal.text for literal in lift_literals(text)[1]}
    for constant in constants(parse(text)):
        if constant.kind == "number" and constant.position:
            assert lifted[constant.position] == constant.text.lstrip("-")
        elif constant.position in lifted:
            assert lifted[constant.position] == constant.text


@pytest.mark.parametrize("line", cases("equivalent"))
def test_equivalent(line):
    first, second = line.split(" <=> ")
    assert outline(parse(first)) == outline(parse(second))


@pytest.mark.parametrize("line", cases("refused"))
def test_refused_by_name(line):
    text, feature = line.split(" -- ")
    error = error_of(text)
    assert error.sqlstate == "0A000"
    assert feature in error.message


@pytest.mark.parametrize("text", cases("rejected"))
def test_rejected(text):
    assert error_of(text).sqlstate == "42601"


def test_postgres_agrees_with_the_cases(oracle):
    theirs = grammar_of(oracle)
    assert [text for text in cases("accepted") + cases("refused") if theirs(text)] == []
    for text in cases("rejected"):
        error = error_of(text)
        assert (error.message, error.position) == theirs(text), text


@pytest.mark.parametrize(
    "template",
    [
        "SELECT {}",
        "SELECT 1 {}",
        "SELECT {}(1) FROM t",
        "SELECT a::{} FROM t",
        "SELECT * FROM {}",
        "SELECT * FROM t {}",
        "INSERT INTO t ({0}) VALUES (1)",
        "UPDATE t SET {0} = {0}",
        "CREATE TABLE {0} ({0} int)",
        "CREATE INDEX {0} ON t ({0})",
        "ALTER TABLE t ADD {0} int, DROP {0}",
        "SET {0} = {0}",
        "SELECT f() OVER ({})",
        "DROP FUNCTION {0}({0} int)",
        "GRANT {0} TO a",
        "FETCH {}",
    ],
)
def test_keywords_are_names_where_postgres_allows(oracle, template):
    theirs = grammar_of(oracle)
    for text in map(template.format, sorted(KEYWORDS)):
        error = error_of(text)
        if error is None or error.sqlstate != "0A000":
            assert (error is not None) == (theirs(text) is not None), text


def test_mutations_are_syntax_errors_when_postgres_says_so(oracle):
    theirs, seeds = grammar_of(oracle), product(cases("accepted"), range(15))
    # Each case has its own seeds, so that a new one leaves the others' mutations alone.
    for text in (mutate(case, Random(f"{case} {number}")) for case, number in seeds):
        error = error_of(text)
        if error is None:
            assert theirs(text) is None, text
        elif error.message.startswith("syntax error") and text:
            assert theirs(text) is not None, text


def test_operators_group_as_in_postgres(oracle):
    """PostgreSQL prints a view with every operator in parentheses."""
    expressions = [
        "a + b * c % a - b / c",
        "x ^ x ^ - x * x",
        "a | b & c << a + b # c",
        "~ a + b < @ a - b",
        "NOT a = b IS NULL AND p OR NOT p AND p",
        "a IS NULL = p IS NOT TRUE",
        "p = NOT p AND p",
        "s || s ~~ s = p",
        "s LIKE s || s = p",
        "a < b IS DISTINCT FROM b < c",
    ]
    oracle.execute("CREATE TABLE t (a int, b int, c int, x float8, p bool, s text)")
    for number, expression in enumerate(expressions):
        text = f"SELECT {expression} AS v FROM t"
        oracle.execute(f"CREATE VIEW v{number} AS {text}")
        (printed,) = oracle.execute(f"SELECT pg_get_viewdef('v{number}')").fetchone()
        assert outline(parse(printed.replace("t.", ""))) == outline(parse(text)), expression


def test_folded_interval_fields_keep_the_value(oracle):
    values = ["1", "-2", "1.5", "1-2", "1 year 2 mons", "3 days", "1 day 02:00:00", "1 2:03:04.5"]
    values += ["02:03:00", "2:03", "90 minutes", "00:00:00"]
    fields = ["year", "month", "day", "hour", "minute", "second", "year to month", "day to second"]
    fields += ["day to hour", "hour to minute", "minute to second"]
    texts = [f"SELECT interval '{value}' {field}" for value in values for field in fields]
    folded = [text for text in texts if not parse(text).body.items[0].expression.type.fields]
    assert len(folded) > 60
    for text in folded:
        (constant,) = constants(parse(text))
        ours = oracle.execute("SELECT %s::interval::text", [constant.text]).fetchone()
        assert ours == oracle.execute(f"SELECT ({text})::text").fetchone(), text
