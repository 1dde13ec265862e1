"""Roles, ownership and privileges."""
