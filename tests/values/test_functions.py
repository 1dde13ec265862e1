"""Every operator and function gives what PostgreSQL gives, over edge values."""

import random

import pytest

from splicepy.values import lookup
from splicepy.values import types as t
from splicepy.values.routines import Function, Volatility
from tests.values.harness import (
    Settings,
    assert_none,
    call,
    combinations,
    differences,
    literal,
    outcome,
    read,
    spell,
)
from tests.values.samples import SAMPLES

UNITS = """microseconds milliseconds second minute hour day week month quarter YEAR decade century
    millennium dow isodow doy isoyear julian epoch timezone timezone_hour timezone_minute mons
    fortnight"""
ZONES = ["UTC", "america/new_york", "Asia/Kolkata", "PST", "UTC+3", "-05:30", "Mars/Olympus"]
ENCODED = [
    "",
    "61 62",
    "6",
    "6g",
    "YWJj",
    "YQ==",
    "YQ=",
    "Y Q\n==",
    "=",
    "a\\\\b\\001",
    "a\\9",
    "é",
]
COUNTS = ["0", "1", "-1", "2", "5", "20", "2147483647", "-2147483648"]
SPECIAL_ARGUMENTS = {
    **{(name, 0): UNITS.split() for name in ("extract", "date_part", "date_trunc")},
    ("date_trunc", 2): ZONES,
    ("make_timestamp", 0): ["0", "1", "2024", "300000"],
    ("make_timestamptz", 0): ["0", "1", "2024"],
    ("make_timestamptz", 6): [*ZONES, "+2", "2", "+16"],
    **{("make_interval", index): COUNTS[:-2] for index in range(6)},
    **{(name, 1): ["NFC", "nfd", "NFKC", "NFX"] for name in ("normalize", "is_normalized")},
    ("unistr", 0): [r"d\0061t\+000061\\", r"\uD83D\U0000DE00", r"\D83Dx", r"\0000", r"\12"],
    ("timezone", 0): ZONES,
    ("encode", 1): ["hex", "BASE64", "escape", "rot13"],
    ("decode", 0): ENCODED,
    ("decode", 1): ["hex", "base64", "escape"],
    **{(name, 1): ["utf-8", "LATIN1"] for name in ("convert", "convert_from", "length")},
    ("convert_to", 1): ["UTF8", "latin9"],
    ("convert", 2): ["UTF8"],
    **{(name, 1): COUNTS for name in ("lpad", "rpad")},
    ("repeat", 1): COUNTS[:-2],
}
# PostgreSQL 15 overflows on these, or accepts an offset that Python's time zones cannot hold.
LEFT_OUT = {
    "right": {"-2147483648"},
    "make_date": {"-2147483648"},
    "make_timestamp": {"-2147483648"},
    "make_timestamptz": {"-2147483648"},
    "make_interval": {"1.7976931348623157e308", "9223372036854775808", "1e23"},
    "width_bucket": {"1.7976931348623157e308"},
    "timezone": {"24 hours"},
}


CLOCKS = ("age", "current_timestamp", "localtimestamp", "localtime", "current_time")
BY_TEMPLATE = ("to_char", "to_date", "to_timestamp", "to_number")  # See test_formatting.py.
NOT_IN_POSTGRESQL = ("sketch_count", "time_bucket")


def choices(function):
    return [
        SPECIAL_ARGUMENTS.get((function.name, index), SAMPLES[type])
        if type in (t.TEXT, t.INTEGER)
        else SAMPLES[type]
        for index, type in enumerate(function.arguments)
    ]


def cases_of(function, settings, limit, options=None):
    cases = {}
    for spellings in combinations(options or choices(function), limit):
        if LEFT_OUT.get(function.name, set()).intersection(spellings):
            continue
        pairs = list(zip(spellings, function.arguments, strict=True))
        values = [read(spelling, type, settings) for spelling, type in pairs]
        query = spell(function.name, [literal(*pair) for pair in pairs])
        cases[query] = outcome(
            lambda values=values: call(function, values, settings), function.result, settings
        )
    return cases


def comparable_functions():
    for name, overloads in lookup._scalars().items():
        for function in overloads:
            if not isinstance(function, Function) or function.volatility > Volatility.STABLE:
                continue
            if name.isupper() or name == "pg_encoding_to_char":  # Which knows only our encodings.
                continue
            if name in NOT_IN_POSTGRESQL:
                continue
            if name in BY_TEMPLATE and t.TEXT in function.arguments:
                continue
            if not SAMPLES.keys() >= set(function.arguments):
                continue
            reads_clock = name in CLOCKS and len(function.arguments) == 1
            asks_session = name == "current_setting" or name.endswith("_privilege")
            asks_session |= getattr(function.call, "__qualname__", "").startswith("asking.")
            if function.arguments and not asks_session and not reads_clock:
                yield function


