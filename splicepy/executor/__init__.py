"""Runs operator trees and schema changes.

`codegen` turns a plan into a Python function, which leans on `runtime` for reading, joining,
grouping and sorting. Every row that is stored goes through `write`. `ddl` changes the schema.
"""
