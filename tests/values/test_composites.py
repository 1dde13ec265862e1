"""Arrays, records, enums and the catalog's types give PostgreSQL's answers."""

import pickle
import random
from datetime import date
from decimal import Decimal

import msgspec
import pytest

from splicepy.catalog.constants import dump_type, dump_value, load_type, load_value
from splicepy.errors import Error
from splicepy.values import enums, lookup, shapes, text
from splicepy.values import types as t
from splicepy.values.casts import find_cast, modifier_cast
from splicepy.values.python import from_python, to_python, type_of
from splicepy.values.routines import ANYARRAY, ANYELEMENT, Coercion, Function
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

SETTINGS = Settings()
INTEGERS, TEXTS, NUMERICS = map(t.array_of, (t.INTEGER, t.TEXT, t.NUMERIC))
MOOD = enums.enum_type("mood", 20000, ["sad", "so so", "glad"])
PAIR = t.record_of([("a", t.TEXT), ("b", t.TEXT)])
SAMPLES = {
    INTEGERS: [
        *(None, "{}", "{1}", "{2,1}", "{1,2,1}", "{1,NULL}", "{NULL}", "{1,2,3,4}", "[0:1]={2,1}"),
        *("{{1,2},{3,4}}", "{{2,1}}", "[2:3][-1:0]={{1,2},{3,4}}", "{{{1,2},{3,NULL}}}"),
    ],
    NUMERICS: ["{1.0,NaN}", "{1.00}", "{1,2.55}", "{NaN}"],
    t.array_of(t.CHAR): ['{"a ",b}', "{a,b}", "{a,NULL}"],
    t.INTEGER: [None, "-1", "0", "1", "2", "3"],
    t.NUMERIC: ["1", "NaN"],
    t.TEXT: [None, "", "-"],
    MOOD: [None, "sad", "so so", "glad"],
}


def spelled(spelling, type):
    return f"'{spelling}'::\"char\"" if type == t.SINGLE_CHAR else literal(spelling, type)


def check(oracle, cases):
    oracle.execute("DROP TYPE IF EXISTS mood, pair CASCADE")
    oracle.execute("CREATE TYPE mood AS ENUM ('sad', 'so so', 'glad')")
    oracle.execute("CREATE TYPE pair AS (a text, b text)")
    found = differences(oracle, cases, SETTINGS)
    # An error's wording may differ, but not its code.
    assert_none([each for each in found if each[1][0] != each[2][0] or not each[1][0][0].isdigit()])


def calls(name, types, template=None, limit=250):
    is_function = name[0].isalpha()
    function = (lookup.resolve_function if is_function else lookup.resolve_operator)(name, types)
    for spellings in combinations([SAMPLES[type] for type in types], limit):
        values = []
        for spelling, type, wanted in zip(spellings, types, function.arguments, strict=True):
            value, cast = read(spelling, type, SETTINGS), find_cast(type, wanted, Coercion.IMPLICIT)
            values.append(call(cast, [value], SETTINGS) if cast else value)
        arguments = list(map(literal, spellings, types))
        query = template.format(*arguments) if template else spell(name, arguments)
        yield (
            query,
            outcome(lambda v=values: call(function, v, SETTINGS), function.result, SETTINGS),
        )


def test_functions_and_operators(oracle):
    array, item = INTEGERS, t.INTEGER
    cases = {}
    for names, signatures in (
        ("array_ndims array_dims cardinality", [(array,)]),
        ("array_length array_lower array_upper trim_array", [(array, item)]),
        ("array_append || array_remove", [(array, item), (array, t.NUMERIC), (NUMERICS, item)]),
        ("array_position array_positions", [(array, item), (NUMERICS, t.NUMERIC)]),
        ("array_position array_replace", [(array, item, item)]),
        ("array_prepend ||", [(item, array)]),
        ("array_cat ||", [(array, array), (array, NUMERICS)]),
        ("= < >= @> <@ &&", [(each, each) for each in SAMPLES if each.element]),
        ("array_fill", [(item, array), (item, array, array)]),
        ("array_to_string", [(array, t.TEXT), (array, t.TEXT, t.TEXT)]),
        ("= < enum_range", [(MOOD, MOOD)]),
        ("enum_first enum_last enum_range", [(MOOD,)]),
    ):
        for name in names.split():
            for types in signatures:
                cases.update(calls(name, types))
    check(oracle, cases)


