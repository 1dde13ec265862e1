"""Running the fragments of a plan: on workers if there are any, and else in the caller.

`stages` detaches and compiles what runs for each piece of the input, `pages` is what a worker
does, `dispatch` keeps the workers busy, and `gathering` is the operator that the caller runs.
"""
