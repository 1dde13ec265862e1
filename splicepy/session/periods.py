"""Computing a cohort's period from the expressions in its statement."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from splicepy.catalog.objects import Period
from splicepy.errors import SqlState
from splicepy.executor.ddl.context import SchemaChange
from splicepy.session.preparing import Planning, types_of
from splicepy.sql.syntax.cohorts import Bounds
from splicepy.sql.syntax.queries import Cast, Query, Select, SelectItem, TypeName
from splicepy.values.datetime_output import format_date, format_timestamp
from splicepy.values.gregorian import is_finite_timestamp
from splicepy.values.types import DATE, TEXT, TIMESTAMP, TIMESTAMPTZ, format_type

if TYPE_CHECKING:
    from splicepy.session.session import Session

_TYPES = (DATE, TIMESTAMP, TIMESTAMPTZ)  # Each can hold the ones before it.


def period_of(
    session: Session,
    bounds: Bounds,
    parameters: Sequence[object],
    change: SchemaChange,
    type_name: str | None = None,
) -> Period:
    """Without `type_name` it has its bounds' type, which for bare strings is timestamptz."""

    def planned(bounds: Sequence[Cast] | Bounds) -> Planning:
        query, types = Query(Select(tuple(map(SelectItem, bounds)))), types_of(parameters)
        return Planning(query, types, parameters, session.host, change.catalog, change.run.view)

    given = {each.base for each in planned(bounds).columns.types} - {TEXT}
    for other in given.difference(_TYPES):
        raise SqlState.DATATYPE_MISMATCH.error(
            f"the bounds of a period must be dates or timestamps, not {format_type(other)}"
        )
    name = type_name or max(given, key=_TYPES.index, default=TIMESTAMPTZ).name
    planning = planned([Cast(each, TypeName(name)) for each in bounds])
    rows = session.run_program(planning.compile(), planning.binding.arguments, change.run).rows
    if len(rows) != 1:
        raise SqlState.CARDINALITY_VIOLATION.error("each bound of a period must be one value")
    if None in (values := rows[0]):
        raise SqlState.NULL_VALUE_NOT_ALLOWED.error("the bounds of a period must not be null")
    if values[0] >= values[1]:
        raise SqlState.INVALID_PARAMETER_VALUE.error("a period must start before it ends")
    return Period(name, *(_in_iso_form(each, name) for each in values))


def _in_iso_form(value: int, type_name: str) -> str:
    if type_name == DATE.name:
        return format_date(value)
    text = format_timestamp(value)
    has_zone = type_name == TIMESTAMPTZ.name and is_finite_timestamp(value)
    return text.removesuffix(" BC") + "+00" * has_zone + " BC" * text.endswith(" BC")
