"""Seeded damage to valid input. tests/support/wire_fuzzing.py searches the same ground for long."""

from random import Random

from tests.support import wire, wire_properties
from tests.support.sql_syntax import mutate

EDGES = [b"\0", b"\xff", b"\xff\xff\xff\xff", b"\x7f\xff\xff\xff", b"\x80\0\0\0", bytes(4)]
STATEMENTS = [
    *("SELECT $1::int", "SELECT generate_series(1, 1100)", "SELECT 1 / 0", "SELEC", "", "FETCH p"),
    *("BEGIN", "COMMIT", "ROLLBACK", "SAVEPOINT s", "ROLLBACK TO s", "DISCARD ALL", "CLOSE ALL"),
    *("INSERT INTO drafts VALUES (1) RETURNING *", "TRUNCATE drafts", "COPY drafts TO STDOUT"),
    *("DECLARE p CURSOR WITH HOLD FOR TABLE drafts", "PREPARE s AS SELECT 1", "EXECUTE s"),
]


def damaged(data, random):
    for _ in range(random.randrange(1, 4)):
        at = random.randrange(len(data) + 1)
        patch = random.choice([*EDGES, b"", random.randbytes(1), random.randbytes(8)])
        data = data[:at] + patch + data[at + random.choice([0, 1, len(patch)]) :]
    return data


def test_decoders_take_any_bytes():
    random, seeds = Random(1), list(wire_properties.decoder_seeds())
    for _ in range(20_000):
        wire_properties.check_decoders(damaged(random.choice(seeds), random))


def test_grammars_take_any_text():
    random, seeds = Random(2), list(wire_properties.grammar_seeds())
    for _ in range(3000):
        source = mutate(random.choice(seeds), random)
        if random.random() < 0.3:
            source = damaged(source.encode(), random).decode(errors="ignore")
        wire_properties.check_grammars(source)


def test_messages_in_any_order_leave_the_connection_in_step(server):
    random = Random(3)

    def any_message():
        statement, portal = random.choice(["", "", "s"]), random.choice(["", "", "p"])
        kind, name = random.choice([("S", statement), ("P", portal)])
        text, values = random.choice(STATEMENTS), [b"1"] * (random.random() < 0.1)
        parse = wire.parse(text, statement)
        bind = wire.bind(*values, statement=statement, portal=portal, results=[random.randrange(2)])
        execute = wire.execute(portal, random.randrange(3))
        others = [wire.describe(kind, name), wire.close(kind, name), wire.COPY_DONE, wire.FLUSH]
        return random.choice([parse, bind, execute, *[parse + bind + execute] * 4, *others])

    with wire.RawClient(server.url) as client:
        client.exchange(wire.query("CREATE TABLE drafts (n int)"))
        for _ in range(1500):
            answers = client.exchange(*(any_message() for _ in range(3)), wire.SYNC)
            errors = [wire.error_fields(body)["C"] for kind, body in answers if kind == "E"]
            assert answers[-1][0] == "Z"
            assert len(errors) <= 1 and errors != ["XX000"], answers
        assert client.exchange(wire.query("ROLLBACK; SELECT 'end'"))[-3][1].endswith(b"end")
