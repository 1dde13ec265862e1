"""Syntax trees: immutable, typed, and holding exactly what the text said.

Names are already folded to lower case, unless quoted, and cut to 63 bytes. A `position`
counts characters of the parsed text from 1; 0 means unknown.
"""
