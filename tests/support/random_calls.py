"""Random expressions over extreme values, which may fail.

Each is computed for one row or for all rows in order, so the first error is defined.
"""

import re

from tests.support.random_values import forms

# Values are separated by bars.
_EXTREMES = {
    "int2": "0|1|-7|255|32767|-32768",
    "int4": "0|1|-1|2|7|-30|1000|86400|2147483647|-2147483648",
    "int8": "0|3|-12|4294967296|9223372036854775807|-9223372036854775808",
    "numeric": "0|0.00|1|-1|0.5|-2.5|3.14159|10|123456789.125|0.000001|1e20|NaN|Infinity",
    "float4": "0|1.5|-0.1|16777217|3e38|NaN",
    "float8": "0|-0|1|0.5|-2.5|0.1|100|1e15|1e308|5e-324|NaN|Infinity|-Infinity",
    "text": "|a|abcabc| Two  words |a,b,,c|éß✓|it's|%_\\|12|-1.50|t|2024-02-29|{1,2}|[1]|10:30",
    "varchar(8)": "|ab|ab  |7",
    "char(4)": "|a|ab c|1",
    "bool": "t|f",
    "bytea": "|\\x00|abc|\\xc3a9|\\xff005c27",
    "date": "2000-01-01|2024-02-29|2023-01-31|2021-01-03|1969-12-31|0001-01-01 BC|infinity",
    "time": "00:00|01:02:03.456789|12:00|23:59:59.5|24:00",
    "timetz": "00:00+00|01:00+01|23:30:00.75-09:30|24:00+14",
    "timestamp": "2000-01-01|2024-01-31 23:59:59.999999|2024-03-31 02:30|2024-10-27 02:30"
    "|1900-03-01 12:00:00.5|0044-03-15 10:00 BC|-infinity",
    "timestamptz": "1970-01-01Z|2024-03-30 01:30Z|2024-10-27 00:59:59.5Z|2024-10-27 01:30Z"
    "|2024-11-03 04:00Z|1850-06-01Z|2100-07-01 12:00Z|infinity",
    "interval": "0|1 day|-1 month|1 year 2 mons -3 days 04:05:06.7|36 hours|-0.000001 s|45 days",
    "uuid": "00000000-0000-0000-0000-000000000000|a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11",
    "mood": "low|fair|high",
    "int4[]": "{}|{1}|{3,1,NULL,3}|{{1,2},{3,4}}|[0:2]={7,8,9}",
    "text[]": '{}|{a}|{a,b}|{0}|{b,1}|{a,NULL}|{"x y","","NULL"}|{{a,1},{b,2}}',
    "jsonb": '{}|[]|null|true|1.50|"a"|[1,"a",null,[2]]|{"a":1,"b":[1,{"c":null}]}|{"a":{"b":"é"}}',
    "json": '{}|[1, "a" ,null]|1e2|"a\\n"|{"b": 1, "a": [2], "b": null}',
}
EXTREMES = {
    kind: ["'" + text.replace("'", "''") + "'" for text in texts.split("|")]
    for kind, texts in _EXTREMES.items()
}
COLUMNS = {kind: f"c{place}" for place, kind in enumerate(EXTREMES)}
ROWS = 12

# Operands that stay literals, since most other values would be refused or fill the memory.
_WORDS = {
    "small": "0|1|2|3|5|(-1)|(-2)|12",
    "field": "year|month|day|hour|minute|second|milliseconds|dow|isodow|doy|week|quarter|isoyear"
    "|epoch|decade|century|millennium|timezone|julian",
    "unit": "'second'|'minute'|'hour'|'day'|'week'|'month'|'quarter'|'year'|'century'|'never'",
    "zone": "'UTC'|'Europe/Berlin'|'America/New_York'|'Asia/Kathmandu'|'EST'|'+03'|'Nowhere'",
    "regex": r"'a'|'b+c?'|'^\s*'|'(\w)(\w)'|'[,.]'|''|'\d{2}$'|'(?i)T.'|'('"
    r"|'\m\w'|'(.)\1'|'(?<!a)b(?=c)'",
    "like": r"'a%'|'%c'|'_b%'|'%\%%'|'%'|''",
    "code": "'hex'|'base64'|'escape'",
    "moment": "'YYYY-MM-DD'|'HH12:MI:SS.MS AM'|'FMDay, FMDDth Mon YY'|'IYYY-IW-ID'|'Q J DDD BC'",
    "digits": "'999D99'|'FM9,990.099'|'S0000'|'9999PR'|'99.9EEEE'|'999MI'",
    "path": "'$.a'|'$.b[*]'|'$[last]'|'strict $.a.b'|'$.*.type()'|'$[*] ? (@ > 0)'|'$.a + 1'",
    "compare": "=|<>|<|<=|>|>=|IS DISTINCT FROM",
    "arithmetic": "+|-|*|/",
}
WORDS = {name: texts.split("|") for name, texts in _WORDS.items()}
FAMILIES = {
    "integer": ["int2", "int4", "int8"],
    "number": ["int2", "int4", "int8", "numeric", "float4", "float8"],
    "string": ["text", "text", "text", "varchar(8)", "char(4)"],
    "instant": ["date", "timestamp", "timestamptz"],
    "array": ["int4[]", "text[]"],
    "any": list(EXTREMES),
}

