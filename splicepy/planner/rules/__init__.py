"""Rewrites of logical plans, one to a module. `rewrite` runs them in order.

Each takes a whole plan and returns one that gives the same rows.
"""
