"""to_char, to_date, to_timestamp and to_number agree with PostgreSQL."""

import random

import pytest

from splicepy.values import types as t
from splicepy.values.formatting.write_moments import write_timestamp
from splicepy.values.formatting.write_numbers import write_number
from tests.values.calls import SETTINGS, compare
from tests.values.harness import assert_none, read
from tests.values.samples import SAMPLES

SPANS = """HH HH12 HH24 MI SS MS US FF1 FF5 SSSS AM p.m. Y,YYY YYYY YYY YY Y MM DDD DD W WW CC Q RM
    rm FX Month TZ"""
CALENDAR = "IYYY IYY IY I BC a.d. MONTH month Mon DAY Day dy IDDD D ID IW J tz TZH TZM OF"
NUMBER_TEMPLATES = """999 0999 9990 FM999.99 FM990.00 FM0.999 999.999 .99 FM.99 9,999,999D99 S999
    999S FMS999.9 999.9S 999MI MI999 FM999MI PL999 999PL SG999 999SG 999PR FM999.9PR 999th FM999TH
    L9G999 RN FMrn 9.99EEEE 9eeee 99V99 FM9999999999999999.9999 "n="99 00.00 B99.9 9.9.9 S9S PR9"""
NUMBERS = "0 1 -1 12 -485 0.5 -0.1 0.004 -0.004 148.5 3.14159 1234.567 99.995 -1234567.891 1e20 NaN"


def moment_templates(patterns):
    generator = random.Random(1)
    pieces = [
        generator.choice(["", "", "FM", "TM"]) + key + generator.choice(["", "", "", "th", "TH"])
        for key in patterns.split() * 4
    ]
    glue = [" ", "-", '"at \\"Y"', "é", '\\"', ":"]
    return ["", *(generator.choice(glue).join(generator.sample(pieces, 2)) for _ in range(500))]


@pytest.mark.parametrize("type", [t.TIMESTAMP, t.TIMESTAMPTZ, t.INTERVAL], ids=t.format_type)
def test_moments_to_text(oracle, type):
    templates = moment_templates(SPANS if type == t.INTERVAL else f"{SPANS} {CALENDAR}")
    assert_none(compare(oracle, "to_char", (type, SAMPLES[type]), templates, limit=1200))


READABLE = [
    *["YYYY-MM-DD", "YYYYMMDD", "DD Mon YYYY", "Month DDth, YYYY", "MM/DD/YY", "YYYY-DDD", "J"],
    *["IYYY-IW-ID", "IYYY-IDDD", "YYYY WW", "YYYY-MM-DD HH24:MI:SS.US", "YYYYMMDDHH24MISS"],
    *["Dy, DD RM Y,YYY BC", "FXYYYY MM DD", 'YYYY-MM-DD"T"HH24:MI:SS.MSTZH:TZM', "CC YY Q"],
    *["YYYY-MM-DD HH12:MI a.m.", "FMDay FMDD FMMonth YYY", "YYYY MM W SSSS", "HH24:MI:SS.FF2"],
]
WRITTEN = [
    *["", "2024", "2024-02-30", "2024-13-01", "  2024 /  3/4", "2024-1-5 24:00", "20240", "x"],
    *["2023-366", "5 jan 99", "0-0-0", "-44-03-15", "99999999999", "2024-01-01T1:2:3.4 -16"],
]


@pytest.mark.parametrize("name", ["to_date", "to_timestamp"])
def test_moments_from_text(oracle, name):
    moments = [read(text, t.TIMESTAMPTZ, SETTINGS) for text in SAMPLES[t.TIMESTAMP][:-2]]
    found = []
    for template in READABLE:
        texts = [write_timestamp(moment, template, SETTINGS.time_zone) for moment in moments]
        found += compare(oracle, name, texts + WRITTEN, [template], messages=False)
    assert_none(found)


@pytest.mark.parametrize("type", [t.NUMERIC, t.DOUBLE, t.REAL, t.INTEGER], ids=t.format_type)
def test_numbers_to_text(oracle, type):
    values = ["0", "1", "-1", "12", "-485", "3999", "23"] if type == t.INTEGER else NUMBERS.split()
    templates = ["", *NUMBER_TEMPLATES.split()]
    assert_none(compare(oracle, "to_char", (type, values), templates, limit=1000))


def test_numbers_from_text(oracle):
    found = []
    for template in NUMBER_TEMPLATES.split()[:-3]:
        values = [read(text, t.NUMERIC, SETTINGS) for text in NUMBERS.split()[:-2]]
        texts = [write_number(t.NUMERIC, value, template) for value in values]
        texts += ["", "$1,234.56", "12-", "<5>", "1 2", "-.5"]
        found += compare(oracle, "to_number", texts, [template], messages=False)
    assert_none(found)
