"""The columns of a table that does not exist yet, from all the cells of its files.

Invariant: a type is chosen only if it keeps what every cell says. So `02`, `NA` and a time with an
offset from UTC stay text, and a fraction is never a float.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from functools import reduce

from msgspec import Struct
from msgspec.structs import replace

from splicepy.catalog.objects import Column, Table
from splicepy.errors import SqlState
from splicepy.importer.cells import shown
from splicepy.importer.formats import open_source, parquet_file, read_heading
from splicepy.importer.kinds import kinds_of
from splicepy.importer.names import alike_names, column_names
from splicepy.importer.options import ImportOptions
from splicepy.importer.reading import Source
from splicepy.importer.survey import Findings, Kinds, settled, survey_chunk
from splicepy.importer.workers import Workers
from splicepy.sql.identifiers import quote_identifier
from splicepy.values import types as t
from splicepy.values.types import SqlType

_EXACT = (*t.INTEGER_TYPES, t.NUMERIC)
_LONE_KINDS = {"boolean": t.BOOLEAN, "time": t.TIME, "uuid": t.UUID, "utc": t.TIMESTAMPTZ}
_NUMBERS = {"integer", "long", "power"}
_DATES = {"date", "either", "clock"}
# Why a column that is nearly of another type stays text.
_REASONS = {
    "text": "Beside other values, it has {}.",
    "thousands": "It has {}: numbers must be saved without thousands separators.",
    "missing": "If {} stands for a missing value, set --null.",
    "three after comma": "If the comma in {} is a decimal mark, set --decimal-comma.",
    "comma": "If the comma in {} is a decimal mark, set --decimal-comma.",
    "short year": "If {} is a date, set --date-order.",
    "offset": "As timestamptz, {} would lose its offset.",
    "MDY": "Its dates, such as {}, do not all have one order.",
    "three after point": "The point in {} may separate thousands.",
}


class Inferred(Struct, frozen=True):
    columns: dict[str, SqlType]
    sources: list[Source]  # With the options that were found to suit each.

    def statement(self, table: str, key: Sequence[str]) -> str:
        """`table` is quoted already."""
        parts = [f"{quote_identifier(k)} {t.format_type(v)}" for k, v in self.columns.items()]
        if key:
            parts.append(f"PRIMARY KEY ({', '.join(map(quote_identifier, column_names(key)))})")
        return f"CREATE TABLE {table} (\n    " + ",\n    ".join(parts) + "\n)"


def infer_columns(
    sources: Sequence[Source], workers: Workers, chunk_size: int, tell: Callable[[str, str], None]
) -> Inferred:
    seen: dict[str, list[SqlType]] = {}
    advice: dict[str, str] = {}
    adjusted = []
    headings = list(map(read_heading, sources))
    exact = set[str]().union(*(alike_names(heading.names) for heading in headings))
    for source, heading in zip(sources, headings, strict=True):
        source, names = replace(source, heading=heading), column_names(heading.names, exact)
        if source.options.format == "parquet":
            types = _of_parquet(source, names, advice)
        else:
            source, types = _of_text(source, names, workers, chunk_size, advice, tell)
        for name, text in source.partition:
            kinds = {} if text is None else dict.fromkeys(kinds_of(text), text)
            types.setdefault(column_names([name])[0], _type_of(kinds, ImportOptions()))
        for name, type in types.items():
            seen.setdefault(name, []).extend([type] if type else ())
        adjusted.append(source)
    if not seen:
        raise SqlState.BAD_COPY_FILE_FORMAT.error(f"{sources[0].label} has no columns")
    for name, reason in advice.items():
        tell(f'column "{name}" is text. {reason}', "notice")
    columns = {name: reduce(_wider, types) if types else t.TEXT for name, types in seen.items()}
    return Inferred(columns, adjusted)


def _of_parquet(
    source: Source, names: list[str], advice: dict[str, str]
) -> dict[str, SqlType | None]:
    with parquet_file(source) as file, source.errors():
        from splicepy.importer.parquet import has_nanoseconds, sql_type

        schema, types = file.schema_arrow, dict[str, SqlType | None]()
        leaves = map(file.schema.column, range(len(file.schema)))
        intervals = {leaf.path for leaf in leaves if leaf.converted_type == "INTERVAL"}
        for name, field in zip(names, schema, strict=True):
            types[name] = t.INTERVAL if field.name in intervals else sql_type(field.type)
            if schema.names.count(field.name) == 1 and has_nanoseconds(file, field.name):
                types[name], advice[name] = t.TEXT, "It has nanoseconds, which SQL's times lack."
    return types


def _of_text(
    source: Source,
    names: list[str],
    workers: Workers,
    chunk_size: int,
    advice: dict[str, str],
    tell: Callable[[str, str], None],
) -> tuple[Source, dict[str, SqlType | None]]:
    heading, options = source.heading, source.options
    assert heading is not None
    is_json = options.format == "jsonl"
    if not is_json:
        options = replace(options, delimiter=heading.dialect.delimiter, skip_lines=heading.line - 1)
    columns = (Column(n, name, t.JSON if is_json else t.TEXT) for n, name in enumerate(names, 1))
    draft, findings = Table(0, 0, "", 0, tuple(columns)), Findings()
    source = replace(source, options=options)
    bare = replace(source, partition=())
    with open_source(bare, draft) as (layout, contents):

        def tasks() -> Iterator[tuple[tuple[object, ...], tuple[object, ...]]]:
            for chunk in contents.chunks(chunk_size):
                known = {at for at, kinds in findings.columns.items() if "text" in kinds}
                wanted = frozenset(range(len(names))).difference(() if is_json else known)
                yield (arguments := (draft, layout, chunk, wanted)), arguments

        here: Callable[..., Findings] = survey_chunk
        with closing(workers.map(survey_chunk, tasks(), lambda task: here(None, *task))) as found:
            for _, more in found:
                findings.add(more)
    options, notes = (options, []) if is_json else settled(options, findings, heading.dialect)
    for note in (*heading.notes, *notes):
        tell(f"{source.label}: {note}", "notice")
    types: dict[str, SqlType | None] = {}
    for position, name in enumerate(names):
        kinds = findings.columns.get(position, {})
        is_unused = not heading.names[position].strip() and kinds.keys() <= {"null", "empty"}
        if is_unused and options.header is not False and not is_json:
            continue
        types[name] = _type_of(kinds, options)
        reason = next((kind for kind in _REASONS if kind in kinds), None)
        is_near = kinds.keys() - {"text", "missing", "null", "empty"}
        if types[name] == t.TEXT and reason and is_near:
            advice.setdefault(name, _REASONS[reason].format(shown(kinds[reason])))
    return replace(source, options=options), types


def _type_of(found: Kinds, options: ImportOptions) -> SqlType | None:
    kinds = found.keys() - {"null"}
    if len(kinds) > 1 and "null" not in found:  # Where all is quoted, so is what is missing.
        kinds.discard("empty")
    if not kinds:
        return None
    if "document" in kinds:
        return t.JSONB
    if len(kinds) == 1 and (lone := _LONE_KINDS.get(min(kinds))):
        return lone
    mark = "comma" if options.decimal_comma else "point"
    if kinds <= {*_NUMBERS, mark, f"three after {mark}"}:
        return t.BIGINT if kinds == {"integer"} else t.NUMERIC
    if kinds <= _DATES.union((options.date_order, "short year") if options.date_order else ()):
        return t.TIMESTAMP if "clock" in kinds else t.DATE
    return t.TEXT


def _wider(one: SqlType, other: SqlType) -> SqlType:
    """The type for a column that has one type in some files, and another in others."""
    if one == other:
        return one
    if one.base in _EXACT and other.base in _EXACT:
        return max(one.base, other.base, key=_EXACT.index)
    for narrow, wide in ((t.DATE, t.TIMESTAMP), (t.REAL, t.DOUBLE)):
        if {one, other} == {narrow, wide}:
            return wide
    return t.NUMERIC if t.is_numeric(one) and t.is_numeric(other) else t.TEXT
