"""Matching a statement's placeholders with the parameters passed for them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any, TypeAlias

from splicepy.errors import SqlState
from splicepy.sql.placeholders import number_placeholders

Parameters: TypeAlias = Sequence[Any] | Mapping[str, Any]

numbered = lru_cache(maxsize=1024)(number_placeholders)


def in_order(wanted: int | tuple[str, ...], given: Parameters) -> Sequence[object]:
    """The parameters as $1, $2, ..., for a count of `%s` or the names of `%(name)s`."""
    if (type(given) is tuple or type(given) is list) and len(given) == wanted:
        return given  # The usual case, spared the slow checks against abstract classes.
    if isinstance(given, Mapping):
        if isinstance(wanted, int):
            if wanted:
                raise SqlState.SYNTAX_ERROR.error("positional placeholders (%s) require a sequence")
            return ()
        if missing := [name for name in wanted if name not in given]:
            raise SqlState.UNDEFINED_PARAMETER.error(
                f"query parameter missing: {', '.join(missing)}"
            )
        return [given[name] for name in wanted]
    if isinstance(given, str | bytes) or not isinstance(given, Sequence):
        message = f"query parameters should be a sequence or a mapping, got {type(given).__name__}"
        raise SqlState.DATATYPE_MISMATCH.error(message)
    if not isinstance(wanted, int):
        raise SqlState.SYNTAX_ERROR.error("named placeholders require a mapping of parameters")
    if len(given) != wanted:
        message = f"the query has {wanted} placeholders but {len(given)} parameters were passed"
        raise SqlState.SYNTAX_ERROR.error(message)
    return given
