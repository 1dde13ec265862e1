"""Chooses how to run a logical plan, by estimated cost.

`optimizer` walks the plan; `access` picks key ranges and indexes; `join_order` and
`join_methods` arrange joins; `estimates` guesses row counts; `operators` are the nodes made.
"""
