"""The modules that work on text without parsing it."""

from random import Random

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from splicepy.errors import DatabaseError, ProgrammingError
from splicepy.sql.identifiers import KEYWORDS, parse_name, quote_identifier, split_identifiers
from splicepy.sql.literals import Literal, lift_literals
from splicepy.sql.placeholders import number_placeholders, original_position
from splicepy.sql.plain import read_plain
from splicepy.sql.script import Piece, ScriptReader, split_statements
from splicepy.sql.syntax.queries import Name
from splicepy.sql.tokens import tokenize

FRAGMENTS = [*"'\";$.-\\ \neEn1é", "''", "$$", "$a$", "/*", "*/", "--", "u&", "2.5"]
texts = st.lists(st.sampled_from(FRAGMENTS), max_size=12).map("".join)


@pytest.mark.parametrize(
    ("text", "statements"),
    [
        (" a", [(1, "a")]),
        ("; -- x;\n /* ; /* ; */ ; */ ", []),
        (
            "a ';' \";\"; b (;); $x$;$$;$x$;",
            [(0, "a ';' \";\""), (11, "b (;)"), (18, "$x$;$$;$x$")],
        ),
        (r"E'\';'; e '\'; a$$; c", [(0, r"E'\';'"), (8, r"e '\'"), (15, "a$$"), (20, "c")]),
        ("a; 'b; c", [(0, "a"), (3, "'b; c")]),
        ("a; /* b; c", [(0, "a"), (3, "/* b; c")]),
    ],
)
def test_split_statements(text, statements):
    assert split_statements(text) == statements


def test_script_reader():
    reader = ScriptReader()
    steps = [
        ("-- note", [], "", ""),
        ("a; b (", [Piece("a", 2)], "b (\n", "("),
        ("\\echo x", [Piece("\\echo x", 3, True)], "b (\n", "("),
        (") '\\", [], "b (\n) '\\\n", "'"),
        ("'; /* c", [Piece("b (\n) '\\\n'", 2)], "", "*"),
        ("*/ $t$\n", [], "$t$\n", "$"),
    ]
    for line, *expected in steps:
        assert [reader.feed(line), reader.pending, reader.state] == expected
    assert reader.finish() == [Piece("$t$", 6)]
    assert (reader.pending, reader.state) == ("", "")


def test_lift_literals():
    shape, literals = lift_literals("a1, $2, 'it''s', -2147483648, 1.5, 7 /* 8 */, E'9', \"0\"")
    assert literals == [
        Literal(9, "string", "it's"),
        Literal(19, "int8", "2147483648"),
        Literal(31, "numeric", "1.5"),
        Literal(36, "int4", "7"),
    ]
    assert shape == lift_literals("a1, $2, '', -3000000000, 1e3, 42 /* 8 */, E'9', \"0\"")[0]
    assert lift_literals("1")[0] != lift_literals("'1'")[0]


@settings(max_examples=1000)
@given(texts)
@example("$;1")
def test_scanners_agree_with_the_lexer(text):
    tokens, error = tokenize(text)
    if error:
        return
    lifted = {literal.position: literal.text for literal in lift_literals(text)[1]}
    assert lifted.items() <= {token.position: token.value for token in tokens}.items()
    assert all(token.position in lifted for token in tokens if token.kind == "number")
    after = [";", *(token.key for token in tokens)]
    starts = [
        t.position - 1 for t, key in zip(tokens[:-1], after, strict=False) if key == ";" != t.key
    ]
    assert [offset for offset, _ in split_statements(text)] == starts


def test_the_plain_reader_agrees_with_the_general_ones():
    chance, answered = Random(1), 0
    fragments = [*FRAGMENTS, *"()*/&,_\t\0😀", "$1", "'a'", '"b"', "123456789", "0.", *" a7" * 6]
    for _ in range(60_000):
        parts = chance.choices(fragments, k=chance.randrange(9))
        text = "".join([chance.choice(["a ", " \nb", "c ", ""]), *parts, chance.choice(["", "; "])])
        if plain := read_plain(text):
            offset, statement, *lifted = plain
            assert split_statements(text) == [(offset, statement)], text
            assert tuple(lifted) == lift_literals(statement), text
            answered += bool(lifted[1])
    assert answered > 2000


def test_placeholders():
    assert number_placeholders("%s %% '%s'") == ("$1 % '$2'", 2)
    assert number_placeholders("%(b)s %(a)s %(b)s") == ("$1 $2 $1", ("b", "a"))
    assert [original_position("%% %(name)s x", n) for n in range(1, 8)] == [1, 3, 4, 4, 12, 13, 14]


@pytest.mark.parametrize("text", ["%s %(a)s", "%(a)s %s", "a % b", "a %", "%d", "%(a", "%(a)"])
def test_bad_placeholders(text):
    with pytest.raises(ProgrammingError, match="placeholder"):
        number_placeholders(text)


def test_names():
    assert parse_name(' Public . "My ""Seq"') == Name('My "Seq', "public")
    assert split_identifiers('"$user", Public') == ["$user", "public"]
    assert split_identifiers(" ") == []
    for text in ("", "a.", "a b", '"a'):
        with pytest.raises(DatabaseError, match="invalid name syntax"):
            parse_name(text)


def test_quoting_and_keywords_match_postgres(oracle):
    assert {word for (word,) in oracle.execute("SELECT word FROM pg_get_keywords()")} == KEYWORDS
    names = [*KEYWORDS, "A", "a b", 'a"', "1a", "_a1", "a$", "é", ""]
    rows = oracle.execute("SELECT n, quote_ident(n) FROM unnest(%s::text[]) n", [names])
    assert {name: quote_identifier(name) for name in names} == dict(rows.fetchall())


def test_an_atomic_body_is_not_cut():
    routine = "CREATE OR /* x */ REPLACE\nFUNCTION begin() RETURNS int BEGIN\nATOMIC\n"
    routine += "SELECT CASE WHEN a THEN ';' END;\nSELECT 1 end;\nEND"
    statements = [routine, "create table t (atomic int)", "BEGIN", "END"]
    script = ";\n".join(statements) + ";"
    assert [text for _, text in split_statements(script)] == statements
    assert [piece.text for piece in ScriptReader().feed(script)] == statements


def test_placeholders_beside_operators():
    text = "SELECT j ? %s, j ?| %s, a %% %s, a[%s:%s]"
    assert number_placeholders(text) == ("SELECT j ? $1, j ?| $2, a % $3, a[$4:$5]", 5)
