"""The values and expressions of random queries over many rows.

Pools are small, so that joins match and groups repeat. Which rows a plan reaches is not defined,
so no form here can fail. Nor is it defined which of two equal values a group shows, so none gives
equal values that print differently, such as 1.0 and 1.00.
"""

POOLS = {
    "int": ["-2", "0", "1", "2", "3", "5", "8"],
    "numeric": ["-1.5", "0.0", "1.0", "2.5", "3.0"],
    "bool": ["true", "false"],
    "text": ["''", "'a'", "'ab'", "'a b'", "'b'", "'é'"],
    "char": ["'a'::char(3)", "'ab'::char(3)", "'b'::char(3)"],
}
_QUOTED = {
    "float8": ["-1.5", "0", "2", "NaN"],
    "date": ["1999-12-31", "2000-01-01", "2024-02-29", "2024-03-31"],
    "time": ["00:00", "06:30", "12:00:00.25", "23:59:59"],
    "timestamp": ["2000-01-01", "2024-02-29 06:30", "2024-03-31", "2024-03-31 02:30:00.5"],
    "timestamptz": ["2000-01-01Z", "2024-03-31 00:30Z", "2024-10-27 00:30Z", "2024-10-27 01:30Z"],
    "interval": ["0", "-2 hours", "90 minutes", "1 day", "1 month 3 days"],
    "uuid": [f"{digit * 8}-0000-4000-8000-00000000000{digit}" for digit in "07f"],
    "bytea": ["", "\\x00", "\\x0000", "\\x61ff"],
    "mood": ["low", "fair", "high"],
    "int[]": ["{}", "{1}", "{1,2}", "{2,1,2}", "{0,NULL}", "{3,5,8}"],
    "text[]": ["{}", "{a}", "{b,a}", '{"a b",NULL}'],
    "jsonb": ["{}", "null", "[1, 2]", '"a"', '{"n": 1}', '{"n": 2, "s": "a"}', '{"s": null}'],
}
POOLS |= {kind: [f"'{text}'::{kind}" for text in texts] for kind, texts in _QUOTED.items()}
ENUM = "CREATE TYPE mood AS ENUM ('low', 'fair', 'high')"
DECLARATIONS = {
    "int": ["smallint", "int", "bigint"],
    "numeric": ["numeric(6,1)"],
    "text": ["text", "varchar(10)"],
    "char": ["char(3)"],
}
WITHOUT_EXTREMES = ("bool", "uuid", "bytea", "jsonb")  # PostgreSQL has no min or max of these.
ZONES = ["UTC", "Europe/Berlin", "America/St_Johns", "Asia/Kolkata"]


def forms(text):
    """The forms of each kind, from lines of `kind: form ; form`. A <kind> in one is an operand."""
    found = {}
    for line in text.strip().splitlines():
        kind, _, listed = line.partition(": ")
        found.setdefault(kind.strip(), []).extend(listed.split(" ; "))
    return found


FORMS = forms("""
    int: (<int> + <int>) ; (<int> - <int>) ; (<int> % 3) ; (<int> / 2) ; abs(<int>) ; (- <int>)
    int: length(<text>) ; strpos(<text>, <text>) ; round(<numeric>)::int ; <bool>::int
    int: (<date> - <date>) % 7 ; extract(hour FROM <timestamptz>)::int ; (ROW(<int>, <text>)).f1
    int: (<int[]>)[<int>] ; cardinality(<text[]>) ; array_position(<text[]>, <text>::text)
    int: (<jsonb> ->> 'n')::int
    numeric: (<numeric> + <numeric>) ; (<numeric> - <int>) ; round(<numeric> * <numeric>, 1)
    float8: (<float8> + <int>) ; abs(<float8>) ; <numeric>::float8 ; date_part('dow', <date>)
    text: (<text> || <text>) ; upper(<text>) ; substr(<text>, 2) ; left(<text>, <int>::int)
    text: concat(<int>, <text>) ; replace(<text>, 'a', <text>) ; <char>::text ; <mood>::text
    text: (<jsonb> ->> 's') ; jsonb_typeof(<jsonb>) ; array_to_string(<int[]>, ',')
    text: (<text[]>)[1] ; ROW(<int>, <text>)::text ; to_char(<timestamptz>, 'HH24 Dy')
    date: (<date> + <int>::int) ; <timestamp>::date ; <timestamptz>::date
    time: (<time> + <interval>) ; <timestamp>::time
    timestamp: (<timestamp> + <interval>) ; (<date> + <time>) ; date_trunc('day', <timestamp>)
    timestamp: (<timestamptz> AT TIME ZONE 'Europe/Berlin')
    timestamptz: (<timestamptz> - <interval>) ; date_trunc('hour', <timestamptz>)
    timestamptz: <date>::timestamptz ; (<timestamp> AT TIME ZONE 'Europe/Berlin')
    interval: (<time> - <time>) ; (- <interval>)
    uuid: md5(<text>)::uuid
    bytea: (<bytea> || <bytea>) ; convert_to(<text>, 'UTF8')
    mood: (enum_range(NULL::mood))[<int>]
    int[]: ARRAY[<int>, 1]::int[] ; (<int[]> || <int>::int) ; (<int[]>)[2:]
    int[]: array_remove(<int[]>, <int>::int)
    text[]: string_to_array(<text>, ' ') ; (<text[]> || <text[]>) ; ARRAY[<text>::text]
    jsonb: jsonb_build_object('n', <int>, 's', <text>) ; (<jsonb> -> 's') ; to_jsonb(<int[]>)
    jsonb: (<jsonb> || <jsonb>) ; jsonb_strip_nulls(<jsonb>)
    bool: (<int> = ANY (<int[]>)) ; (<int> <> ALL (<int[]>)) ; (<int> < ANY (<int[]>))
    bool: (<int> >= ALL (<int[]>)) ; (<text> = ANY (<text[]>)) ; (<text> LIKE ANY (<text[]>))
    bool: (<int[]> && <int[]>) ; (<int[]> <@ <int[]>) ; (<jsonb> ? 'n') ; (<jsonb> @> <jsonb>)
    bool: (<jsonb> @? '$.n ? (@ > 1)') ; (<text> ~ '^a.?b') ; (<text> ILIKE 'A%')
    bool: (<bool> IS NOT TRUE) ; (<bool> IS UNKNOWN) ; starts_with(<text>, <text>)
    bool: ((<timestamp>, <timestamp>) OVERLAPS (<timestamp>, <interval>))
""")

# Kinds that compare with one another, through a cast or an operator on both.
KIN = [("int", "numeric", "float8"), ("date", "timestamp", "timestamptz"), ("text", "char")]
