"""Run-time settings: what each accepts, and an immutable set of their values.

Values are kept as the text that SHOW prints.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from copy import copy
from typing import TypeAlias

from msgspec.structs import replace

from splicepy.access.identity import FIRST_IDENTITY, Identity
from splicepy.errors import Error, NotSupportedError, SqlState, unsupported
from splicepy.extras import require_extra
from splicepy.planner.physical.costs import Methods
from splicepy.sql.identifiers import MAX_NAME_BYTES, split_identifiers
from splicepy.sql.syntax.commands import TransactionModes
from splicepy.txn import ConflictMode, Isolation
from splicepy.values.zones import lookup_time_zone

Reader: TypeAlias = Callable[[str], str]  # Gives the value's usual spelling, or a ValueError.

MILLISECONDS = {"d": 86_400_000, "h": 3_600_000, "min": 60_000, "s": 1000, "ms": 1}
KILOBYTES = {"TB": 1 << 30, "GB": 1 << 20, "MB": 1 << 10, "kB": 1}
_DEBUG_LEVELS = ("debug5", "debug4", "debug3", "debug2", "debug1")
MESSAGE_LEVELS = (*_DEBUG_LEVELS, "log", "info", "notice", "warning", "error")
_BOOLEANS = {
    **dict.fromkeys(("on", "true", "yes", "1"), "on"),
    **dict.fromkeys(("off", "false", "no", "0"), "off"),
}
_OWN_NAME = r"(?!\d)\w[\w$]*(\.(?!\d)\w[\w$]*)+"
_QUANTITY = re.compile(r"\s*([0-9]{1,15}(?:\.[0-9]*)?)\s*([A-Za-z]*)\s*")


class _Unsupported(ValueError):
    """PostgreSQL takes the value, and splicepy does not."""


def amount(text: str, units: Mapping[str, int]) -> int:
    """A quantity such as "2s", in the smallest of the units."""
    found = _QUANTITY.fullmatch(text)
    if not found or (found[2] and found[2] not in units):
        raise ValueError(f"Give a number with one of the units {', '.join(units)}.")
    return round(float(found[1]) * units.get(found[2], 1))


def spell(number: int, units: Mapping[str, int]) -> str:
    return next(f"{number // n}{u}" for u, n in units.items() if number % n == 0) if number else "0"


def _quantity(units: Mapping[str, int], least: int = 0) -> Reader:
    def read(text: str) -> str:
        if not least <= (number := amount(text, units)) < 2**31:
            raise ValueError(f"The range is {spell(least, units)} to {spell(2**31 - 1, units)}.")
        return spell(number, units)

    return read


def _integer(least: int, most: int = 2**31 - 1) -> Reader:
    def read(text: str) -> str:
        if not re.fullmatch(r"\s*[+-]?[0-9]{1,15}\s*", text) or not least <= int(text) <= most:
            raise ValueError(f"Give a whole number from {least} to {most}.")
        return str(int(text))

    return read


def _boolean(text: str) -> str:
    """Any prefix that tells the words apart will do."""
    meanings = {value for word, value in _BOOLEANS.items() if word.startswith(text.lower())}
    return meanings.pop() if len(meanings) == 1 else _one_of("on", "off")(text)


def _message_level(text: str) -> str:
    return "debug2" if text.lower() == "debug" else _one_of(*MESSAGE_LEVELS)(text)


def _one_of(*choices: str) -> Reader:
    def read(text: str) -> str:
        if text.lower() not in choices:
            raise ValueError(f"Available values: {', '.join(choices)}.")
        return text.lower()

    return read


def _only(supported: str, read: Reader = str.lower) -> tuple[str, Reader]:
    def check(text: str) -> str:
        if read(text) != supported:
            raise _Unsupported
        return supported

    return supported, check


def _encoding(text: str) -> str:
    is_utf8 = re.sub("[^a-z0-9]", "", text.lower()) in ("utf8", "unicode", "sqlascii")
    return "UTF8" if is_utf8 else text


def _locale(text: str) -> str:
    return "C" if re.fullmatch(r"(?i)|c|posix|c\.utf-?8", text) else text


def _printable(text: str) -> str:
    """As PostgreSQL keeps an application's name: short, and each odd byte a question mark."""
    return re.sub(rb"[^ -~]", b"?", text.encode()[:MAX_NAME_BYTES]).decode()


def _date_style(text: str) -> str:
    orders = {"us": "MDY", "european": "DMY", "mdy": "MDY", "dmy": "DMY", "ymd": "YMD"}
    words = text.lower().replace(",", " ").split()
    if {"sql", "postgres", "german"}.intersection(words):
        raise _Unsupported
    if not words or any(word != "iso" and word not in orders for word in words):
        raise ValueError("Give ISO, and one of MDY, DMY and YMD.")
    return f"ISO, {next((orders[word] for word in words if word in orders), 'MDY')}"


