"""Input functions accept and refuse what PostgreSQL's do, and output is spelled the same."""

import random
import struct

import pytest

from splicepy.errors import DataError
from splicepy.values import text
from splicepy.values import types as t
from tests.values.harness import Settings, assert_none, differences, literal, outcome, read
from tests.values.samples import SAMPLES

_NUMBER_WORDS = """
    +7 -0 -0.00 007 1_000 ١٢ ² 1. .5 . -.5e1 1e 1e+2 1E-2 1.50e1 0e5 1e400 1e-400 1e-310 0e-400 1e39
    1e-46 1e131072 1e-16384 1e9999999999 0x10 0x1p-2 0x 1,5 12abc --1 + 32768 -32769 2147483648
    99999999999x 9223372036854775808 nan NAN -nan snan inf +inf -Infinity infinit 7.038531e-26
    1.00000005960464477539062500001 1.000000059604644775390625 3.4028236e38
"""
NUMBERS = [
    *[
        "",
        " ",
        " 12 ",
        "\t5\n",
        "\x1c5",
        "\xa05",
        "1 2",
        "- 1",
        "1e 2",
        "0" * 5000 + "7",
        "9" * 5000,
    ],
    *_NUMBER_WORDS.split(),
]
MOMENTS = """
    2024-01-31|1962/2/18|20240131|240131|01/02/2024|1/2/03|13/01/2024|2024.01.31|1999.008|1999-008|
    Jan 8 1999|January 8, 1999|8 Jan 1999|2001 Jan 8|1999-Jan-08|08-Jan-1999|Jan-08-99|99-Jan-08|
    08-Jan-99|8 jan 99|Fri Jan 8 04:05:06 1999 PST|Friday, January 8, 1999 4:05 PM|Sept 1 2020|
    1999-01-08 BC|January 8, 99 BC|0001-01-01 AD|0000-01-01|2023-02-29|2024-13-01|2024-00-10|
    2024-01-32|2024-1-5|2024-01|2024|12|1 2 3|2024 01 31|2024-01-31-|2024-W05-3|٢٠٢٤-01-31|
    2024-01-3x|4714-11-24 BC|4714-11-23 BC|5874897-12-31|5874898-01-01|294276-12-31 23:59:59|
    294277-01-01|99999999999-01-01|infinity|-infinity|+infinity| Infinity |epoch|allballs|garbage||
      2024-01-31  |2024-01-31 12:34|2024-01-31T12:34:56|2024-01-31t12:34:56z|
    2024-01-31 12:34:56.1234565|2024-01-31 12:34:56.9999999|2024-01-31 24:00:00|2024-01-31 24:00:01|
    2024-01-31 23:59:60|2024-01-31 12:60:00|2024-01-31 25:00:00|2024-01-31 12:00 am|
    2024-01-31 13:00 pm|2024-01-31 1:2:3|2024-01-31 12:34:56+05:30|2024-01-31 12:34:56-08|
    2024-01-31 12:34:56 -0800|2024-01-31 12:34:56Z|2024-01-31 12:34:56+16|2024-01-31 12:34:56+05:60|
    2024-01-31 12:34:56+01:02:03|2024-01-31 +02|2024-07-31 12:00 America/New_York|
    2024-07-31 12:00 europe/london|2024-07-31 12:00 Mars/Olympus|2024-07-31 12:00 CEST|
    2024-07-31 12:00 UTC|2024-07-31 12:00 UTC+3|2024-07-31 12:00 Japan|2024-07-31 12:00 XYZ|
    2024-07-31 12:00 +01 +02|20240131T123456|20240131 123456|20240131T1234Z|20240131T123456.5-08|
    2024-01-31 12|2024-01-31T|2024-01-31 2024-01-31|12:34:56 2024-01-31|0001-01-01 00:00:00+15|
    9999-12-31 23:59:59-15|2023-03-12 02:30:00|2023-11-05 01:30:00|04:05|04:05:06.789|040506|0405|
    4:05 pm|12:00 AM|24:00:00|24:00:01|04:05:06-08|04:05 PST|T04:05|05:06.5|04:61|
    2024-01-31 12:34:56.|2024-01-31 12:34:56,5|31.01.2024|"2024-01-31"
"""
INTERVALS = """
    1|1.5|-1|1 day|1 DAYS ago|@ 1 year 2 mons|1.5 years|1.5 months|1.5 weeks|1.5 days|0.5 hours|
    1 decade 1 century 1 millennium|3 ms 4 us|1.5 s 3 ms|1 s 3 ms|1 day 1 day|1 quarter|1 fortnight|
    1-2|-1-2|1-12|1-2 3 4:05:06|3 4:05|-3 -4:05|+3 -4:05:06.5|1:2|1:2.5|100:00:00|1:60|1:00 1 hour|
    1 2|1 2 hours|1h30m|1d2h|1day|2 w|1y2mon|.5 days|-.5 days|1. day|- 1 day|day|ago||1 day ago ago|
    2147483647 days|2147483648 days|178956971 years|2147483648 months|9223372036854775807 us|
    9223372036854775808 us|2562047789 hours|0.0000005 s|0.0000015 s|1e3 s|1 year, 2 days|infinity|
    P1Y2M3DT4H5M6S|P1.5Y|P2W|PT0.5S|P-1DT-2H|P|PT|P1|PT1:2|P1H|
    P0001-02-03T04:05:06|P00010203T040506|p1d
"""
UUID = "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"


