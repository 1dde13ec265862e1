from splicepy.planner.binder.context import Binding
from splicepy.planner.binder.statements import bind_statement
from splicepy.sql.parser import parse
from splicepy.values.types import UNKNOWN, format_type


def test_parameter_and_result_types_are_known_before_any_value(db):
    db.execute("CREATE TABLE t (id int, name varchar(9), born date)")
    binding = Binding(db._session.catalog(), db._session.host, [UNKNOWN] * 5)
    text = "SELECT name, id + $1, $2 FROM t WHERE name = $3 AND born < $4 LIMIT $5"
    results = [format_type(value.type) for value in bind_statement(parse(text), binding).values]
    assert results == ["character varying(9)", "integer", "text"]
    parameters = [format_type(binding.inferred_types[place]) for place in range(5)]
    assert parameters == ["integer", "text", "text", "date", "bigint"]
