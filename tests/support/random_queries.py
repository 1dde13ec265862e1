"""Seeded random schemas, rows and statements, to run on splicepy and PostgreSQL alike.

Nothing generated here can fail for some rows only, since which rows a plan reaches is not defined.
"""

import random
from itertools import count

from tests.support.random_calls import OPERAND
from tests.support.random_values import DECLARATIONS, ENUM, FORMS, KIN, POOLS, WITHOUT_EXTREMES

KINDS = ["int"] * 5 + ["text"] * 3 + ["int[]", "jsonb"] + list(POOLS)
KEY_FORMS = {"text": "(upper({}))", "int": "({} % 3)", "int[]": "({}[1])", "jsonb": "({} ->> 's')"}


class Generator:
    """A scope is a list of (SQL for a column, its kind)."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.pick = self.random.choice
        self.numbers = count(1)
        self.tables = {}

    def chance(self, probability):
        return self.random.random() < probability

    def some(self, items, least, most):
        return self.random.sample(items, min(self.random.randint(least, most), len(items)))

    def setup(self):
        yield ENUM
        for table in ("t1", "t2", "t3", "t4"):
            kinds = ["int", "int", *(self.pick(KINDS) for _ in range(4))]
            columns = self.tables[table] = [(f"c{n}", kind) for n, kind in enumerate(kinds)]
            key = self.some(columns, 0, 2)
            parts = [
                f"{name} {self.pick(DECLARATIONS.get(kind, [kind]))}" for name, kind in columns
            ]
            parts += [f"PRIMARY KEY ({', '.join(name for name, _ in key)})"] if key else []
            yield f"CREATE TABLE {table} ({', '.join(parts)})"
            rows = {}
            for number in range(self.pick([0, 4, 8, 12, 12, 20, 20, 20])):
                row = {column: self.literal(column[1], column not in key) for column in columns}
                rows[tuple(row[column] for column in key) or number] = ", ".join(row.values())
            if rows:
                yield f"INSERT INTO {table} VALUES ({'), ('.join(rows.values())})"
            for _ in range(self.random.randint(0, 3)):
                keys = ", ".join(map(self.index_key, self.some(columns, 1, 3)))
                partial = " WHERE c1 IS NOT NULL" if self.chance(0.15) else ""
                yield f"CREATE INDEX ON {table} ({keys}){partial}"
            if self.chance(0.5):
                yield f"ANALYZE {table}"
        query, kinds = self.select([], 1)
        yield f"CREATE VIEW v1 AS {query}"
        self.tables["v1"] = [(f"c{n}", kind) for n, kind in enumerate(kinds)]

    def index_key(self, column):
        name, kind = column
        form = KEY_FORMS.get(kind, "{}") if self.chance(0.2) else "{}"
        return form.format(name) + self.direction()

    def direction(self):
        return self.pick(["", "", " DESC"]) + self.pick(["", "", " NULLS FIRST", " NULLS LAST"])

    def literal(self, kind, nullable=True):
        if nullable and self.chance(0.15):
            return f"NULL::{self.pick(DECLARATIONS.get(kind, [kind]))}"
        literal = self.pick(POOLS[kind])
        return f"({literal})" if literal.startswith("-") else literal

    def column(self, scope, kind):
        matching = [name for name, each in scope if each == kind]
        return self.pick(matching) if matching else self.literal(kind)

    def filled(self, form, scope, depth):
        return OPERAND.sub(lambda match: self.value(scope, match[1], depth), form)

    def formed(self, scope, kind, depth):
        """A call that gives the kind; if possible, one of a kind that the scope has."""
        present = {f"<{each}>" for _, each in scope}
        fitting = [form for form in FORMS[kind] if any(each in form for each in present)]
        return f"({self.filled(self.pick(fitting or FORMS[kind]), scope, depth)})"

    def comparable_with(self, kind):
        kin = next((each for each in KIN if kind in each), [kind])
        return self.pick(kin) if self.chance(0.15) else kind

    def value(self, scope, kind, depth):
        roll = self.random.random()
        if depth <= 0 or roll < 0.45:
            return self.column(scope, kind) if self.chance(0.85) else self.literal(kind)
        if roll < 0.62 and kind in FORMS:
            return self.formed(scope, kind, depth - 1)
        one, other = (self.value(scope, kind, depth - 1) for _ in range(2))
        if roll < 0.7:
            return f"{self.pick(['coalesce', 'nullif', 'greatest'])}({one}, {other})"
        if roll < 0.72:
            subject, when = self.value(scope, "int", depth - 1), self.literal("int")
            return f"CASE {subject} WHEN {when} THEN {one} WHEN 1 THEN {other} END"
        if roll < 0.77:
            return f"CASE WHEN {self.condition(scope, depth - 1)} THEN {one} ELSE {other} END"
        if roll < 0.81:
            source, inner = self.source(scope, 0)
            item, where = self.value(inner + scope, kind, 0), self.link(inner, scope, depth - 1)
            first = f"ORDER BY 1{self.direction()} LIMIT 1"
            return f"(SELECT {item} FROM {source} WHERE {where} {first})"
        if roll < 0.88 and kind not in WITHOUT_EXTREMES:
            source, inner = self.source(scope, 0)
            # The inner column keeps the aggregate in the subquery.
            column = self.column(inner, kind)
            call = self.pick([f"min({column})", f"max({column})"] + ["count(*)"] * (kind == "int"))
            return f"(SELECT {call} FROM {source} WHERE {self.link(inner, scope, depth - 1)})"
        if kind == "bool":
            return self.condition(scope, depth - 1)
        return self.formed(scope, kind, depth - 1) if kind in FORMS else one

    def link(self, left, right, depth):
        """A condition that mostly ties the two scopes together."""
        parts = []
        for name, kind in self.some(left, 1, self.pick([1, 2])):
            other = self.column(right, self.comparable_with(kind))
            parts.append(f"{name} {self.pick('=====<')} {other}")
        if self.chance(0.3):
            parts[-1] = self.condition(left + right, depth)
        return " AND ".join(parts)

    def condition(self, scope, depth):
        kind = self.pick(scope)[1] if scope else "int"
        one, roll = self.value(scope, kind, depth - 1), self.random.random()
        negation = self.pick(["", "NOT "])
        if depth > 0 and roll < 0.25:
            parts = (self.condition(scope, depth - 1) for _ in range(2))
            return f"({negation}({self.pick([' AND ', ' OR ']).join(parts)}))"
        if depth > 0 and roll < 0.35:
            source, inner = self.source(scope, depth - 1)
            return f"({negation}EXISTS (SELECT FROM {source} WHERE {self.link(inner, scope, 0)}))"
        if depth > 0 and roll < 0.45:
            test = self.pick(["IN", "IN", "NOT IN", "< ANY", ">= ALL"])
            return f"({one} {test} ({self.query(scope, depth - 1, [kind])[0]}))"
        if roll < 0.2 or 0.45 < roll < 0.52:
            return f"({one} IS {negation}NULL)"
        if roll < 0.55:
            return f"({negation}{self.formed(scope, 'bool', depth - 1)})"
        kind = self.comparable_with(kind)
        if roll < 0.63:
            return f"({one} {negation}IN ({', '.join(self.literal(kind) for _ in range(3))}))"
        if roll < 0.7:
            return f"({one} {negation}BETWEEN {self.literal(kind)} AND {self.literal(kind)})"
        if roll < 0.75 and kind in ("text", "char"):
            return f"({one} {negation}LIKE '{self.pick(['a%', 'a_', '%b', 'a'])}')"
        other = self.literal(kind) if self.chance(0.6) else self.value(scope, kind, depth - 1)
        operator = self.pick(["=", "=", "<", "<=", ">", ">=", "<>", "IS DISTINCT FROM"])
        return f"({one} {operator} {other})"

    def source(self, outer, depth):
        alias, roll = f"r{next(self.numbers)}", self.random.random()
        if roll < 0.03:
            kinds = ["int", self.pick(KINDS), self.pick(KINDS)]
            rows = (", ".join(self.value(outer, kind, 0) for kind in kinds) for _ in range(4))
            scope = [(f"{alias}.column{n}", kind) for n, kind in enumerate(kinds, 1)]
            return f"(VALUES ({'), ('.join(rows)})) {alias}", scope
        if depth > 0 and roll < 0.1:
            return self.merged_join(alias)
        if depth <= 0 or roll < 0.4:
            table = self.pick(list(self.tables))
            return f"{table} {alias}", [(f"{alias}.{c}", kind) for c, kind in self.tables[table]]
        if roll < 0.55:
            query, kinds = self.query(outer, depth - 1)
            return f"({query}) {alias}", [(f"{alias}.c{n}", k) for n, k in enumerate(kinds)]
        left, left_scope = self.source(outer, depth - 1)
        if roll < 0.63:
            query, kinds = self.query(outer + left_scope, depth - 1)
            scope = left_scope + [(f"{alias}.c{n}", kind) for n, kind in enumerate(kinds)]
            return (
                f"({left} {self.pick(['', 'LEFT'])} JOIN LATERAL ({query}) {alias} ON true)",
                scope,
            )
        right, right_scope = self.source(outer, depth - 1)
        kind = self.pick(["", "", "", "LEFT", "LEFT", "RIGHT", "FULL"])
        on = self.link(left_scope, right_scope, depth - 1)
        return f"({left} {kind} JOIN {right} ON {on})", left_scope + right_scope

    def merged_join(self, alias):
        """Every table starts with two integer columns."""
        left, right = (self.pick(["t1", "t2", "t3", "t4"]) for _ in range(2))
        shared, kind = self.pick([1, 2]), self.pick(["", "LEFT", "RIGHT", "FULL"])
        using = ", ".join(name for name, _ in self.tables[left][:shared])
        kinds = [kind for _, kind in self.tables[left] + self.tables[right][shared:]]
        names = ", ".join(f"c{n}" for n in range(len(kinds)))
        join = f"({left} a {kind} JOIN {right} b USING ({using})) {alias} ({names})"
        return join, [(f"{alias}.c{n}", kind) for n, kind in enumerate(kinds)]

    def select(self, outer, depth, kinds=None):
        source, own = self.source(outer, depth)
        where = [self.condition(own + outer, depth) for _ in range(self.pick([0, 0, 1, 1, 1, 2]))]
        tail = f" WHERE {' AND '.join(where)}" if where else ""
        scope = own + outer
        if self.chance(0.25):
            keys, column = self.some(own, 0, 2), self.pick(own)[0]
            distinct, filtered = self.pick(["", "DISTINCT "]), f"FILTER (WHERE {column} IS NULL)"
            calls = [
                (f"count({distinct}{column})", "int"),
                (f"count({own[0][0]}) {filtered}", "int"),
            ]
            extremes = [(f"max({name})", k) for name, k in own if k not in WITHOUT_EXTREMES]
            calls += self.some(extremes, 2, 2)
            calls += [(f"sum({distinct}{name})", kind) for name, kind in own if kind == "numeric"]
            tail += f" GROUP BY {', '.join(name for name, _ in keys)}" if keys else ""
            scope, depth = keys + calls, 0
            tail += f" HAVING {self.condition(scope, 0)}" if self.chance(0.3) else ""
        kinds = kinds or [self.pick(scope)[1] for _ in range(self.random.randint(1, 3))]
        items = ", ".join(f"{self.value(scope, k, depth)} AS c{n}" for n, k in enumerate(kinds))
        return f"SELECT {'DISTINCT ' * self.chance(0.15)}{items} FROM {source}{tail}", kinds

    def query(self, outer, depth, kinds=None):
        roll = self.random.random()
        if depth > 0 and roll < 0.1:
            name = f"w{next(self.numbers)}"
            definition, defined = self.query(outer, depth - 1)
            self.tables[name] = [(f"c{n}", kind) for n, kind in enumerate(defined)]
            body, kinds = self.select(outer, depth, kinds)
            del self.tables[name]
            return f"WITH {name} AS ({definition}) {body}", kinds
        query, kinds = self.select(outer, depth, kinds)
        if depth > 0 and roll < 0.22:
            operator = self.pick(["UNION", "UNION", "INTERSECT", "EXCEPT"]) + self.pick(
                ["", " ALL"]
            )
            query = f"{query} {operator} {self.select(outer, depth - 1, kinds)[0]}"
        if self.chance(0.25):  # By every column, so that the order is the only right one.
            places = self.random.sample(range(1, len(kinds) + 1), len(kinds))
            query += " ORDER BY " + ", ".join(f"{place}{self.direction()}" for place in places)
            limits = ["", " LIMIT 1", " LIMIT 3", " LIMIT 2 OFFSET 1", " FETCH FIRST ROW WITH TIES"]
            query += self.pick(limits)
        return query, kinds

    def statement(self):
        """Mostly a query, and sometimes a change."""
        if self.chance(0.97):
            return self.query([], self.pick([0, 1, 1, 2, 2]))[0]
        table = self.pick(["t1", "t2", "t3", "t4"])
        scope = [(f"{table}.{name}", kind) for name, kind in self.tables[table]]
        where = f"WHERE {self.condition(scope, 1)}"
        if self.chance(0.1):
            return f"DELETE FROM {table} {where} AND {self.condition(scope, 0)} RETURNING *"
        name, kind = self.pick(self.tables[table])
        return f"UPDATE {table} SET {name} = {self.literal(kind, False)} {where} RETURNING *"