def test_syntax(oracle):
    array, item = INTEGERS, t.INTEGER
    cases = {}
    for name, types, template in (
        ("ARRAY", (item, item), "ARRAY[{}, {}]"),
        ("ARRAY", (array, array), "ARRAY[{}, {}]"),
        ("SUBSCRIPT", (array, item), "({})[{}]"),
        ("SUBSCRIPT", (array, item, item), "({})[{}][{}]"),
        ("SLICE", (array, item, item), "({})[{}:{}]"),
        ("SLICE", (array, *[item] * 4), "({})[{}:{}][{}:{}]"),
        ("= ANY", (item, array), "{} = ANY ({})"),
        ("<> ALL", (item, array), "{} <> ALL ({})"),
        ("< ANY", (item, NUMERICS), "{} < ANY ({})"),
        (">= ALL", (item, array), "{} >= ALL ({})"),
        ("VARIADIC concat_ws", (t.TEXT, array), "concat_ws({}, VARIADIC {})"),
    ):
        cases.update(calls(name, types, f"SELECT {template}"))
    oracle.execute("CREATE TEMPORARY TABLE held (a int[])")
    for name, types, target in (
        ("SET_ELEMENT", (array, item, item), "a[$3]"),
        ("SET_ELEMENT", (array, item, item, item), "a[$3][$4]"),
        ("SET_SLICE", (array, array, item, item), "a[$3:$4]"),
        ("SET_SLICE", (array, array, *[item] * 4), "a[$3:$4][$5:$6]"),
    ):
        declared = ", ".join(type.name for type in types)
        oracle.execute(
            f"CREATE OR REPLACE FUNCTION assign({declared}) RETURNS int[] LANGUAGE plpgsql AS"
            " 'DECLARE result int[]; BEGIN INSERT INTO held VALUES ($1);"
            f" UPDATE held SET {target} = $2; DELETE FROM held RETURNING a INTO result;"
            " RETURN result; END'"
        )
        cases.update(calls(name, types, f"SELECT assign({', '.join(['{}'] * len(types))})", 600))
    for query, (_, result) in calls("ROW", (array, t.TEXT, MOOD), "SELECT ROW({}, {}, {})::text"):
        cases[query] = ("text", result)
    check(oracle, cases)


def test_interval_fields(oracle):
    spellings = ["1", "-1.5", "1 2", "1:30", "-1 2:03", "1:02:03.456", "1-11", "-14 mons -3 days"]
    cases = {}
    for type in (
        *map(t.interval_with_fields, t.INTERVAL_FIELDS),
        t.interval_with_fields("second", 1),
    ):
        fit = modifier_cast(type, True).call
        for spelling in spellings:
            cases[f"SELECT '{spelling}'::{t.format_type(type)}"] = outcome(
                lambda s=spelling, k=type, f=fit: f(read(s, k, SETTINGS)), type, SETTINGS
            )
    check(oracle, cases)


def mangled(spellings, pieces, count):
    generator = random.Random(5)
    yield from spellings
    for _ in range(count):
        characters = list(generator.choice(spellings))
        start = generator.randint(0, len(characters))
        characters[start : start + generator.randint(0, 1)] = generator.choice(pieces)
        yield "".join(characters)


