"""Functions that search by regular expressions, split and quote agree with PostgreSQL."""

import random

from splicepy.sql import keywords
from splicepy.values import types as t
from splicepy.values.reserved_words import NEED_QUOTES
from tests.values.calls import compare
from tests.values.harness import assert_none

TEXTS = ["", "abc", "foobarbequebaz", "Ab  ab\nabé1", "a,b,,c", "é😀é 12.50", "aaa", "xabcdx"]
PATTERNS = r"""a a* a+? a|ab|abc (bar)(beque) (a)|(b) (b[^b]+)(b[^b]+)? \s+ \s* , ^a b$ . .*? \y \Y
    (\d+)\.(\d*) (.*?)(\d+) a.*?(b.*) (?i)AB [^a]+ é (a{2})(a*?) (\w)(\w)? ( (?:a|b)+c (.)\s#x
    (a|ab)(b|bc|c)?.*"""
FLAGS = ["", "", "i", "n", "p", "w", "x", "q", "g", "gi", "z"]
STARTS = (t.INTEGER, ["1", "1", "1", "2", "2", "4", "20", "0"])
GROUPS = (t.INTEGER, ["0", "0", "1", "1", "2"])


def test_regular_expressions(oracle):
    search = (TEXTS, ["", *PATTERNS.split()])
    replacements = ["", "X", r"<\1|\2>", r"\&\\\q", "é\\"]
    assert_none(
        compare(oracle, "regexp_match", *search, FLAGS, limit=800)
        + compare(oracle, "regexp_like", *search, FLAGS)
        + compare(oracle, "substring", *search)
        + compare(oracle, "regexp_split_to_array", *search)
        + compare(oracle, "regexp_count", *search, STARTS, FLAGS)
        + compare(oracle, "regexp_instr", *search, STARTS, STARTS, GROUPS, [""], GROUPS)
        + compare(oracle, "regexp_substr", *search, STARTS, STARTS, ["", "i"], GROUPS)
        + compare(oracle, "regexp_replace", *search, replacements, ["", "g", "g", "gin"])
        + compare(oracle, "regexp_replace", *search, replacements, STARTS, GROUPS)
    )


def test_similar(oracle):
    patterns = '%#"o_b#"% #"a%#"% %#"b%#" %#"[a-c]+#"% a%c (a|b)%. [%_]% [^]a]% #"#"#" %#"a#"%'
    assert_none(
        compare(oracle, "substring", TEXTS, patterns.split(), ["#"])
        + compare(oracle, "similar_to_escape", [*patterns.split(), "a\\%"], ["#", "", "\\", "ab"])
    )


def test_format(oracle):
    templates = """%s %I.%L %2$s%s %% %5s|%-5s| %*s| %2$*1$s| %-*s| %3$s %0$s % %z %1 %*1s %L%L"""
    values = [None, "4", "-4", "it's", "select", "a\\b"]
    assert_none(
        compare(oracle, "format", [None, *templates.split()], values, values, limit=600)
        + compare(oracle, "format", ["%s %L"], (t.BOOLEAN, ["t"]), (t.DATE, ["2024-01-31", None]))
        + compare(oracle, "quote_nullable", (t.BOOLEAN, ["t", None]))
        + compare(oracle, "num_nulls", values, (t.INTEGER, ["1", None]))
        + compare(oracle, "string_to_array", [None, *TEXTS], [None, "", ",", "ab"], [None, "", "a"])
    )


def test_names(oracle):
    names = ["a.B", ' "A""b" . c ', "a.", ".a", "a b", "f(int)", '""', '"a', "É$1", "1a", ""]
    assert_none(compare(oracle, "parse_ident", names, (t.BOOLEAN, ["t", "f"])))
    assert keywords.RESERVED | keywords.FUNCTION_NAMES | keywords.COLUMN_NAMES == NEED_QUOTES


def test_overlaps_with_unknown_ends(oracle):
    ends = (t.TIME, [None, "1:00", "2:00", "3:00"])
    assert_none(compare(oracle, "overlaps", ends, ends, ends, ends))


def test_groups_share_out_a_match(oracle):
    generator = random.Random(1)
    pieces = r"a b . a* b+ .* .*? a+? a? (a) (a*) (.*) (.+?) (a|ab) (b|bc|c) (ab)* (a|b)+ (a*)* ^ $"
    patterns = ["".join(generator.choices(pieces.split(), k=1 + n % 3)) for n in range(600)]
    texts = ["".join(generator.choices("aabbc", k=n % 8)) for n in range(40)]
    assert_none(compare(oracle, "regexp_match", texts, patterns, limit=1500))
