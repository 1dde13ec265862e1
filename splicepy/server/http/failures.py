"""Errors as HTTP gives them: a status for the kind, and a body with the SQLSTATE."""

from __future__ import annotations

import msgspec
from msgspec import Struct
from starlette.responses import Response

from splicepy.errors import Error, SqlState

# By code, or else by class. Not 408 for a time-out, since browsers repeat a request that gets it.
_STATUSES = {
    "28": 401,
    "42501": 403,
    **dict.fromkeys(("23", "40", "55P03", "57014"), 409),
    **dict.fromkeys(("58", "XX", "08007", "40003"), 500),
    **dict.fromkeys(("08", "53", "57"), 503),
}


class Refusal(Error):
    """A fault of the request itself, which has a status of its own."""

    def __init__(
        self,
        status: int,
        message: str,
        hint: str | None = None,
        sqlstate: SqlState = SqlState.PROTOCOL_VIOLATION,
    ) -> None:
        super().__init__(message, hint=hint)
        self.status, self.sqlstate = status, sqlstate.value


class Failure(Struct, omit_defaults=True):
    """PostgreSQL's fields of an error. `position` counts characters of the SQL, from 1."""

    sqlstate: str
    message: str
    detail: str | None = None
    hint: str | None = None
    context: str | None = None
    position: int | None = None
    table: str | None = None
    column: str | None = None
    constraint: str | None = None


class Failed(Struct):
    error: Failure


def failure_of(error: Error) -> Failure:
    return Failure(*(getattr(error, name) for name in Failure.__struct_fields__))


def error_response(error: Error) -> Response:
    code = error.sqlstate
    usual = _STATUSES.get(code) or _STATUSES.get(code[:2], 400)
    status = error.status if isinstance(error, Refusal) else usual
    challenge = {"WWW-Authenticate": 'Basic realm="splicepy", charset="UTF-8"'}
    body = msgspec.json.encode(Failed(failure_of(error))) + b"\n"
    return Response(body, status, challenge if status == 401 else None, "application/json")
