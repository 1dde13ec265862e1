"""Random statements that also use rows, windows, grouping sets, set-returning calls and recursion.

Wherever the order of rows could show in a result, it is made total by sorting on every column.
"""

import re

from tests.support.random_queries import Generator
from tests.support.random_values import WITHOUT_EXTREMES

COMPARISONS = ["=", "<>", "<", "<=", ">", ">="]
FRAME_BOUNDS = [
    *("UNBOUNDED PRECEDING", "2 PRECEDING", "1 PRECEDING", "CURRENT ROW"),
    *("1 FOLLOWING", "3 FOLLOWING", "UNBOUNDED FOLLOWING"),
]
TEMPORAL = ("date", "time", "timestamp", "timestamptz", "interval")
SET_RETURNING = {
    "unnest(<int[]>)": "int",
    "unnest(<text[]>)": "text",
    "generate_series(1, <int> % 3)": "int",
    "generate_subscripts(<int[]>, 1)": "int",
    "regexp_split_to_table(<text>, ' ')": "text",
    "jsonb_path_query(<jsonb>, '$.*')": "jsonb",
    "jsonb_array_elements_text(jsonb_build_array(<int>, <text>))": "text",
    "generate_series(<timestamp>, '2000-02-01', '20 days')": "timestamp",
}
# Each takes the place of a select item.
MISTAKES = [
    *("nowhere", "nowhere.c0", "count(count(*))", "sum(true)", "rank()", "rank() OVER w"),
    *("(SELECT 1, 2)", "1 + true", "'x'::int", "mode()", "GROUPING(1)", "ARRAY[]", "(1)[1]"),
    *("(1, 2) < (1, 2, 3)", "1 = ANY (1)", "sum(1) OVER (GROUPS 1 PRECEDING)", "'x'::mood"),
]


