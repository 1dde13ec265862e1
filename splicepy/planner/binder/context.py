"""The state of binding one statement."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Protocol

from msgspec import Struct

from splicepy.catalog.catalog import Catalog
from splicepy.catalog.objects import WHOLE_OBJECT, Relation, Table, Use, View
from splicepy.errors import SqlState
from splicepy.planner.expressions import Expr, Param, Var, constant
from splicepy.planner.plans import Plan, Scan
from splicepy.planner.system_views import CATALOG_SCHEMAS
from splicepy.sql.literals import Literal
from splicepy.sql.syntax.queries import ColumnName, Name, Query
from splicepy.values.routines import Environment, Function, TableFunction
from splicepy.values.types import SqlType, Value


class Surroundings(Environment, Protocol):
    """What binding needs from the session."""

    @property
    def search_path(self) -> tuple[str, ...]: ...
    def catalog_at(self, unix_microseconds: int) -> Catalog: ...
    def system_relation(self, schema: str, name: str) -> Table | View | None: ...
    def private_functions(self, name: str) -> Sequence[Function]: ...


class Variables(Protocol):
    """The variables of the routine whose body is being bound."""

    def column(self, node: ColumnName, as_column: Callable[[], Expr]) -> Expr:
        """The variable of this name, or else the column."""

    def parameter(self, number: int, position: int) -> Expr: ...
    def fields(self, qualifier: tuple[str, ...]) -> list[tuple[str, Expr]] | None:
        """Those of the record variable of this name, if there is one."""

    def relation(self, name: str) -> TableFunction | None:
        """What reads the trigger's transition table of this name, if there is one."""


class Write(Struct, frozen=True):
    """A change that the text asks of a relation, for checking privileges."""

    relation: Table | View
    privilege: str  # "insert", "update" or "delete"
    columns: tuple[int, ...] = ()  # The ids of those that it assigns.
    # Vars that stand for its rows, in column order; naming one takes SELECT.
    rows: tuple[tuple[Var, ...], ...] = ()
    through: View | None = None  # The updatable view, whose owner makes the change.


class Bound(Struct, frozen=True):
    """A plan with its named result columns; `values` may be computed from its outputs."""

    plan: Plan
    values: tuple[Expr, ...]
    names: tuple[str, ...]


class LiftedLiteral(Struct, frozen=True):
    index: int  # Among the literals of the text.
    negative: bool


class Binding:
    def __init__(
        self,
        catalog: Catalog,
        session: Surroundings,
        parameter_types: Sequence[SqlType] = (),
        parameter_values: Sequence[Value] = (),
        literals: Sequence[Literal] = (),
        inline: bool = False,
    ) -> None:
        self.catalog = catalog
        self.session = session
        self.parameter_types = parameter_types
        self._inline = inline  # Parameters become constants.
        # The arguments of this first run, then the lifted literals. They only guide estimates.
        self.arguments = list(parameter_values)
        self.inferred_types: dict[int, SqlType] = {}  # For the placeholders that came untyped.
        self.liftable = {literal.position: index for index, literal in enumerate(literals)}
        self.lifted: list[LiftedLiteral] = []
        self.only_describes = False  # Its parameters have no values yet, and no plan will run.
        self.reusable = True  # False once the plan holds something true only of this run.
        self.is_stored = False  # A definition keeps the plan, so tables' keys may change under it.
        self.uses: set[Use] = set()  # The objects that the text names.
        self.origins: dict[Var, tuple[Scan, int]] = {}  # The table column behind each Var.
        self.read: set[Var] = set()  # The columns that the text names.
        self.held: dict[Expr, Var] = {}  # One Var for each value, so equal texts bind equal.
        self.negative_tests: list[Expr] = []  # Bound as a NOT that the text does not have.
        self.positions: dict[int, int] = {}  # By id() of an expression, for error messages.
        # By id() of a ROW(...): itself, and its items before the untyped ones became text.
        self.row_items: dict[int, tuple[Expr, Sequence[Expr]]] = {}
        self.copied = 0  # How much `(x).*` has repeated.
        self.subqueries: dict[Plan, Query] = {}  # The text of each that stands in an expression.
        self.subquery_names: dict[int, str] = {}  # By id() of a scalar one's text, its column's.
        self.variables: Variables | None = None
        self.writes: list[Write] = []

    def resolve(self, name: Name, catalog: Catalog | None = None) -> Relation:
        path = self.session.search_path
        if name.schema in CATALOG_SCHEMAS or name.name.startswith("pg_"):
            is_stored = self.catalog.find(name.schema, name.name, path)
            if not is_stored and self.session.system_relation(
                name.schema or "pg_catalog", name.name
            ):
                message = f'permission denied: "{name.name}" is a system catalog'
                raise SqlState.INSUFFICIENT_PRIVILEGE.error(message, position=name.position)
        return (catalog or self.catalog).resolve(name.schema, name.name, path, name.position)

    def scan(self, table: Table, alias: str, as_of: int | None = None) -> Scan:
        stored = table.stored_columns
        columns = tuple(Var(f"{alias}.{column.name}", type=column.type) for column in stored)
        scan = Scan(columns, tuple(column.id for column in stored), table, alias, as_of)
        self.origins.update(
            (var, (scan, c)) for var, c in zip(columns, scan.column_ids, strict=True)
        )
        self.uses.add((table.id, WHOLE_OBJECT))
        if any(index.forms for index in table.indexes):
            self.liftable = {}  # Matching a partial or expression index needs the literals.
        return scan

    def parameter(self, number: int, position: int) -> Expr:
        if self.variables is not None:
            return self.variables.parameter(number, position)
        if not 1 <= number <= len(self.parameter_types):
            message = f"there is no parameter ${number}"
            raise SqlState.UNDEFINED_PARAMETER.error(message, position=position)
        if self._inline:
            return constant(self.arguments[number - 1], self.parameter_types[number - 1])
        return Param(number - 1, type=self.parameter_types[number - 1])

    def lift(self, position: int, negative: bool, value: Value, value_type: SqlType) -> Param:
        self.lifted.append(LiftedLiteral(self.liftable[position], negative))
        self.arguments.append(value)
        return Param(len(self.arguments) - 1, type=value_type)

    def all_uses(self) -> tuple[Use, ...]:
        origins = [self.origins[var] for var in self.read if var in self.origins]
        return tuple(sorted(self.uses.union((scan.table.id, c) for scan, c in origins)))
