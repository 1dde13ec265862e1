"""COPY's options, checked against one another and against its direction."""

from __future__ import annotations

import re
from collections.abc import Sequence

from msgspec import Struct

from splicepy.errors import SqlState, unsupported
from splicepy.importer.files import kind_of_name
from splicepy.importer.options import CHOICES, Dialect, ImportOptions, Policy
from splicepy.sql.identifiers import split_identifiers

TEXT_DIALECT = Dialect("\t", r"\N", "", "", backslashes=True)
_FORMATS = ("text", "binary", *CHOICES["format"])
_FORCING = ("force_quote", "force_not_null", "force_null")
_CSV_ONLY = ("quote", "escape", *_FORCING)
_INWARD = ("on_conflict", "key", "max_bad", "bad_file", "force_not_null", "force_null")
_WITH_TEXT = ("format", "delimiter", "null", "encoding", "compression", *_CSV_ONLY, *_INWARD)
_TRUE, _FALSE = ("on", "true", "1"), ("off", "false", "0")
_refused = SqlState.FEATURE_NOT_SUPPORTED.error
_invalid = SqlState.INVALID_PARAMETER_VALUE.error


class CopyOptions(Struct, frozen=True, kw_only=True):
    format: str
    compression: str | None
    dialect: Dialect
    header: bool
    header_must_match: bool
    for_spreadsheet: bool
    encoding: str  # As Python names it.
    forced: dict[str, str]  # Each FORCE option, with its list of columns or "*".
    policy: Policy
    by_name: ImportOptions | None  # If the data names its columns, it is read as import reads it.

    def forced_places(self, option: str, columns: Sequence[str]) -> tuple[int, ...]:
        given = self.forced.get(option, "")
        if given == "*":
            return tuple(range(len(columns)))
        names = split_identifiers(given)
        for name in names:
            if name not in columns:
                message = f'{option.upper()} column "{name}" not referenced by COPY'
                raise SqlState.INVALID_COLUMN_REFERENCE.error(message)
        return tuple(map(columns.index, names))


def read_copy_options(
    options: Sequence[tuple[str, str | None]], inward: bool, file: str | None = None
) -> CopyOptions:
    given = dict(options)
    if len(given) < len(options):
        raise SqlState.SYNTAX_ERROR.error("conflicting or redundant options")
    header = _word("header", given.pop("header", "off"), "match", "names")
    for_spreadsheet = _word("spreadsheet", given.pop("spreadsheet", "off")) in _TRUE
    _word("freeze", given.pop("freeze", "off"))  # A hint about PostgreSQL's own storage.
    texts = {name: _text(name, value) for name, value in given.items()}
    named_format, named_compression = kind_of_name(file or "")
    form = texts.get("format", "parquet" if named_format == "parquet" else "text")
    if form not in _FORMATS:
        raise _invalid(f'COPY format "{form}" not recognized')
    is_csv, is_lined = form in ("csv", "tsv"), form in ("csv", "tsv", "text")
    for name in texts:
        if not is_lined and name in ("delimiter", "null"):
            message = f"cannot specify {name.upper()} in {form.upper()} mode"
            raise SqlState.SYNTAX_ERROR.error(message)
        if not is_csv and name in _CSV_ONLY:
            raise _refused(f"COPY {name} available only in CSV mode")
        if name == "force_quote" if inward else name in _INWARD:
            raise _refused(f"COPY {name} only available using COPY {'TO' if inward else 'FROM'}")
    if not is_lined and header not in _FALSE:
        raise _refused(f"cannot specify HEADER in {form.upper()} mode")
    if header in ("match", "names") and not inward:
        raise _refused(f'cannot use "{header}" with HEADER in COPY TO')
    if for_spreadsheet and (inward or not is_csv):
        raise _refused("COPY spreadsheet available only using COPY TO in CSV mode")
    if header == "names" and (not is_csv or texts.keys() & {"escape", *_FORCING}):
        raise _refused("HEADER names available only in CSV mode, without ESCAPE or FORCE options")
    if is_csv:
        quote, delimiter = texts.get("quote", '"'), "," if form == "csv" else "\t"
        delimiter, null = texts.get("delimiter", delimiter), texts.get("null", "")
        dialect = Dialect(delimiter, null, quote, texts.get("escape", quote))
    else:
        delimiter, null = texts.get("delimiter", "\t"), texts.get("null", TEXT_DIALECT.null)
        dialect = Dialect(delimiter, null, "", "", backslashes=True)
    reading = ImportOptions(
        format=form if form in CHOICES["format"] else None,
        compression=texts.get("compression"),
        encoding="utf-8" if form == "binary" else _encoding(texts.get("encoding", "utf8")),
        delimiter=texts.get("delimiter"),
        quote=texts.get("quote", '"'),
        null=texts.get("null", ""),
    )
    is_by_name = inward and (header == "names" or form in ("jsonl", "parquet"))
    return CopyOptions(
        format=form,
        compression=reading.compression or (None if inward else named_compression),
        dialect=dialect,
        header=header not in _FALSE,
        header_must_match=header == "match",
        for_spreadsheet=for_spreadsheet,
        encoding=reading.encoding,
        forced={name: texts[name] for name in _FORCING if name in texts},
        policy=_policy(texts),
        by_name=reading if is_by_name else None,
    )


def _policy(texts: dict[str, str]) -> Policy:
    action, limit = texts.get("on_conflict", "error"), texts.get("max_bad", "0")
    if action not in ("error", "update"):
        raise _invalid('on_conflict must be "error" or "update"')
    if not re.fullmatch("[0-9]{1,18}", limit):
        raise _invalid("max_bad must be a number of rows")
    if "key" in texts and action != "update":
        raise _invalid("key has a meaning only with on_conflict update")
    return Policy(
        upsert=action == "update",
        key=tuple(split_identifiers(texts.get("key", ""))),
        max_bad=int(limit),
        bad_file=texts.get("bad_file"),
    )


def _text(name: str, value: str | None) -> str:
    if name not in _WITH_TEXT:
        raise SqlState.SYNTAX_ERROR.error(f'option "{name}" not recognized')
    if value is None:
        raise SqlState.SYNTAX_ERROR.error(f"{name} requires a parameter")
    if name in ("delimiter", "quote", "escape") and len(value.encode(errors="replace")) != 1:
        raise _refused(f"COPY {name} must be a single one-byte character")
    return value


def _word(name: str, value: str | None, *others: str) -> str:
    word = "on" if value is None else value.lower()
    if word not in (*_TRUE, *_FALSE, *others):
        choices = "".join(f' or "{other}"' for other in others)
        raise SqlState.SYNTAX_ERROR.error(f"{name} requires a Boolean value{choices}")
    return word


def _encoding(name: str) -> str:
    plain = re.sub("[^a-z0-9]", "", name.lower())
    if plain in ("utf8", "unicode", "sqlascii"):
        return "utf-8"
    if re.fullmatch("latin([1-9]|10)", plain):
        return plain
    if found := re.fullmatch("iso8859([1-9]|10|1[3-6])", plain):
        return f"iso8859-{found[1]}"
    if found := re.fullmatch("win(?:dows)?(125[0-8]|866|874)", plain):
        return f"cp{found[1]}"
    raise unsupported(f'COPY in encoding "{name}"')
