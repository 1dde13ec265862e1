"""Functions that ask or change the session: settings, sequences and sleep."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import cache

from splicepy.errors import SqlState
from splicepy.values.nan import FLOAT_NAN
from splicepy.values.reserved_words import DATABASE_NAME
from splicepy.values.routines import Environment, Function, Volatility, contextual
from splicepy.values.types import (
    BIGINT,
    BOOLEAN,
    DOUBLE,
    INTEGER,
    NAME,
    REGCLASS,
    TEXT,
    VOID,
    SqlType,
    Value,
)


@cache
def _version() -> str:
    from importlib.metadata import version

    return f"PostgreSQL 15.0 (splicepy {version('splicepy')})"


def _sleep(environment: Environment, seconds: float) -> str:
    if seconds > 0 and seconds is not FLOAT_NAN:
        environment.sleep(seconds)
    return ""


def _setting(environment: Environment, name: str, missing_ok: bool = False) -> str | None:
    return environment.setting(name, missing_ok)


def _set_config(
    environment: Environment, name: str | None, value: str | None, local: bool | None
) -> str:
    if name is None:
        raise SqlState.NULL_VALUE_NOT_ALLOWED.error("SET requires parameter name")
    return environment.change_setting(name, value, bool(local))


def _set_value(environment: Environment, sequence: int, value: int, is_called: bool = True) -> int:
    return environment.set_value(sequence, value, is_called)


def _by_name_or_id(name: str, call: Callable[..., int], *rest: SqlType) -> Iterator[Function]:
    def by_name(environment: Environment, sequence: str, *values: Value) -> int:
        return call(environment, environment.sequence_id(sequence), *values)

    for oid in (BIGINT, INTEGER, REGCLASS):
        yield contextual(name, (oid, *rest), BIGINT, call, Volatility.WRITES)
    yield contextual(name, (TEXT, *rest), BIGINT, by_name, Volatility.WRITES)


def routines() -> Iterator[Function]:
    stable, writes = Volatility.STABLE, Volatility.WRITES
    yield Function("version", (), TEXT, _version, can_fail=False, volatility=stable)
    for name in ("current_database", "current_catalog"):
        yield Function(name, (), NAME, lambda: DATABASE_NAME, can_fail=False, volatility=stable)
    for name in ("current_user", "current_role", "user"):
        yield contextual(name, (), NAME, lambda env: env.inquire("current_user"))
    yield contextual("session_user", (), NAME, lambda env: env.inquire("session_user"))
    yield contextual(
        "current_schema", (), NAME, lambda env: env.current_schema(), returns_null=True
    )
    yield contextual("pg_trigger_depth", (), INTEGER, lambda env: env.trigger_depth)
    yield contextual("pg_sleep", (DOUBLE,), VOID, _sleep, Volatility.VOLATILE)
    yield contextual("current_setting", (TEXT,), TEXT, _setting)
    yield contextual("current_setting", (TEXT, BOOLEAN), TEXT, _setting, returns_null=True)
    yield contextual("set_config", (TEXT, TEXT, BOOLEAN), TEXT, _set_config, writes, strict=False)
    yield from _by_name_or_id("nextval", lambda env, sequence: env.next_value(sequence))
    yield from _by_name_or_id("currval", lambda env, sequence: env.current_value(sequence))
    yield from _by_name_or_id("setval", _set_value, BIGINT)
    yield from _by_name_or_id("setval", _set_value, BIGINT, BOOLEAN)
    yield contextual("lastval", (), BIGINT, lambda env: env.current_value(None), writes)
