"""The parts of the OpenAPI document that FastAPI cannot infer.

Its own reading of a body would turn exact numbers into floats, so msgspec does that, and gives
the schemas too.
"""

from __future__ import annotations

from typing import Any

import msgspec
from fastapi import FastAPI

from splicepy.server.http.failures import Failed
from splicepy.server.http.formats import Answer
from splicepy.server.http.queries import Query

(_QUERY, _ANSWER, _FAILED), _SCHEMAS = msgspec.json.schema_components(
    (Query, Answer, Failed), ref_template="#/components/schemas/{name}"
)
_TEXT = {"schema": {"type": "string"}}
_SECURITY: list[dict[str, list[str]]] = [{"password": []}, {}]  # A new database needs none.

MAY_FAIL = {
    "responses": {
        "default": {"description": "An error", "content": {"application/json": {"schema": _FAILED}}}
    }
}
NEEDS_LOGIN = {**MAY_FAIL, "security": _SECURITY}
QUERY = {
    "security": _SECURITY,
    "requestBody": {"required": True, "content": {"application/json": {"schema": _QUERY}}},
    "responses": {
        **MAY_FAIL["responses"],
        "200": {
            "description": "The result, in the format that the Accept header chooses",
            "content": {
                "application/json": {"schema": _ANSWER},
                "text/csv": _TEXT,
                "application/xml": _TEXT,
            },
        },
    },
}


def describe(app: FastAPI) -> dict[str, Any]:
    schemes = {"password": {"type": "http", "scheme": "basic"}}
    return {**app.openapi(), "components": {"schemas": _SCHEMAS, "securitySchemes": schemes}}
