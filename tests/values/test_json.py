"""json, jsonb and jsonpath against PostgreSQL, and their limits and stored keys."""

import json
import random
from decimal import Decimal

import pytest

from splicepy.errors import Error
from splicepy.values import types as t
from splicepy.values.json import (
    aggregates,
    conversion,
    documents,
    functions,
    operators,
    path_functions,
    tables,
)
from splicepy.values.routines import Function, Template
from tests.values import harness
from tests.values.harness import literal

SETTINGS = harness.Settings("Asia/Kolkata")
TEXTS = t.array_of(t.TEXT)
ROUTINES = [
    routine
    for module in (operators, functions, path_functions, tables, aggregates)
    for routine in module.routines()
]
KEYS = ["a", "b", "aa", "é", "", "0", "1", "-1"]
SCALARS = [
    *["null", "true", "false", "0", "-0.0", "1", "1.0", "1.50", "-2.5", "-10", "12", "1e2", "1E-7"],
    *['"a"', '"b"', '""', '"1.5"', '"é\\n\\"\\u00e9"', "123456789012345678901234567890"],
]


def document(generator, depth=3):
    choice, space = generator.random(), generator.choice(["", "", " ", "\n "])
    if depth == 0 or choice < 0.25:
        return generator.choice(SCALARS)
    parts = [document(generator, depth - 1) for _ in range(generator.randrange(4))]
    if choice < 0.6:
        return f"[{space}{f'{space},'.join(parts)}]"
    pairs = [f'"{generator.choice(KEYS[:4])}"{space}:{space}{part}' for part in parts]
    return f"{{{space}{','.join(pairs)}{space}}}"


_generator = random.Random(1)
DOCUMENTS = [*SCALARS, " 1 ", ' { "a" : [ ] } ', *(document(_generator) for _ in range(120))]
PATHS = [
    "{" + ",".join(_generator.choices(["a", "a", "b", "0", "0", "1", "-1", "5", "-5"], k=k)) + "}"
    for k in [0, *[1, 2, 2, 3] * 12]
]
SAMPLES = {
    t.JSON: [*DOCUMENTS, '{"a": "\\ud83d\\ude00"}'],
    t.JSONB: DOCUMENTS,
    t.TEXT: [*KEYS, "delete_key", "return_target", "use_json_null", "raise_exception", None],
    t.INTEGER: ["0", "1", "2", "-1", "-2", "-2147483648"],
    t.BOOLEAN: ["t", "f"],
    TEXTS: [*PATHS, "{a,NULL}", "{NULL,a}", '{" 0"}', "{+1}", "{{a,b},{0,1}}", "{{a},{b}}"],
}


def routine(name, types):
    """The routine of this name that takes so many arguments, made concrete."""
    (found,) = (
        each
        for each in ROUTINES
        if each.name == name
        and (len(each.arguments) == len(types) or (types and getattr(each, "variadic", False)))
    )
    return found.instantiate(types) if isinstance(found, Template) else found


def read_all(spellings, types):
    return [harness.read(*pair, SETTINGS) for pair in zip(spellings, types, strict=True)]


def scalar_case(function, spellings):
    def compute():
        return harness.call(function, read_all(spellings, function.arguments), SETTINGS)

    query = harness.spell(function.name, list(map(literal, spellings, function.arguments)))
    return query, harness.outcome(compute, function.result, SETTINGS)


def table_case(function, spellings, call=None):
    """Compares the rows as one array."""

    def compute():
        values = read_all(spellings, function.arguments)
        return tuple(function.call(*[SETTINGS] * function.needs_environment, *values))

    call = call or f"{function.name}({', '.join(map(literal, spellings, function.arguments))}) r"
    result = t.array_of(function.result)
    return f"SELECT ARRAY(SELECT r FROM {call})", harness.outcome(compute, result, SETTINGS)