def test_text(oracle):
    arrays = ["{}", '{a b, "c,\\"" ,NULL,"null"}', "{{a,b},{c,d}}", "[0:1]={a,\\ }", "{{},{}}"]
    arrays += ["{{{{{{{1}}}}}}}", "{{}}", "[2]={é,\u00a0}"]
    records = ["(a,b)", "(,)", '("a ""b""",\\))', ' ("", x y) ']
    cases = {}
    for type, spellings in (
        (TEXTS, mangled(arrays, ["", *'{},"\\ a'], 1500)),
        (t.array_of(MOOD), ['{sad,"so so"}', "{Sad}"]),
        (t.NAME, ["a", "é" * 40]),
        (t.SINGLE_CHAR, ["", "abc", "\\101"]),
        (t.OID, ["1", " -1 ", "4294967295", "4294967296", "", "1x", "-2147483649"]),
    ):
        for spelling in spellings:
            result = outcome(lambda s=spelling, k=type: read(s, k, SETTINGS), type, SETTINGS)
            cases[f"SELECT {spelled(spelling, type)}"] = result
    for spelling in mangled(records, ["", *'(),"\\ a'], 500):
        tag, result = outcome(lambda s=spelling: read(s, PAIR, SETTINGS), PAIR, SETTINGS)
        query = f"SELECT {literal(spelling, t.UNKNOWN)}::pair::text"
        cases[query] = (tag.replace("record", "text"), result)
    check(oracle, cases)


def test_casts_apply_to_elements(oracle):
    cases = {}
    for source in (INTEGERS, NUMERICS, t.array_of(t.CHAR)):
        for name, modifiers in (("_int2", ()), ("_numeric", (2, 1)), ("_varchar", (1,))):
            target = t.lookup_type(name, modifiers)
            steps = [find_cast(source, target, Coercion.EXPLICIT), modifier_cast(target, True)]
            for spelling in SAMPLES[source]:

                def cast(value=read(spelling, source, SETTINGS), steps=steps):  # noqa: B008
                    for step in filter(None, steps):
                        value = call(step, [value], SETTINGS)
                    return value

                query = f"SELECT {literal(spelling, source)}::{t.format_type(target)}"
                cases[query] = outcome(cast, target, SETTINGS)
    check(oracle, cases)


def aggregate(name, type, values):
    function = lookup.resolve_aggregate(name, (type,))
    states = [function.initial, function.initial]
    for place, value in enumerate(values):
        if value is not None or not function.strict:
            states[place > 0] = function.step(states[place > 0], value)
    state = function.merge(*pickle.loads(pickle.dumps(states)))
    return function.finish(state) if function.finish else state


def test_aggregates(oracle):
    cases = {}
    for name in ("array_agg", "min", "max"):
        for type in (INTEGERS, MOOD):
            result = lookup.resolve_aggregate(name, (type,)).result
            for spellings in combinations([SAMPLES[type]] * 2, 200):
                rows = ", ".join(f"({literal(each, type)})" for each in spellings)
                values = [read(each, type, SETTINGS) for each in spellings]
                cases[f"SELECT {name}(x) FROM (VALUES {rows}) AS v (x)"] = outcome(
                    lambda n=name, k=type, v=values: aggregate(n, k, v), result, SETTINGS
                )
    check(oracle, cases)


def test_table_functions():
    array = read("[0:1][1:2]={{1,2},{NULL,4}}", INTEGERS, SETTINGS)
    assert list(lookup.resolve_table_function("unnest", (INTEGERS,)).call(array)) == [1, 2, None, 4]
    subscripts = lookup.resolve_table_function("generate_subscripts", (INTEGERS, t.INTEGER))
    assert [list(subscripts.call(array, each)) for each in (1, 2, 3)] == [[0, 1], [1, 2], []]


def test_omitted_ends_of_slices():
    assert shapes.slice_of((1, 2, 3), shapes.NO_LOWER, 2) == (1, 2)
    assert shapes.with_slice((1, 2, 3), (8, 9), 2, shapes.NO_UPPER) == (1, 8, 9)


def test_huge_arrays_are_refused_before_they_are_made():
    with pytest.raises(Error) as caught:
        shapes.with_element((1,), 1, 2_000_000_000)
    assert caught.value.sqlstate == "54000"


def test_records_order_nulls_last_and_refuse_dissimilar_fields():
    less = lookup.resolve_operator("<", (PAIR, PAIR)).call
    assert less(("a", "z"), ("a", None)) and not less(("a", None), ("a", None))
    assert lookup.resolve_function("FIELD 1", (PAIR,)).call(("a", "b")) == "b"
    with pytest.raises(Error, match="dissimilar column types text and integer at record column 2"):
        lookup.resolve_operator("=", (PAIR, t.record_of([("a", t.TEXT), ("b", t.INTEGER)])))


