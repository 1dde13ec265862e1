"""A dataset's Delta Lake log: the list of its files, which changes only by whole commits."""

from __future__ import annotations

import json
import os
import re
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import takewhile
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import pyarrow as pa
from deltalake import DeltaTable, Schema
from deltalake.exceptions import CommitFailedError, TableNotFoundError
from deltalake.transaction import AddAction, CommitProperties, RemoveAction, Transaction
from msgspec import Struct

from splicepy.catalog.locations import concealed, shown_url
from splicepy.catalog.objects import Dataset, Table
from splicepy.errors import Error, SqlState, unsupported
from splicepy.external.arrays import portable_type
from splicepy.importer.files import Place
from splicepy.importer.parquet import sql_type
from splicepy.storage.directory import sync_path
from splicepy.storage.forking import require_first_user
from splicepy.values.types import TEXT, format_type

TYPE_NOTE = "splicepy.type"  # On each field of the schema, for whoever attaches the dataset.
# deltalake's names for the options that fsspec's S3 file system takes.
_S3_OPTIONS = {
    "key": "aws_access_key_id",
    "secret": "aws_secret_access_key",
    "token": "aws_session_token",
    "region": "aws_region",
    "endpoint_url": "aws_endpoint_url",
    "anon": "aws_skip_signature",
}
_WRITER, _APPENDS = "splicepy.writer", "splicepy.appends"  # In a commit's notes.
_KNOWN_FEATURES = {"timestampNtz", "appendOnly", "invariants"}
_COLOURS = re.compile(r"\x1b\[[0-9;]*m")
_DATA_FILE = re.compile(r"([^/]*=[^/]*/)*part-[0-9a-f]{32}\.parquet")
_NETWORK_OPTIONS = {"max_retries": "3", "retry_timeout": "30s"}


class DataFile(Struct, frozen=True):
    path: str  # Below the dataset's location.
    size: int
    rows: int
    partition: dict[str, str | None]


def place_of(dataset: Dataset) -> Place:
    return Place(dataset.location, dict(dataset.options))


def arrow_schema(table: Table) -> Any:
    return pa.schema(
        pa.field(c.name, portable_type(c.type), not c.not_null, {TYPE_NOTE: format_type(c.type)})
        for c in table.columns
    )