def _interval_style(text: str) -> str:
    if text.lower() in ("sql_standard", "postgres_verbose"):
        raise _Unsupported
    return _one_of("postgres", "iso_8601")(text)


def _time_zone(text: str) -> str:
    zone = lookup_time_zone(text)
    if re.fullmatch(r"[+-]?[0-9]*\.?[0-9]+", text):  # Hours east, shown in POSIX's form.
        seconds = int(float(text) * 3600)
        parts = abs(seconds) // 3600, abs(seconds) // 60 % 60, abs(seconds) % 60
        size = ":".join(f"{part:02d}" for part in parts).removesuffix(":00").removesuffix(":00")
        return f"<-{size}>+{size}" if seconds < 0 else f"<+{size}>-{size}"
    return str(getattr(zone, "key", "UTC" if text.upper() == "UTC" else text))


def _search_path(text: str) -> str:
    split_identifiers(text)
    return text


def _float_digits(text: str) -> str:
    if int(text) < 1:
        raise _Unsupported
    return _one_of("1", "2", "3")(text)


def _synchronous_commit(text: str) -> str:
    return (
        text.lower()
        if text.lower() in ("local", "remote_write", "remote_apply")
        else _boolean(text)
    )


def _engine(text: str) -> str:
    if (name := _one_of("auto", "row", "columnar")(text)) == "columnar":
        require_extra("columnar", "the columnar engine")
    return name


_DURATION = "0", _quantity(MILLISECONDS)
DEFINITIONS: dict[str, tuple[str, Reader]] = {
    "application_name": ("", _printable),
    "broadcast_rows": ("50000", _integer(0)),
    "client_min_messages": ("notice", _message_level),
    "columnar_cost": ("20000", _integer(0)),
    "conflict_mode": ("wait", _one_of(*ConflictMode)),
    "datestyle": ("ISO, MDY", _date_style),
    "default_transaction_isolation": ("repeatable read", _one_of("read uncommitted", *Isolation)),
    "default_transaction_read_only": ("off", _boolean),
    "engine": ("auto", _engine),
    "fragment_cost": ("20000", _integer(0)),
    "fragment_priority": ("0", _integer(-1000, 1000)),
    "idle_in_transaction_session_timeout": _DURATION,
    "idle_session_timeout": _DURATION,
    "intervalstyle": ("postgres", _interval_style),
    "lock_timeout": _DURATION,
    "search_path": ('"$user", public', _search_path),
    "session_replication_role": ("origin", _one_of("origin", "replica", "local")),
    "statement_timeout": _DURATION,
    "synchronous_commit": ("on", _synchronous_commit),
    "timezone": ("UTC", _time_zone),
    "work_mem": ("256MB", _quantity(KILOBYTES, least=64)),
    "write_buffer": ("64MB", _quantity(KILOBYTES, least=1)),
    **{f"enable_{method}": ("on", _boolean) for method in Methods.__struct_fields__},
    # Clients and dumps set these. They are accepted with the values that change no result.
    "array_nulls": _only("on", _boolean),
    "bytea_output": _only("hex"),
    "check_function_bodies": ("on", _boolean),
    "client_encoding": _only("UTF8", _encoding),
    "deadlock_timeout": ("1s", _quantity(MILLISECONDS, least=1)),
    "default_table_access_method": _only("heap"),
    "default_tablespace": _only(""),
    "default_transaction_deferrable": ("off", _boolean),
    "default_with_oids": _only("off", _boolean),
    "effective_cache_size": ("4GB", _quantity(KILOBYTES, least=8)),
    "escape_string_warning": ("on", _boolean),
    "extra_float_digits": ("1", _float_digits),
    "jit": ("off", _boolean),
    "maintenance_work_mem": ("64MB", _quantity(KILOBYTES, least=1024)),
    "max_parallel_workers_per_gather": ("2", _integer(0, 1024)),
    "password_encryption": _only("scram-sha-256"),
    "plan_cache_mode": ("auto", _one_of("auto", "force_generic_plan", "force_custom_plan")),
    "row_security": ("on", _boolean),
    "standard_conforming_strings": _only("on", _boolean),
    "synchronize_seqscans": ("on", _boolean),
    "temp_buffers": ("8MB", _quantity(KILOBYTES, least=800)),
    "transaction_timeout": _only("0"),
    "xmloption": ("content", _one_of("content", "document")),
    **{f"lc_{kind}": _only("C", _locale) for kind in ("messages", "monetary", "numeric", "time")},
}
FIXED = {
    "in_hot_standby": "off",
    "integer_datetimes": "on",
    "lc_collate": "C",
    "lc_ctype": "C",
    "max_function_args": "100",
    "max_identifier_length": "63",
    "max_index_keys": "32",
    "server_encoding": "UTF8",
    "server_version": "15.0",
    "server_version_num": "150000",
}
TRANSACTION_MODES = ("transaction_isolation", "transaction_read_only")
# The others are in lower case.
SPELLINGS = {"datestyle": "DateStyle", "intervalstyle": "IntervalStyle", "timezone": "TimeZone"}