def test_changing_an_enum_keeps_its_values():
    glad = read("glad", MOOD, SETTINGS)
    assert find_cast(MOOD, t.TEXT, Coercion.EXPLICIT).call(SETTINGS, glad) == "glad"
    changed = enums.add_label(MOOD, "fine", "glad", before=True)
    changed = enums.add_label(changed, "calm", "so so")
    changed = enums.add_label(enums.add_label(changed, "grim", "sad", before=True), "elated")
    changed = enums.rename_label(changed, "glad", "happy")
    everything = lookup.resolve_function("enum_range", (changed,))
    assert (
        text.formatter(everything.result)(everything.call(None), SETTINGS)
        == '{grim,sad,"so so",calm,fine,happy,elated}'
    )
    assert find_cast(changed, t.TEXT, Coercion.EXPLICIT).call(SETTINGS, glad) == "happy"
    assert find_cast(MOOD, changed, Coercion.IMPLICIT).relabels
    with pytest.raises(Error, match="operator does not exist"):
        lookup.resolve_operator("=", (MOOD, enums.enum_type("other", 20001, ["sad"])))


def test_candidates_compete_with_built_in_routines():
    def candidate(name, *arguments, **properties):
        return Function(name, arguments, t.TEXT, str, **properties)

    hidden, better = candidate("abs", t.INTEGER), candidate("abs", t.TEXT)
    assert lookup.choose("abs", (t.INTEGER,), (), [hidden, better]).entry is not hidden
    assert lookup.choose("abs", (t.UNKNOWN,), (), [hidden, better]).entry is better
    named = candidate("f", *[t.BIGINT] * 3, parameters=("a", "b", "c"), defaults=(7, 8))
    choice = lookup.choose("f", (t.INTEGER, t.INTEGER), ("c",), [named])
    assert (choice.sources, choice.default(1)) == ((0, None, 1), 7)
    generic = candidate("f", ANYARRAY, ANYELEMENT)
    assert lookup.choose("f", (t.UNKNOWN, MOOD), (), [generic]).types == (t.array_of(MOOD), MOOD)
    for types, names, candidates, sqlstate in (
        ((t.INTEGER, t.INTEGER), ("a",), [named], "42883"),
        ((t.INTEGER,), (), [named, candidate("f", t.BIGINT)], "42725"),
        ((INTEGERS, t.TEXT), (), [generic], "42883"),
        ((t.UNKNOWN, t.UNKNOWN), (), [generic], "42804"),
    ):
        with pytest.raises(Error) as caught:
            lookup.choose("f", types, names, candidates)
        assert caught.value.sqlstate == sqlstate


def test_types_and_values_survive_storing():
    def stored(form):
        return msgspec.json.decode(msgspec.json.encode(form))

    for type in (t.lookup_type("_varchar", (3,)), t.array_of(MOOD), PAIR, t.record_of([])):
        assert load_type(stored(dump_type(type))) == type
    array = read("[0:0][1:2]={{1.50,NULL}}", NUMERICS, SETTINGS)
    assert repr(load_value(stored(dump_value(array)))) == repr(array)


@pytest.mark.parametrize(
    "obj",
    [[1, None, 2**40], [[Decimal("1.5")], [None]], [date(2020, 1, 2)], {"a": [1]}, [{"a": None}]],
)
def test_python_objects_come_back_unchanged(obj):
    type = type_of(obj)
    assert to_python(type)(from_python(type)(obj), SETTINGS) == obj


@pytest.mark.parametrize(
    ("obj", "spelling"), [([], "{}"), ([["a b"], [None]], '{{"a b"},{NULL}}'), ((1, None), "(1,)")]
)
def test_untyped_python_objects_are_text(obj, spelling):
    assert (type_of(obj), from_python(t.UNKNOWN)(obj)) == (t.UNKNOWN, spelling)


def test_irregular_lists_are_refused():
    endless = []
    endless.append(endless)
    for obj, sqlstate in (([[1], [1, 2]], "22P02"), ([1, "a"], "42804"), (endless, "54000")):
        with pytest.raises(Error) as caught:
            type_of(obj)
        assert caught.value.sqlstate == sqlstate
