"""Build the parts of a definition: columns, constraints, index keys and sequence options."""

from __future__ import annotations

from decimal import Decimal
from itertools import pairwise
from typing import Any

import lark
from msgspec.structs import replace

from splicepy.errors import SqlState, unsupported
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
from splicepy.sql.syntax.queries import Expression, Name, OrderItem, TypeName
from splicepy.sql.utility.grammar import Builder, Keyword

# Under the C collation each of these orders as its type's default class does.
_PLAIN_OPERATOR_CLASSES = frozenset(
    {"text_pattern_ops", "varchar_pattern_ops", "bpchar_pattern_ops"}
)
_STORAGE_HINTS = (
    *("fillfactor", "autovacuum_", "vacuum_", "log_autovacuum_", "toast"),
    *("parallel_workers", "deduplicate_items"),
)
_SEQUENCE_FIELDS = {
    "as": "type",
    "start": "start",
    "increment": "increment",
    "minvalue": "minimum",
    "maxvalue": "maximum",
    "cycle": "cycle",
    "sequence": "name",
}


def sequence_options(given: dict[str, Any]) -> SequenceOptions:
    for word in given.keys() - _SEQUENCE_FIELDS.keys() - {"cache"}:
        raise unsupported(f"{'OWNED BY' if word == 'owned' else word.upper()} in a new sequence")
    if given.get("cache", 1) < 1:
        raise SqlState.INVALID_PARAMETER_VALUE.error(
            f"CACHE ({given['cache']}) must be greater than zero"
        )
    return SequenceOptions(
        **{field: given[word] for word, field in _SEQUENCE_FIELDS.items() if word in given}
    )


@lark.v_args(inline=True)
class TableParts(Builder):
    def present(self, *words: str) -> bool:
        return bool(words)

    def optional(self, part: object = None) -> object:
        return part

    def optional_names(self, names: tuple[str, ...] = ()) -> tuple[str, ...]:
        return names

    def nothing(self, *_: object) -> None:
        return None

    def column(self, name: str, type_name: TypeName, _: object, *parts: object) -> ColumnDefinition:
        def fault(message: str) -> Exception:
            return SqlState.SYNTAX_ERROR.error(f'{message} for column "{name}"')

        nullness = {part for part in parts if isinstance(part, bool)}
        defaults = [part for part in parts if isinstance(part, SourceExpression)]
        identities = [part for part in parts if isinstance(part, Identity)]
        if len(nullness) > 1 or (identities and False in nullness):
            raise fault("conflicting NULL/NOT NULL declarations")
        if len(defaults) > 1:
            raise fault("multiple default values specified")
        if len(identities) > 1:
            raise fault("multiple identity specifications")
        if defaults and identities:
            raise fault("both default and identity specified")
        constraints: list[Constraint] = []
        for label, part in pairwise(parts):  # Each follows its name, or None.
            if isinstance(part, CheckConstraint):
                constraints.append(replace(part, name=label))
            elif isinstance(part, KeyConstraint | ForeignKeyConstraint):
                constraints.append(replace(part, name=label, columns=(name,)))
        return ColumnDefinition(
            name,
            type_name,
            True in nullness,
            defaults[0] if defaults else None,
            identities[0] if identities else None,
            tuple(constraints),
        )

    def not_null(self) -> bool:
        return True

    def nullable(self) -> bool:
        return False

    def default(self, value: SourceExpression) -> SourceExpression:
        return value

    def identity(self, generated: str, given: dict[str, Any] | None = None) -> Identity:
        return Identity(generated == "always", sequence_options(given or {}))

    def generated_column(self, _: str) -> None:
        raise unsupported("a generated column")

    def table_constraint(self, name: str | None, body: Constraint, *_: None) -> Constraint:
        return replace(body, name=name)

    def check(self, condition: SourceExpression, *_: None) -> CheckConstraint:
        return CheckConstraint(None, condition)

    def unique_key(self, columns: tuple[str, ...] | None = None, *_: object) -> KeyConstraint:
        return KeyConstraint(None, columns or (), primary=False)

    def primary_key(self, columns: tuple[str, ...] | None = None, *_: object) -> KeyConstraint:
        return KeyConstraint(None, columns or (), primary=True)

    def foreign_key(self, columns: tuple[str, ...], key: ForeignKeyConstraint) -> Constraint:
        return replace(key, columns=columns)

    def references(
        self, parent: Name, columns: tuple[str, ...], match: str, *actions: tuple[str, Any]
    ) -> ForeignKeyConstraint:
        return ForeignKeyConstraint(
            None, (), parent, columns, match_full=match == "match full", **dict(actions)
        )

    def on_delete(self, action: str) -> tuple[str, str]:
        return "on_delete", action

    def on_update(self, action: str) -> tuple[str, str]:
        return "on_update", action

    def action_on_columns(self, first: Keyword, second: Keyword, *_: object) -> None:
        raise unsupported(f"SET {second.upper()} with a column list", first.position)

    def refuse_in_constraint(self, *parts: object) -> None:
        self.refuse(*parts, prefix="a constraint with ")

    def table_method(self, name: str = "heap") -> None:
        if name != "heap":
            raise unsupported(f'the table access method "{name}"')

    def index_method(self, name: str = "btree") -> None:
        if name != "btree":
            raise unsupported(f'the index method "{name}"')

    def tablespace_name(self, name: str) -> None:
        if name != "pg_default":
            raise unsupported(f'the tablespace "{name}"')

    def parameter(self, name: str, *rest: str) -> None:
        is_off = [part.lower() for part in rest] in (["false"], ["off"], ["0"])
        if not name.startswith(_STORAGE_HINTS) and not (name == "oids" and is_off):
            raise unsupported(f'the storage parameter "{name}"')

    def operator_class(self, name: Name | None = None) -> None:
        if name and (
            name.name not in _PLAIN_OPERATOR_CLASSES or name.schema not in (None, "pg_catalog")
        ):
            raise unsupported(f'the operator class "{name.name}"', name.position)

    def key(self, expression: Expression, _: None, direction: str, nulls: str) -> OrderItem:
        descending = direction == "desc"
        return OrderItem(expression, descending, nulls == "nulls first" if nulls else descending)

    def sequence_options(self, *options: tuple[Any, ...]) -> dict[str, Any]:
        """Each option's value, by its first word after any NO."""
        given: dict[str, Any] = {}
        for option in options:
            first, last = option[0], option[-1]
            word = str(last if first == "no" else first)
            if word in given:
                raise SqlState.SYNTAX_ERROR.error(
                    "conflicting or redundant options", position=first.position
                )
            given[word] = first != "no" if word == "cycle" else None if first == "no" else last
        return given

    def number(self, *parts: str) -> int:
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
