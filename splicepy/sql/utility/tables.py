"""Build the parts of a definition: columns, constraints and sequence options."""

from __future__ import annotations

from collections.abc import Sequence
from decimal import Decimal
from itertools import pairwise
from typing import Any, Literal, NamedTuple

import lark
from msgspec.structs import replace

from splicepy.errors import SqlState, unsupported
from splicepy.sql.cursor import is_name
from splicepy.sql.expressions.operators import read_collation
from splicepy.sql.reader import StatementReader
from splicepy.sql.syntax.definitions import (
    CheckConstraint,
    ColumnDefinition,
    Constraint,
    ForeignKeyConstraint,
    Identity,
    KeyConstraint,
    SequenceOptions,
    SourceExpression,
)
from splicepy.sql.syntax.queries import Name, TypeName
from splicepy.sql.utility.builder import (
    Attribute,
    Builder,
    Keyword,
    Option,
    by_name,
    column_path,
    deferral,
)
from splicepy.sql.utility.grammar import Phrase, is_inside, with_text

TABLE_PHRASES = {
    "DEFAULT_VALUE": Phrase(
        is_inside, with_text(StatementReader.restricted_expression, SourceExpression)
    ),
    "COLLATION": Phrase(is_name, read_collation),
}
_STORAGE_HINTS = (
    *("fillfactor", "autovacuum_", "vacuum_", "log_autovacuum_", "toast"),
    *("parallel_workers", "deduplicate_items", "pages_per_range", "autosummarize", "n_distinct"),
    *("fastupdate", "gin_pending_list_limit"),
)
_SEQUENCE_FIELDS = {
    "as": "type",
    "minvalue": "minimum",
    "maxvalue": "maximum",
    "sequence": "name",
    "owned": "owned_by",
}
_OPTION_WORDS = {"name": "SEQUENCE NAME", "owned_by": "OWNED BY"}


class Collation(NamedTuple):
    name: str


class _Generated(NamedTuple):
    value: SourceExpression


def sequence_options(given: dict[str, Any], *, forbidden: tuple[str, ...]) -> SequenceOptions:
    for field in filter(given.__contains__, forbidden):
        raise SqlState.SYNTAX_ERROR.error(f"invalid sequence option {_OPTION_WORDS[field]}")
    if given.get("cache", 1) < 1:
        raise SqlState.INVALID_PARAMETER_VALUE.error(
            f"CACHE ({given['cache']}) must be greater than zero"
        )
    return SequenceOptions(**given, given=frozenset(given))


def check_option(value: str | None) -> Literal["local", "cascaded"]:
    setting = (value or "").lower()
    if setting not in ("local", "cascaded"):
        raise SqlState.INVALID_PARAMETER_VALUE.error(
            f'invalid value for enum option "check_option": {setting}'
        )
    return "local" if setting == "local" else "cascaded"


def _with_attributes(constraint: Constraint, attributes: Sequence[Attribute]) -> Constraint:
    deferrable, deferred = deferral(attributes)
    not_valid = any(attribute.words == "not valid" for attribute in attributes)
    if isinstance(constraint, CheckConstraint):
        if deferrable:
            raise _cannot_be_marked("CHECK", "DEFERRABLE")
        return replace(constraint, not_valid=not_valid)
    constraint = replace(constraint, deferrable=deferrable, initially_deferred=deferred)
    if isinstance(constraint, ForeignKeyConstraint):
        return replace(constraint, not_valid=not_valid)
    if not_valid:
        raise _cannot_be_marked("PRIMARY KEY" if constraint.primary else "UNIQUE", "NOT VALID")
    return constraint


def _cannot_be_marked(kind: str, mark: str) -> Exception:
    return SqlState.FEATURE_NOT_SUPPORTED.error(f"{kind} constraints cannot be marked {mark}")


def _column_constraints(column: str, parts: tuple[object, ...]) -> tuple[Constraint, ...]:
    """Each constraint follows its name, or None, and comes before its attributes."""
    found: list[tuple[Constraint, list[Attribute]]] = []
    attributes: list[Attribute] | None = None  # Of the last part, if it may have any.
    for label, part in pairwise((None, *parts)):
        if isinstance(part, Attribute):
            if attributes is None:
                message = f"misplaced {part.words.upper()} clause"
                raise SqlState.SYNTAX_ERROR.error(message, position=part.position)
            attributes.append(part)
        elif isinstance(part, KeyConstraint | ForeignKeyConstraint):
            attributes = []
            found.append((replace(part, name=label, columns=(column,)), attributes))
        elif not isinstance(part, Collation):
            attributes = None
            if isinstance(part, CheckConstraint):
                found.append((replace(part, name=label), []))
    return tuple(_with_attributes(*each) for each in found)