class FeatureGenerator(Generator):
    def setup(self):
        yield from super().setup()
        query, kinds = self.pick(self.new_selects())([], 1, None)
        yield f"CREATE VIEW v2 AS {query}"
        self.tables["v2"] = [(f"c{n}", kind) for n, kind in enumerate(kinds)]

    def statement(self):
        statement = super().statement()
        if self.chance(0.015):
            return statement.replace(" AS c0", f" AS c0, {self.pick(MISTAKES)}", 1)
        return statement

    def value(self, scope, kind, depth):
        if depth > 0 and kind == "int[]" and self.chance(0.3):
            source, inner = self.source(scope, 0)
            item, where = self.column(inner, "int"), self.link(inner, scope, 0)
            return f"ARRAY(SELECT {item}::int FROM {source} WHERE {where} ORDER BY 1)"
        return super().value(scope, kind, depth)

    def condition(self, scope, depth):
        if not scope or self.chance(0.88):
            return super().condition(scope, depth)
        operator, roll = self.pick(COMPARISONS), self.random.random()
        names, kinds = zip(*self.some(scope, 2, 3), strict=True)
        row = f"ROW({', '.join(names)})"
        if depth > 0 and roll < 0.4:
            test = self.pick(["IN", "NOT IN", f"{operator} ANY", f"{operator} ALL"])
            return f"({row} {test} ({self.query(scope, depth - 1, list(kinds))[0]}))"
        one, other = (f"ROW({', '.join(map(self.literal, kinds))})" for _ in range(2))
        tests = [f"{operator} {one}"] * 3 + [f"IN ({one}, {other})", f"IS DISTINCT FROM {one}"]
        return f"({row} {self.pick([*tests, 'IS NULL', 'IS NOT NULL'])})"

    def source(self, outer, depth):
        source, scope = super().source(outer, depth)
        if depth <= 0 or self.chance(0.88):
            return source, scope
        alias, (call, kind) = f"r{next(self.numbers)}", self.set_returning(scope)
        function = f"{call} WITH ORDINALITY {alias} (c0, c1)"
        added = [(f"{alias}.c0", kind), (f"{alias}.c1", "int")]
        if self.chance(0.3):
            other, other_kind = self.set_returning(scope)
            function = f"ROWS FROM ({call}, {other}) {alias} (c0, c1)"
            added[1] = f"{alias}.c1", other_kind
        return f"({source} {self.pick(['', 'LEFT'])} JOIN {function} ON true)", scope + added

    def set_returning(self, scope):
        form, kind = self.pick(list(SET_RETURNING.items()))
        return self.filled(form, scope, 0), kind

    def new_selects(self):
        return [
            *(self.windowed, self.grouped) * 3,
            *(self.expanded, self.recursive, self.whole_rows, self.first_of_each),
        ]

    def select(self, outer, depth, kinds=None):
        if self.chance(0.35 if depth else 0.2):
            return self.pick(self.new_selects())(outer, depth, kinds)
        return super().select(outer, depth, kinds)

    def projecting(self, query, columns, outer, kinds):
        """A select over a query that gives all of `columns`, so that filters meet it from above."""
        alias = f"r{next(self.numbers)}"
        scope = [(f"{alias}.c{n}", kind) for n, (_, kind) in enumerate(columns)]
        items = ", ".join(f"{text} AS c{n}" for n, (text, _) in enumerate(columns))
        chosen = [(self.column(scope[::-1], k), k) for k in kinds or ()] or scope[-4:]
        listed = ", ".join(f"{text} AS c{n}" for n, (text, _) in enumerate(chosen))
        where = f" WHERE {self.condition(scope + outer, 0)}" if self.chance(0.35) else ""
        inner = query.replace("<items>", items, 1)
        return f"SELECT {listed} FROM ({inner}) {alias}{where}", [kind for _, kind in chosen]

    def sorted_by(self, columns):
        return ", ".join(name + self.direction() for name, _ in columns)

    def frame(self, mode, key_kind="int"):
        start = self.random.randrange(len(FRAME_BOUNDS) - 1)
        end = self.pick(FRAME_BOUNDS[max(start, 1) :])
        exclusion = self.pick(["", "", " EXCLUDE GROUP", " EXCLUDE TIES", " EXCLUDE CURRENT ROW"])
        frame = f"{mode} BETWEEN {FRAME_BOUNDS[start]} AND {end}{exclusion}"
        if mode == "RANGE" and key_kind in TEMPORAL:
            return re.sub(r"\d", rf"'\g<0> {self.pick(['hours', 'days', 'months'])}'", frame)
        return frame

    def folds(self, own):
        """Calls of aggregates whose results do not depend on the order of the rows."""
        name, kind = self.pick(own)
        calls = [("count(*)", "int"), (f"count({name})", "int")]
        if kind not in WITHOUT_EXTREMES:
            calls += [(f"min({name})", kind), (f"max({name})", kind)]
        calls += [(f"bool_or({self.condition(own, 0)})", "bool")]
        number = self.column(own, "int")
        calls += [(f"{each}({number}::int)", "int") for each in ("sum", "bit_xor")]
        call, kind = self.pick(calls)
        call += f" FILTER (WHERE {self.condition(own, 0)})" if self.chance(0.3) else ""
        return call, kind

    def window_call(self, own):
        keys = ", ".join(name for name, _ in self.some(own, 0, 2))
        partition = f"PARTITION BY {keys} " if keys else ""
        name, kind = self.pick(own)
        folds = [self.folds(own)] * 5
        if self.chance(0.5):  # Peers get equal results, so the order may have ties.
            key = self.pick(own)
            has_distances = key[1] in ("int", "numeric", "float8", *TEMPORAL)
            mode = self.pick(["GROUPS", *["RANGE"] * 2 * has_distances])
            order, frame = self.sorted_by([key]), self.frame(mode, key[1])
            share = self.pick(["cume_dist()", "percent_rank()"])
            calls = [*folds, ("rank()", "int"), ("dense_rank()", "int"), (share, "float8")]
        else:
            order, frame = self.sorted_by(self.some(own, len(own), len(own))), self.frame("ROWS")
            calls = [*folds, ("row_number()", "int"), ("ntile(3)", "int")]
            picks = ["lag({})", "lead({}, 2)", "first_value({})", "last_value({})"]
            picks += ["nth_value({}, 2)", "lag({0}, -1, {0})"]
            calls += [(each.format(name), kind) for each in picks]
            calls += [(f"string_agg({name}::text, '/')", "text"), (f"jsonb_agg({name})", "jsonb")]
        call, kind = self.pick(calls)
        return f"{call} OVER ({partition}ORDER BY {order} {frame * self.chance(0.75)})", kind

    def windowed(self, outer, depth, kinds):
        source, own = self.source(outer, depth - 1)
        # Only distinct rows, since two windows may put equal ones in different orders.
        own = self.some(own, 3, 5)
        names = ", ".join(f"{name} AS c{n}" for n, (name, _) in enumerate(own))
        alias = f"r{next(self.numbers)}"
        own = [(f"{alias}.c{n}", kind) for n, (_, kind) in enumerate(own)]
        calls = [self.window_call(own) for _ in range(self.pick([1, 1, 2]))]
        query = f"SELECT <items> FROM (SELECT DISTINCT {names} FROM {source}) {alias}"
        return self.projecting(query, self.some(own, 1, 2) + calls, outer, kinds)

    def ordered_aggregate(self, own):
        name, kind = self.pick(own)
        order = self.sorted_by(self.some(own, len(own), len(own)))
        within = f"WITHIN GROUP (ORDER BY {name}{self.direction()})"
        calls = [
            (f"string_agg({name}::text, ',' ORDER BY {order})", "text"),
            (f"jsonb_agg({name} ORDER BY {order})::text", "text"),
            (f"percentile_disc(0.5) {within}", kind),
            (f"mode() {within}", kind),
            (f"rank({self.literal(kind)}) {within}", "int"),
        ]
        number, share = self.column(own, "int"), self.pick([0, 0.25, 0.5])
        calls += [
            (
                f"percentile_cont({share}) WITHIN GROUP (ORDER BY {number})",
                "float8",
            ),
            (f"round({self.pick(['avg', 'stddev', 'var_pop'])}({number}), 1)", "numeric"),
            (f"jsonb_object_agg(coalesce({name}::text, ''), {number} ORDER BY {order})", "jsonb"),
        ]
        if kind == "int":
            calls += [(f"array_agg({name} ORDER BY {order})::int[]", "int[]")]
            calls += [(f"array_agg(DISTINCT {name})::int[]", "int[]")]
        return self.pick(calls)

    def grouped(self, outer, depth, kinds):
        source, own = self.source(outer, depth - 1)
        keys = self.some(own, 1, 3)
        if self.chance(0.25):
            # Not a boolean: PostgreSQL 15 rewrites `key = false` until it no longer reads the key.
            keys.append((f"({self.pick(own)[0]} IS NULL)::int", "int"))
        names = [name for name, _ in keys]
        listed, few = ", ".join(names), ", ".join(self.some(names, 0, 2))
        forms = [listed, f"ROLLUP ({listed})", f"CUBE ({listed})", f"{names[0]}, ROLLUP ({listed})"]
        grouping = self.pick([*forms, f"GROUPING SETS (({few}), ({listed}), ())"])
        calls = [self.folds(own), (f"GROUPING({listed})", "int"), self.ordered_aggregate(own)]
        having = f" HAVING {self.condition(keys + calls[:2], 0)}" if self.chance(0.3) else ""
        query = f"SELECT <items> FROM {source} GROUP BY {grouping}{having}"
        if self.chance(0.2):
            total = "sum(count(*)) OVER (w GROUPS 1 PRECEDING)::int"
            calls += [("rank() OVER w", "int"), (total, "int")]
            query += f" WINDOW w AS (ORDER BY {self.sorted_by(self.some(keys + calls[:2], 1, 2))})"
        return self.projecting(query, keys + self.some(calls, 1, 3), outer, kinds)

    def expanded(self, outer, depth, kinds):
        source, own = self.source(outer, depth - 1)
        calls = [self.set_returning(own + outer) for _ in range(self.pick([1, 2]))]
        columns = self.some(own, 1, 2) + calls
        return self.projecting(f"SELECT <items> FROM {source}", columns, outer, kinds)

    def first_of_each(self, outer, depth, kinds):
        source, own = self.source(outer, depth - 1)
        columns = self.some(own, 2, 4)
        keys = ", ".join(name for name, _ in columns[: self.pick([1, 1, 2])])
        query = f"SELECT DISTINCT ON ({keys}) <items> FROM {source}"
        return self.projecting(f"{query} ORDER BY {self.sorted_by(columns)}", columns, outer, kinds)

    def recursive(self, outer, depth, kinds):
        name, kind = f"w{next(self.numbers)}", self.pick(["int", "text", "date"])
        declared = {"int": "bigint"}.get(kind, kind)
        (first, starts), (source, own) = self.source(outer, 0), self.source(outer, 0)
        columns = [(f"{name}.c0", kind), (f"{name}.c1", "int")]
        start = f"SELECT DISTINCT {self.column(starts, kind)}::{declared}, 0 FROM {first}"
        step = (
            f"SELECT DISTINCT {self.column(own, kind)}::{declared}, {name}.c1 + 1"
            f" FROM {name} JOIN {source} ON {self.link(own, columns, 0)} WHERE {name}.c1 < 3"
        )
        union = self.pick(["UNION", "UNION ALL"])
        query = f"WITH RECURSIVE {name} (c0, c1) AS ({start} {union} {step})"
        return self.projecting(f"{query} SELECT <items> FROM {name}", columns, outer, kinds)

    def whole_rows(self, outer, depth, kinds):
        source, own = self.source(outer, depth)
        alias = self.pick(own)[0].partition(".")[0]
        forms = [(f"{alias}::text", "text"), (f"row_to_json({alias})::text", "text")]
        forms += [(f"({alias} IS {each}NULL)", "bool") for each in ("", "NOT ")]
        columns = self.some(own, 1, 2) + self.some(forms, 1, 2)
        return self.projecting(f"SELECT <items> FROM {source}", columns, outer, kinds)