def compare(oracle, cases, messages=True):
    found = harness.differences(oracle, dict(cases), SETTINGS)
    harness.assert_none(
        [(q, a, b) for q, a, b in found if messages or a[0] != b[0] or not a[0][0].isdigit()]
    )


def input_case(spelling, type):
    result = harness.outcome(lambda: harness.read(spelling, type, SETTINGS), type, SETTINGS)
    return f"SELECT {literal(spelling, type)}", result


def test_input(oracle):
    odd = [
        *["", " ", "nul", "NaN", "-Infinity", "01", "1.", ".5", "+1", "1e", "-", "[1,]", "{,}"],
        *['{"a"}', "{1:2}", '"\\x"', '"\\u12"', '"\t"', "1 2", "\f1", "[1", '"a', "TRUE", "٣"],
        *['"\\u0000"', '"\\\\u0000"', '"\\ud800"', '"\\udc00\\ud800"', '"\\ud83d\\ude00"'],
        *['"\\u001f\\u007f\\/"', "1e1000", "1e131072", "1e-16384", "0e5", "-0", "9" * 5000],
        "1e99999999999",
    ]
    compare(oracle, (input_case(s, type) for s in DOCUMENTS + odd for type in (t.JSON, t.JSONB)))


def test_functions_and_operators(oracle):
    cases = []
    for function in ROUTINES:
        if not isinstance(function, Template) and set(function.arguments) <= set(SAMPLES):
            case = scalar_case if isinstance(function, Function) else table_case
            choices = [SAMPLES[type] for type in function.arguments]
            if not getattr(function, "with_columns", None):
                cases += [case(function, each) for each in harness.combinations(choices, 250)]
    for name in ("json_extract_path", "jsonb_extract_path_text"):
        function = routine(name, (t.lookup_type(name.split("_")[0]), t.TEXT, t.TEXT))
        choices = [DOCUMENTS, KEYS, KEYS[:-1]]  # PostgreSQL miscounts nested json from the end.
        cases += [scalar_case(function, each) for each in harness.combinations(choices, 300)]
    lax = routine("jsonb_set_lax", (None,) * 5)
    choices = [DOCUMENTS, PATHS, [None], ["t"], SAMPLES[t.TEXT]]
    compare(oracle, cases + [scalar_case(lax, each) for each in harness.combinations(choices, 200)])


def test_containment_of_parts(oracle):
    def part(node):
        if isinstance(node, dict):
            return {key: part(each) for key, each in node.items() if generator.random() < 0.7}
        if isinstance(node, list):
            return [part(each) for each in generator.choices(node, k=len(node))]
        return node if generator.random() < 0.8 else generator.choice([True, 1, 0, False, [node]])

    generator = random.Random(2)
    contains = routine("@>", (None, None))
    pairs = [(whole, json.dumps(part(json.loads(whole)))) for whole in DOCUMENTS * 4]
    compare(oracle, (scalar_case(contains, pair) for pair in pairs))


def test_casts(oracle):
    cases = []
    for cast, _ in conversion.casts():
        for spelling in [*SCALARS, "[1]", '{"b":1, "a":2}', "1e400", "32767.5"]:
            query = f"SELECT {literal(spelling, cast.arguments[0])}::{cast.result.name}"
            cases.append((query, scalar_case(cast, [spelling])[1]))
    compare(oracle, cases)


