"""Casts, modifiers and common types agree with PostgreSQL."""

import itertools

from splicepy.errors import Error
from splicepy.values import types as t
from splicepy.values.casts import common_type, find_cast, modifier_cast
from splicepy.values.routines import Coercion
from tests.values.harness import Settings, assert_none, call, differences, literal, outcome, read
from tests.values.samples import SAMPLES

PAIRS = list(itertools.permutations(SAMPLES, 2))
MODIFIERS = {
    t.NUMERIC: [(5,), (5, 2), (2, 2), (2, 5), (3, -2), (0,), (1001,), (5, 1001), (1, 2, 3)],
    **{type: [(1,), (3,), (0,), (10485761,)] for type in (t.VARCHAR, t.CHAR)},
    **{type: [(0,), (3,), (7,)] for type in (t.TIME, t.TIMESTAMP, t.TIMESTAMPTZ, t.INTERVAL)},
    t.TEXT: [(1,)],
}


def cast_cases(cast, target, settings):
    (source,) = cast.arguments
    return {
        f"SELECT {literal(spelling, source)}::{target}": outcome(
            lambda spelling=spelling: call(cast, [read(spelling, source, settings)], settings),
            cast.result,
            settings,
        )
        for spelling in SAMPLES[source]
    }


def test_values(oracle):
    settings = Settings("America/New_York")
    cases = {}
    for source, target in PAIRS:
        if cast := find_cast(source, target, Coercion.EXPLICIT):
            cases |= cast_cases(cast, target.name, settings)
    assert_none(differences(oracle, cases, settings))


def test_contexts(oracle):
    rows = oracle.execute("SELECT castsource, casttarget, castcontext::text FROM pg_cast")
    declared = {(source, target): context for source, target, context in rows}
    for source, target in PAIRS:
        through_text = "a" if target in t.STRING_TYPES else "e" if source in t.STRING_TYPES else "-"
        least = "iae-".index(declared.get((source.oid, target.oid), through_text))
        allowed = [context for context in Coercion if find_cast(source, target, context)]
        assert allowed == list(Coercion)[least:], (source, target)


def test_modifiers(oracle):
    settings = Settings()
    cases = {}
    for base, choices in MODIFIERS.items():
        for modifiers in choices:
            spelled = f"{base.name}({','.join(map(str, modifiers))})"
            try:
                cast = modifier_cast(t.lookup_type(base.name, modifiers), explicit=True)
            except Error as error:
                cases[f"SELECT NULL::{spelled}"] = (error.sqlstate, error.message)
            else:
                cases |= cast_cases(cast, spelled, settings)
    assert_none(differences(oracle, cases, settings))


def test_assignment_drops_only_spaces(oracle):
    cases = {}
    for base, spelling in itertools.product((t.VARCHAR, t.CHAR), SAMPLES[t.CHAR]):
        cast = modifier_cast(t.lookup_type(base.name, (2,)), explicit=False)
        query = f'SELECT "{base.name}"({literal(spelling, base)}, 4 + 2, false)'
        cases[query] = outcome(lambda c=cast, s=spelling: call(c, [s], None), base, None)
    assert_none(differences(oracle, cases, Settings()))


def test_common_type(oracle):
    cases = {}
    for types in itertools.product([*SAMPLES, t.UNKNOWN], repeat=2):
        query = f"SELECT COALESCE({', '.join(literal(None, type) for type in types)})"
        try:
            cases[query] = (t.format_type(common_type(types, "COALESCE")), None)
        except Error as error:
            cases[query] = (error.sqlstate, error.message)
    assert_none(differences(oracle, cases, Settings()))


def test_common_type_keeps_modifiers_only_if_all_agree():
    short, long = t.lookup_type("varchar", (3,)), t.lookup_type("varchar", (9,))
    assert common_type([short, short], "UNION") == short
    assert common_type([short, long], "UNION") == t.VARCHAR
    assert common_type([short, t.UNKNOWN], "UNION") == t.VARCHAR


def test_only_widening_and_varchar_casts_relabel():
    casts = (find_cast(*pair, Coercion.EXPLICIT) for pair in PAIRS)
    found = {f"{cast.arguments[0].name}>{cast.name}" for cast in casts if cast and cast.relabels}
    assert found == {"int2>int4", "int2>int8", "int4>int8", "varchar>text", "text>varchar"}
