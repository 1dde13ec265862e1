"""Casts between types, fitting a value to a type's modifiers, and the common type of several."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from decimal import Decimal
from functools import cache, partial
from math import isfinite
from typing import Any

from msgspec.structs import replace

from splicepy.errors import SqlState, unsupported
from splicepy.values import datetimes, floats, gregorian, identifiers, numerics, zoned_times
from splicepy.values.failures import number_out_of_range
from splicepy.values.integers import bounds, range_check
from splicepy.values.intervals import checked_interval
from splicepy.values.nan import FLOAT_NAN, NUMERIC_NAN
from splicepy.values.routines import Coercion, Environment, Function, Volatility, identity
from splicepy.values.text import (
    PLAIN_FORMATTERS,
    depends_on_environment,
    formatter,
    has_fixed_text,
    parser,
)
from splicepy.values.types import (
    BIGINT,
    BOOLEAN,
    BYTEA,
    CHAR,
    DATE,
    DOUBLE,
    INTEGER,
    INTEGER_TYPES,
    INTERVAL,
    INTERVAL_FIELDS,
    JSON_TYPES,
    NAME,
    NODE_TREE,
    NUMERIC,
    OID,
    REAL,
    REG_TYPES,
    REGCLASS,
    REGPROC,
    REGPROCEDURE,
    SINGLE_CHAR,
    SMALLINT,
    STRING_TYPES,
    TEXT,
    TIME,
    TIMESTAMP,
    TIMESTAMPTZ,
    TIMETZ,
    UNKNOWN,
    UUID,
    VARCHAR,
    VECTOR_TYPES,
    SqlType,
    Value,
    array_of,
    format_type,
    has_interval_fields,
    is_numeric,
    without_padding,
)

IMPLICIT, ASSIGNMENT, EXPLICIT = Coercion
PREFERRED_TYPES = frozenset((BOOLEAN, DOUBLE, TEXT, TIMESTAMPTZ, INTERVAL))
_ZONED: dict[str, Any] = {"volatility": Volatility.STABLE, "needs_environment": True}
_UNFOLDED: dict[str, Any] = {"needs_environment": True}
_TEXTUAL = (*STRING_TYPES, NAME)
_Cast = tuple[Coercion, Function]


def category(type: SqlType) -> str:
    """The family within which types convert to one another when a choice must be made."""
    if is_numeric(type) or type == OID or type in REG_TYPES:
        return "number"
    if type in _TEXTUAL:
        return "string"
    if type.element is not None:
        return "array"
    if type.labels is not None:
        return "enum"
    if type.fields is not None:
        return "record"
    if type in (BYTEA, UUID, *JSON_TYPES):
        return "other"
    return "moment" if type in (DATE, TIME, TIMETZ, TIMESTAMP, TIMESTAMPTZ) else type.name


def _cast(
    context: Coercion, source: SqlType, target: SqlType, call: Callable[..., Value], **options: Any
) -> _Cast:
    return context, Function(target.name, (source,), target, call, **options)


def _integer_casts(type: SqlType) -> Iterator[_Cast]:
    check = range_check(type)

    def from_float(value: float) -> int:
        if not isfinite(value):
            raise number_out_of_range(format_type(type))
        return check(round(value))

    def from_numeric(value: Decimal) -> int:
        if not value.is_finite():
            what = "NaN" if value is NUMERIC_NAN else "infinity"
            raise SqlState.FEATURE_NOT_SUPPORTED.error(
                f"cannot convert {what} to {format_type(type)}"
            )
        if value.adjusted() > 19:
            raise number_out_of_range(format_type(type))
        return check(int(numerics.EXACT.to_integral_value(value)))

    def to_real(value: int) -> float:
        return floats.real_from_exact(float(value), value)

    for other in INTEGER_TYPES:
        if bounds(other)[1] > bounds(type)[1]:
            yield _cast(
                IMPLICIT, type, other, identity, can_fail=False, inline="{0}", relabels=True
            )
            yield _cast(ASSIGNMENT, other, type, check)
    yield _cast(IMPLICIT, type, NUMERIC, Decimal, can_fail=False)
    yield _cast(IMPLICIT, type, REAL, to_real, can_fail=False)
    yield _cast(IMPLICIT, type, DOUBLE, float, can_fail=False, inline="{0} + 0.0")
    yield _cast(ASSIGNMENT, NUMERIC, type, from_numeric)
    yield _cast(ASSIGNMENT, REAL, type, from_float)
    yield _cast(ASSIGNMENT, DOUBLE, type, from_float)


def _float_to_numeric(digits: int, value: float) -> Decimal:
    return NUMERIC_NAN if value is FLOAT_NAN else numerics.canonical(Decimal(f"{value:.{digits}g}"))


def _number_casts() -> Iterator[_Cast]:
    text = numerics.format_numeric
    for type in INTEGER_TYPES:
        yield from _integer_casts(type)
    yield _cast(EXPLICIT, INTEGER, BOOLEAN, bool, can_fail=False, inline="{0} != 0")
    yield _cast(EXPLICIT, BOOLEAN, INTEGER, int, can_fail=False, inline="{0} + 0")
    yield _cast(IMPLICIT, REAL, DOUBLE, identity, can_fail=False, inline="{0}")
    yield _cast(ASSIGNMENT, DOUBLE, REAL, floats.to_real)
    yield _cast(IMPLICIT, NUMERIC, REAL, lambda value: floats.read_real(text(value)))
    yield _cast(IMPLICIT, NUMERIC, DOUBLE, lambda value: floats.read_double(text(value)))
    yield _cast(ASSIGNMENT, REAL, NUMERIC, partial(_float_to_numeric, 6), can_fail=False)
    yield _cast(ASSIGNMENT, DOUBLE, NUMERIC, partial(_float_to_numeric, 15), can_fail=False)


def _datetime_casts() -> Iterator[_Cast]:
    def universal(environment: Environment, local: int) -> int:
        return datetimes.from_local(environment.time_zone, local)

    def midnight(environment: Environment, days: int) -> int:
        return universal(environment, datetimes.date_to_timestamp(days))

    def local(environment: Environment, moment: int) -> int:
        return datetimes.to_local(environment.time_zone, moment)

    def on_clock(part: Callable[[int], int | None]) -> Callable[[Environment, int], int | None]:
        return lambda environment, moment: part(datetimes.on_clock(environment.time_zone, moment))

    date, time = datetimes.timestamp_to_date, datetimes.time_of_day
    yield _cast(IMPLICIT, DATE, TIMESTAMP, datetimes.date_to_timestamp)
    yield _cast(IMPLICIT, DATE, TIMESTAMPTZ, midnight, **_ZONED)
    yield _cast(IMPLICIT, TIMESTAMP, TIMESTAMPTZ, universal, **_ZONED)
    yield _cast(ASSIGNMENT, TIMESTAMP, DATE, date, can_fail=False)
    yield _cast(ASSIGNMENT, TIMESTAMP, TIME, time, can_fail=False, returns_null=True)
    yield _cast(ASSIGNMENT, TIMESTAMPTZ, TIMESTAMP, local, **_ZONED)
    yield _cast(ASSIGNMENT, TIMESTAMPTZ, DATE, on_clock(date), can_fail=False, **_ZONED)
    yield _cast(ASSIGNMENT, TIMESTAMPTZ, TIME, on_clock(time), returns_null=True, **_ZONED)
    yield _cast(ASSIGNMENT, TIMESTAMPTZ, TIMETZ, zoned_times.of_moment, returns_null=True, **_ZONED)
    yield _cast(IMPLICIT, TIME, TIMETZ, zoned_times.of_time, **_ZONED)
    yield _cast(ASSIGNMENT, TIMETZ, TIME, lambda value: zoned_times.split(value)[0], can_fail=False)
    yield _cast(IMPLICIT, TIME, INTERVAL, lambda time: (0, 0, time), can_fail=False)
    yield _cast(ASSIGNMENT, INTERVAL, TIME, lambda span: span[2] % gregorian.DAY, can_fail=False)


def _string_casts() -> Iterator[_Cast]:
    for type, other in ((TEXT, VARCHAR), (VARCHAR, TEXT)):
        yield _cast(IMPLICIT, type, other, identity, can_fail=False, inline="{0}", relabels=True)
        yield _cast(IMPLICIT, type, CHAR, identity, can_fail=False, inline="{0}")
        yield _cast(IMPLICIT, CHAR, type, without_padding, can_fail=False, inline="{0}.rstrip(' ')")
    for type in STRING_TYPES:
        yield _cast(ASSIGNMENT, BOOLEAN, type, _spell_boolean, can_fail=False)


def _identifier_casts() -> Iterator[_Cast]:
    same: dict[str, Any] = {"can_fail": False, "inline": "{0}"}
    for type in STRING_TYPES:
        context = IMPLICIT if type == TEXT else ASSIGNMENT
        yield _cast(context, NAME, type, identity, relabels=type != CHAR, **same)
        yield _cast(context, SINGLE_CHAR, type, identity, relabels=type != CHAR, **same)
        yield _cast(ASSIGNMENT, type, SINGLE_CHAR, identifiers.read_single_char)
    for type in (TEXT, VARCHAR):
        yield _cast(IMPLICIT, type, NAME, identifiers.read_name)
    yield _cast(IMPLICIT, CHAR, NAME, lambda text: without_padding(identifiers.read_name(text)))
    yield _cast(EXPLICIT, SINGLE_CHAR, INTEGER, lambda text: ord(text or "\0"), can_fail=False)
    yield _cast(EXPLICIT, INTEGER, SINGLE_CHAR, identifiers.single_char_from_integer)
    for oid in (OID, *REG_TYPES):
        for type in (SMALLINT, INTEGER):
            yield _cast(IMPLICIT, type, oid, identifiers.oid_from_integer, can_fail=False)
        yield _cast(IMPLICIT, BIGINT, oid, identifiers.oid_from_bigint)
        yield _cast(ASSIGNMENT, oid, INTEGER, identifiers.oid_to_integer, can_fail=False)
        yield _cast(ASSIGNMENT, oid, BIGINT, identity, **same)
    for type, other in (*((OID, each) for each in REG_TYPES), (REGPROC, REGPROCEDURE)):
        yield _relabeling(type, other)
        yield _relabeling(other, type)
    for type in (TEXT, VARCHAR):
        yield IMPLICIT, _input_cast(type, REGCLASS)[1]
    for vector in VECTOR_TYPES:
        yield _cast(IMPLICIT, vector, array_of(vector.element or vector), identity, **same)
    yield _relabeling(NODE_TREE, TEXT)


def _spell_boolean(value: bool) -> str:
    return "true" if value else "false"


def text_cast(source: SqlType) -> Callable[[Value, Environment], str]:
    """What `value::text` does."""
    if source == BOOLEAN:
        return lambda value, environment: _spell_boolean(value)
    if source == CHAR:
        return lambda value, environment: without_padding(value)
    return formatter(source)


@cache
def _direct_casts() -> dict[tuple[SqlType, SqlType], _Cast]:
    casts = (*_number_casts(), *_datetime_casts(), *_string_casts(), *_identifier_casts())
    return {(cast[1].arguments[0], cast[1].result): cast for cast in casts}


@cache
def _json_casts() -> dict[tuple[SqlType, SqlType], _Cast]:
    from splicepy.values.json.conversion import casts

    return {(cast.arguments[0], cast.result): (context, cast) for cast, context in casts()}


def _over_elements(function: Function, source: SqlType, target: SqlType) -> Function:
    """A cast between arrays, from the cast between their elements."""
    from splicepy.values.shapes import reshaped

    def convert(*arguments: Value) -> Value:
        *environment, array = arguments
        call = partial(function.call, *environment)
        return reshaped(array, (None if each is None else call(each) for each in array))

    keeps_value = function.call is identity
    return replace(
        function,
        name=target.name,
        arguments=(source,),
        result=target,
        call=identity if keeps_value else convert,
        inline="{0}" if keeps_value else None,
        returns_null=False,
    )


def _record_cast(source: SqlType, target: SqlType) -> _Cast | None:
    """Field by field. It may also do no more than rename them."""
    if source.fields is None or target.fields is None or len(source.fields) != len(target.fields):
        return None
    context, steps = IMPLICIT, []
    for place, ((_, old), (_, new)) in enumerate(zip(source.fields, target.fields, strict=True)):
        if old.base != new.base:
            if (cast := _any_cast(old.base, new.base)) is None:
                return None
            context = max(context, cast[0])
            steps.append((place, cast[1]))
        if old != new and (fitter := modifier_cast(new, explicit=False)):
            context = max(context, ASSIGNMENT)
            steps.append((place, fitter))
    if not steps:
        return _relabeling(source, target)

    def convert(environment: Environment, record: Value) -> Value:
        fields = list(record)
        for place, step in steps:
            if fields[place] is not None:
                fields[place] = step.call(*[environment] * step.needs_environment, fields[place])
        return tuple(fields)

    volatility = max(step.volatility for _, step in steps)
    return _cast(context, source, target, convert, volatility=volatility, needs_environment=True)


def _relabeling(source: SqlType, target: SqlType) -> _Cast:
    return _cast(IMPLICIT, source, target, identity, can_fail=False, inline="{0}", relabels=True)


def _waits_for_a_row(type: SqlType) -> bool:
    """PostgreSQL folds no cast between text and these types, so an unreached one cannot fail."""
    parts = type.element, type.fields, type.labels
    return type == INTERVAL or any(part is not None for part in parts)


def _input_cast(source: SqlType, target: SqlType) -> _Cast:
    context = IMPLICIT if source == UNKNOWN else EXPLICIT
    if target in STRING_TYPES:
        return _cast(context, source, target, identity, can_fail=False, inline="{0}")
    parse: Callable[[str, Any], Value] = parser(target)
    if depends_on_environment(target):
        return _cast(context, source, target, lambda env, text: parse(text, env), **_ZONED)
    if source != UNKNOWN and _waits_for_a_row(target):
        return _cast(context, source, target, lambda env, text: parse(text, env), **_UNFOLDED)
    return _cast(context, source, target, lambda text: parse(text, None))


def _output_cast(source: SqlType, target: SqlType) -> _Cast:
    if source in PLAIN_FORMATTERS:
        return _cast(ASSIGNMENT, source, target, PLAIN_FORMATTERS[source], can_fail=False)
    write: Callable[[Value, Any], str] = formatter(source)
    if has_fixed_text(source) and not _waits_for_a_row(source):
        return _cast(ASSIGNMENT, source, target, lambda value: write(value, None), can_fail=False)
    options = _UNFOLDED if has_fixed_text(source) else _ZONED
    return _cast(
        ASSIGNMENT, source, target, lambda env, value: write(value, env), can_fail=False, **options
    )


_found: dict[tuple[SqlType, SqlType], _Cast] = {}


def _derived_cast(source: SqlType, target: SqlType) -> _Cast | None:
    if source == target or target == UNKNOWN:
        return None
    if source == UNKNOWN or source in _TEXTUAL:
        return _input_cast(source, target)
    if target in STRING_TYPES:
        return _output_cast(source, target)
    if target == NAME:
        write = text_cast(source)
        name = identifiers.read_name
        return _cast(ASSIGNMENT, source, NAME, lambda env, v: name(write(v, env)), **_ZONED)
    if source.element and target.element and target not in VECTOR_TYPES:
        cast = _any_cast(source.element, target.element)
        return cast and (cast[0], _over_elements(cast[1], source, target))
    if source.labels is not None and source.oid == target.oid:  # Before and after ALTER TYPE.
        return _relabeling(source, target)
    return (
        _json_casts().get((source, target))
        if source in JSON_TYPES
        else _record_cast(source, target)
    )


def _any_cast(source: SqlType, target: SqlType) -> _Cast | None:
    pair = source, target
    if cast := _found.get(pair) or _direct_casts().get(pair):
        return cast
    cast = _derived_cast(source, target)
    return cast and _found.setdefault(pair, cast)


def find_cast(source: SqlType, target: SqlType, context: Coercion) -> Function | None:
    """The cast between two different base types, if `context` allows one."""
    cast = _any_cast(source.base, target.base)
    return cast[1] if cast and cast[0] <= context else None


def _length_fitter(target: SqlType, explicit: bool) -> Callable[[str], str]:
    (length,) = target.modifiers
    width = length if target.oid == CHAR.oid else 0

    def fit(text: str) -> str:
        if len(text) <= length:
            return text.ljust(width)
        if explicit or len(text.rstrip(" ")) <= length:
            return text[:length]
        raise SqlState.STRING_DATA_RIGHT_TRUNCATION.error(
            f"value too long for type {format_type(target)}"
        )

    return fit


def _precision_fitter(target: SqlType) -> Callable[[Value], Value]:
    if has_interval_fields(target):
        from splicepy.values.interval_fields import truncated

        last_field = INTERVAL_FIELDS[target.modifiers[1]].split()[-1]
        if last_field != "second":
            return partial(truncated, last_field)
    digits = target.modifiers[0]
    unit: int = 10 ** (6 - digits) if digits >= 0 else 1

    def fit(microseconds: int) -> int:
        size = (abs(microseconds) + unit // 2) // unit * unit
        return size if microseconds >= 0 else -size

    if target.oid == TIMETZ.oid:
        return partial(zoned_times.with_clock, fit)
    if target.oid == INTERVAL.oid:
        return lambda span: checked_interval(span[0], span[1], fit(span[2]))
    return lambda moment: fit(moment) if gregorian.is_finite_timestamp(moment) else moment


_fitters: dict[tuple[SqlType, bool], Function] = {}


def modifier_cast(target: SqlType, explicit: bool) -> Function | None:
    """What fits a value to the length, precision or scale of `target`; None if it has none."""
    if not target.modifiers:
        return None
    base = target.base
    truncates = explicit and (base.element or base) in STRING_TYPES
    if found := _fitters.get((target, truncates)):
        return found
    if fitter := target.element and modifier_cast(target.element, explicit):
        return _fitters.setdefault((target, truncates), _over_elements(fitter, base, target))
    fit: Callable[[Value], Value]
    if base in STRING_TYPES:
        fit, can_fail = _length_fitter(target, explicit), not explicit
    elif base == NUMERIC:
        fit, can_fail = numerics.fitter(*target.modifiers), True
    else:
        fit, can_fail = _precision_fitter(target), base == INTERVAL
    function = Function(target.name, (base,), target, fit, can_fail=can_fail)
    return _fitters.setdefault((target, truncates), function)


def common_type(types: Sequence[SqlType], construct: str) -> SqlType:
    """The one type for the branches of a `construct` such as UNION or CASE."""
    known = [type.base for type in types if type != UNKNOWN]
    if not known:
        return TEXT
    if all(type == types[0] for type in types):
        return types[0]
    chosen = known[0]
    for type in known:
        if category(type) != category(chosen):
            raise SqlState.DATATYPE_MISMATCH.error(
                f"{construct} types {format_type(chosen)} and {format_type(type)} cannot be matched"
            )
        widens = find_cast(chosen, type, IMPLICIT) and not find_cast(type, chosen, IMPLICIT)
        if widens and chosen not in PREFERRED_TYPES:
            chosen = type
    for type in known:
        if type != chosen and not find_cast(type, chosen, IMPLICIT):
            if type.name == chosen.name == "record":
                raise unsupported(f"{construct} of records whose fields differ")
            raise SqlState.CANNOT_COERCE.error(
                f"{construct} could not convert type {format_type(type)} to {format_type(chosen)}"
            )
    return chosen
