"""Code for aggregation and windows.

Each group has a list: a state for each call, then its columns.
"""

from __future__ import annotations

from splicepy.executor.codegen.pipelines import Consume, Needed, Pipelines
from splicepy.executor.codegen.source import column, pack
from splicepy.executor.codegen.transforms import passed_on
from splicepy.executor.runtime.grouping import Collector, Groups
from splicepy.executor.runtime.sorting import key_encoder
from splicepy.planner.expressions import free_in
from splicepy.planner.plans import Aggregate, AggregateCall, SortKey, Window, WindowCall


def aggregate(out: Pipelines, plan: Aggregate, needed: Needed, consume: Consume) -> None:
    source = out.source
    folds = [_Fold(out, call) for call in plan.calls]
    initial = [fold.initial for fold in folds]
    kept = list(map(column, plan.keys + plan.carried))
    results = list(map(column, plan.columns))
    groups, states, key, state = (source.fresh("t") for _ in range(4))

    def each() -> None:
        if plan.keys:
            source.line(f"{key} = {out.scalars.group_key(plan.keys)}")
            source.line(f"{state} = {states}.get({key})")
            with source.block(f"if {state} is None"):
                source.line(f"if len({states}) >= {groups}.room: {groups}.make_room()")
                source.line(f"{state} = {states}[{key}] = [{', '.join(initial + kept)}]")
        for place, fold in enumerate(folds):
            fold.step(f"{state}[{place}]" if plan.keys else results[place])
        source.line("pass")

    if plan.keys:
        merges = source.bind([fold.merge for fold in folds])
        source.line(f"{groups} = {out.call(Groups, 'host', merges)}")
        source.line(f"{states} = {groups}.states")
        for seed in plan.seeds:
            fields = ", ".join([*initial, *map(out.scalars.text, seed)])
            source.line(f"{states}[{out.scalars.group_key(seed)}] = [{fields}]")
    else:
        source.line(f"{pack(results)} = {pack(initial)}")  # One group: plain variables suffice.
    out.produce(plan.source, free_in(plan.expressions), each)
    header = f"{pack(results + kept)} in {groups}.finish()" if plan.keys else "_ in (None,)"
    with source.block(f"for {header}"):
        for result, fold in zip(results, folds, strict=True):
            if (finished := fold.finish(result)) != result:
                source.line(f"{result} = {finished}")
        consume()


def window(out: Pipelines, plan: Window, needed: Needed, consume: Consume) -> None:
    from splicepy.executor.runtime.windows import window_rows

    scalars, kept = out.scalars, pack(passed_on(plan.source, needed))

    def inputs(call: WindowCall) -> str:
        """The arguments, or None for a row that an aggregate skips."""
        text = scalars.row(call.arguments)
        if not isinstance(call.function, str) and call.function.strict and call.arguments:
            name = out.source.fresh("t")
            text = f"(None if ({name} := {text})[0] is None else {name})"
        return f"({text} if {scalars.test(call.filter)} else None)" if call.filter else text

    def item() -> str:
        keys = map(scalars.group_key, (plan.partition, [key.value for key in plan.order]))
        return pack([*keys, kept, *map(inputs, plan.calls)])

    reads = needed & plan.source.output_set | free_in(plan.expressions)
    offsets = pack(
        pack(scalars.text(e.offset) if e.offset else "None" for e in (c.frame.start, c.frame.end))
        for c in plan.calls
    )
    rows = out.stream(plan.source, reads, item)
    results = out.call(window_rows, "host", out.source.bind(plan), offsets, rows)
    out.loop(pack([kept, *map(column, plan.columns)]), results, consume)


class _Fold:
    def __init__(self, out: Pipelines, call: AggregateCall) -> None:
        self._out, self._call = out, call
        function = call.function
        self._collector = (
            Collector(function, call.distinct) if call.distinct or call.order else None
        )
        self.initial = out.source.bind(None if self._collector else function.initial)
        self.merge = self._collector.merge if self._collector else function.merge

    def finish(self, state: str) -> str:
        out, call, function = self._out, self._call, self._call.function
        if self._collector:
            state = out.call(self._collector.fold, state)
        if function.finish is None:
            return state
        arguments = ["host", state] if function.needs_environment else [state]
        if function.hypothetical:
            arguments.append(out.source.bind(key_encoder(call.order)))
        return out.call(function.finish, *arguments, *map(out.scalars.text, call.direct))

    def step(self, state: str) -> None:
        if self._call.filter is None:
            self._add(state)
        else:
            with self._out.source.block(f"if {self._out.scalars.test(self._call.filter)}"):
                self._add(state)

    def _add(self, state: str) -> None:
        out, call = self._out, self._call
        names: list[str] = []
        guard = ""
        for argument in call.arguments:
            code = out.scalars.value(argument)
            name = code.text if code.is_name else out.source.fresh("t")
            if not code.is_name:
                out.source.line(f"{name} = {code.text}")
            if code.nullable and not names and call.function.strict:
                guard = f"if {name} is not None: "
            names.append(name)
        if self._collector:
            tie_breakers = call.arguments if call.distinct else ()
            encode = key_encoder([*call.order, *map(SortKey, tie_breakers)])
            values = [out.scalars.text(key.value) for key in call.order]
            sort_key = out.call(encode, pack(values + names[: len(tie_breakers)]))
            step = out.call(self._collector.step, state, sort_key, pack(names))
        elif call.function.inline:
            step = call.function.inline.format(state, *names)
        else:
            step = out.call(call.function.step, state, *names)
        out.source.line(f"{guard}{state} = {step}")
