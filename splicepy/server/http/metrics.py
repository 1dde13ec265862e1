"""Prometheus metrics: this process's own, and the database's as the scraping role may see them."""

from __future__ import annotations

from collections.abc import Iterator
from time import monotonic

from prometheus_client import (
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    ProcessCollector,
    generate_latest,
)
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from splicepy.errors import Error, SqlState
from splicepy.session.conversation import Conversation
from splicepy.values.types import Row

MEDIA_TYPE = "text/plain; version=0.0.4; charset=utf-8"
_BUCKETS = (0.005, 0.025, 0.1, 0.5, 2.5, 10, 60)
_JOB_LABELS = ("kind", "schema", "name")


def _of_jobs(figure: str) -> str:
    return " UNION ALL ".join(
        f"SELECT '{kind}', schema_name, name, {figure} FROM splicepy.{kind}s"
        for kind in ("aggregate", "publication", "sync")
    )


# Each has its help, its labels, and a query for their values and then its own.
_GAUGES = {
    "splicepy_sessions": (
        "Sessions, by state.",
        ("state",),
        "SELECT coalesce(state, 'unknown'), count(*) FROM pg_catalog.pg_stat_activity GROUP BY 1",
    ),
    "splicepy_cache_bytes": (
        "The size of the columnar cache.",
        ("tier",),
        "SELECT 'memory', coalesce(sum(memory_bytes), 0) FROM splicepy.cache"
        " UNION ALL SELECT 'disk', coalesce(sum(disk_bytes), 0) FROM splicepy.cache",
    ),
    "splicepy_lag_seconds": (
        "How far an aggregate's stored rows, a publication or a sync is behind.",
        _JOB_LABELS,
        _of_jobs("extract(epoch FROM lag)"),
    ),
    "splicepy_failing": (
        "Whether its last attempt to catch up failed.",
        _JOB_LABELS,
        _of_jobs("error IS NOT NULL"),
    ),
}


class Metrics:
    def __init__(self) -> None:
        registry = self._registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self._requests = Counter(
            "splicepy_http_requests", "Requests.", ("route", "status"), registry=registry
        )
        self._seconds = Histogram(
            "splicepy_http_request_seconds",
            "The time until a request's last byte.",
            ("route",),
            registry=registry,
            buckets=_BUCKETS,
        )

    def measured(self, app: ASGIApp, routes: frozenset[str]) -> ASGIApp:
        async def serve(scope: Scope, receive: Receive, send: Send) -> None:
            route = scope["path"] if scope["path"] in routes else "other"  # So labels stay few.
            began, status, is_whole = monotonic(), 0, False

            async def send_noting(message: Message) -> None:
                nonlocal status, is_whole
                status = message.get("status", status)
                is_whole = "body" in message and not message.get("more_body")
                await send(message)

            try:
                await app(scope, receive, send_noting)
            finally:
                self._requests.labels(route, status if is_whole else "cut").inc()
                self._seconds.labels(route).observe(monotonic() - began)

        return serve

    def scrape(self, session: Conversation) -> bytes:
        current = CollectorRegistry()
        for name, (help, labels, query) in _GAUGES.items():
            gauge = Gauge(name, help, labels, registry=current)
            for *values, figure in _visible_rows(session, query):
                if figure is not None:
                    gauge.labels(*values).set(figure)
        return generate_latest(self._registry) + generate_latest(current)


def _visible_rows(session: Conversation, query: str) -> Iterator[Row]:
    try:
        (result,) = session.execute(query)
        yield from result.rows
        while result.rest is not None:
            yield from session.fetch(result)
    except Error as error:
        if error.sqlstate != SqlState.INSUFFICIENT_PRIVILEGE:
            raise
