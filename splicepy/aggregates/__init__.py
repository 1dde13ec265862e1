"""Continuous aggregates: views whose groups are stored, and brought up to date as they are read.

`definition` says what can be maintained, and `slots` what each group keeps. `progress` records
the commit that is stored, `changes` finds the rows that differ since, and `deltas` what those add
to the query's input and take from it. `catching_up` applies that to the groups, for one reader or
for all. `matching` answers other queries from them.
"""