FORMS = forms("""
    int2: (<int2> <arithmetic> <int2>) ; <number>::int2 ; abs(<int2>) ; (~ <int2>)
    int4: (<int4> <arithmetic> <int2>) ; (<int4> % <int4>) ; (- <int4>) ; (<int4> # <int4>)
    int4: (<int4> << <small>) ; gcd(<int4>, <int4>) ; <number>::int4 ; <string>::int4
    int4: length(<string>) ; octet_length(<string>) ; position(<string> IN <string>) ; ascii(<text>)
    int4: regexp_count(<string>, <regex>) ; regexp_instr(<text>, <regex>) ; scale(<numeric>)
    int4: get_byte(<bytea>, <small>) ; (<date> - <date>) ; num_nulls(<any>, <any>) ; <jsonb>::int4
    int4: (<int4[]>)[<small>] ; (<int4[]>)[<small>][<small>] ; array_length(<array>, <small>)
    int4: array_lower(<array>, 1) ; array_position(<int4[]>, <int4>) ; cardinality(<array>)
    int4: jsonb_array_length(<jsonb>) ; width_bucket(<numeric>, 0, 10, <small>)
    int8: (<int8> <arithmetic> <integer>) ; mod(<int8>, <integer>) ; lcm(<int8>, <integer>)
    int8: (<int8> & <integer>) ; (<int8> >> <small>) ; <number>::int8
    numeric: (<numeric> <arithmetic> <numeric>) ; (<integer> <arithmetic> <numeric>)
    numeric: (<numeric> % <numeric>) ; div(<numeric>, <numeric>) ; round(<numeric>, <small>)
    numeric: trunc(<numeric>, <small>) ; ceil(<numeric>) ; sign(<numeric>) ; sqrt(<numeric>)
    numeric: ln(<numeric>) ; log(<numeric>) ; power(<numeric>, <small>) ; trim_scale(<numeric>)
    numeric: <number>::numeric ; <number>::numeric(6,2) ; <string>::numeric ; exp(<small>::numeric)
    numeric: extract(<field> FROM <instant>) ; extract(<field> FROM <interval>)
    numeric: extract(<field> FROM <time>) ; extract(<field> FROM <timetz>)
    numeric: to_number(<text>, '999D99')
    float4: (<float4> <arithmetic> <float4>) ; <number>::float4
    float8: (<float8> <arithmetic> <number>) ; <number>::float8 ; <string>::float8 ; round(<float8>)
    float8: floor(<float8>) ; sqrt(<float8>) ; exp(<float8>) ; ln(<float8>) ; (<float8> ^ <number>)
    float8: sin(<number>) ; acos(<float8>) ; atan2(<float8>, <number>) ; degrees(<float8>)
    float8: cosd(<float8>) ; date_part(<unit>, <instant>) ; date_part('epoch', <interval>)
    text: (<string> || <string>) ; (<text> || <number>) ; concat(<any>, <any>) ; <any>::text
    text: concat_ws(<text>, <any>, <any>) ; upper(<string>) ; initcap(<string>) ; reverse(<text>)
    text: substr(<string>, <int4>) ; substring(<text> FROM <small> FOR <int4>) ; md5(<text>)
    text: left(<text>, <small>) ; right(<text>, <small>) ; lpad(<string>, <small>, <text>)
    text: rpad(<text>, <small>) ; repeat(<text>, <small>) ; trim(<string>) ; ltrim(<text>, <text>)
    text: replace(<text>, <text>, <text>) ; translate(<text>, <text>, <text>) ; to_hex(<int8>)
    text: split_part(<text>, <text>, <small>) ; overlay(<text> PLACING <text> FROM <small>)
    text: substring(<text> FROM <regex>) ; regexp_replace(<text>, <regex>, '[\\&]', 'g')
    text: quote_literal(<any>) ; quote_ident(<text>) ; format('%s %L %-4s.', <any>, <any>, <any>)
    text: encode(<bytea>, <code>) ; convert_from(<bytea>, 'UTF8') ; to_char(<instant>, <moment>)
    text: to_char(<number>, <digits>) ; to_char(<interval>, 'DD HH24:MI:SS') ; array_dims(<array>)
    text: array_to_string(<array>, <text>, <text>) ; (<jsonb> ->> <small>) ; (<json> ->> <text>)
    text: (<jsonb> #>> <text[]>) ; json_typeof(<json>) ; jsonb_pretty(<jsonb>)
    text: ROW(<any>, <any>)::text
    varchar(8): <any>::varchar(8)
    char(4): <any>::char(4)
    bool: (<number> <compare> <number>) ; (<string> <compare> <string>) ; <string>::bool
    bool: (<instant> <compare> <instant>) ; (<interval> <compare> <interval>) ; isfinite(<instant>)
    bool: (<jsonb> <compare> <jsonb>) ; (<int4[]> <compare> <int4[]>) ; (<mood> <compare> <mood>)
    bool: (<uuid> <compare> <uuid>) ; (<bytea> <compare> <bytea>) ; (<time> <compare> <time>)
    bool: (<string> LIKE <like>) ; (<string> NOT ILIKE <like>) ; (<string> ~ <regex>)
    bool: (<text> SIMILAR TO <like>) ; (<number> = ANY (<int4[]>)) ; (<text> < ALL (<text[]>))
    bool: (<int4[]> @> <int4[]>) ; (<text[]> && <text[]>) ; (<jsonb> <@ <jsonb>) ; (<any> IS NULL)
    bool: (<jsonb> ?| <text[]>) ; (<jsonb> ? <text>) ; (<jsonb> @? <path>)
    bytea: (<bytea> || <bytea>) ; decode(<text>, <code>) ; substr(<bytea>, <small>, <small>)
    bytea: sha256(<bytea>) ; <text>::bytea ; set_byte(<bytea>, <small>, <int4>)
    date: (<date> + <int4>) ; (<date> - <int2>) ; <instant>::date ; <text>::date
    date: make_date(<int4>, <small>, <small>) ; to_date(<text>, 'YYYY-MM-DD')
    time: (<time> + <interval>) ; <timestamptz>::time ; <interval>::time ; <time>::time(0)
    time: make_time(<small>, <int4>, <float8>) ; <text>::time
    timetz: (<timetz> - <interval>) ; <timestamptz>::timetz(0) ; (<timetz> AT TIME ZONE 'EST')
    timestamp: (<timestamp> + <interval>) ; (<date> - <interval>) ; (<date> + <time>)
    timestamp: date_trunc(<unit>, <timestamp>) ; (<timestamptz> AT TIME ZONE <zone>)
    timestamp: <instant>::timestamp(1) ; <text>::timestamp
    timestamptz: (<timestamptz> + <interval>) ; (<timestamptz> - <interval>)
    timestamptz: date_trunc(<unit>, <timestamptz>) ; date_trunc(<unit>, <timestamptz>, <zone>)
    timestamptz: (<timestamp> AT TIME ZONE <zone>) ; to_timestamp(<float8>) ; <instant>::timestamptz
    timestamptz: date_bin(<interval>, <timestamptz>, '2001-01-01') ; (<date> + <timetz>)
    interval: (<interval> + <interval>) ; (<interval> * <number>) ; (<interval> / <number>)
    interval: (<timestamp> - <instant>) ; (<time> - <time>) ; age(<timestamptz>, <instant>)
    interval: justify_interval(<interval>) ; justify_hours(<interval>) ; <text>::interval
    interval: date_trunc(<unit>, <interval>) ; make_interval(days => <small>, mins => <int4>)
    interval: <interval>::interval day to minute
    uuid: md5(<text>)::uuid ; <text>::uuid
    mood: <text>::mood ; enum_last(<mood>) ; (enum_range(<mood>, <mood>))[1]
    int4[]: (<int4[]> || <int4[]>) ; (<int4> || <int4[]>) ; ARRAY[<int4>, <int2>] ; <text>::int4[]
    int4[]: (<int4[]>)[<small>:<small>] ; array_remove(<int4[]>, <int4>) ; ARRAY[<int4[]>, <int4[]>]
    int4[]: array_replace(<int4[]>, <int4>, <int4>) ; array_positions(<text[]>, <text>)
    int4[]: trim_array(<int4[]>, <small>) ; <text[]>::int4[]
    text[]: string_to_array(<text>, <text>) ; regexp_match(<text>, <regex>) ; <array>::text[]
    text[]: regexp_split_to_array(<text>, <regex>) ; array_append(<text[]>, <text>)
    jsonb: (<jsonb> -> <text>) ; (<jsonb> -> <small>) ; (<jsonb> #> <text[]>) ; (<jsonb>)[<text>]
    jsonb: (<jsonb> || <jsonb>) ; (<jsonb> - <text>) ; (<jsonb> - <small>) ; (<jsonb> #- <text[]>)
    jsonb: jsonb_set(<jsonb>, <text[]>, <jsonb>) ; jsonb_insert(<jsonb>, <text[]>, <jsonb>)
    jsonb: to_jsonb(<any>) ; jsonb_build_object(<text>, <any>) ; jsonb_strip_nulls(<jsonb>)
    jsonb: jsonb_path_query_array(<jsonb>, <path>) ; jsonb_object(<text[]>) ; <json>::jsonb
    jsonb: <text>::jsonb
    json: to_json(<any>) ; json_build_array(<any>, <any>) ; json_build_object(<string>, <any>)
    json: (<json> -> <text>) ; row_to_json(ROW(<any>, <any>)) ; json_strip_nulls(<json>)
""")
_OF_ANY_KIND = ["coalesce(<>, <>)", "CASE WHEN <bool> THEN <> ELSE <> END"]
_OF_COMPARABLE_KINDS = ["nullif(<>, <>)", "greatest(<>, <>)", "least(<>, <>)"]
OPERAND = re.compile(r"<([a-z][\w\[\]()]*)>")


