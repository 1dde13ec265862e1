"""One SQL database, in Python, for transactions and analytics."""
