"""The routes."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from concurrent.futures import Executor
from importlib.metadata import version
from pathlib import Path

from fastapi import FastAPI, Request
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.responses import FileResponse, JSONResponse, PlainTextResponse, Response
from starlette.types import ASGIApp

from splicepy.catalog.catalog import Catalog
from splicepy.errors import Error, SqlState
from splicepy.server.http import description
from splicepy.server.http.failures import Refusal, error_response
from splicepy.server.http.formats import accepted_format
from splicepy.server.http.guard import guarded
from splicepy.server.http.logins import identify
from splicepy.server.http.metrics import MEDIA_TYPE, Metrics
from splicepy.server.http.queries import read_query
from splicepy.server.http.replies import Reply
from splicepy.server.http.visits import Visit, shutting_down
from splicepy.server.wire.server import Server
from splicepy.server.wire.startup import login_of

_MOST_BODY_BYTES = 16 << 20
_CONSOLE = Path(__file__).with_name("console")
# The system's own table may call a script something that browsers will not run.
_MEDIA_TYPES = {".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}
_log = logging.getLogger(__name__)


def make_app(server: Server, threads: Executor, hosts: Sequence[str]) -> ASGIApp:
    # FastAPI's pages for browsing the description would load their scripts from a CDN.
    app = FastAPI(
        title="splicepy", version=version("splicepy"), openapi_url=None, redirect_slashes=False
    )
    metrics = Metrics()
    assets = {each.name: each for each in _CONSOLE.iterdir() if each.suffix in _MEDIA_TYPES}

    def admit(request: Request) -> tuple[Catalog, str]:
        catalog = server.catalog()
        return catalog, identify(request.headers, server.policy, catalog, hosts)

    @app.post("/query", operation_id="query", openapi_extra=description.QUERY)
    async def query(request: Request) -> Response:
        """Run SQL in a session of its own."""
        catalog, user = await run_in_threadpool(admit, request)
        format = accepted_format(request.headers.get("accept", ""))
        asked = read_query(await _json_body(request))
        visit = Visit(server, threads, request, login_of(catalog, user, asked.settings))
        return Reply(visit, asked, server.descriptions, format)

    @app.get("/health", operation_id="health", openapi_extra=description.MAY_FAIL)
    def health() -> dict[str, str]:
        """Whether the database can be read. It needs no login."""
        if server.is_stopping:
            raise shutting_down()
        try:
            server.catalog()
        except Error as error:  # Its own message may name files and hosts.
            _log.warning("health check failed: %s", error.message)
            raise SqlState.CANNOT_CONNECT.error("the database cannot be read") from None
        return {"status": "ok"}

    @app.get(
        "/metrics",
        operation_id="metrics",
        summary="Metrics",
        response_class=PlainTextResponse,
        openapi_extra=description.NEEDS_LOGIN,
    )
    async def scrape(request: Request) -> Response:
        """Figures in Prometheus's text format."""
        catalog, user = await run_in_threadpool(admit, request)
        visit = Visit(server, threads, request, login_of(catalog, user, {}))
        return Response(await visit.run(metrics.scrape), media_type=MEDIA_TYPE)

    @app.get("/openapi.json", include_in_schema=False)
    async def openapi() -> Response:
        return JSONResponse(description.describe(app))

    @app.get("/", include_in_schema=False)
    async def console() -> Response:
        return FileResponse(_CONSOLE / "index.html", media_type="text/html")

    @app.get("/console/{name}", include_in_schema=False)
    async def asset(name: str) -> Response:
        if name not in assets:
            raise HTTPException(404)
        return FileResponse(assets[name], media_type=_MEDIA_TYPES[assets[name].suffix])

    @app.exception_handler(Error)
    async def report(request: Request, error: Error) -> Response:
        # Many clients ask without a password first, which is no failed login.
        if error.sqlstate[:2] == "28" and "authorization" in request.headers and request.client:
            _log.warning("%s:%d: %a", *request.client, error.message)
        return error_response(error)

    @app.exception_handler(HTTPException)
    async def report_route(request: Request, error: HTTPException) -> Response:
        hint = "/openapi.json lists the routes."
        response = error_response(Refusal(error.status_code, error.detail.lower(), hint))
        response.headers.update(error.headers or {})
        return response

    @app.exception_handler(Exception)
    async def report_bug(request: Request, error: Exception) -> Response:
        return error_response(SqlState.INTERNAL_ERROR.error("internal error"))  # uvicorn logs it.

    return metrics.measured(guarded(app), frozenset(("/query", "/health", "/metrics")))


async def _json_body(request: Request) -> bytes:
    media_type = request.headers.get("content-type", "").partition(";")[0]
    if media_type.strip().lower() != "application/json":
        raise Refusal(415, "the request must have Content-Type: application/json")
    body = bytearray()
    try:
        async for part in request.stream():
            body += part
            if len(body) > _MOST_BODY_BYTES:
                message = f"the request is longer than {_MOST_BODY_BYTES >> 20} MiB"
                raise Refusal(413, message, None, SqlState.PROGRAM_LIMIT_EXCEEDED)
    except ClientDisconnect:
        raise Refusal(400, "the request was cut short") from None
    return bytes(body)