class CallGenerator:
    def __init__(self, chance):
        self.random, self.pick = chance, chance.choice

    def setup(self):
        columns = ", ".join(f"{name} {kind}" for kind, name in COLUMNS.items())
        yield f"CREATE TABLE extremes (id int PRIMARY KEY, {columns})"
        rows = (f"({n}, {', '.join(map(self.literal, COLUMNS))})" for n in range(ROWS))
        yield f"INSERT INTO extremes VALUES {', '.join(rows)}"

    def literal(self, kind):
        return f"{'NULL' if self.random.random() < 0.05 else self.pick(EXTREMES[kind])}::{kind}"

    def operand(self, kind, depth):
        if kind in WORDS:
            return self.pick(WORDS[kind])
        roll = self.random.random()
        if roll < 0.01:  # Mostly of a wrong type.
            kind = "any"
        kind = self.pick(FAMILIES.get(kind, [kind]))
        if depth > 0 and roll > 0.5:
            return self.call(kind, depth - 1)
        return COLUMNS[kind] if self.random.random() < 0.6 else self.literal(kind)

    def call(self, kind, depth):
        form = self.pick(FORMS[kind])
        if self.random.random() < 0.08:
            generic = _OF_ANY_KIND + _OF_COMPARABLE_KINDS * (kind != "json")
            form = self.pick(generic).replace("<>", f"<{kind}>")
        return OPERAND.sub(lambda match: self.operand(match[1], depth), form)

    def query(self):
        (kind,) = self.random.choices(list(FORMS), [len(each) for each in FORMS.values()])
        call = self.call(kind, self.pick([0, 1, 1, 2]))
        where = f" WHERE id = {self.random.randrange(ROWS)}" * (self.random.random() < 0.6)
        # The text tells apart values that Python cannot; the empty branch gives name and type.
        return (
            f"SELECT * FROM (SELECT {call} FROM extremes LIMIT 0) heading"
            f" RIGHT JOIN (SELECT id, ({call})::text FROM extremes{where}) result ON true"
        )
