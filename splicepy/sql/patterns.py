"""The lexical rules that every scanner here shares, so that they agree on where a token ends.

Repeats are possessive: no pattern backtracks, and so each scan is linear.
"""

import re

BLANKS = " \t\n\r\f"
# Every character beyond ASCII is a letter. Negated classes say so and compile far sooner.
LETTER = r"[^\x00-@\[-^`{-\x7f]"
LETTER_OR_DIGIT = r"[^\x00-/:-@\[-^`{-\x7f]"
WORD_PART = r"[^\x00-#%-/:-@\[-^`{-\x7f]"  # A letter, a digit or $.
WORD = rf"{LETTER}{WORD_PART}*+"
NUMBER = r"(?>(?:[0-9]++(?:\.(?!\.)[0-9]*+)?|\.[0-9]++)(?:[eE][-+]?[0-9]++)?)"
LINE_COMMENT = r"--[^\n\r]*+"
DOLLAR_TAG = rf"\$(?:{LETTER}{LETTER_OR_DIGIT}*+)?\$"

# What stands between the quotes.
STRING_BODY = r"[^']*+(?:''[^']*+)*+"
ESCAPE_STRING_BODY = r"[^'\\]*+(?:(?:''|\\[\s\S])[^'\\]*+)*+"
QUOTED_NAME_BODY = r'[^"]*+(?:""[^"]*+)*+'

# Two strings are one if only this, which holds a line break, stands between them.
CONTINUATION = rf"[ \t\f]*+(?:{LINE_COMMENT})?[\n\r](?:[{BLANKS}]++|{LINE_COMMENT})*+"
STRING = rf"'{STRING_BODY}'(?:{CONTINUATION}'{STRING_BODY}')*+"
ESCAPE_STRING = rf"'{ESCAPE_STRING_BODY}'(?:{CONTINUATION}'{ESCAPE_STRING_BODY}')*+"

_COMMENT_MARK = re.compile(r"/\*|\*/")


def skip_comment(text: str, start: int, depth: int = 1) -> tuple[int, int]:
    """From inside `depth` block comments: where they end, and how many the text leaves open."""
    for mark in _COMMENT_MARK.finditer(text, start):
        depth += 1 if mark[0] == "/*" else -1
        if depth == 0:
            return mark.end(), 0
    return len(text), depth