def test_subscripts(oracle):
    oracle.execute("""
        CREATE OR REPLACE FUNCTION assigned(old jsonb, place text, new jsonb) RETURNS jsonb
        LANGUAGE plpgsql AS $$ BEGIN
          EXECUTE 'UPDATE holder SET j = $1' USING old;
          EXECUTE 'UPDATE holder SET j' || place || ' = $1 RETURNING j' INTO old USING new;
          RETURN old;
        END $$;
        CREATE TEMPORARY TABLE holder AS SELECT NULL::jsonb AS j
    """)
    generator, cases = random.Random(3), []
    for value in [*DOCUMENTS, *[None] * 15] * 3:
        keys = generator.choices(
            ["a", "a", "b", "0", 0, 0, 1, -1, 4, -4], k=generator.randint(1, 3)
        )
        types = tuple(t.INTEGER if isinstance(key, int) else t.TEXT for key in keys)
        place, new = "".join(f"[{key!r}]" for key in keys), generator.choice(["7", "[7]", None])
        fetch = routine("jsonb_subscript", (t.JSONB, *types))
        assign = routine("jsonb_subscript_assign", (t.JSONB, t.JSONB, *types))
        old, spelled = literal(value, t.JSONB), list(map(str, keys))
        query = f"SELECT assigned({old}, {literal(place, t.TEXT)}, {literal(new, t.JSONB)})"
        cases.append((query, scalar_case(assign, [value, new, *spelled])[1]))
        cases.append((f"SELECT ({old}){place}", scalar_case(fetch, [value, *spelled])[1]))
    compare(oracle, cases)


VALUES = [
    *[(s, t.DOUBLE) for s in ("1e100", "-0", "NaN", "-Infinity", "1.5e-7")],
    *[(s, t.NUMERIC) for s in ("1.50", "Infinity", "0.00000001")],
    *[(s, t.TIMESTAMPTZ) for s in ("2020-01-02 03:04:05.6", "0044-03-15 BC", "-infinity")],
    *[(s, t.TIMESTAMP) for s in ("2020-01-02 03:04:05", "0044-03-15 BC")],
    *[("0044-03-15 BC", t.DATE), ("1 day", t.INTERVAL), ("12:00", t.TIME), ("\\x01", t.BYTEA)],
    *[("t", t.BOOLEAN), ("-3", t.BIGINT), ("7", t.OID), ('a"\n', t.TEXT), ("a ", t.CHAR)],
    *[(' {"b":1e1, "a":2}', t.JSON), ('{"b":1, "a":2}', t.JSONB), (None, t.TEXT)],
    *[(s, t.array_of(t.INTEGER)) for s in ("{}", "{1,NULL}", "[0:1][1:2]={{1,2},{3,4}}", None)],
]


def test_encoding(oracle):
    cases = []
    for spelling, type in VALUES:
        for name in ("to_json", "to_jsonb", "json_build_array", "jsonb_build_object"):
            cases.append(scalar_case(routine(name, (type,)), [spelling]))
        for name in ("json_build_object", "jsonb_build_object", "jsonb_build_array"):
            cases.append(scalar_case(routine(name, (type, type)), [spelling] * 2))
            cases.append(scalar_case(routine(name, (t.TEXT, type) * 2), ["k", spelling] * 2))
        if type.element:
            cases.append(scalar_case(routine("array_to_json", (type, t.BOOLEAN)), [spelling, "t"]))
        record = t.record_of((("bb", type), ("a", type)))
        row = tuple(read_all([spelling] * 2, [type] * 2))
        source = f"(SELECT {literal(spelling, type)} AS bb, {literal(spelling, type)} AS a) r"
        for name, extra in (("to_jsonb", ()), ("row_to_json", ()), ("row_to_json", (True,))):
            function = routine(name, (record, *[t.BOOLEAN] * len(extra)))
            ours = function.result.name, function.call(SETTINGS, row, *extra)
            cases.append((f"SELECT {name}(r{', true' * len(extra)}) FROM {source}", ours))
    compare(oracle, cases)


def aggregate_case(name, types, rows):
    function = routine(name, types)

    def compute():
        states = [function.initial, function.initial]
        for index, row in enumerate(rows):
            states[index > 0] = function.step(states[index > 0], *read_all(row, types))
        return function.finish(SETTINGS, function.merge(*states))

    values = ", ".join(f"({', '.join(map(literal, row, types))})" for row in rows)
    columns = ", ".join("ab"[: len(types)])
    query = f"SELECT {name}({columns}) FROM (VALUES {values}) v ({columns})"
    return query, harness.outcome(compute, function.result, SETTINGS)


