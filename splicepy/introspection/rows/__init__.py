"""The rows of the system relations. One that no module fills is empty: there are no such things."""

from splicepy.introspection.rows import (  # noqa: F401
    activity,
    dependencies,
    fixtures,
    foreign,
    relations,
    roles,
    routines,
    standard_constraints,
    standard_privileges,
    standard_routines,
    standard_tables,
)
from splicepy.introspection.rows.filling import indexed_rows, rows_of

__all__ = ["indexed_rows", "rows_of"]