@lark.v_args(inline=True)
class TableParts(Builder):
    def column(self, name: str, type_name: TypeName, _: object, *parts: object) -> ColumnDefinition:
        def fault(message: str) -> Exception:
            return SqlState.SYNTAX_ERROR.error(f'{message} for column "{name}"')

        def single(kind: type, repeated: str) -> Any:
            found = [part for part in parts if isinstance(part, kind)]
            if len(found) > 1:
                raise fault(repeated)
            return found[0] if found else None

        nullness = {part for part in parts if isinstance(part, bool)}
        default = single(SourceExpression, "multiple default values specified")
        identity = single(Identity, "multiple identity specifications")
        generated = single(_Generated, "multiple generation clauses specified")
        collation = single(Collation, "multiple COLLATE clauses specified")
        if len(nullness) > 1 or (identity and False in nullness):
            raise fault("conflicting NULL/NOT NULL declarations")
        sources = {"default": default, "identity": identity, "generation expression": generated}
        if len(given := [words for words, source in sources.items() if source]) > 1:
            raise fault(f"both {given[0]} and {given[1]} specified")
        return ColumnDefinition(
            name,
            type_name,
            True in nullness,
            default,
            identity,
            _column_constraints(name, parts),
            generated and generated.value,
            collation and collation.name,
        )

    def collation(self, name: str) -> Collation:
        return Collation(name)

    def not_null(self) -> bool:
        return True

    def nullable(self) -> bool:
        return False

    def default(self, value: SourceExpression) -> SourceExpression:
        return value

    def identity(self, generated: str, given: dict[str, Any] | None = None) -> Identity:
        return Identity(
            generated == "always", sequence_options(given or {}, forbidden=("owned_by",))
        )

    def generated_column(self, generated: str, value: SourceExpression) -> _Generated:
        if generated != "always":
            raise SqlState.SYNTAX_ERROR.error(
                "for a generated column, GENERATED ALWAYS must be specified"
            )
        return _Generated(value)

    def table_constraint(self, name: str | None, body: Constraint, *marks: Attribute) -> Constraint:
        return _with_attributes(replace(body, name=name), marks)

    def check(self, condition: SourceExpression, *_: Attribute) -> CheckConstraint:
        return CheckConstraint(None, condition)

    def nulls(self, *words: str) -> bool:
        """Whether they are distinct."""
        return "not" not in words

    def unique_column(self, nulls_distinct: bool, *_: None) -> KeyConstraint:
        return KeyConstraint(None, (), False, nulls_distinct=nulls_distinct)

    def primary_column(self, *_: None) -> KeyConstraint:
        return KeyConstraint(None, (), True)

    def unique_key(
        self, nulls_distinct: bool, columns: tuple[str, ...], include: tuple[str, ...], *_: None
    ) -> KeyConstraint:
        return KeyConstraint(None, columns, False, nulls_distinct=nulls_distinct, include=include)

    def primary_key(
        self, columns: tuple[str, ...], include: tuple[str, ...], *_: None
    ) -> KeyConstraint:
        return KeyConstraint(None, columns, True, include=include)

    def unique_by_index(self, index: str) -> KeyConstraint:
        return KeyConstraint(None, (), False, index=index)

    def primary_by_index(self, index: str) -> KeyConstraint:
        return KeyConstraint(None, (), True, index=index)

    def foreign_key(self, columns: tuple[str, ...], key: ForeignKeyConstraint) -> Constraint:
        return replace(key, columns=columns)

    def references(
        self, parent: Name, columns: tuple[str, ...], match: str, *actions: dict[str, Any]
    ) -> ForeignKeyConstraint:
        fields = {name: value for action in actions for name, value in action.items()}
        return ForeignKeyConstraint(
            None, (), parent, columns, match_full=match == "match full", **fields
        )

    def on_delete(self, action: str | tuple[str, tuple[str, ...]]) -> dict[str, Any]:
        words, columns = (action, ()) if isinstance(action, str) else action
        return {"on_delete": words, "cleared_columns": columns}

    def on_update(self, action: str | tuple[str, tuple[str, ...]]) -> dict[str, Any]:
        if not isinstance(action, str):
            raise unsupported(f"ON UPDATE {action[0].upper()} with a column list")
        return {"on_update": action}

    def action_on_columns(
        self, first: str, second: str, _: str, columns: tuple[str, ...], _end: str
    ) -> tuple[str, tuple[str, ...]]:
        return f"{first} {second}", columns

    def tablespace_name(self, name: str) -> None:
        if name != "pg_default":
            raise unsupported(f'the tablespace "{name}"')

    def parameter(self, name: str, *rest: str) -> None:
        is_off = [part.lower() for part in rest] in (["false"], ["off"], ["0"])
        if not name.startswith(_STORAGE_HINTS) and not (name == "oids" and is_off):
            raise unsupported(f'the storage parameter "{name}"')

    def sequence_option(self, *parts: Any) -> Option:
        """Named as the field of SequenceOptions that it sets."""
        first, last = parts[0], parts[-1]
        word = str(last if first == "no" else first)
        value = None if isinstance(last, Keyword) else last
        if word == "cycle":
            value = first != "no"
        elif word == "owned":
            value = None if last == ("none",) else column_path(last)
        return Option(_SEQUENCE_FIELDS.get(word, word), value, first.position)

    def sequence_options(self, *options: Option) -> dict[str, Any]:
        return by_name(options)

    def bigint(self, *parts: str) -> int:
        text = "".join(parts)
        if not parts[-1].isdigit():
            raise SqlState.INVALID_TEXT_REPRESENTATION.error(
                f'invalid input syntax for type bigint: "{text}"'
            )
        value = Decimal(text)
        if not -(2**63) <= value < 2**63:
            raise SqlState.NUMERIC_VALUE_OUT_OF_RANGE.error(
                f'value "{text}" is out of range for type bigint'
            )
        return int(value)