def test_aggregates(oracle):
    cases = []
    for value, type in VALUES:
        for prefix in ("json", "jsonb"):
            name = f"{prefix}_object_agg"
            cases.append(aggregate_case(f"{prefix}_agg", (type,), [[value], [None], [value]]))
            cases.append(aggregate_case(name, (type, type), [[value, value], [value, None]]))
            cases.append(aggregate_case(name, (t.TEXT, type), [["bb", value], ["c", None]]))
    compare(oracle, cases)


def test_records(oracle):
    columns = [
        *[t.TEXT, t.INTEGER, t.BOOLEAN, t.JSON, t.JSONB, t.lookup_type("varchar", (2,))],
        *[t.lookup_type("numeric", (3, 1)), TEXTS, t.array_of(t.JSONB), t.array_of(t.INTEGER)],
    ]
    members = [*SCALARS[:10], '"abc"', '"{1,2}"', "[]", "[[]]", "[1, null]", "[[1],[2]]", '{"x":1}']
    members += ["[[1],2]", "[1,[2]]", "[[1],[2,3]]"]
    cases = []
    for name in ("json_to_record", "jsonb_to_record", "json_to_recordset", "jsonb_to_recordset"):
        objects = [f'{{"a": {member}, "z": 1}}' for member in members] + ["1", "[]", "{}"]
        spellings = [f"[{each}, {{}}]" for each in objects] if name.endswith("set") else objects
        for column in columns:
            function = routine(name, (None,)).with_columns(t.record_of([("a", column)]))
            for spelling in [*spellings, "{}", "1", None]:
                call = f"{name}({literal(spelling, function.arguments[0])})"
                cases.append(
                    table_case(function, [spelling], f"{call} r (a {t.format_type(column)})")
                )
    compare(oracle, cases)


def test_populating_keeps_the_base_record_where_keys_are_missing():
    inner = t.record_of([("x", t.INTEGER), ("y", t.INTEGER)])
    record = t.record_of([("a", t.TEXT), ("b", t.TEXT), ("c", inner)])
    populate = routine("jsonb_populate_record", (record, t.JSONB))
    row = populate.call(SETTINGS, ("p", "q", (1, 2)), '{"a": null, "c": {"y": 5}}')
    assert row == (None, "q", (1, 5))


def test_keys_order_as_postgresql_does(oracle):
    extra = ["-1.5", "-1.55", "-1", "-0.01", "0.1", "10", "100.0", "[[]]", '"ab"', '{"b": 1}']
    values = list(map(conversion.read_jsonb, DOCUMENTS + extra))
    keys = list(map(conversion.jsonb_key, values))
    ranks = oracle.execute(
        "SELECT dense_rank() OVER (ORDER BY v::jsonb) FROM unnest(%s::text[]) WITH ORDINALITY"
        " AS u (v, n) ORDER BY n",
        [values],
    )
    assert [sorted(set(keys)).index(key) + 1 for key in keys] == [rank for (rank,) in ranks]


@pytest.mark.parametrize(
    ("value", "key"),
    [
        ("[]", "00"),
        ("null", "01"),
        ('"é"', "02 c3a9 00"),
        ("-120.50", "03 7ffffd cecdcfca ff"),
        ("0.00", "04"),
        ("0.012", "05 7ffffe 3132 00"),
        ("[false, true, []]", "08 00000003 06 07 08 00000000"),
        ('{"b": 1, "aa": {}}', "09 00000002 6200 05 800000 31 00 616100 09 00000000"),
    ],
)
def test_stored_keys_never_change(value, key):
    assert conversion.jsonb_key(value) == bytes.fromhex(key)