def test_functions_and_operators(oracle):
    settings = Settings("America/New_York")
    cases = {}
    for function in comparable_functions():
        cases |= cases_of(function, settings, 20 if function.comparison else 300)
    assert_none(differences(oracle, cases, settings))


@pytest.mark.parametrize("name", CLOCKS[1:4])
def test_clocks_round_to_a_precision(name):
    clock = lookup.resolve_function(name, (t.INTEGER,))
    readings = [clock.call(Settings(now=1_555_555), digits) for digits in (0, 2, 9)]
    assert readings == [2_000_000, 1_560_000, 1_555_555]


def test_numeric_results_have_the_same_digits_and_scale(oracle):
    generator = random.Random(1)
    numbers = [
        f"{generator.randint(-(10**digits) // 4, 10**digits)}e{generator.randint(-digits - 3, 1)}"
        for digits in generator.choices(range(1, 25), k=150)
    ]
    cases = {}
    for name, count in (
        ("/", 2),
        ("%", 2),
        ("*", 2),
        ("log", 2),
        ("ln", 1),
        ("sqrt", 1),
        ("exp", 1),
    ):
        resolve = lookup.resolve_function if name.isalpha() else lookup.resolve_operator
        cases |= cases_of(resolve(name, (t.NUMERIC,) * count), Settings(), 200, [numbers] * count)
    power = lookup.resolve_operator("^", (t.NUMERIC, t.NUMERIC))
    cases |= cases_of(power, Settings(), 300, [numbers, ["2", "-3", "17", "0.5", "-1.25", "3.333"]])
    assert_none(differences(oracle, cases, Settings()))


def test_numeric_limits(oracle):
    numbers = ["9e131071", "1e-16383", "0e-16383", "0e-1500", "5e-9000", "1.5", "0", "inf"]
    cases = {}
    for name in "+-*":
        function = lookup.resolve_operator(name, (t.NUMERIC, t.NUMERIC))
        cases |= cases_of(function, Settings(), 100, [numbers, numbers])
    assert_none(differences(oracle, cases, Settings()))


@pytest.mark.parametrize("symbol", ["~~", "~~*"])
def test_like(oracle, symbol):
    generator = random.Random(2)
    texts = ["".join(generator.choices("aabAé%\\\n", k=size % 6)) for size in range(60)]
    patterns = ["".join(generator.choices("aabÉ%%%_\\", k=size % 6)) for size in range(200)]
    function = lookup.resolve_operator(symbol, (t.TEXT, t.TEXT))
    cases = cases_of(function, Settings(), 1500, [texts, patterns])
    assert_none(differences(oracle, cases, Settings()))


REGEX_WORDS = r"\d \w \W \s \y \Y \A \Z \. \q \x61 \n \b (a|b) (?:ab) [a-c] [^a] []a] [b-a] [\d_]"
REGEX_PIECES = [
    *"aabAé.*+?|()^$[]-{}1\n",
    *REGEX_WORDS.split(),
    *[r"\m", r"\M", r"\1", "(?=a)", "(?!b)", "(?<=a)", "(?<!(a))"],
    *["{2}", "{1,}", "{0,2}", "{3,1}", "{256}", "*?", "[[:upper:]]", "[[:nope:]]", "(?i)", "\\"],
]


@pytest.mark.parametrize("symbol", ["~", "~*"])
def test_regular_expressions(oracle, symbol):
    generator = random.Random(3)
    texts = ["".join(generator.choices("aabAéÉ1 .\n", k=size % 6)) for size in range(60)]
    patterns = ["".join(generator.choices(REGEX_PIECES, k=size % 5)) for size in range(1000)]
    function = lookup.resolve_operator(symbol, (t.TEXT, t.TEXT))
    cases = cases_of(function, Settings(), 1500, [texts, patterns])
    supported = {query: ours for query, ours in cases.items() if ours[0] != "0A000"}
    assert_none(differences(oracle, supported, Settings()))


def test_values_of_any_type_are_joined_as_text(oracle):
    settings = Settings("America/New_York")
    cases = {}
    for type in SAMPLES:
        for function in (
            lookup.resolve_operator("||", (t.TEXT, type)),
            lookup.resolve_operator("||", (type, t.TEXT)),
            lookup.resolve_function("concat", (type, t.CHAR)),
            lookup.resolve_function("concat_ws", (t.TEXT, type, t.BOOLEAN)),
        ):
            options = [[None, *SAMPLES[type][-3:]] for type in function.arguments]
            cases |= cases_of(function, settings, 16, options)
    assert_none(differences(oracle, cases, settings))
