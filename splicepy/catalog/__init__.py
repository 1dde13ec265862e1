"""Schema objects, kept as rows in the store so that DDL is transactional."""