def path_text(generator, depth=2, inside=""):
    """A random expression. `inside` has the references that its place allows."""

    def expression(depth, inside):
        choice = generator.random()
        if depth and choice < 0.15:
            symbol = generator.choice("+-*/%")
            return f"({expression(depth - 1, inside)} {symbol} {expression(depth - 1, inside)})"
        if depth and choice < 0.2:
            return f"{generator.choice('+-')}{expression(depth - 1, inside)}"
        if choice < 0.4:
            return generator.choice(["0", "1", "1.5", '"a"', "null", "true", "$x", "$y"])
        head = generator.choice(["$", *inside.split() * 4])
        return head + "".join(step(depth, inside) for _ in range(generator.randrange(3)))

    def step(depth, inside):
        choice = generator.random()
        if depth and choice < 0.25:
            return f" ? ({predicate(depth - 1, '@')})"
        if depth and choice < 0.3:
            return f"[{expression(depth - 1, inside + ' last')}]"
        if choice < 0.45:
            methods = ["size()", "type()", "abs()", "floor()", "ceiling()", "double()"]
            return "." + generator.choice([*methods, "keyvalue().key", "keyvalue().value"])
        steps = [".a", ".b", ".*", "[*]", "[*]", "[0]", "[last]", "[1 to 2, 0]", ".**", ".**{1}"]
        return generator.choice([*steps, ".**{last}", ".**{2 to last}"])

    def predicate(depth, inside):
        choice, left = generator.random(), expression(depth, inside)
        if depth and choice < 0.3:
            form = generator.choice(["{} && {}", "({} || {})", "!({})", "({}) is unknown"])
            return form.format(predicate(depth - 1, inside), predicate(depth - 1, inside))
        if choice < 0.5:
            forms = ["exists({})", '{} starts with "a"', '{} like_regex "^A" flag "is"']
            return generator.choice(forms).format(left)
        symbol = generator.choice(["==", "!=", "<", "<=", ">", ">="])
        return f"{left} {symbol} {expression(depth, inside)}"

    body = (predicate if generator.random() < 0.25 else expression)(depth, inside)
    return generator.choice(["", "lax ", "strict "]) + body


def test_path_text(oracle):
    generator = random.Random(4)
    written = [
        *[
            "",
            "$.",
            "@",
            "last",
            "$[last].last.TO.strict",
            "$.true.NULL",
            "TRUE",
            "STRICT $.a.SIZE()",
        ],
        *[
            "1.",
            ".5",
            "1e3",
            "1.e-2",
            "01",
            "1a",
            "1.type()",
            "1..type()",
            "(1).a",
            "-(-1)",
            "- $.a",
        ],
        *['$."a b"', "$.a\\u0041\\x42\\u{43}", '"\\ud83d\\ude00\\v\\q"', '"\\ud83d"', '"\\u0000"'],
        *[
            '"\\u12"',
            '$"a b"',
            "$a.b",
            "$ /* c */ .a",
            "$ /* c",
            "$.**{2}",
            "$.**{0 to last}",
            "$.é",
        ],
        *["$.**{last to 2}", "$.**{1.5}", "($.a).b", "(1 + 2).type()", "(1 == 1).type()", "$ <> 1"],
        *[
            "$ ? (@)",
            "1 && 2",
            "1 == 2 == 3",
            "!$",
            "$.foo()",
            "$.size(1)",
            "$[]",
            "$[1,]",
            "1 * 2 + 3",
        ],
        *['$ like_regex "(" flag "s"', '$ like_regex "a" flag "z"', '$ like_regex "a" flag "x"'],
        *[
            '$ like_regex "(" flag "qxi"',
            "$ starts with 1",
            "$ starts with $a",
            "1 - (2 - 3)",
            "$.a-1",
        ],
    ]
    spellings = written + [path_text(generator) for _ in range(500)]
    compare(oracle, (input_case(each, t.JSONPATH) for each in spellings), messages=False)


