"""Roles, ownership and privileges.

A session asks its `gate.Gate`, which answers at once for the first superuser and loads the rest
when it must. `authority` says what a role may do; `plans` and `statements` say what a statement
takes, and refuse what they do not know; `roles`, `grants` and `ownership` run the commands.
"""
