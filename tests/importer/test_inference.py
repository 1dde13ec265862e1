"""A new table's types keep all that the cells say."""

import pytest

from splicepy.errors import Error

TYPES = """
    SELECT attname, format_type(atttypid, atttypmod) FROM pg_attribute
    WHERE attrelid = 't'::regclass AND attnum > 0 ORDER BY attnum
"""
CLEAN = "Id,Full Name,Joined,Balance\n1,Zoë,2024-02-01,1.50\n2,Bo,2023-12-25,\n"
SEMICOLONS = CLEAN.replace(",", ";")


@pytest.mark.parametrize(
    ("cells", "type"),
    [
        ("1|-20|0|", "bigint"),
        ("1|99999999999999999999", "numeric"),
        ("1|2.50|-0.125", "numeric"),
        ("true|false", "boolean"),
        ("2024-02-29|", "date"),
        ("2024-02-29 10:00:00|2024-02-29 10:00:00.25", "timestamp without time zone"),
        ("2024-02-29 10:00:00+00", "timestamp with time zone"),
        ("10:00:00", "time without time zone"),
        ("0a0a0a0a-0a0a-0a0a-0a0a-0a0a0a0a0a0a", "uuid"),
        *(
            (f"1|{odd}", "text")
            for odd in ("02", "NA", "+5", "-0", " 1", "2E10", "0x1F", "1_000", "٣", "NaN", "true")
        ),
        *(
            (f"2024-02-28|{odd}", "text")
            for odd in ("2023-02-29", "today", "2024-02-28 24:00:00", "2024-02-28 10:00:00+02")
        ),
        ("2024-02-28 10:00:00.1234567", "text"),
        ("13/01/2024|01/13/2024", "text"),
        ("1.2.10|Sep-63", "text"),
        ("yes|no", "text"),
        ("|", "text"),
    ],
)
def test_each_cell_reads_back_as_it_was_written(loader, cells, type):
    cells = cells.split("|")
    loader.sql("SET TIME ZONE 'UTC'")
    loader.load("n,v\n" + "".join(f"{n},{cell}\n" for n, cell in enumerate(cells)), chunk_size=8)
    assert loader.sql(TYPES) == [("n", "bigint"), ("v", type)]
    assert loader.sql("SELECT coalesce(v::text, '') FROM t ORDER BY n") == [(c,) for c in cells]


@pytest.mark.parametrize("jobs", [1, 2])
def test_a_late_value_widens_the_type(loader, jobs):
    rows = "".join(f"{n},{n},{n},2024-01-01\n" for n in range(500))
    loader.load(f"a,b,c,d\n{rows}7,0.5,007,2024-01-01 10:30\n", jobs=jobs, chunk_size=64)
    types = [type.split()[0] for _, type in loader.sql(TYPES)]
    assert types == ["bigint", "numeric", "text", "timestamp"]
    assert loader.sql("SELECT count(*), min(b) FILTER (WHERE c = '007')::text FROM t") == [
        (501, "0.5")
    ]