def test_path_evaluation(oracle):
    generator, cases = random.Random(5), []
    for function in ROUTINES:
        if t.JSONPATH in function.arguments:
            case = scalar_case if isinstance(function, Function) else table_case
            for _ in range(500):
                variables = generator.choice(['{"x": 1, "y": [1, "a"]}'] * 20 + ["{}", "[]"])
                spellings = [generator.choice(DOCUMENTS), path_text(generator), variables]
                spellings.append(generator.choice("tff"))
                cases.append(case(function, spellings[: len(function.arguments)]))
    compare(oracle, cases)


def test_regex_flags(oracle):
    query = routine("jsonb_path_query_array", (None,) * 4)
    target = json.dumps(["a\nb", "a.b", "b", "A-B"])
    paths = [
        f'$[*] ? (@ like_regex "{pattern}" flag "{flags}")'
        for pattern in ("a.b", "^b", "a$", "a[^x]b", "(?i)a.B")
        for flags in ("", "s", "m", "sm", "i", "q")
    ]
    compare(oracle, (scalar_case(query, [target, path, "{}", "f"]) for path in paths))


def test_a_negative_index_counts_in_the_array_that_is_reached():
    extract = routine("json_extract_path", (t.JSON, t.TEXT, t.TEXT))
    assert extract.call("[[1, 2, 3], [4]]", "1", "-1") == "4"


def test_a_path_keeps_the_brackets_that_its_meaning_needs():
    path = conversion.read_jsonpath("(-$.a).abs() + ($.a * 2).floor()")
    assert path == '((-$."a").abs() + ($."a" * 2).floor())' == conversion.read_jsonpath(path)


def sqlstate(call, *arguments):
    with pytest.raises(Error) as caught:
        call(*arguments)
    return caught.value.sqlstate


def test_the_deepest_document_works_and_a_deeper_one_is_refused():
    for opening, closing in (("[", "]"), ('{"a": ', "}")):
        deepest = opening * documents.MAX_DEPTH + "null" + closing * documents.MAX_DEPTH
        assert conversion.read_jsonb(deepest) == deepest
        assert routine("@>", (None, None)).call(deepest, deepest)
        for name in ("jsonb_pretty", "jsonb_strip_nulls", "json_strip_nulls"):
            assert routine(name, (None,)).call(deepest).count(opening[0]) == documents.MAX_DEPTH
        build = routine("jsonb_build_array", (t.JSONB,))
        assert sqlstate(build.call, SETTINGS, deepest) == "54001"
        for read in (conversion.read_json, conversion.read_jsonb):
            assert sqlstate(read, opening * 100_000) == "54001"
    brackets = json.dumps(["[" * 1000, *[[]] * 1000])
    assert conversion.read_jsonb(brackets) == brackets


def test_deep_paths_work_or_are_refused():
    first = routine("jsonb_path_query_first", (None,) * 4).call
    for make, result in (
        (lambda n: "$" + "[0]" * n, "1"),
        (lambda n: "$" + " * 1" * n, "1"),
        (lambda n: "$" + " ? (exists(@" * (n // 3) + "))" * (n // 3), "1"),
    ):
        assert first("1", conversion.read_jsonpath(make(190)), "{}", False) == result
        assert sqlstate(conversion.read_jsonpath, make(5000)) == "54001"


def test_a_short_input_cannot_ask_for_a_huge_value():
    assert sqlstate(conversion.read_jsonb, f"[{','.join(['1e131071'] * 3000)}]") == "54000"
    assign = routine("jsonb_subscript_assign", (t.JSONB, t.JSONB, t.INTEGER))
    assert sqlstate(assign.call, "[]", "1", 2**31 - 1) == "54000"


def test_python_objects():
    value = {"b": [1, 2.5, None, True], "a": "é"}
    assert conversion.from_python(value) == '{"a": "é", "b": [1, 2.5, null, true]}'
    assert conversion.to_python(conversion.from_python(value)) == value
    assert conversion.to_python("1" + "0" * 5000) == 10**5000
    assert sqlstate(conversion.from_python, [float("nan")]) == "22P02"
    assert sqlstate(conversion.from_python, [Decimal(1)]) == "22023"
