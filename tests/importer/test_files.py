"""Files as people save them give the clean file's rows, or say what to set."""

import pytest

CLEAN = "id,full_name,joined,balance\n1,Zoë,2024-02-01,1.50\n2,Bo,2023-12-25,\n"
ROWS = [(1, "Zoë", "2024-02-01", "1.50"), (2, "Bo", "2023-12-25", None)]
SEMICOLONS = CLEAN.replace(",", ";")


@pytest.fixture(autouse=True)
def table(loader):
    loader.sql("CREATE TABLE t (id int, full_name text, joined date, balance numeric(8, 2))")


def stored(loader):
    return loader.sql("SELECT id, full_name, joined::text, balance::text FROM t")


@pytest.mark.parametrize(
    "content",
    [
        "\ufeff" + CLEAN,
        '\ufeff"id"' + CLEAN[2:],
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", "\r\r\n"),
        CLEAN.rstrip("\n"),
        "\n,,,\n" + CLEAN.replace("\n", "\n\n") + "  \n",
        SEMICOLONS,
        CLEAN.replace("id,full_name", "I.D.,FullName"),
        SEMICOLONS.replace(".", ","),
        "sep=;\n" + SEMICOLONS,
        'The 5" list\n\n' + CLEAN,
        "Members,,,\nAs of,today,,\n" + CLEAN,
        "".join('"' + line.replace(",", '","') + '"\n' for line in CLEAN.splitlines()),
        CLEAN.replace("2023-12-25", "25/12/2023").replace("2024-02-01", "01/02/2024"),
        CLEAN.replace("2023-12-25", "12/25/2023").replace("2024-02-01", "2/1/2024"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace("\n", ",\n"),
        CLEAN.replace("id,full_name", " ID_, Full Name "),
        CLEAN.replace("2023-12-25", "25/12/2023").replace("2024-02-01", "1 Feb 2024"),
        "balance,joined,full_name,id\n1.5,2024-02-01,Zoë,1\n,2023-12-25,Bo,2\n",
    ],
)
def test_harmless_variations(loader, content):
    assert loader.load(content) == 2
    assert stored(loader) == ROWS


@pytest.mark.parametrize(
    ("content", "line", "advice", "options"),
    [
        ("Members,of,the,club\n" + CLEAN, 1, "--skip-lines 1", {"skip_lines": 1}),
        (CLEAN.replace(",", ":"), 1, "--delimiter", {"delimiter": ":"}),
        (CLEAN.encode("cp1252"), 2, "--encoding", {"encoding": "cp1252"}),
        (CLEAN.encode("utf-16"), 1, "--encoding", {"encoding": "utf-16"}),
        (SEMICOLONS.replace("1.50", "1,500"), 2, "--decimal-comma", {"decimal_comma": True}),
        (CLEAN.partition("\n")[2], 1, "--header no", {"header": False}),
        (CLEAN.replace("2024-02-01", "01/02/2024"), 2, "--date-order", {"date_order": "DMY"}),
        (CLEAN.replace("2024-02-01", "2.1.24"), 2, "--date-order", {"date_order": "MDY"}),
        (CLEAN.replace(",\n", ",NA\n"), 3, "--null 'NA'", {"null": "NA"}),
    ],
)
def test_doubtful_variations_name_the_option(loader, content, line, advice, options):
    error = loader.refusal(content)
    assert advice in error.hint
    assert f'1.csv", line {line}' in error.context
    loader.load(content, **options)
    assert stored(loader) == ROWS


@pytest.mark.parametrize(
    ("content", "options", "sqlstate", "named"),
    [
        ("", {}, "22P04", "no header"),
        ("id,nickname\n", {}, "42703", '"nickname"'),
        ("1,Bo\n", {}, "42703", '"1"'),
        ("id;ID\n", {}, "42701", '"ID"'),
        ("id,joined\n1\n", {}, "22P04", '"joined"'),
        ("id\n\x1b[1m\n", {}, "22P02", r'column id: "\x1b[1m"'),
        ("id\n1,2\n", {}, "22P04", '"1,2"'),
        ("id,\n1,kept\n", {}, "22P04", '"kept"'),
        ('id,full_name\n1,"Bo\n2,Al\n', {}, "22P04", "unterminated"),
        ("full_name\na\0b\n", {}, "22021", "0x00"),
        ("balance\n1.234\n", {"decimal_comma": True}, "22P02", '"1.234"'),
        ("joined\n25/12/2023\n", {"date_order": "MDY"}, "22008", "--date-order"),
        ("id\n", {"encoding": "hex"}, "22023", '"hex"'),
        ("id\n", {"encoding": "utf-16"}, "22021", "1.csv"),
        ("id\n", {"delimiter": ";;"}, "22023", "delimiter"),
    ],
)
def test_refusals(loader, content, options, sqlstate, named):
    error = loader.refusal(content, **options)
    assert error.sqlstate == sqlstate
    assert named in str(error)


def test_inch_marks_cannot_swallow_rows(loader):
    content = 'id,full_name\n1,5" nail\n2,6" nail\n'
    for size in range(1, len(content)):
        error = loader.refusal(content, chunk_size=size)
        assert "--quote ''" in error.hint
        assert "line 2" in error.context
    loader.load(content, quote="")
    assert loader.sql("SELECT full_name FROM t") == [('5" nail',), ('6" nail',)]


def test_dropped_quotes_are_warned_of(loader):
    loader.load('id,full_name\n1,Al\n2,Bo "B" Li\n')
    assert loader.sql("SELECT full_name FROM t") == [("Al",), ("Bo B Li",)]
    ((level, message),) = loader.session.host.notices
    assert level == "WARNING"
    assert "line 3" in message


def test_a_second_header_is_warned_of(loader):
    loader.load("full_name\nBo\n\ufefffull_name\n")
    ((_, message),) = loader.session.host.notices
    assert "line 3: a row that repeats the header" in message


def test_spaces_after_delimiters_are_warned_of_or_trimmed(loader):
    content = 'id, full_name\n1, Al\n2, " B, o" \n3, \n'
    loader.load(content, trim=True)
    assert loader.sql("DELETE FROM t RETURNING full_name") == [("Al",), (" B, o",), (None,)]
    loader.load(content, chunk_size=1)
    assert loader.sql("SELECT full_name FROM t WHERE id = 1") == [(" Al",)]
    ((_, message),) = loader.session.host.notices
    assert "--trim" in message


def test_blank_rows_are_kept_on_request_and_skipped_if_they_cannot_be_rows(loader):
    assert "--blank-rows" in loader.refusal("id\n1\n\n").hint
    assert loader.load("id,joined\n,\n") == 0
    assert "line 2: rows that hold only delimiters" in loader.notices()
    assert loader.load("id\n1\n\n", blank_rows="keep") == 2
    assert loader.sql("DELETE FROM t RETURNING id") == [(1,), (None,)]
    loader.sql("ALTER TABLE t ALTER id SET NOT NULL")
    assert loader.load("id,joined\n,\n1,\n") == 1


def test_an_exact_name_wins_and_a_loose_one_must_be_unique(loader):
    loader.sql('ALTER TABLE t ADD "ID" int')
    loader.load("ID,id\n1,2\n")
    assert loader.sql('SELECT id, "ID" FROM t') == [(2, 1)]
    assert loader.refusal("Id\n1\n").sqlstate == "42702"


def test_an_order_of_dates_is_settled_only_if_no_date_contradicts_it(loader):
    content = "joined\n13/01/2024\n" + "01/02/2024\n" * 5000 + "01/13/2024\n"
    assert "--date-order" in loader.refusal(content, max_bad=5).hint
    loader.load('{"joined": "13/01/2024"}\n{"joined": "01/02/2024"}', suffix=".jsonl")
    assert loader.sql("SELECT max(joined)::text FROM t") == [("2024-02-01",)]
    loader.sql("ALTER TABLE t ADD days date[]")
    assert "--date-order" in loader.refusal("days\n{01/02/2024}\n").hint
