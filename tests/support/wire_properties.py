"""What must hold for any input to the protocol's decoders and to the grammars."""

import io
from contextlib import suppress
from datetime import UTC
from pathlib import Path

from splicepy.catalog.objects import Column
from splicepy.errors import Error
from splicepy.executor.recursion import deep_recursion
from splicepy.importer.cells import Clock
from splicepy.importer.copy_formats import binary_as_text
from splicepy.server.wire import frontend, scram
from splicepy.sql.parser import parse
from splicepy.sql.plpgsql import parse_body
from splicepy.sql.reader import PLANNABLE_STARTS
from splicepy.values import binary_forms, text, types
from splicepy.values.json.path_syntax import parse_path
from tests.support import wire

ENVIRONMENT = Clock(UTC, "MDY", 0).environment
# The names of the reg types' values are found through a session.
TYPES = [each for each in types.BUILT_IN_TYPES if (each.element or each) not in types.REG_TYPES]
TYPES.append(types.record_of([("a", types.INTEGER), ("b", types.array_of(types.NUMERIC))]))
COLUMNS = [Column(1, "a", types.INTEGER), Column(2, "b", types.TEXT)]
MESSAGES = [
    wire.query("SELECT 1"),
    wire.parse("SELECT $1", "s", [23]),
    wire.bind(b"1", None, statement="s", portal="p", formats=[0], results=[0, 1]),
    wire.describe("P", "p"),
    wire.execute("p", 5),
    wire.close("S", "s"),
    wire.message("d", b"1\ta\n"),
    wire.message("f", "why"),
    *(wire.COPY_DONE, wire.FLUSH, wire.SYNC),
]
_SAMPLES = {
    types.NUMERIC: "-12345.678",
    types.INTERVAL: "1 mon 2 days",
    types.TIMESTAMPTZ: "2020-01-01",
    types.DATE: "2020-01-01",
    types.TIME: "12:00",
    types.JSONB: '{"a": [1]}',
    types.array_of(types.TEXT): "{{a},{NULL}}",
    TYPES[-1]: '(1,"{1.5}")',
}
_VERIFIER = scram.decoy_verifier("ann")


def decoder_seeds():
    """Valid inputs for `check_decoders`."""
    yield b"\0\3" + wire.TLS_REQUEST + wire.startup(user="ann")
    yield from (b"\1\3" + each for each in (*MESSAGES, b"".join(MESSAGES)))
    yield b"\2\0SCRAM-SHA-256\0\0\0\0\x0bn,,n=,r=abc"
    yield b"\3\0PGCOPY\n\xff\r\n\0" + bytes(8) + b"\0\2\0\0\0\x041234\0\0\0\1x\xff\xff"
    for type, sample in _SAMPLES.items():
        value = text.parser(type)(sample, ENVIRONMENT)
        yield bytes([4, TYPES.index(type)]) + binary_forms.sender(type)(value, ENVIRONMENT)


def check_decoders(data):
    """The first byte chooses a decoder, and the second how the rest is cut, or its type."""
    (choice, detail), rest = data[:2].ljust(2, b"\0"), data[2:]
    if choice % 5 < 2:
        take = (frontend.Decoder.opening, frontend.Decoder.message)[choice % 5]
        assert _decoded(take, rest, detail + 1) == _decoded(take, rest, len(rest) + 1)
    elif choice % 5 == 2:
        with suppress(frontend.Fatal):
            exchange = scram.Exchange(_VERIFIER, b"hash" if detail % 2 else None)
            challenge = exchange.challenge(*frontend.sasl_initial_response(rest))
            for final in (b"c=biws," + challenge.split(b",")[0] + b",p=" + b"A" * 43 + b"=", rest):
                assert exchange.conclude(final) is None
    elif choice % 5 == 3:
        with suppress(Error):
            for line in binary_as_text(io.BytesIO(rest), "COPY", COLUMNS, ENVIRONMENT):
                assert (line.count(b"\t"), line.count(b"\n")) == (1, 1)
    else:
        _check_value(TYPES[detail % len(TYPES)], rest)


def _decoded(take, data, size):
    decoder, messages = frontend.Decoder(), []
    try:
        for start in range(0, len(data), size):
            decoder.feed(data[start : start + size])
            while (message := take(decoder)) is not None:
                messages.append(message)
    except frontend.Fatal as error:
        return messages, error.sqlstate
    return messages, bytes(decoder.pending)


def _check_value(type, data):
    """A value that is accepted is a sound one: it survives both of its forms."""
    receive, send = binary_forms.receiver(type), binary_forms.sender(type)
    try:
        value = receive(data, ENVIRONMENT)
    except Error:
        return
    write = text.formatter(type)
    assert write(receive(send(value, ENVIRONMENT), ENVIRONMENT), ENVIRONMENT) == write(
        value, ENVIRONMENT
    )


def grammar_seeds():
    """Texts for the lark grammars: every statement of the parser's cases but queries and DML."""
    cases = (Path(__file__).parents[1] / "sql" / "cases" / "accepted.sql").read_text("utf-8")
    for line in cases.splitlines()[1:]:
        if line.split()[0].lower() not in PLANNABLE_STARTS:
            yield line
    yield 'strict $.a[1 to last] ? (@.b like_regex "x" flag "i" && exists(@.**{1 to 2})).size()'
    yield '-$v.a[*].double() * 1.5e3 ? (!(@ == null) || (@ starts with "\\u00e9") is unknown)'
    yield "DECLARE n int := 1; BEGIN FOR i IN 1..n LOOP RAISE '%', i; END LOOP; END"


def check_grammars(source):
    """A text gives a tree, or an error that has its own SQLSTATE and points into the text."""
    for read in (parse, parse_path, parse_body):
        try:
            with deep_recursion():
                read(source)
        except Error as error:
            assert error.sqlstate != "XX000", error
            assert 0 <= (error.position or 0) <= len(source) + 1, error
