"""The trees themselves, the limits, and what parsing leaves alone."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from splicepy.sql import limits
from splicepy.sql.parser import parse
from splicepy.sql.syntax import commands as c
from splicepy.sql.syntax import definitions as d
from splicepy.sql.syntax import queries as q
from tests.support.sql_syntax import error_of


@pytest.fixture(autouse=True)
def deep_stack():
    before = sys.getrecursionlimit()
    sys.setrecursionlimit(20_000)
    yield
    sys.setrecursionlimit(before)


@pytest.mark.parametrize(
    ("text", "tree"),
    [
        ("- 5", q.Constant("number", "-5", 10)),
        ("+a", q.Operator("+", (q.ColumnName("a", (), 9),), 8)),
        ("'a' -- b\n 'c'", q.Constant("string", "ac", 8)),
        (
            "interval '1' day",
            q.Cast(q.Constant("string", "1 day"), q.TypeName("interval", (), 8), 8),
        ),
        ("pg_catalog.now()", q.FunctionCall("now", (), "pg_catalog", position=8)),
        ("é" * 40, q.ColumnName("é" * 31, (), 8)),
    ],
)
def test_expression(text, tree):
    assert parse(f"SELECT {text}").body.items == (q.SelectItem(tree),)


@pytest.mark.parametrize(
    ("text", "tree"),
    [
        ("BEGIN READ ONLY; -- go", c.Begin(c.TransactionModes(None, True))),
        ("ABORT AND CHAIN", c.EndTransaction(False, True)),
        ("SET LOCAL a = 'X', Y, -1", c.Set("a", ("X", "y", "-1"), True)),
        ("SHOW ALL", c.Show(None)),
        ("VACUUM (ANALYZE) t", c.Vacuum((q.Name("t", None, 18),), True)),
        ("COMMENT ON COLUMN s.t.a IS NULL", d.Comment("table", q.Name("t", "s"), None, "a")),
        (
            "CREATE SEQUENCE s START -2 NO MAXVALUE CYCLE",
            d.CreateSequence(
                q.Name("s", None, 17),
                d.SequenceOptions(start=-2, cycle=True, given={"start", "maximum", "cycle"}),
            ),
        ),
    ],
)
def test_statement(text, tree):
    assert parse(text) == tree


def test_column_constraints_take_table_form():
    (column,) = parse(
        "CREATE TABLE t (a int DEFAULT 1 + 2 /* x */ NOT NULL CONSTRAINT k UNIQUE"
        " REFERENCES p ON DELETE SET NULL)"
    ).elements
    key, foreign = column.constraints
    assert (column.not_null, column.default.text) == (True, "1 + 2")
    assert key == d.KeyConstraint("k", ("a",), primary=False)
    assert (foreign.name, foreign.columns, foreign.on_delete) == (None, ("a",), "set null")


@pytest.mark.parametrize(
    ("text", "sqlstate"),
    [
        ("", "42601"),
        ("SELECT 1; SELECT 2", "42601"),
        ("(SELECT 1 LIMIT 1) LIMIT 2", "42601"),
        ("CREATE TABLE t (a int NULL NOT NULL)", "42601"),
        ("SELECT '\0'", "22021"),
        ("SELECT '\ud800'", "22021"),
        (r"SELECT E'\xff'", "22021"),
        ("SELECT 1::float(54)", "22023"),
        ("CREATE SEQUENCE s START 9223372036854775808", "22003"),
        ("SELECT f() OVER (ROWS 1 FOLLOWING)", "42P20"),
        ("SELECT f(a => 1, 2)", "42601"),
        ("SELECT (SELECT 1 INTO t)", "42601"),
        ("SELECT 1 FETCH FIRST ROW WITH TIES", "42601"),
        (f"SELECT 1 GROUP BY CUBE (a{', a' * 12})", "54011"),
        (f"SELECT 1 GROUP BY a{', ROLLUP (a)' * 13}", "54001"),
        ("CREATE TABLE t (a int NOT NULL DEFERRABLE)", "42601"),
        ("CREATE FUNCTION f() RETURNS int AS ''", "42P13"),
        ("CREATE ROLE public", "42939"),
    ],
)
def test_error(text, sqlstate):
    assert error_of(text).sqlstate == sqlstate


@pytest.mark.parametrize(
    ("clause", "sets"),
    [
        ("a, (b, c)", ()),
        ("()", ((),)),
        ("a, ROLLUP (b, (c, d))", ((0, 1, 2, 3), (0, 1), (0,))),
        ("GROUPING SETS (a, CUBE (b, c))", ((0,), (1, 2), (1,), (2,), ())),
    ],
)
def test_grouping_sets_are_expanded(clause, sets):
    assert parse(f"SELECT GROUP BY {clause}").body.grouping_sets == sets


def test_long_lists():
    (item,) = parse("SELECT ARRAY[" + ",".join(["1"] * 10_000) + "]").body.items
    assert len(item.expression.items) == 10_000
    assert (
        len(parse("INSERT INTO t VALUES " + ",".join(["(1, 'a')"] * 10_000)).source.body.rows)
        == 10_000
    )
    where = parse("SELECT WHERE " + " OR ".join(["a AND b"] * 2_000)).body.where
    assert len(where.operands) == 2_000


@pytest.mark.parametrize(
    ("build", "allowed"),
    [
        (lambda n: "SELECT " + "(SELECT " * n + "1" + ")" * n, 200),
        (lambda n: "SELECT * FROM " + "(SELECT * FROM " * n + "t" + ") s" * n, 200),
        (lambda n: "SELECT 1" + " + 1" * n, 900),
        (lambda n: "SELECT " + "NOT " * n + "a", 900),
        (lambda n: "SELECT " + "CASE WHEN a THEN " * n + "1" + " END" * n, 900),
        (lambda n: "SELECT 1" + " UNION ALL SELECT 1" * n, 900),
        (lambda n: "SELECT * FROM t" + " JOIN t ON a" * n, 900),
        (lambda n: "SELECT * FROM t" + " JOIN t" * n + " ON a" * n, 900),
        (lambda n: "SELECT " + "(" * 200 + "1" + (")" + "::int" * (n // 200)) * 200, 800),
        (lambda n: "SELECT a = ANY (ARRAY" + "[" * n + "1" + "]" * n + ")", 900),
        (lambda n: "SELECT " + "a[" * n + "1" + "]" * n, 900),
        (lambda n: "SELECT (a)" + ".f" * n, 900),
        (lambda n: "WITH w AS (" * n + "DELETE FROM t" + ") DELETE FROM t" * n, 200),
    ],
)
def test_depth(build, allowed):
    assert error_of(build(allowed)) is None
    assert error_of(build(25_000)).sqlstate == "54001"


def test_size():
    assert error_of("SELECT 1" + " " * limits.MAX_STATEMENT_BYTES).sqlstate == "54000"


def test_threads():
    texts = [text.format(n) for n in range(200) for text in ("SELECT {}", "DROP TABLE t{}")]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(parse, texts)) == list(map(parse, texts))


def test_libraries_load_when_needed_and_sqlglot_is_left_alone():
    program = """if True:
        import sys
        from splicepy.sql import identifiers, literals, parser, placeholders, script
        assert not {"lark", "sqlglot"} & set(sys.modules)
        parser.parse("BEGIN"), parser.parse("CREATE TABLE t (a int DEFAULT 1)")
        assert "sqlglot" not in sys.modules
        import sqlglot
        before = sqlglot.transpile("SELECT a ORDER BY a DESC", write="postgres")
        parser.parse("SELECT 1")
        assert sqlglot.transpile("SELECT a ORDER BY a DESC", write="postgres") == before
    """
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (0, "")
