"""COPY's options, checked against one another and against its direction."""

from __future__ import annotations

import re
from collections.abc import Sequence

from msgspec import Struct

from splicepy.errors import SqlState, unsupported
from splicepy.importer.options import Dialect
from splicepy.sql.identifiers import split_identifiers

TEXT_DIALECT = Dialect("\t", r"\N", "", "", backslashes=True)
_FORCING = ("force_quote", "force_not_null", "force_null")
_CSV_ONLY = ("quote", "escape", *_FORCING)
_WITH_TEXT = ("format", "delimiter", "null", "encoding", *_CSV_ONLY)
_TRUE, _FALSE = ("on", "true", "1"), ("off", "false", "0")
_refused = SqlState.FEATURE_NOT_SUPPORTED.error


class CopyOptions(Struct, frozen=True, kw_only=True):
    dialect: Dialect
    binary: bool
    header: bool
    header_must_match: bool
    encoding: str  # As Python names it.
    forced: dict[str, str]  # Each FORCE option, with its list of columns or "*".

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


def read_copy_options(options: Sequence[tuple[str, str | None]], inward: bool) -> CopyOptions:
    given = dict(options)
    if len(given) < len(options):
        raise SqlState.SYNTAX_ERROR.error("conflicting or redundant options")
    header = _word("header", given.pop("header", "off"), "match")
    _word("freeze", given.pop("freeze", "off"))  # A hint about PostgreSQL's own storage.
    texts = {name: _text(name, value) for name, value in given.items()}
    form = texts.get("format", "text")
    if form not in ("text", "csv", "binary"):
        raise SqlState.INVALID_PARAMETER_VALUE.error(f'COPY format "{form}" not recognized')
    for name in texts:
        if form == "binary" and name in ("delimiter", "null"):
            raise SqlState.SYNTAX_ERROR.error(f"cannot specify {name.upper()} in BINARY mode")
        if form != "csv" and name in _CSV_ONLY:
            raise _refused(f"COPY {name} available only in CSV mode")
        if name in _FORCING and inward == (name == "force_quote"):
            raise _refused(f"COPY {name} only available using COPY {'TO' if inward else 'FROM'}")
    if form == "binary" and header not in _FALSE:
        raise _refused("cannot specify HEADER in BINARY mode")
    if header == "match" and not inward:
        raise _refused('cannot use "match" with HEADER in COPY TO')
    if form == "csv":
        quote = texts.get("quote", '"')
        delimiter, null = texts.get("delimiter", ","), texts.get("null", "")
        dialect = Dialect(delimiter, null, quote, texts.get("escape", quote))
    else:
        delimiter, null = texts.get("delimiter", "\t"), texts.get("null", TEXT_DIALECT.null)
        dialect = Dialect(delimiter, null, "", "", backslashes=True)
    return CopyOptions(
        dialect=dialect,
        binary=form == "binary",
        header=header not in _FALSE,
        header_must_match=header == "match",
        encoding="utf-8" if form == "binary" else _encoding(texts.get("encoding", "utf8")),
        forced={name: texts[name] for name in _FORCING if name in texts},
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