@pytest.mark.parametrize(
    "content",
    [
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        "\n" + CLEAN.replace("\n", "\n\n"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", "|"),
        CLEAN.replace("\n", ",\n"),
        SEMICOLONS.replace(".", ","),
        "sep=;\n" + SEMICOLONS,
        "Members\n" + CLEAN,
        'The 5" list, by age\n\n' + CLEAN,
        "Members;;;\nAs of;today;;\n" + SEMICOLONS,
        "".join('"' + line.replace(",", '","') + '"\n' for line in CLEAN.splitlines()),
        CLEAN.replace("2023-12-25", "25.12.2023").replace("2024-02-01", "01.02.2024"),
        CLEAN.replace("2023-12-25", '"Dec 25, 2023"').replace("2024-02-01", "2024/2/1"),
    ],
)
def test_variations_give_the_clean_files_table(loader, content):
    loader.load(content)
    expected = {"id": "bigint", "full_name": "text", "joined": "date", "balance": "numeric"}
    assert loader.sql(TYPES) == list(expected.items())
    assert loader.sql("SELECT t::text FROM t") == [
        ("(1,Zoë,2024-02-01,1.50)",),
        ("(2,Bo,2023-12-25,)",),
    ]


@pytest.mark.parametrize(
    ("content", "advice", "options", "rows"),
    [
        ("d\n01/02/2024\n", "--date-order", {"date_order": "DMY"}, ["(2024-02-01)"]),
        ("1,Bo\n2,Al\n", "--header no", {"header": False}, ["(1,Bo)", "(2,Al)"]),
        ("name\nLi, Bo\nWu, Al\n", "--delimiter", {"delimiter": ";"}, ['("Li, Bo")', '("Wu, Al")']),
        ("Club\nname,city\nBo,Oslo\n", "--skip-lines 1", {"skip_lines": 1}, ["(Bo,Oslo)"]),
        ("1,Bo,NA\n2,Al,3\n", "--header no", {"header": False}, ["(1,Bo,NA)", "(2,Al,3)"]),
        ("name,\nBo,Oslo\nAl,Rome\n", "--header yes", {"header": True}, ["(Bo,Oslo)", "(Al,Rome)"]),
        ('{"a":1,"b":2}\n', "--format jsonl", {"format": "jsonl"}, ["(1,2)"]),
        ('a,b\n1,"x\n2,"y\n', "--quote", {"quote": ""}, ['(1,"""x")', '(2,"""y")']),
        ("a,b;c\nx,y;z\n", "--delimiter", {"delimiter": ","}, ["(x,y;z)"]),
        ("a,b\né,1\n".encode("latin1"), "--encoding", {"encoding": "latin1"}, ["(é,1)"]),
    ],
)
def test_doubt_names_the_option_and_creates_nothing(loader, content, advice, options, rows):
    with pytest.raises(Error) as caught:
        loader.load(content)
    assert advice in caught.value.hint and "line" in caught.value.context
    assert loader.sql("SELECT to_regclass('t')") == [(None,)]
    loader.load(content, **options)
    assert loader.sql("SELECT t::text FROM t") == [(row,) for row in rows]


def test_a_column_that_is_nearly_of_another_type_is_told_of(loader):
    loader.load('a,b,c,d,e\n1,"1,234",1/2/24,1 234.5,1\nNA,"5,678",3/4/24,1,Total\n')
    assert [type for _, type in loader.sql(TYPES)] == ["text"] * 5
    told = loader.notices()
    assert all(option in told for option in ("--null", "--decimal-comma", "--date-order"))
    assert "thousands" in told and '"Total"' in told


def test_awkward_names_find_their_columns_again(loader):
    content = f',Mass (g),mass g,a,a,A,"x""); DROP",{"é" * 40},select\n' + ",".join("123456789")
    assert loader.load(content) == loader.load(content) == 1
    names = ["column1", "Mass (g)", "mass g", "a", "a_2", "A", "x_drop", "é" * 31, "select"]
    assert [name for name, _ in loader.sql(TYPES)] == names
    assert loader.sql("SELECT * FROM t") == [tuple(range(1, 10))] * 2


def test_files_pool_their_columns_and_types(loader):
    loader.load("a,b\n1,1\n", "B;C\n1,5;x\n", "a\nx\n")
    assert loader.sql("SELECT t::text FROM t") == [("(1,1,)",), ("(,1.5,x)",), ("(x,,)",)]


def test_alike_names_keep_their_columns_in_any_order(loader):
    loader.load("Change,Change %,x,X\n1,2,3,4\n", "X,Change %,x,Change\n4,2,3,1\n", "X\n4\n")
    assert [name for name, _ in loader.sql(TYPES)] == ["change", "change_pct", "x", "X"]
    assert loader.sql("TABLE t") == [(1, 2, 3, 4), (1, 2, 3, 4), (None, None, None, 4)]


def test_a_list_in_one_column_makes_no_decimals_of_anothers_thousands(loader):
    loader.load('sizes,people\n"1,5","1,234"\n')
    assert loader.sql("TABLE t") == [("1,5", "1,234")]
