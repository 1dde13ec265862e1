"""Definitions as SQL. Clients take these texts apart, so they follow PostgreSQL's to the letter."""
