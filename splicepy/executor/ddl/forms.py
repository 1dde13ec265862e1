"""Binding the expressions and queries that definitions keep, and giving them their stored form."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, cast

from msgspec import json

from splicepy.catalog.catalog import Catalog, OwnSchema
from splicepy.catalog.objects import WHOLE_OBJECT, Schema, StoredForm, Table, Use, type_uses
from splicepy.executor.run import Host
from splicepy.planner.binder.context import Binding, Bound, Surroundings
from splicepy.planner.expressions import Expr, Var
from splicepy.planner.plans import Branch
from splicepy.planner.stored import dump_expression, load_expression
from splicepy.planner.stored_plans import dump_query
from splicepy.sql.identifiers import parse_name
from splicepy.sql.parser import parse
from splicepy.sql.syntax.queries import Expression, Query, Select


def nodes_of(form: Any) -> Iterator[Any]:
    """Every list and dict within a form."""
    pending = [form]
    while pending:
        node = pending.pop()
        if isinstance(node, dict | list | tuple):
            yield node
            pending += node.values() if isinstance(node, dict) else node


def constants_in(stored: StoredForm) -> list[Any]:
    found = (node for node in nodes_of(stored.form) if isinstance(node, list))
    return [node for node in found if len(node) == 3 and node[0] == "constant"]


def is_alike(one: StoredForm, other: StoredForm) -> bool:
    """Whether two bindings of one text found the same objects, and read its literals alike."""
    first, second = ({json.encode(node[2]) for node in constants_in(each)} for each in (one, other))
    return one.uses == other.uses and first == second


def enums_in(form: Any) -> set[Use]:
    enums = (node for node in nodes_of(form) if isinstance(node, dict) and "labels" in node)
    return {(node["oid"], WHOLE_OBJECT) for node in enums}


def stored_form(form: Any, text: str, uses: Iterable[Use]) -> StoredForm:
    """Besides `uses` it depends on each enum in it, since it holds a copy of that type.

    A query declares a variable for every column of its tables; only those that it reads count.
    """
    _, variables, tree = form
    numbers = {node[-1] for node in nodes_of(tree) if _is_variable(node)}
    read = [variable for number, variable in enumerate(variables) if number in numbers]
    return StoredForm(form, text, tuple(sorted({*uses, *enums_in([tree, read])})))


def _is_variable(node: Any) -> bool:
    match node:
        case ["var", int()]:
            return True
    return False


def store_expression(value: Expr, text: str, binding: Binding) -> StoredForm:
    column_ids = {var: column_id for var, (_, column_id) in binding.origins.items()}
    uses = {(scan.table.id, c) for var, (scan, c) in binding.origins.items() if var in value.free}
    tables = {scan.table.id for scan, _ in binding.origins.values()}
    uses.update(use for use in binding.uses if use[0] not in tables)
    return stored_form(dump_expression(value, column_ids), text, uses)


def store_query(query: Bound, text: str, binding: Binding) -> StoredForm:
    uses = *binding.all_uses(), *type_uses(var.type for var in binding.read)
    return stored_form(dump_query(Branch(query.plan, query.values)), text, uses)


def copied(stored: StoredForm, source: Table, target_id: int, ids: Mapping[int, int]) -> StoredForm:
    """An expression over `source` as one over another table; `ids` maps the columns."""
    columns = {column.id: Var(column.name, type=column.type) for column in source.columns}
    numbers = {var: ids[column_id] for column_id, var in columns.items()}
    uses = [(target_id, ids[c]) if owner == source.id else (owner, c) for owner, c in stored.uses]
    form = dump_expression(load_expression(stored, columns), numbers)
    return stored_form(form, stored.text, uses)


def parse_expression(text: str) -> Expression:
    """Read again the text that a definition keeps of one expression."""
    query = parse(f"SELECT {text}")
    assert isinstance(query, Query) and isinstance(query.body, Select)
    return query.body.items[0].expression


EXPRESSION_OFFSET = len("SELECT ")  # What `parse_expression` adds to positions.


class _WrittenIn:
    """A session, but with the search path that a stored text was written for."""

    def __init__(self, host: Host, catalog: Catalog, search_path: tuple[str, ...]) -> None:
        self._host, self._catalog, self.search_path = host, catalog, search_path

    def __getattr__(self, name: str) -> Any:
        return getattr(self._host, name)

    def sequence_id(self, name: str) -> int:
        parsed = parse_name(name)
        relation = self._catalog.resolve(parsed.schema, parsed.name, self.search_path)
        return getattr(relation, "id", 0)

    def introspect(self, function: str, *arguments: Any) -> Any:
        if (function, arguments[:1]) == ("input", ("regclass",)):
            name = parse_name(arguments[1])
            found = self._catalog.find(name.schema, name.name, self.search_path)
            if found is not None and hasattr(found, "id"):
                return found.id
        return self._host.introspect(function, *arguments)


def binding_for(stored: StoredForm, host: Host, catalog: Catalog) -> Binding:
    """A binding in which the text of a form finds the objects that the form uses."""
    used = (catalog.objects[object_id] for object_id, _ in stored.uses)
    ids = dict.fromkeys(item.schema_id for item in used if not isinstance(item, Schema))
    schemas = [catalog.objects[schema_id] for schema_id in ids]
    own = [OwnSchema(schema.name) for schema in schemas if catalog.is_temporary(schema)]
    path = (*own, *(schema.name for schema in schemas))
    binding = Binding(catalog, cast(Surroundings, _WrittenIn(host, catalog, path)))
    binding.is_stored = True
    return binding
