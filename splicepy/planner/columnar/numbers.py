"""The operators, functions and casts of numbers that DuckDB may compute.

DuckDB's integers fail as ours do. Its floats overflow and divide by zero quietly, so those are
guarded. Numerics are integers here, since its own decimals round and turn into floats.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from itertools import product

from msgspec.structs import replace

from splicepy.planner.columnar.terms import (
    Kind,
    Operands,
    Refusal,
    Signature,
    Term,
    Writer,
    alike,
    boolean,
    guarded,
    integer,
    number,
    once,
    rescaled,
    type_name,
    widened,
)
from splicepy.storage.forms import NARROW_DIGITS, WIDE_DIGITS
from splicepy.values.types import BOOLEAN, DOUBLE, INTEGER, INTEGER_TYPES, NUMERIC, REAL

_INTEGER_FORMS = {
    "+": "add({0}, {1})",
    "-": "subtract({0}, {1})",
    "*": "multiply({0}, {1})",
    "/": "divide({0}, {1})",
    "%": "mod({0}, {1})",
    "mod": "mod({0}, {1})",
    "&": "({0} & {1})",
    "|": "({0} | {1})",
    "#": "xor({0}, {1})",
}
_SIGNS = {"-": "(- {0})", "abs": "abs({0})", "@": "abs({0})"}
_EXACT_POWERS = 22  # A double holds the powers of ten up to this one.


def _integers(form: str, count: int, given: Operands) -> Term:
    operands = (f"CAST({given[n].text} AS {type_name(given.result)})" for n in range(count))
    return Term(form.format(*operands), Kind.INTEGER)


def _signed(form: str, given: Operands) -> Term:
    return replace(given[0], text=form.format(given[0].text))


def _finite(text: str) -> str:
    return once(text, lambda value: guarded(f"isinf({value})", value))


def _float_sum(name: str, given: Operands) -> Term:
    return Term(_finite(f"{name}({given[0].text}, {given[1].text})"), Kind.FLOAT)


def _float_product(symbol: str, given: Operands) -> Term:
    def write(left: str, right: str) -> str:
        result = f"({left} {symbol} {right})"
        lost = f"isinf({result}) OR ({result} = 0 AND {left} <> 0 AND {right} <> 0)"
        return guarded(f"{lost} OR {right} = 0" if symbol == "/" else lost, result)

    left, right = given[0].text, given[1].text
    if len(left) + len(right) <= 120:
        return Term(write(left, right), Kind.FLOAT)
    return Term(once(f"[{left}, {right}]", lambda two: write(f"{two}[1]", f"{two}[2]")), Kind.FLOAT)


def _combined_showing(form: str, left: Term, right: Term, fixed: int) -> str:
    return (
        form.format(left.shown or 0, right.shown or 0)
        if left.varies or right.varies
        else str(fixed)
    )


def _numeric_sum(form: str, given: Operands) -> Term:
    left, right = alike([given[0], given[1]], given.room)
    fixed = max((int(term.shown) for term in (left, right) if term.shown.isdigit()), default=0)
    shown = _combined_showing("greatest({0}, {1})", left, right, fixed)
    return replace(left, text=form.format(left.text, right.text), shown=shown)


def _numeric_product(given: Operands) -> Term:
    left, right = given[0], given[1]
    if left.is_wide or right.is_wide or given.room.is_wide:
        left, right = widened(left), widened(right)
    fixed = sum(int(term.shown) for term in (left, right) if term.shown.isdigit())
    shown = _combined_showing("({0} + {1})", left, right, fixed)
    text = f"multiply({left.text}, {right.text})"
    return Term(text, Kind.NUMERIC, left.scale + right.scale, left.is_wide, shown)


def _rounded(term: Term, scale: int, manner: str = "round") -> Term:
    if not 0 <= scale <= WIDE_DIGITS or term.scale - scale >= WIDE_DIGITS:
        raise Refusal(f"rounding to {scale} places")
    if scale >= term.scale:
        return replace(rescaled(term, scale), shown=str(scale))
    term = widened(term) if term.scale - scale > NARROW_DIGITS else term
    unit = 10 ** (term.scale - scale)
    # What is added to a negative value, and to any other, before the division cuts towards zero.
    shifts = {"round": (-unit // 2, unit // 2), "floor": (1 - unit, 0), "ceil": (0, unit - 1)}
    below, above = (integer(each, term.is_wide) for each in shifts.get(manner, (0, 0)))
    shifted = once(
        term.text, lambda v: f"add({v}, CASE WHEN {v} < 0 THEN {below} ELSE {above} END)"
    )
    return number(f"divide({shifted}, {integer(unit, term.is_wide)})", scale, term.is_wide)


def _rounding(manner: str, has_places: bool, given: Operands) -> Term:
    return _rounded(given[0], given.constant(1) if has_places else 0, manner)


def _fitted(given: Operands) -> Term:
    precision, scale = given.result.modifiers
    term = _rounded(given[0], scale)
    if precision > (WIDE_DIGITS if term.is_wide else NARROW_DIGITS):
        return term
    limit = integer(10**precision, term.is_wide)
    return replace(term, text=once(term.text, lambda v: guarded(f"abs({v}) >= {limit}", v)))


def numeric_to_float(term: Term) -> Term:
    """One division of two exact doubles is rounded correctly."""
    if term.scale > _EXACT_POWERS:
        raise Refusal(f"a scale of {term.scale}")

    def write(value: str) -> str:
        quotient = f"CAST({value} AS DOUBLE) / CAST('1e{term.scale}' AS DOUBLE)"
        return guarded(f"abs({value}) > {2**53}", quotient)

    return Term(once(term.text, write), Kind.FLOAT)


def _cast(kind: Kind, given: Operands) -> Term:
    term = _rounded(given[0], 0) if given[0].kind is Kind.NUMERIC else given[0]
    return Term(f"CAST({term.text} AS {type_name(given.result)})", kind)


def _float_function(name: str, given: Operands) -> Term:
    return Term(f"{name}({given[0].text})", Kind.FLOAT)


def _square_root(given: Operands) -> Term:
    return Term(once(given[0].text, lambda v: guarded(f"{v} < 0", f"sqrt({v})")), Kind.FLOAT)


def writers() -> Iterator[tuple[Signature, Writer]]:
    for name, form in _INTEGER_FORMS.items():
        for pair in product(INTEGER_TYPES, repeat=2):
            yield (name, pair), partial(_integers, form, 2)
    for name, form in _SIGNS.items():
        for type in INTEGER_TYPES:
            yield (name, (type,)), partial(_integers, form, 1)
        for type in (NUMERIC, REAL, DOUBLE):
            yield (name, (type,)), partial(_signed, form)
    for pair in ((REAL, DOUBLE), (DOUBLE, REAL), (DOUBLE, DOUBLE)):
        yield ("+", pair), partial(_float_sum, "add")
        yield ("-", pair), partial(_float_sum, "subtract")
        yield ("*", pair), partial(_float_product, "*")
        yield ("/", pair), partial(_float_product, "/")
    for name in ("+", "-", "%", "mod"):
        yield (name, (NUMERIC, NUMERIC)), partial(_numeric_sum, _INTEGER_FORMS[name])
    yield ("*", (NUMERIC, NUMERIC)), _numeric_product
    for name in ("round", "trunc"):
        yield (name, (NUMERIC, INTEGER)), partial(_rounding, name, True)
    for name in ("round", "trunc", "floor", "ceil", "ceiling"):
        yield (name, (NUMERIC,)), partial(_rounding, name.removesuffix("ing"), False)
    for name in ("trunc", "floor", "ceil", "ceiling"):
        yield (name, (DOUBLE,)), partial(_float_function, name)
    yield ("sqrt", (DOUBLE,)), _square_root
    for type in INTEGER_TYPES:
        for source in (*INTEGER_TYPES, NUMERIC, REAL, DOUBLE, BOOLEAN):
            yield (type.name, (source,)), partial(_cast, Kind.INTEGER)
        yield (NUMERIC.name, (type,)), lambda given: number(f"CAST({given[0].text} AS BIGINT)")
        yield (DOUBLE.name, (type,)), partial(_cast, Kind.FLOAT)
    yield (BOOLEAN.name, (INTEGER,)), lambda given: boolean(f"({given[0].text} <> 0)")
    yield (DOUBLE.name, (REAL,)), lambda given: given[0]
    yield (DOUBLE.name, (NUMERIC,)), lambda given: numeric_to_float(given[0])
    yield (NUMERIC.name, (NUMERIC,)), _fitted
