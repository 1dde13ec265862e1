"""Window definitions and their frames."""

from __future__ import annotations

from typing import Any

from splicepy.errors import SqlState
from splicepy.sql.cursor import is_name
from splicepy.sql.expressions.base import Reader
from splicepy.sql.syntax.queries import Expression, Frame, FrameBound, Window

_MODES = ("rows", "range", "groups")


def read_window(reader: Reader) -> Window:
    position = reader.token.position
    reader.expect("(")
    has_base = is_name(reader.token) and reader.key not in ("partition", *_MODES)
    base = reader.name() if has_base else None
    partition_by: tuple[Expression, ...] = ()
    if reader.take("partition"):
        reader.expect("by")
        partition_by = reader.expressions()
    order_by = reader.order_by() if reader.key == "order" else ()
    frame = _frame(reader) if reader.key in _MODES else None
    reader.expect(")")
    return Window(base, partition_by, order_by, frame, position)


def _frame(reader: Reader) -> Frame:
    mode: Any = reader.advance().key
    has_end = reader.take("between")
    first = last = reader.token.position
    start, end = _bound(reader), FrameBound("current row")
    if has_end:
        reader.expect("and")
        last = reader.token.position
        end = _bound(reader)
    if start.kind == "unbounded following":
        raise _misordered("frame start cannot be UNBOUNDED FOLLOWING", first)
    if end.kind == "unbounded preceding":
        raise _misordered("frame end cannot be UNBOUNDED PRECEDING", last)
    if start.kind == "current row" and end.kind == "preceding":
        raise _misordered("frame starting from current row cannot have preceding rows", last)
    if start.kind == "following" and end.kind in ("preceding", "current row"):
        fault = "have preceding rows" if has_end else "end with current row"
        raise _misordered(f"frame starting from following row cannot {fault}", last)
    if not reader.take("exclude"):
        return Frame(mode, start, end)
    exclude: Any = reader.expect_any("no", "current", "group", "ties")
    if exclude in ("no", "current"):
        exclude += " " + reader.expect_any("others" if exclude == "no" else "row")
    return Frame(mode, start, end, exclude)


def _bound(reader: Reader) -> FrameBound:
    for kind in ("unbounded preceding", "unbounded following", "current row"):
        if reader.take_words(kind):
            return FrameBound(kind)
    offset = reader.expression()
    is_before = reader.expect_any("preceding", "following") == "preceding"
    return FrameBound("preceding" if is_before else "following", offset)


def _misordered(message: str, position: int) -> Exception:
    return SqlState.WINDOWING_ERROR.error(message, position=position)