class Log:
    """One version of it, by default the newest."""

    def __init__(self, dataset: Dataset, version: int | None = None) -> None:
        self._place = place_of(dataset)
        with _errors(self._place, "read"):
            self._table = DeltaTable(_uri(self._place), version, _storage_options(self._place))
            self.version: int = self._table.version()
            protocol = self._table.protocol()
        features = {*(protocol.reader_features or ()), *(protocol.writer_features or ())}
        if features - _KNOWN_FEATURES or protocol.min_writer_version in (3, 4, 5, 6):
            named = ", ".join(sorted(features - _KNOWN_FEATURES)) or "constraints or change feeds"
            raise unsupported(f"a Delta table that uses {named}")

    @classmethod
    def find(cls, dataset: Dataset) -> Log | None:
        place_of(dataset).reach()  # deltalake alone would make one whose files we cannot open.
        try:
            return cls(dataset)
        except Error as error:
            if error.sqlstate == SqlState.UNDEFINED_FILE:
                return None
            raise

    @classmethod
    def create(cls, dataset: Dataset, table: Table) -> Log:
        place = place_of(dataset)
        with _errors(place, "create"):
            DeltaTable.create(
                _uri(place),
                arrow_schema(table),
                partition_by=[table.column(each).name for each in dataset.partition_by],
                configuration={"delta.appendOnly": "true"},
                storage_options=_storage_options(place),
            )
            (log := cls(dataset))._sync(-1)
        return log

    @property
    def schema(self) -> Any:
        return pa.schema(self._table.schema().to_arrow())

    @property
    def partition_names(self) -> list[str]:
        return self._table.metadata().partition_columns

    def columns(self) -> dict[str, tuple[str, bool]]:
        """Each one's SQL type, and whether it is NOT NULL."""
        columns = {}
        for field in self.schema:
            noted = (field.metadata or {}).get(TYPE_NOTE.encode(), b"").decode().strip('"')
            type = noted or format_type(sql_type(field.type) or TEXT)
            columns[field.name] = type, not field.nullable
        return columns

    def misfit(self, table: Table, whole: bool) -> str | None:
        """What keeps the table's rows out of it. Unless `whole`, it may have further columns."""

        def types(schema: Schema) -> dict[str, object]:
            return {each["name"]: each["type"] for each in json.loads(schema.to_json())["fields"]}

        ours, theirs = types(Schema.from_arrow(arrow_schema(table))), types(self._table.schema())
        for name in (*ours, *theirs):
            column, is_nullable = (
                table.find_column(name),
                name in theirs and self.schema.field(name).nullable,
            )
            if column is None and is_nullable and not whole:
                continue
            if (
                column is None
                or ours[name] != theirs.get(name)
                or not (is_nullable or column.not_null)
            ):
                return f'column "{name}"'
        assert isinstance(table.external, Dataset)
        keys = [table.column(each).name for each in table.external.partition_by]
        return None if keys == self.partition_names else "its partitions"

    def require_fit(self, table: Table, whole: bool = False) -> None:
        if misfit := self.misfit(table, whole):
            raise SqlState.OBJECT_NOT_IN_PREREQUISITE_STATE.error(
                f'the Delta table of dataset "{table.name}" has changed in {misfit}',
                hint="Drop the dataset, and create it again without a list of columns.",
            )

    def appends_since(self, version: int, writer: str) -> list[tuple[int, list[str]]]:
        """Each later version that this writer published, oldest first, with its appends."""
        with _errors(self._place, "read"):
            commits = list(takewhile(lambda each: each["version"] > version, self._table.history()))
        return [
            (each["version"], each[_APPENDS].split())
            for each in reversed(commits)
            if each["version"] <= self.version and each.get(_WRITER) == writer
        ]

    def files(self) -> list[DataFile]:
        with _errors(self._place, "read"):
            actions = pa.table(self._table.get_add_actions(flatten=True))
        texts = {
            name: actions.column(f"partition.{name}").cast(pa.string()).to_pylist()
            for name in (self.partition_names if actions.num_rows else ())
        }
        wanted = ("modification_time", "path", "size_bytes", "num_records")
        listed = zip(*(actions.column(name).to_pylist() for name in wanted), strict=True)
        return [
            DataFile(unquote(path), size, rows or 0, {name: texts[name][n] for name in texts})
            for n, (_, path, size, rows) in sorted(enumerate(listed), key=lambda each: each[1][:2])
        ]

    def has_append(self, name: str) -> bool:
        with _errors(self._place, "read"):
            return self._table.transaction_version(name) is not None

    def commit(
        self,
        added: Sequence[DataFile],
        appends: Sequence[str] = (),
        writer: str = "",
        merged: Sequence[DataFile] = (),
    ) -> None:
        """Add the files of some appends, or else those that hold the rows of `merged`."""
        now, is_new = time.time_ns() // 1_000_000, not merged
        actions: list[AddAction | RemoveAction] = [
            AddAction(f.path, f.size, f.partition, now, is_new, json.dumps({"numRecords": f.rows}))
            for f in added
        ]
        actions += [RemoveAction(f.path, False, now, f.size, f.partition) for f in merged]
        properties = CommitProperties(
            {_WRITER: writer, _APPENDS: " ".join(appends)},
            app_transactions=[Transaction(name, 1) for name in appends],
        )
        with _errors(self._place, "write"):
            table, before = self._table, self.version
            table.create_write_transaction(
                actions,
                "append",
                table.schema(),
                self.partition_names,
                commit_properties=properties,
            )
            table.update_incremental()
            self.version = table.version()
            self._sync(before)

    def sync(self) -> None:
        with _errors(self._place, "write"):
            self._sync(self.version - 1)

    def remove_unused(self) -> None:
        """Delete the data files that no version has needed for the table's retention, a week."""
        with _errors(self._place, "write"):
            system, root = self._place.reach()
            for path in self._table.vacuum(dry_run=True, full=True):
                if _DATA_FILE.fullmatch(path):  # Anything else there is someone's own.
                    system.rm_file(f"{root}/{path}")

    def _sync(self, before: int) -> None:
        """deltalake leaves a local commit in the operating system's buffers."""
        if self._place.is_local:
            folder = Path(self._place.url, "_delta_log")
            for version in range(before + 1, self.version + 1):
                sync_path(folder / f"{version:020}.json")
            for each in (folder, *folder.parents[:2]):
                sync_path(each)


def _uri(place: Place) -> str:
    return Path(place.url).as_uri() if place.is_local else place.url


def _storage_options(place: Place) -> dict[str, str]:
    if not place.url.startswith(("s3://", "s3a://")):
        return dict(place.options)
    options: Mapping[str, str] = {_S3_OPTIONS.get(k, k): v for k, v in place.options.items()}
    endpoint = options.get("aws_endpoint_url") or os.environ.get("AWS_ENDPOINT_URL", "")
    return {
        **_NETWORK_OPTIONS,
        "allow_http": str(endpoint.startswith("http://")).lower(),
        **options,
    }


@contextmanager
def _errors(place: Place, action: str) -> Iterator[None]:
    require_first_user("datasets")
    try:
        yield
    except (Error, MemoryError):
        raise
    except Exception as error:
        state, reason = SqlState.IO_ERROR, concealed(str(error), place.url, place.options)
        if isinstance(error, TableNotFoundError):
            state, reason = SqlState.UNDEFINED_FILE, "it has no Delta log"
        elif "NoSuchBucket" in reason:
            state, reason = SqlState.UNDEFINED_FILE, "there is no such bucket"
        elif isinstance(error, CommitFailedError) and "oncurrent" in reason:
            state = SqlState.SERIALIZATION_FAILURE
        reason = " ".join(_COLOURS.sub("", reason).split())
        message = f'could not {action} the dataset at "{shown_url(place.url)}": {reason}'
        raise state.error(message) from None
