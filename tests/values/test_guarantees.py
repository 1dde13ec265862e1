"""What the rest of the engine relies on, checked without PostgreSQL."""

import decimal
import pickle
import random
from decimal import Decimal
from functools import partial

import pytest

from splicepy.errors import Error
from splicepy.values import lookup
from splicepy.values import types as t
from splicepy.values.casts import find_cast
from splicepy.values.nan import FLOAT_NAN, NUMERIC_NAN
from splicepy.values.patterns import like_prefix
from splicepy.values.routines import Coercion, Function
from tests.values.harness import Settings, call, combinations, outcome, read
from tests.values.samples import SAMPLES


def evaluate(name, *arguments, settings=None):
    """Call a function or operator on (text, type) pairs."""
    settings = settings or Settings()
    resolve = lookup.resolve_function if name.isidentifier() else lookup.resolve_operator
    function = resolve(name, tuple(type for _, type in arguments))
    values = [read(spelling, type, settings) for spelling, type in arguments]
    return outcome(lambda: call(function, values, settings), function.result, settings)


@pytest.mark.parametrize(("nan", "number"), [(FLOAT_NAN, float), (NUMERIC_NAN, Decimal)])
def test_nan_is_one_greatest_value(nan, number):
    one, infinity = number(1), number("inf")
    assert sorted([nan, infinity, one]) == [one, infinity, nan]
    assert nan == nan and nan >= nan and not nan > nan
    assert infinity < nan and infinity != nan and not infinity >= nan
    assert pickle.loads(pickle.dumps(nan)) is nan


@pytest.mark.parametrize(
    ("name", "modifiers", "spelled"),
    [
        ("varchar", (40,), "character varying(40)"),
        ("numeric", (5,), "numeric(5,0)"),
        ("timestamptz", (9,), "timestamp(6) with time zone"),
        ("float8", (), "double precision"),
    ],
)
def test_type_names(name, modifiers, spelled):
    type = t.lookup_type(name, modifiers)
    assert t.format_type(type) == spelled
    assert t.type_by_oid(type.oid) == type.base


@pytest.mark.parametrize(("name", "sqlstate"), [("tsvector", "0A000"), ("strng", "42704")])
def test_other_types_are_refused(name, sqlstate):
    with pytest.raises(Error) as caught:
        t.lookup_type(name)
    assert caught.value.sqlstate == sqlstate


@pytest.mark.parametrize(
    ("pattern", "prefix"),
    [("ab%c", "ab"), ("_a", ""), (r"5\%\\_", "5%\\"), ("a\\", "a"), ("a", "a")],
)
def test_like_prefix(pattern, prefix):
    assert like_prefix(pattern) == prefix


@pytest.mark.parametrize(
    ("symbol", "pattern"), [("~~", "%a" * 50 + "%b"), ("~~", "%a_" * 50 + "%b"), ("~", "(a*)*b")]
)
def test_patterns_that_backtracking_would_never_finish(symbol, pattern):
    assert evaluate(symbol, ("a" * 20_000, t.TEXT), (pattern, t.TEXT)) == ("boolean", "f")


def test_huge_strings_are_refused_before_they_are_made():
    assert evaluate("repeat", ("ab", t.TEXT), ("2000000000", t.INTEGER))[0] == "54000"
    assert evaluate("replace", *[("a" * size, t.TEXT) for size in (10**5, 1, 10**5)])[0] == "54000"


def test_the_decimal_context_of_the_thread_changes_nothing():
    casts = (find_cast(*pair, Coercion.EXPLICIT) for pair in combinations([list(SAMPLES)] * 2, 999))
    functions = [
        function
        for overloads in (*lookup._scalars().values(), casts)
        for function in overloads
        if isinstance(function, Function)
        and all(type in SAMPLES for type in function.arguments)
        and {t.NUMERIC, t.REAL} & {function.result, *function.arguments}
    ]
    settings = Settings()

    def results():
        for function in functions:
            choices = [SAMPLES[type] for type in function.arguments]
            if function.name == "extract":
                choices[0] = ["epoch", "second", "julian"]
            for spellings in combinations(choices, 30):
                values = list(map(read, spellings, function.arguments, [settings] * 9))
                yield outcome(
                    lambda f=function, v=values: call(f, v, settings), function.result, settings
                )

    usual = list(results())
    signals = list(decimal.getcontext().traps)
    with decimal.localcontext(decimal.Context(1, decimal.ROUND_FLOOR, -1, 1, 0, traps=signals)):
        assert list(results()) == usual


def test_mangled_text_gives_a_value_or_an_sql_error():
    generator = random.Random(6)
    pieces = [*"0123456789-+:./ ,TPeE\\xé", "9" * 30, "jan", "pm", "bc", "day", "utc", "ago"]
    settings = Settings("Europe/Paris")
    for type, spellings in SAMPLES.items():
        for _ in range(1000):
            mangled = list(generator.choice(spellings))
            for _ in range(generator.randint(1, 4)):
                start = generator.randint(0, len(mangled))
                mangled[start : start + generator.randint(0, 2)] = generator.choice(pieces)
            parse = partial(read, "".join(mangled), type, settings)
            tag, spelled = outcome(parse, type, settings)
            if tag != t.format_type(type):
                assert tag[:2] in ("22", "0A")
            else:
                assert read(spelled, type, settings) == parse()


def test_clocks_follow_the_transaction_and_the_zone():
    settings = Settings("Asia/Tokyo", now=read("2024-02-28 20:00Z", t.TIMESTAMPTZ, Settings()))
    assert evaluate("now", settings=settings)[1] == "2024-02-29 05:00:00+09"
    assert evaluate("localtimestamp", settings=settings)[1] == "2024-02-29 05:00:00"
    assert evaluate("current_date", settings=settings)[1] == "2024-02-29"
    assert (
        evaluate("age", ("2023-01-28", t.TIMESTAMP), settings=settings)[1] == "1 year 1 mon 1 day"
    )


def test_sequence_functions_take_a_name_or_an_id():
    class Sequences:
        def __init__(self):
            self.values = {7: 10}

        def sequence_id(self, name):
            return {"tickets": 7}[name]

        def next_value(self, sequence_id):
            return self.set_value(sequence_id, self.values[sequence_id] + 1, True)

        def set_value(self, sequence_id, value, is_called):
            self.values[sequence_id] = value - (not is_called)
            return value

    session = Sequences()
    assert evaluate("nextval", ("tickets", t.UNKNOWN), settings=session)[1] == "11"
    evaluate("setval", ("7", t.BIGINT), ("50", t.INTEGER), ("f", t.BOOLEAN), settings=session)
    assert evaluate("nextval", ("7", t.BIGINT), settings=session)[1] == "50"
