"""Aggregates as DuckDB's SQL: plain folds, which can be merged, and what is made of them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypeAlias

from msgspec import Struct
from msgspec.structs import replace

from splicepy.planner.columnar.scalars import ScalarWriter
from splicepy.planner.columnar.terms import (
    Kind,
    Refusal,
    Term,
    comparable,
    guarded,
    number,
    widened,
)
from splicepy.planner.expressions import Case, Expr, can_fail, constant
from splicepy.planner.plans import AggregateCall, Frame, FrameEdge, WindowCall
from splicepy.values.routines import AggregateFunction
from splicepy.values.types import BIGINT, DOUBLE

# Takes a fold's name, its argument and whether its result has 128 bits; gives SQL for the result.
Folder: TypeAlias = Callable[[str, str, bool], str]
_SCALES = 128  # More than any value that DuckDB is given can have.
_RANKS = ("row_number", "rank", "dense_rank")


class Fold(Struct, frozen=True):
    function: str
    text: str
    is_wide: bool

    def merging(self, column: str) -> str:
        if self.function == "count":
            return f"CAST(sum({column}) AS BIGINT)"
        return f"{self.function}({column})"


def arguments_of(call: AggregateCall | WindowCall) -> list[Expr]:
    """DuckDB computes them even for the rows that FILTER drops."""
    return [
        Case(type=each.type, operands=(call.filter, each, constant(None, each.type)))
        if call.filter is not None and can_fail(each)
        else each
        for each in call.arguments
    ]


def aggregated(
    scalars: ScalarWriter,
    function: AggregateFunction,
    arguments: Sequence[Expr],
    distinct: bool,
    fold: Folder,
) -> Term:
    name = function.name
    if name not in ("count", "sum", "avg", "min", "max", "bool_and", "every", "bool_or"):
        raise Refusal(f"the aggregate {name}")
    if not arguments:
        return Term(fold("count", "*", False), Kind.INTEGER)
    term = scalars.term(arguments[0])
    text = term.text
    if distinct and name in ("count", "sum", "avg"):
        if name != "count" and (term.varies or term.kind is Kind.FLOAT):
            raise Refusal(f"{name}(DISTINCT) of values that can be equal and look different")
        text = f"DISTINCT {comparable(term).text}"
    if name == "count":
        return Term(fold("count", text, False), Kind.INTEGER)
    if term.kind is Kind.BOOLEAN:
        return replace(term, text=fold(name.replace("every", "bool_and"), text, False))
    if name in ("min", "max"):
        return _extreme(name, comparable(term), fold)
    if term.kind is Kind.FLOAT and function.result == DOUBLE:
        return _float_total(name, text, fold)
    if name == "sum" and term.kind is Kind.NUMERIC:
        scale = f"CASE WHEN {text} IS NOT NULL THEN {term.shown} END"
        shown = fold("max", scale, False) if term.varies else term.shown
        return Term(fold("sum", text, True), Kind.NUMERIC, term.scale, True, shown)
    if name == "sum" and term.kind is Kind.INTEGER:
        total = fold("sum", text, True)
        if function.result == BIGINT:
            return Term(f"CAST({total} AS BIGINT)", Kind.INTEGER)
        return number(total, is_wide=True)
    raise Refusal(f"{name} of this type")


def _float_total(name: str, text: str, fold: Folder) -> Term:
    total = fold("sum", text, False)
    if name == "avg":
        result = f"{total} / {fold('count', text, False)}"
    else:  # A sum of negative zeros is one too, but DuckDB starts from the positive one.
        is_negative = fold("bool_and", f"signbit({text})", False)
        result = f"CASE WHEN {is_negative} THEN - abs({total}) ELSE {total} END"
    return Term(guarded(f"NOT isfinite({total})", result), Kind.FLOAT)


def _extreme(name: str, term: Term, fold: Folder) -> Term:
    result = fold(name, term.text, term.is_wide)
    if term.kind is Kind.FLOAT:
        return Term(guarded(f"{result} = 0 AND {_has_minus_zero(term, fold)}", result), term.kind)
    if not term.varies or term.kind is not Kind.NUMERIC:
        return replace(one_showing(term, fold), text=result)
    # The least and the greatest scale among the rows that have the extreme value.
    spread = f"multiply({widened(term).text}, {_SCALES})"
    one = fold(name, f"add({spread}, {term.shown})", True)
    other = fold(name, f"subtract({spread}, {term.shown})", True)
    base = f"CAST({result} AS HUGEINT) * {_SCALES}"
    shown = guarded(f"{one} + {other} <> 2 * {base}", f"CAST({one} - {base} AS INTEGER)")
    return replace(term, text=result, shown=shown)


def _has_minus_zero(term: Term, fold: Folder) -> str:
    return fold("bool_or", f"({term.text} = 0 AND signbit({term.text}))", False)


def one_showing(term: Term, fold: Folder) -> Term:
    """For equal values of which one stands for all. The engines may not pick the same one."""
    if not term.varies:
        return term
    shown = f"CASE WHEN {term.text} IS NOT NULL THEN {term.shown} END"
    least, most = fold("min", shown, False), fold("max", shown, False)
    return replace(term, shown=guarded(f"{least} <> {most}", least))


def grouping_key(term: Term, fold: Folder) -> Term:
    if comparable(term).kind is Kind.FLOAT:
        return replace(term, text=guarded(_has_minus_zero(term, fold), term.text))
    return one_showing(term, fold)


def windowed(scalars: ScalarWriter, call: WindowCall, window: str) -> Term:
    """`window` has the partition and the order."""
    if isinstance(call.function, str):
        if call.function in _RANKS:
            return Term(f"{call.function}() OVER ({window})", Kind.INTEGER)
        if call.function not in ("lag", "lead") or len(call.arguments) > 2:
            raise Refusal(f"the window function {call.function}")
        term, steps = scalars.term(call.arguments[0]), 1
        if call.arguments[1:]:
            steps = _count(scalars, call.arguments[1])
        form = f"{call.function}({{}}, {steps}) OVER ({window})".format
        return replace(
            term, text=form(term.text), shown=form(term.shown) if term.varies else term.shown
        )
    over = f" OVER ({window} {_frame(scalars, call.frame)})"
    condition = f" FILTER (WHERE {scalars.text(call.filter)})" if call.filter else ""
    if call.function.result == DOUBLE and call.function.name in ("sum", "avg"):
        raise Refusal("a moving sum of floats")  # DuckDB adds them up in a tree.
    return aggregated(
        scalars,
        call.function,
        arguments_of(call),
        False,
        lambda name, argument, _: f"{name}({argument}){condition}{over}",
    )


def _count(scalars: ScalarWriter, node: Expr) -> int:
    known = scalars.known(node)
    if known is None or known.value is None or not 0 <= known.value < 2**31:
        raise Refusal("this offset in a window")
    return int(known.value)


def _frame(scalars: ScalarWriter, frame: Frame) -> str:
    def edge(side: FrameEdge) -> str:
        if not side.side:
            return "CURRENT ROW"
        distance = "UNBOUNDED" if side.offset is None else _count(scalars, side.offset)
        return f"{distance} {'PRECEDING' if side.side < 0 else 'FOLLOWING'}"

    has_offset = frame.start.offset is not None or frame.end.offset is not None
    if (
        frame.exclude != "no others"
        or frame.mode == "groups"
        or (has_offset and frame.mode != "rows")
    ):
        raise Refusal("this window frame")
    return f"{frame.mode.upper()} BETWEEN {edge(frame.start)} AND {edge(frame.end)}"