def listed(spellings):
    return spellings.replace("\n    ", "").rstrip("\n").split("|")


SPELLINGS = {
    **dict.fromkeys((*t.INTEGER_TYPES, t.NUMERIC, t.REAL, t.DOUBLE), NUMBERS),
    **dict.fromkeys((t.DATE, t.TIME, t.TIMESTAMP, t.TIMESTAMPTZ), listed(MOMENTS)),
    t.INTERVAL: listed(INTERVALS),
    t.BOOLEAN: ["TRUE", " ye ", "o", "on", "of", "1", "0", "10", "n", "", "truee", "\xa0t"],
    t.BYTEA: [r"\x", r"\xAb 01", r"\xa b", r"\xa", r"\xzz", r"\X00", r"\\\001é", r"\400", "\\"],
    t.UUID: [UUID.upper(), f"{{{UUID}}}", f"{{{UUID}", UUID.replace("-", ""), f" {UUID}", UUID[1:]],
}


def input_cases(type, spellings, settings):
    return {
        f"SELECT {literal(spelling, type)}": outcome(
            lambda spelling=spelling: read(spelling, type, settings), type, settings
        )
        for spelling in spellings
    }


def test_input(oracle):
    settings = Settings("America/New_York")
    cases = {}
    for type, spellings in (*SPELLINGS.items(), *SAMPLES.items()):
        cases |= input_cases(type, spellings, settings)
    assert_none(differences(oracle, cases, settings))


@pytest.mark.parametrize("order", ["DMY", "YMD"])
def test_date_order(oracle, order):
    settings = Settings("Australia/Lord_Howe", order)
    cases = input_cases(t.TIMESTAMPTZ, listed(MOMENTS), settings)
    assert_none(differences(oracle, cases, settings))


@pytest.mark.parametrize("zone", ["-7", "5.5", "+05:30", "Etc/GMT+5", "CET", "<+03>-03", "utc"])
def test_time_zone_setting(oracle, zone):
    settings = Settings(zone)
    cases = input_cases(t.TIMESTAMPTZ, SAMPLES[t.TIMESTAMPTZ], settings)
    assert_none(differences(oracle, cases, settings))


@pytest.mark.parametrize(("type", "layout"), [(t.REAL, "f"), (t.DOUBLE, "d")])
def test_floats_have_the_shortest_spelling(oracle, type, layout):
    generator = random.Random(4)
    size = struct.calcsize(layout)
    values = [struct.unpack(layout, generator.randbytes(size))[0] for _ in range(500)]
    values += [2.0**power for power in range(-149, 128)]
    values += [float(f"{digits}e{power}") for digits in (1, 5, 1234567) for power in range(-9, 30)]
    cases = input_cases(type, map(repr, values), Settings())
    assert_none(differences(oracle, cases, Settings()))


@pytest.mark.parametrize("type", SAMPLES, ids=lambda type: type.name)
def test_nul_is_refused(type):
    with pytest.raises(DataError) as caught:
        read(SAMPLES[type][0] + "\0", type, Settings())
    assert caught.value.sqlstate == "22021"


def test_relative_dates_follow_the_transaction_and_the_zone():
    settings = Settings("Asia/Tokyo", now=read("2024-02-28 20:00Z", t.TIMESTAMPTZ, Settings()))

    def spelled(spelling, type):
        return text.formatter(type)(read(spelling, type, settings), settings)

    assert spelled("now", t.TIMESTAMPTZ) == "2024-02-29 05:00:00+09"
    assert spelled("now", t.TIME) == "05:00:00"
    assert spelled("tomorrow", t.DATE) == "2024-03-01"
    assert spelled("yesterday 10:00", t.TIMESTAMP) == "2024-02-28 10:00:00"
