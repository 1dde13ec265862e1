"""PEP 249, with psycopg's placeholders, shortcuts and Python values."""
