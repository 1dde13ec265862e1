"""Calls given as a name and the choices for each argument, compared with PostgreSQL."""

from splicepy.values import lookup
from splicepy.values import types as t
from tests.values import harness

SETTINGS = harness.Settings("America/New_York")


def compare(oracle, name, *arguments, limit=400, messages=True):
    """Each argument is a list of texts, or a type and a list of its values as text."""
    typed = [each if isinstance(each, tuple) else (t.TEXT, each) for each in arguments]
    types, choices = zip(*typed, strict=True)
    function = lookup.resolve_function(name, types)
    cases = {}
    for spellings in harness.combinations(choices, limit):
        pairs = list(zip(spellings, types, strict=True))
        values = [harness.read(*pair, SETTINGS) for pair in pairs]
        query = harness.spell(name, [harness.literal(*pair) for pair in pairs])
        cases[query] = harness.outcome(
            lambda values=values: harness.call(function, values, SETTINGS),
            function.result,
            SETTINGS,
        )
    found = harness.differences(oracle, cases, SETTINGS)
    return [
        (query, ours, theirs)
        for query, ours, theirs in found
        if messages or ours[0] != theirs[0] or not ours[0][0].isdigit()
    ]