def isolation_named(name: str) -> Isolation:
    return Isolation.READ_COMMITTED if name == "read uncommitted" else Isolation(name)


def unknown_setting(name: str) -> Error:
    return SqlState.UNDEFINED_OBJECT.error(f'unrecognized configuration parameter "{name}"')


def read_value(name: str, text: str, read: Reader) -> str:
    try:
        return read(text)
    except _Unsupported:
        raise unsupported(f'the value "{text}" for parameter "{name}"') from None
    except (ValueError, Error) as error:
        if isinstance(error, NotSupportedError) and error.hint:
            raise
        message = f'invalid value for parameter "{name}": "{text}"'
        hint = str(error) if str(error).endswith(".") else None
        raise SqlState.INVALID_PARAMETER_VALUE.error(message, hint=hint) from None


class Settings:
    def __init__(
        self,
        changes: Mapping[str, str],
        identity: Identity = FIRST_IDENTITY,
        start: Mapping[str, str] | None = None,
    ) -> None:
        self.identity = identity
        self._start = start or {}  # What RESET goes back to, where that is not the default.
        values = {name: default for name, (default, _) in DEFINITIONS.items()}
        self.values = values = {**values, **FIXED, **changes}
        self.search_path = tuple(split_identifiers(values["search_path"]))
        self.time_zone = lookup_time_zone(values["timezone"])
        self.date_order = values["datestyle"][-3:]
        self.methods = Methods(*(values[f"enable_{m}"] == "on" for m in Methods.__struct_fields__))
        self.isolation = isolation_named(values["default_transaction_isolation"])
        self.read_only = values["default_transaction_read_only"] == "on"
        self.is_replica = values["session_replication_role"] == "replica"
        self.conflict_mode = ConflictMode(values["conflict_mode"])
        self.synchronous_commit = values["synchronous_commit"] != "off"
        self.work_mem_bytes = amount(values["work_mem"], KILOBYTES) << 10
        self.write_buffer_bytes = amount(values["write_buffer"], KILOBYTES) << 10
        self.statement_timeout_seconds = self._seconds("statement_timeout")
        self.lock_timeout_seconds = self._seconds("lock_timeout")
        self.idle_timeout_seconds = self._seconds("idle_in_transaction_session_timeout")
        self.idle_session_seconds = self._seconds("idle_session_timeout")
        self.fragment_cost = int(values["fragment_cost"])
        self.broadcast_rows = int(values["broadcast_rows"])
        self.engine, self.columnar_cost = values["engine"], int(values["columnar_cost"])
        # Everything here that a plan depends on.
        choices = (
            self.methods,
            self.fragment_cost,
            self.broadcast_rows,
            self.engine,
            self.columnar_cost,
        )
        styles = values["timezone"], self.date_order, values["intervalstyle"]
        self._choices = repr((self.search_path, styles, choices))
        self.plan_key = f"{identity.user}{self._choices}"  # Privileges are checked in planning.

    def _seconds(self, name: str) -> float:
        return amount(self.values[name], MILLISECONDS) / 1000

    def changed(self, name: str, text: str | None) -> Settings:
        """With one value changed; None means its default. A dotted name is the user's own."""
        if name in FIXED:
            raise SqlState.CANT_CHANGE_RUNTIME_PARAM.error(f'parameter "{name}" cannot be changed')
        if name not in DEFINITIONS and "." not in name:
            raise unknown_setting(name)
        if "." in name and not re.fullmatch(_OWN_NAME, name):
            raise SqlState.INVALID_NAME.error(f'invalid configuration parameter name "{name}"')
        default, read = DEFINITIONS.get(name, ("", str))
        value = self._start.get(name, default) if text is None else read_value(name, text, read)
        return Settings({**self.values, name: value}, self.identity, self._start)

    def acting(self, identity: Identity) -> Settings:
        settings = copy(self)
        settings.identity, settings.plan_key = identity, f"{identity.user}{self._choices}"
        return settings

    def as_start(self) -> Settings:
        """The same values, as those that RESET goes back to."""
        identity = replace(self.identity, first_role=self.identity.role)
        return Settings(self.values, identity, self.values)

    def reset(self) -> Settings:
        """After RESET ALL, which changes no role. The user's own settings stay known, but empty."""
        own = {name: "" for name in self.values if "." in name}
        return Settings({**own, **self._start}, self.identity, self._start)


def read_transaction_mode(settings: Settings, name: str, text: str | None) -> TransactionModes:
    """What setting one of TRANSACTION_MODES asks for; None means the default."""
    default = f"default_{name}"
    value = (settings if text is None else settings.changed(default, text)).values[default]
    is_level = name == "transaction_isolation"
    return TransactionModes(value) if is_level else TransactionModes(read_only=value == "on")
